//! The plan node of operators that first read some tables whole, then stream another past them.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};
use datafusion_fu_parquet::RowGroups;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::once::SharedOnce;
use super::scan::files_of;
use super::{Batches, OperatorContext, Plan, estimated};

/// What one kind of [`BuildProbeExec`] does. It displays as its arguments in EXPLAIN.
#[async_trait]
pub(crate) trait BuildSide: Debug + Display + Send + Sync {
    fn name(&self) -> &'static str;
    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>>;

    /// About how many rows it gives for each streamed one.
    fn selectivity(&self) -> f64 {
        1.0
    }

    /// Whether it counts on the order of the streamed rows, which must then not be dealt out anew.
    fn needs_input_order(&self) -> bool {
        false
    }

    /// A fair pool holds those that can spill to an equal share.
    fn can_spill(&self) -> bool {
        false
    }

    /// A dynamic filter for the scan of the streamed input, which [`BuildSide::build`] fills in.
    fn scan_filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        None
    }

    /// The same operator with a scan filter, and `scan` with that filter, for a plan that could
    /// not carry one to this process.
    fn filtering(
        &self,
        _scan: &Plan,
        _config: &ConfigOptions,
    ) -> Result<Option<(Arc<dyn BuildSide>, Plan)>> {
        Ok(None)
    }

    async fn build(
        self: Arc<Self>,
        tables: Vec<Plan>,
        env: Arc<OperatorContext>,
    ) -> Result<Arc<dyn Probe>>;
}

/// What a [`BuildSide`] made of its tables, shared by all partitions.
pub(crate) trait Probe: Send + Sync {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches;

    /// One partition's output, if it reads the row groups of a scan with `schema` itself.
    fn probe_row_groups(
        self: Arc<Self>,
        _groups: Arc<RowGroups>,
        _schema: SchemaRef,
    ) -> Option<Batches> {
        None
    }

    /// What one partition gives once all have been probed to their end.
    fn unmatched_rows(self: Arc<Self>) -> Batches {
        stream::empty().boxed()
    }
}

pub(crate) struct BuildProbeExec {
    operator: Arc<dyn BuildSide>,
    /// The streamed input, then the tables.
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    shared: SharedOnce<Arc<Execution>>,
}

struct Execution {
    built: Arc<dyn Probe>,
    /// Of the streamed input, if that is our scan.
    row_groups: Option<Arc<RowGroups>>,
    /// The partitions that have yet to end.
    running: AtomicUsize,
}

impl BuildProbeExec {
    pub fn plan(operator: Arc<dyn BuildSide>, inputs: Vec<Plan>, schema: SchemaRef) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(inputs[0].output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        ));
        let (metrics, shared) = Default::default();
        Arc::new(Self { operator, inputs, properties, metrics, shared })
    }

    /// This node over `inputs`, in the process that runs it.
    pub(super) fn over(&self, mut inputs: Vec<Plan>, config: &ConfigOptions) -> Result<Plan> {
        let mut operator = Arc::clone(&self.operator);
        if let Some(filtering) = operator.filtering(&inputs[0], config)? {
            (operator, inputs[0]) = filtering;
        }
        Ok(Self::plan(operator, inputs, self.schema()))
    }

    pub fn can_spill(&self) -> bool {
        self.operator.can_spill()
    }

    pub(super) fn needs_input_order(&self) -> bool {
        self.operator.needs_input_order()
    }
}

impl Debug for BuildProbeExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.operator).field(&self.inputs).finish()
    }
}

impl DisplayAs for BuildProbeExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", self.operator),
            _ => write!(f, "{}: {}", self.name(), self.operator),
        }
    }
}

impl ExecutionPlan for BuildProbeExec {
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
        let expressions = self.operator.expressions();
        expressions.iter().chain(&self.operator.scan_filter()).apply_until_stop(visit)
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.operator.scan_filter().into_iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(Arc::clone(&self.operator), inputs, self.schema()))
    }

    fn gather_filters_for_pushdown(
        &self,
        phase: FilterPushdownPhase,
        from_above: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let mut own = self.operator.scan_filter().filter(|_| phase == FilterPushdownPhase::Post);
        Ok(self.inputs.iter().fold(FilterDescription::new(), |description, _| {
            let child = ChildFilterDescription::all_unsupported(&from_above);
            description.with_child(child.with_self_filters(own.take().into_iter().collect()))
        }))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![!self.operator.needs_input_order(); self.inputs.len()]
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let tables = self.inputs[1..].iter().map(|_| ChildStats::Skip);
        [ChildStats::At(partition)].into_iter().chain(tables).collect()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(estimated(&inputs[0], self.operator.selectivity(), &self.schema()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        let built = self.shared.join(partition, partitions, || {
            let (name, can_spill) = (self.operator.name(), self.operator.can_spill());
            let env = OperatorContext::new(name, can_spill, self.schema(), &self.metrics, &context);
            let built = Arc::clone(&self.operator).build(self.inputs[1..].to_vec(), env);
            let row_groups =
                files_of(&self.inputs[0]).map(|files| RowGroups::of(files, &context, None));
            let (row_groups, running) = (row_groups.transpose()?.flatten(), partitions.into());
            Ok(built.map_ok(|built| Arc::new(Execution { built, row_groups, running })).boxed())
        })?;
        // Nothing polls the input, and so no file is opened, until the scan's filter is known.
        let input = self.inputs[0].execute(partition, context)?;
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let probe = |run: Arc<Execution>| {
            let by_code = |groups| Arc::clone(&run.built).probe_row_groups(groups, input.schema());
            let own = run.row_groups.clone().and_then(by_code);
            let own = own.unwrap_or_else(|| Arc::clone(&run.built).probe(input));
            let rest = async move {
                let is_last = run.running.fetch_sub(1, Ordering::AcqRel) == 1;
                stream::iter(is_last.then(|| Arc::clone(&run.built).unmatched_rows())).flatten()
            };
            own.chain(rest.flatten_stream())
        };
        let batches = built.map_ok(probe).try_flatten_stream();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
