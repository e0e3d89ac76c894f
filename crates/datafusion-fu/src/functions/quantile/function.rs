//! The aggregates that fill the repeatable sketch, and their arguments.

use datafusion::arrow::datatypes::{DataType, i256};
use datafusion::common::Result;
use datafusion::logical_expr::Accumulator;

use super::accumulator::{Frame, ManyGroups, OneGroup};
use super::answer::{Question, ResultShape};
use super::ps;
use super::stored::format::Tag;
use crate::common::probability::Probability;
use crate::common::quantiles::column::for_value_type;
use crate::common::quantiles::key::{Floats, Integers};
use crate::common::types::item_of;
use crate::common::units::nanos_per_tick;
use crate::udf::{Accumulators, Aggregate, Call, Constant, Doc, FunctionSpec, Row};

pub(crate) static QUANTILE: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "streaming_quantile",
        usage: "streaming_quantile(x, 0.95)",
        parameters: &[Row("x"), Constant("p")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "streaming_quantile(x, p)\nstreaming_quantile(x, [p, ...])",
            description: "Gives the value at rank `max(1, ceil(N * p))`, in the type of `x`. `x` is a \
                number, decimal, date, time, timestamp or duration. NULLs are skipped, and no values \
                give NULL. `p` is a constant from 0 to 1, and counts as its shortest decimal form.\n\n\
                The answer is exact up to 2,048 distinct values, and for `p` = 0 and 1. Past that it is \
                close, need not occur in the data, and is still the same on every run. Over a window \
                frame that slides, it is always exact.",
            example: "SELECT streaming_quantile(x, [0, 0.75, 1]) AS q\n\
                FROM (VALUES (10), (20), (30), (1000)) v(x)",
            result: "q\n[10, 30, 1000]",
        }),
    },
    ACCUMULATORS,
)
.sliding(frame);

pub(super) static MEDIAN: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "streaming_median",
        usage: "streaming_median(x)",
        parameters: &[Row("x")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "streaming_median(x)",
            description: "Gives `streaming_quantile(x, 0.5)`. Of two middle values that is the lower.",
            example: "SELECT streaming_median(x) AS median FROM (VALUES (1), (2)) v(x)",
            result: "median\n1",
        }),
    },
    ACCUMULATORS,
)
.sliding(frame);

pub(super) static BOUNDS: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "streaming_quantile_bounds",
        usage: "streaming_quantile_bounds(x, 0.95)",
        parameters: &[Row("x"), Constant("p")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "streaming_quantile_bounds(x, p)\nstreaming_quantile_bounds(x, [p, ...])",
            description: "Gives `{low, high}`, which always hold both the exact quantile and \
                `streaming_quantile`'s answer.",
            example: "SELECT streaming_quantile_bounds(value, 0.5) AS bounds FROM range(1, 100001)",
            result: "bounds\n{low: 49920, high: 50175}",
        }),
    },
    ACCUMULATORS,
)
.sliding(frame);

pub(super) static SKETCH: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "quantile_sketch",
        usage: "quantile_sketch(x)",
        parameters: &[Row("x")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "quantile_sketch(x)",
            description: "Gives the sketch behind `streaming_quantile` as bytes, to store, merge with \
                `quantile_sketch_merge` and read with `sketch_quantile`. The same values give the same \
                bytes, which every later release reads. No values give NULL.",
            example: "SELECT sketch_quantile(quantile_sketch(value), 0.5) AS median FROM range(1, 11)",
            result: "median\n5.0",
        }),
    },
    ACCUMULATORS,
);

const ACCUMULATORS: Accumulators = Accumulators {
    result: |call| Ok(shape(call)?.result_type()),
    state: |_| DataType::LargeBinary,
    one_group: Some(|call, _| {
        let question = question(call)?;
        Ok(for_value_type!(OneGroup, &question.shape.value_type, question))
    }),
    many_groups: Some(|call, _| {
        let question = question(call)?;
        Ok(for_value_type!(ManyGroups, &question.shape.value_type, question))
    }),
};

fn frame(call: &Call) -> Result<Box<dyn Accumulator>> {
    let question = question(call)?;
    Ok(for_value_type!(Frame, &question.shape.value_type, question))
}

fn shape(call: &Call) -> Result<ResultShape> {
    let value_type = match &call.types()[0] {
        DataType::Null => DataType::Int64,
        x if x.is_numeric() || nanos_per_tick(x).is_some() => x.clone(),
        x => {
            let rule = "be a number, date, time, timestamp or duration";
            return Err(call.misuse(0, rule, x, "cast it, as in CAST(x AS DOUBLE)"));
        }
    };
    let (function, is_list) = (call.name(), call.types().get(1).and_then(item_of).is_some());
    let stored_as = (function == SKETCH.spec.name).then(|| Tag::of(&value_type));
    let value_type = stored_as.and_then(Tag::value_type).unwrap_or(value_type);
    let is_bounds = function == BOUNDS.spec.name;
    Ok(ResultShape { function, value_type, is_bounds, is_list, stored_as })
}

fn question(call: &Call) -> Result<Question> {
    let ps = call.value(1).map_or(Ok(vec![Probability::HALF]), |p| ps::read(call.name(), p))?;
    Ok(Question { shape: shape(call)?, ps })
}
