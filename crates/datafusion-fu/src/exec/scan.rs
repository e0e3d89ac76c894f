//! Puts our Parquet scan below the pack's jobs.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion_fu_parquet::ScanSource;

use super::Plan;

/// The files that `plan` reads, if it is a scan.
pub(crate) fn files_of(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// `plan` with our source, as `change` leaves that, if it is a scan of Parquet.
pub(crate) fn with_our_scan(
    plan: Plan,
    change: impl FnOnce(ScanSource) -> ScanSource,
) -> Transformed<Plan> {
    let ours = files_of(&plan).and_then(|files| {
        let source = change(ScanSource::of(files.file_source().as_ref())?);
        let files = FileScanConfigBuilder::from(files.clone()).with_source(Arc::new(source));
        Some(DataSourceExec::from_data_source(files.build()) as Plan)
    });
    ours.map_or(Transformed::no(plan), Transformed::yes)
}

/// `plan` with our source in all of its scans of Parquet.
pub(crate) fn with_our_scans(plan: Plan) -> Result<Transformed<Plan>> {
    plan.transform_up(|node| match files_of(&node) {
        Some(files) if !files.file_source().is::<ScanSource>() => {
            Ok(with_our_scan(node, |own| own))
        }
        _ => Ok(Transformed::no(node)),
    })
}
