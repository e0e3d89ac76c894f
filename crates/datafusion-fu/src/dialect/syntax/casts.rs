//! DataFusion names `x::DOUBLE` as it names `x`, so `sum(x)` and `sum(x::DOUBLE)` cannot stand in one
//! query. Where that happens, the cast goes into `fu_cast(cast, 'DOUBLE')`, whose name shows the type.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, Query, SelectItem, SetExpr, Visit};

use crate::corrections::walk::taken;
use crate::dialect::nodes::{call, change_parts, is_over_rows, text};
use crate::planner::syntax::visit_expressions;

fn each(node: &impl Visit, mut see: impl FnMut(&Expr)) {
    let _: ControlFlow<()> = visit_expressions(node, |part| {
        see(part);
        ControlFlow::Continue(())
    });
}

/// `expr` with no parentheses, and with no casts unless it `shows_casts`.
fn spelling(expr: &Expr, shows_casts: bool) -> String {
    let mut expr = expr.clone();
    change_parts(&mut expr, |part| match part {
        Expr::Cast { .. } | Expr::AtTimeZone { .. } if shows_casts => {}
        Expr::Cast { expr: inner, .. }
        | Expr::AtTimeZone { timestamp: inner, .. }
        | Expr::Nested(inner) => *part = taken(inner),
        Expr::CompoundIdentifier(names) => *part = Expr::Identifier(names[names.len() - 1].clone()),
        _ => {}
    });
    expr.to_string().to_lowercase()
}

/// What `expr` casts to, if it is a cast.
fn target(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Cast { data_type, kind, .. } => Some(format!("{kind:?} {data_type}")),
        Expr::AtTimeZone { time_zone, .. } => Some(time_zone.to_string()),
        _ => None,
    }
}

pub(super) fn tell_apart(query: &mut Query, state: &SessionState) {
    let SetExpr::Select(select) = query.body.as_mut() else { return };
    // The expressions that become columns of an aggregation or a window.
    let mut columns = Vec::new();
    let mut note = |part: &Expr| columns.extend(is_over_rows(part, state).then(|| part.clone()));
    each(&select.projection, &mut note);
    each(&select.having, &mut note);
    each(&select.qualify, &mut note);
    each(&query.order_by, &mut note);
    if !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty()) {
        let items = select.projection.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        columns.extend(items.cloned());
        if let GroupByExpr::Expressions(keys, _) = &select.group_by {
            columns.extend(keys.iter().cloned());
        }
    }
    let mut by_name = HashMap::<_, HashMap<_, _>>::new();
    for column in &columns {
        by_name.entry(spelling(column, false)).or_default().insert(spelling(column, true), column);
    }
    let mut casts = HashSet::new();
    for column in by_name.values().filter(|alike| alike.len() > 1).flat_map(HashMap::values) {
        each(*column, |part| casts.extend(target(part).map(|_| spelling(part, true))));
    }
    if casts.is_empty() {
        return;
    }
    let mut mark = |part: &mut Expr| {
        if let Some(name) = target(part)
            && casts.contains(&spelling(part, true))
        {
            *part = call("fu_cast", [taken(part), text(name)]);
        }
    };
    change_parts(&mut select.projection, &mut mark);
    change_parts(&mut select.group_by, &mut mark);
    change_parts(&mut select.having, &mut mark);
    change_parts(&mut select.qualify, &mut mark);
    change_parts(&mut query.order_by, &mut mark);
}
