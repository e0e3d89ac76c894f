//! The plan node of operators that drain every input, then share out the parts.

use std::collections::VecDeque;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, EvaluationType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::once::{SharedOnce, in_parallel};
use super::unnest::Unnest;
use super::{BucketRange, OperatorContext, Plan};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What one kind of [`PartitionedExec`] does. It displays as its arguments in EXPLAIN.
pub(crate) trait Operator: Debug + Display + Send + Sync {
    fn name(&self) -> &'static str;
    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>>;
    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>>;

    /// Whether output rows that agree on these columns come one after another.
    fn keeps_together(&self, _columns: &[usize]) -> bool {
        false
    }
}

/// One execution of an [`Operator`], shared by all of its partitions.
#[async_trait]
pub(crate) trait OperatorState: Send + Sync {
    /// Takes in one partition of the input numbered `table`. Calls run in parallel.
    async fn consume(&self, table: usize, input: SendableRecordBatchStream) -> Result<()>;

    /// Once all input is in: the parts that the output comes in.
    async fn parts(&self) -> Result<Vec<BucketRange>>;

    /// One part's output, or `None` for a part of several buckets that should be halved first.
    /// Calls run in parallel.
    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>>;
}

struct Output {
    run: Arc<dyn OperatorState>,
    unclaimed: Mutex<VecDeque<BucketRange>>,
}

pub(crate) struct PartitionedExec {
    spec: NodeSpec,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    shared: SharedOnce<Arc<Output>>,
}

#[derive(Debug, Clone)]
struct NodeSpec {
    operator: Arc<dyn Operator>,
    /// Of what the operator gives.
    schema: SchemaRef,
    unnest: Option<Arc<Unnest>>,
    partitions: usize,
}

impl NodeSpec {
    fn on(self, inputs: Vec<Plan>) -> Plan {
        let schema = self.unnest.as_ref().map_or(&self.schema, |unnest| &unnest.schema);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(schema)),
            Partitioning::UnknownPartitioning(self.partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_evaluation_type(EvaluationType::Eager));
        let (metrics, shared) = Default::default();
        Arc::new(PartitionedExec { spec: self, inputs, properties, metrics, shared })
    }
}

impl PartitionedExec {
    pub fn plan(
        operator: impl Operator + 'static,
        inputs: Vec<Plan>,
        schema: SchemaRef,
        config: &ConfigOptions,
    ) -> Plan {
        let partitions = config.execution.target_partitions.max(1);
        NodeSpec { operator: Arc::new(operator), schema, unnest: None, partitions }.on(inputs)
    }

    pub(super) fn keeps_together(&self, columns: &[usize]) -> bool {
        self.spec.unnest.is_none() && self.spec.operator.keeps_together(columns)
    }

    /// This node with `unnest` as its last step, unless it has one.
    pub(super) fn then(&self, unnest: Unnest) -> Option<Plan> {
        let spec = NodeSpec { unnest: Some(Arc::new(unnest)), ..self.spec.clone() };
        self.spec.unnest.is_none().then(|| spec.on(self.inputs.clone()))
    }

    fn start(&self, context: Arc<TaskContext>) -> Result<BoxFuture<'static, Result<Arc<Output>>>> {
        let NodeSpec { operator, schema, .. } = self.spec.clone();
        let env = OperatorContext::new(operator.name(), true, schema, &self.metrics, &context);
        let (run, inputs) = (operator.start(env)?, self.inputs.clone());
        let drain_inputs = async move {
            let mut tasks = Vec::new();
            for (table, input) in inputs.iter().enumerate() {
                for partition in 0..input.output_partitioning().partition_count() {
                    let (rows, run) =
                        (input.execute(partition, Arc::clone(&context))?, Arc::clone(&run));
                    tasks.push(async move { run.consume(table, rows).await });
                }
            }
            in_parallel(tasks).await?;
            Ok(Arc::new(Output { unclaimed: Mutex::new(run.parts().await?.into()), run }))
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
        f.debug_tuple(self.name()).field(&self.spec).field(&self.inputs).finish()
    }
}

impl DisplayAs for PartitionedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", self.spec.operator),
            _ => write!(f, "{}: {}", self.name(), self.spec.operator),
        }
    }
}

impl ExecutionPlan for PartitionedExec {
    fn name(&self) -> &str {
        self.spec.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.spec.operator.expressions().iter().apply_until_stop(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(self.spec.clone().on(inputs))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batch_size = context.session_config().batch_size();
        let output = self.shared.join(partition, self.spec.partitions, || self.start(context))?;
        let mut batches = output.map_ok(claimed_batches).try_flatten_stream().boxed();
        if let Some(unnest) = self.spec.unnest.clone() {
            let unnested = batches.map(move |batch| unnest.apply(&batch?, batch_size));
            batches =
                unnested.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten().boxed();
        }
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
