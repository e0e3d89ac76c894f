//! The physical rules that put our operators in place of DataFusion's.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;

use super::options::{ALLOW_FALLBACK, OPERATORS};
use crate::exec::matching::Match;
use crate::exec::{Plan, aggregate, declined};

/// An operator's name, and the function that finds the nodes which it replaces.
pub(crate) type Matcher = (&'static str, fn(&Plan, &ConfigOptions) -> Result<Match>);

pub(crate) const TABLE_RULE: &str = "fu_table_operators";
pub(crate) const NODE_RULE: &str = "fu_operators";

#[derive(Debug)]
pub(super) struct UseOperators {
    pub name: &'static str,
    pub matchers: Vec<Matcher>,
    /// A GROUP BY that calls one of these is ours.
    pub aggregates: Option<Vec<Arc<AggregateUDF>>>,
}

impl UseOperators {
    fn replace(&self, node: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
        let answers =
            self.matchers.iter().map(|(name, recognize)| (*name, recognize(&node, config)));
        let grouping = self
            .aggregates
            .iter()
            .map(|ours| (aggregate::NAME, aggregate::recognize(&node, ours, config)));
        for (operator, answer) in answers.chain(grouping) {
            let reason = match answer? {
                Match::NotMine => continue,
                Match::Replaced(_) if node.boundedness().is_unbounded() => "the input is unbounded",
                Match::Replaced(ours) => return Ok(Transformed::yes(ours)),
                Match::Declined(reason) => reason,
            };
            if !ALLOW_FALLBACK.is_on(config) {
                return plan_err!(
                    "{operator} is not used, because {reason}; SET fu.allow_fallback = true"
                );
            }
            return Ok(Transformed::yes(declined(Arc::clone(&node), operator, reason)));
        }
        Ok(Transformed::no(node))
    }

    /// From the top, since a fragment is known by its upper end.
    #[recursive::recursive]
    fn replace_fragments(&self, node: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
        let below = |node: Plan| node.map_children(|input| self.replace_fragments(input, config));
        let new = self.replace(Arc::clone(&node), config)?;
        // Below a note is the node itself, which has had its turn.
        match new.data.children().first().is_some_and(|input| Arc::ptr_eq(input, &node)) {
            true => new.transform_data(|note| note.map_children(below)),
            false => new.transform_data(below),
        }
    }
}

impl PhysicalOptimizerRule for UseOperators {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match self.name {
            _ if !OPERATORS.is_on(config) => Ok(plan),
            TABLE_RULE => self.replace_fragments(plan, config).data(),
            // From the bottom, since a GROUP BY asks whether its input is ours.
            _ => plan.transform_up(|node| self.replace(node, config)).data(),
        }
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}
