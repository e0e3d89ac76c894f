//! Rust's two-valued logic over SQL's three values.

use std::cmp::Ordering;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::prelude::{Expr, lit};

use super::{Col, Term};

/// `yes` is TRUE exactly where Rust says true, and `no` exactly where it says false. Either may
/// be NULL otherwise.
#[derive(Debug, Clone)]
pub struct Test {
    pub(super) yes: Expr,
    pub(super) no: Expr,
}

/// Whether a comparison is true of two sides that are in this order.
pub(super) fn accepts(operator: Operator, order: Ordering) -> bool {
    match operator {
        Operator::Lt => order.is_lt(),
        Operator::LtEq => order.is_le(),
        Operator::Gt => order.is_gt(),
        Operator::GtEq => order.is_ge(),
        _ => order.is_eq(),
    }
}

fn known(expr: &Expr) -> Option<bool> {
    match expr {
        Expr::Literal(ScalarValue::Boolean(value), _) => *value,
        _ => None,
    }
}

/// Joins two sides of which either settles the matter if it is the constant `settles`.
fn join(left: Expr, right: Expr, settles: bool) -> Expr {
    match (known(&left), known(&right)) {
        (Some(value), _) => {
            if value == settles {
                left
            } else {
                right
            }
        }
        (_, Some(value)) => {
            if value == settles {
                right
            } else {
                left
            }
        }
        _ if settles => left.or(right),
        _ => left.and(right),
    }
}

impl Test {
    pub(super) fn constant(value: bool) -> Self {
        Self { yes: lit(value), no: lit(!value) }
    }

    /// From SQL that is never NULL for a valid row.
    pub(super) fn of(sql: Expr) -> Self {
        known(&sql).map_or_else(|| Self { no: !sql.clone(), yes: sql }, Self::constant)
    }

    pub(super) fn known(&self) -> Option<bool> {
        known(&self.yes).or(known(&self.no).map(|no| !no))
    }

    pub(super) fn not(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }

    /// `other` is not built if this is known to be false, so a guard protects it as in Rust.
    pub(super) fn and(self, other: impl FnOnce() -> Self) -> Self {
        if self.known() == Some(false) {
            return Self::constant(false);
        }
        let other = other();
        Self { yes: join(self.yes, other.yes, false), no: join(self.no, other.no, true) }
    }

    pub(super) fn or(self, other: impl FnOnce() -> Self) -> Self {
        self.not().and(|| other().not()).not()
    }

    pub(super) fn choose(
        self,
        then: impl FnOnce() -> Self,
        otherwise: impl FnOnce() -> Self,
    ) -> Self {
        if let Some(value) = self.known() {
            return if value { then() } else { otherwise() };
        }
        let (then, otherwise) = (then(), otherwise());
        let pick = |then, otherwise| {
            join(join(self.yes.clone(), then, false), join(self.no.clone(), otherwise, false), true)
        };
        Self { yes: pick(then.yes, otherwise.yes), no: pick(then.no, otherwise.no) }
    }

    /// As a balanced tree, since the engine recurses into it.
    pub(super) fn any(tests: impl Iterator<Item = Self>) -> Self {
        let mut pending = Vec::new();
        for test in tests {
            if test.known() == Some(true) {
                return test;
            }
            pending.push(test);
        }
        fn halve(mut tests: Vec<Test>) -> Test {
            if tests.len() < 2 {
                return tests.pop().unwrap_or(Test::constant(false));
            }
            let later = tests.split_off(tests.len() / 2);
            halve(tests).or(|| halve(later))
        }
        halve(pending)
    }
}

impl From<Test> for Col<bool> {
    fn from(test: Test) -> Self {
        Term::Test(test.into()).into()
    }
}

impl Col<bool> {
    pub(super) fn test(self) -> Test {
        self.term.test()
    }

    pub(crate) fn into_filter(self) -> Expr {
        self.test().yes
    }
}

pub fn not(operand: Col<bool>) -> Col<bool> {
    operand.test().not().into()
}

pub fn and(left: Col<bool>, right: impl FnOnce() -> Col<bool>) -> Col<bool> {
    left.test().and(|| right().test()).into()
}

pub fn or(left: Col<bool>, right: impl FnOnce() -> Col<bool>) -> Col<bool> {
    left.test().or(|| right().test()).into()
}

pub fn any(tests: impl Iterator<Item = Col<bool>>) -> Col<bool> {
    Test::any(tests.map(Col::test)).into()
}

pub fn all(tests: impl Iterator<Item = Col<bool>>) -> Col<bool> {
    not(any(tests.map(not)))
}

pub fn choose<T>(
    test: Col<bool>,
    then: impl FnOnce() -> Col<T>,
    otherwise: impl FnOnce() -> Col<T>,
) -> Col<T> {
    Term::choice(test.test(), || then().term, || otherwise().term).into()
}
