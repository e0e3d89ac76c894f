//! Columns are taken to be unique where they are not, and `DISTINCT`, later sort keys and a window's
//! peers are then left out. A `PRIMARY KEY` or `UNIQUE` is trusted though nothing enforces it.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    self, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::walk::{Syntax, opaque, project};
use crate::planner::rule::Rewritten;

/// The planner would choose a default frame by those keys, so it is written out.
pub(super) fn with_frame(window: &mut WindowSpec) {
    if !window.order_by.is_empty() && window.window_name.is_none() {
        let (start_bound, end_bound) =
            (WindowFrameBound::Preceding(None), Some(WindowFrameBound::CurrentRow));
        window.window_frame.get_or_insert(WindowFrame {
            units: WindowFrameUnits::Range,
            start_bound,
            end_bound,
        });
    }
}

pub(super) const SYNTAX: Syntax = Syntax::Expr(|expr| {
    if let ast::Expr::Function(ast::Function {
        over: Some(WindowType::WindowSpec(window)), ..
    }) = expr
    {
        with_frame(window);
    }
    Ok(())
});

pub(super) fn forgotten(node: LogicalPlan) -> Rewritten {
    match node {
        _ if node.schema().functional_dependencies().is_empty() => Ok(Transformed::no(node)),
        LogicalPlan::TableScan(_) => without_keys(node).map(Transformed::yes),
        _ => Ok(Transformed::no(node)),
    }
}

fn without_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let known = plan.schema().functional_dependencies();
    let columns = plan.schema().columns().into_iter().enumerate().map(|(position, column)| {
        match known.iter().any(|key| key.source_indices.contains(&position)) {
            true => opaque()
                .call(vec![column.clone().into()])
                .alias_qualified(column.relation, column.name),
            false => Expr::from(column),
        }
    });
    let columns = columns.collect();
    project(plan, columns)
}
