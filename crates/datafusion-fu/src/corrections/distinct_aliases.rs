//! Some aggregates take `DISTINCT` only through the rule that makes it a `GROUP BY`, which skips a
//! call with an alias. A call has one once a correction has changed its argument.

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use super::guard::{self, Guard, LogicalGuard};
use super::walk::project;
use crate::planner::table_function::all_columns;

pub(super) const GUARD: LogicalGuard =
    Guard("single_distinct_aggregation", |plan, rule, config| {
        let plan = plan.transform_up_with_subqueries(|node| {
            let Some(bare) = without_aliases(&node) else { return Ok(Transformed::no(node)) };
            let Transformed { data: grouped, transformed: true, .. } =
                rule.rewrite(bare, config)?
            else {
                return Ok(Transformed::no(node));
            };
            let columns = all_columns(&grouped).into_iter().zip(node.schema().iter());
            let named = columns
                .map(|(own, (table, field))| own.alias_qualified(table.cloned(), field.name()));
            project(grouped, named.collect()).map(Transformed::yes)
        })?;
        plan.transform_data(|plan| guard::run(plan, rule, config, |_| false))
    });

fn without_aliases(node: &LogicalPlan) -> Option<LogicalPlan> {
    let LogicalPlan::Aggregate(groups) = node else { return None };
    let needs_rule = |call: &Expr| {
        matches!(call, Expr::Alias(alias) if matches!(alias.expr.as_ref(), Expr::AggregateFunction(own)
            if own.params.distinct && own.func.name() != "count"))
    };
    groups.aggr_expr.iter().any(needs_rule).then_some(())?;
    let calls = groups.aggr_expr.iter().map(|call| call.clone().unalias()).collect();
    Aggregate::try_new(groups.input.clone(), groups.group_expr.clone(), calls)
        .ok()
        .map(LogicalPlan::Aggregate)
}
