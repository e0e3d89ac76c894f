//! `fu_quantile_disc` and `fu_quantile_cont`, behind the dialect's functions. They hold every value.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, UInt32Array, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;
use itertools::Itertools;

use super::exact::all_keys;
use super::interpolated::interpolated;
use super::ps;
use crate::common::canonical::canonical;
use crate::common::kernels::{list_type, lists_with, picked};
use crate::udf::accumulators::{AggregateSpec, AllRows, Kept, Rows};
use crate::udf::{Aggregate, Call, Constant, FunctionSpec, Parameter, Row, Types};

const PARAMETERS: &[Parameter] = &[Row("x"), Constant("p"), Constant("descending")];

pub(super) static DISCRETE: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "quantile_disc",
        usage: "quantile_disc(x, 0.5)",
        parameters: PARAMETERS,
        counts: 3..=3,
        doc: None,
    },
    |call| {
        let x = call.types()[0].clone();
        Ok(Types {
            result: if ps::is_list(call) { list_type(x.clone()) } else { x.clone() },
            kept: vec![x],
        })
    },
    |call, kept| {
        ps::of(&call)?;
        let rows = |x: &[ArrayRef]| Rows::without(x[..1].to_vec(), x[0].logical_nulls());
        let buffer = AllRows::new(kept, 2 * size_of::<u32>());
        Ok(AggregateSpec::new(rows, buffer, move |kept| discrete(&call, kept)))
    },
);

pub(super) static CONTINUOUS: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "quantile_cont",
        usage: "quantile_cont(x, [0.5, 0.9])",
        parameters: PARAMETERS,
        counts: 3..=3,
        doc: None,
    },
    |call| {
        call.expect_number(0)?;
        Ok(Types { result: list_type(DataType::Float64), kept: vec![DataType::Int64] })
    },
    |call, kept| {
        ps::of(&call)?;
        Ok(all_keys(kept, move |kept| continuous(&call, kept)))
    },
);

fn is_descending(call: &Call) -> bool {
    call.value(2) == Some(&true.into())
}

/// `items` has `count` for each group that has rows.
fn lists(
    call: &Call,
    kept: &Kept,
    count: usize,
    items: impl FnOnce() -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let lengths = kept.groups().map(|rows| if rows.is_empty() { 0 } else { count });
    call.check_items(lengths.clone().sum(), "ask for fewer quantiles")?;
    lists_with(lengths, items()?, Some(kept.groups().map(|rows| !rows.is_empty()).collect()))
}

fn discrete(call: &Call, kept: &Kept) -> Result<ArrayRef> {
    let (ps, values) = (ps::of(call)?, canonical(&kept.columns[0])?);
    let compare = make_comparator(&values, &values, SortOptions::new(is_descending(call), false))?;
    let mut order = (0..values.len() as u32).collect_vec();
    let mut chosen = |rows: Range<usize>| {
        let rows = &mut order[rows];
        let places = ps.iter().map(|p| p.rank(rows.len() as u64) as usize - 1).collect_vec();
        let compare = |a: &u32, b: &u32| compare(*a as usize, *b as usize);
        match places[..] {
            _ if rows.is_empty() => return Vec::new(),
            [only] => _ = rows.select_nth_unstable_by(only, compare),
            _ => rows.sort_unstable_by(compare),
        }
        places.into_iter().map(|place| rows[place]).collect()
    };
    if !ps::is_list(call) {
        return picked(
            &kept.columns[0],
            kept.groups().map(|rows| chosen(rows).pop()).collect::<UInt32Array>(),
        );
    }
    lists(call, kept, ps.len(), || {
        picked(&kept.columns[0], kept.groups().flat_map(chosen).collect_vec())
    })
}

fn continuous(call: &Call, kept: &Kept) -> Result<ArrayRef> {
    let ps = ps::of(call)?;
    lists(call, kept, ps.len(), || {
        let mut keys = kept.columns[0].as_primitive::<Int64Type>().values().to_vec();
        let mut quantiles = Vec::new();
        for rows in kept.groups() {
            let keys = &mut keys[rows];
            keys.sort_unstable();
            if is_descending(call) {
                keys.reverse();
            }
            let at = |around: [usize; 2]| around.map(|place| keys[place]);
            quantiles.extend(ps.iter().filter_map(|p| interpolated(keys.len(), p.as_double(), at)));
        }
        Ok(Arc::new(Float64Array::from(quantiles)))
    })
}
