//! The tables and parameters of one call.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion_fu_files::{NamedTable, Parameters, looks_like_path};
use datafusion_fu_session::Session;
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::import::Table;
use crate::query::{Query, as_view};
use crate::syntax::Node;

/// `Scope` of `_tables.py`.
#[derive(Debug, FromPyObject)]
pub struct Scope {
    tables: Vec<(String, Source)>,
    parameters: Vec<(String, Node)>,
}

#[derive(Debug, FromPyObject)]
enum Source {
    /// A table of the session, or else a path.
    Text(String),
    Table(Py<Table>),
    Query(Py<Query>),
}

impl Scope {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(|(name, _)| name.as_str())
    }

    pub async fn session(&self, engine: &Engine) -> Result<Session> {
        let (session, mut tables) = (&engine.session, Vec::new());
        for (name, source) in &self.tables {
            let table = match source {
                Source::Text(text) => match created(session, text).await? {
                    Some(table) => NamedTable::Provider(table),
                    None => NamedTable::Path(text.clone()),
                },
                Source::Table(table) => NamedTable::Provider(table.get().provider()),
                Source::Query(query) => {
                    engine.borrow_from(&query.get().engine);
                    as_view(query.get().frame())
                }
            };
            tables.push((name.clone(), table));
        }
        let mut parameters = Parameters::default();
        for (name, value) in &self.parameters {
            if !Parameters::is_name(name) {
                let rule = "a parameter's name is a word with no $";
                return Err(Error::query(format!("params: {rule}, got {name:?}; rename it")));
            }
            parameters.insert_typed(name, value.to_sql(session)?, value.text.clone());
        }
        Ok(session.scoped(tables, parameters).await?)
    }
}

async fn created(session: &Session, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    for table in [name, &name.to_lowercase()].map(TableReference::bare) {
        if !looks_like_path(name) && session.context().table_exist(table.clone())? {
            return Ok(Some(session.context().table_provider(table).await?));
        }
    }
    Ok(None)
}
