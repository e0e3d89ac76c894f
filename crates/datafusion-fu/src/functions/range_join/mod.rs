//! Runs a join on `p BETWEEN lo AND hi` with an index, where stock tries every pair.
//!
//! Each side gives an interval, in which a point is both ends. The index finds the pairs whose
//! intervals may overlap, and the join's own filter has the last word.

mod bounds;
mod index;
mod lookup;
mod output;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};

use super::enrich::ROW_ID;
use crate::common::canonical::needs_normalizing;
use crate::exec::{BuildProbeExec, Plan};
use crate::planner::options::REWRITE_RANGE_JOIN;
use crate::planner::registry::Registry;
use lookup::RangeJoin;

pub(crate) fn add_to(registry: &mut Registry) {
    registry.operators.push(recognize);
}

pub(crate) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Option<Plan>> {
    let (filter, join_type, on, projection): (Option<&JoinFilter>, _, &[_], _) =
        if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            (join.filter(), *join.join_type(), &[], join.projection().as_deref())
        } else if let Some(join) = plan.downcast_ref::<HashJoinExec>()
            && join.null_equality == NullEquality::NullEqualsNothing
            && !join.null_aware
        {
            (join.filter(), join.join_type, &join.on, join.projection.as_deref())
        } else {
            return Ok(None);
        };
    let (Some(filter), &[left, right]) = (filter, plan.children().as_slice()) else {
        return Ok(None);
    };
    let schemas = [left.schema(), right.schema()];
    let is_plain_key = |(key, _): &(Arc<dyn PhysicalExpr>, _)| {
        key.data_type(&schemas[0]).is_ok_and(|t| !needs_normalizing(&t) && !t.is_nested())
    };
    let applies = REWRITE_RANGE_JOIN.is_on(config)
        && !matches!(join_type, JoinType::LeftMark | JoinType::RightMark)
        && plan.fetch().is_none()
        && !is_volatile(filter.expression())
        && on.iter().all(is_plain_key)
        // The operator of `enrich` takes its joins whole.
        && schemas.iter().all(|schema| schema.column_with_name(ROW_ID).is_none());
    let Some(intervals) = bounds::find(filter).filter(|_| applies) else { return Ok(None) };

    let (_, columns) = build_join_schema(&schemas[0], &schemas[1], &join_type);
    let columns = match projection {
        Some(projection) => projection.iter().map(|index| columns[*index].clone()).collect(),
        None => columns,
    };
    let (left_keys, right_keys) = on.iter().cloned().unzip();
    let join = RangeJoin {
        join_type,
        filter: filter.clone(),
        intervals,
        keys: [left_keys, right_keys],
        columns,
    };
    Ok(Some(BuildProbeExec::plan(
        Arc::new(join),
        vec![Arc::clone(right), Arc::clone(left)],
        plan.schema(),
    )))
}
