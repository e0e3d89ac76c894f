//! A session's default schema: its own tables, then named paths, then any path.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{TableReference, exec_err, plan_err};
use datafusion::datasource::TableType;
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;

use super::call;
use super::external::{FILE_TYPES, Factory};
use super::overlay::replace_schema;
use super::path::FileTable;
use super::resolver::Resolver;
use crate::names::by_extension;
use crate::options::Request;

/// A schema in which a name that looks like a path is the table of the files there.
#[derive(Debug)]
pub struct FileSchema {
    created: Arc<dyn SchemaProvider>,
    /// Names and paths. They are resolved at each use, so that they follow the files.
    named: Mutex<Vec<(String, String)>>,
    resolver: Arc<Resolver>,
    /// By table name, as they were when it was last opened.
    columns: Mutex<HashMap<String, Fields>>,
}

/// What a table's name stands for.
#[derive(Debug, Clone)]
pub enum NamedTable {
    /// A file, glob or folder.
    Path(String),
    /// Any other table.
    Provider(Arc<dyn TableProvider>),
}

/// Whether a name in FROM is a path. A plain word is not, even if a folder has that name.
pub fn looks_like_path(name: &str) -> bool {
    name.contains(['/', '\\', '*', '?'])
        || by_extension(name.as_ref()).is_some()
        || name == "-"
        || call::is_call(name)
        || (name.contains('.') && std::path::Path::new(name).exists())
}

/// SQL lower-cases an unquoted name, and `--table Events=...` should be found all the same.
fn is_called(given: &str, name: &str) -> bool {
    given == name || given.to_lowercase() == name
}

fn check_names_differ<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => plan_err!("the table {name} is given twice; one glob can read many files"),
        None => Ok(()),
    }
}

impl FileSchema {
    /// Puts one in place of the default schema of `ctx`, whose tables stay, and has its external tables
    /// read in the same way. Each of `named` is a
    /// table's name and its path. Whoever can then run SQL can read whatever the process can.
    pub fn register(ctx: &SessionContext, named: &[(String, String)]) -> Result<()> {
        check_names_differ(named.iter().map(|(name, _)| name))?;
        let names = ctx.state().config_options().catalog.clone();
        let catalog = ctx.catalog(&names.default_catalog);
        let Some((catalog, created)) =
            catalog.and_then(|all| Some((Arc::clone(&all), all.schema(&names.default_schema)?)))
        else {
            return plan_err!(
                "paths need a default schema, and the session has no {}; create it",
                names.default_schema
            );
        };
        let resolver = Resolver::new(ctx);
        for (file_type, format) in FILE_TYPES {
            if let Some(factory) = ctx.state_ref().write().table_factories_mut().get_mut(file_type)
            {
                *factory = Arc::new(Factory {
                    resolver: Arc::clone(&resolver),
                    format,
                    default: Arc::clone(factory),
                });
            }
        }
        let schema = Self {
            created,
            named: Mutex::new(named.to_vec()),
            resolver,
            columns: Mutex::default(),
        };
        catalog.register_schema(&names.default_schema, Arc::new(schema)).map(drop)
    }

    /// Gives `state` these tables, which hide any of the same names. Its session does not see them,
    /// nor any table that `state` creates afterwards.
    pub async fn add_to_state(
        state: &mut SessionState,
        tables: Vec<(String, NamedTable)>,
    ) -> Result<()> {
        let default = TableReference::bare("");
        let outer = state.schema_for_ref(default.clone())?;
        let Some(outer) = outer.downcast_ref::<Self>() else {
            return plan_err!("the default schema was changed, and has no paths; RESET it");
        };
        check_names_differ(tables.iter().map(|(name, _)| name))?;
        let is_hidden = |name: &str| tables.iter().any(|(given, _)| is_called(given, name));
        let (created, mut named) = (MemorySchemaProvider::new(), outer.named.lock().clone());
        named.retain(|(name, _)| !is_hidden(&name.to_lowercase()));
        for name in outer.created.table_names().into_iter().filter(|name| !is_hidden(name)) {
            if let Some(table) = outer.created.table(&name).await? {
                created.register_table(name, table)?;
            }
        }
        for (name, table) in tables {
            match table {
                NamedTable::Path(path) => named.push((name, path)),
                NamedTable::Provider(table) => {
                    for name in BTreeSet::from([name.to_lowercase(), name]) {
                        created.register_table(name, Arc::clone(&table))?;
                    }
                }
            }
        }
        let schema = Self {
            created: Arc::new(created),
            named: Mutex::new(named),
            resolver: Arc::clone(&outer.resolver),
            columns: Mutex::default(),
        };
        replace_schema(state, &default, Arc::new(schema))
    }

    /// The path that the table `name` stands for or is, in a session that has paths.
    pub fn path_in(state: &SessionState, name: &TableReference) -> Option<String> {
        state.schema_for_ref(name.clone()).ok()?.downcast_ref::<Self>()?.location(name.table())
    }

    pub(crate) fn last_columns(&self, name: &str) -> Option<Fields> {
        self.columns.lock().get(name).cloned()
    }

    pub(crate) fn location(&self, name: &str) -> Option<String> {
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
        let request = match self.location(name) {
            Some(call) if call::is_call(&call) => call::request(&call, &self.resolver.state()?)?,
            Some(path) => Request::of_path(&path),
            None => return self.created.table(name).await,
        };
        self.columns.lock().remove(name);
        let table = FileTable::open(&self.resolver, request).await?;
        self.columns.lock().insert(name.to_owned(), table.schema().fields().clone());
        Ok(Some(Arc::new(table)))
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
