//! The physical rule that swaps our operators in for stock ones.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;

use super::options::OPERATORS;
use crate::exec::{Plan, aggregate, unnest};

/// Gives our operator for a stock node, if there is one.
pub(crate) type Recognizer = fn(&Plan, &ConfigOptions) -> Result<Option<Plan>>;

#[derive(Debug)]
pub(super) struct UseOperators {
    pub matchers: Vec<Recognizer>,
    pub aggregates: Vec<Arc<AggregateUDF>>,
}

impl PhysicalOptimizerRule for UseOperators {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !OPERATORS.is_on(config) {
            return Ok(plan);
        }
        let swap = |node: Plan| {
            if !node.boundedness().is_unbounded() {
                for recognize in self.matchers.iter().chain([&(unnest::recognize as Recognizer)]) {
                    if let Some(ours) = recognize(&node, config)? {
                        return Ok(Transformed::yes(ours));
                    }
                }
                if let Some(ours) = aggregate::recognize(&node, &self.aggregates, config)? {
                    return Ok(Transformed::yes(ours));
                }
            }
            Ok(Transformed::no(node))
        };
        plan.transform_up(swap).data()
    }

    fn name(&self) -> &str {
        "fu_operators"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
