//! The plan node of operators that drain their input, then share out the parts.

use std::collections::VecDeque;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, EvaluationType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::once::{SharedOnce, in_parallel};
use super::portable::Phase;
use super::{BucketRange, OperatorContext, Plan, estimated};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Which rows one task must get, where a plan runs as many.
pub(crate) enum Spread {
    Any,
    /// All that agree on these. With none, one task gets every row.
    ByKey(Vec<Arc<dyn PhysicalExpr>>),
    /// The same, but the branches of a union arrive apart.
    EachBranchByKey(Vec<Arc<dyn PhysicalExpr>>),
}

/// What one kind of [`PartitionedExec`] does. It displays as its arguments in EXPLAIN.
pub(crate) trait Operator: Debug + Display + Send + Sync {
    fn name(&self) -> &'static str;
    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>>;
    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>>;

    fn spread(&self) -> Spread {
        Spread::ByKey(Vec::new())
    }

    /// The schema of what a partial phase would hand to a final one, if it can be divided so.
    fn states(&self) -> Option<SchemaRef> {
        None
    }

    fn phase(&self, _phase: Phase) -> Option<Arc<dyn Operator>> {
        None
    }

    /// About what share of its input it gives.
    fn selectivity(&self) -> f64 {
        1.0
    }

    /// Whether output rows that agree on these values come one after another.
    fn keeps_together(&self, _values: &[Arc<dyn PhysicalExpr>]) -> bool {
        false
    }

    /// A plan that holds no rows, if `input` is in an order that allows one.
    fn streamed(&self, _input: &Plan, _schema: SchemaRef) -> Result<Option<Plan>> {
        Ok(None)
    }
}

/// One execution of an [`Operator`], shared by all of its partitions.
#[async_trait]
pub(crate) trait OperatorState: Send + Sync + 'static {
    /// Takes in all of `input`.
    async fn drain(self: Arc<Self>, input: Plan, context: Arc<TaskContext>) -> Result<()> {
        consume_all(self, &input, &context).await
    }

    /// Takes in one partition of the input. Calls run in parallel.
    async fn consume(&self, input: SendableRecordBatchStream) -> Result<()>;

    /// Once all input is in: the parts that the output comes in.
    async fn parts(&self) -> Result<Vec<BucketRange>>;

    /// One part's output, or `None` for a part of several buckets that should be halved first.
    /// Calls run in parallel.
    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>>;
}

/// Has `state` consume all partitions of `input` at once.
pub(crate) async fn consume_all<S: OperatorState + ?Sized>(
    state: Arc<S>,
    input: &Plan,
    context: &Arc<TaskContext>,
) -> Result<()> {
    let mut tasks = Vec::new();
    for partition in 0..input.output_partitioning().partition_count() {
        let (rows, state) = (input.execute(partition, Arc::clone(context))?, Arc::clone(&state));
        tasks.push(async move { state.consume(rows).await });
    }
    in_parallel(tasks).await.map(drop)
}

struct Output {
    run: Arc<dyn OperatorState>,
    unclaimed: Mutex<VecDeque<BucketRange>>,
}

impl Output {
    async fn of(run: Arc<dyn OperatorState>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { unclaimed: Mutex::new(run.parts().await?.into()), run }))
    }
}

/// The output of a state that has all of its input, one part after another.
pub(crate) async fn output_of(state: impl OperatorState) -> Result<Batches> {
    Output::of(Arc::new(state)).await.map(claimed_batches)
}

pub(crate) struct PartitionedExec {
    operator: Arc<dyn Operator>,
    input: Plan,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    shared: SharedOnce<Arc<Output>>,
}

impl PartitionedExec {
    pub fn plan(
        operator: impl Operator + 'static,
        input: &Plan,
        schema: SchemaRef,
        config: &ConfigOptions,
    ) -> Plan {
        Self::new_plan(Arc::new(operator), input, schema, config.execution.target_partitions)
    }

    fn new_plan(
        operator: Arc<dyn Operator>,
        input: &Plan,
        schema: SchemaRef,
        partitions: usize,
    ) -> Plan {
        // Any partition may give any key, in any order.
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions.max(1)),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_evaluation_type(EvaluationType::Eager));
        let input = Arc::clone(input);
        let (metrics, shared) = Default::default();
        Arc::new(Self { operator, input, properties, metrics, shared })
    }

    pub(super) fn over(&self, input: &Plan, partitions: usize) -> Plan {
        Self::new_plan(Arc::clone(&self.operator), input, self.schema(), partitions)
    }

    /// The final phase is over an input with no rows.
    pub(super) fn phase(&self, phase: Phase) -> Option<Plan> {
        let (operator, states) = (self.operator.phase(phase)?, self.operator.states()?);
        Some(match phase {
            Phase::Partial => Self::new_plan(operator, &self.input, states, 1),
            _ => {
                Self::new_plan(operator, &(Arc::new(EmptyExec::new(states)) as _), self.schema(), 1)
            }
        })
    }

    pub fn operator(&self) -> &dyn Operator {
        self.operator.as_ref()
    }

    fn start(&self, context: Arc<TaskContext>) -> Result<BoxFuture<'static, Result<Arc<Output>>>> {
        let (operator, schema) = (Arc::clone(&self.operator), self.schema());
        let env = OperatorContext::new(operator.name(), true, schema, &self.metrics, &context);
        let (run, input) = (operator.start(env)?, Arc::clone(&self.input));
        let drain_inputs = async move {
            Arc::clone(&run).drain(input, context).await?;
            Output::of(run).await
        };
        Ok(drain_inputs.boxed())
    }
}

/// Partitions claim parts as they need them, so a large part holds up no other.
fn claimed_batches(output: Arc<Output>) -> Batches {
    let next_part = async |output: Arc<Output>| -> Result<_> {
        loop {
            tokio::task::yield_now().await;
            let Some(part) = output.unclaimed.lock().pop_front() else { return Ok(None) };
            if let Some(batches) = Arc::clone(&output.run).produce(part.clone())? {
                return Ok(Some((batches, output)));
            }
            let middle = part.start.midpoint(part.end);
            output.unclaimed.lock().extend([part.start..middle, middle..part.end]);
        }
    };
    stream::try_unfold(output, next_part).try_flatten().boxed()
}

impl Debug for PartitionedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.operator).field(&self.input).finish()
    }
}

impl DisplayAs for PartitionedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", self.operator),
            _ => write!(f, "{}: {}", self.name(), self.operator),
        }
    }
}

impl ExecutionPlan for PartitionedExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.operator.expressions().iter().apply_until_stop(visit)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        let (operator, properties) = (Arc::clone(&self.operator), Arc::clone(&self.properties));
        let (metrics, shared) = Default::default();
        Ok(Arc::new(Self { operator, input: inputs.swap_remove(0), properties, metrics, shared }))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let partitions =
            arguments.partition().map_or(1, |_| self.properties.partitioning.partition_count());
        Ok(estimated(&inputs[0], self.operator.selectivity() / partitions as f64, &self.schema()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let partitions = self.properties.partitioning.partition_count();
        let output = self.shared.join(partition, partitions, || self.start(context))?;
        let batches = output.map_ok(claimed_batches).try_flatten_stream();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
