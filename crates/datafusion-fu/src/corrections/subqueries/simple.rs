//! The subqueries that DataFusion gets right, and plans better than a join on the domain would.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Subquery};

use super::domain::outer_columns;
use super::subquery_of;
use crate::corrections::equal_keys::needs_key;
use crate::corrections::walk::has_part;

/// Whether `expr`, which has `subquery`, has one value for the whole query.
pub(super) fn is_one_value(expr: &Expr, subquery: &Subquery) -> bool {
    matches!(expr, Expr::ScalarSubquery(_)) && is_closed(&subquery.subquery)
}

fn is_closed(plan: &LogicalPlan) -> bool {
    outer_columns(plan).is_empty()
}

/// Those of `node` that are left to DataFusion, besides the ones with one value.
pub(super) fn in_node(node: &LogicalPlan) -> Vec<Expr> {
    let LogicalPlan::Filter(filter) = node else { return Vec::new() };
    let (outer, mut left) = (filter.input.schema(), Vec::new());
    for term in split_conjunction(&filter.predicate) {
        if is_semi_join(term, outer) {
            left.push(term.clone());
        }
        if let Expr::BinaryExpr(BinaryExpr { left: a, right: b, .. }) = term {
            left.extend([a, b].into_iter().filter_map(|side| lookup_in(side, outer)));
        }
    }
    // One that also stands somewhere else would be left there too.
    let count = |expr: &Expr, wanted: &Expr| {
        let mut count = 0;
        let _ = expr.apply(|part| {
            count += usize::from(part == wanted);
            Ok(TreeNodeRecursion::Continue)
        });
        count
    };
    left.retain(|own| count(&filter.predicate, own) == 1);
    left
}

pub(super) fn is_plain(expr: &Expr) -> bool {
    !expr.is_volatile() && !expr.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true)
}

/// The terms that read the `outer` row, if they are all in the one `WHERE` at the top of `plan`.
/// `given` is what the subquery selects.
fn correlations<'a>(
    plan: &'a LogicalPlan,
    outer: &DFSchema,
    given: &DFSchema,
) -> Option<Vec<&'a Expr>> {
    let LogicalPlan::Filter(filter) = plan else { return is_closed(plan).then(Vec::new) };
    let terms: Vec<_> = split_conjunction(&filter.predicate)
        .into_iter()
        .filter(|term| term.contains_outer())
        .collect();
    let is_own = |column: &datafusion::common::Column| {
        outer.has_column(column) && !filter.input.schema().has_column(column)
    };
    // DataFusion brings the inner columns up under their bare names.
    let inner = || terms.iter().flat_map(|term| term.column_refs());
    let given = given.columns();
    let are_apart = inner().all(|a| inner().chain(&given).all(|b| a == b || a.name != b.name));
    (is_closed(&filter.input)
        && outer_columns(plan).iter().all(is_own)
        && are_apart
        && terms.iter().all(|term| is_plain(term) && term.any_column_refs()))
    .then_some(terms)
}

fn is_semi_join(term: &Expr, outer: &DFSchema) -> bool {
    let (subquery, value) = match term {
        Expr::Exists(Exists { subquery, .. }) => (subquery.subquery.as_ref(), None),
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            let is_known = !expr.nullable(outer).unwrap_or(true)
                && subquery.subquery.schema().fields().iter().all(|field| !field.is_nullable());
            let is_key = expr.any_column_refs()
                && !expr.contains_outer()
                && is_plain(expr)
                && expr.get_type(outer).is_ok_and(|own| !needs_key(&own));
            if !is_key || (*negated && !is_known) {
                return false;
            }
            (subquery.subquery.as_ref(), Some(expr))
        }
        _ => return false,
    };
    let LogicalPlan::Projection(projection) = subquery else { return is_closed(subquery) };
    let is_closed_value =
        !has_part(subquery, |part| matches!(part, Expr::OuterReferenceColumn(..)));
    let hides_a_column = |item: &Expr| matches!(item, Expr::Alias(alias) if projection.input.schema().has_column_with_unqualified_name(&alias.name));
    is_closed(subquery)
        || (value.is_none()
            && is_closed_value
            && !projection.expr.iter().any(hides_a_column)
            && correlations(&projection.input, outer, &projection.schema).is_some())
}

/// `side`'s subquery, if it looks up by equal keys an aggregate that is NULL for no rows.
fn lookup_in(side: &Expr, outer: &DFSchema) -> Option<Expr> {
    let subquery = match side {
        Expr::Cast(cast) => return lookup_in(&cast.expr, outer),
        Expr::ScalarSubquery(subquery) => subquery,
        _ => return None,
    };
    let LogicalPlan::Projection(projection) = subquery.subquery.as_ref() else { return None };
    let LogicalPlan::Aggregate(groups) = projection.input.as_ref() else { return None };
    let keeps_null = |part: &Expr| match part {
        Expr::BinaryExpr(both) => both.op.is_numerical_operators(),
        other => {
            matches!(other, Expr::Alias(_) | Expr::Cast(_) | Expr::Column(_) | Expr::Literal(..))
        }
    };
    let is_null_for_none = |call: &Expr| {
        !call.contains_outer()
            && matches!(call.clone().unalias(), Expr::AggregateFunction(call) if ["avg", "sum", "min", "max"].contains(&call.func.name()))
    };
    let is_key = |term: &&Expr| match term {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            match (left.as_ref(), right.as_ref()) {
                (Expr::Column(_), Expr::OuterReferenceColumn(field, _))
                | (Expr::OuterReferenceColumn(field, _), Expr::Column(_)) => {
                    !needs_key(field.data_type())
                }
                _ => false,
            }
        }
        _ => false,
    };
    let is_lookup = projection.expr.iter().all(Expr::any_column_refs)
        && !has_part(&subquery.subquery, |part| !keeps_null(part))
        && groups.group_expr.is_empty()
        && groups.aggr_expr.iter().all(is_null_for_none)
        && correlations(&groups.input, outer, &projection.schema)?.iter().all(is_key);
    is_lookup.then(|| side.clone())
}
