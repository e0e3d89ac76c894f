//! `max_by` and `min_by`, which keep rows as `dedup` does.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::common::canonical::{canonical, canonical_type};
use crate::common::kernels::{list_type, lists_with, picked};
use crate::udf::accumulators::{AggregateSpec, Kept, ManyGroups, Rows, Screen, TopRows};
use crate::udf::{Aggregate, Call, Constant, Doc, FunctionSpec, Parameter, Row, Types};

const PARAMETERS: &[Parameter] = &[Row("x"), Row("y"), Constant("n")];

pub(super) static MAX_BY: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "max_by",
        usage: "max_by(status, ts)",
        parameters: PARAMETERS,
        counts: 2..=3,
        doc: Some(Doc {
            syntax: "max_by(x, y [, n])",
            description: "Gives the `x` of the row with the greatest `y`, even if that `x` is NULL. \
                With `n`, it gives a list of those of the `n` greatest. Rows whose `y` is NULL are \
                skipped, and no rows give NULL. The least `x` wins a tie, so two calls may take their \
                values from different tied rows; `dedup` keeps a row whole.",
            example: "SELECT max_by(status, ts) AS latest FROM (VALUES ('new', 1), ('paid', 2)) t(status, ts)",
            result: "latest\npaid",
        }),
    },
    types,
    |call, kept| start(&call, kept, true),
)
.screened(|call| screen(call, true));

pub(super) static MIN_BY: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "min_by",
        usage: "min_by(status, ts)",
        parameters: PARAMETERS,
        counts: 2..=3,
        doc: Some(Doc {
            syntax: "min_by(x, y [, n])",
            description: "As `max_by`, for the least `y`.",
            example: "SELECT min_by(status, ts) AS first FROM (VALUES ('new', 1), ('paid', 2)) t(status, ts)",
            result: "first\nnew",
        }),
    },
    types,
    |call, kept| start(&call, kept, false),
)
.screened(|call| screen(call, false));

fn is_list(call: &Call) -> bool {
    call.types().len() > 2
}

fn types(call: &Call) -> Result<Types> {
    let x = call.types()[0].clone();
    let result = if is_list(call) { list_type(x.clone()) } else { x.clone() };
    Ok(Types { result, kept: vec![canonical_type(&call.types()[1]), x] })
}

fn screen(call: &Call, descending: bool) -> Result<Option<Screen>> {
    let (order, n) = (Some((1, SortOptions::new(descending, false))), call.count(2)?.unwrap_or(1));
    Ok(Some(Screen { order, n, read_bars: ManyGroups::read_bars }))
}

fn start(call: &Call, kept: Vec<DataType>, descending: bool) -> Result<AggregateSpec> {
    let prepare = |arguments: &[ArrayRef]| {
        let (x, y) = (&arguments[0], &arguments[1]);
        Rows::without(vec![canonical(y)?, x.clone()], y.logical_nulls())
    };
    let is_list = is_list(call);
    let answer = move |kept: &Kept| {
        let values = &kept.columns[1];
        if is_list {
            let nulls = kept.groups().map(|rows| !rows.is_empty()).collect();
            return lists_with(kept.offsets.lengths(), values.clone(), Some(nulls));
        }
        let first = kept.groups().map(|mut rows| rows.next().map(|row| row as u32));
        picked(values, UInt32Array::from_iter(first))
    };
    let top =
        TopRows::new(call.count(2)?.unwrap_or(1), vec![SortOptions::new(descending, false)], kept);
    Ok(AggregateSpec::new(prepare, top, answer))
}
