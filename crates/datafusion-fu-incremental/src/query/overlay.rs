//! A session's catalogs, with the sources in place of the tables of their names.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    SchemaProvider, TableProvider,
};
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

/// Changes only `state`: the catalogs, which the session shares, are copied.
pub(super) fn put(
    state: &mut SessionState,
    name: &TableReference,
    table: Arc<dyn TableProvider>,
) -> Result<()> {
    let defaults = &state.config_options().catalog;
    let name = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
    let (catalogs, schemas) = (MemoryCatalogProviderList::new(), MemoryCatalogProvider::new());
    for other in state.catalog_list().catalog_names() {
        if let Some(catalog) = state.catalog_list().catalog(&other) {
            catalogs.register_catalog(other, catalog);
        }
    }
    if let Some(catalog) = catalogs.catalog(&name.catalog) {
        for other in catalog.schema_names() {
            if let Some(schema) = catalog.schema(&other) {
                schemas.register_schema(&other, schema)?;
            }
        }
    }
    let rest = schemas.schema(&name.schema);
    schemas.register_schema(&name.schema, Arc::new(Overlay { name: name.table, table, rest }))?;
    catalogs.register_catalog(name.catalog.to_string(), Arc::new(schemas));
    state.register_catalog_list(Arc::new(catalogs));
    Ok(())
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
