//! How often each value occurs, as a map.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::canonical::{canonical, order_within};
use crate::common::kernels::{Lists, map_type, maps_with, picked, unpacked};
use crate::common::types::decoded;
use crate::udf::accumulators::{AggregateSpec, Kept, Rows, ValueCounts};
use crate::udf::{Aggregate, Constant, Doc, FunctionSpec, Row, Types};

pub(super) static COUNT_EACH: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "count_each",
        usage: "count_each(x)",
        parameters: &[Row("x")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "count_each(x)",
            description: "Gives a map from each value to its count, in order of the values. NULLs \
                are skipped, and no values give an empty map.",
            example: "SELECT count_each(x) AS counts FROM (VALUES ('b'), ('a'), ('b')) t(x)",
            result: "counts\n{a: 1, b: 2}",
        }),
    },
    |call| Ok(types(&call.types()[0])),
    |_, kept| {
        let prepare = |x: &[ArrayRef]| {
            Rows::without(ValueCounts::once(x[..1].to_vec()), x[0].logical_nulls())
        };
        Ok(AggregateSpec::new(prepare, ValueCounts::new(kept)?, |kept| maps(kept, None)))
    },
)
.starting_empty();

pub(super) static COUNT_EACH_ELEMENT: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "count_each_element",
        usage: "count_each_element(tags, 10)",
        parameters: &[Row("list"), Constant("max_keys")],
        counts: 1..=2,
        doc: Some(Doc {
            syntax: "count_each_element(list [, max_keys])",
            description: "As `count_each`, over the items of all lists. With `max_keys`, gives only \
                that many, commonest first; the lesser value wins a tie. Counts are exact.",
            example: "SELECT count_each_element(tags, 1) AS top FROM (VALUES (['a', 'b']), (['b'])) t(tags)",
            result: "top\n{b: 2}",
        }),
    },
    |call| Ok(types(decoded(&call.item_type(0)?))),
    |call, kept| {
        let max_keys = call.count(1)?;
        Ok(AggregateSpec::new(elements, ValueCounts::new(kept)?, move |kept| maps(kept, max_keys)))
    },
).starting_empty();

fn types(value: &DataType) -> Types {
    Types { result: map_type(value, &DataType::Int64), kept: ValueCounts::columns([value.clone()]) }
}

fn elements(arguments: &[ArrayRef]) -> Result<Rows> {
    let lists = Lists::of(&arguments[0])?;
    let (items, owners) = (unpacked(&lists.items)?, lists.owners());
    let nulls = items.logical_nulls();
    let Rows { columns, sources } = Rows::without(ValueCounts::once(vec![items]), nulls)?;
    let sources = match sources {
        Some(items) => items.unary(|item| owners.value(item as usize)),
        None => owners,
    };
    Ok(Rows { columns, sources: Some(sources) })
}

fn maps(kept: &Kept, max_keys: Option<usize>) -> Result<ArrayRef> {
    let (values, counts) = (&kept.columns[0], &kept.columns[1]);
    let comparable = canonical(values)?;
    let ascending = SortOptions::default();
    let by = [(counts.as_ref(), ascending.desc()), (comparable.as_ref(), ascending)];
    let order = order_within(&kept.offsets, &by[usize::from(max_keys.is_none())..])?;
    let groups = kept
        .groups()
        .map(|rows| &order[rows.start..][..rows.len().min(max_keys.unwrap_or(usize::MAX))]);
    let rows = groups.clone().flatten().copied().collect_vec();
    maps_with(
        groups.map(<[u32]>::len),
        [picked(values, rows.clone())?, picked(counts, rows)?],
        None,
    )
}
