//! Dedup in a physical plan.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, Statistics};

use super::accumulator::TOP_ROWS;
use super::peers::TOP_PEERS;
use crate::exec::matching::{Fragment, Match};
use crate::exec::{FILTERED, Plan, aggregate, estimated, statistics_of};

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[&TOP_ROWS, &TOP_PEERS], |fragment| {
        aggregate::unnesting("FuDedupExec", fragment, config)
    })
}

/// For a dedup that our operator does not run. DataFusion knows nothing of an unnest's size, and a
/// join would build on the other side however large that is.
pub(super) fn estimate(plan: &Plan, _: &ConfigOptions) -> Result<Option<Arc<Statistics>>> {
    let Some(fragment) = Fragment::of(plan, &[&TOP_ROWS, &TOP_PEERS]) else { return Ok(None) };
    Ok(Some(estimated(&*statistics_of(fragment.groups.input())?, FILTERED, &plan.schema())))
}
