//! A node that stands above another and passes its rows on. No filter is pushed through it. It
//! changes what some of DataFusion's rules see, or says in EXPLAIN why an operator was declined.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;

/// For a node that needs the wrapper, the statistics that it is to show.
pub(crate) type Choose = fn(&Plan, &ConfigOptions) -> Result<Option<Arc<Statistics>>>;

/// `input`, with the note that `operator` does not run it.
pub(crate) fn declined(input: Plan, operator: &str, reason: &str) -> Plan {
    let label = format!("{operator} is not used, because {reason}");
    Arc::new(WrapperExec { name: "FuDeclinedExec", label, input, statistics: None })
}

pub(crate) fn unwrapped(plan: &Plan) -> &Plan {
    plan.downcast_ref::<WrapperExec>().map_or(plan, |wrapper| unwrapped(&wrapper.input))
}

#[derive(Debug)]
pub(crate) struct WrapRule {
    name: String,
    wrapper: &'static str,
    /// `None` unwraps.
    choose: Option<Choose>,
}

impl WrapRule {
    pub fn new(wrapper: &'static str, choose: Option<Choose>) -> Self {
        Self {
            name: format!("fu_{}_{wrapper}", if choose.is_some() { "add" } else { "remove" }),
            wrapper,
            choose,
        }
    }
}

impl PhysicalOptimizerRule for WrapRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let change = |node: Plan| {
            let changed = match self.choose {
                Some(choose) => choose(&node, config)?.map(|statistics| {
                    Arc::new(WrapperExec {
                        name: "FuWrapperExec",
                        label: self.wrapper.to_owned(),
                        input: Arc::clone(&node),
                        statistics: Some(statistics),
                    }) as Plan
                }),
                None => node
                    .downcast_ref::<WrapperExec>()
                    .filter(|own| own.label == self.wrapper)
                    .map(|own| Arc::clone(&own.input)),
            };
            Ok(changed.map_or(Transformed::no(node), Transformed::yes))
        };
        plan.transform_up(change).data()
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug, Clone)]
struct WrapperExec {
    name: &'static str,
    label: String,
    input: Plan,
    /// In place of the input's.
    statistics: Option<Arc<Statistics>>,
}

impl DisplayAs for WrapperExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.label)
    }
}

impl ExecutionPlan for WrapperExec {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), ..Self::clone(&self) }))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(self.statistics.as_ref().unwrap_or(&inputs[0])))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
