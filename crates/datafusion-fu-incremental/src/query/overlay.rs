//! A session's catalogs, with the sources in place of the tables of their names.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;
use datafusion_fu_files::replace_schema;

/// Changes only `state`: the catalogs, which the session shares, are copied.
pub(super) fn put(
    state: &mut SessionState,
    name: &TableReference,
    table: Arc<dyn TableProvider>,
) -> Result<()> {
    let defaults = &state.config_options().catalog;
    let full = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
    let rest = state.catalog_list().catalog(&full.catalog).and_then(|all| all.schema(&full.schema));
    replace_schema(state, name, Arc::new(Overlay { name: full.table, table, rest }))
}

#[derive(Debug)]
struct Overlay {
    name: Arc<str>,
    table: Arc<dyn TableProvider>,
    rest: Option<Arc<dyn SchemaProvider>>,
}

#[async_trait]
impl SchemaProvider for Overlay {
    fn table_names(&self) -> Vec<String> {
        let others = self.rest.iter().flat_map(|rest| rest.table_names());
        others.filter(|name| *name != *self.name).chain([self.name.to_string()]).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match &self.rest {
            _ if *name == *self.name => Ok(Some(Arc::clone(&self.table))),
            Some(rest) => rest.table(name).await,
            None => Ok(None),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        *name == *self.name || self.rest.as_ref().is_some_and(|rest| rest.table_exist(name))
    }
}
