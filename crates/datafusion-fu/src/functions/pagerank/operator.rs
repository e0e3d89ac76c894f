//! Ranks one large graph on all threads.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{filter, is_not_null};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, exec_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::aggregate::{RANKS, node_type, ranked};
use super::edges::{BIAS, Edges, NO_NODE, checked};
use super::graph::{Graphs, Nodes, Totals};
use super::spilled::SpilledEdges;
use crate::common::group_values::Numbering;
use crate::exec::matching::{Fragment, Match, UNKNOWN_SHAPE};
use crate::exec::{
    Batches, BucketRange, Operator, OperatorContext, OperatorState, PartitionedExec, Plan,
    Reservation, aggregate, in_batches, in_parallel,
};
use crate::udf::Call;

/// The edges and nodes of one task: a millisecond or so.
const BLOCK_WORK: usize = 1 << 18;
const SPILLED_AT_ONCE: usize = 1 << 16;
/// So that one list holds them.
const MAX_NODES: usize = i32::MAX as usize;

pub(super) const NAME: &str = "FuPageRankExec";

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[&RANKS], |ranks| {
        // Several graphs are ranked as the groups of any aggregate are.
        if !ranks.groups.group_expr().is_empty() {
            return aggregate::unnesting(NAME, ranks, config);
        }
        if !ranks.gives_only_items() {
            return Ok(Match::Declined(UNKNOWN_SHAPE));
        }
        let (call, columns) = (ranks.arguments()?, ranks.call.expressions()[..=BIAS].to_vec());
        let operator = PageRank { node: node_type(&call)?, call, columns };
        Ok(Match::Replaced(PartitionedExec::plan(
            operator,
            ranks.groups.input(),
            ranks.schema,
            config,
        )))
    })
}

#[derive(Debug)]
struct PageRank {
    call: Call,
    columns: Vec<Arc<dyn PhysicalExpr>>,
    node: DataType,
}

impl fmt::Display for PageRank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "source={}, target={}", self.columns[0], self.columns[1])
    }
}

impl Operator for PageRank {
    fn name(&self) -> &'static str {
        NAME
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.columns.clone()
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let nodes = Mutex::new(Numbering::new(vec![self.node.clone()])?);
        let (claim, spilled) = (Mutex::new(env.claim()), SpilledEdges::new(&env));
        let (edges, result) = Default::default();
        Ok(Arc::new(Ranking { operator: self, env, nodes, edges, spilled, claim, result }))
    }
}

struct Ranking {
    operator: Arc<PageRank>,
    env: Arc<OperatorContext>,
    nodes: Mutex<Numbering>,
    edges: Mutex<Edges>,
    spilled: SpilledEdges,
    claim: Mutex<Reservation>,
    result: Mutex<Option<RecordBatch>>,
}

impl Ranking {
    fn require(&self, bytes: usize) -> Result<()> {
        self.env.require(&mut self.claim.lock(), bytes, "the nodes of the graph")
    }

    /// Makes room for `node_bytes`, and for `edges` with `more` bytes or else spills them.
    fn reserve(&self, edges: &mut Edges, node_bytes: usize, more: usize) -> Result<()> {
        if !self.claim.lock().try_resize(node_bytes + edges.size() + more) {
            self.spilled.take_from(edges)?;
            self.require(node_bytes + edges.size())?;
        }
        Ok(())
    }

    fn add(&self, batch: &RecordBatch) -> Result<()> {
        let _timer = self.env.compute.timer();
        let PageRank { call, columns, node } = self.operator.as_ref();
        let columns = checked(call, &evaluate_expressions_to_arrays(columns, batch)?, node)?;
        let mut nodes = self.nodes.lock();
        let (sources, targets) =
            (numbered(&mut nodes, &columns[0])?, numbered(&mut nodes, &columns[1])?);
        let (count, node_bytes) = (nodes.len(), nodes.size());
        drop(nodes);
        if count > MAX_NODES {
            return exec_err!(
                "pagerank: a graph has at most {MAX_NODES} nodes, got more; split it with graph =>"
            );
        }
        let mut edges = self.edges.lock();
        edges.extend(call, &columns, sources.into_iter().zip(targets).map(Into::into))?;
        if self.spilled.is_used() && edges.sources.len() >= SPILLED_AT_ONCE {
            self.spilled.take_from(&mut edges)?;
        }
        self.reserve(&mut edges, node_bytes, 0)
    }

    async fn rank(&self) -> Result<ArrayRef> {
        let PageRank { call, node, .. } = self.operator.as_ref();
        let nodes = std::mem::replace(&mut *self.nodes.lock(), Numbering::new(vec![node.clone()])?);
        let (mut edges, count) = (std::mem::take(&mut *self.edges.lock()), nodes.len());
        if self.spilled.is_used() {
            self.spilled.take_from(&mut edges)?;
        }
        let layout = Graphs::bytes_for(&edges);
        self.reserve(&mut edges, nodes.size() + count * Nodes::BYTES, layout)?;
        let nodes = nodes.into_values()?.remove(0);
        let ranks = if self.spilled.is_used() {
            self.spilled.ranks(call, edges.biases, count).await?
        } else {
            let timer = self.env.compute.timer();
            let graphs = Arc::new(Graphs::new(call, edges, &[0, count])?);
            drop(timer);
            iterate(graphs, count, &self.env).await?
        };
        ranked(nodes, ranks, &[0, count])
    }
}

fn numbered(nodes: &mut Numbering, ends: &ArrayRef) -> Result<Vec<u32>> {
    if ends.logical_null_count() == 0 {
        return Ok(nodes
            .assign(std::slice::from_ref(ends))?
            .into_iter()
            .map(|node| node as u32)
            .collect());
    }
    let (is_there, mut all): (BooleanArray, _) = (is_not_null(ends)?, vec![NO_NODE; ends.len()]);
    for (row, node) in
        is_there.values().set_indices().zip(nodes.assign(&[filter(ends, &is_there)?])?)
    {
        all[row] = node as u32;
    }
    Ok(all)
}

async fn iterate(
    graphs: Arc<Graphs>,
    nodes: usize,
    env: &Arc<OperatorContext>,
) -> Result<Vec<f64>> {
    let start =
        |block: std::ops::Range<usize>| (block.start, vec![1.0 / nodes as f64; block.len()]);
    let mut blocks = graphs.blocks(BLOCK_WORK).into_iter().map(start).collect_vec();
    let mut dangling: f64 =
        blocks.iter().map(|(first, ranks)| graphs.nodes.dangling(*first, ranks)).sum();
    let mut sent = Arc::new(vec![0.0; nodes]);
    for _ in 0..graphs.nodes.settings.max_iterations {
        let all = Arc::make_mut(&mut sent);
        blocks
            .iter()
            .for_each(|(first, ranks)| graphs.nodes.send(*first, ranks, &mut all[*first..]));
        let mut steps = Vec::new();
        for (first, mut ranks) in blocks {
            let (graphs, sent, time) =
                (Arc::clone(&graphs), Arc::clone(&sent), env.compute.clone());
            steps.push(async move {
                let _timer = time.timer();
                let totals = graphs.step(first, &mut ranks, &sent, dangling / nodes as f64);
                Ok(((first, ranks), totals))
            });
        }
        let totals: Vec<Totals>;
        (blocks, totals) = in_parallel(steps).await?.into_iter().unzip();
        if totals.iter().map(|block| block.change).sum::<f64>() <= graphs.nodes.settings.tolerance {
            break;
        }
        dangling = totals.iter().map(|block| block.dangling).sum();
    }
    Ok(blocks.into_iter().flat_map(|(_, ranks)| ranks).collect())
}

#[async_trait]
impl OperatorState for Ranking {
    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        while let Some(batch) = input.try_next().await? {
            self.add(&batch)?;
        }
        Ok(())
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        let ranks = self.rank().await?;
        self.require(ranks.get_array_memory_size())?;
        *self.result.lock() = Some(RecordBatch::try_new(
            Arc::clone(&self.env.schema),
            vec![Arc::clone(ranks.as_list::<i32>().values())],
        )?);
        Ok(Vec::from_iter(std::iter::once(0..1)))
    }

    fn produce(self: Arc<Self>, _: BucketRange) -> Result<Option<Batches>> {
        let size = self.env.batch_size();
        let batches =
            self.result.lock().take().into_iter().flat_map(move |rows| in_batches(rows, size));
        Ok(Some(stream::iter(batches.map(Ok)).boxed()))
    }
}
