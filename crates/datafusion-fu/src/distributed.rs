//! For an engine that sends plans to other processes, as `datafusion-fu-ballista` does.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::unnest::UnnestExec;

use crate::exec::matching::Match;
pub use crate::exec::portable::{Phase, PortableExec};
pub use crate::planner::operators::MayBroadcast;
use crate::planner::operators::UseOperators;
use crate::planner::options::OPERATORS;
pub use crate::planner::rebuild::rebuild;
use crate::planner::scan::SCAN_RULE;
use crate::register::REGISTRY;
pub use crate::udf::pinned_arguments;

/// `tf_idf` would read all its text in one task, and each task puts its own range joins in.
const LEFT_OUT: [&str; 2] = ["FuTfIdfExec", "FuRangeJoinExec"];

/// Changes a session's physical `rules`, so that each of the pack's operators is a [`PortableExec`].
pub fn with_portable_operators(
    rules: &mut Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
    may_broadcast: MayBroadcast,
) {
    rules.retain(|rule| !["fu_share_inputs", SCAN_RULE].contains(&rule.name()));
    for rule in rules {
        if let Some(ours) = REGISTRY.operator_rules.iter().find(|ours| ours.name == rule.name()) {
            let mut ours = UseOperators { may_broadcast: Some(may_broadcast), ..ours.clone() };
            ours.matchers.retain(|(name, _)| !LEFT_OUT.contains(name));
            *rule = Arc::new(ours);
        }
    }
}

/// The [`PortableExec`] that had this recipe and phase.
pub fn arrived(
    recipe: Arc<dyn ExecutionPlan>,
    phase: Phase,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    config: &ConfigOptions,
) -> Result<Arc<dyn ExecutionPlan>> {
    let [tables, nodes] = [0, 1].map(|at| &REGISTRY.operator_rules[at]);
    let rule = if recipe.is::<UnnestExec>() { tables } else { nodes };
    PortableExec::plan(Arc::clone(&recipe), &rule.operator_of(&recipe, config)?, phase, inputs)
}

/// As an extension of a session's config: its plans hold state, and must run in this process.
#[derive(Debug)]
pub struct InProcess;

/// Our operator for `join`, if it is a range join and the settings allow it.
pub fn range_join(
    join: &Arc<dyn ExecutionPlan>,
    config: &ConfigOptions,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    Ok(match crate::functions::range_join::recognize(join, config)? {
        Match::Replaced(ours) if OPERATORS.is_on(config) => Some(ours),
        _ => None,
    })
}
