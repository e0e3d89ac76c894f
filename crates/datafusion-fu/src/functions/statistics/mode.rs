//! `fu_mode`, behind the dialect's `mode`.

use datafusion::arrow::array::{ArrayRef, UInt32Array, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::Result;

use crate::common::canonical::canonical;
use crate::common::kernels::picked;
use crate::udf::accumulators::{AggregateSpec, Kept, Rows, ValueCounts};
use crate::udf::{Aggregate, FunctionSpec, Row, Types};

pub(super) static MODE: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "mode",
        usage: "mode(x)",
        parameters: &[Row("x")],
        counts: 1..=1,
        doc: None,
    },
    |call| {
        let x = call.types()[0].clone();
        Ok(Types { result: x.clone(), kept: ValueCounts::columns([x]) })
    },
    |_, kept| {
        let rows =
            |x: &[ArrayRef]| Rows::without(ValueCounts::once(x.to_vec()), x[0].logical_nulls());
        Ok(AggregateSpec::new(rows, ValueCounts::new(kept)?, most_common))
    },
);

fn most_common(kept: &Kept) -> Result<ArrayRef> {
    let (values, counts) = (canonical(&kept.columns[0])?, ValueCounts::counts(kept));
    let compare = make_comparator(&values, &values, SortOptions::default())?;
    let order = |a: &usize, b: &usize| counts[*b].cmp(&counts[*a]).then_with(|| compare(*a, *b));
    let best = kept.groups().map(|rows| rows.min_by(order).map(|row| row as u32));
    picked(&kept.columns[0], UInt32Array::from_iter(best))
}
