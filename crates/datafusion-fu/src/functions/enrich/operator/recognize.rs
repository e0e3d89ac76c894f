//! Finds the chain of joins that leads from the input to the best matches.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinSide, JoinType, Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::projection::ProjectionExec;

use super::join::{Join, Source, columns_in};
use super::{Enrich, Stage};
use crate::common::canonical::needs_normalizing;
use crate::exec::matching::{Fragment, JoinParts, Match, UNKNOWN_SHAPE, calls, column_origin};
use crate::exec::{BuildProbeExec, Plan, statistics_of, unwrapped};
use crate::functions::enrich::best_match::Keep;
use crate::functions::enrich::row_id;

/// A table of this many rows is worth indexing even for a smaller input.
const SMALL_TABLE: usize = 1 << 20;

pub(in crate::functions::enrich) fn recognize(plan: &Plan, _: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[Keep::All.aggregate(), Keep::One.aggregate()], chain)
}

/// Follows the column of row ids down to where it is made.
fn chain(fragment: Fragment) -> Result<Match> {
    let unknown = Ok(Match::Declined(UNKNOWN_SHAPE));
    let [(row_id, _)] = fragment.groups.group_expr().expr() else { return unknown };
    let Some(mut id) =
        row_id.downcast_ref().map(Column::index).filter(|_| fragment.gives_only_items())
    else {
        return unknown;
    };
    let (mut node, mut stages, mut inputs) = (fragment.groups.input(), Vec::new(), Vec::new());
    let row = fragment.call.expressions().remove(0);
    let mut read = columns_in([row_id, &row]);
    while !column_origin(id, node).is_some_and(|origin| calls(origin, &row_id::udf())) {
        node = unwrapped(node);
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let exprs: Vec<_> =
                projection.expr().iter().map(|item| Arc::clone(&item.expr)).collect();
            let Some(below) = exprs[id].downcast_ref().map(Column::index) else { return unknown };
            // A bare column is only passed on, and anything else is computed.
            let is_read = |(at, expr): &(_, &Arc<dyn PhysicalExpr>)| {
                read.contains(at) || !expr.is::<Column>()
            };
            read = columns_in(exprs.iter().enumerate().filter(is_read).map(|(_, expr)| expr));
            stages.push(Stage::Project(exprs, node.schema()));
            (node, id) = (projection.input(), below);
        } else if let Some((mut join, [streamed, table])) = as_join(node) {
            let Source::Streamed(below) = join.output[id] else { return unknown };
            for key in &join.keys {
                if needs_normalizing(&key.data_type(&streamed.schema())?) {
                    return Ok(Match::Declined("a join key holds floats or maps"));
                }
            }
            read = join.give_only(&read);
            stages.push(Stage::Join(Arc::new(join)));
            inputs.push(Arc::clone(table));
            (node, id) = (streamed, below);
        } else {
            return Ok(Match::Declined(
                "the query has a step other than an outer join on equal keys or a condition",
            ));
        }
    }
    let row_count = |plan| statistics_of(plan).map(|all| all.num_rows.get_value().copied());
    let most = row_count(node)?.map_or(usize::MAX, |rows| rows.max(SMALL_TABLE));
    for table in &inputs {
        if row_count(table)?.is_some_and(|rows| rows > most) {
            return Ok(Match::Declined(
                "a joined table is larger than the input, which is better to index",
            ));
        }
    }
    inputs.push(Arc::clone(node));
    inputs.reverse();
    stages.reverse();
    let keep = if Keep::All.aggregate().is(fragment.call.fun()) { Keep::All } else { Keep::One };
    let row_id = Arc::clone(row_id);
    let operator = Arc::new(Enrich { stages, keep, row_id, row });
    Ok(Match::Replaced(BuildProbeExec::plan(operator, inputs, fragment.schema)))
}

/// A join that keeps every row of its left side, with its sides.
fn as_join(plan: &Plan) -> Option<(Join, [&Plan; 2])> {
    let JoinParts { kind, sides, keys: [keys, table_keys], filter, columns } = JoinParts::of(plan)?;
    let is_always_true = |index| {
        let constant =
            column_origin(index, sides[1]).and_then(|expr| expr.downcast_ref::<Literal>());
        constant.is_some_and(|constant| *constant.value() == ScalarValue::from(true))
    };
    let source = |&ColumnIndex { side, index }: &ColumnIndex| match side {
        JoinSide::Left => Source::Streamed(index),
        JoinSide::Right if is_always_true(index) => Source::Matched,
        JoinSide::Right => Source::Table(index),
        JoinSide::None => Source::Mark,
    };
    let filter =
        filter.map(|filter| (filter.clone(), filter.column_indices().iter().map(source).collect()));
    let (marks, output) = (kind == JoinType::LeftMark, columns.iter().map(source).collect());
    let join = Join { keys, table_keys, filter, marks, output, schema: plan.schema() };
    (marks || kind == JoinType::Left).then_some((join, sides))
}
