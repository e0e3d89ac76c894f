//! A query's checks as `enrich` takes them apart, for programs that ask more about them.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, cast, ident};

use super::best_match::Keep;
use super::outcomes::{OUTCOMES_COLUMN, Reading};
use super::report::summary_of;
use super::rewrite::{Clause, Combinations, Scope, coerced, combinations_of, leftmost_path};
use super::try_eval::{can_fail, try_eval, value_of};
use crate::planner::hint;

/// The joins and filters at the top of a query, as plans and expressions to build on. They run in
/// a session that has the pack.
#[derive(Debug)]
pub struct Trace(Combinations);

impl Trace {
    /// `query` without the nodes that served only to plan its SQL. Call it before looking at them.
    pub fn prepare(query: LogicalPlan) -> Result<LogicalPlan> {
        query.transform_up_with_subqueries(hint::removed).data()
    }

    /// Follows the first `depth` nodes from `query` down its first inputs; the next is the input.
    /// They must all be of the kinds that `enrich` looks inside. Errors name `function`.
    pub fn new(function: &'static str, query: &LogicalPlan, depth: usize) -> Result<Self> {
        let query = coerced(query.clone())?;
        let mut nodes: Vec<_> = leftmost_path(&query).take(depth + 1).collect();
        let input = nodes.pop().unwrap_or(&query);
        nodes.reverse();
        combinations_of(function, input, &nodes).map(Self)
    }

    /// In the order of the checks.
    pub fn clauses(&self) -> &[Clause] {
        &self.0.clauses
    }

    /// One for each check.
    pub fn labels(&self) -> &[String] {
        &self.0.labels
    }

    /// The columns of the input.
    pub fn input(&self) -> &Scope {
        &self.0.input
    }

    /// The columns of the query.
    pub fn output(&self) -> &Scope {
        &self.0.output
    }

    /// The rows of `enrich_summary`.
    pub fn summary(&self) -> Result<LogicalPlan> {
        summary_of(&self.0)
    }

    /// Each input row with every combination of the rows that its joins find.
    pub fn combinations(&self) -> LogicalPlan {
        self.0.plan.clone()
    }

    /// The combinations that `enrich` returns: the kept ones, and one for each other input row.
    pub fn rows(&self) -> Result<LogicalPlan> {
        Keep::All.plan(&self.0)
    }

    /// The index of the first check that a combination does not pass, as a `BIGINT`, or NULL.
    pub fn dropped_at(&self) -> Expr {
        let indices: Vec<_> = (0..self.labels().len()).map(|index| index.to_string()).collect();
        cast(Reading::DroppedBy.of(ident(OUTCOMES_COLUMN), &indices), DataType::Int64)
    }

    /// `expr`, which reads `scope` and has no subquery, for a combination. It is NULL if it fails.
    pub fn value(&self, scope: &Scope, expr: &Expr) -> Result<Expr> {
        let replace = |part: Expr| match &part {
            Expr::Column(column) => {
                Ok(Transformed::yes(scope.exprs[scope.schema.index_of_column(column)?].clone()))
            }
            _ => Ok(Transformed::no(part)),
        };
        let value = expr.clone().transform_up(replace).data()?;
        Ok(if can_fail(&value, self.0.plan.schema()) { value_of(try_eval(value)) } else { value })
    }
}
