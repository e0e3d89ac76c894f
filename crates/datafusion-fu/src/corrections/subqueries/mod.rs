//! DataFusion turns subqueries into joins in ways that hold only for the simplest of them.
//!
//! - `IN`, `NOT IN`, `ANY` and `ALL` lose their NULLs. <https://github.com/apache/datafusion/issues/25336>,
//!   <https://github.com/apache/datafusion/issues/25340>, <https://github.com/apache/datafusion/issues/25347>
//! - An aggregate of no rows is lost, and its `count` of 0. <https://github.com/apache/datafusion/issues/24960>
//! - The value of one with no row is taken not to be NULL.
//! - `LIMIT` and `OFFSET` are dropped. <https://github.com/apache/datafusion/issues/25283>
//! - A column of the outer query is mistaken for the subquery's own of the same name.
//!
//! The `simple` ones are left to it. Any other is run for each distinct value of the outer columns
//! that it reads, all at once (`domain`), and joined back on those.

mod domain;
mod simple;

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{Field, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::functions_aggregate::expr_fn::{count, first_value, max, min};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, ScalarUDF, Subquery,
    SubqueryAlias, ident, lit, when,
};
use domain::{Domain, Keyed};

use super::walk::{
    Changed, Context, add_column, binary, fresh_name, has_part, over_wider_input, project,
    with_only,
};
use crate::planner::rule::Rewritten;
use crate::planner::table_function::all_columns;
use crate::udf::Internal;

fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// Those within `node`'s subqueries have been replaced already.
pub(super) fn as_joins(node: LogicalPlan) -> Rewritten {
    match node {
        LogicalPlan::Join(join) => lateral(join)?.transform_data(in_condition),
        LogicalPlan::Filter(_)
        | LogicalPlan::Projection(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Distinct(_)
            if has_part(&node, |part| subquery_of(part).is_some()) =>
        {
            let node = after_plain_terms(node)?;
            let (outer, left) = (node.inputs()[0].clone(), simple::in_node(&node));
            let mut outer = Outer::new(outer);
            over_wider_input(node, |expr, rows| outer.without_subqueries(expr, rows, &left))
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// The terms of a filter that have no subquery come first. They make joins of `FROM a, b`, of which
/// the domain would otherwise be the product.
fn after_plain_terms(node: LogicalPlan) -> Result<LogicalPlan> {
    let left = simple::in_node(&node);
    let needs_domain = |part: &Expr| {
        !left.contains(part)
            && subquery_of(part).is_some_and(|own| !domain::outer_columns(&own.subquery).is_empty())
    };
    let (true, LogicalPlan::Filter(filter)) = (has_part(&node, needs_domain), &node) else {
        return Ok(node);
    };
    let (plain, nested): (Vec<_>, Vec<_>) = split_conjunction_owned(filter.predicate.clone())
        .into_iter()
        .partition(|term| simple::is_plain(term) && !term.contains_outer());
    let (Some(plain), Some(nested)) = (conjunction(plain), conjunction(nested)) else {
        return Ok(node);
    };
    let rows = LogicalPlan::Filter(Filter::try_new(plain, Arc::clone(&filter.input))?);
    Filter::try_new(nested, rows.into()).map(LogicalPlan::Filter)
}

/// A subquery that stands for a value is NULL if it has no row, whatever its column may hold.
pub(super) fn nullable(expr: Expr, _: &Context) -> Changed {
    let Expr::ScalarSubquery(own) = &expr else { return Ok(Transformed::no(expr)) };
    let is_total = matches!(own.subquery.as_ref(), LogicalPlan::Projection(values)
        if matches!(values.input.as_ref(), LogicalPlan::Aggregate(groups) if groups.group_expr.is_empty()));
    Ok(if is_total {
        Transformed::no(expr)
    } else {
        Transformed::yes(udf().call(vec![expr, lit(1_i64)]))
    })
}

/// The rows for which subqueries are run.
struct Outer {
    rows: LogicalPlan,
    is_joined: bool,
}

impl Outer {
    fn new(rows: LogicalPlan) -> Self {
        Self { rows, is_joined: false }
    }

    /// Joins to `rows` what `expr` needs in place of its subqueries, other than those in `left`.
    fn without_subqueries(&mut self, expr: Expr, rows: &mut LogicalPlan, left: &[Expr]) -> Changed {
        let skip = |part: Expr| {
            let next = if left.contains(&part) {
                TreeNodeRecursion::Jump
            } else {
                TreeNodeRecursion::Continue
            };
            Ok(Transformed::new(part, false, next))
        };
        expr.transform_down_up(skip, |part| {
            match subquery_of(&part)
                .filter(|own| !left.contains(&part) && !simple::is_one_value(&part, own))
            {
                Some(subquery) => {
                    let domain = self.domain(&subquery.subquery, rows)?;
                    answer(&part, domain.run(&subquery.subquery)?, &domain, rows)
                        .map(Transformed::yes)
                }
                None => Ok(Transformed::no(part)),
            }
        })
    }

    /// The rows are read twice, so those that might differ the second time are kept.
    fn domain(&mut self, subquery: &LogicalPlan, rows: &mut LogicalPlan) -> Result<Domain> {
        if !std::mem::replace(&mut self.is_joined, true) && domain::needs_one_run(&self.rows) {
            self.rows = super::shared::run_once(std::mem::take(&mut self.rows))?;
            rows.clone_from(&self.rows);
        }
        Domain::of(subquery, &self.rows)
    }
}

/// Joins to `rows` what it takes to tell the value of `expr`, whose subquery has given `found`.
fn answer(expr: &Expr, found: Keyed, domain: &Domain, rows: &mut LogicalPlan) -> Result<Expr> {
    let value = || Expr::Column(found.plan.schema().columns().swap_remove(0));
    let has_one_column = found.plan.schema().fields().len() == found.keys.len() + 1;
    match expr {
        Expr::Exists(Exists { negated, .. }) => {
            let [count] = summary(&found, [count(lit(1))], domain, rows)?;
            Ok(if *negated { !has_rows(count) } else { has_rows(count) })
        }
        _ if !has_one_column => plan_err!(
            "this subquery must give one column, got {}; select one",
            found.plan.schema().fields().len() - found.keys.len()
        ),
        Expr::InSubquery(InSubquery { expr, negated, .. }) => {
            let test = any(expr, Operator::Eq, &found, domain, rows)?;
            Ok(if *negated { !test } else { test })
        }
        Expr::SetComparison(SetComparison { expr, op, quantifier: SetQuantifier::Any, .. }) => {
            any(expr, *op, &found, domain, rows)
        }
        Expr::SetComparison(SetComparison { expr, op, .. }) => {
            Ok(!any(expr, op.negate().unwrap_or(*op), &found, domain, rows)?)
        }
        _ => Ok(udf().call(
            summary(&found, [first_value(value(), Vec::new()), count(lit(1))], domain, rows)?
                .into(),
        )),
    }
}

fn has_rows(count: Expr) -> Expr {
    count.gt(lit(0_i64)).is_true()
}

/// Joins to each of `rows` the `aggregates` of what was `found` for it, which are NULL if that is nothing.
fn summary<const N: usize>(
    found: &Keyed,
    aggregates: [Expr; N],
    domain: &Domain,
    rows: &mut LogicalPlan,
) -> Result<[Expr; N]> {
    let (keys, names) = (found.key_columns()?, [(); N].map(|()| fresh_name()));
    let aggregates = aggregates.into_iter().zip(&names).map(|(call, name)| call.alias(name));
    let groups =
        LogicalPlanBuilder::from(found.plan.clone()).aggregate(keys, aggregates)?.build()?;
    let groups = Keyed { plan: groups, keys: found.keys.clone() }.renamed()?;
    *rows = domain.join(std::mem::take(rows), groups, None, JoinType::Left)?;
    Ok(names.map(ident))
}

/// `x op ANY (...)`: true if it holds for some value, and otherwise NULL if it is for any.
fn any(
    x: &Expr,
    operator: Operator,
    found: &Keyed,
    domain: &Domain,
    rows: &mut LogicalPlan,
) -> Result<Expr> {
    let (x, value) =
        (add_column(rows, x.clone())?, Expr::Column(found.plan.schema().columns().swap_remove(0)));
    let counts = [count(lit(1)), count(value.clone())];
    let (holds, [all, known]) = match operator {
        Operator::Eq => {
            let name = fresh_name();
            let columns =
                found.key_columns()?.into_iter().chain([value.clone().alias(&name)]).collect();
            let values = LogicalPlanBuilder::from(found.plan.clone())
                .filter(value.is_not_null())?
                .build()?;
            let values = LogicalPlanBuilder::from(project(values, columns)?).distinct()?.build()?;
            let values = Keyed { plan: values, keys: found.keys.clone() }.renamed()?;
            *rows = domain.join(
                std::mem::take(rows),
                values,
                Some((x.clone(), ident(&name))),
                JoinType::Left,
            )?;
            (ident(name).is_not_null(), summary(found, counts, domain, rows)?)
        }
        _ => {
            let [all, known] = counts;
            let [all, known, lowest, highest] =
                summary(found, [all, known, min(value.clone()), max(value)], domain, rows)?;
            let holds = match operator {
                Operator::Lt | Operator::LtEq => binary(x.clone(), operator, highest),
                Operator::Gt | Operator::GtEq => binary(x.clone(), operator, lowest),
                Operator::NotEq => x.clone().not_eq(lowest).or(x.clone().not_eq(highest)),
                other => {
                    return plan_err!(
                        "ANY and ALL take a comparison, got {other}; write it with EXISTS"
                    );
                }
            };
            (holds, [all, known])
        }
    };
    let is_open = has_rows(all.clone()).and(x.is_null().or(known.lt(all)));
    when(holds, lit(true)).when(is_open, lit(ScalarValue::Boolean(None))).otherwise(lit(false))
}

/// `fu_only_value(value, count)` is the value of a subquery that has `count` rows.
pub(super) fn udf() -> ScalarUDF {
    Internal::udf(
        "fu_only_value",
        Some(2),
        |call| Ok(Field::clone(&call.arg_fields[0]).with_nullable(true)),
        |call| match call.args[1]
            .to_array(call.number_rows)?
            .as_primitive::<Int64Type>()
            .iter()
            .flatten()
            .max()
        {
            Some(count @ 2..) => exec_err!(
                "a subquery that stands for a value returned more than one row ({count}); aggregate it, or add ORDER BY and LIMIT 1"
            ),
            _ => call.args[0].to_array(call.number_rows),
        },
    )
}

/// The subquery of a `LATERAL` join, under its aliases.
fn lateral_rows(side: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    Ok(match side {
        LogicalPlan::Subquery(own) => Some(LogicalPlan::clone(&own.subquery)),
        LogicalPlan::SubqueryAlias(alias) => {
            let aliased = |rows: LogicalPlan| {
                SubqueryAlias::try_new(rows.into(), alias.alias.clone())
                    .map(LogicalPlan::SubqueryAlias)
            };
            lateral_rows(&alias.input)?.map(aliased).transpose()?
        }
        LogicalPlan::Projection(renamed) => lateral_rows(&renamed.input)?
            .map(|rows| project(rows, renamed.expr.clone()))
            .transpose()?,
        _ => None,
    })
}

fn lateral(join: Join) -> Rewritten {
    let right = lateral_rows(&join.right)?
        .filter(|_| matches!(join.join_type, JoinType::Inner | JoinType::Left));
    let Some(right) = right else { return Ok(Transformed::no(LogicalPlan::Join(join))) };
    let mut left = LogicalPlan::clone(&join.left);
    let domain = Outer::new(left.clone()).domain(&right, &mut left)?;
    let LogicalPlan::Join(mut joined) =
        domain.join(left, domain.run(&right)?, None, join.join_type)?
    else {
        return plan_err!("no join");
    };
    joined.filter = conjunction(
        join.on
            .iter()
            .map(|(left, right)| left.clone().eq(right.clone()))
            .chain(join.filter.clone()),
    );
    let joined = in_condition(LogicalPlan::Join(joined))?.data;
    with_only(joined, all_columns(&LogicalPlan::Join(join))).map(Transformed::yes)
}

/// A subquery in `ON` goes to the side whose columns it reads, or above an inner join.
fn in_condition(node: LogicalPlan) -> Rewritten {
    let needs_join =
        |part: &Expr| subquery_of(part).is_some_and(|own| !simple::is_one_value(part, own));
    let (columns, has_subquery) = (all_columns(&node), has_part(&node, needs_join));
    let LogicalPlan::Join(mut join) = node else { return Ok(Transformed::no(node)) };
    if !has_subquery {
        return Ok(Transformed::no(LogicalPlan::Join(join)));
    }
    let terms = join.filter.take().map(split_conjunction_owned).unwrap_or_default();
    let (nested, plain): (Vec<_>, Vec<_>) = terms
        .into_iter()
        .partition(|term| term.exists(|part| Ok(needs_join(part))).unwrap_or(true));
    if let (JoinType::Inner, Some(test)) = (join.join_type, conjunction(nested.clone())) {
        join.filter = conjunction(plain);
        let mut plan = as_joins(LogicalPlan::Filter(Filter::try_new(
            test,
            Arc::new(LogicalPlan::Join(join)),
        )?))?;
        plan.transformed = true;
        return Ok(plan);
    }
    let mut sides = [&join.left, &join.right]
        .map(|side| (Outer::new(LogicalPlan::clone(side)), LogicalPlan::clone(side)));
    let replace = |part: Expr| {
        let Some(subquery) = subquery_of(&part).filter(|_| needs_join(&part)) else {
            return Ok(Transformed::no(part));
        };
        let read = domain::outer_columns(&subquery.subquery)
            .into_iter()
            .chain(part.column_refs().into_iter().cloned())
            .collect::<Vec<_>>();
        let reads = |side: &LogicalPlan| read.iter().any(|column| side.schema().has_column(column));
        match (reads(&sides[0].1), reads(&sides[1].1)) {
            (true, true) => plan_err!(
                "a subquery in the ON of an outer join can read only one of its sides; move it to WHERE, or join a LATERAL subquery"
            ),
            (_, is_right) => {
                let (outer, rows) = &mut sides[usize::from(is_right)];
                outer.without_subqueries(part, rows, &[])
            }
        }
    };
    let test = conjunction(plain.into_iter().chain(nested))
        .map(|test| test.transform_up(replace))
        .transpose()?;
    let [left, right] = sides.map(|(_, rows)| Arc::new(rows));
    let join = Join::try_new(
        left,
        right,
        join.on,
        test.map(|test| test.data),
        join.join_type,
        join.join_constraint,
        join.null_equality,
        join.null_aware,
    )?;
    with_only(LogicalPlan::Join(join), columns).map(Transformed::yes)
}
