//! For an engine that sends plans to other processes, as `datafusion-fu-ballista` does.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::unnest::UnnestExec;

use crate::exec::matching::Match;
pub use crate::exec::opaque::{OpaqueExec, conform};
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
    let own = [REGISTRY.table_rule(), REGISTRY.node_rule()];
    for rule in rules {
        if let Some(ours) = own.iter().find(|ours| ours.name == rule.name()) {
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
    let rule = if recipe.is::<UnnestExec>() { REGISTRY.table_rule() } else { REGISTRY.node_rule() };
    PortableExec::plan(Arc::clone(&recipe), &rule.operator_of(&recipe, config)?, phase, inputs)
}

/// As an extension of a session's config: its plans hold state, and must run in this process.
#[derive(Debug)]
pub struct InProcess;

/// The cluster of a session, for a caller that adds physical steps of its own to a query.
#[async_trait]
pub trait Cluster: Debug + Send + Sync {
    /// The plan for `query`, which is optimized, as tasks would run it.
    async fn plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>>;

    /// A node that runs `plan` there. It fails unless executors see the very files that the client
    /// has listed, and not copies.
    fn job(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>>;
}

/// The extension of a session's config that holds its [`Cluster`].
#[derive(Debug)]
pub struct Connection(pub Arc<dyn Cluster>);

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
