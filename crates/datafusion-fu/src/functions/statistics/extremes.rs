//! The first `n` values of a group, in memory that follows `n`.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::canonical::{canonical, canonical_type, needs_rewriting};
use crate::common::kernels::list_type;
use crate::udf::accumulators::{AggregateSpec, Kept, Rows, TopRows};
use crate::udf::{Aggregate, Call, Constant, Doc, FunctionSpec, Parameter, Row, Types};

const PARAMETERS: &[Parameter] = &[Row("x"), Constant("n")];

pub(super) static MAX_N: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "max_n",
        usage: "max_n(x, 3)",
        parameters: PARAMETERS,
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "max_n(x, n)",
            description: "Gives the `n` greatest values, greatest first, repeats included. NULLs \
                are skipped, and no values give an empty list.",
            example: "SELECT max_n(x, 2) AS top FROM (VALUES (1), (5), (NULL), (3)) t(x)",
            result: "top\n[5, 3]",
        }),
    },
    |call| Ok(types(call, &[])),
    |call, kept| start(&call, kept, &[], true),
)
.starting_empty();

pub(super) static MIN_N: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "min_n",
        usage: "min_n(x, 3)",
        parameters: PARAMETERS,
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "min_n(x, n)",
            description: "As `max_n`, for the least values, least first.",
            example: "SELECT min_n(x, 2) AS bottom FROM (VALUES (1), (5), (NULL), (3)) t(x)",
            result: "bottom\n[1, 3]",
        }),
    },
    |call| Ok(types(call, &[])),
    |call, kept| start(&call, kept, &[], false),
)
.starting_empty();

pub(super) static ARRAY_AGG_LIMIT: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "array_agg_limit",
        usage: "array_agg_limit(page, 10 ORDER BY ts)",
        parameters: PARAMETERS,
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "array_agg_limit(x, n [ORDER BY ...])",
            description: "Gives the first `n` values that are not NULL, and holds no more than \
                that. With no `ORDER BY`, or in a tie, the lesser value comes first.",
            example: "SELECT array_agg_limit(page, 2 ORDER BY ts DESC) AS pages\n\
                FROM (VALUES ('a', 1), ('b', 3), ('c', 2)) t(page, ts)",
            result: "pages\n[b, c]",
        }),
    },
    |call| Ok(types(call, &call.order)),
    |call, kept| start(&call, kept, &call.order, false),
)
.ordered()
.starting_empty();

type Order = [(DataType, SortOptions)];

/// The order columns, `x` to order by, and `x` itself if that differs.
fn types(call: &Call, order: &Order) -> Types {
    let x = &call.types()[0];
    let sorted = order.iter().map(|(data_type, _)| data_type).chain([x]).map(canonical_type);
    let kept = sorted.chain(needs_rewriting(x).then(|| x.clone())).collect();
    Types { result: list_type(x.clone()), kept }
}

fn start(
    call: &Call,
    kept: Vec<DataType>,
    order: &Order,
    descending: bool,
) -> Result<AggregateSpec> {
    let own = SortOptions::new(descending, false);
    let directions = order.iter().map(|(_, options)| *options).chain([own]).collect();
    let order_columns = order.len();
    let prepare = move |arguments: &[ArrayRef]| {
        let x = &arguments[0];
        let sorted = arguments[PARAMETERS.len()..].iter().take(order_columns).chain([x]);
        let mut columns: Vec<_> = sorted.map(canonical).try_collect()?;
        columns.extend(needs_rewriting(x.data_type()).then(|| x.clone()));
        Rows::without(columns, x.logical_nulls())
    };
    let buffer = TopRows::new(call.count(1)?.unwrap_or(1), directions, kept);
    Ok(AggregateSpec::new(prepare, buffer, |kept: &Kept| {
        kept.lists(kept.columns[kept.columns.len() - 1].clone())
    }))
}
