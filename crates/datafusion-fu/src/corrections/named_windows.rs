//! `OVER (w ORDER BY x)` loses all that the window `w` says, and a named window is unknown outside
//! the select list. So each is written out where it is used.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, Query, SetExpr, VisitMut, WindowSpec,
    WindowType,
};

use super::walk::Syntax;
use crate::planner::syntax::visit_expressions_mut;

pub(super) const SYNTAX: Syntax = Syntax::Query(|Query { body, order_by, .. }| {
    if let SetExpr::Select(select) = body.as_ref() {
        write_out(order_by, &select.named_window)?;
    }
    in_body(body)
});

#[recursive::recursive]
fn in_body(body: &mut SetExpr) -> Result<()> {
    match body {
        SetExpr::SetOperation { left, right, .. } => in_body(left).and_then(|()| in_body(right)),
        SetExpr::Select(select) => {
            write_out(&mut select.projection, &select.named_window)?;
            write_out(&mut select.qualify, &select.named_window)
        }
        _ => Ok(()),
    }
}

/// Subqueries have had theirs written out already.
fn write_out(node: &mut impl VisitMut, windows: &[NamedWindowDefinition]) -> Result<()> {
    let outcome = visit_expressions_mut(node, |expr| {
        let Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
        let whole = match &call.over {
            Some(WindowType::NamedWindow(name)) => named(name, windows, 0),
            Some(WindowType::WindowSpec(own)) if own.window_name.is_some() => {
                extended(own, windows, 0)
            }
            _ => return ControlFlow::Continue(()),
        };
        let mut whole =
            whole.map_or_else(ControlFlow::<DataFusionError, _>::Break, ControlFlow::Continue)?;
        super::false_keys::with_frame(&mut whole);
        call.over = Some(WindowType::WindowSpec(whole));
        ControlFlow::Continue(())
    });
    outcome.break_value().map_or(Ok(()), Err)
}

fn named(name: &Ident, windows: &[NamedWindowDefinition], depth: usize) -> Result<WindowSpec> {
    let word = |name: &Ident| {
        if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
    };
    match windows.iter().find(|own| word(&own.0) == word(name)).map(|own| &own.1) {
        None => plan_err!("The window {name} is not defined; add WINDOW {name} AS (...)"),
        Some(_) if depth > windows.len() => {
            plan_err!("the window {name} is defined by itself; write it out")
        }
        Some(NamedWindowExpr::NamedWindow(other)) => named(other, windows, depth + 1),
        Some(NamedWindowExpr::WindowSpec(own)) => extended(own, windows, depth + 1),
    }
}

fn extended(
    own: &WindowSpec,
    windows: &[NamedWindowDefinition],
    depth: usize,
) -> Result<WindowSpec> {
    let Some(name) = &own.window_name else { return Ok(own.clone()) };
    let mut whole = named(name, windows, depth)?;
    let is_set_twice = !own.partition_by.is_empty()
        || (!own.order_by.is_empty() && !whole.order_by.is_empty())
        || (own.window_frame.is_some() && whole.window_frame.is_some());
    if is_set_twice {
        return plan_err!(
            "a window that extends {name} can only add an ORDER BY or a frame that it lacks, got ({own}); write it out"
        );
    }
    whole.order_by.extend(own.order_by.iter().cloned());
    whole.window_frame = whole.window_frame.or_else(|| own.window_frame.clone());
    Ok(whole)
}
