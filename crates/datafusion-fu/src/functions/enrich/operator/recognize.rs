//! Finds, in stock operators, the chain of joins that leads from the input to the furthest rows.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::join::{Join, Source};
use super::{Enrich, Stage};
use crate::common::canonical::needs_normalizing;
use crate::exec::{BuildProbeExec, Plan, first_stage, unnested_input};
use crate::functions::enrich::best_match::Keep;
use crate::functions::enrich::{MATCHED, ROW_ID};

/// A table of this many rows is worth indexing even for a smaller input.
const SMALL_TABLE: usize = 1 << 20;

pub(in crate::functions::enrich) fn recognize(
    plan: &Plan,
    _: &ConfigOptions,
) -> Result<Option<Plan>> {
    let Some((aggregate, columns, list)) = unnested_input(plan) else {
        // An aggregate that is ours once its unnest is seen stays as it is until then.
        return Ok(chain_below(plan)?.map(|_| Arc::clone(plan)));
    };
    let chain = chain_below(aggregate)?.filter(|_| columns == [list]);
    Ok(chain.map(|(enrich, inputs)| BuildProbeExec::plan(Arc::new(enrich), inputs, plan.schema())))
}

/// The operator, with the streamed input and then the tables.
fn chain_below(plan: &Plan) -> Result<Option<(Enrich, Vec<Plan>)>> {
    let Some(first) = first_stage(plan) else { return Ok(None) };
    let ([aggregate], [(row_id, _)]) = (first.aggr_expr(), first.group_expr().expr()) else {
        return Ok(None);
    };
    let keep = [Keep::All, Keep::One].into_iter().find(|keep| *keep.udaf() == *aggregate.fun());
    let Some(keep) = keep else { return Ok(None) };

    let (mut node, mut stages, mut inputs) = (first.input(), Vec::new(), Vec::new());
    while node.children().into_iter().any(has_row_id) {
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let exprs = projection.expr().iter().map(|item| Arc::clone(&item.expr));
            stages.push(Stage::Project(exprs.collect(), node.schema()));
            node = projection.input();
        } else if let Some((join, [streamed, table])) = as_join(node)? {
            stages.push(Stage::Join(Arc::new(join)));
            inputs.push(Arc::clone(table));
            node = streamed;
        } else {
            return Ok(None);
        }
    }
    // Stock indexes the smaller side, as when a filter leaves a few rows of the input.
    let most = row_count(node)?.map_or(usize::MAX, |rows| rows.max(SMALL_TABLE));
    for table in &inputs {
        if row_count(table)?.is_some_and(|rows| rows > most) {
            return Ok(None);
        }
    }
    inputs.push(Arc::clone(node));
    inputs.reverse();
    stages.reverse();
    let (row_id, row) = (Arc::clone(row_id), aggregate.expressions().remove(0));
    Ok(Some((Enrich { stages, keep, row_id, row }, inputs)))
}

fn has_row_id(plan: &Plan) -> bool {
    plan.schema().column_with_name(ROW_ID).is_some()
}

fn row_count(plan: &Plan) -> Result<Option<usize>> {
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
    Ok(statistics.num_rows.get_value().copied())
}

type Keys = Vec<Arc<dyn PhysicalExpr>>;

/// A join that keeps every row of the streamed side, with that side and the other.
fn as_join(plan: &Plan) -> Result<Option<(Join, [&Plan; 2])>> {
    let (kind, keys, filter, projection): (_, (Keys, Keys), Option<&JoinFilter>, _) =
        if let Some(join) = plan.downcast_ref::<HashJoinExec>()
            && join.null_equality == NullEquality::NullEqualsNothing
        {
            (join.join_type, join.on.iter().cloned().unzip(), join.filter(), &join.projection)
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            (*join.join_type(), Default::default(), join.filter(), join.projection())
        } else {
            return Ok(None);
        };
    let [left, right] = plan.children()[..] else { return Ok(None) };
    let (side, [streamed, table], (keys, table_keys)) = match kind {
        JoinType::Left | JoinType::LeftMark => (JoinSide::Left, [left, right], keys),
        JoinType::Right | JoinType::RightMark => (JoinSide::Right, [right, left], (keys.1, keys.0)),
        _ => return Ok(None),
    };
    for key in &keys {
        if needs_normalizing(&key.data_type(&streamed.schema())?) {
            return Ok(None);
        }
    }
    let source = |from: JoinSide, index: usize| match from == side {
        true => Source::Streamed(index),
        false if table.schema().field(index).name().starts_with(MATCHED) => Source::Matched,
        false => Source::Table(index),
    };
    let all_of =
        |from, plan: &Plan| (0..plan.schema().fields().len()).map(move |i| source(from, i));
    let marks = matches!(kind, JoinType::LeftMark | JoinType::RightMark);
    let mut output: Vec<_> = match marks {
        true => all_of(side, streamed).chain([Source::Mark]).collect(),
        false => all_of(JoinSide::Left, left).chain(all_of(JoinSide::Right, right)).collect(),
    };
    if let Some(projection) = projection {
        output = projection.iter().map(|index| output[*index]).collect();
    }
    let filter = filter.map(|filter| {
        let columns = filter.column_indices().iter().map(|c| source(c.side, c.index));
        (filter.clone(), columns.collect())
    });
    let join = Join { keys, table_keys, filter, marks, output, schema: plan.schema() };
    Ok(has_row_id(streamed).then_some((join, [streamed, table])))
}
