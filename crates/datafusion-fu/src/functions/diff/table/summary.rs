//! Adds up the parts of `diff_summary`'s counts.

use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};

use super::report::TOTALS;
use crate::planner::table_function::all_columns;

/// After every field that a table could have.
const SCHEMA_POSITION: i64 = 1 << 32;

/// `counts` has the columns of [`Report::Counts`](super::Report::Counts), for at most this many
/// `fields`.
pub(super) fn add_up(
    counts: LogicalPlan,
    fields: usize,
    schema_changes: Vec<(&str, String)>,
) -> Result<LogicalPlan> {
    // The SQL planner drops a subquery's sort unless it has a limit.
    let limit = TOTALS.len() + fields + schema_changes.len();
    let row = |position: i64, change: &str, field: Option<String>, count: i64| {
        vec![lit(position), lit(change), lit(ScalarValue::Utf8(field)), lit(count)]
    };
    let zeros = TOTALS.iter().zip(0..).map(|(change, position)| row(position, change, None, 0));
    let schema_changes = schema_changes.into_iter().zip(SCHEMA_POSITION..);
    let schema_changes =
        schema_changes.map(|((change, field), at)| row(at, change, Some(field), 1));
    let known = LogicalPlanBuilder::values(zeros.chain(schema_changes).collect())?;
    let names = counts.schema().fields().iter().map(|field| field.name());
    let renamed: Vec<_> =
        all_columns(known.plan()).into_iter().zip(names).map(|(c, n)| c.alias(n)).collect();
    LogicalPlanBuilder::new(counts)
        .union(known.project(renamed)?.build()?)?
        .aggregate(
            ["position", "change", "field"].map(ident),
            [sum(ident("count")).alias("total")],
        )?
        .sort_by([ident("position")])?
        .limit(0, Some(limit))?
        .project([ident("change"), ident("field"), ident("total").alias("count")])?
        .build()
}
