//! GROUP BY over rows whose groups are already together, as a session's events are.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat, partition, take};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::accumulators::{Accumulators, Scratch};
use super::layout::Layout;
use crate::exec::{Batches, BuildSide, Operator, OperatorContext, Plan, Probe, Reservation};

#[derive(Debug)]
pub(super) struct StreamingAggregate(pub Arc<Layout>);

impl fmt::Display for StreamingAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl BuildSide for StreamingAggregate {
    fn name(&self) -> &'static str {
        "FuStreamingAggregateExec"
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.0.expressions()
    }

    fn needs_input_order(&self) -> bool {
        true
    }

    async fn build(
        self: Arc<Self>,
        _: Vec<Plan>,
        env: Arc<OperatorContext>,
    ) -> Result<Arc<dyn Probe>> {
        Ok(Arc::new(Started { layout: Arc::clone(&self.0), env }))
    }
}

struct Started {
    layout: Arc<Layout>,
    env: Arc<OperatorContext>,
}

impl Probe for Started {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches {
        let accumulators = match Accumulators::new(&self.layout) {
            Ok(accumulators) => accumulators,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let (claim, scratch) = (self.env.claim(), Scratch::default());
        let mut open = OpenGroup { started: self, accumulators, key: None, scratch, claim };
        let batches = input.map_ok(Some).chain(stream::iter([Ok(None)]));
        let mut closed = move |rows: Option<RecordBatch>| match rows {
            Some(rows) => open.add(&rows),
            None => open.key.take().map(|key| open.emit(key, EmitTo::All)).transpose(),
        };
        batches.try_filter_map(move |rows| future::ready(closed(rows))).boxed()
    }
}

/// The group of the latest row, which is number 0 in the accumulators.
struct OpenGroup {
    started: Arc<Started>,
    accumulators: Accumulators,
    key: Option<Vec<ArrayRef>>,
    scratch: Scratch,
    claim: Reservation,
}

impl OpenGroup {
    /// Gives the groups that `rows` close.
    fn add(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let started = Arc::clone(&self.started);
        let Started { layout, env } = started.as_ref();
        if rows.num_rows() == 0 {
            return Ok(None);
        }
        let (_timer, rows) = (env.compute.timer(), layout.carried_columns(rows)?);
        let columns = &rows.columns()[..layout.key_count()];
        let runs = partition(columns)?.ranges();
        let starts = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
        let mut keys: Vec<_> = columns.iter().map(|key| take(key, &starts, None)).try_collect()?;
        if let Some(open) = &self.key {
            let both: Vec<_> =
                open.iter().zip(&keys).map(|(open, new)| concat(&[open, new])).try_collect()?;
            if partition(&both.iter().map(|key| key.slice(0, 2)).collect_vec())?.len() == 2 {
                keys = both;
            }
        }

        let count = keys[0].len();
        let groups = &mut self.scratch.groups;
        groups.clear();
        groups.resize(rows.num_rows(), 0);
        starts.values()[1..].iter().for_each(|start| groups[*start as usize] = 1);
        groups.iter_mut().fold(count - runs.len(), |group, step| {
            *step += group;
            *step
        });
        self.accumulators.update(&rows, count, &mut self.scratch)?;
        env.require(&mut self.claim, self.accumulators.size(), "the groups of a batch")?;

        let closed = count - 1;
        self.key = Some(keys.iter().map(|key| key.slice(closed, 1)).collect());
        let keys = keys.iter().map(|key| key.slice(0, closed)).collect();
        (closed > 0).then(|| self.emit(keys, EmitTo::First(closed))).transpose()
    }

    fn emit(&mut self, mut keys: Vec<ArrayRef>, groups: EmitTo) -> Result<RecordBatch> {
        keys.extend(self.accumulators.results(groups)?);
        Ok(RecordBatch::try_new(Arc::clone(&self.started.env.schema), keys)?)
    }
}
