//! The plan node of operators that first read some tables whole, then stream another past them.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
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
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{FutureExt, TryFutureExt, TryStreamExt};

use super::meeting::Meeting;
use super::{Batches, Env, Plan};

/// What one kind of [`ProbeExec`] does. It displays as its arguments in EXPLAIN.
#[async_trait]
pub(crate) trait Lookup: Debug + Display + Send + Sync {
    fn name(&self) -> &'static str;
    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>>;

    /// A fair pool holds those that can spill to an equal share.
    fn can_spill(&self) -> bool {
        false
    }

    /// A dynamic filter for the scan of the streamed input, which [`Lookup::build`] fills in.
    fn scan_filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        None
    }

    async fn build(self: Arc<Self>, tables: Vec<Plan>, env: Arc<Env>) -> Result<Arc<dyn Probe>>;
}

/// What a [`Lookup`] made of its tables, shared by all partitions.
pub(crate) trait Probe: Send + Sync {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches;
}

pub(crate) struct ProbeExec {
    lookup: Arc<dyn Lookup>,
    /// The streamed input, then the tables.
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    meeting: Meeting<Arc<dyn Probe>>,
}

impl ProbeExec {
    pub fn plan(lookup: Arc<dyn Lookup>, inputs: Vec<Plan>, schema: SchemaRef) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(inputs[0].output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        ));
        let (metrics, meeting) = Default::default();
        Arc::new(Self { lookup, inputs, properties, metrics, meeting })
    }
}

impl Debug for ProbeExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.lookup).field(&self.inputs).finish()
    }
}

impl DisplayAs for ProbeExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", self.lookup),
            _ => write!(f, "{}: {}", self.name(), self.lookup),
        }
    }
}

impl ExecutionPlan for ProbeExec {
    fn name(&self) -> &str {
        self.lookup.name()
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
        let expressions = self.lookup.expressions();
        expressions.iter().chain(&self.lookup.scan_filter()).apply_until_stop(visit)
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.lookup.scan_filter().into_iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(Arc::clone(&self.lookup), inputs, self.schema()))
    }

    fn gather_filters_for_pushdown(
        &self,
        phase: FilterPushdownPhase,
        from_above: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let mut own = self.lookup.scan_filter().filter(|_| phase == FilterPushdownPhase::Post);
        Ok(self.inputs.iter().fold(FilterDescription::new(), |description, _| {
            let child = ChildFilterDescription::all_unsupported(&from_above);
            description.with_child(child.with_self_filters(own.take().into_iter().collect()))
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        let built = self.meeting.join(partition, partitions, || {
            let (name, can_spill) = (self.lookup.name(), self.lookup.can_spill());
            let env = Env::new(name, can_spill, self.schema(), &self.metrics, &context);
            Ok(Arc::clone(&self.lookup).build(self.inputs[1..].to_vec(), env).boxed())
        })?;
        // Nothing polls the input, and so no file is opened, until the scan's filter is known.
        let input = self.inputs[0].execute(partition, context)?;
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = built.map_ok(|built| built.probe(input)).try_flatten_stream();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
