//! The plan node of all our operators: it drains every input, then shares out the parts.

use std::collections::VecDeque;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::runtime::JoinSet;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, EvaluationType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, RecordOutput,
    SpillMetrics, Time,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::memory::Budget;
use super::{Part, Plan};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What one kind of [`SplitExec`] does. It displays as its arguments in EXPLAIN.
pub(crate) trait Operator: Debug + Display + Send + Sync {
    fn name(&self) -> &'static str;
    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>>;
    fn start(self: Arc<Self>, env: Arc<Env>) -> Result<Arc<dyn Run>>;
}

/// One execution of an [`Operator`], shared by all of its partitions.
#[async_trait]
pub(crate) trait Run: Send + Sync {
    /// Takes in one partition of the input numbered `table`. Calls run in parallel.
    async fn consume(&self, table: usize, input: SendableRecordBatchStream) -> Result<()>;

    /// Once all input is in: the parts that the output comes in.
    async fn parts(&self) -> Result<Vec<Part>>;

    /// One part's output, or `None` for a part of several buckets that should be halved first.
    /// Calls run in parallel.
    fn produce(self: Arc<Self>, part: Part) -> Result<Option<Batches>>;
}

/// What a [`Run`] gets from the engine.
#[derive(Debug)]
pub(crate) struct Env {
    pub name: &'static str,
    pub context: Arc<TaskContext>,
    pub schema: SchemaRef,
    pub compute: Time,
    pub(super) budget: Budget,
    pub(super) spills: SpillMetrics,
}

impl Env {
    pub fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }
}

type Outcome<T> = Result<T, Arc<DataFusionError>>;
type Ready = Shared<BoxFuture<'static, Outcome<Arc<Output>>>>;

struct Output {
    run: Arc<dyn Run>,
    unclaimed: Mutex<VecDeque<Part>>,
}

/// An execution that some partitions have yet to join.
#[derive(Debug)]
struct Pending {
    ready: Ready,
    joined: Vec<bool>,
}

#[derive(Debug)]
pub(crate) struct SplitExec {
    operator: Arc<dyn Operator>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    pending: Mutex<Option<Pending>>,
}

impl SplitExec {
    pub fn new(
        operator: impl Operator + 'static,
        inputs: Vec<Plan>,
        schema: SchemaRef,
        config: &ConfigOptions,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(config.execution.target_partitions.max(1)),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_evaluation_type(EvaluationType::Eager));
        Self::from_parts(Arc::new(operator), inputs, properties)
    }

    fn from_parts(
        operator: Arc<dyn Operator>,
        inputs: Vec<Plan>,
        properties: Arc<PlanProperties>,
    ) -> Self {
        Self {
            operator,
            inputs,
            properties,
            metrics: Default::default(),
            pending: Mutex::new(None),
        }
    }

    /// The node lets go of an execution once every partition has joined it, so that dropping the
    /// streams cancels it and frees its memory and files.
    fn join(&self, partition: usize, context: Arc<TaskContext>) -> Result<Ready> {
        let mut slot = self.pending.lock();
        let mut pending = match slot.take() {
            Some(pending) if !pending.joined[partition] => pending,
            _ => {
                let joined = vec![false; self.properties.partitioning.partition_count()];
                Pending { ready: self.start(context)?, joined }
            }
        };
        pending.joined[partition] = true;
        let ready = pending.ready.clone();
        *slot = pending.joined.contains(&false).then_some(pending);
        Ok(ready)
    }

    fn start(&self, context: Arc<TaskContext>) -> Result<Ready> {
        let name = self.operator.name();
        let run = Arc::clone(&self.operator).start(Arc::new(Env {
            name,
            schema: self.schema(),
            compute: MetricBuilder::new(&self.metrics).elapsed_compute(0),
            budget: Budget::new(name, context.memory_pool()),
            spills: SpillMetrics::new(&self.metrics, 0),
            context: Arc::clone(&context),
        }))?;
        let inputs = self.inputs.clone();
        let drain_inputs = async move {
            let mut tasks = JoinSet::new();
            for (table, input) in inputs.iter().enumerate() {
                for partition in 0..input.output_partitioning().partition_count() {
                    let rows = input.execute(partition, Arc::clone(&context))?;
                    let run = Arc::clone(&run);
                    tasks.spawn(async move { run.consume(table, rows).await });
                }
            }
            while let Some(outcome) = tasks.join_next().await {
                outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
            }
            Ok(Arc::new(Output { unclaimed: Mutex::new(run.parts().await?.into()), run }))
        };
        Ok(drain_inputs.map_err(Arc::new).boxed().shared())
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

impl DisplayAs for SplitExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", self.operator),
            _ => write!(f, "{}: {}", self.name(), self.operator),
        }
    }
}

impl ExecutionPlan for SplitExec {
    fn name(&self) -> &str {
        self.operator.name()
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
        for expr in self.operator.expressions() {
            if visit(&expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        let (operator, properties) = (Arc::clone(&self.operator), Arc::clone(&self.properties));
        Ok(Arc::new(Self::from_parts(operator, inputs, properties)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let output = self.join(partition, context)?.map_err(DataFusionError::Shared);
        let batches = output.map_ok(claimed_batches).try_flatten_stream();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
