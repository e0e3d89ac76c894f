//! Changes the catalogs of one state, and not those of its session.

use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    SchemaProvider,
};
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

/// Gives `state` a copy of its catalogs, with `schema` in place of the one that holds `table`.
pub fn replace_schema(
    state: &mut SessionState,
    table: &TableReference,
    schema: Arc<dyn SchemaProvider>,
) -> Result<()> {
    let defaults = &state.config_options().catalog;
    let name = table.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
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
    schemas.register_schema(&name.schema, schema)?;
    catalogs.register_catalog(name.catalog.to_string(), Arc::new(schemas));
    state.register_catalog_list(Arc::new(catalogs));
    Ok(())
}
