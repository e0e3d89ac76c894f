//! Ranks each group's graph on one thread.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::edges::{BIAS, Edges, NO_NODE, WEIGHT, checked};
use super::graph::{Graphs, Settings};
use super::{NAME, USAGE};
use crate::common::group_values::Numbering;
use crate::common::kernels::{joined, list_type, lists_with, picked, record_of, record_type};
use crate::common::types::common_key_type;
use crate::udf::accumulators::{AggregateSpec, AllRows, Kept, Rows};
use crate::udf::{Aggregate, Call, Constant, FunctionSpec, Row, Types};

/// For each row: numbering its two ends, the edge in two layouts, and a node's ranks.
const WORK_BYTES: usize = 128;

pub(super) static RANKS: Aggregate = Aggregate::new(
    FunctionSpec {
        name: NAME,
        usage: USAGE,
        parameters: &[
            Row("source"),
            Row("target"),
            Row("weight"),
            Row("bias"),
            Constant("damping"),
            Constant("tolerance"),
            Constant("max_iterations"),
            Constant("dangling"),
        ],
        counts: 8..=8,
        doc: None,
    },
    types,
    start,
);

pub(super) fn node_type(call: &Call) -> Result<DataType> {
    let (source, target) = (&call.types()[0], &call.types()[1]);
    common_key_type(source, target).ok_or_else(|| {
        call.misuse(1, &format!("compare with the source's {source}"), target, "cast one of them")
    })
}

fn types(call: &Call) -> Result<Types> {
    let node = node_type(call)?;
    let mut kept = vec![node.clone(), node.clone()];
    for index in [WEIGHT, BIAS] {
        call.expect_number(index)?;
        kept.push(if call.types()[index].is_null() { DataType::Null } else { DataType::Float64 });
    }
    Ok(Types {
        result: list_type(record_type([("node", node), ("rank", DataType::Float64)])),
        kept,
    })
}

fn start(call: Call, kept: Vec<DataType>) -> Result<AggregateSpec> {
    Settings::of(&call)?;
    let (reader, node) = (call.clone(), kept[0].clone());
    let prepare = move |arguments: &[ArrayRef]| checked(&reader, arguments, &node).map(Rows::all);
    Ok(AggregateSpec::new(prepare, AllRows::new(kept, WORK_BYTES), move |kept| answer(&call, kept)))
}

/// A list for each graph, whose nodes lie between two `bounds`.
pub(super) fn ranked(nodes: ArrayRef, ranks: Vec<f64>, bounds: &[usize]) -> Result<ArrayRef> {
    let rows = record_of([("node", nodes), ("rank", Arc::new(Float64Array::from(ranks)))], None)?;
    lists_with(bounds.windows(2).map(|graph| graph[1] - graph[0]), rows, None)
}

fn answer(call: &Call, kept: &Kept) -> Result<ArrayRef> {
    let (owners, rows) = (kept.owners(), kept.columns[0].len());
    let ends = joined(&kept.columns[..2], kept.columns[0].data_type())?;
    let (numbers, count) =
        Numbering::of(&[joined(&[owners.clone(), owners], &DataType::UInt32)?, ends.clone()])?;

    // Numbered again, so that each graph's nodes are neighbours.
    let (mut node_of, mut firsts, mut bounds) = (vec![NO_NODE; count], Vec::new(), vec![0]);
    let nulls = ends.logical_nulls();
    for graph in kept.groups() {
        for end in graph.flat_map(|row| [row, rows + row]) {
            if node_of[numbers[end]] == NO_NODE
                && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(end))
            {
                node_of[numbers[end]] = firsts.len() as u32;
                firsts.push(end as u32);
            }
        }
        bounds.push(firsts.len());
    }
    let mut edges = Edges::default();
    edges.extend(
        call,
        &kept.columns,
        (0..rows).map(|row| [row, rows + row].map(|end| node_of[numbers[end]])),
    )?;
    let ranks = iterate(&Graphs::new(call, edges, &bounds)?, &bounds);
    ranked(picked(&ends, firsts)?, ranks, &bounds)
}

fn iterate(graphs: &Graphs, bounds: &[usize]) -> Vec<f64> {
    let mut ranks = vec![0.0; bounds[bounds.len() - 1]];
    let mut sent = ranks.clone();
    for graph in bounds.windows(2) {
        let (first, ranks) = (graph[0], &mut ranks[graph[0]..graph[1]]);
        let nodes = ranks.len() as f64;
        ranks.fill(1.0 / nodes);
        let mut dangling = graphs.nodes.dangling(first, ranks);
        for _ in 0..graphs.nodes.settings.max_iterations {
            graphs.nodes.send(first, ranks, &mut sent[first..]);
            let totals = graphs.step(first, ranks, &sent, dangling / nodes);
            if totals.change <= graphs.nodes.settings.tolerance {
                break;
            }
            dangling = totals.dangling;
        }
    }
    ranks
}
