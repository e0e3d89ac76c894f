//! Sketches as bytes that users store, merge and read later.

mod buffer;
pub(super) mod format;
#[cfg(feature = "kll")]
mod kll;
mod repeatable;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::ps;
use crate::common::kernels::{list_type, lists_with};
use crate::common::quantiles::histogram::MAX_COUNT;
use crate::planner::registry::Registry;
use crate::udf::accumulators::{AggregateSpec, Rows};
use crate::udf::{Call, Types};
use buffer::{Sketch, Sketches, one_each};

pub(super) fn add_to(registry: &mut Registry) {
    repeatable::add_to(registry);
    #[cfg(feature = "kll")]
    kll::add_to(registry);
}

fn expect_sketch(call: &Call) -> Result<()> {
    call.expect(0, "bytes", DataType::is_binary)
}

fn merge_types(call: &Call) -> Result<Types> {
    expect_sketch(call)?;
    Ok(Types { result: DataType::LargeBinary, kept: vec![DataType::LargeBinary] })
}

fn merging<S: Sketch>(call: Call, kept: Vec<DataType>) -> Result<AggregateSpec> {
    let prepare =
        |s: &[ArrayRef]| Rows::without(vec![Arc::new(bytes_of(&s[0])?)], s[0].logical_nulls());
    Ok(AggregateSpec::new(prepare, Sketches::<S>::new(call, kept), one_each))
}

fn bytes_of(sketches: &ArrayRef) -> Result<LargeBinaryArray> {
    Ok(cast(sketches, &DataType::LargeBinary)?.as_binary().clone())
}

fn answer_type(call: &Call, value: DataType) -> DataType {
    if ps::is_list(call) { list_type(value) } else { value }
}

/// `values` has an answer to each of `per_row` probabilities for each row that is `found`.
fn answers(call: &Call, values: ArrayRef, per_row: usize, found: Vec<bool>) -> Result<ArrayRef> {
    if ps::is_list(call) {
        let lengths = found.iter().map(|found| per_row * usize::from(*found));
        return lists_with(lengths, values, Some(NullBuffer::from(found.clone())));
    }
    let mut next = 0_u32..;
    let rows: UInt32Array =
        found.iter().map(|found| found.then(|| next.next()).flatten()).collect();
    Ok(take(&values, &rows, None)?)
}

fn check_count(call: &Call, count: u64) -> Result<()> {
    if count > MAX_COUNT {
        let rule = format!("stand for at most {MAX_COUNT} values");
        return Err(call.bad_row(0, &rule, count, "merge each sketch only once"));
    }
    Ok(())
}
