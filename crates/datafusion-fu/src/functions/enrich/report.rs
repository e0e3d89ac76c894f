//! The plans of `enrich` and `enrich_summary`.

use datafusion::common::{Result, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, when};

use super::best_match::Keep;
use super::collapse::Choice;
use super::outcomes::{OUTCOMES_COLUMN, Reading, SUMMARY_COLUMNS, all_passed, count_outcomes};
use super::rewrite::{Combinations, coerced, combinations};
use super::try_eval::{can_fail, try_eval, value_of};
use crate::planner::table_function::{all_columns, field_at, with_added};

const ADDED: [Reading; 3] = [Reading::Kept, Reading::DroppedBy, Reading::Checks];

pub(crate) fn rows(query: LogicalPlan, prefix: &str) -> Result<LogicalPlan> {
    let query = coerced(query)?;
    let name = |reading: Reading| format!("{prefix}{}", reading.field().name());
    with_added("enrich", query.schema(), ADDED.map(|r| r.field().with_name(name(r))).to_vec())?;
    let combinations = combinations("enrich", &query)?;
    let labels = &combinations.labels;
    let added = |record: Expr| ADDED.map(|r| r.of(record.clone(), labels).alias(name(r)));

    let furthest = Keep::All.plan(&combinations)?;
    let mut columns = Vec::new();
    for (item, (qualifier, field)) in combinations.output.exprs.iter().zip(query.schema().iter()) {
        let value = match can_fail(item, furthest.schema()) {
            true => when(Reading::Kept.of(ident(OUTCOMES_COLUMN), labels), item.clone())
                .otherwise(value_of(try_eval(item.clone())))?,
            false => item.clone(),
        };
        columns.push(value.alias_qualified(qualifier.cloned(), field.name()));
    }
    columns.extend(added(ident(OUTCOMES_COLUMN)));
    let all_rows = LogicalPlanBuilder::new(furthest).project(columns)?.build()?;

    let columns = all_columns(&query).into_iter().chain(added(all_passed(labels.len())));
    let kept_rows = LogicalPlanBuilder::new(query).project(columns)?.build()?;
    Ok(Choice::plan(all_rows, kept_rows))
}

pub(crate) fn summary(query: LogicalPlan) -> Result<LogicalPlan> {
    summary_of(&combinations("enrich_summary", &coerced(query)?)?)
}

pub(super) fn summary_of(combinations: &Combinations) -> Result<LogicalPlan> {
    const STEPS: &str = "__fu_steps";
    let labels = &combinations.labels;
    let column = |(index, name)| field_at(ident(STEPS), index, false).alias(name);
    LogicalPlanBuilder::new(Keep::One.plan(combinations)?)
        .aggregate(
            Vec::<Expr>::new(),
            [count_outcomes(ident(OUTCOMES_COLUMN), labels).alias(STEPS)],
        )?
        .unnest_column_with_options(STEPS, UnnestOptions::new().with_preserve_nulls(false))?
        .project(SUMMARY_COLUMNS.into_iter().enumerate().map(column))?
        // DataFusion drops a subquery's sort unless it has a limit.
        .sort_by([ident("step")])?
        .limit(0, Some(labels.len()))?
        .build()
}
