//! Finds the parts of a test that link the two sides of a join, which an index can answer.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::{conjunction, split_binary};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, ident};
use itertools::Itertools;

use crate::functions::enrich::try_eval::{can_fail, error_of, try_eval, value_of};
use crate::planner::table_function::reads_other_rows;

pub(super) fn is_within(expr: &Expr, schema: &DFSchema) -> bool {
    expr.column_refs().iter().all(|column| schema.has_column(column))
}

fn reads(expr: &Expr, schema: &DFSchema) -> bool {
    expr.any_column_refs() && is_within(expr, schema)
}

/// If `term` equates something of `left` with something of `right`, those two in this order.
pub(super) fn key_sides<'a>(
    term: &'a Expr,
    left: &DFSchema,
    right: &DFSchema,
) -> Option<(&'a Expr, Operator, &'a Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left: a, op, right: b }) = term else { return None };
    let (a, b) = [(a, b), (b, a)].into_iter().find(|(a, b)| reads(a, left) && reads(b, right))?;
    matches!(op, Operator::Eq | Operator::IsNotDistinctFrom).then_some((a, *op, b))
}

/// The equalities of `left` with `right` that hold wherever `test` does, as one does that is in
/// every branch of an OR.
#[recursive::recursive]
pub(super) fn implied_keys(test: &Expr, left: &DFSchema, right: &DFSchema) -> Vec<Expr> {
    let of_parts =
        |op| split_binary(test, op).into_iter().map(|part| implied_keys(part, left, right));
    match test {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => of_parts(Operator::And).concat(),
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => of_parts(Operator::Or)
            .reduce(|common, keys| common.into_iter().filter(|key| keys.contains(key)).collect())
            .unwrap_or_default(),
        _ => key_sides(test, left, right)
            .filter(|_| !test.is_volatile() && !reads_other_rows(test))
            .map(|(own, op, joined)| binary_expr(own.clone(), op, joined.clone()))
            .into_iter()
            .collect(),
    }
}

/// A value of one side that is compared with something that reads the other.
pub(super) struct Limit<'a> {
    value: &'a Expr,
    is_upper: bool,
}

impl Limit<'_> {
    /// Whether the two put one value in a range. Each may have cast it to another type.
    pub fn is_opposite(&self, other: &Self) -> bool {
        self.is_upper != other.is_upper && self.value.column_refs() == other.value.column_refs()
    }
}

/// The inequalities between `left` and `right`, anywhere in `test`.
pub(super) fn limits<'a>(test: &'a Expr, left: &DFSchema, right: &DFSchema) -> Vec<Limit<'a>> {
    use Operator::{Gt, GtEq, Lt, LtEq};
    let mut ordered: Vec<(&Expr, &Expr)> = Vec::new();
    let _ = test.apply(|part| {
        match part {
            Expr::BinaryExpr(BinaryExpr { left: a, op: Lt | LtEq, right: b })
            | Expr::BinaryExpr(BinaryExpr { left: b, op: Gt | GtEq, right: a }) => {
                ordered.push((a, b));
            }
            Expr::Between(range) if !range.negated => {
                ordered.extend([(&*range.low, &*range.expr), (&*range.expr, &*range.high)]);
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    });
    let crosses = |value: &Expr, bound: &Expr| {
        [left, right].iter().any(|side| reads(value, side) && !is_within(bound, side))
    };
    let ends = ordered.into_iter().flat_map(|(a, b)| [(a, b, true), (b, a, false)]);
    ends.filter(|(value, bound, _)| crosses(value, bound))
        .map(|(value, _, is_upper)| Limit { value, is_upper })
        .collect()
}

/// A test that is true wherever `terms` all hold or any fails. It catches the failures of each side
/// on their own, which leaves the inequalities in sight of the range join.
pub(super) fn visible_ranges(
    terms: &[Expr],
    left: &DFSchema,
    right: &DFSchema,
) -> Result<Option<Expr>> {
    let all = conjunction(terms.iter().cloned());
    let Some(all) = all.filter(|all| !all.is_volatile() && !limits(all, left, right).is_empty())
    else {
        return Ok(None);
    };
    let both = left.join(right)?;
    let replacing_failures = |with: &mut dyn FnMut(Expr) -> Expr| {
        let replace = |part: Expr| {
            let is_one_sided = is_within(&part, left) || is_within(&part, right);
            Ok(match is_one_sided && can_fail(&part, &both) {
                true => Transformed::new(with(part), true, TreeNodeRecursion::Jump),
                false => Transformed::no(part),
            })
        };
        all.clone().transform_down(replace).data()
    };
    if can_fail(&replacing_failures(&mut |_| ident("caught"))?, &both) {
        return Ok(None);
    }
    let mut failures = Vec::new();
    let holds = replacing_failures(&mut |part| {
        failures.push(error_of(try_eval(part.clone())).is_not_null());
        value_of(try_eval(part))
    })?;
    Ok(Some(failures.into_iter().unique().fold(holds, Expr::or)))
}
