//! Quoted names in SQL that are paths, and calls that read paths.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArguments, Ident, ObjectName, ObjectNamePart, Query, SetExpr,
    TableAlias, TableFactor, Value, VisitMut, VisitorMut, visit_expressions_mut,
    visit_relations_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

use crate::table::{FileSchema, call, looks_like_path};

/// Rewrites `FROM 'events'` as `FROM './events'`. The catalog sees no quotes, and must not take
/// every unknown word for a file. A call of `read_csv` or its kin becomes a table too. In a session without a [`FileSchema`], nothing changes.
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
        Statement::Statement(statement) => {
            let ControlFlow::Continue(()) = statement.visit(&mut Calls(state));
            visit_relations_mut(statement, mark)
        }
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Relation(name) => mark(name),
            CopyToSource::Query(query) => {
                let ControlFlow::Continue(()) = query.visit(&mut Calls(state));
                visit_relations_mut(query, mark)
            }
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

pub(super) fn alias(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

struct Calls<'a>(&'a SessionState);

impl Calls<'_> {
    /// The table that stands for a call, unless the host has a function of that name.
    fn table(&self, function: &ObjectName, arguments: &[FunctionArg]) -> Option<ObjectName> {
        let function = function.to_string().to_lowercase();
        if !call::is_reader(&function) || self.0.table_functions().contains_key(&function) {
            return None;
        }
        let mut arguments = arguments.to_vec();
        // The parser's own printing takes some quotes in a text to be escaped already.
        let _: ControlFlow<()> = visit_expressions_mut(&mut arguments, |expr| {
            if let Expr::Value(own) = expr
                && let Some(text) = own.value.clone().into_string()
            {
                own.value = Value::Placeholder(format!("'{}'", text.replace('\'', "''")));
            }
            ControlFlow::Continue(())
        });
        let arguments: Vec<_> = arguments.iter().map(FunctionArg::to_string).collect();
        Some(vec![Ident::with_quote('\'', format!("{function}({})", arguments.join(", ")))].into())
    }
}

impl VisitorMut for Calls<'_> {
    type Break = Infallible;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, alias: own, args, .. } = factor
            && let Some(table) = args.as_ref().and_then(|call| self.table(name, &call.args))
        {
            own.get_or_insert_with(|| alias(Ident::new(name.to_string())));
            (*name, *args) = (table, None);
        }
        ControlFlow::Continue(())
    }

    /// As a table function's argument.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Function(call) = expr
            && let FunctionArguments::List(list) = &call.args
            && let Some(table) = self.table(&call.name, &list.args)
            && let Ok(mut query) = select_all(&table)
        {
            if let SetExpr::Select(select) = query.body.as_mut()
                && let TableFactor::Table { alias: own, .. } = &mut select.from[0].relation
            {
                *own = Some(alias(Ident::new(call.name.to_string())));
            }
            *expr = Expr::Subquery(query);
        }
        ControlFlow::Continue(())
    }
}
