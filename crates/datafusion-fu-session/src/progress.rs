//! How far a statement is, in words.

use std::fmt;
use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use indicatif::HumanCount;

/// What an [`Observer`](crate::Observer) has heard of a statement. It shows as a few words.
#[derive(Debug, Default)]
pub struct Progress {
    /// The plan that began last.
    pub plan: Option<Arc<dyn ExecutionPlan>>,
    /// Shown in place of the rows read.
    pub note: Option<String>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.note, &self.plan) {
            (Some(note), _) => f.write_str(note),
            (_, Some(plan)) => write!(f, "{} rows read", HumanCount(rows_read(plan.as_ref()))),
            _ => f.write_str("opening files and planning"),
        }
    }
}

fn rows_read(plan: &dyn ExecutionPlan) -> u64 {
    let (mut rows, mut unvisited) = (0, vec![plan]);
    while let Some(node) = unvisited.pop() {
        let children = node.children();
        if children.is_empty() {
            rows += node.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0) as u64;
        }
        unvisited.extend(children.into_iter().map(Arc::as_ref));
    }
    rows
}
