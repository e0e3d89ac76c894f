//! For an engine that sends plans to other processes, as `datafusion-fu-ballista` does.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_plan::ExecutionPlan;

use crate::exec::matching::Match;
use crate::planner::operators::{NODE_RULE, TABLE_RULE};
use crate::planner::options::OPERATORS;
pub use crate::planner::rebuild::rebuild;
use crate::planner::scan::SCAN_RULE;
pub use crate::udf::pinned_arguments;

/// The physical rules that put in operators which cannot be sent to another process.
pub const OPERATOR_RULES: [&str; 4] = [TABLE_RULE, NODE_RULE, "fu_share_inputs", SCAN_RULE];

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
