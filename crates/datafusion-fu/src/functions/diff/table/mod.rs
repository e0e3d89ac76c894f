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
mod names;
mod operator;
mod packer;
mod pairing;
mod report;
mod rules;
mod summary;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::values::FOLDINGS;
use crate::planner::registry::Registry;
use crate::planner::table_function::{ArgumentKind, Arguments, TableFunction, unqualified};
use names::Names;
pub(crate) use report::Report;
use rules::Rules;

/// The arguments of [`DataFrameExt::table_diff`](crate::DataFrameExt::table_diff) and
/// [`DataFrameExt::diff_summary`](crate::DataFrameExt::diff_summary).
///
/// ```
/// use datafusion::prelude::{col, lit, named_struct};
/// use datafusion_fu::{Columns, Diff};
///
/// let diff = Diff::by_key([col("id")])
///     .with_ignored(["updated_at"])
///     .with_renamed([("zip", "postcode")])
///     .with_trim(Columns::All)
///     .with_tolerance(named_struct(vec![lit("price"), lit(0.01)]));
/// ```
#[derive(Debug, Clone)]
pub struct Diff {
    key: Option<Vec<Expr>>,
    renames: Vec<(String, String)>,
    rules: Rules,
    tolerance: Option<Expr>,
    relative_tolerance: Option<Expr>,
}

/// The columns that an argument of a [`Diff`] applies to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Columns {
    /// Every column.
    All,
    /// These, and whatever is nested in them. A nested field is written `a.b`.
    Named(Vec<String>),
}

impl Columns {
    fn into_paths(self) -> Vec<String> {
        match self {
            Self::All => vec![String::new()],
            Self::Named(names) => names.into_iter().filter(|name| !name.is_empty()).collect(),
        }
    }
}

impl Diff {
    /// Pairs rows by `key`, whose columns must be in both tables.
    pub fn by_key(key: impl IntoIterator<Item = Expr>) -> Self {
        Self { key: Some(key.into_iter().collect()), ..Self::whole_rows() }
    }

    /// Compares the tables as multisets of rows.
    pub fn whole_rows() -> Self {
        let (renames, rules) = Default::default();
        Self { key: None, renames, rules, tolerance: None, relative_tolerance: None }
    }

    /// Leaves these columns out of the comparison. Nested ones are written `a.b`.
    #[must_use]
    pub fn with_ignored(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.rules.ignored = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Pairs each of these columns of the old table with the one beside it of the new.
    #[must_use]
    pub fn with_renamed<S: Into<String>>(self, pairs: impl IntoIterator<Item = (S, S)>) -> Self {
        Self {
            renames: pairs.into_iter().map(|(old, new)| (old.into(), new.into())).collect(),
            ..self
        }
    }

    /// Overlooks white space at both ends of text, in keys too.
    #[must_use]
    pub fn with_trim(mut self, columns: Columns) -> Self {
        self.rules.folded[0] = columns.into_paths();
        self
    }

    /// Overlooks the letter case of text, in keys too.
    #[must_use]
    pub fn with_ignore_case(mut self, columns: Columns) -> Self {
        self.rules.folded[1] = columns.into_paths();
        self
    }

    /// Takes empty text for NULL, in keys too.
    #[must_use]
    pub fn with_empty_as_null(mut self, columns: Columns) -> Self {
        self.rules.folded[2] = columns.into_paths();
        self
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

    /// The columns of the `old` table, under the names that they have in the result. A column that
    /// is paired has the name of its partner in `new`.
    pub fn paired_names(&self, old: &Fields, new: &Fields) -> Result<Fields> {
        let [old, _] = self.names(old, new)?.sides;
        Ok(old)
    }

    /// What [`Diff::with_ignored`] was given.
    pub fn ignored(&self) -> &[String] {
        &self.rules.ignored
    }

    /// The name in the result of the column that `argument` calls `name`.
    pub fn resolve(&self, [old, new]: [&Fields; 2], argument: &str, name: &str) -> Result<String> {
        self.names(old, new)?.resolve(argument, name)
    }

    fn names(&self, old: &Fields, new: &Fields) -> Result<Names> {
        Names::new(Report::Rows.function(), &[old.clone(), new.clone()], &self.renames)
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
    let [trim, ignore_case, empty_as_null] = FOLDINGS.map(|name| match arguments.flag(name) {
        Some(true) => Ok(Columns::All.into_paths()),
        Some(false) => Ok(Vec::new()),
        None => arguments.names(name).map(|names| Columns::Named(names).into_paths()),
    });
    let folded = [trim?, ignore_case?, empty_as_null?];
    let diff = Diff {
        key: arguments.exprs("key", &either)?,
        renames: arguments.name_pairs("rename")?,
        rules: Rules { ignored: arguments.names("ignore")?, folded },
        tolerance: arguments.expr("tolerance", &either)?,
        relative_tolerance: arguments.expr("relative_tolerance", &either)?,
    };
    diff.plan(tables, report)
}

pub(super) fn add_to(registry: &mut Registry) {
    let options = const {
        &[
            ArgumentKind::Columns.optional("key"),
            ArgumentKind::Names.optional("ignore"),
            ArgumentKind::Constant.optional("tolerance"),
            ArgumentKind::Constant.optional("relative_tolerance"),
            ArgumentKind::NamePairs.optional("rename"),
            ArgumentKind::NamesOrAll.optional("trim"),
            ArgumentKind::NamesOrAll.optional("ignore_case"),
            ArgumentKind::NamesOrAll.optional("empty_as_null"),
        ]
    };
    registry.table_functions.push(TableFunction {
        name: Report::Rows.function(),
        tables: &["old", "new"],
        options,
        usage: "table_diff(old, new, key => id)",
        plan: |tables, arguments| plan_sql(tables, arguments, Report::Rows),
    });
    registry.table_functions.push(TableFunction {
        name: Report::Counts.function(),
        tables: &["old", "new"],
        options,
        usage: "diff_summary(old, new, key => id)",
        plan: |tables, arguments| plan_sql(tables, arguments, Report::Counts),
    });
    registry.scalars.extend(
        [functions::sides_udf(), functions::key_udf(), names::relabel_udf()].map(Into::into),
    );
    registry.add(&functions::ROWS);
    registry.add(&functions::COUNTS);
    registry.table_operators.push((operator::NAME, operator::recognize));
    registry.docs.extend(docs::DOCS);
}
