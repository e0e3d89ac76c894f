//! What our crates tell each other about where a plan runs. Not part of the public interface.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_plan::ExecutionPlan;

pub use crate::install::rebuild;

/// The physical rules that put in operators which cannot be sent to another process.
pub const OPERATOR_RULES: [&str; 2] = ["fu_operators", "fu_share_inputs"];

/// As an extension of a session's config: its plans hold state, and must run in this process.
#[derive(Debug)]
pub struct InProcess;

/// Our operator for `join`, if it is a range join and the settings allow it.
pub fn range_join(
    join: &Arc<dyn ExecutionPlan>,
    config: &ConfigOptions,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    match crate::options::OPERATORS.is_on(config) {
        true => crate::range_join::recognize(join, config),
        false => Ok(None),
    }
}
