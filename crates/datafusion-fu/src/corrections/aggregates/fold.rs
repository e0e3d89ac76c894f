//! `fu_sum`, `fu_min` and `fu_max`: aggregates that combine two values into one.

use std::sync::Arc;

use datafusion::arrow::datatypes::*;
use datafusion::common::{Result, internal_err};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
    Volatility,
};

use super::accumulators::{Combine, Folding, Frame};
use crate::corrections::equal_keys::length_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Fold {
    Sum,
    Min,
    Max,
}

impl Fold {
    pub fn udaf(self) -> AggregateUDF {
        Udaf { fold: self, signature: Signature::any(1, Volatility::Immutable) }.into()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udaf {
    fold: Fold,
    signature: Signature,
}

#[derive(Debug)]
struct Add;
#[derive(Debug)]
struct Extreme<const IS_MAX: bool>;

macro_rules! sums {
    ($($type:ty),*) => {$(
        impl Combine<$type> for Add {
            const START: <$type as ArrowPrimitiveType>::Native = 0;

            fn combine(a: <$type as ArrowPrimitiveType>::Native, b: <$type as ArrowPrimitiveType>::Native) -> (<$type as ArrowPrimitiveType>::Native, bool) {
                a.overflowing_add(b)
            }
        }
    )*};
}
sums!(Int64Type, UInt64Type, Decimal32Type, Decimal64Type, Decimal128Type);

impl Combine<Float64Type> for Add {
    const START: f64 = 0.0;

    fn combine(a: f64, b: f64) -> (f64, bool) {
        (a + b, false)
    }
}

macro_rules! extremes {
    ($($type:ty, $native:ty, $lowest:expr, $highest:expr, $is_at_most:expr;)*) => {$(
        impl<const IS_MAX: bool> Combine<$type> for Extreme<IS_MAX> {
            const START: $native = if IS_MAX { $lowest } else { $highest };

            fn combine(a: $native, b: $native) -> ($native, bool) {
                let is_at_most: fn($native, $native) -> bool = $is_at_most;
                (if (IS_MAX && is_at_most(a, b)) || (!IS_MAX && is_at_most(b, a)) { b } else { a }, false)
            }
        }
    )*};
}
extremes! {
    Float32Type, f32, f32::NEG_INFINITY, f32::NAN, |a, b| a <= b || b.is_nan();
    Float64Type, f64, f64::NEG_INFINITY, f64::NAN, |a, b| a <= b || b.is_nan();
    IntervalMonthDayNanoType, IntervalMonthDayNano, IntervalMonthDayNano::MIN, IntervalMonthDayNano::MAX, |a, b| length_of(a) <= length_of(b);
}

/// Boxes an `$accumulator` for the fold and the type of the result.
macro_rules! boxed {
    ($accumulator:ident, $fold:expr, $call:expr) => {{
        let (result, is_distinct) =
            ($call.return_type().clone(), $call.is_distinct && $fold == Fold::Sum);
        macro_rules! of {
            ($type:ty, $combine:ty) => {
                Ok(Box::new($accumulator::<$type, $combine>::new(result, is_distinct)))
            };
        }
        match ($fold, &result) {
            (Fold::Sum, DataType::Int64) => of!(Int64Type, Add),
            (Fold::Sum, DataType::UInt64) => of!(UInt64Type, Add),
            (Fold::Sum, DataType::Float64) => of!(Float64Type, Add),
            (Fold::Sum, DataType::Decimal32(..)) => of!(Decimal32Type, Add),
            (Fold::Sum, DataType::Decimal64(..)) => of!(Decimal64Type, Add),
            (Fold::Sum, DataType::Decimal128(..)) => of!(Decimal128Type, Add),
            (Fold::Min, DataType::Float32) => of!(Float32Type, Extreme<false>),
            (Fold::Min, DataType::Float64) => of!(Float64Type, Extreme<false>),
            (Fold::Min, DataType::Interval(IntervalUnit::MonthDayNano)) => {
                of!(IntervalMonthDayNanoType, Extreme<false>)
            }
            (Fold::Max, DataType::Float32) => of!(Float32Type, Extreme<true>),
            (Fold::Max, DataType::Float64) => of!(Float64Type, Extreme<true>),
            (Fold::Max, DataType::Interval(IntervalUnit::MonthDayNano)) => {
                of!(IntervalMonthDayNanoType, Extreme<true>)
            }
            (fold, other) => internal_err!("no {fold:?} of {other}"),
        }
    }};
}

impl AggregateUDFImpl for Udaf {
    fn name(&self) -> &str {
        match self.fold {
            Fold::Sum => "fu_sum",
            Fold::Min => "fu_min",
            Fold::Max => "fu_max",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match self.fold {
            Fold::Sum => sum_udaf().return_type(arguments),
            _ => Ok(arguments[0].clone()),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let own = call.return_type().clone();
        let state = if call.is_distinct && self.fold == Fold::Sum {
            DataType::new_list(own, true)
        } else {
            own
        };
        Ok(vec![Arc::new(Field::new(format!("{}[state]", call.name), state, true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        boxed!(Folding, self.fold, call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        boxed!(Frame, self.fold, call)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        boxed!(Folding, self.fold, call)
    }
}
