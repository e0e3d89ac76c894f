//! One of DataFusion's rules, run in a way of ours.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::exec::Plan;
use crate::planner::rule::Rewritten;

pub(super) type Logical = Arc<dyn OptimizerRule + Send + Sync>;
pub(super) type Physical = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// It gets the whole plan, and the rule to run on it or not.
type AroundLogical = fn(LogicalPlan, &Logical, &dyn OptimizerConfig) -> Rewritten;
type AroundPhysical = fn(Plan, &Physical, &ConfigOptions) -> Result<Plan>;

/// The start of the rules' names, and what to do in their place.
pub(super) struct Guard<A>(pub &'static str, pub A);
pub(super) type LogicalGuard = Guard<AroundLogical>;
pub(super) type PhysicalGuard = Guard<AroundPhysical>;

impl LogicalGuard {
    pub fn put_on(&self, rules: &mut [Logical]) {
        for rule in rules.iter_mut().filter(|rule| rule.name().starts_with(self.0)) {
            *rule = Arc::new(Guarded(Arc::clone(rule), self.1));
        }
    }
}

impl PhysicalGuard {
    pub fn put_on(&self, rules: &mut [Physical]) {
        for rule in rules.iter_mut().filter(|rule| rule.name().starts_with(self.0)) {
            *rule = Arc::new(Guarded(Arc::clone(rule), self.1));
        }
    }
}

/// Runs `rule` as the optimizer would, but not on the nodes that are `spared`.
#[recursive::recursive]
pub(super) fn run(
    plan: LogicalPlan,
    rule: &Logical,
    config: &dyn OptimizerConfig,
    is_spared: fn(&LogicalPlan) -> bool,
) -> Rewritten {
    let rewrite = |node| match is_spared(&node) {
        true => Ok(Transformed::no(node)),
        false => rule
            .rewrite(node, config)
            .map(|done| Transformed::new_transformed(done.data, done.transformed)),
    };
    let schemas = |node: &LogicalPlan| {
        node.inputs().iter().map(|input| Arc::clone(input.schema())).collect::<Vec<_>>()
    };
    let below = |node: LogicalPlan| {
        let (before, again) = (schemas(&node), |part| run(part, rule, config, is_spared));
        let node = node.map_subqueries(again)?.transform_data(|node| node.map_children(again))?;
        // Later rules find columns by their position in this node's schema.
        if node.transformed && schemas(&node.data) != before {
            node.map_data(LogicalPlan::recompute_schema)
        } else {
            Ok(node)
        }
    };
    match rule.apply_order() {
        Some(ApplyOrder::TopDown) => rewrite(plan)?.transform_data(below),
        Some(ApplyOrder::BottomUp) => below(plan)?.transform_data(rewrite),
        None => rewrite(plan),
    }
}

#[derive(Debug)]
struct Guarded<R, A>(R, A);

impl OptimizerRule for Guarded<Logical, AroundLogical> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        self.1(plan, &self.0, config)
    }
}

impl PhysicalOptimizerRule for Guarded<Physical, AroundPhysical> {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        self.1(plan, &self.0, config)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
