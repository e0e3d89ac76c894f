//! What a plan's scans of paths can tell.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::FileTable;
use crate::names::Format;
use crate::parquet::Uuids;

/// What `read` makes of the table, if `plan` is the scan of a path.
fn scanned<T>(plan: &LogicalPlan, read: impl FnOnce(&FileTable) -> T) -> Option<T> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    source_as_provider(&scan.source).ok()?.downcast_ref().map(read)
}

/// The paths that `plan` reads, wherever it names them.
pub fn paths_read(plan: &LogicalPlan) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    plan.apply_with_subqueries(|node| {
        paths.extend(scanned(node, |table| table.request.paths.clone()).unwrap_or_default());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(paths)
}

/// Those of all tables that `plan` reads.
pub(crate) fn uuids_read(plan: &LogicalPlan) -> Result<Uuids> {
    let mut all = Uuids::default();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && !source_as_provider(&scan.source).is_ok_and(|table| table.is::<CteWorkTable>())
        {
            let own = scanned(node, |table| table.uuids().clone());
            all.extend(&own.unwrap_or_else(|| Uuids::of_arrow(scan.source.schema().fields())));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(all)
}

/// Whether `plan` is the scan of CSV or JSON files, whose types are only inferred.
pub fn has_inferred_types(plan: &LogicalPlan) -> bool {
    scanned(plan, |table| !matches!(table.layout.format, Format::Parquet | Format::Arrow))
        == Some(true)
}

/// The scan `plan` with these `types` too, where its own options give a column none.
pub async fn with_types(plan: &LogicalPlan, types: Vec<(String, DataType)>) -> Result<LogicalPlan> {
    let table = scanned(plan, |table| (Arc::clone(&table.resolver), table.request.clone()));
    let (Some((resolver, mut request)), LogicalPlan::TableScan(scan), false) =
        (table, plan, types.is_empty())
    else {
        return Ok(plan.clone());
    };
    // The later type of a column counts.
    request.types.splice(..0, types);
    let table = Arc::new(FileTable::open(&resolver, request).await?);
    LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(table), None)?.build()
}
