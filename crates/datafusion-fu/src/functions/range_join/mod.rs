//! Runs a join on `p BETWEEN lo AND hi` with an index, where DataFusion tries every pair.
//!
//! Each side gives an interval, in which a point is both ends. The index finds the pairs whose
//! intervals may overlap, and the join's own filter has the last word.

mod index;
mod lookup;
mod output;
mod pass;
mod spilled;
mod unmatched;
mod words;
mod zones;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::common::canonical::needs_normalizing;
use crate::exec::matching::{JoinParts, Match};
use crate::exec::{BuildProbeExec, Plan, intervals};
use crate::planner::options::REWRITE_RANGE_JOIN;
use crate::planner::registry::Registry;
use lookup::RangeJoin;

pub(crate) fn add_to(registry: &mut Registry) {
    registry.operators.push((lookup::NAME, recognize));
}

pub(crate) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    let join = JoinParts::of(plan).filter(|_| REWRITE_RANGE_JOIN.is_on(config));
    let Some(JoinParts { kind, sides: [left, right], keys, filter: Some(filter), columns }) = join
    else {
        return Ok(Match::NotMine);
    };
    let Some(intervals) = intervals::find(filter) else { return Ok(Match::NotMine) };
    let is_plain_key = |key: &Arc<dyn PhysicalExpr>| {
        key.data_type(&left.schema()).is_ok_and(|t| !needs_normalizing(&t) && !t.is_nested())
    };
    Ok(if is_volatile(filter.expression()) {
        Match::Declined("the condition is volatile")
    } else if !keys[0].iter().all(is_plain_key) {
        Match::Declined("an equality compares floats or nested values")
    } else {
        let join = RangeJoin { join_type: kind, filter: filter.clone(), intervals, keys, columns };
        let inputs = vec![Arc::clone(right), Arc::clone(left)];
        Match::Replaced(BuildProbeExec::plan(Arc::new(join), inputs, plan.schema()))
    })
}
