//! `ORDER BY ALL` sorts by each column in turn. DataFusion would ignore it after a `UNION`.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr as Planned, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, FunctionArg, FunctionArgExpr, OrderBy, OrderByExpr, OrderByKind, Query, Select,
    SelectItem, SetExpr, TableFactor, TableFunctionArgs, Value,
};

use crate::corrections::walk::template;
use crate::dialect::nodes::{derived, select_from, unnamed};

/// `fu_order_by_all((query ORDER BY ALL))` has the planner sort, which knows the columns.
const MARKER: &str = "fu_order_by_all";

pub(super) fn rewrite(query: &mut Query) -> Result<()> {
    let Some(OrderBy { kind, .. }) = &mut query.order_by else { return Ok(()) };
    let OrderByKind::All(options) = *kind else { return Ok(()) };
    let select = query.body.as_select();
    if let Some(Select { distinct: Some(Distinct::On(_)), projection, .. }) = select {
        // Here the order also chooses the rows, so it must stay in its place.
        let is_one =
            |item: &_| !matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        if !projection.iter().all(is_one) {
            return plan_err!("DISTINCT ON with * does not take ORDER BY ALL; name the columns");
        }
        let position = |at: usize| Expr::value(Value::Number(at.to_string(), false));
        let key = |at| OrderByExpr { expr: position(at), options, with_fill: None };
        *kind = OrderByKind::Expressions((1..=projection.len()).map(key).collect());
        return Ok(());
    }
    let mut rows = *template("SELECT 1")?.parse_query()?;
    std::mem::swap(&mut rows.body, &mut query.body);
    rows.order_by = query.order_by.take();
    let into = match rows.body.as_mut() {
        SetExpr::Select(select) => select.into.take(),
        _ => None,
    };
    let mut marker = template(MARKER)?.parse_table_factor()?;
    if let TableFactor::Table { args, .. } = &mut marker {
        let rows = vec![unnamed(Expr::Subquery(Box::new(rows)))];
        *args = Some(TableFunctionArgs { args: rows, settings: None });
    }
    query.body = select_from(marker, |select| select.into = into)?.body;
    Ok(())
}

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, args: Some(call), .. } = &relation
            && name.to_string() == MARKER
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Subquery(rows)))] =
                &call.args[..]
            && let Some(OrderBy { kind: OrderByKind::All(options), .. }) = rows.order_by
        {
            let rows = context.plan(derived(Query { order_by: None, ..Query::clone(rows) }))?;
            let is_ascending = options.asc.unwrap_or(true);
            let default = &context.context_provider().options().sql_parser.default_null_ordering;
            let default = datafusion::sql::planner::NullOrdering::from(default.as_str());
            let nulls_first = options.nulls_first.unwrap_or(default.nulls_first(is_ascending));
            let key = |column| Planned::Column(column).sort(is_ascending, nulls_first);
            let keys: Vec<_> = rows.schema().columns().into_iter().map(key).collect();
            let sorted = LogicalPlanBuilder::new(rows).sort(keys)?.build()?;
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(sorted, None))));
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}
