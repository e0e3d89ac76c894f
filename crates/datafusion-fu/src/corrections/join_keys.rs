//! When inner joins are reordered, all their keys get the top one's rule for NULL, and a key that reads
//! two tables can be dropped. A join on `IS NOT DISTINCT FROM` also takes in any `=` as one more such key.

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use itertools::Itertools;

use super::guard::{self, Guard, LogicalGuard};
use super::walk::has_node;

pub(super) const GUARDS: [LogicalGuard; 2] = [
    Guard("extract_equijoin_predicate", |plan, rule, config| {
        guard::run(
            plan,
            rule,
            config,
            |node| matches!(node, LogicalPlan::Join(join) if matches_nulls(join)),
        )
    }),
    // The rule leaves outer joins in place, so it is shown such a join as one. No other is `null_aware`.
    Guard("eliminate_cross_join", |plan, rule, config| {
        if !has_node(&plan, |node| matches!(node, LogicalPlan::Join(join) if must_stay(join))) {
            return rule.rewrite(plan, config);
        }
        let relabel = |plan: LogicalPlan, is_chosen: fn(&Join) -> bool, kind: JoinType| {
            plan.transform_up_with_subqueries(|mut node| {
                if let LogicalPlan::Join(join) = &mut node
                    && is_chosen(join)
                {
                    (join.join_type, join.null_aware) = (kind, kind == JoinType::Left);
                }
                node.recompute_schema().map(Transformed::yes)
            })
        };
        let reordered = rule.rewrite(relabel(plan, must_stay, JoinType::Left)?.data, config)?;
        relabel(
            reordered.data,
            |join| join.null_aware && join.join_type == JoinType::Left,
            JoinType::Inner,
        )
    }),
];

fn matches_nulls(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNull
}

fn must_stay(join: &Join) -> bool {
    let reads_one_table = |key: &Expr| {
        let columns = key.column_refs();
        columns.len() == 1
            || columns
                .iter()
                .map(|column| &column.relation)
                .all_equal_value()
                .is_ok_and(Option::is_some)
    };
    join.join_type == JoinType::Inner
        && (matches_nulls(join)
            || !join.on.iter().all(|(left, right)| reads_one_table(left) && reads_one_table(right)))
}
