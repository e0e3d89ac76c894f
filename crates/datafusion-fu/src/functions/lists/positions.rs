//! Rearranges lists by the position of their items alone.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::kernels::{Lists, list_type, lists_with, longs, picked, record_of, record_type};
use crate::udf::{Call, Doc, FunctionSpec, Row, Scalar};

pub(super) static CHUNK: Scalar = Scalar::new(
    FunctionSpec {
        name: "array_chunk",
        usage: "array_chunk(items, 100)",
        parameters: &[Row("list"), Row("n")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "array_chunk(list, n)",
            description: "Cuts a list into lists of `n` items. The last may be shorter.",
            example: "SELECT array_chunk([1, 2, 3, 4, 5], 2) AS chunks",
            result: "chunks\n[[1, 2], [3, 4], [5]]",
        }),
    },
    |call| Ok(list_type(list_type(item_type(call)?))),
    chunk,
);

pub(super) static PAIRS: Scalar = Scalar::new(
    FunctionSpec {
        name: "array_pairs",
        usage: "array_pairs(pages, 1)",
        parameters: &[Row("list"), Row("k")],
        counts: 1..=2,
        doc: Some(Doc {
            syntax: "array_pairs(list [, k])",
            description: "Gives a `{first, second}` for each item and each later one, or each of \
                the next `k`. More than 50 million pairs in one batch of rows, which is all pairs \
                of 10,000 items, is an error.",
            example: "SELECT array_pairs(['a', 'b', 'c'], 1) AS steps",
            result: "steps\n[{first: a, second: b}, {first: b, second: c}]",
        }),
    },
    |call| {
        let item = item_type(call)?;
        Ok(list_type(record_type([("first", item.clone()), ("second", item)])))
    },
    pairs,
);

fn item_type(call: &Call) -> Result<DataType> {
    call.expect(1, "a whole number", DataType::is_integer)?;
    call.item_type(0)
}

/// The lists, and for each the number that follows it. With no such argument it has no limit.
fn lists_and_counts(call: &Call, arguments: &[ArrayRef]) -> Result<(Lists, Vec<usize>)> {
    let lists = Lists::of(&arguments[0])?;
    let Some(counts) = arguments.get(1).map(longs).transpose()? else {
        return Ok((lists, vec![usize::MAX; arguments[0].len()]));
    };
    if let Some(got) = counts.iter().flatten().find(|count| *count < 1) {
        return Err(call.bad_row(1, "be at least 1", got, ""));
    }
    let lists = lists.with_nulls(counts.nulls())?;
    Ok((lists, counts.iter().map(|count| count.unwrap_or(1) as usize).collect()))
}

fn chunk(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (lists, sizes) = lists_and_counts(call, arguments)?;
    let rows = lists.ranges().zip(sizes.iter().copied());
    let lengths = rows.clone().flat_map(|(items, size)| {
        items.clone().step_by(size).map(move |start| size.min(items.end - start))
    });
    let chunks = lists_with(lengths, lists.items.clone(), None)?;
    lists.like(rows.map(|(items, size)| items.len().div_ceil(size)), chunks)
}

fn pairs(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (lists, reaches) = lists_and_counts(call, arguments)?;
    let rows = lists.ranges().zip(reaches).map(|(items, reach)| (reach.min(items.len()), items));
    let rows = rows.collect_vec();
    let lengths = rows.iter().map(|(reach, items)| reach * items.len() - reach * (reach + 1) / 2);
    let total = lengths.clone().sum();
    call.check_copies(total, 2 * total, &lists.items, "pass a smaller k, or slice the list")?;
    let (mut firsts, mut seconds) = (Vec::with_capacity(total), Vec::with_capacity(total));
    for (reach, items) in &rows {
        for first in items.clone() {
            seconds.extend(first as u32 + 1..items.end.min(first + reach + 1) as u32);
            firsts.resize(seconds.len(), first as u32);
        }
    }
    let sides =
        [("first", picked(&lists.items, firsts)?), ("second", picked(&lists.items, seconds)?)];
    lists.like(lengths, record_of(sides, None)?)
}
