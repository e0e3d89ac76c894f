//! A Rust value in SQL. It stays in parts for as long as it can, since a pruner sees through
//! AND and OR, but not through CASE or COALESCE.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Case, ExprSchemable};
use datafusion::prelude::{Expr, cast, lit};

use super::logic::Test;
use super::time::Instant;
use crate::shape::{Scalar, Shape};

#[derive(Debug, Clone)]
pub enum Term {
    Sql(Expr),
    Instant(Instant),
    Test(Box<Test>),
    /// The value means nothing unless it is present.
    Optional {
        present: Box<Test>,
        value: Box<Term>,
    },
    /// By the names of its columns.
    Record(Vec<(&'static str, Term)>),
    Choice {
        test: Box<Test>,
        then: Box<Term>,
        otherwise: Box<Term>,
    },
}

impl Term {
    /// What is stored in a column, a struct's field or a list's item.
    pub(super) fn read(stored: Expr, shape: &Shape) -> Self {
        match shape {
            Shape::Optional(inner) => {
                let present =
                    Test { yes: stored.clone().is_not_null(), no: stored.clone().is_null() };
                Self::optional(present, Self::read(stored, inner))
            }
            // SQL would compare a stored INT with a stored FLOAT as FLOAT, and round.
            Shape::Scalar(_, float @ Scalar::Float { .. }) => Self::Sql(cast_to(stored, *float)),
            _ => Self::Sql(stored),
        }
    }

    pub(super) fn optional(present: Test, value: Self) -> Self {
        Self::Optional { present: present.into(), value: value.into() }
    }

    pub(super) fn choice(
        test: Test,
        then: impl FnOnce() -> Self,
        otherwise: impl FnOnce() -> Self,
    ) -> Self {
        match test.known() {
            Some(true) => then(),
            Some(false) => otherwise(),
            None => Self::Choice {
                test: test.into(),
                then: then().into(),
                otherwise: otherwise().into(),
            },
        }
    }

    pub(super) fn member(self, column: &str, shape: &Shape) -> Self {
        match self {
            Self::Record(members) => {
                let member = members.into_iter().find(|(name, _)| *name == column);
                member.map_or(Self::Sql(Expr::default()), |(_, term)| term)
            }
            Self::Choice { test, then, otherwise } => Self::choice(
                *test,
                || then.member(column, shape),
                || otherwise.member(column, shape),
            ),
            other => Self::read(get_field(other.sql(), column), shape),
        }
    }

    /// Applies `step` to each branch of a choice, so that SQL need not cast them to one type.
    pub(super) fn spread(self, step: &impl Fn(Expr) -> Self) -> Self {
        match self {
            Self::Choice { test, then, otherwise } => {
                Self::choice(*test, || then.spread(step), || otherwise.spread(step))
            }
            other => step(other.sql()),
        }
    }

    /// Whether an `Option` is `Some`, and its value if so.
    pub(super) fn into_parts(self) -> (Test, Self) {
        match self {
            Self::Optional { present, value } => (*present, *value),
            Self::Choice { test, then, otherwise } => {
                let (then, otherwise) = (then.into_parts(), otherwise.into_parts());
                let present = test.clone().choose(|| then.0, || otherwise.0);
                (present, Self::choice(*test, || then.1, || otherwise.1))
            }
            other => {
                let stored = other.sql();
                (Test::of(stored.clone().is_not_null()), Self::Sql(stored))
            }
        }
    }

    pub(super) fn test(self) -> Test {
        match self {
            Self::Test(test) => *test,
            Self::Choice { test, then, otherwise } => {
                test.choose(|| then.test(), || otherwise.test())
            }
            other => Test::of(other.sql()),
        }
    }

    /// `None` is NULL. So is whatever depends on a NULL where Rust has no `Option`.
    pub(super) fn sql(self) -> Expr {
        match self {
            Self::Sql(expr) => expr,
            Self::Instant(instant) => instant.sql(),
            Self::Test(test) if test.no == !test.yes.clone() => test.yes,
            Self::Test(test) => case(*test, lit(true), Some(lit(false))),
            Self::Optional { present, value } => match (present.known(), value.sql()) {
                (Some(true), value) => value,
                (_, value) if present.yes == value.clone().is_not_null() => value,
                (_, value) => case(*present, value, None),
            },
            Self::Record(members) => named_struct(
                members.into_iter().flat_map(|(name, term)| [lit(name), term.sql()]).collect(),
            ),
            Self::Choice { test, then, otherwise } => {
                case(*test, then.sql(), Some(otherwise.sql()))
            }
        }
    }
}

fn case(test: Test, then: Expr, otherwise: Option<Expr>) -> Expr {
    let arms = [(test.yes, Some(then)), (test.no, otherwise)];
    let arms = arms.into_iter().filter_map(|(when, value)| Some((when.into(), value?.into())));
    Expr::Case(Case::new(None, arms.collect(), None))
}

/// A column may be narrower than its field, and arithmetic must happen in the field's type.
pub(super) fn cast_to(expr: Expr, scalar: Scalar) -> Expr {
    match (scalar.data_type(), &expr) {
        (Some(wanted), Expr::Cast(done)) if *done.field.data_type() == wanted => expr,
        (Some(wanted), Expr::Literal(value, _)) if value.data_type() == wanted => expr,
        (Some(wanted), _) => cast(expr, wanted),
        (None, _) => expr,
    }
}

/// Makes the fields of a NULL struct NULL. `get_field` gives whatever the child array holds there.
pub(crate) fn null_under_null(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    fn parent(expr: &Expr) -> Option<&Expr> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.args.first().filter(|_| call.func.inner().is::<GetFieldFunc>())
    }
    let guard = |expr: Expr| {
        let ancestors = std::iter::successors(parent(&expr), |expr| parent(expr));
        let nullable = ancestors.filter(|ancestor| ancestor.nullable(schema).unwrap_or(true));
        Ok(match conjunction(nullable.cloned().map(Expr::is_not_null)) {
            Some(present) => {
                Transformed::new(case(Test::of(present), expr, None), true, TreeNodeRecursion::Jump)
            }
            None => Transformed::no(expr),
        })
    };
    Ok(expr.transform_down(guard)?.data)
}
