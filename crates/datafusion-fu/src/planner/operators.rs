//! The physical rules that put our operators in place of DataFusion's.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;

use super::options::{ALLOW_FALLBACK, OPERATORS, REWRITE_AGGREGATES};
use crate::exec::matching::Match;
use crate::exec::portable::{Phase, PortableExec, ports, recipe};
use crate::exec::{BuildProbeExec, PartitionedExec, Plan, aggregate, declined};

/// An operator's name, and the function that finds the nodes which it replaces.
pub(crate) type Matcher = (&'static str, fn(&Plan, &ConfigOptions) -> Result<Match>);

pub(crate) const TABLE_RULE: &str = "fu_table_operators";
pub(crate) const NODE_RULE: &str = "fu_operators";

#[derive(Debug, Clone)]
pub(crate) struct UseOperators {
    pub name: &'static str,
    pub matchers: Vec<Matcher>,
    /// A GROUP BY that calls one of these is ours.
    pub aggregates: Option<Vec<Arc<AggregateUDF>>>,
    /// Set if the plan goes to other processes, to tell which tables every task can be sent.
    pub may_broadcast: Option<MayBroadcast>,
}

/// Whether a table is small enough to send to every task, if its size is known.
pub type MayBroadcast = fn(&Plan, &ConfigOptions) -> Option<bool>;

fn has_small_tables(operator: &Plan, fits: MayBroadcast, config: &ConfigOptions) -> bool {
    let can_spill = operator.downcast_ref().is_some_and(BuildProbeExec::can_spill);
    operator.children()[1..].iter().all(|table| fits(table, config).unwrap_or(can_spill))
}

impl UseOperators {
    fn answers(
        &self,
        node: &Plan,
        config: &ConfigOptions,
    ) -> impl Iterator<Item = (&'static str, Result<Match>)> {
        let answers =
            self.matchers.iter().map(|(name, recognize)| (*name, recognize(node, config)));
        let may_rewrite = REWRITE_AGGREGATES.is_on(config);
        let grouping = self.aggregates.iter().map(move |ours| {
            (aggregate::NAME, aggregate::recognize(node, ours, may_rewrite, config))
        });
        answers.chain(grouping)
    }

    /// The operator that `recipe` stands for.
    pub fn operator_of(&self, recipe: &Plan, config: &ConfigOptions) -> Result<Plan> {
        for (_, answer) in self.answers(recipe, config) {
            if let Match::Replaced(ours) = answer? {
                return Ok(ours);
            }
        }
        internal_err!("an operator was lost on its way, from {}", recipe.name())
    }

    fn portable(&self, node: &Plan, ours: &Plan, config: &ConfigOptions) -> Result<Plan> {
        let recipe = recipe(node, ours)?;
        let operator = self.operator_of(&recipe, config)?;
        let at = |phase, inputs| PortableExec::plan(Arc::clone(&recipe), &operator, phase, inputs);
        let inputs = ports(ours)?.into_iter().map(|(input, _)| input).collect();
        match ours.downcast_ref::<PartitionedExec>().and_then(|own| own.operator().states()) {
            Some(_) => at(Phase::Final, vec![at(Phase::Partial, inputs)?]),
            None => at(Phase::Whole, inputs),
        }
    }

    fn replace(&self, node: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
        for (operator, answer) in self.answers(&node, config) {
            let reason = match answer? {
                Match::NotMine => continue,
                Match::Replaced(_) if node.boundedness().is_unbounded() => "the input is unbounded",
                Match::Replaced(ours) => match self.may_broadcast {
                    None => return Ok(Transformed::yes(ours)),
                    Some(fits) if has_small_tables(&ours, fits, config) => {
                        return self.portable(&node, &ours, config).map(Transformed::yes);
                    }
                    Some(_) => "a table may be too large to send to every task",
                },
                Match::Declined(reason) => reason,
            };
            if !ALLOW_FALLBACK.is_on(config) {
                return plan_err!(
                    "{operator} is not used, because {reason}; SET fu.allow_fallback = true"
                );
            }
            // A note has no encoding.
            if self.may_broadcast.is_some() {
                break;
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
