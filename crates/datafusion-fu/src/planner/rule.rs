//! A logical rule that is one function.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub(crate) type Rewritten = Result<Transformed<LogicalPlan>>;
pub(crate) type Rewrite = fn(LogicalPlan, &dyn OptimizerConfig) -> Rewritten;

/// Its name, and in which order it gets each node. With no order it gets the root alone.
#[derive(Debug)]
pub(crate) struct Rule(pub &'static str, pub Option<ApplyOrder>, pub Rewrite);

impl OptimizerRule for Rule {
    fn name(&self) -> &str {
        self.0
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.1
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        self.2(plan, config)
    }
}
