//! `fill_gaps`: a row for each step of a time series that has none.

mod fill;
mod grid;
mod scan;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::builder::{Events, not_a_column, output};
use super::job::{KEY, TIME};
use super::operation::{Added, added};
use crate::common::suggest::did_you_mean;
use crate::planner::registry::Registry;
use crate::planner::table_function::{
    ArgumentKind, Arguments, TableFunction, all_columns, row_exprs, struct_of,
};
use crate::udf::doc::{FunctionDoc, FunctionKind};
pub(super) use scan::FILL_GAPS;

const NAME: &str = "fill_gaps";
// Constants with a field for some of the table's columns.
const FILL: &str = "fill";
const KEY_COLUMNS: &str = "key_columns";
const TIME_COLUMN: &str = "time_column";

/// The arguments of [`DataFrameExt::fill_gaps`](crate::DataFrameExt::fill_gaps).
#[derive(Debug, Clone)]
pub struct FillGaps {
    key: Vec<Expr>,
    time: Expr,
    every: Expr,
    first: Option<Expr>,
    last: Option<Expr>,
    fill: Vec<(String, Expr)>,
    prefix: String,
}

impl FillGaps {
    /// `time` is a column. `every` is an interval or text such as `lit("1 day")`, or a whole number
    /// if the time is one.
    pub fn new(time: Expr, every: Expr) -> Self {
        let (key, first, last, fill, prefix) = Default::default();
        Self { key, time, every, first, last, fill, prefix }
    }

    /// Makes a series for each value of these columns.
    #[must_use]
    pub fn with_key(self, key: impl IntoIterator<Item = Expr>) -> Self {
        Self { key: key.into_iter().collect(), ..self }
    }

    /// Starts each series at `first`, and not at its own first time.
    #[must_use]
    pub fn with_first(self, first: Expr) -> Self {
        Self { first: Some(first), ..self }
    }

    /// Fills each series up to `last`, and not up to its own last time.
    #[must_use]
    pub fn with_last(self, last: Expr) -> Self {
        Self { last: Some(last), ..self }
    }

    /// Fills `column` with a constant, or as `lit("previous")`, `lit("next")` or `lit("linear")` says.
    #[must_use]
    pub fn with_fill(mut self, column: impl Into<String>, fill: Expr) -> Self {
        self.fill.push((column.into(), fill));
        self
    }

    /// Puts `prefix` before the name of the added column.
    #[must_use]
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    pub(crate) fn plan(self, table: LogicalPlan) -> Result<LogicalPlan> {
        let is_never_empty = self.key.is_empty() && self.first.is_some() && self.last.is_some();
        let time = row_exprs(NAME, TIME, vec![self.time], &table)?.remove(0);
        let time_column = plain_columns(TIME, std::slice::from_ref(&time))?;
        let (columns, mut events) = (all_columns(&table), Events::new(&FILL_GAPS, table));
        let keys = if self.key.is_empty() { self.key } else { events.read(KEY, KEY, self.key)? };
        let keys = plain_columns(KEY, &keys)?;
        if keys.contains(&time_column[0]) {
            return plan_err!(
                "{NAME}: the time cannot be a part of the key, got {time} in both; take it out of key"
            );
        }
        events.read_time(time)?;
        events.mark(KEY_COLUMNS, keys.iter().map(Column::flat_name));
        events.mark(TIME_COLUMN, time_column.iter().map(Column::flat_name));

        let (mut taken, mut fills) = ([keys, time_column].concat(), Vec::new());
        for (name, fill) in self.fill {
            let column = column_named(&name, events.table().schema())?;
            if taken.contains(&column) {
                return plan_err!(
                    "{NAME}: fill names each column once, and neither the key nor the time, got \
                     {name:?}; leave it out"
                );
            }
            fills.push((column.flat_name(), fill));
            taken.push(column);
        }
        events.constant(FILL, (!fills.is_empty()).then(|| struct_of(fills)));
        events.constant("every", Some(self.every));
        events.constant("first", self.first);
        events.constant("last", self.last);
        let mut node = events.node(vec![Added::Of(DataType::Boolean)])?;
        if is_never_empty {
            // DataFusion moves a filter that reads no column below the job, but not below a limit.
            node = node.limit(0, Some(scan::MAX_ROWS))?;
        }
        output(NAME, node, columns, &self.prefix, [("filled", added(0))])
    }
}

fn plain_columns(argument: &str, exprs: &[Expr]) -> Result<Vec<Column>> {
    let column =
        |expr: &Expr| expr.try_as_col().cloned().ok_or_else(|| not_a_column(NAME, argument, expr));
    exprs.iter().map(column).collect()
}

/// The column that has this name, or else has it in another letter case.
fn column_named(name: &str, schema: &DFSchema) -> Result<Column> {
    let columns = schema.columns();
    let exact = columns.iter().filter(|own| own.name == name).exactly_one().ok();
    let alike = || columns.iter().filter(|own| unicase::eq(own.name(), name)).exactly_one().ok();
    exact.or_else(alike).cloned().ok_or_else(|| {
        let hint = did_you_mean(name, columns.iter().map(Column::name));
        plan_datafusion_err!(
            "{NAME}: each name in fill must be that of one column, got {name:?}{hint}; write fill => \
             {{orders: 0, price: 'previous'}}"
        )
    })
}

fn plan_sql(mut tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let table = tables.remove(0);
    let schema = table.schema();
    let gaps = FillGaps {
        key: given.exprs("key", schema)?.unwrap_or_default(),
        time: given.required_expr("time", schema)?,
        every: given.required_expr("every", schema)?,
        first: given.expr("first", schema)?,
        last: given.expr("last", schema)?,
        fill: given.labelled(FILL, schema)?.unwrap_or_default(),
        prefix: given.text("prefix", schema)?.unwrap_or_default(),
    };
    gaps.plan(table)
}

pub(super) fn add_to(registry: &mut Registry) {
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["t"],
        options: const {
            &[
                ArgumentKind::Columns.optional("key"),
                ArgumentKind::Column.required("time"),
                ArgumentKind::Constant.required("every"),
                ArgumentKind::Constant.optional("first"),
                ArgumentKind::Constant.optional("last"),
                ArgumentKind::Constant.optional(FILL),
                ArgumentKind::Constant.optional("prefix"),
            ]
        },
        usage: "fill_gaps(t, key => k, time => day, every => '1 day', fill => {orders: 0})",
        plan: plan_sql,
    });
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "fill_gaps(t [, key => k], time => day, every => '1 day' [, first => d1] [, last => d2]\n    \
            [, fill => {orders: 0, price: 'previous', temp: 'linear'}] [, prefix => 's_'])",
        description: "Gives every row of `t`, and a new one for each step of a key's series that has \
            none. It adds `filled`, which is true on the new rows. The steps are `every` apart, from \
            `first` or the key's first time, up to `last` or its last time. Days and months follow \
            the calendar of the time's zone.\n\n\
            In a new row, a column is NULL unless `fill` gives it a constant, `'previous'`, `'next'` \
            or `'linear'`. Those three pass over NULLs. A time between two steps, or twice under one \
            key, is an error. Rows before `first`, after `last` or with a NULL time are kept. One \
            key may have at most 100 million steps.",
        example: "WITH t(day, orders, price) AS (VALUES (DATE '2026-05-01', 3, 10), (DATE '2026-05-03', 5, 12))\n\
            SELECT * FROM fill_gaps(t, time => day, every => '1 day', fill => {orders: 0, price: 'previous'})\n\
            ORDER BY day",
        result: "day | orders | price | filled\n2026-05-01 | 3 | 10 | false\n2026-05-02 | 0 | 10 | true\n\
            2026-05-03 | 5 | 12 | false",
    });
}
