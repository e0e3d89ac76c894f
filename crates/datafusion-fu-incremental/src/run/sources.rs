//! Which of a query's tables are its sources, and where their files are.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Fields};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion_fu_files::{FileSchema, FolderListing, Location, ReadOptions, as_listing};
use itertools::Itertools;

use crate::common::folder::Folder;
use crate::query::{self, is_same_table};
use crate::source::{Source, columns, layout};
use crate::{Incremental, Window};

/// Lists the sources, each of which has at least one day.
pub(crate) async fn sources(job: &Incremental, state: &SessionState) -> Result<Vec<Source>> {
    let tables = query::tables(&job.sql, state)?;
    let mut sources: Vec<Source> = Vec::new();
    for (name, location) in &job.sources {
        // A path is one name, dots and all.
        let as_written = TableReference::bare(name.as_str());
        let name = if tables.contains(&as_written) { as_written } else { name.into() };
        if sources.iter().any(|other| is_same_table(&other.name, &name, state)) {
            return plan_err!("incremental: the source {name} is given twice; give it once");
        }
        let Some(source) = open(job, &name, location.as_deref(), state).await? else {
            return plan_err!(
                "incremental: a source is a folder with files in day folders, such as \
                 day=2026-01-31/ or 2026/01/31/, but {} has none; check its path",
                location.as_ref().map_or(name.to_string(), |path| format!("{name} at {path}"))
            );
        };
        sources.push(source);
    }
    if sources.is_empty() {
        for name in behind_views(&tables, state).await? {
            if !sources.iter().any(|other| is_same_table(&other.name, &name, state)) {
                sources.extend(open(job, &name, None, state).await?);
            }
        }
    }
    if sources.is_empty() {
        let described = |name: &TableReference| match FileSchema::path_in(state, name) {
            Some(path) if path != name.table() => format!("{name} at {path}"),
            _ => name.to_string(),
        };
        return plan_err!(
            "incremental: the query must read a folder with day folders, such as day=2026-01-31/ \
             or 2026/01/31/, but none of its tables ({}) is one; check the path, and use no glob",
            tables.iter().map(described).join(", ")
        );
    }
    Ok(sources)
}

/// `tables`, with those that a view reads in its place.
async fn behind_views(
    tables: &[TableReference],
    state: &SessionState,
) -> Result<Vec<TableReference>> {
    let mut names = Vec::new();
    for name in tables {
        let table = session_table(name, state).await?;
        let Some(view) = table.as_ref().and_then(|table| table.get_logical_plan()) else {
            names.push(name.clone());
            continue;
        };
        view.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                names.push(scan.table_name.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(names)
}

/// A path is not opened, which would read every file's footer.
async fn session_table(
    name: &TableReference,
    state: &SessionState,
) -> Result<Option<Arc<dyn TableProvider>>> {
    match (FileSchema::path_in(state, name), state.schema_for_ref(name.clone())) {
        (None, Ok(schema)) => schema.table(name.table()).await,
        _ => Ok(None),
    }
}

/// `None` for a table that is no folder of days.
async fn open(
    job: &Incremental,
    name: &TableReference,
    location: Option<&str>,
    state: &SessionState,
) -> Result<Option<Source>> {
    let location = location.map(str::to_owned).or_else(|| FileSchema::path_in(state, name));
    let table = if location.is_none() { session_table(name, state).await? } else { None };
    let listing = table.as_ref().and_then(|table| as_listing(table.as_ref()));
    let (folder, extension, reading) =
        match (&location, listing.map(|table| table.table_paths().as_slice())) {
            (Some(location), _) => match ReadOptions::of_path(location, state)? {
                Some((path, reading)) => (Folder::open(state, &path)?, "", Some(reading)),
                None => return Ok(None),
            },
            (None, Some([url])) => {
                let Some(extension) = extension_in(url) else { return Ok(None) };
                let folder = Folder::at(state, Location::of_url(state.runtime_env(), url)?)?;
                (folder, extension, table.as_deref().and_then(ReadOptions::of_text_table))
            }
            _ => return Ok(None),
        };
    let listed = FolderListing::of(&folder.location, layout::SUCCESS).await?;
    if !layout::has_days(&folder, &listed.objects) {
        return Ok(None);
    }
    let parquet = listing.and_then(|table| table.options().format.downcast_ref::<ParquetFormat>());
    let Some(reading) = reading.or_else(|| parquet.map(|_| ReadOptions::parquet())) else {
        return plan_err!(
            "incremental: the table {name} is not Parquet, and has a reader that cannot go day by \
             day; give the source as a path, or as a call of read_csv or read_json"
        );
    };
    let mut options =
        parquet.map_or_else(|| state.default_table_options().parquet, |own| own.options().clone());
    // DataFusion asks for 512 KB, which for a day's file is a good part of it.
    options.global.metadata_size_hint = Some(32 << 10);
    let extensions = [extension, listing.map_or("", |table| &table.options().file_extension)];
    let (objects, text) = reading.choose(listed, layout::SUCCESS, state.config()).await?;
    let (days, dayless) = layout::by_day(&folder, objects, &extensions, job.requires_marker)?;
    if let Some(file) = dayless.filter(|_| job.window == Window::default()) {
        return plan_err!(
            "incremental: with no window every row counts, but {folder}{file} has a NULL day; \
             give a window, which leaves such rows out"
        );
    }
    if days.is_empty() {
        return plan_err!(
            "incremental: no day of {name} at {folder} is ready; with require_marker, each needs \
             a file _SUCCESS in its folder, or in that of the source"
        );
    }
    // DataFusion finds no columns under `2026/01/31/`.
    let declared =
        listing.map(declared_columns).filter(|columns| !columns.is_empty() && text.is_none());
    Ok(Some(Source { name: name.clone(), folder, declared, options, text, days }))
}

/// DataFusion gives a local folder the glob `*.parquet`. `None` for one that picks files otherwise.
fn extension_in(url: &ListingTableUrl) -> Option<&str> {
    let glob = url.get_glob().as_ref().map_or("*", |glob| glob.as_str());
    glob.strip_prefix('*').filter(|end| !end.contains(['*', '?', '[', '/']))
}

fn declared_columns(table: &ListingTable) -> Fields {
    let partitions = &table.options().table_partition_cols;
    let is_stored = |field: &Field| partitions.iter().all(|(name, _)| name != field.name());
    table.schema().fields().iter().map(|field| columns::marked(field, is_stored(field))).collect()
}
