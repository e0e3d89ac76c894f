//! `table_diff` and `diff_summary`.
//!
//! Both tables go into one union, which is grouped by key. An aggregate pairs up each key's rows
//! and gives what differs as a list, which is unnested.

mod comparison;
mod docs;
mod functions;
mod held;
mod hot_key;
mod intake;
mod job;
mod layout;
mod merge;
mod operator;
mod pairing;
mod report;
mod summary;

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::planner::registry::Registry;
use crate::planner::table_function::{Arguments, TableFunction, unqualified};
pub(crate) use report::Report;

/// The arguments of [`DataFrameExt::table_diff`](crate::DataFrameExt::table_diff) and
/// [`DataFrameExt::diff_summary`](crate::DataFrameExt::diff_summary).
///
/// ```
/// use datafusion::prelude::{col, lit, named_struct};
/// use datafusion_fu::Diff;
///
/// let diff = Diff::by_key([col("id")])
///     .with_ignored(["updated_at"])
///     .with_tolerance(named_struct(vec![lit("price"), lit(0.01)]));
/// ```
#[derive(Debug, Clone)]
pub struct Diff {
    key: Option<Vec<Expr>>,
    ignored: Vec<String>,
    tolerance: Option<Expr>,
    relative_tolerance: Option<Expr>,
}

impl Diff {
    /// Pairs rows by `key`, whose columns must be in both tables.
    pub fn by_key(key: impl IntoIterator<Item = Expr>) -> Self {
        Self { key: Some(key.into_iter().collect()), ..Self::whole_rows() }
    }

    /// Compares the tables as multisets of rows.
    pub fn whole_rows() -> Self {
        Self { key: None, ignored: Vec::new(), tolerance: None, relative_tolerance: None }
    }

    /// Leaves these columns out of the comparison. Nested ones are written `a.b`.
    #[must_use]
    pub fn with_ignored(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { ignored: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// A constant: a number for all numeric columns, an interval for all times, or a struct with
    /// one of those per column.
    #[must_use]
    pub fn with_tolerance(self, tolerance: Expr) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// A constant share of the larger value: a number, or a struct with one per column.
    #[must_use]
    pub fn with_relative_tolerance(self, tolerance: Expr) -> Self {
        Self { relative_tolerance: Some(tolerance), ..self }
    }

    pub(crate) fn plan(self, tables: [LogicalPlan; 2], report: Report) -> Result<LogicalPlan> {
        job::plan(tables, self, report)
    }
}

fn plan_sql(
    tables: Vec<LogicalPlan>,
    arguments: &mut Arguments<'_>,
    report: Report,
) -> Result<LogicalPlan> {
    let flat = |index: usize| unqualified(report.function(), tables[index].clone());
    let tables = [flat(0)?, flat(1)?];
    // Against the columns of both, so that one that a side lacks gets an error of its own.
    let mut either = DFSchema::clone(tables[0].schema());
    either.merge(tables[1].schema());
    let diff = Diff {
        key: arguments.exprs("key", &either)?,
        ignored: arguments.names("ignore")?,
        tolerance: arguments.expr("tolerance", &either)?,
        relative_tolerance: arguments.expr("relative_tolerance", &either)?,
    };
    diff.plan(tables, report)
}

pub(super) fn add_to(registry: &mut Registry) {
    let options = &["key", "ignore", "tolerance", "relative_tolerance"];
    registry.table_functions.push(TableFunction {
        name: Report::Rows.function(),
        tables: 2..=2,
        options,
        usage: "table_diff(old, new, key => id)",
        plan: |tables, arguments| plan_sql(tables, arguments, Report::Rows),
    });
    registry.table_functions.push(TableFunction {
        name: Report::Counts.function(),
        tables: 2..=2,
        options,
        usage: "diff_summary(old, new, key => id)",
        plan: |tables, arguments| plan_sql(tables, arguments, Report::Counts),
    });
    registry.scalars.extend([functions::sides_udf().into(), functions::key_udf().into()]);
    registry.add(&functions::ROWS);
    registry.add(&functions::COUNTS);
    registry.table_operators.push((operator::NAME, operator::recognize));
    registry.docs.extend(docs::DOCS);
}
