//! Leaves a query that joins on ranges to the range join, since `FuEnrichExec` tries every pair.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_plan::projection::ProjectionExec;

use super::{operator, row_id};
use crate::exec::matching::{JoinParts, Match, calls};
use crate::exec::{Plan, intervals, statistics_of};
use crate::planner::options::REWRITE_RANGE_JOIN;

/// Trying this many ranges for each row costs less than grouping the combinations afterwards.
const FEW_RANGES: usize = 32;

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Ok(match operator::recognize(plan, config)? {
        Match::NotMine => Match::NotMine,
        _ if REWRITE_RANGE_JOIN.is_on(config) && joins_many_ranges(plan)? => Match::NotMine,
        answer => answer,
    })
}

fn joins_many_ranges(plan: &Plan) -> Result<bool> {
    let is_input = |node: &Plan| {
        let projection = node.downcast_ref::<ProjectionExec>();
        projection.is_some_and(|own| own.expr().iter().any(|e| calls(&e.expr, &row_id::udf())))
    };
    let path = std::iter::successors(Some(plan), |node| node.children().first().copied());
    for join in path.take_while(|node| !is_input(node)).filter_map(JoinParts::of) {
        if join.filter.and_then(intervals::find).is_some() {
            let rows = statistics_of(join.sides[1])?.num_rows;
            if rows.get_value().is_none_or(|rows| *rows > FEW_RANGES) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
