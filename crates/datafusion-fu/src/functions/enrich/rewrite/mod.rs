//! A query taken apart: every combination of its tables that outer joins give, and its checks.

mod clause;
mod comma;
mod driving_table;
mod join;
mod joined_key;
mod label;
mod links;
mod subquery;
mod table;
mod walk;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ident, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use itertools::Itertools;

use super::try_eval::{can_fail, error_of, try_eval, value_of};
use super::{ROW_ID, outcomes, row_id};
use crate::planner::table_function::all_columns;
pub use clause::{Checked, Clause, Pairing};
pub use driving_table::leftmost_path;
use label::Label;
pub use label::{Naming, readable_sql};
pub use subquery::subquery_of;

#[derive(Debug)]
pub(super) struct Rewriter {
    function: &'static str,
    /// The combinations so far. Its columns have no qualifiers, and names that differ.
    plan: LogicalPlan,
    checks: Vec<Check>,
    clauses: Vec<Clause>,
    origins: HashMap<String, Origin>,
    /// Every error that was caught, in the order of the query.
    errors: Vec<Expr>,
    fans_out: bool,
    shared_keys: Vec<walk::SharedKey>,
    joined_keys: Vec<joined_key::JoinedKey>,
    /// The terms of each WHERE and inner join, as they were written.
    row_tests: Vec<Expr>,
    names: usize,
}

#[derive(Debug)]
struct Check {
    label: Label,
    test: Expr,
    origin: Origin,
}

/// What a value rests on.
#[derive(Debug, Clone, Default)]
struct Origin {
    /// Tests that each say whether an inner join found a row.
    joins: Vec<Expr>,
    errors: Vec<Expr>,
    /// Whether it is a column of a joined table, and so NULL unless all `joins` hold.
    is_joined: bool,
}

/// The columns of a node of the query, as expressions over the combinations.
#[derive(Debug, Clone)]
pub struct Scope {
    /// The node's columns.
    pub schema: DFSchemaRef,
    pub(super) exprs: Vec<Expr>,
}

/// The parts that `enrich` and `enrich_summary` are made from.
#[derive(Debug)]
pub(super) struct Combinations {
    /// Has the columns [`ROW_ID`] and [`outcomes::OUTCOMES_COLUMN`].
    pub plan: LogicalPlan,
    pub labels: Vec<String>,
    pub clauses: Vec<Clause>,
    /// The query's columns.
    pub output: Scope,
    /// The columns of `plan` that are the same in all combinations of an input row.
    pub input: Scope,
    /// Whether an input row can have more than one combination.
    pub fans_out: bool,
}

/// `query` with its implicit casts written out, since they can fail too. A `$1` of no
/// known type has to wait.
pub(super) fn coerced(query: LogicalPlan) -> Result<LogicalPlan> {
    match query.get_parameter_types()?.values().any(Option::is_none) {
        true => Ok(query),
        false => TypeCoercion::new().analyze(query, &ConfigOptions::default()),
    }
}

pub(super) fn combinations(function: &'static str, query: &LogicalPlan) -> Result<Combinations> {
    let (input, nodes) = driving_table::split(function, query)?;
    combinations_of(function, input, &nodes)
}

/// `nodes` lead from `input` to the result.
pub(super) fn combinations_of(
    function: &'static str,
    input: &LogicalPlan,
    nodes: &[&LogicalPlan],
) -> Result<Combinations> {
    let mut funnel = Rewriter {
        function,
        plan: input.clone(),
        checks: vec![],
        clauses: vec![],
        origins: HashMap::new(),
        errors: vec![],
        fans_out: false,
        shared_keys: vec![],
        joined_keys: vec![],
        row_tests: vec![],
        names: 0,
    };
    let (plan, input) = funnel.renamed(input, Some(row_id::call().alias(ROW_ID)))?;
    funnel.plan = plan;
    let output = funnel.follow(nodes, input.clone())?;
    funnel.raise_failures_of_joined_keys()?;

    let tests = funnel.checks.iter().map(|Check { test, origin, .. }| outcomes::Test {
        passes: test.clone(),
        is_reached: conjunction(origin.joins.clone()).unwrap_or(lit(true)),
        has_error: first_error(&origin.errors).map_or(lit(false), Expr::is_not_null),
    });
    let record = outcomes::of(first_error(&funnel.errors), tests);
    funnel.add_column(record.alias(outcomes::OUTCOMES_COLUMN))?;
    let Rewriter { plan, checks, clauses, fans_out, .. } = funnel;
    let labels = label::distinct(checks.into_iter().map(|check| check.label).collect());
    Ok(Combinations { plan, labels, clauses, output, input, fans_out })
}

fn first_error(errors: &[Expr]) -> Option<Expr> {
    match errors {
        [] | [_] => errors.first().cloned(),
        _ => Some(coalesce(errors.to_vec())),
    }
}

impl Rewriter {
    fn fresh_name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}#{}", self.names)
    }

    /// `table` with a fresh name for each column, and then `extra`.
    fn renamed(
        &mut self,
        table: &LogicalPlan,
        extra: Option<Expr>,
    ) -> Result<(LogicalPlan, Scope)> {
        let schema = Arc::clone(table.schema());
        let names: Vec<_> = schema.fields().iter().map(|f| self.fresh_name(f.name())).collect();
        let columns = all_columns(table).into_iter().zip(&names).map(|(c, name)| c.alias(name));
        let plan = Projection::try_new(columns.chain(extra).collect(), Arc::new(table.clone()))?;
        let exprs = names.into_iter().map(ident).collect();
        Ok((LogicalPlan::Projection(plan), Scope { schema, exprs }))
    }

    fn add_column(&mut self, named: Expr) -> Result<()> {
        let columns = all_columns(&self.plan).into_iter().chain([named]).collect();
        let input = Arc::new(std::mem::take(&mut self.plan));
        self.plan = LogicalPlan::Projection(Projection::try_new(columns, input)?);
        Ok(())
    }

    fn origin_of<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Origin {
        let columns = exprs.into_iter().flat_map(Expr::column_refs).sorted();
        let origins: Vec<_> = columns.filter_map(|column| self.origins.get(&column.name)).collect();
        Origin {
            joins: origins.iter().flat_map(|origin| &origin.joins).unique().cloned().collect(),
            errors: origins.iter().flat_map(|origin| &origin.errors).unique().cloned().collect(),
            is_joined: false,
        }
    }

    /// Computes `expr` once per combination, and gives what reads it: NULL where it failed.
    fn compute(&mut self, expr: Expr) -> Result<Expr> {
        let (name, mut origin) = (self.fresh_name("value"), self.origin_of([&expr]));
        let mut value = ident(&name);
        if can_fail(&expr, self.plan.schema()) {
            self.add_column(try_eval(expr).alias(&name))?;
            origin.errors.push(error_of(value.clone()));
            self.errors.push(error_of(value.clone()));
            value = value_of(value);
        } else {
            self.add_column(expr.alias(&name))?;
        }
        self.origins.insert(name, origin);
        Ok(value)
    }

    /// `expr`, made safe to compute on every combination.
    fn guarded(&mut self, expr: Expr) -> Result<Expr> {
        match can_fail(&expr, self.plan.schema()) {
            true => self.compute(expr),
            false => Ok(expr),
        }
    }
}

impl Scope {
    fn join(&self, right: &Self) -> Result<Self> {
        let schema = Arc::new(self.schema.join(&right.schema)?);
        Ok(Self { schema, exprs: [self.exprs.as_slice(), &right.exprs].concat() })
    }
}
