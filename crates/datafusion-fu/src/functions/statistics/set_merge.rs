//! `map_set_merge`, the union of lists key by key.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::canonical::{canonical, order_within};
use crate::common::kernels::{Lists, list_type, lists_with, map_type, maps_with, picked, unpacked};
use crate::common::types::{decoded, item_of};
use crate::udf::accumulators::{AggregateSpec, Kept, Rows, ValueCounts};
use crate::udf::{Aggregate, Call, Doc, FunctionSpec, Row, Types};

pub(super) static MAP_SET_MERGE: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "map_set_merge",
        usage: "map_set_merge(MAP {'colour': ['red']})",
        parameters: &[Row("map")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "map_set_merge(map)",
            description: "Takes maps whose values are lists. Gives a map from each key to the \
                distinct items of its lists. Keys and items are sorted. NULL maps are skipped.",
            example: "SELECT map_set_merge(m) AS merged\n\
                FROM (VALUES (MAP {'a': [2, 1]}), (MAP {'a': [1, 3], 'b': [4]})) t(m)",
            result: "merged\n{a: [1, 2, 3], b: [4]}",
        }),
    },
    types,
    |_, kept| Ok(AggregateSpec::new(rows, ValueCounts::new(kept)?, answer)),
)
.starting_empty();

fn types(call: &Call) -> Result<Types> {
    let got = &call.types()[0];
    let parts = match got {
        DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
            item_of(fields[1].data_type())
                .map(|item| (decoded(fields[0].data_type()), decoded(item)))
        }
        _ => None,
    };
    let (key, item) = parts.ok_or_else(|| call.misuse(0, "be a map of lists", got, ""))?;
    let kept = ValueCounts::columns([key.clone(), DataType::Boolean, item.clone()]);
    Ok(Types { result: map_type(key, &list_type(item.clone())), kept })
}

/// Each key has a row with no item, so that an empty list keeps its key.
fn rows(arguments: &[ArrayRef]) -> Result<Rows> {
    let maps = arguments[0].as_map();
    let entries = Lists::new(maps.offsets(), maps.entries(), maps.nulls().cloned())?;
    let (keys, lists) =
        (entries.items.as_struct().column(0), Lists::of(entries.items.as_struct().column(1))?);
    let rows = lists.ranges().zip(0..).flat_map(|(items, entry)| {
        [None].into_iter().chain(items.map(|item| Some(item as u32))).map(move |item| (entry, item))
    });
    let (of_entry, items): (Vec<u32>, Vec<_>) = rows.unzip();
    let owners = entries.owners();
    let sources =
        UInt32Array::from_iter_values(of_entry.iter().map(|entry| owners.value(*entry as usize)));
    let has_item = Arc::new(items.iter().map(Option::is_some).collect::<BooleanArray>());
    let columns = vec![
        picked(&unpacked(keys)?, of_entry)?,
        has_item,
        picked(&unpacked(&lists.items)?, items)?,
    ];
    Ok(Rows { columns: ValueCounts::once(columns), sources: Some(sources) })
}

fn answer(kept: &Kept) -> Result<ArrayRef> {
    let comparable: Vec<_> = kept.columns[..3].iter().map(canonical).try_collect()?;
    let by = comparable.iter().map(|column| (column.as_ref(), SortOptions::default().nulls_last()));
    let order = order_within(&kept.offsets, &by.collect_vec())?;
    let has_item = |row: &u32| kept.columns[1].as_boolean().value(*row as usize);
    let (items, keys): (Vec<u32>, Vec<u32>) = order.iter().copied().partition(has_item);
    let lengths = order.chunk_by(|_, next| has_item(next)).map(|rows| rows.len() - 1);
    let lists = lists_with(lengths, picked(&kept.columns[2], items)?, None)?;
    let sizes = kept.groups().map(|rows| order[rows].iter().filter(|row| !has_item(row)).count());
    maps_with(sizes, [picked(&kept.columns[0], keys)?, lists], None)
}
