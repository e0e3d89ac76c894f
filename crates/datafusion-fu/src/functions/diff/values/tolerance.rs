//! How far apart two numbers or times may lie and still match.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, Float64Type, i256,
};
use datafusion::common::{Result, ScalarValue};

use super::common::{Leaf, digits};
use crate::common::units::{Problem, elapsed_nanos, float, nanos_per_tick, scaled};

/// A relative tolerance is kept as a whole number of `10^-RELATIVE_PLACES`.
const RELATIVE_PLACES: i8 = 30;

/// One amount in both forms: floats compare in floating point, and all else exactly.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Amount {
    float: f64,
    whole: u128,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Tolerance {
    absolute: Amount,
    relative: Amount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Absolute,
    Relative,
}

enum Scale {
    Float,
    /// Whole units of `10^-places`.
    Fixed(i8),
    /// Whole ticks of this many nanoseconds.
    Time(i128),
}

impl Leaf {
    fn scale(&self) -> Option<Scale> {
        match self {
            Self::Exact(_) => Some(Scale::Float),
            Self::Text(_) => None,
            Self::Nanos => Some(Scale::Time(1)),
            Self::Cast(float) if float.is_floating() => Some(Scale::Float),
            Self::Cast(other) => digits(other)
                .map(|(_, places)| Scale::Fixed(places))
                .or(nanos_per_tick(other).map(Scale::Time)),
        }
    }
}

impl Tolerance {
    /// Checks an amount on its own, whether or not any column takes it.
    pub fn check(measure: Measure, amount: &ScalarValue) -> Result<(), Problem> {
        match (amount.data_type().is_numeric(), measure) {
            (true, _) => float(amount).map(drop),
            (false, Measure::Absolute) => elapsed_nanos(amount).map(drop),
            (false, Measure::Relative) => Err("be a number"),
        }
    }

    /// Takes on a checked `amount` if it suits `leaf`, and says whether it does.
    pub fn set(
        &mut self,
        leaf: &Leaf,
        measure: Measure,
        amount: &ScalarValue,
    ) -> Result<bool, Problem> {
        let number = |places| -> Result<_, Problem> {
            Ok(Amount { float: float(amount)?, whole: scaled(amount, places)? })
        };
        match (leaf.scale(), amount.data_type().is_numeric(), measure) {
            (Some(Scale::Time(tick)), false, Measure::Absolute) => {
                self.absolute.whole = (elapsed_nanos(amount)? / tick).unsigned_abs();
            }
            (Some(Scale::Fixed(places)), true, Measure::Absolute) => {
                self.absolute = number(places)?
            }
            (Some(Scale::Float), true, Measure::Absolute) => self.absolute = number(0)?,
            (Some(Scale::Float | Scale::Fixed(_)), true, Measure::Relative) => {
                self.relative = number(RELATIVE_PLACES)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Those of the `unequal` rows whose values lie too far apart.
    pub(super) fn exceeded(
        &self,
        leaf: &Leaf,
        old: &ArrayRef,
        new: &ArrayRef,
        unequal: BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        let scale =
            leaf.scale().filter(|_| *self != Self::default() && unequal.count_set_bits() > 0);
        let among_unequal = |is_near: &dyn Fn(usize) -> bool| {
            BooleanBuffer::collect_bool(unequal.len(), |row| unequal.value(row) && !is_near(row))
        };
        Ok(match scale {
            None => unequal,
            Some(Scale::Float) => {
                let ([old, old_rest], [new, new_rest]) = (floats(old)?, floats(new)?);
                let at = |array: &ArrayRef, row| array.as_primitive::<Float64Type>().value(row);
                let rest =
                    |array: &ArrayRef, row| if array.is_empty() { 0.0 } else { at(array, row) };
                among_unequal(&|row| {
                    let beyond = rest(&old_rest, row) - rest(&new_rest, row);
                    self.floats_are_near(at(&old, row), at(&new, row), beyond)
                })
            }
            Some(Scale::Fixed(_) | Scale::Time(_)) => {
                let (old, new) = (wholes(old)?, wholes(new)?);
                let at = |array: &ArrayRef, row| array.as_primitive::<Decimal256Type>().value(row);
                among_unequal(&|row| self.wholes_are_near(at(&old, row), at(&new, row)))
            }
        })
    }

    fn floats_are_near(&self, a: f64, b: f64, beyond: f64) -> bool {
        let allowed = self.absolute.float.max(self.relative.float * a.abs().max(b.abs()));
        a.is_finite() && b.is_finite() && (a - b + beyond).abs() <= allowed
    }

    fn wholes_are_near(&self, a: i256, b: i256) -> bool {
        let wide = |amount: Amount| i256::from_parts(amount.whole, 0);
        let (apart, larger) =
            (a.wrapping_sub(b).wrapping_abs(), a.wrapping_abs().max(b.wrapping_abs()));
        let unit = i256::from_i128(10_i128.pow(RELATIVE_PLACES.unsigned_abs().into()));
        apart <= wide(self.absolute)
            || match larger.checked_mul(wide(self.relative)) {
                Some(allowed) => apart <= allowed / unit,
                None => {
                    apart <= (larger / unit).checked_mul(wide(self.relative)).unwrap_or(i256::MAX)
                }
            }
    }
}

/// The nearest doubles, and what [`Leaf::Exact`] numbers have beyond them (else nothing).
fn floats(array: &ArrayRef) -> Result<[ArrayRef; 2]> {
    if let Some(parts) = array.as_struct_opt() {
        return Ok([parts.column(0).clone(), parts.column(1).clone()]);
    }
    let floats = cast(array, &DataType::Float64)?;
    Ok([floats.clone(), floats.slice(0, 0)])
}

/// Unscaled decimals, integers or ticks.
fn wholes(array: &ArrayRef) -> Result<ArrayRef> {
    let (array, places) = match digits(array.data_type()) {
        Some((_, places)) => (array.clone(), places),
        None => (cast(array, &DataType::Int64)?, 0),
    };
    Ok(cast(&array, &DataType::Decimal256(DECIMAL256_MAX_PRECISION, places))?)
}
