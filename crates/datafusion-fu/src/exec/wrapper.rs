//! A node that stands above another while some of DataFusion's rules run, to change what they see.
//! No filter is pushed through it. It is gone before the plan runs.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;

/// For a node that needs the wrapper, the statistics that it is to show.
pub(crate) type Choose = fn(&Plan, &ConfigOptions) -> Result<Option<Arc<Statistics>>>;

pub(crate) fn statistics_of(plan: &Plan) -> Result<Arc<Statistics>> {
    StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())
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
                        name: self.wrapper,
                        input: Arc::clone(&node),
                        statistics,
                    }) as Plan
                }),
                None => node
                    .downcast_ref::<WrapperExec>()
                    .filter(|own| own.name == self.wrapper)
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

#[derive(Debug)]
struct WrapperExec {
    name: &'static str,
    input: Plan,
    statistics: Arc<Statistics>,
}

impl DisplayAs for WrapperExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.name)
    }
}

impl ExecutionPlan for WrapperExec {
    fn name(&self) -> &str {
        "FuWrapperExec"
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
        Ok(Arc::new(Self {
            input: inputs.swap_remove(0),
            statistics: Arc::clone(&self.statistics),
            ..*self
        }))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&self.statistics))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
