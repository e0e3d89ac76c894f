//! `CREATE EXTERNAL TABLE`, read as a path is.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{FieldRef, Fields, Schema};
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;

use super::path::FileTable;
use super::resolver::Resolver;
use crate::error::file_error;
use crate::listing::{WILDCARDS, is_pipe};
use crate::location::Location;
use crate::names::Format;
use crate::options::{Declared, Request, Setting};

/// What `STORED AS` may say.
pub const FILE_TYPES: [(&str, Format); 5] = [
    ("PARQUET", Format::Parquet),
    ("CSV", Format::Csv),
    ("JSON", Format::Json),
    ("NDJSON", Format::Json),
    ("ARROW", Format::Arrow),
];
/// Those of `read_csv` that DataFusion has no option for.
const OUR_OPTIONS: [&str; 6] = ["header", "skip", "decimal", "nulls", "encoding", "loose_files"];
/// Only DataFusion's reader has these.
const ITS_OPTIONS: [&str; 2] = ["format.terminator", "format.null_regex"];

#[derive(Debug)]
pub struct Factory {
    pub resolver: Arc<Resolver>,
    pub format: Format,
    /// The session's own, for the tables that are not ours to read.
    pub default: Arc<dyn TableProviderFactory>,
}

#[async_trait]
impl TableProviderFactory for Factory {
    async fn create(
        &self,
        session: &dyn Session,
        table: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let state = self.resolver.state()?;
        let urls =
            table.locations.iter().map(|path| as_url(&state, path)).collect::<Result<Vec<_>>>()?;
        let is_stream = table.unbounded
            || table.options.iter().any(|(key, value)| {
                key.eq_ignore_ascii_case("unbounded") && value.eq_ignore_ascii_case("true")
            });
        if is_stream || ITS_OPTIONS.iter().any(|key| table.options.contains_key(*key)) {
            return self
                .default
                .create(session, &CreateExternalTable { locations: urls, ..table.clone() })
                .await;
        }
        let (mut request, format) = self.request(&state, table)?;
        let (snapshot, layout) = self.resolver.resolve(&request).await?;
        let (stored, partitions) =
            (snapshot.schema.file_schema(), snapshot.schema.table_partition_cols());
        if let Some(missing) =
            table.table_partition_cols.iter().find(|name| snapshot.schema().index_of(name).is_err())
        {
            return Err(file_error(
                request.name(),
                format!(
                    "PARTITIONED BY names \"{missing}\", but no folder is called {missing}=..."
                ),
            ));
        }
        // Files that come later are read as these columns too.
        request.declared.get_or_insert_with(|| Declared {
            stored: stored.fields().clone(),
            partitions: partitions.clone(),
            is_written: false,
        });
        let partitions =
            partitions.iter().map(|field| (field.name().clone(), field.data_type().clone()));
        let options = ListingOptions::new(format)
            .with_file_extension("")
            .with_table_partition_cols(partitions.collect())
            .with_file_sort_order(table.order_exprs.clone());
        let urls = urls.iter().map(ListingTableUrl::parse).collect::<Result<_>>()?;
        let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options);
        let listing = ListingTable::try_new(config.with_schema(Arc::new(Schema::clone(stored))))?
            .with_definition(table.definition.clone())
            .with_constraints(table.constraints.clone())
            .with_column_defaults(table.column_defaults.clone());
        let resolver = Arc::clone(&self.resolver);
        Ok(Arc::new(FileTable {
            resolver,
            request,
            schema: snapshot.schema.clone(),
            layout,
            external: Some(listing),
        }))
    }
}

impl Factory {
    /// Also the format in which `INSERT` writes.
    fn request(
        &self,
        state: &SessionState,
        table: &CreateExternalTable,
    ) -> Result<(Request, Arc<dyn FileFormat>)> {
        let mut request = Request {
            paths: table.locations.clone(),
            format: Some(self.format),
            ..Request::default()
        };
        let mut others = HashMap::new();
        for (key, value) in &table.options {
            match key.strip_prefix("format.").filter(|name| OUR_OPTIONS.contains(name)) {
                Some(name) => request
                    .set(name, Setting::Word(value.clone()))
                    .map_err(|problem| file_error(request.name(), problem))?,
                None => _ = others.insert(key.clone(), value.clone()),
            }
        }
        others.extend(
            request.text.header.map(|header| ("format.has_header".into(), header.to_string())),
        );
        let factory = state.get_file_format_factory(&self.format.to_string());
        let format = factory
            .ok_or_else(|| plan_datafusion_err!("the session has no format {}", self.format))?
            .create(state, &others)?;
        request.parquet =
            format.downcast_ref::<ParquetFormat>().map(|format| format.options().clone());
        if let Some(csv) = format.downcast_ref::<CsvFormat>().map(CsvFormat::options) {
            let is_given = |name: &str| others.contains_key(&format!("format.{name}"));
            let text = &mut request.text;
            text.header =
                csv.has_header.or((!state.config_options().catalog.has_header).then_some(false));
            text.delimiter = is_given("delimiter").then_some(csv.delimiter);
            text.quote = is_given("quote").then_some(Some(csv.quote));
            text.escape = csv.escape.or((csv.double_quote == Some(false)).then_some(b'\\'));
            text.comment = csv.comment;
            text.allows_short_rows = csv.truncated_rows == Some(true);
            text.rules.date_format =
                csv.date_format.clone().or_else(|| csv.timestamp_format.clone());
            text.rules.nulls =
                text.rules.nulls.take().or_else(|| csv.null_value.clone().map(|word| vec![word]));
        }
        let columns = table.schema.fields();
        if !columns.is_empty() {
            let partition = |name: &String| {
                let found = columns.find(name).map(|(_, field)| Arc::clone(field));
                found.ok_or_else(|| {
                    file_error(
                        request.name(),
                        format!("PARTITIONED BY names \"{name}\", which is not declared"),
                    )
                })
            };
            let partitions =
                table.table_partition_cols.iter().map(partition).collect::<Result<Fields>>()?;
            let is_stored = |field: &&FieldRef| partitions.find(field.name()).is_none();
            let stored: Fields = columns.iter().filter(is_stored).cloned().collect();
            request.text.width = Some(stored.len());
            request.declared = Some(Declared { stored, partitions, is_written: true });
        }
        Ok((request, format))
    }
}

/// The location of an external table as DataFusion would take it to mean `path`. A glob stays one.
pub fn as_url(state: &SessionState, path: &str) -> Result<String> {
    let location = Location::parse(state.runtime_env(), path)?;
    let is_folder = path.ends_with(std::path::is_separator);
    Ok(match &location {
        _ if is_pipe(path) => path.to_owned(),
        Location::Local(local) if path.contains(WILDCARDS) && !local.exists() => {
            location.to_string()
        }
        Location::Local(local) if !location.to_string().contains(WILDCARDS) => {
            format!(
                "{}{}",
                local.display(),
                if is_folder && !location.to_string().ends_with('/') { "/" } else { "" }
            )
        }
        Location::Local(local) => location.url(is_folder || local.is_dir())?.as_str().to_owned(),
        Location::Remote(_) if path.contains(['%', '#', '?']) => {
            location.url(is_folder)?.as_str().to_owned()
        }
        Location::Remote(_) => path.to_owned(),
    })
}

/// `table` as DataFusion describes files, if it is an external table or one of DataFusion's own.
pub fn as_listing(table: &dyn TableProvider) -> Option<&ListingTable> {
    table.downcast_ref().or_else(|| table.downcast_ref::<FileTable>()?.external.as_ref())
}
