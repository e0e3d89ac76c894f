//! DataFusion plans `coalesce(a, b)` as `CASE WHEN a IS NOT NULL THEN a ELSE b END`, so each level
//! of nesting doubles the plan.

use datafusion::common::config::ConfigOptions;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions::core::coalesce::CoalesceFunc;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions::core::nvl::NVLFunc;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

/// How many copies of one part of an expression the plan may hold.
const MAX_COPIES: u32 = 1 << 10;

/// Joins directly nested calls into one, and refuses other nesting that is too deep. It runs after
/// type coercion, which leaves a cast between calls whose types differ.
#[derive(Debug)]
pub struct FlattenCoalesce;

impl AnalyzerRule for FlattenCoalesce {
    fn name(&self) -> &str {
        "fu_flatten_coalesce"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let flatten = |node: LogicalPlan| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                if copies(&expr) <= 2 {
                    return Ok(Transformed::no(expr));
                }
                let name = names.save(&expr);
                let flat = expr.transform_up(flattened)?;
                if copies(&flat.data) > MAX_COPIES {
                    return plan_err!(
                        "coalesce, nvl and BETWEEN may lie {} deep in each other's first \
                         arguments, since each level doubles the plan; compute the inner ones in \
                         a WITH step",
                        MAX_COPIES.ilog2()
                    );
                }
                Ok(flat.update_data(|expr| name.restore(expr)))
            })
        };
        plan.transform_up_with_subqueries(flatten).data()
    }
}

fn choices(expr: &Expr) -> Option<&[Expr]> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let function = call.func.inner();
    (function.is::<CoalesceFunc>() || function.is::<NVLFunc>()).then_some(&call.args)
}

fn flattened(expr: Expr) -> Result<Transformed<Expr>> {
    Ok(match choices(&expr).filter(|all| all.iter().any(|choice| choices(choice).is_some())) {
        Some(all) => {
            let inner =
                all.iter().flat_map(|one| choices(one).unwrap_or(std::slice::from_ref(one)));
            Transformed::yes(coalesce(inner.cloned().collect()))
        }
        None => Transformed::no(expr),
    })
}

fn copies(expr: &Expr) -> u32 {
    let doubled = match expr {
        Expr::Between(_) => 1,
        _ => choices(expr).map_or(0, |all| all.len().saturating_sub(1)),
    };
    let (mut most, mut index) = (1, 0);
    let _ = expr.apply_children(|child| {
        most = most.max(copies(child).saturating_mul(if index < doubled { 2 } else { 1 }));
        index += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    most
}
