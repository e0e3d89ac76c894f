//! A node that shows DataFusion's SQL planner a plan which is never run.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use super::rule::Rewritten;

/// The rows, and the plan that is only shown.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Hint(Vec<LogicalPlan>);

pub(crate) fn with_hint(rows: LogicalPlan, hint: LogicalPlan) -> LogicalPlan {
    LogicalPlan::Extension(Extension { node: Arc::new(Hint(vec![rows, hint])) })
}

/// `node`, or its rows if it is a hint.
pub(crate) fn removed(node: LogicalPlan) -> Rewritten {
    let LogicalPlan::Extension(extension) = &node else { return Ok(Transformed::no(node)) };
    let rows = extension.node.as_any().downcast_ref::<Hint>().map(|Hint(plans)| plans[0].clone());
    Ok(rows.map_or(Transformed::no(node), Transformed::yes))
}

impl UserDefinedLogicalNodeCore for Hint {
    fn name(&self) -> &str {
        "FuHint"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.0.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0[0].schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(inputs))
    }
}
