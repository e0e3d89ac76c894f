//! What a plan compares its placeholders with.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

/// By placeholder, in lower case.
pub(super) type Types = HashMap<String, Vec<DataType>>;

/// Whether a function brings all its arguments to one type, as a comparison does.
pub(super) fn compares(function: &str) -> bool {
    let all = ["coalesce", "nullif", "ifnull", "nvl", "greatest", "least"];
    all.iter().any(|name| name.eq_ignore_ascii_case(function))
}

pub(super) fn types(plan: &LogicalPlan) -> Result<Types> {
    let mut types = Types::new();
    plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mut note = |part: &Expr| {
            // The planner infers a type in some comparisons, among them those with a subquery.
            let sides = if let Expr::Placeholder(_) = part { vec![part] } else { sides(part) };
            for side in &sides {
                if let Expr::Placeholder(placeholder) = side {
                    let known = sides.iter().filter_map(|side| side.get_type(&schema).ok());
                    let own = types.entry(placeholder.id.to_lowercase()).or_default();
                    own.extend(known.filter(|data_type| !data_type.is_null()));
                }
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(&mut note))
    })?;
    Ok(types)
}

fn sides(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::BinaryExpr(binary) => vec![&binary.left, &binary.right],
        Expr::Between(between) => vec![&between.expr, &between.low, &between.high],
        Expr::InList(test) => test.list.iter().chain([test.expr.as_ref()]).collect(),
        Expr::ScalarFunction(call) if compares(call.name()) => call.args.iter().collect(),
        Expr::Case(case) => {
            let values = case.when_then_expr.iter().map(|(value, _)| value);
            case.expr.iter().chain(values).map(Box::as_ref).collect()
        }
        _ => Vec::new(),
    }
}
