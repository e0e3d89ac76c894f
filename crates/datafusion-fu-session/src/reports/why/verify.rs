//! Compares the rows that the checks keep with those of the query's own plan.

use std::fmt;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan};
use datafusion::prelude::{DataFrame, Expr, lit, try_cast};
use datafusion_fu::trace::Trace;
use datafusion_fu::{DataFrameExt, Diff};
use futures::TryStreamExt;
use indicatif::HumanCount;
use itertools::Itertools;

use super::analysis::Kind;
use super::examples::decided_by;
use super::outline::{Outlines, Segment, Work, kind_of};
use super::runner::{Runner, count_rows, numbered};
use crate::execution;

/// Whether the checks keep the rows that their query gives.
#[derive(Debug)]
pub struct Verdict {
    differences: u64,
}

/// Runs `query`, and each run of checks in it with and without `enrich`, and compares the rows.
pub async fn verify(query: &DataFrame) -> Result<Verdict> {
    let (state, plan) = query.clone().into_parts();
    let (runner, outlines, mut differences) = (Runner(state), Outlines::of(plan)?, 0);
    for segment in outlines.all.iter().flat_map(|outline| &outline.segments) {
        if let Work::Checks(trace) = &segment.work {
            differences += compare(&runner, segment, trace).await?;
        }
    }
    if !matches!(outlines.all[0].segments.last(), Some(Segment { work: Work::Checks(_), .. })) {
        execution::start(query.clone()).await?.try_for_each(async |_| Ok(())).await?;
    }
    Ok(Verdict { differences })
}

async fn compare(runner: &Runner, segment: &Segment, trace: &Trace) -> Result<u64> {
    let (top, clauses) = (&segment.top, trace.clauses());
    let mut columns: Vec<_> = match clauses.iter().all(|clause| kind_of(clause) == Kind::Qualify) {
        // Of rows that tie, each plan may keep another.
        true => clauses.iter().map(decided_by).flatten_ok().try_collect()?,
        false => top.schema().iter().map(Expr::from).collect(),
    };
    // A sum of floats differs in its last digits from one run to the next.
    if top.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_))))? {
        for column in &mut columns {
            if column.get_type(top.schema())? == DataType::Float64 {
                *column = try_cast(column.clone(), DataType::Float32);
            }
        }
    }
    // Rows without columns still count.
    columns.push(lit(true));
    let values = columns.iter().map(|column| trace.value(trace.output(), column));
    let values = numbered("column", values.collect::<Result<Vec<_>>>()?).0;
    let kept = runner.frame(trace.rows()?).filter(trace.dropped_at().is_null())?.select(values)?;
    let own = runner.frame(top.clone()).select(numbered("column", columns).0)?;
    count_rows(own.table_diff(kept, Diff::whole_rows())?).await
}

impl Verdict {
    /// Whether they are the same.
    pub fn agrees(&self) -> bool {
        self.differences == 0
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.differences {
            0 => write!(f, "Verified: the kept rows are exactly the query's rows."),
            count => write!(
                f,
                "Not verified: {} rows are in only one of the query and the kept rows. That is \
                 to be expected with random(), ties under a LIMIT or a window, files that change, \
                 or a correlated NOT IN.",
                HumanCount(count)
            ),
        }
    }
}
