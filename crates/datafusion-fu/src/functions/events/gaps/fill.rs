//! What each column holds in the rows that fill the gaps.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, i256};
use datafusion::common::{Result, ScalarValue, plan_err};
use itertools::{Itertools, izip};

use super::{FILL, KEY_COLUMNS, NAME, TIME_COLUMN};
use crate::common::kernels::{doubles, longs, strict_cast};
use crate::common::types::decoded;
use crate::exec::keyed::Piece;
use crate::functions::events::job::Setup;
use crate::udf::constant;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Fill {
    Key,
    Time,
    Value(ScalarValue),
    Previous,
    Next,
    Linear,
}

/// Steps of one key's grid that have no row.
#[derive(Debug, Clone)]
pub(super) struct Gap {
    /// One with that key.
    pub row: u32,
    pub origin: i64,
    pub steps: Range<i64>,
}

/// A passed column.
#[derive(Debug, Clone)]
pub(super) struct Column {
    pub place: usize,
    pub fill: Fill,
    /// For each gap, the nearest rows before and after it that have a value. Only a column that
    /// reads its neighbours has these.
    pub neighbours: Vec<[u32; 2]>,
}

impl Column {
    pub fn all(setup: &Setup) -> Result<Vec<Self>> {
        let column = |((name, place), field): ((&str, usize), &FieldRef)| {
            let fill = match setup.field(FILL, name)? {
                _ if setup.field(TIME_COLUMN, name)?.is_some() => Fill::Time,
                _ if setup.field(KEY_COLUMNS, name)?.is_some() => Fill::Key,
                Some(given) => Fill::new(name, &given, field.data_type())?,
                None => Fill::Value(field.data_type().try_into()?),
            };
            Ok(Self { place, fill, neighbours: Vec::new() })
        };
        setup.passed().zip(&setup.output).map(column).collect()
    }

    /// Its values at `times`, each of which is in the gap that `owners` names.
    pub fn values(
        &self,
        piece: &Piece,
        time: usize,
        gaps: &[Gap],
        owners: &[usize],
        times: &Int64Array,
    ) -> Result<ArrayRef> {
        let rows = |end: usize| owners.iter().map(|gap| self.neighbours[*gap][end]).collect_vec();
        let take = |rows: Vec<u32>| piece.take(&[self.place], &rows).map(|mut own| own.remove(0));
        match &self.fill {
            Fill::Key => take(owners.iter().map(|gap| gaps[*gap].row).collect()),
            Fill::Time => strict_cast(
                &(Arc::new(times.clone()) as _),
                decoded(piece.column(self.place).data_type()),
            ),
            Fill::Value(value) => value.to_array_of_size(owners.len()),
            Fill::Previous => take(rows(0)),
            Fill::Next => take(rows(1)),
            Fill::Linear => {
                let [before, after] = [0, 1].map(|end| piece.take(&[time, self.place], &rows(end)));
                linear(&before?, &after?, times)
            }
        }
    }
}

impl Fill {
    fn new(column: &str, given: &ScalarValue, data_type: &DataType) -> Result<Self> {
        let (plain, got) = (decoded(data_type), constant::describe(given));
        Ok(match given.try_as_str().flatten().map(str::to_lowercase).as_deref() {
            Some("previous") => Self::Previous,
            Some("next") => Self::Next,
            Some("linear") if plain.is_numeric() => Self::Linear,
            Some("linear") => {
                return plan_err!(
                    "{NAME}: 'linear' needs a column of numbers, got {column} of type {data_type}; \
                     fill it with 'previous' or 'next'"
                );
            }
            _ => {
                // A cast to integers or decimals would round.
                let is_exact = |own: &ScalarValue| {
                    let (meant, kept) = (constant::fraction(given), constant::fraction(own));
                    plain.is_floating() || meant.zip(kept).is_none_or(|(meant, kept)| meant == kept)
                };
                let kind = |own: &DataType| {
                    (own.is_numeric(), own.is_temporal(), *own == DataType::Boolean)
                };
                let is_alike = given.is_null()
                    || given.data_type().is_string()
                    || kind(&given.data_type()) == kind(plain);
                match given.cast_to(plain).ok().filter(|own| is_alike && is_exact(own)) {
                    Some(value) => Self::Value(value.cast_to(data_type)?),
                    None => {
                        return plan_err!(
                            "{NAME}: the fill of {column} must be 'previous', 'next', 'linear' or a \
                             value of its type, {data_type}, got {got}; write fill => {{orders: 0, \
                             price: 'previous'}}"
                        );
                    }
                }
            }
        })
    }

    pub fn reads_neighbours(&self) -> bool {
        matches!(self, Self::Previous | Self::Next | Self::Linear)
    }
}

/// The values at `times` on the lines from `before` to `after`, which have a time and a value each.
fn linear(before: &[ArrayRef], after: &[ArrayRef], times: &Int64Array) -> Result<ArrayRef> {
    let (starts, ends) = (longs(&before[0])?, longs(&after[0])?);
    // How far each time is along its line, and the line's length.
    let shares = izip!(&starts, &ends, times.values())
        .map(|(start, end, time)| Some((time.abs_diff(start?), end?.abs_diff(start?))));
    let scale = match decoded(before[1].data_type()) {
        float if float.is_floating() => {
            let (from, to) = (doubles(&before[1])?, doubles(&after[1])?);
            let values = izip!(shares, &from, &to).map(|(share, from, to)| {
                let (share, from, to) =
                    (share.map(|(part, whole)| part as f64 / whole as f64)?, from?, to?);
                // The second form is for a difference that overflows.
                let value = from + (to - from) * share;
                Some(if value.is_finite() { value } else { from * (1.0 - share) + to * share })
            });
            return strict_cast(&(Arc::new(values.collect::<Float64Array>()) as _), float);
        }
        DataType::Decimal32(_, s) | DataType::Decimal64(_, s) => *s,
        DataType::Decimal128(_, s) | DataType::Decimal256(_, s) => *s,
        _ => 0,
    };
    let exact = DataType::Decimal128(38, scale);
    let (from, to) = (strict_cast(&before[1], &exact)?, strict_cast(&after[1], &exact)?);
    let (from, to) = (from.as_primitive::<Decimal128Type>(), to.as_primitive::<Decimal128Type>());
    let values = izip!(shares, from, to).map(|(share, from, to)| {
        let ((part, whole), wide) = (share?, i256::from_i128);
        let (part, whole) = (wide(part.into()), wide(whole.into()));
        let sum = wide(from?) * (whole - part) + wide(to?) * part;
        // Halves go away from zero.
        (wide(2) * sum + sum.signum() * whole).checked_div(wide(2) * whole)?.to_i128()
    });
    let values = values.collect::<Decimal128Array>().with_data_type(exact);
    strict_cast(&(Arc::new(values) as _), decoded(before[1].data_type()))
}
