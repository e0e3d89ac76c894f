//! `apply_changes` and `change_history`: a table, or its versions, from a log of its changes.

mod scan;
mod tracked;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::Itertools;

use super::builder::{Events, not_a_column, output};
use super::flags::flags_of;
use super::job::{FLAGS, Job, KEY, TIME};
use super::operation::{Added, added};
use crate::planner::registry::Registry;
use crate::planner::table_function::{
    ArgumentKind, Arguments, NamedArgument, TableFunction, all_columns, row_exprs,
};
use crate::udf::doc::{FunctionDoc, FunctionKind};
pub(super) use scan::{CURRENT, HISTORY};
use tracked::{IGNORE, TRACK, path_of, paths_read_by};

/// The arguments of [`DataFrameExt::apply_changes`](crate::DataFrameExt::apply_changes) and
/// [`DataFrameExt::change_history`](crate::DataFrameExt::change_history).
#[derive(Debug, Clone)]
pub struct Changes {
    key: Vec<Expr>,
    sequence: Vec<Expr>,
    delete: Option<Expr>,
    partial: Option<Expr>,
    track: Option<Vec<Expr>>,
    ignore: Option<Vec<Expr>>,
    prefix: String,
}

impl Changes {
    /// Each row is a change of its `key`, and `sequence` orders those.
    pub fn new(
        key: impl IntoIterator<Item = Expr>,
        sequence: impl IntoIterator<Item = Expr>,
    ) -> Self {
        let (key, sequence) = (key.into_iter().collect(), sequence.into_iter().collect());
        let (delete, partial, track, ignore, prefix) = Default::default();
        Self { key, sequence, delete, partial, track, ignore, prefix }
    }

    /// A change that meets `condition` deletes its key.
    #[must_use]
    pub fn with_delete(self, condition: Expr) -> Self {
        Self { delete: Some(condition), ..self }
    }

    /// Whether a NULL keeps the value that its column had.
    #[must_use]
    pub fn with_partial(self, partial: bool) -> Self {
        Self { partial: Some(lit(partial)), ..self }
    }

    /// In a history, only a change of these columns opens a version.
    #[must_use]
    pub fn with_track(self, columns: impl IntoIterator<Item = Expr>) -> Self {
        Self { track: Some(columns.into_iter().collect()), ..self }
    }

    /// In a history, a change of these columns opens no version.
    #[must_use]
    pub fn with_ignore(self, columns: impl IntoIterator<Item = Expr>) -> Self {
        Self { ignore: Some(columns.into_iter().collect()), ..self }
    }

    /// Puts `prefix` before the name of each column that a history adds.
    #[must_use]
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// The call, and its sequence and other arguments as resolved.
    fn events(&self, job: &'static Job, table: LogicalPlan) -> Result<(Events, [Vec<Expr>; 2])> {
        let mut events = Events::new(job, table);
        let mut others = events.read(KEY, KEY, self.key.clone())?;
        let sequence = events.read(TIME, "sequence", self.sequence.clone())?;
        if let Some(condition) = self.delete.clone() {
            let flags = flags_of(job.function, [("delete", condition)], events.table())?;
            others.extend(events.read(FLAGS, "delete", vec![flags])?);
        }
        events.constant("partial", self.partial.clone());
        Ok((events, [sequence, others]))
    }

    pub(crate) fn plan_current(self, table: LogicalPlan) -> Result<LogicalPlan> {
        let columns = all_columns(&table);
        self.events(&CURRENT, table)?.0.node(Vec::new())?.project(columns)?.build()
    }

    pub(crate) fn plan_history(self, table: LogicalPlan) -> Result<LogicalPlan> {
        let (function, columns) = (HISTORY.function, all_columns(&table));
        let schema = &Arc::clone(table.schema());
        let named = |argument, given: &Option<Vec<Expr>>| -> Result<Vec<String>> {
            let Some(given) = given else { return Ok(Vec::new()) };
            let path = |expr: &Expr| {
                path_of(expr, schema).ok_or_else(|| not_a_column(function, argument, expr))
            };
            row_exprs(function, argument, given.clone(), &table)?.iter().map(path).collect()
        };
        let (tracked, ignored) = (named(TRACK, &self.track)?, named(IGNORE, &self.ignore)?);
        if !tracked.is_empty() && !ignored.is_empty() {
            return plan_err!("{function}: takes track or ignore, got both; leave one out");
        }
        let (mut events, [sequence, others]) = self.events(&HISTORY, table)?;
        events.mark(TRACK, tracked);
        let read = sequence.iter().chain(&others).map(|expr| paths_read_by(expr, schema));
        let read: Vec<_> = read.flatten_ok().try_collect()?;
        events.mark(IGNORE, read.into_iter().chain(ignored));

        let name = |(index, part): (usize, &Expr)| match part.try_as_col() {
            Some(column)
                if sequence.iter().filter_map(Expr::try_as_col).map(Column::name).all_unique() =>
            {
                column.name.clone()
            }
            _ => format!("sequence_{}", index + 1),
        };
        let bound = match sequence.len() {
            1 => Added::Time,
            _ => Added::Times(sequence.iter().enumerate().map(name).collect()),
        };
        let node = events.node(vec![bound.clone(), bound, Added::Of(DataType::Boolean)])?;
        let names = ["valid_from", "valid_to", "is_current"];
        output(function, node, columns, &self.prefix, names.into_iter().zip((0..).map(added)))
    }
}

fn from_sql(table: &LogicalPlan, given: &mut Arguments<'_>) -> Result<Changes> {
    let schema = table.schema();
    Ok(Changes {
        key: given.required_exprs("key", schema)?,
        sequence: given.required_exprs("sequence", schema)?,
        delete: given.expr("delete", schema)?,
        partial: given.expr("partial", schema)?,
        track: given.exprs(TRACK, schema)?,
        ignore: given.exprs(IGNORE, schema)?,
        prefix: given.text("prefix", schema)?.unwrap_or_default(),
    })
}

static OPTIONS: [NamedArgument; 7] = [
    ArgumentKind::Columns.required("key"),
    ArgumentKind::Columns.required("sequence"),
    ArgumentKind::Column.optional("delete"),
    ArgumentKind::Constant.optional("partial"),
    ArgumentKind::Columns.optional(TRACK),
    ArgumentKind::Columns.optional(IGNORE),
    ArgumentKind::Constant.optional("prefix"),
];

pub(super) fn add_to(registry: &mut Registry) {
    registry.table_functions.push(TableFunction {
        name: CURRENT.function,
        tables: &["t"],
        options: &OPTIONS[..4],
        usage: "apply_changes(t, key => id, sequence => lsn, delete => op = 'D')",
        plan: |mut tables, given| from_sql(&tables[0], given)?.plan_current(tables.remove(0)),
    });
    registry.table_functions.push(TableFunction {
        name: HISTORY.function,
        tables: &["t"],
        options: &OPTIONS,
        usage: "change_history(t, key => id, sequence => lsn, delete => op = 'D')",
        plan: |mut tables, given| from_sql(&tables[0], given)?.plan_history(tables.remove(0)),
    });
    registry.docs.push(FunctionDoc {
        name: CURRENT.function,
        kind: FunctionKind::Table,
        syntax: "apply_changes(t, key => k, sequence => lsn [, delete => condition] [, partial => true])",
        description: "Gives each key's current row from a log of changes. A key whose last change \
            meets `delete` has none. With `partial`, a NULL keeps the value that its column has had \
            since the last delete. The result has the columns of `t`.\n\n\
            `sequence` orders a key's changes, and may be several columns in parentheses. A NULL in \
            it is an error. Of changes with one key and sequence, only one counts: a delete if \
            there is one, and else the least row, compared column by column with NULLs last.",
        example: "WITH log(id, lsn, op, city) AS (VALUES (1, 1, 'I', 'Oslo'), (1, 2, 'U', 'Rome'), (2, 3, 'I', 'Bern'), (2, 4, 'D', NULL))\n\
            SELECT id, city FROM apply_changes(log, key => id, sequence => lsn, delete => op = 'D')",
        result: "id | city\n1 | Rome",
    });
    registry.docs.push(FunctionDoc {
        name: HISTORY.function,
        kind: FunctionKind::Table,
        syntax: "change_history(t, key => k, sequence => lsn [, delete => condition] [, partial => true]\n    \
            [, track => (a, b) | ignore => (c, d)] [, prefix => 's_'])",
        description: "Gives each key's versions from a log of changes, as a type 2 history. It reads \
            the log as `apply_changes` does, and adds `valid_from`, `valid_to` (exclusive, and NULL \
            while the version is open) and `is_current`. With a sequence of several columns, the \
            first two are structs.\n\n\
            A delete closes the open version and opens none. A change that leaves every tracked \
            column equal extends the version, which takes that change's other values. By default, \
            all columns and fields are tracked but those that `key`, `sequence` and `delete` read.",
        example: "WITH log(id, lsn, city) AS (VALUES (1, 1, 'Oslo'), (1, 2, 'Oslo'), (1, 5, 'Rome'))\n\
            SELECT city, valid_from, valid_to, is_current FROM change_history(log, key => id, sequence => lsn)\n\
            ORDER BY valid_from",
        result: "city | valid_from | valid_to | is_current\nOslo | 1 | 5 | false\nRome | 5 | NULL | true",
    });
}
