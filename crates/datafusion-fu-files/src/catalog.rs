//! The session's default schema: its own tables, then those of `--table`, then paths.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{exec_err, plan_err};
use datafusion::datasource::TableType;
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;

use crate::names::by_extension;
use crate::resolver::Resolver;

/// A schema in which a name that looks like a path is the table of the files there.
#[derive(Debug)]
pub struct FileSchema {
    created: MemorySchemaProvider,
    /// Names and paths. They are resolved at each use, so that they follow the files.
    named: Mutex<Vec<(String, String)>>,
    resolver: Arc<Resolver>,
}

/// Whether a name in FROM is a path. A plain word is not, even if a folder has that name.
pub fn looks_like_path(name: &str) -> bool {
    name.contains(['/', '\\', '*', '?'])
        || by_extension(name.as_ref()).is_some()
        || (name.contains('.') && std::path::Path::new(name).exists())
}

/// SQL lower-cases an unquoted name, and `--table Events=...` should be found all the same.
fn is_called(given: &str, name: &str) -> bool {
    given == name || given.to_lowercase() == name
}

impl FileSchema {
    /// For the session `ctx`. Each of `named` is a table's name and its path.
    pub fn new(ctx: &SessionContext, named: &[(String, String)]) -> Result<Self> {
        for (index, (name, _)) in named.iter().enumerate() {
            if named[..index].iter().any(|(other, _)| is_called(other, &name.to_lowercase())) {
                return plan_err!("--table {name} is given twice; one glob can read many files");
            }
        }
        Ok(Self {
            created: MemorySchemaProvider::new(),
            named: Mutex::new(named.to_vec()),
            resolver: Resolver::new(ctx),
        })
    }

    /// The path that `name` stands for or is, unless it is a table that was created.
    pub fn location(&self, name: &str) -> Option<String> {
        let path = self.path_of(name).or_else(|| looks_like_path(name).then(|| name.to_owned()));
        path.filter(|_| !self.created.table_exist(name))
    }

    fn path_of(&self, name: &str) -> Option<String> {
        self.named
            .lock()
            .iter()
            .find(|(given, _)| is_called(given, name))
            .map(|(_, path)| path.clone())
    }
}

#[async_trait]
impl SchemaProvider for FileSchema {
    fn table_names(&self) -> Vec<String> {
        let mut names = self.created.table_names();
        names.extend(self.named.lock().iter().map(|(name, _)| name.clone()));
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.location(name) {
            Some(path) => self.resolver.table(&path).await.map(Some),
            None => self.created.table(name).await,
        }
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        match self.path_of(name) {
            Some(_) => Ok(Some(TableType::Base)),
            None => self.created.table_type(name).await,
        }
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.path_of(&name).is_some() {
            return exec_err!("the table {name} already exists");
        }
        self.created.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.path_of(name).is_none() {
            return self.created.deregister_table(name);
        }
        self.named.lock().retain(|(given, _)| !is_called(given, name));
        // Callers only ask whether there was a table.
        Ok(Some(Arc::new(EmptyTable::new(Arc::new(Schema::empty())))))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.created.table_exist(name) || self.path_of(name).is_some()
    }
}
