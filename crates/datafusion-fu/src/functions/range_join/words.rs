//! Turns the ends of intervals into ordered words.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;

use crate::common::kernels::{doubles, normalized_keys, unpacked};
use crate::exec::intervals::{End, Interval};

/// The intervals of some rows. A lesser word means a lesser value.
pub(super) struct Words {
    pub lows: Vec<u64>,
    pub highs: Vec<u64>,
    /// The rows that can match nothing.
    pub nulls: Option<NullBuffer>,
}

type Column = (Vec<u64>, Option<NullBuffer>);

impl Words {
    pub fn of(interval: &Interval, rows: &RecordBatch) -> Self {
        // An end may fail on a row that other terms guard. Then the filter alone decides.
        let end = |end, open| {
            words_of_end(end, rows, open).unwrap_or_else(|_| (vec![open; rows.num_rows()], None))
        };
        let ((lows, low_nulls), (highs, high_nulls)) =
            (end(&interval.low, 0), end(&interval.high, u64::MAX));
        Self { lows, highs, nulls: NullBuffer::union(low_nulls.as_ref(), high_nulls.as_ref()) }
    }
}

/// `open` is the word that limits nothing. A NULL gets the opposite one.
fn words_of_end(end: &End, rows: &RecordBatch, open: u64) -> Result<Column> {
    let values = end.value.evaluate(rows)?.into_array(rows.num_rows())?;
    let (mut words, mut nulls) = words_of(&values, open != 0)?;
    nulls.take_if(|_| end.meets_open);
    for test in &end.open_if {
        let is_open = test.evaluate(rows)?.into_array(rows.num_rows())?;
        let is_open = as_boolean_array(&is_open)?;
        let is_open = match is_open.nulls() {
            Some(known) => is_open.values() & known.inner(),
            None => is_open.values().clone(),
        };
        is_open.set_indices().for_each(|row| words[row] = open);
        nulls = nulls.map(|nulls| NullBuffer::new(nulls.inner() | &is_open));
    }
    Ok((words, nulls))
}

fn words_of(values: &ArrayRef, nulls_first: bool) -> Result<Column> {
    let mut values = unpacked(values)?;
    if values.data_type().is_floating() {
        // DataFusion's comparisons take -0.0 for 0.0, and put a NaN beyond the infinity of its
        // sign.
        let comparable = |x: f64| if x.is_nan() { f64::INFINITY.copysign(x) } else { x + 0.0 };
        values = Arc::new(doubles(&values)?.unary::<_, Float64Type>(comparable));
    }
    let order = SortOptions { descending: false, nulls_first };
    Ok((normalized_keys(&values, order), values.logical_nulls()))
}
