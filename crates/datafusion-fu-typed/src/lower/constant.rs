//! Values that do not depend on the row.

use std::borrow::Cow;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use datafusion::common::ScalarValue;
use datafusion::prelude::lit;
use rust_decimal::Decimal;

use super::compare::Ordered;
use super::logic::Test;
use super::time::Instant;
use super::{Col, Term, decimal, none};
use crate::shape::Row;

/// A constant that can stand beside a column of `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be a constant of the type `{T}` in SQL")]
pub trait Literal<T> {
    fn term(&self) -> Term;
}

/// A type of one plain column. Its constants coerce to `&Self::Borrowed`.
pub trait Plain: Row {
    type Borrowed: Literal<Self> + ?Sized;
}

macro_rules! plain {
    ($($rust:ty),* => |$value:ident| $term:expr) => {$(
        impl Plain for $rust {
            type Borrowed = Self;
        }

        #[diagnostic::do_not_recommend]
        impl Ordered for $rust {}

        impl Literal<$rust> for $rust {
            fn term(&self) -> Term {
                let $value = *self;
                $term
            }
        }
    )*};
}
plain!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64 => |value| Term::Sql(lit(value)));
plain!(usize => |value| Term::Sql(lit(value as u64)));
plain!(Decimal => |value| Term::Sql(decimal::literal(value)));
plain!(NaiveDateTime => |time| Term::Instant(Instant { time: time.and_utc(), zoned: false }));
plain!(DateTime<Utc> => |time| Term::Instant(Instant { time, zoned: true }));
plain!(NaiveDate => |date| Term::Sql(lit(ScalarValue::Date32(Some(date.to_epoch_days())))));

impl Plain for String {
    type Borrowed = str;
}

#[diagnostic::do_not_recommend]
impl Ordered for String {}

macro_rules! text {
    ($($rust:ty),*) => {$(
        impl Literal<String> for $rust {
            fn term(&self) -> Term {
                Term::Sql(lit(self.to_string()))
            }
        }
    )*};
}
text!(str, String, Cow<'_, str>, char);

#[diagnostic::do_not_recommend]
impl<T, V: Literal<T> + ?Sized> Literal<T> for &V {
    fn term(&self) -> Term {
        V::term(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, V: Literal<T>> Literal<Option<T>> for Option<V> {
    fn term(&self) -> Term {
        self.as_ref().map_or(none::<T>().term, |v| Term::optional(Test::constant(true), v.term()))
    }
}

pub fn constant<T>(value: &(impl Literal<T> + ?Sized)) -> Col<T> {
    value.term().into()
}

// `like` gives a constant the type of its neighbour, as Rust's inference does.

impl<T: Plain> Col<T> {
    pub fn like(&self, value: &T::Borrowed) -> Self {
        constant(value)
    }
}

/// A trait, so that a misspelt field, which has no type, does not make `like` ambiguous too.
pub trait LikeOption<T> {
    fn like(&self, value: &impl Literal<Option<T>>) -> Self;
}

impl<T> LikeOption<T> for Col<Option<T>> {
    fn like(&self, value: &impl Literal<Option<T>>) -> Self {
        constant(value)
    }
}

/// What a handle's methods take as their argument.
pub trait Argument {
    type Model;
    fn model(&self) -> Self::Model;
}

impl<T> Argument for Col<Option<T>> {
    type Model = Col<T>;

    fn model(&self) -> Col<T> {
        self.clone().inside()
    }
}

impl<T> Argument for Col<Vec<T>> {
    type Model = Col<T>;

    fn model(&self) -> Col<T> {
        self.term().into()
    }
}

/// Takes text or a `char`.
#[derive(Debug)]
pub struct Pattern;

impl Pattern {
    pub fn like(&self, value: &(impl Literal<String> + ?Sized)) -> Col<String> {
        constant(value)
    }
}

impl Argument for Col<String> {
    type Model = Pattern;

    fn model(&self) -> Pattern {
        Pattern
    }
}
