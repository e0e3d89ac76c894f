//! Arithmetic and widening.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use datafusion::prelude::Expr;
use rust_decimal::Decimal;

use super::compare::is_nan;
use super::constant::{Literal, Plain};
use super::refusal::refusal;
use super::term::cast_to;
use super::{Col, and, choose, compare, constant};
use crate::shape::{Row, Scalar};

#[diagnostic::on_unimplemented(message = "SQL does no such arithmetic on `{Self}`")]
pub trait Number: Plain + Default + Literal<Self> {}

#[diagnostic::on_unimplemented(message = "`{Self}` has no sign to change")]
pub trait Signed: Number + From<i8> {}

#[diagnostic::on_unimplemented(
    message = "a `{Self}` can be divided only by a constant",
    note = "SQL may divide before a test for zero; convert to f64, or multiply the other side"
)]
pub trait Float: Number + From<f32> {}

#[diagnostic::on_unimplemented(
    message = "not every `{Self}` is exactly a `{T}`",
    note = "only casts that lose nothing are translated; widen the other side instead"
)]
pub trait Widens<T> {}

macro_rules! implement {
    ($marker:ident: $($rust:ty)*) => { $(#[diagnostic::do_not_recommend] impl $marker for $rust {})* };
    ($($narrow:ty => $($wide:ty)*;)*) => {
        $($(#[diagnostic::do_not_recommend] impl Widens<$wide> for $narrow {})*)*
    };
}
implement!(Number: i8 i16 i32 i64 u8 u16 u32 u64 usize f32 f64);
implement!(Signed: i8 i16 i32 i64 f32 f64);
implement!(Float: f32 f64);
implement! {
    bool => i8 i16 i32 i64 u8 u16 u32 u64 usize;
    i8 => i8 i16 i32 i64 f32 f64 Decimal;
    i16 => i16 i32 i64 f32 f64 Decimal;
    i32 => i32 i64 f64 Decimal;
    i64 => i64 Decimal;
    u8 => u8 u16 u32 u64 usize i16 i32 i64 f32 f64 Decimal;
    u16 => u16 u32 u64 usize i32 i64 f32 f64 Decimal;
    u32 => u32 u64 usize i64 f64 Decimal;
    u64 => u64 Decimal;
    usize => usize u64 Decimal;
    f32 => f32 f64;
    f64 => f64;
}

fn as_type<T: Row>(expr: Expr) -> Expr {
    T::SHAPE.scalar().into_iter().fold(expr, cast_to)
}

fn is_float<T: Row>() -> bool {
    matches!(T::SHAPE.scalar(), Some(Scalar::Float { .. }))
}

/// Integers wrap, as they do in a release build.
pub fn calculate<T: Number>(left: Col<T>, operator: Operator, right: Col<T>) -> Col<T> {
    let (left, right) = (as_type::<T>(left.sql()), as_type::<T>(right.sql()));
    if let (Operator::Divide | Operator::Modulo, Some(divisor)) = (operator, right.as_literal())
        && !is_float::<T>()
        && ScalarValue::new_zero(&divisor.data_type()).is_ok_and(|zero| *divisor <= zero)
    {
        let problem = format!("an integer's divisor must be above 0, got {divisor}; test it first");
        return refusal(problem).into();
    }
    binary_expr(left, operator, right).into()
}

pub fn divide_by_column<T: Float>(left: Col<T>, operator: Operator, right: Col<T>) -> Col<T> {
    calculate(left, operator, right)
}

/// By multiplying: the pruner takes `-x` to reverse the order, which fails for the least integer.
pub fn negate<T: Signed>(operand: Col<T>) -> Col<T> {
    calculate(operand, Operator::Multiply, constant(&T::from(-1)))
}

impl<T> Col<T> {
    pub fn widen<U: Row>(self) -> Col<U>
    where
        T: Widens<U>,
    {
        as_type::<U>(self.sql()).into()
    }

    pub fn abs(self) -> Self
    where
        T: Signed,
    {
        if is_float::<T>() {
            return datafusion::functions::math::expr_fn::abs(self.sql()).into();
        }
        let is_negative = compare(self.clone(), Operator::Lt, constant(&T::default()));
        choose(is_negative, || negate(self.clone()), || self.clone())
    }

    pub fn is_nan(self) -> Col<bool>
    where
        T: Float,
    {
        is_nan(self.sql()).into()
    }

    pub fn is_finite(self) -> Col<bool>
    where
        T: Float,
    {
        let beside = |operator, end: f32| compare(self.clone(), operator, constant(&T::from(end)));
        and(beside(Operator::Gt, f32::NEG_INFINITY), || beside(Operator::Lt, f32::INFINITY))
    }
}
