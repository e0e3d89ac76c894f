//! Brings the equal items of each list together.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use super::by_field::field_of;
use crate::common::group_values::Numbering;
use crate::common::kernels::{
    ByGroup, Lists, list_type, lists_with, picked, record_of, record_type,
};
use crate::udf::{Call, Constant, Doc, FunctionSpec, Row, Scalar};

pub(super) static COUNT_EACH: Scalar = Scalar::new(
    FunctionSpec {
        name: "array_count_each",
        usage: "array_count_each(tags)",
        parameters: &[Row("list")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "array_count_each(list)",
            description: "Gives a `{value, count}` for each distinct item, NULL too, in order of \
                first appearance.",
            example: "SELECT array_count_each(['b', 'a', 'b']) AS counts",
            result: "counts\n[{value: b, count: 2}, {value: a, count: 1}]",
        }),
    },
    |call| Ok(list_type(record_type([("value", call.item_type(0)?), ("count", DataType::Int64)]))),
    count_each,
);

pub(super) static DISTINCT_BY: Scalar = Scalar::new(
    FunctionSpec {
        name: "array_distinct_by",
        usage: "array_distinct_by(events, 'user', 'page')",
        parameters: &[Row("list"), Constant("field")],
        counts: 2..=usize::MAX,
        doc: Some(Doc {
            syntax: "array_distinct_by(list, field, ...)",
            description: "Keeps the first struct for each combination of the named fields, in \
                order. NULL equals NULL. `'a.b'` names a nested field.",
            example: "SELECT array_distinct_by([{k: 1, v: 'a'}, {k: 1, v: 'b'}, {k: 2, v: 'c'}], 'k') AS firsts",
            result: "firsts\n[{k: 1, v: a}, {k: 2, v: c}]",
        }),
    },
    |call| call.type_of(distinct_by),
    distinct_by,
);

pub(super) static GROUP_BY: Scalar = Scalar::new(
    FunctionSpec {
        name: "array_group_by",
        usage: "array_group_by(events, 'user', 'page')",
        parameters: &[Row("list"), Constant("field")],
        counts: 2..=usize::MAX,
        doc: Some(Doc {
            syntax: "array_group_by(list, field, ...)",
            description: "Gives a `{key, members}` for each combination of the named fields. Groups \
                and members keep the list's order. With several fields, `key` is a struct. NULL is \
                a key.",
            example: "SELECT array_group_by([{k: 1, v: 'a'}, {k: 2, v: 'b'}, {k: 1, v: 'c'}], 'k') AS groups",
            result: "groups\n[{key: 1, members: [{k: 1, v: a}, {k: 1, v: c}]}, \
                {key: 2, members: [{k: 2, v: b}]}]",
        }),
    },
    |call| call.type_of(group_by),
    group_by,
);

/// The groups of all lists, numbered in order of their first item.
struct Groups {
    of_item: Vec<usize>,
    first_items: Vec<u32>,
    per_list: Vec<usize>,
}

impl Groups {
    fn new(lists: &Lists, keys: &[ArrayRef]) -> Result<Self> {
        let (mut of_item, count) =
            Numbering::of(&[&[Arc::new(lists.owners()) as ArrayRef], keys].concat())?;
        let (mut places, mut first_items) = (vec![None; count], Vec::with_capacity(count));
        let mut per_list = Vec::with_capacity(lists.ranges().len());
        for items in lists.ranges() {
            let before = first_items.len();
            for item in items {
                of_item[item] = *places[of_item[item]].get_or_insert_with(|| {
                    first_items.push(item as u32);
                    first_items.len() - 1
                });
            }
            per_list.push(first_items.len() - before);
        }
        Ok(Self { of_item, first_items, per_list })
    }
}

fn count_each(_: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = Lists::of(&arguments[0])?;
    let groups = Groups::new(&lists, std::slice::from_ref(&lists.items))?;
    let mut counts = vec![0; groups.first_items.len()];
    groups.of_item.iter().for_each(|group| counts[*group] += 1);
    let values = picked(&lists.items, groups.first_items)?;
    let counts =
        record_of([("value", values), ("count", Arc::new(Int64Array::from(counts)))], None)?;
    lists.like(groups.per_list, counts)
}

fn lists_and_keys(call: &Call, arguments: &[ArrayRef]) -> Result<(Lists, Vec<ArrayRef>)> {
    call.item_type(0)?;
    let lists = Lists::of(&arguments[0])?;
    let keys =
        (1..arguments.len()).map(|index| field_of(call, index, &lists.items)).try_collect()?;
    Ok((lists, keys))
}

fn distinct_by(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (lists, keys) = lists_and_keys(call, arguments)?;
    let groups = Groups::new(&lists, &keys)?;
    lists.like(groups.per_list, picked(&lists.items, groups.first_items)?)
}

fn group_by(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (lists, keys) = lists_and_keys(call, arguments)?;
    let groups = Groups::new(&lists, &keys)?;
    let members =
        ByGroup::new(groups.first_items.len(), groups.of_item.iter().copied().zip(0_u32..));
    let lengths = members.bounds.windows(2).map(|bounds| bounds[1] - bounds[0]);
    let members = lists_with(lengths, picked(&lists.items, members.items)?, None)?;
    let key = match keys.as_slice() {
        [key] => key.clone(),
        _ => {
            let names: Vec<_> = (1..arguments.len()).map(|index| call.text(index)).try_collect()?;
            record_of(names.into_iter().flatten().zip(keys).unique_by(|(name, _)| *name), None)?
        }
    };
    let key = picked(&key, groups.first_items)?;
    lists.like(groups.per_list, record_of([("key", key), ("members", members)], None)?)
}
