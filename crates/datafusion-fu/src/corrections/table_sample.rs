//! `TABLESAMPLE` is parsed and then ignored. <https://github.com/apache/datafusion/issues/13563>

use datafusion::common::{Result, UnnestOptions, plan_datafusion_err, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::{TableFactor, TableSample, TableSampleKind, TableSampleUnit};

use crate::functions::sample::{SampleExact, some_values};
use crate::planner::table_function::{all_columns, field_at, struct_of};

const ROWS: &str = "__fu_sample";

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let sample = match &mut relation {
            TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => {
                sample.take()
            }
            _ => None,
        };
        let Some(
            TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample),
        ) = sample
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let plan = sampled(context.plan(relation)?, &sample, context)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

fn sampled(
    table: LogicalPlan,
    sample: &TableSample,
    context: &dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let misuse = || {
        plan_datafusion_err!(
            "TABLESAMPLE takes a percentage from 0 to 100 or a whole number of rows, and a whole seed, got {sample}; \
             write it as in TABLESAMPLE (10 PERCENT) REPEATABLE (42) or TABLESAMPLE (100 ROWS)"
        )
    };
    let quantity = sample
        .quantity
        .as_ref()
        .filter(|_| sample.bucket.is_none() && sample.offset.is_none())
        .ok_or_else(misuse)?;
    let seed = sample
        .seed
        .as_ref()
        .map(|seed| seed.value.to_string().parse::<i64>().map(lit).map_err(|_| misuse()))
        .transpose()?;
    let (amount, builder) = (quantity.value.to_string(), LogicalPlanBuilder::from(table.clone()));
    // As in PostgreSQL a method takes a percentage, and as in DuckDB a bare number counts rows.
    if quantity.unit.map_or(sample.name.is_some(), |unit| unit == TableSampleUnit::Percent) {
        let rate = format!("{amount}e-2").parse().ok().filter(|rate| (0.0..=1.0).contains(rate));
        let rate: f64 = rate.ok_or_else(misuse)?;
        return match (seed, context.context_provider().get_function_meta("random")) {
            (None, Some(random)) => builder.filter(random.call(Vec::new()).lt(lit(rate)))?.build(),
            (seed, _) => {
                seed.into_iter().fold(SampleExact::rate(rate), SampleExact::with_seed).plan(table)
            }
        };
    }
    let count: i64 = amount.parse().ok().filter(|count| *count >= 0).ok_or_else(misuse)?;
    if count == 0 {
        return builder.limit(0, Some(0))?.build();
    }
    if table.schema().fields().is_empty() {
        return plan_err!("TABLESAMPLE takes a table with columns");
    }
    let row = struct_of(
        all_columns(&table).into_iter().enumerate().map(|(at, column)| (format!("c{at}"), column)),
    );
    let columns = table.schema().iter().enumerate().map(|(at, (qualifier, field))| {
        field_at(ident(ROWS), at, true).alias_qualified(qualifier.cloned(), field.name())
    });
    builder
        .aggregate(Vec::<Expr>::new(), [some_values(row, lit(count), seed).alias(ROWS)])?
        .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
        .project(columns.collect::<Vec<_>>())?
        .build()
}
