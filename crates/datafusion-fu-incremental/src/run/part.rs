//! One of a query's lowest aggregations: building its nodes, and merging them into its rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use datafusion_fu::distributed::Cluster;
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};

use crate::common::lazy;
use crate::common::lazy::Plan;
use crate::query::{self, PartialAggregate};
use crate::source::SourceTable;
use crate::state::{Cache, Node, Outlook, Stored};

/// Less state than this is merged faster on one thread.
const BYTES_PER_THREAD: u64 = 256 << 10;

#[derive(Debug)]
pub(crate) struct Part {
    pub lower: PartialAggregate,
    pub cache: Arc<Cache>,
    /// The days that are present, in order.
    pub days: Vec<Arc<Node>>,
    /// The nodes whose merge is the answer.
    pub cover: Vec<Arc<Node>>,
}

impl Part {
    /// What must be built before `nodes` can be merged.
    pub fn absent_under(&self, nodes: &[Arc<Node>]) -> Vec<Arc<Node>> {
        let mut absent = Vec::new();
        for node in nodes {
            node.walk(&mut |node| {
                let stored = self.cache.stored(node);
                absent.extend(stored.is_none().then(|| Arc::clone(node)));
                !matches!(stored, Some(Stored::State { .. }))
            });
        }
        absent
    }

    /// Reads what a merge of `nodes` would, so that all damage is found at once.
    pub async fn audit(&self, nodes: &[Arc<Node>]) {
        let mut unchecked = nodes.to_vec();
        while let Some(node) = unchecked.pop() {
            let has_state = || matches!(self.cache.stored(&node), Some(Stored::State { .. }));
            if has_state() {
                // Other errors will come again in the merge.
                self.cache.read(&node).try_for_each(|_| ready(Ok(()))).await.ok();
            }
            if !has_state() {
                unchecked.extend_from_slice(&node.children);
            }
        }
    }

    /// `tables` hold the day's files. They are read on `cluster`, if there is one.
    pub async fn build_day(
        &self,
        node: &Node,
        tables: &[SourceTable],
        state: &SessionState,
        cluster: Option<&dyn Cluster>,
    ) -> Result<()> {
        let (aggregation, rows) = (&self.lower.aggregation, query::over(&self.lower.rows, tables)?);
        let rows = match cluster {
            Some(cluster) => cluster.plan(&rows, state).await?,
            None => state.query_planner().create_physical_plan(&rows, state).await?,
        };
        let threads = state.config().target_partitions();
        let (mut states, mut context) = (aggregation.states_of(rows)?, state.task_ctx());
        if threads == 1 && states.output_partitioning().partition_count() == 1 {
            // One table sees every row, so unless it passes rows on, a second has nothing to do.
            let mut config = state.config().clone();
            config.options_mut().execution.skip_partial_aggregation_probe_rows_threshold =
                usize::MAX;
            context = Arc::new(TaskContext::from(state).with_session_config(config));
        } else if cluster.is_some() {
            states = aggregation.reduced_in_tasks(states, threads)?;
        } else {
            states = aggregation.reduced(states, threads)?;
        }
        if let Some(cluster) = cluster {
            states = cluster.job(states)?;
        }
        self.cache.write(node, execute_stream(states, context)?.boxed(), None).await
    }

    /// For a block whose children are built.
    pub fn outlook(&self, block: &Node) -> Outlook {
        if block.children.iter().any(|child| self.cache.stored(child) == Some(Stored::Flat)) {
            return Outlook::Stub(Stored::Flat);
        }
        Outlook::of(&self.stored_under(&block.children).1)
    }

    pub async fn build_block(&self, node: &Node, state: &SessionState) -> Result<()> {
        if let Outlook::Stub(stub) = self.outlook(node) {
            return self.cache.write_stub(node, stub).await;
        }
        let (states, bytes, threads) = self.states(&node.children, state)?;
        let states = self.lower.aggregation.reduced(states, threads)?;
        self.cache.write(node, execute_stream(states, state.task_ctx())?.boxed(), Some(bytes)).await
    }

    /// The aggregation's rows over the days of `nodes`. None comes before every node is read whole.
    pub fn merge(
        &self,
        nodes: &[Arc<Node>],
        state: &SessionState,
    ) -> Result<SendableRecordBatchStream> {
        let aggregation = &self.lower.aggregation;
        let (states, _, threads) = match nodes {
            // With no rows, the first step is what gives a grand total.
            [] => {
                let nothing = Arc::new(EmptyExec::new(Arc::clone(&aggregation.row_schema)));
                (aggregation.states_of(nothing)?, 0, 1)
            }
            nodes => self.states(nodes, state)?,
        };
        execute_stream(aggregation.finished(states, threads)?, state.task_ctx())
    }

    /// The nodes with states that `nodes` stand for, and the size of each.
    fn stored_under(&self, nodes: &[Arc<Node>]) -> (Vec<Arc<Node>>, Vec<u64>) {
        let mut parts = Vec::new();
        for node in nodes {
            node.walk(&mut |node| {
                let bytes = match self.cache.stored(node) {
                    Some(Stored::Children | Stored::Flat) => return true,
                    Some(Stored::State { bytes }) => bytes,
                    None => 0,
                };
                parts.push((Arc::clone(node), bytes));
                false
            });
        }
        parts.into_iter().unzip()
    }

    /// The stored states under `nodes`, their size, and how many threads they are worth.
    fn states(&self, nodes: &[Arc<Node>], state: &SessionState) -> Result<(Plan, u64, usize)> {
        let (parts, sizes) = self.stored_under(nodes);
        let total = sizes.iter().sum();
        let threads =
            state.config().target_partitions().min(1 + (total / BYTES_PER_THREAD) as usize);
        let schema = &self.lower.aggregation.state_schema;
        let partitions = parts.chunks(parts.len().div_ceil(threads)).map(|parts| {
            let (cache, parts) = (Arc::clone(&self.cache), parts.to_vec());
            lazy::partition(schema, move |_| {
                let cache = Arc::clone(&cache);
                ready(Ok(stream::iter(parts.clone()).flat_map(move |node| cache.read(&node))))
            })
        });
        Ok((lazy::plan(schema, partitions.collect())?, total, threads))
    }
}
