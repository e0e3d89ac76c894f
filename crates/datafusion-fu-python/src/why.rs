//! The analysis of `dfu why`.

use std::sync::Arc;

use datafusion::prelude::DataFrame;
use datafusion_fu_session::reports::why;
use pyo3::IntoPyObject;

use crate::engine::Engine;
use crate::error::Result;
use crate::query::Query;
use crate::report::Rendered;

#[derive(Debug, IntoPyObject)]
pub struct Why {
    rows_in: u64,
    rows_out: u64,
    steps: Vec<Step>,
    verified: Option<bool>,
    rows: Query,
    report: Rendered,
}

/// The fields of `Step` in `_why.py`.
#[derive(Debug, IntoPyObject)]
struct Step {
    kind: &'static str,
    label: String,
    description: String,
    rows_in: u64,
    dropped: u64,
    rows_out: u64,
}

pub async fn explain(
    engine: &Arc<Engine>,
    query: &DataFrame,
    examples: u16,
    verifies: bool,
) -> Result<Why> {
    let analysis = why::analyze(query, examples).await?;
    let (mut report, mut verified) = (analysis.report()?, None);
    if verifies {
        let verdict = why::verify(query).await?;
        report.paragraph(verdict.to_string());
        verified = Some(verdict.agrees());
    }
    let step = |step: &why::Step| Step {
        kind: step.kind.name(),
        label: step.label.clone(),
        description: step.description.clone(),
        rows_in: step.rows_in,
        dropped: step.dropped,
        rows_out: step.rows_out,
    };
    Ok(Why {
        rows_in: analysis.main.rows_in,
        rows_out: analysis.main.rows_out(),
        steps: analysis.main.steps.iter().map(step).collect(),
        verified,
        rows: Query::of_rows(engine, analysis.rows()?)?,
        report: report.into(),
    })
}
