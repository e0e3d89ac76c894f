//! The physical rule that has a host's own Parquet tables read by our scan, where our jobs read them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use super::options::OPERATORS;
use crate::exec::matching::calls;
use crate::exec::scan::{files_of, with_our_scans};
use crate::exec::{BuildProbeExec, PartitionedExec, Plan};

pub(crate) const SCAN_RULE: &str = "fu_scan";

#[derive(Debug)]
pub(super) struct UseScan {
    /// A scan whose filter calls one of these is ours.
    pub scalars: Vec<Arc<ScalarUDF>>,
}

impl UseScan {
    fn is_ours(&self, node: &Plan) -> Result<bool> {
        match files_of(node).and_then(|files| files.file_source().filter()) {
            Some(filter) => {
                filter.exists(|part| Ok(self.scalars.iter().any(|own| calls(part, own))))
            }
            None => Ok(node.is::<PartitionedExec>() || node.is::<BuildProbeExec>()),
        }
    }
}

impl PhysicalOptimizerRule for UseScan {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !OPERATORS.is_on(config) {
            return Ok(plan);
        }
        let swap = |node: Plan| match self.is_ours(&node)? {
            true => Ok(Transformed { tnr: TreeNodeRecursion::Jump, ..with_our_scans(node)? }),
            false => Ok(Transformed::no(node)),
        };
        plan.transform_down(swap).data()
    }

    fn name(&self) -> &str {
        SCAN_RULE
    }

    fn schema_check(&self) -> bool {
        true
    }
}
