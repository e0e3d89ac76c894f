//! `array_equijoin`, a join of the lists in one row.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use super::by_field::field_of;
use crate::common::group_values::Numbering;
use crate::common::kernels::{ByGroup, Lists, joined, picked, record_of, strict_cast};
use crate::common::types::common_key_type;
use crate::udf::{Call, Constant, Doc, FunctionSpec, Row, Scalar, Then};

const SIDES: [&str; 8] =
    ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"];

pub(super) static EQUIJOIN: Scalar = Scalar::new(
    FunctionSpec {
        name: "array_equijoin",
        usage: "array_equijoin(views, 'item', clicks, 'item', 'left')",
        parameters: &[Row("list"), Constant("field"), Then("kind")],
        counts: 4..=2 * SIDES.len() + 1,
        doc: Some(Doc {
            syntax: "array_equijoin(list, field, list, field, ... [, kind])",
            description: "Joins 2 to 8 lists of structs, each on its named field. Gives a \
                `{first, second, third, ...}` for each match, key by key in order of first \
                appearance. `kind` is `'inner'` (the default), `'left'` or `'full'`; a side with \
                no match is NULL. A NULL key matches nothing. More than 50 million matches in one \
                batch of rows is an error.",
            example: "SELECT array_equijoin([{id: 1}, {id: 2}], 'id', [{k: 2, v: 'b'}], 'k', 'left') AS joined",
            result: "joined\n[{first: {id: 1}, second: NULL}, {first: {id: 2}, second: {k: 2, v: b}}]",
        }),
    },
    |call| call.type_of(run),
    run,
);

/// Given which sides have a key, whether it is in the result.
type Kind = fn(&[&[u32]]) -> bool;

const KINDS: [(&str, Kind); 3] = [
    ("inner", |sides| sides.iter().all(|items| !items.is_empty())),
    ("left", |sides| !sides[0].is_empty()),
    ("full", |_| true),
];

fn run(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let keeps = call.choice(arguments.len() / 2 * 2, &KINDS)?;
    let sides = sides(call, arguments)?;
    let (groups, rows) = group(call, &sides)?;
    let of_key = |key: usize| {
        groups.iter().map(move |side| &side.items[side.bounds[key]..side.bounds[key + 1]])
    };

    let (mut kept, mut matches) = (Vec::new(), Vec::new());
    let mut lengths = vec![0_usize; arguments[0].len()];
    for (key, row) in rows.into_iter().enumerate() {
        matches.clear();
        matches.extend(of_key(key));
        if keeps(&matches) {
            let count = matches
                .iter()
                .fold(1_usize, |count, items| count.saturating_mul(items.len().max(1)));
            lengths[row] = lengths[row].saturating_add(count);
            kept.push((key, count));
        }
    }
    let total = lengths.iter().fold(0_usize, |total, length| total.saturating_add(*length));
    for side in &sides {
        call.check_copies(total, total, &side.items, "drop repeated keys with array_distinct_by")?;
    }

    let mut picks = vec![Vec::with_capacity(total); sides.len()];
    for (key, count) in kept {
        // The last side changes fastest.
        let mut stride = count;
        for (picks, items) in picks.iter_mut().zip(of_key(key)) {
            let choices = items.len().max(1);
            stride /= choices;
            picks.extend((0..count).map(|index| items.get(index / stride % choices).copied()));
        }
    }
    let columns =
        sides.iter().zip(picks).map(|(side, picks)| picked(&side.items, UInt32Array::from(picks)));
    let columns: Vec<_> = columns.try_collect()?;
    sides[0].like(lengths, record_of(SIDES.into_iter().zip(columns), None)?)
}

/// The lists, all NULL in a row where one is.
fn sides(call: &Call, arguments: &[ArrayRef]) -> Result<Vec<Lists>> {
    let read = |side: usize| call.item_type(2 * side).and_then(|_| Lists::of(&arguments[2 * side]));
    let sides: Vec<_> = (0..arguments.len() / 2).map(read).try_collect()?;
    let nulls = sides
        .iter()
        .fold(None, |nulls, side| NullBuffer::union(nulls.as_ref(), side.nulls.as_ref()));
    sides.into_iter().map(|side| side.with_nulls(nulls.as_ref())).collect()
}

/// Each side's items by key, and each key's row. Keys are numbered row after row.
fn group(call: &Call, sides: &[Lists]) -> Result<(Vec<ByGroup<u32>>, Vec<usize>)> {
    let keys = keys(call, sides)?;
    let owners = sides.iter().map(|side| Arc::new(side.owners()) as ArrayRef).collect_vec();
    let (mut numbers, count) = Numbering::of(&[joined(&owners, &DataType::UInt32)?, keys.clone()])?;
    let (nulls, mut places, mut rows) = (keys.logical_nulls(), vec![None; count], Vec::new());
    let starts =
        sides.iter().scan(0, |end, side| Some(std::mem::replace(end, *end + side.items.len())));
    let starts = starts.collect_vec();
    for row in 0..sides[0].ranges().len() {
        for (side, start) in sides.iter().zip(&starts) {
            for item in start + side.offsets[row] as usize..start + side.offsets[row + 1] as usize {
                let mut new_key = || {
                    rows.push(row);
                    rows.len() - 1
                };
                numbers[item] = match nulls.as_ref().is_some_and(|nulls| nulls.is_null(item)) {
                    true => new_key(),
                    false => *places[numbers[item]].get_or_insert_with(new_key),
                };
            }
        }
    }
    let by_key = |(side, start): (&Lists, usize)| {
        ByGroup::new(rows.len(), numbers[start..start + side.items.len()].iter().copied().zip(0..))
    };
    Ok((sides.iter().zip(starts).map(by_key).collect(), rows))
}

/// The keys of all sides, end to end.
fn keys(call: &Call, sides: &[Lists]) -> Result<ArrayRef> {
    let fields =
        sides.iter().enumerate().map(|(side, lists)| field_of(call, 2 * side + 1, &lists.items));
    let fields: Vec<_> = fields.try_collect()?;
    let mut common = DataType::Null;
    for (side, field) in fields.iter().enumerate() {
        let got = field.data_type();
        common = common_key_type(&common, got).ok_or_else(|| {
            let rule = format!("compare with the other keys, of type {common}");
            call.misuse(2 * side + 1, &rule, got, "cast the keys to one type")
        })?;
    }
    let fields: Vec<_> = fields.iter().map(|field| strict_cast(field, &common)).try_collect()?;
    joined(&fields, &common)
}
