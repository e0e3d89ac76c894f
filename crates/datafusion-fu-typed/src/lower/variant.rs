//! Tests of enums, on the names that their columns hold.

use datafusion::prelude::{Expr, lit};

use super::Term;
use super::logic::Test;
use crate::shape::Variant;

pub fn variant(name: &'static str) -> Term {
    Term::Sql(lit(name))
}

fn name_in(constant: &Expr) -> Option<&str> {
    constant.as_literal()?.try_as_str()?
}

pub(super) fn equal(left: Expr, right: Expr, variants: &[Variant]) -> Test {
    if name_in(&right).is_some() {
        return is_among(left, &[right], variants);
    }
    if variants.iter().all(|variant| variant.aliases.is_empty() && !variant.is_other) {
        return Test::of(left.eq(right));
    }
    let is =
        |side: &Expr, variant: &Variant| is_among(side.clone(), &[lit(variant.name)], variants);
    Test::any(variants.iter().map(|variant| is(&left, variant).and(|| is(&right, variant))))
}

pub(super) fn is_among(stored: Expr, constants: &[Expr], variants: &[Variant]) -> Test {
    let (wanted, unwanted): (Vec<_>, Vec<_>) = variants
        .iter()
        .partition(|variant| constants.iter().any(|c| name_in(c) == Some(variant.name)));
    let has_name_of = |variants: &[&Variant]| match variants {
        [] => Test::constant(false),
        _ => {
            let names = variants.iter().flat_map(|variant| variant.names());
            Test::of(stored.in_list(names.map(lit).collect(), false))
        }
    };
    match wanted.iter().any(|variant| variant.is_other) {
        true => has_name_of(&unwanted).not(),
        false => has_name_of(&wanted),
    }
}
