//! Puts a job's node together from the caller's arguments, and names its result.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, DataFusionError, Result, plan_datafusion_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use super::job::{Job, KEY, TIME};
use super::operation::{Added, Operation};
use super::time::time_type;
use crate::planner::table_function::{
    Call, OperationNode, all_columns, named_keys, row_exprs, struct_of, with_added,
};

const COMPUTED: &str = "__fu_argument_";

/// A call of a job that is being put together.
pub(super) struct Events {
    job: &'static Job,
    /// The caller's table, and the columns of `arguments` that it lacks.
    table: LogicalPlan,
    computed: Vec<Expr>,
    arguments: Vec<(&'static str, Vec<Expr>)>,
    constants: Vec<(&'static str, Vec<Expr>)>,
}

impl Events {
    pub fn new(job: &'static Job, table: LogicalPlan) -> Self {
        Self { job, table, computed: Vec::new(), arguments: Vec::new(), constants: Vec::new() }
    }

    pub fn table(&self) -> &LogicalPlan {
        &self.table
    }

    /// Has the job read `exprs`, which the caller gave as `argument`. Returns them as resolved.
    pub fn read(
        &mut self,
        role: &'static str,
        argument: &str,
        exprs: Vec<Expr>,
    ) -> Result<Vec<Expr>> {
        let exprs = row_exprs(self.job.function, argument, exprs, &self.table)?;
        // As columns, they are computed once, and what they read need not be carried along.
        let as_column = |expr: &Expr| match expr {
            Expr::Column(_) => expr.clone(),
            _ => self.compute(expr),
        };
        let columns = exprs.iter().map(as_column).collect();
        self.arguments.push((role, columns));
        Ok(exprs)
    }

    /// Reads a time that is a timestamp, a date or a number, and returns its type.
    pub fn read_time(&mut self, time: Expr) -> Result<DataType> {
        let time = self.read(TIME, TIME, vec![time])?;
        time_type(self.job.function, &time[0].get_type(self.table.schema())?)
    }

    /// Reads the key of a job that passes it on, and returns its columns in the result.
    pub fn read_named_key(&mut self, key: Vec<Expr>) -> Result<Vec<Expr>> {
        let key = row_exprs(self.job.function, KEY, key, &self.table)?;
        // Even a column, since DataFusion cannot move the read of a field past `k AS k`.
        let columns = key.iter().map(|part| self.compute(part)).collect_vec();
        self.arguments.push((KEY, columns.clone()));
        let names =
            named_keys(self.job.function, key)?.into_iter().map(|own| own.qualified_name().1);
        Ok(columns.into_iter().zip(names).map(|(column, name)| column.alias(name)).collect())
    }

    fn compute(&mut self, expr: &Expr) -> Expr {
        let name = format!("{COMPUTED}{}", self.computed.len());
        self.computed.push(expr.clone().alias(&name));
        ident(name)
    }

    /// The columns that the job reads in this role.
    pub fn columns(&self, role: &str) -> Vec<Expr> {
        let own = self.arguments.iter().filter(|(other, _)| *other == role);
        own.flat_map(|(_, columns)| columns).cloned().collect()
    }

    pub fn constant(&mut self, name: &'static str, value: Option<Expr>) {
        self.constants.extend(value.map(|value| (name, vec![value])));
    }

    /// A constant with a field of each of these names.
    pub fn mark(&mut self, name: &'static str, names: impl IntoIterator<Item = String>) {
        let marks = names.into_iter().unique().map(|own| (own, lit(true))).collect_vec();
        self.constant(name, (!marks.is_empty()).then(|| struct_of(marks)));
    }

    /// The job's node. The columns that it adds are [`added`](super::operation::added).
    pub fn node(self, added: Vec<Added>) -> Result<LogicalPlanBuilder> {
        let Self { job, table, computed, mut arguments, constants } = self;
        let columns = all_columns(&table).into_iter().chain(computed);
        let table = LogicalPlanBuilder::new(table).project(columns.collect_vec())?.build()?;
        let roles = arguments.len();
        arguments.extend(constants);
        let call = Call { tables: vec![table], arguments };
        OperationNode::plan(Operation { job, roles, added }, call).map(LogicalPlanBuilder::new)
    }
}

/// Whether the passed column of this name is an argument's, and not the caller's.
pub(super) fn is_computed(name: &str) -> bool {
    name.starts_with(COMPUTED)
}

/// `passed`, and then each of `added` under its name after `prefix`.
pub(super) fn output<'a>(
    function: &str,
    node: LogicalPlanBuilder,
    passed: Vec<Expr>,
    prefix: &str,
    added: impl IntoIterator<Item = (&'a str, Expr)>,
) -> Result<LogicalPlan> {
    let added =
        added.into_iter().map(|(name, expr)| (format!("{prefix}{name}"), expr)).collect_vec();
    let fields = passed.iter().map(|column| column.to_field(node.schema())).try_collect()?;
    let names = added.iter().map(|(name, _)| Field::new(name, DataType::Null, true)).collect();
    with_added(function, &DFSchema::new_with_metadata(fields, Default::default())?, names)?;
    node.project(passed.into_iter().chain(added.into_iter().map(|(name, e)| e.alias(name))))?
        .build()
}

pub(super) fn not_a_column(function: &str, argument: &str, got: &Expr) -> DataFusionError {
    plan_datafusion_err!(
        "{function}: {argument} must name a column, got {}; compute it in a (SELECT ...) and pass \
         that as the table",
        got.human_display()
    )
}
