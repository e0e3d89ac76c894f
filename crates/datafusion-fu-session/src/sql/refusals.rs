//! Statements that DataFusion would accept, and then do nothing that was meant, or abort.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{self, LogicalPlan, SetVariable};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ObjectName};
use datafusion_fu_files::looks_like_path;

/// Settings by which memory is allocated up front, outside the pool.
const MAXIMA: [(&str, u64); 3] = [
    ("datafusion.execution.batch_size", 1 << 20),
    ("datafusion.execution.target_partitions", 4096),
    ("datafusion.execution.planning_concurrency", 4096),
];

/// Before planning, which would open each name that is a path. `is_table` knows the created ones.
pub fn check_names(statement: &Statement, is_table: &dyn Fn(&str) -> bool) -> Result<()> {
    let statement = match statement {
        Statement::CreateExternalTable(table) => return check_new_name(&table.name),
        Statement::Statement(statement) => statement.as_ref(),
        _ => return Ok(()),
    };
    match statement {
        ast::Statement::CreateTable(table) => check_new_name(&table.name),
        ast::Statement::CreateView(view) => check_new_name(&view.name),
        ast::Statement::Query(query) => {
            match query.body.as_select().and_then(|s| s.into.as_ref()) {
                Some(into) => check_new_name(&into.name),
                None => Ok(()),
            }
        }
        ast::Statement::Update(update) => check_assignments(update),
        ast::Statement::Drop { names, .. } => {
            match names.iter().filter_map(path_in).find(|path| !is_table(path)) {
                Some(path) => plan_err!(
                    "'{path}' is a path, and DROP deletes no file; delete it yourself, or replace it with COPY"
                ),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

pub fn check_setting(plan: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Statement(logical_expr::Statement::SetVariable(SetVariable {
        variable,
        value,
    })) = plan
    else {
        return Ok(());
    };
    match MAXIMA.iter().find(|(name, _)| name == variable) {
        Some((name, most)) if value.parse::<u128>().is_ok_and(|n| n > u128::from(*most)) => {
            plan_err!("{name} may be at most {most}, got {value}; set a lower one")
        }
        _ => Ok(()),
    }
}

/// DataFusion looks only at the last part of each name, and keeps the last value.
fn check_assignments(update: &ast::Update) -> Result<()> {
    let word = |name: &ast::Ident| {
        if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
    };
    let ast::TableFactor::Table { name, alias, .. } = &update.table.relation else { return Ok(()) };
    let table =
        alias.as_ref().map(|alias| &alias.name).or_else(|| name.0.last()?.as_ident()).map(word);
    let mut seen = std::collections::HashSet::new();
    for ast::Assignment { target, .. } in &update.assignments {
        let ast::AssignmentTarget::ColumnName(column) = target else { continue };
        let mut parts = column.0.iter().rev().filter_map(|part| part.as_ident().map(word));
        if !seen.insert(parts.next()) || parts.next().is_some_and(|owner| Some(owner) != table) {
            return plan_err!(
                "UPDATE sets each column of {name} at most once, got {column}; correct the SET list"
            );
        }
    }
    Ok(())
}

fn path_in(name: &ObjectName) -> Option<&str> {
    let last = name.0.last()?.as_ident()?;
    (last.quote_style == Some('\'') || looks_like_path(&last.value)).then_some(&last.value)
}

fn check_new_name(name: &ObjectName) -> Result<()> {
    match path_in(name) {
        Some(path) => plan_err!(
            "'{path}' is a path, and CREATE writes no file; use COPY (SELECT ...) TO '{path}', or \
             give the table a plain name"
        ),
        None => Ok(()),
    }
}
