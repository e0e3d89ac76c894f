//! `count_distinct_up_to` as an aggregate function.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::accumulator::CappedCount;
use crate::udf::accumulators::Screen;
use crate::udf::{Accumulators, Aggregate, Call, Constant, Doc, FunctionSpec, Row, constant};

pub(super) static COUNT_DISTINCT_UP_TO: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "count_distinct_up_to",
        usage: "count_distinct_up_to(x, 10), or count_distinct_up_to((a, b), 10) for several columns",
        parameters: &[Row("x"), Constant("cap")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "count_distinct_up_to(x, cap)",
            description: "Gives exactly `least(count(DISTINCT x), cap)`, holding at most `cap` values \
                per group. `x` has any type, and `(a, b)` counts pairs. NULLs are skipped, but a pair \
                of NULLs counts. `cap` is a constant of at least 1.",
            example: "SELECT count_distinct_up_to(value, 3) AS n FROM range(10)",
            result: "n\n3",
        }),
    },
    Accumulators {
        result: |_| Ok(DataType::Int64),
        state: |_| DataType::LargeBinary,
        one_group: Some(|call, _| Ok(Box::new(counter(call)?))),
        many_groups: Some(|call, _| Ok(Box::new(counter(call)?))),
    },
)
.starting_empty()
.ignoring_duplicates()
.screened(|_| Ok(Some(Screen { order: None, n: usize::MAX, read_bars: CappedCount::read_bars })));

fn counter(call: &Call) -> Result<CappedCount> {
    let cap = constant::at_least_one(call.name(), "cap", call.required(1)?)?;
    Ok(CappedCount::new(cap, call.fields[0].data_type()))
}
