//! Counts the rows before and after each step.

use datafusion::error::Result;
use datafusion::prelude::DataFrame;
use datafusion_fu::trace::Trace;
use itertools::Itertools;

use super::analysis::{Analysis, Funnel, Kind, Step};
use super::operation::Operation;
use super::outline::{Outline, Outlines, Segment, Work, kind_of};
use super::runner::{Runner, count_at, count_rows};
use super::{examples, fan_out, reasons};
use crate::execution::collect;

/// Follows the rows of `query`, a frame of a [`Session`](crate::Session), through all its steps,
/// and keeps up to `examples` of those that each step drops. It reads the tables several times.
pub async fn analyze(query: &DataFrame, examples: u16) -> Result<Analysis> {
    let (state, plan) = query.clone().into_parts();
    let counter = Counter { runner: Runner(state), outlines: Outlines::of(plan)?, examples };
    let main = counter.funnel(&counter.outlines.all[0]).await?;
    let mut others = Vec::new();
    for outline in &counter.outlines.all[1..] {
        if outline.segments.iter().any(|segment| !matches!(segment.work, Work::Columns)) {
            others.push(counter.funnel(outline).await?);
        }
    }
    others.retain(|funnel| !funnel.steps.is_empty());
    Ok(Analysis { main, others })
}

struct Counter {
    runner: Runner,
    outlines: Outlines,
    examples: u16,
}

impl Counter {
    async fn funnel(&self, outline: &Outline) -> Result<Funnel> {
        let mut funnel = Funnel {
            name: outline.name.clone(),
            source: outline.source_name.clone(),
            rows_in: count_rows(self.runner.frame(outline.source.clone())).await?,
            steps: Vec::new(),
        };
        for segment in &outline.segments {
            match &segment.work {
                Work::Checks(trace) => {
                    funnel.steps.extend(self.checks(segment, trace).await?);
                    funnel.steps.extend(self.fan_out(segment, trace, funnel.rows_out()).await?);
                }
                Work::Operation(operation) => {
                    funnel.steps.push(self.operation(segment, operation, funnel.rows_out()).await?);
                }
                Work::Columns => {}
            }
        }
        Ok(funnel)
    }

    async fn checks(&self, segment: &Segment, trace: &Trace) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        if trace.labels().is_empty() {
            return Ok(steps);
        }
        let summary = collect(self.runner.frame(trace.summary()?)).await?;
        for clause in trace.clauses() {
            let Some(check) = &clause.check else { continue };
            let (kind, label) = (kind_of(clause), trace.labels()[check.index].clone());
            let description = match (kind, self.outlines.tables.clause(clause)?) {
                _ if check.is_named => label.clone(),
                (Kind::Having, test) => format!("HAVING {test}"),
                (Kind::Qualify, test) => format!("QUALIFY {test}"),
                (_, text) => text,
            };
            let count = |name: &str| -> Result<_> {
                Ok(count_at(&summary, summary.schema().index_of(name)?, check.index))
            };
            steps.push(Step {
                number: Some(segment.number + check.index),
                label,
                rows_in: count("rows_in")?,
                dropped: count("dropped")?,
                rows_out: count("rows_out")?,
                failed: Some(count("failed")?),
                failed_only_here: Some(count("failed_only_here")?),
                ..Step::new(kind, description, segment.stage_of(clause))
            });
        }
        if steps.iter().any(|step| step.dropped > 0) {
            reasons::add(&self.runner, &self.outlines, trace, &mut steps).await?;
            if self.examples > 0 {
                let tables = &self.outlines.tables;
                examples::of_checks(&self.runner, tables, trace, &mut steps, self.examples).await?;
            }
        }
        Ok(steps)
    }

    /// The checks count each input row once, so the copies that pass them are a step of their own.
    async fn fan_out(&self, segment: &Segment, trace: &Trace, kept: u64) -> Result<Option<Step>> {
        let fan_outs = fan_out::find(&self.runner, &self.outlines.tables, trace).await?;
        let Some(last) = trace.clauses().last().filter(|_| !fan_outs.is_empty()) else {
            return Ok(None);
        };
        let joins = fan_outs.iter().map(|join| &join.description).join(", ");
        let stage = segment.stage_of(last);
        let rows = self.runner.frame(trace.combinations()).filter(trace.dropped_at().is_null())?;
        Ok(Some(Step {
            rows_in: kept,
            rows_out: count_rows(rows).await?,
            fan_outs,
            ..Step::new(Kind::FanOut, format!("fan-out of {joins}"), stage)
        }))
    }

    async fn operation(&self, segment: &Segment, own: &Operation, rows_in: u64) -> Result<Step> {
        let rows_out = count_rows(self.runner.frame(segment.top.clone())).await?;
        let dropped = match &own.dropped {
            Some(rows) => count_rows(self.runner.frame(rows.clone())).await?,
            None if own.kind.only_drops() => rows_in.saturating_sub(rows_out),
            None => 0,
        };
        let examples = match own.choice.as_ref().filter(|_| dropped > 0 && self.examples > 0) {
            Some(choice) => Some(examples::of_choice(&self.runner, choice, self.examples).await?),
            None => None,
        };
        Ok(Step {
            number: Some(segment.number),
            rows_in,
            dropped,
            rows_out,
            examples,
            ..Step::new(own.kind, own.description.clone(), segment.stage.clone())
        })
    }
}
