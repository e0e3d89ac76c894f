//! One of our operators on its way to another process.
//!
//! An operator holds derived state, which has no encoding. So what travels is its *recipe*: the
//! built-in nodes that it replaced, over inputs with no rows. Each process matches those again.

mod ports;
mod recipe;

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::Boundedness;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties, StatisticsArgs,
};
use itertools::Itertools;
pub(crate) use ports::ports;
pub(crate) use recipe::recipe;

use super::{BuildProbeExec, PartitionedExec, Plan, estimated};

/// How much of an operator's work a node does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// All of it.
    Whole,
    /// From rows to the states of groups, before the shuffle.
    Partial,
    /// From states to results, after the shuffle.
    Final,
}

/// Stands for one of the pack's operators in a plan that is cut into stages and tasks. It declares
/// how its inputs must be distributed, and has as many partitions as its first input.
#[derive(Debug)]
pub struct PortableExec {
    recipe: Plan,
    phase: Phase,
    /// The operator, over the recipe's inputs.
    template: Plan,
    ports: Arc<[(Plan, Distribution)]>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    /// The operator over the real inputs, once it runs.
    running: OnceLock<Result<Plan, Arc<DataFusionError>>>,
}

impl PortableExec {
    /// `operator` is what `recipe` is matched as.
    pub(crate) fn plan(
        recipe: Plan,
        operator: &Plan,
        phase: Phase,
        inputs: Vec<Plan>,
    ) -> Result<Plan> {
        let template = match operator.downcast_ref::<PartitionedExec>() {
            _ if phase == Phase::Whole => Some(Arc::clone(operator)),
            own => own.and_then(|own| own.phase(phase)),
        };
        let Some(template) = template else {
            return internal_err!("{} has no phases", operator.name());
        };
        let ports: Arc<[_]> = ports(&template)?.into();
        if ports.len() != inputs.len() {
            return internal_err!("{} arrived with {} inputs", operator.name(), inputs.len());
        }
        let (properties, running) = (properties(&template, &inputs), OnceLock::new());
        Ok(Arc::new(Self { recipe, phase, template, ports, inputs, properties, running }))
    }

    /// With the phase, all that another process needs. It may hold further nodes of this type.
    pub fn recipe(&self) -> &Plan {
        &self.recipe
    }

    /// How much of the operator's work this does.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn template(&self) -> &Plan {
        &self.template
    }

    fn over(&self, inputs: Vec<Plan>) -> Self {
        Self {
            recipe: Arc::clone(&self.recipe),
            phase: self.phase,
            template: Arc::clone(&self.template),
            ports: Arc::clone(&self.ports),
            properties: properties(&self.template, &inputs),
            inputs,
            running: OnceLock::new(),
        }
    }

    /// `node`, which is a part of the template, over `inputs`.
    fn plugged(&self, node: &Plan, inputs: &[Plan], config: &ConfigOptions) -> Result<Plan> {
        if let Some(at) = self.ports.iter().position(|(port, _)| Arc::ptr_eq(port, node)) {
            return Ok(Arc::clone(&inputs[at]));
        }
        if let Some(fused) = node.downcast_ref::<Self>() {
            return fused.plugged(&fused.template, inputs, config);
        }
        let below = node.children().into_iter().map(|child| self.plugged(child, inputs, config));
        let below: Vec<_> = below.try_collect()?;
        if let Some(own) = node.downcast_ref::<BuildProbeExec>() {
            return own.over(below, config);
        }
        match node.downcast_ref::<PartitionedExec>() {
            Some(own) => Ok(own.over(&below[0], inputs[0].output_partitioning().partition_count())),
            None => {
                datafusion::physical_plan::replace_children_if_necessary(Arc::clone(node), below)
            }
        }
    }
}

fn properties(template: &Plan, inputs: &[Plan]) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(template.schema()),
        Partitioning::UnknownPartitioning(inputs[0].output_partitioning().partition_count()),
        template.pipeline_behavior(),
        Boundedness::Bounded,
    ))
}

impl DisplayAs for PortableExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.template.fmt_as(format, f)?;
        ports::fused(&self.template).map_or(Ok(()), |fused| {
            f.write_str(", over ")?;
            fused.fmt_as(format, f)
        })
    }
}

impl ExecutionPlan for PortableExec {
    fn name(&self) -> &str {
        self.template.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let each = self.ports.iter().map(|(_, needed)| needed.clone()).collect_vec();
        match each[..] {
            [Distribution::KeyPartitioned(_), _, ..] => {
                InputDistributionRequirements::co_partitioned(each)
            }
            _ => InputDistributionRequirements::new(each),
        }
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(self.over(inputs)))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let others = self.inputs[1..].iter().map(|_| ChildStats::Skip);
        [ChildStats::At(partition)].into_iter().chain(others).collect()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let own = self.template.downcast_ref::<PartitionedExec>();
        Ok(estimated(
            &inputs[0],
            own.map_or(1.0, |own| own.operator().selectivity()),
            &self.schema(),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let config = context.session_config().options();
        let start = || self.plugged(&self.template, &self.inputs, config).map_err(Arc::new);
        self.running.get_or_init(start).as_ref()?.execute(partition, context)
    }

    /// Never `None`, since a scheduler pairs the metrics of tasks with its own plan by position.
    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.running.get().and_then(|own| own.as_ref().ok()?.metrics()).unwrap_or_default())
    }
}
