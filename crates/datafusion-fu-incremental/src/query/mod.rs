//! From SQL to a plan over the sources, cut at its lowest aggregations.

mod dimensions;
pub(crate) mod fingerprint;
mod overlay;
mod partial;
mod rules;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, TableScan, cast, ident,
};
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::eliminate_duplicated_expr::EliminateDuplicatedExpr;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion_fu_files::Parameters;

pub(crate) use partial::PartialAggregate;
pub(crate) use rules::is_same;

use crate::source::{Source, SourceTable};

fn parse(sql: &str, state: &SessionState) -> Result<Statement> {
    let statement = datafusion_fu::dialect::parse(state, sql.trim_start_matches('\u{feff}'))?;
    if !matches!(&statement, Statement::Statement(s) if matches!(**s, ast::Statement::Query(_))) {
        return plan_err!("incremental: takes a query, got another statement; pass its SELECT");
    }
    Ok(statement)
}

/// Gives every table a name that the catalog knows.
fn name_tables(statement: &mut Statement, state: &SessionState) {
    datafusion_fu::expand_table_arguments(statement);
    datafusion_fu_files::mark_paths(state, statement);
}

/// The tables that the query names.
pub(crate) fn tables(sql: &str, state: &SessionState) -> Result<Vec<TableReference>> {
    let mut statement = parse(sql, state)?;
    Parameters::of(state.config()).bind_as_spelled(&mut statement)?;
    name_tables(&mut statement, state);
    state.resolve_table_references(&statement)
}

pub(crate) fn is_same_table(a: &TableReference, b: &TableReference, state: &SessionState) -> bool {
    let defaults = &state.config_options().catalog;
    let full = |name: &TableReference| {
        name.clone().resolve(&defaults.default_catalog, &defaults.default_schema)
    };
    full(a) == full(b)
}

/// The query as written, with `tables` for its sources.
pub(crate) async fn plan(
    sql: &str,
    sources: &[Source],
    tables: &[SourceTable],
    state: &SessionState,
) -> Result<LogicalPlan> {
    let draft = |statement| plan_statement(statement, sources, tables, state);
    let statement = Parameters::of(state.config()).bind(parse(sql, state)?, draft).await?;
    let plan = plan_statement(statement, sources, tables, state).await?;
    datafusion_fu_files::check_order(&plan, datafusion_fu::ordered_by)?;
    if matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_)) {
        return plan_err!("incremental: takes a query that writes nothing; pass its SELECT alone");
    }
    // A view holds the table that it was made with.
    let plan = plan.transform_up_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = &node
            && SourceTable::under(scan).is_none()
            && let Some(index) =
                sources.iter().position(|s| is_same_table(&s.name, &scan.table_name, state))
        {
            return in_place_of(scan, &tables[index]).map(Transformed::yes);
        }
        Ok(Transformed::no(node))
    })?;
    for (index, source) in sources.iter().enumerate() {
        if !scanned(&plan.data).iter().any(|(_, table)| table.index == index) {
            let name = &source.name;
            return plan_err!("incremental: the query does not read its source {name}; check it");
        }
    }
    Ok(plan.data)
}

async fn plan_statement(
    mut statement: Statement,
    sources: &[Source],
    tables: &[SourceTable],
    state: &SessionState,
) -> Result<LogicalPlan> {
    let mut state = state.clone();
    name_tables(&mut statement, &state);
    datafusion_fu::dialect::prepare(&mut state, &mut statement)?;
    for (source, table) in sources.iter().zip(tables) {
        overlay::put(&mut state, &source.name, Arc::new(table.clone()))?;
    }
    datafusion_fu_files::plan_in_any_case(&state, statement).await
}

fn in_place_of(scan: &TableScan, table: &SourceTable) -> Result<LogicalPlan> {
    let columns = scan.projected_schema.iter().map(|(qualifier, field)| {
        let column = match table.schema.table_schema().fields().find(field.name()) {
            Some((_, own)) if own.data_type() == field.data_type() => ident(field.name()),
            Some(_) => cast(ident(field.name()), field.data_type().clone()),
            None => cast(Expr::default(), field.data_type().clone()),
        };
        column.alias_qualified(qualifier.cloned(), field.name())
    });
    let source = provider_as_source(Arc::new(table.clone()));
    LogicalPlanBuilder::scan("source", source, None)?.project(columns)?.build()
}

/// Each scan of a source in `plan`, subqueries included.
pub(crate) fn scanned(plan: &LogicalPlan) -> Vec<(TableScan, SourceTable)> {
    let mut found = Vec::new();
    let visit = |node: &LogicalPlan| {
        if let LogicalPlan::TableScan(scan) = node {
            found.extend(SourceTable::under(scan).map(|table| (scan.clone(), table)));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // The visit cannot fail.
    plan.apply_with_subqueries(visit).ok();
    found
}

pub(crate) fn reads_source(plan: &LogicalPlan) -> bool {
    !scanned(plan).is_empty()
}

/// `plan` reading the files of `tables`.
pub(crate) fn over(plan: &LogicalPlan, tables: &[SourceTable]) -> Result<LogicalPlan> {
    let swap = |node| match node {
        LogicalPlan::TableScan(mut scan) => {
            if let Some(old) = SourceTable::under(&scan) {
                scan.source = provider_as_source(Arc::new(tables[old.index].clone()));
            }
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        node => Ok(Transformed::no(node)),
    };
    Ok(plan.clone().transform_up_with_subqueries(swap)?.data)
}

/// A query whose every read of a source goes through one of `aggregates`.
#[derive(Debug)]
pub(crate) struct Split {
    pub plan: LogicalPlan,
    pub aggregates: Vec<Aggregate>,
}

/// Not the whole optimizer, which would fold `now()` and mix the halves of a split.
pub(crate) fn analyze(plan: &LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let rules = Optimizer::with_rules(vec![
        Arc::new(ReplaceDistinctWithAggregate::new()),
        Arc::new(EliminateDuplicatedExpr::new()),
        // Some aggregates take DISTINCT only by this rule.
        Arc::new(SingleDistinctToGroupBy::new()),
    ]);
    let plan =
        state.analyzer().execute_and_check(plan.clone(), state.config_options(), |_, _| ())?;
    rules.optimize(plan, state, |_, _| ())
}

/// Fails with the reason why the analyzed `plan` cannot be split.
pub(crate) fn split(plan: LogicalPlan) -> Result<Split, String> {
    rules::lowest_aggregates(&plan).map(|aggregates| Split { plan, aggregates })
}
