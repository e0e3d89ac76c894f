//! `asof_join`: each row of one table, with the row of another that is closest in time.

mod scan;
mod syntax;
mod union;

use std::sync::Arc;

use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit};
use itertools::Itertools;

use super::builder::Events;
use super::job::{FLAGS, KEY, TIME};
use super::operation::Added;
use super::time::time_type;
use crate::planner::registry::Registry;
use crate::planner::table_function::{
    ArgumentKind, Arguments, JoinedNames, TableFunction, row_exprs, unqualified,
};
use crate::udf::doc::{FunctionDoc, FunctionKind};
pub(super) use scan::ASOF_JOIN;
pub(crate) use syntax::nest_joins;
use union::Union;

const NAME: &str = "asof_join";
const USAGE: &str = "asof_join(a, b, key => k, time => ts)";

/// The arguments of [`DataFrameExt::asof_join`](crate::DataFrameExt::asof_join).
#[derive(Debug, Clone)]
pub struct AsofJoin {
    key: Vec<Expr>,
    time: Expr,
    right_key: Option<Vec<Expr>>,
    right_time: Option<Expr>,
    direction: Option<Expr>,
    tolerance: Option<Expr>,
    strict: Option<Expr>,
}

/// A table's columns, each with what gives it above the job's node.
type Joined = Vec<(Column, Expr)>;

impl AsofJoin {
    /// Matches each row with the latest right row that is no later, among all of them.
    pub fn new(time: Expr) -> Self {
        let (key, right_key, right_time, direction, tolerance, strict) = Default::default();
        Self { key, time, right_key, right_time, direction, tolerance, strict }
    }

    /// Matches only rows that agree on `key`.
    #[must_use]
    pub fn with_key(self, key: impl IntoIterator<Item = Expr>) -> Self {
        Self { key: key.into_iter().collect(), ..self }
    }

    /// The key in the right table, if it differs.
    #[must_use]
    pub fn with_right_key(self, key: impl IntoIterator<Item = Expr>) -> Self {
        Self { right_key: Some(key.into_iter().collect()), ..self }
    }

    /// The time in the right table, if it differs.
    #[must_use]
    pub fn with_right_time(self, time: Expr) -> Self {
        Self { right_time: Some(time), ..self }
    }

    /// `direction` is `"backward"`, `"forward"` or `"nearest"`.
    #[must_use]
    pub fn with_direction(self, direction: &str) -> Self {
        Self { direction: Some(lit(direction)), ..self }
    }

    /// A match may be at most this far away: an interval or text such as `lit("5m")`, or a number if
    /// the time is one.
    #[must_use]
    pub fn with_tolerance(self, tolerance: Expr) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Whether a row of equal time is no match.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { strict: Some(lit(strict)), ..self }
    }

    /// The job's node, the columns of both tables, and the parts of the key in both.
    fn node(
        self,
        tables: &[LogicalPlan; 2],
    ) -> Result<(LogicalPlanBuilder, [Joined; 2], Vec<[Expr; 2]>)> {
        let right_key = self.right_key.unwrap_or_else(|| self.key.clone());
        if right_key.len() != self.key.len() {
            return plan_err!(
                "{NAME}: right_key must have as many columns as key, which has {}, got {}; write \
                 key => (a, b), right_key => (c, d)",
                self.key.len(),
                right_key.len()
            );
        }
        let resolve = |argument, [left, right]: [Expr; 2]| -> Result<_> {
            let own = |expr, side: usize| row_exprs(NAME, argument, vec![expr], &tables[side]);
            Ok([own(left, 0)?.remove(0), own(right, 1)?.remove(0)])
        };
        let keys = self.key.into_iter().zip(right_key).map(|pair| resolve(KEY, pair.into()));
        let keys: Vec<_> = keys.try_collect()?;
        let times = resolve(TIME, [self.time.clone(), self.right_time.unwrap_or(self.time)])?;
        for (time, table) in times.iter().zip(tables) {
            time_type(NAME, &time.get_type(table.schema())?)?;
        }
        let union = Union::new(tables, &[keys.clone(), vec![times]].concat())?;

        let mut events = Events::new(&ASOF_JOIN, union.plan);
        if !union.keys.is_empty() {
            events.read(KEY, KEY, union.keys)?;
        }
        events.read_time(union.time)?;
        events.read(FLAGS, FLAGS, vec![union.side])?;
        events.constant("direction", self.direction);
        events.constant("tolerance", self.tolerance);
        events.constant("strict", self.strict);
        let joined = |side: usize| {
            tables[side].schema().columns().into_iter().zip(union.columns[side].clone()).collect()
        };
        Ok((events.node(vec![Added::Time])?, [0, 1].map(joined), keys))
    }

    pub(crate) fn plan(self, tables: [LogicalPlan; 2]) -> Result<LogicalPlan> {
        tables.iter().try_for_each(|table| unqualified(NAME, table.clone()).map(drop))?;
        let (node, [left, mut right], keys) = self.node(&tables)?;
        right.retain(|(column, _)| {
            !keys.iter().any(|[left, right]| {
                right.try_as_col() == Some(column)
                    && left.try_as_col().is_some_and(|left| left.name == column.name)
            })
        });
        let mut names = JoinedNames::new(&tables);
        let sides = [(left, 1), (right, 2)].into_iter();
        let columns = sides
            .flat_map(|(columns, position)| columns.into_iter().map(move |own| (own, position)));
        let columns =
            columns.map(|((column, value), at)| value.alias(names.claim(&column.name, at)));
        node.project(columns.collect_vec())?.build()
    }
}

fn plan_sql(mut tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let tables = [tables.remove(0), tables.remove(0)];
    let [left, right] = tables.each_ref().map(LogicalPlan::schema);
    let (key, time) = (given.exprs("key", left)?, given.required_expr("time", left)?);
    let right_key = match given.exprs("right_key", right)? {
        None => given.exprs("key", right)?,
        own => own,
    };
    let right_time = match given.expr("right_time", right)? {
        None => given.expr("time", right)?,
        own => own,
    };
    let join = AsofJoin {
        key: key.unwrap_or_default(),
        time,
        right_key,
        right_time,
        direction: given.expr("direction", left)?,
        tolerance: given.expr("tolerance", left)?,
        strict: given.expr("strict", left)?,
    };
    join.plan(tables)
}

pub(super) fn add_to(registry: &mut Registry) {
    registry.scalars.push(union::finer_udf().into());
    registry.relation_planners.push(Arc::new(syntax::Planner));
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["a", "b"],
        options: const {
            &[
                ArgumentKind::Columns.optional("key"),
                ArgumentKind::Column.required("time"),
                ArgumentKind::Columns.optional("right_key"),
                ArgumentKind::Column.optional("right_time"),
                ArgumentKind::Constant.optional("direction"),
                ArgumentKind::Constant.optional("tolerance"),
                ArgumentKind::Constant.optional("strict"),
            ]
        },
        usage: USAGE,
        plan: plan_sql,
    });
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "asof_join(a, b [, key => k], time => ts [, right_key => k2] [, right_time => ts2]\n    \
            [, direction => 'backward'] [, tolerance => '5m'] [, strict => true])",
        description: "Gives each row of `a` once, with the columns of the row of `b` that is closest \
            in time, or NULLs. `direction` is `'backward'` (no later), `'forward'` (no earlier) or \
            `'nearest'`, which prefers the earlier of two. A match may be at most `tolerance` away, \
            and `strict` rules out equal times. `right_key` and `right_time` name those in `b`, if \
            they differ.\n\n\
            NULL keys and times match nothing. Of rows of `b` that tie, one is chosen as in `dedup`. \
            A key that has one name in both tables appears once, and any other name that is taken \
            gets `_2`, as `b`'s time often does.",
        example: "WITH trades(sym, ts) AS (VALUES ('x', 5), ('x', 12), ('y', 3)),\n  \
            quotes(sym, ts, bid) AS (VALUES ('x', 1, 10), ('x', 9, 11), ('y', 4, 7))\n\
            SELECT * FROM asof_join(trades, quotes, key => sym, time => ts) ORDER BY sym, ts",
        result: "sym | ts | ts_2 | bid\nx | 5 | 1 | 10\nx | 12 | 9 | 11\ny | 3 | NULL | NULL",
    });
}
