//! Typed handles of SQL values, whose methods mean exactly what Rust's of the same name do.

mod any_item;
mod branches;
mod compare;
mod constant;
mod decimal;
mod list;
mod logic;
mod map;
mod number;
mod option;
mod refusal;
mod term;
mod text;
mod time;
mod variant;

use std::convert::Infallible;
use std::marker::PhantomData;

pub(crate) use branches::widen_branches;
pub use compare::{Haystack, compare, order};
pub use constant::{Argument, LikeOption, Literal, Plain, constant};
use datafusion::common::Column;
use datafusion::prelude::Expr;
pub use logic::{all, and, any, choose, not, or};
pub use number::{calculate, divide_by_column, negate};
pub use option::none;
pub use term::Term;
pub(crate) use term::null_under_null;
pub use variant::variant;

use crate::shape::{Row, Shape, for_tuples};

/// A value of the Rust type `T` that depends on the row. References are left out of `T`.
// With Debug, `format!("{row:?}")` would compile, and print the handle.
#[expect(missing_debug_implementations)]
pub struct Col<T> {
    term: Term,
    rust_type: PhantomData<fn() -> T>,
}

impl<T> Clone for Col<T> {
    fn clone(&self) -> Self {
        self.term.clone().into()
    }
}

impl<T> From<Term> for Col<T> {
    fn from(term: Term) -> Self {
        Self { term, rust_type: PhantomData }
    }
}

impl<T> From<Expr> for Col<T> {
    fn from(expr: Expr) -> Self {
        Term::Sql(expr).into()
    }
}

impl<T> Col<T> {
    pub fn term(&self) -> Term {
        self.term.clone()
    }

    /// Stands for the value in code that is compiled for its types, and never runs.
    pub fn pretend(&self, never: Infallible) -> T {
        match never {}
    }

    pub fn to_owned(self) -> Self {
        self
    }

    fn sql(self) -> Expr {
        self.term.sql()
    }
}

impl<T: Row> Col<T> {
    pub fn row() -> Self {
        let read = |(name, shape)| (name, Term::read(Column::new_unqualified(name).into(), shape));
        let mut columns: Vec<_> = T::SHAPE.columns().into_iter().map(read).collect();
        match T::SHAPE {
            Shape::Record(..) => Term::Record(columns).into(),
            _ => columns.remove(0).1.into(),
        }
    }

    /// The field at the end of `path`, whose type `_access` shows.
    pub fn field<U: Row>(self, path: &[&str], _access: fn(&T) -> &U) -> Col<U> {
        let (mut term, mut shape) = (self.term, T::SHAPE);
        for name in path {
            let members = if let Shape::Record(_, members) = shape { *members } else { &[] };
            let Some(member) = members.iter().find(|member| member.field == *name) else {
                let problem = format!("{name} is no field of {shape} itself; spell out its path");
                return refusal::refusal(problem).into();
            };
            (term, shape) = (term.member(member.column, member.shape), member.shape);
        }
        term.into()
    }

    pub(crate) fn into_columns(self) -> Vec<Expr> {
        match T::SHAPE {
            Shape::Record(_, members) => {
                members.iter().map(|m| self.term().member(m.column, m.shape).sql()).collect()
            }
            _ => vec![self.sql()],
        }
    }
}

/// A struct literal, whose type and fields `_literal` has the compiler check.
pub fn record<T: Row>(_literal: impl FnOnce(Infallible) -> T, fields: &[(&str, Term)]) -> Col<T> {
    let members = if let Shape::Record(_, members) = T::SHAPE { *members } else { &[] };
    let columns = members.iter().filter_map(|member| {
        let (_, term) = fields.iter().find(|(name, _)| *name == member.field)?;
        Some((member.column, term.clone()))
    });
    Term::Record(columns.collect()).into()
}

#[diagnostic::on_unimplemented(message = "a tuple has 1 to 12 columns; use a struct for more")]
pub trait Tuple {
    type Value;
    fn into_col(self) -> Col<Self::Value>;
}

macro_rules! tuple {
    ($($item:ident $position:tt)*) => {
        impl<$($item),*> Tuple for ($(Col<$item>,)*) {
            type Value = ($($item,)*);

            fn into_col(self) -> Col<Self::Value> {
                Term::Record(vec![$((stringify!($position), self.$position.term)),*]).into()
            }
        }
    };
}
for_tuples!(tuple);
