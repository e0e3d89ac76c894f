//! Comparisons, and membership of a captured collection.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeInclusive, RangeTo, RangeToInclusive};

use datafusion::common::ScalarValue;
use datafusion::functions::math::expr_fn::isnan;
use datafusion::logical_expr::{Operator, binary_expr};
use datafusion::prelude::{Expr, lit};

use super::constant::{Literal, Plain};
use super::logic::{Test, accepts};
use super::{Col, Term, decimal, time, variant};
use crate::shape::{Row, Scalar, Shape};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared in SQL as Rust compares it",
    note = "compare a struct's fields, test a list with `contains`, `len` or `iter().any(..)`, or a \
            map with `get`"
)]
pub trait Comparable: Row {}

#[diagnostic::do_not_recommend]
impl<T: Plain> Comparable for T {}
#[diagnostic::do_not_recommend]
impl<T: Comparable> Comparable for Option<T> {}

#[diagnostic::on_unimplemented(
    message = "SQL does not know the order of `{Self}`",
    note = "name an enum's variants with `matches!`, compare a struct's fields, or use `filter_rust`"
)]
pub trait Ordered: Comparable {}

#[diagnostic::do_not_recommend]
impl<T: Ordered> Ordered for Option<T> {}

pub fn order<T: Ordered>(left: Col<T>, operator: Operator, right: Col<T>) -> Col<bool> {
    compare(left, operator, right)
}

pub fn compare<T: Comparable>(left: Col<T>, operator: Operator, right: Col<T>) -> Col<bool> {
    match operator {
        Operator::NotEq => terms(left.term, Operator::Eq, right.term, T::SHAPE).not().into(),
        _ => terms(left.term, operator, right.term, T::SHAPE).into(),
    }
}

fn terms(left: Term, operator: Operator, right: Term, shape: &Shape) -> Test {
    let holds = |order| Test::constant(accepts(operator, order));
    match (left, right, shape) {
        (left, right, Shape::Optional(inner)) => {
            let ((has_left, left), (has_right, right)) = (left.into_parts(), right.into_parts());
            has_left.choose(
                || {
                    has_right
                        .clone()
                        .choose(|| terms(left, operator, right, inner), || holds(Ordering::Greater))
                },
                || has_right.clone().choose(|| holds(Ordering::Less), || holds(Ordering::Equal)),
            )
        }
        (Term::Choice { test, then, otherwise }, right, _) => test.choose(
            || terms(*then, operator, right.clone(), shape),
            || terms(*otherwise, operator, right.clone(), shape),
        ),
        (left, right @ Term::Choice { .. }, _) => terms(right, flipped(operator), left, shape),
        (left, right, _) => {
            let (left, right) = (comparable(left, shape), comparable(right, shape));
            let (left, operator, right) = match left.as_literal() {
                Some(_) => (right, flipped(operator), left),
                None => (left, operator, right),
            };
            match shape.scalar() {
                Some(Scalar::Float { .. }) => floats(left, operator, right),
                Some(Scalar::Decimal) => decimal::compare(left, operator, right),
                Some(Scalar::Enum(variants)) => variant::equal(left, right, variants),
                _ => Test::of(binary_expr(left, operator, right)),
            }
        }
    }
}

fn flipped(operator: Operator) -> Operator {
    operator.swap().unwrap_or(operator)
}

fn comparable(term: Term, shape: &Shape) -> Expr {
    match shape {
        Shape::Scalar(_, Scalar::Timestamp { .. }) => time::nanoseconds(term),
        _ => term.sql(),
    }
}

fn float_value(expr: &Expr) -> Option<f64> {
    match expr.as_literal()? {
        ScalarValue::Float32(value) => value.map(f64::from),
        ScalarValue::Float64(value) => *value,
        _ => None,
    }
}

pub(super) fn is_nan(float: Expr) -> Test {
    float_value(&float).map_or_else(|| Test::of(isnan(float)), |v| Test::constant(v.is_nan()))
}

/// SQL orders NaN, and Rust does not.
fn floats(left: Expr, operator: Operator, right: Expr) -> Test {
    let test = |operator, right| Test::of(binary_expr(left.clone(), operator, right));
    // A bloom filter tells -0.0 from 0.0, so zero is what lies between its two neighbours.
    let near_zero = |sign: f32| match right.as_literal() {
        Some(ScalarValue::Float32(_)) => lit(f32::from_bits(1) * sign),
        _ => lit(f64::from_bits(1) * f64::from(sign)),
    };
    let (not_below, not_above) =
        (|| test(Operator::Gt, near_zero(-1.0)), || test(Operator::Lt, near_zero(1.0)));
    let ordered = match (operator, float_value(&right) == Some(0.0)) {
        (Operator::Eq, true) => not_below().and(not_above),
        (Operator::GtEq, true) => not_below(),
        (Operator::LtEq, true) => not_above(),
        (Operator::Lt, true) => not_below().not(),
        (Operator::Gt, true) => not_above().not(),
        _ => test(operator, right.clone()),
    };
    ordered.and(|| is_nan(left.clone()).or(|| is_nan(right.clone())).not())
}

fn is_among(needle: Term, values: Vec<Term>, shape: &Shape) -> Test {
    if let Shape::Optional(inner) = shape {
        let (present, needle) = needle.into_parts();
        let (some, none): (Vec<_>, Vec<_>) =
            values.into_iter().map(Term::into_parts).partition(|(is, _)| is.known() == Some(true));
        let some = some.into_iter().map(|(_, value)| value).collect();
        return present
            .choose(|| is_among(needle, some, inner), || Test::constant(!none.is_empty()));
    }
    if let Term::Choice { test, then, otherwise } = needle {
        let branch = |needle: Box<Term>| is_among(*needle, values.clone(), shape);
        return test.choose(|| branch(then), || branch(otherwise));
    }
    let needle = comparable(needle, shape);
    let values = values.into_iter().map(|value| comparable(value, shape));
    let values = values.filter(|value| !float_value(value).is_some_and(f64::is_nan));
    let (zeros, others): (Vec<_>, Vec<_>) =
        values.partition(|value| float_value(value) == Some(0.0));
    let mut found = match shape.scalar() {
        _ if others.is_empty() => Test::constant(false),
        Some(Scalar::Decimal) => decimal::is_among(needle.clone(), others),
        Some(Scalar::Enum(variants)) => variant::is_among(needle.clone(), &others, variants),
        _ => Test::of(needle.clone().in_list(others, false)),
    };
    if let Some(Scalar::Float { .. }) = shape.scalar() {
        found = found.and(|| is_nan(needle.clone()).not());
    }
    let is_zero = zeros.into_iter().take(1).map(|zero| floats(needle.clone(), Operator::Eq, zero));
    found.or(|| Test::any(is_zero))
}

/// A captured value whose `contains` or `contains_key` may be given a part of the row.
pub trait Haystack<T> {
    fn contains_column(&self, needle: Col<T>) -> Col<bool>;
}

macro_rules! collections {
    ($(<$($parameter:ident),*> $collection:ty: $items:ident,)*) => {$(
        impl<T: Comparable, V: Literal<T>, $($parameter),*> Haystack<T> for $collection {
            fn contains_column(&self, needle: Col<T>) -> Col<bool> {
                is_among(needle.term, self.$items().map(V::term).collect(), T::SHAPE).into()
            }
        }
    )*};
}
collections! {
    <> [V]: iter,
    <S> HashSet<V, S>: iter,
    <> BTreeSet<V>: iter,
    <U, S> HashMap<V, U, S>: keys,
    <U> BTreeMap<V, U>: keys,
}

macro_rules! ranges {
    ($($range:ident),*) => {$(
        impl<T: Ordered, V: Literal<T>> Haystack<T> for $range<V> {
            fn contains_column(&self, needle: Col<T>) -> Col<bool> {
                let side = |bound: Bound<&V>, within, up_to| match bound {
                    Bound::Included(end) => terms(needle.term(), up_to, end.term(), T::SHAPE),
                    Bound::Excluded(end) => terms(needle.term(), within, end.term(), T::SHAPE),
                    Bound::Unbounded => Test::constant(true),
                };
                let above = side(self.start_bound(), Operator::Gt, Operator::GtEq);
                above.and(|| side(self.end_bound(), Operator::Lt, Operator::LtEq)).into()
            }
        }
    )*};
}
ranges!(Range, RangeInclusive, RangeFrom, RangeTo, RangeToInclusive);

impl Haystack<String> for str {
    fn contains_column(&self, needle: Col<String>) -> Col<bool> {
        Col::<String>::from(lit(self)).contains(needle)
    }
}
