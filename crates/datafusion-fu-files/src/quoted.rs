//! Quoted names in SQL that are paths.

use std::ops::ControlFlow;

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{ObjectName, ObjectNamePart, Query, visit_relations_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

use crate::table::{FileSchema, looks_like_path};

/// Rewrites `FROM 'events'` as `FROM './events'`. The catalog sees no quotes, and must not take
/// every unknown word for a file. In a session without a [`FileSchema`], nothing changes.
pub fn mark_paths(state: &SessionState, statement: &mut Statement) {
    let schema = state.schema_for_ref(TableReference::bare("")).ok();
    let Some(schema) = schema.filter(|schema| schema.is::<FileSchema>()) else { return };
    let mark = |name: &mut ObjectName| {
        if let [ObjectNamePart::Identifier(ident)] = name.0.as_mut_slice()
            && ident.quote_style == Some('\'')
            && !looks_like_path(&ident.value)
            && !schema.table_exist(&ident.value)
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
        Statement::Explain(explain) => return mark_paths(state, &mut explain.statement),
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
