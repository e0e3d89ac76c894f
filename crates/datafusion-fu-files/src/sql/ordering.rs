//! Refuses to order text that looks like dates or numbers, which would put 9 after 10.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, LogicalPlan, Operator, SortExpr};

use crate::text::{doubt_key, doubts};

const ORDERING: [&str; 9] =
    ["min", "max", "min_n", "max_n", "array_sort", "greatest", "least", "array_min", "array_max"];
/// Their result is the text of an argument, or that without its spaces.
const PASSING: [&str; 15] = [
    "coalesce",
    "nvl",
    "nullif",
    "btrim",
    "ltrim",
    "rtrim",
    "array_element",
    "array_agg",
    "any_value",
    "first_value",
    "last_value",
    "nth_value",
    "lag",
    "lead",
    "unnest",
];

/// Fails if `plan` orders a column of a CSV or JSON file that stayed text because its spelling is
/// ambiguous, unless it is cast first. `ordered_by` gives what an extension node orders by.
pub fn check_order(plan: &LogicalPlan, ordered_by: fn(&LogicalPlan) -> Vec<Expr>) -> Result<()> {
    let mut has_doubts = false;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            has_doubts |=
                scan.projected_schema.fields().iter().any(|field| doubts(field).next().is_some());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let check = |node: &LogicalPlan| {
        let mut ordered = match node {
            LogicalPlan::Sort(sort) => keys(&sort.expr),
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                let order = keys(distinct.sort_expr.as_deref().unwrap_or_default());
                order.into_iter().filter(|key| !distinct.on_expr.contains(key)).collect()
            }
            _ => ordered_by(node),
        };
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                ordered.extend(ordered_in(part));
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        match ordered.iter().find_map(|expr| doubt_about(expr, &node.inputs(), &[])) {
            Some(doubt) => plan_err!(
                "{doubt}, in read_csv or read_json. As text it has another order than dates or numbers, \
                 so it is ordered only after a CAST, or with types or all_text set"
            ),
            None => Ok(TreeNodeRecursion::Continue),
        }
    };
    if has_doubts { plan.apply_with_subqueries(check).map(drop) } else { Ok(()) }
}

fn keys(order: &[SortExpr]) -> Vec<Expr> {
    order.iter().map(|key| key.expr.clone()).collect()
}

fn is_ordering(operator: Operator) -> bool {
    matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
}

/// The name and arguments of a call, and what it is told to order by.
fn call(expr: &Expr) -> Option<(&str, &[Expr], &[SortExpr])> {
    Some(match expr {
        Expr::ScalarFunction(call) => (call.name(), &call.args, &[]),
        Expr::AggregateFunction(call) => {
            (call.func.name(), &call.params.args, &call.params.order_by)
        }
        Expr::WindowFunction(call) => (call.fun.name(), &call.params.args, &call.params.order_by),
        _ => return None,
    })
}

fn ordered_in(expr: &Expr) -> Vec<Expr> {
    match (expr, call(expr)) {
        (Expr::BinaryExpr(BinaryExpr { left, op, right }), _) if is_ordering(*op) => {
            vec![*left.clone(), *right.clone()]
        }
        (Expr::Between(between), _) => {
            [&between.expr, &between.low, &between.high].map(|side| *side.clone()).into()
        }
        (Expr::SetComparison(comparison), _) if is_ordering(comparison.op) => {
            vec![*comparison.expr.clone()]
        }
        (_, Some((name, arguments, order))) => {
            [keys(order), if ORDERING.contains(&name) { arguments.to_vec() } else { Vec::new() }]
                .concat()
        }
        _ => Vec::new(),
    }
}

/// About the value at `path` within `expr`, which is over the rows of `inputs`.
fn doubt_about(expr: &Expr, inputs: &[&LogicalPlan], path: &[&str]) -> Option<String> {
    let about = |part: &Expr| doubt_about(part, inputs, path);
    match (expr, call(expr)) {
        (Expr::Alias(alias), _) => about(&alias.expr),
        (Expr::Column(column), _) => inputs
            .iter()
            .find_map(|input| doubt_at(input, input.schema().maybe_index_of_column(column)?, path)),
        (Expr::Case(case), _) => case
            .when_then_expr
            .iter()
            .map(|(_, then)| then)
            .chain(&case.else_expr)
            .find_map(|part| about(part)),
        (_, Some(("get_field", [record, names @ ..], _))) => {
            let names = names.iter().map(|name| name.as_literal()?.try_as_str()?);
            doubt_about(
                record,
                inputs,
                &names.chain(path.iter().copied().map(Some)).collect::<Option<Vec<_>>>()?,
            )
        }
        (_, Some((name, arguments, _))) if PASSING.contains(&name) => {
            arguments.iter().find_map(about)
        }
        _ => None,
    }
}

/// A cast keeps a field's metadata, so a column is followed down to its table.
fn doubt_at(plan: &LogicalPlan, position: usize, path: &[&str]) -> Option<String> {
    let (inputs, (qualifier, field)) = (plan.inputs(), plan.schema().qualified_field(position));
    let computed = match plan {
        LogicalPlan::TableScan(_) => return field.metadata().get(&doubt_key(path)).cloned(),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => {
            return inputs.iter().find_map(|input| doubt_at(input, position, path));
        }
        LogicalPlan::Unnest(unnest) => {
            return doubt_at(&unnest.input, unnest.dependency_indices[position], path);
        }
        LogicalPlan::Projection(projection) => projection.expr.get(position),
        LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.select_expr.get(position),
        _ => None,
    };
    let named = || {
        plan.expressions()
            .into_iter()
            .find(|expr| qualifier.is_none() && expr.schema_name().to_string() == *field.name())
    };
    let expr =
        computed.cloned().or_else(named).unwrap_or_else(|| Column::from((qualifier, field)).into());
    doubt_about(&expr, &inputs, path)
}
