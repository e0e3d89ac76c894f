//! From text to parsed statements.

pub mod limits;
mod nesting;
pub mod refusals;
mod split;

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{ObjectName, ObjectNamePart, Query, visit_relations_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion_fu_files::looks_like_path;
pub use nesting::FlattenCoalesce;
pub use split::{Piece, Splitter};

/// Parses one statement that starts on `line` of its script.
pub fn parse(state: &SessionState, sql: &str, line: usize) -> Result<Statement> {
    let dialect = &state.config_options().sql_parser.dialect;
    state.sql_to_statement(sql, dialect).or_else(|error| match error.find_root() {
        // Again, so that the message counts lines as the script does.
        DataFusionError::SQL(..) => state.sql_to_statement(&("\n".repeat(line - 1) + sql), dialect),
        _ => Err(error),
    })
}

/// Rewrites `FROM 'events'` as `FROM './events'`. The catalog sees no quotes, and must not take
/// every unknown word for a file.
pub fn mark_paths(statement: &mut Statement, is_table: &dyn Fn(&str) -> bool) {
    let mark = |name: &mut ObjectName| {
        if let [ObjectNamePart::Identifier(ident)] = name.0.as_mut_slice()
            && ident.quote_style == Some('\'')
            && !looks_like_path(&ident.value)
            && !is_table(&ident.value)
        {
            ident.value.insert_str(0, "./");
        }
        ControlFlow::<()>::Continue(())
    };
    if let Statement::CopyTo(copy) = statement
        && let CopyToSource::Relation(name) = &copy.source
        && let Ok(query) = select_all(name)
    {
        // The planner would split the name of `COPY 'a.csv' ... PARTITIONED BY` at its dot.
        copy.source = CopyToSource::Query(query);
    }
    let _: ControlFlow<()> = match statement {
        Statement::Statement(statement) => visit_relations_mut(statement, mark),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Relation(name) => mark(name),
            CopyToSource::Query(query) => visit_relations_mut(query, mark),
        },
        Statement::Explain(explain) => return mark_paths(&mut explain.statement, is_table),
        Statement::CreateExternalTable(_) | Statement::Reset(_) => return,
    };
}

fn select_all(table: &ObjectName) -> Result<Box<Query>, ParserError> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t")?.parse_query()?;
    let _: ControlFlow<()> = visit_relations_mut(&mut query, |name| {
        name.clone_from(table);
        ControlFlow::Continue(())
    });
    Ok(query)
}
