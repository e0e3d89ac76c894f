//! Tells rewrites when to keep away: their plans wait for the end of the input.

use datafusion::catalog::stream::StreamTable;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;

/// Whether `plan` reads one of DataFusion's stream tables.
///
/// A logical plan does not say if a table ends, and asking a host's provider for a scan could
/// consume it, so a provider of the host's own counts as bounded.
pub(crate) fn reads_unbounded(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|node| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(false) };
        let provider = source_as_provider(&scan.source);
        Ok(provider.is_ok_and(|table| table.is::<StreamTable>() || table.is::<StreamingTable>()))
    })
}
