//! Gives `WHERE kept` the query's own plan.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchemaRef, Result, internal_err};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Extension, LogicalPlan, Operator, UserDefinedLogicalNodeCore, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig};

use crate::planner::rule::{Rewritten, Rule};

/// A call of `enrich`, until the optimizer's first rule sees whether dropped rows are wanted.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(super) struct Choice {
    all_rows: LogicalPlan,
    kept_rows: LogicalPlan,
}

impl Choice {
    /// Both end with the columns `kept`, `dropped_by` and `checks`.
    pub fn plan(all_rows: LogicalPlan, kept_rows: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { all_rows, kept_rows }) })
    }

    fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }
}

impl UserDefinedLogicalNodeCore for Choice {
    fn name(&self) -> &str {
        "enrich"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.all_rows, &self.kept_rows]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.all_rows.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "enrich: all rows, or the kept ones")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        match <[_; 2]>::try_from(inputs) {
            Ok([all_rows, kept_rows]) => Ok(Self { all_rows, kept_rows }),
            Err(_) => internal_err!("enrich has two inputs"),
        }
    }
}

pub(super) const CHOOSE_ROWS: Rule = Rule("fu_enrich", Some(ApplyOrder::TopDown), choose_rows);

fn choose_rows(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
    if let Some(choice) = Choice::of(&plan) {
        return Ok(Transformed::yes(choice.all_rows.clone()));
    }
    let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
    let required = split_conjunction(&filter.predicate).into_iter().filter_map(|term| {
        plan.schema().maybe_index_of_column(tested_for_true(term).try_as_col()?)
    });
    match required.into_iter().any(|column| is_kept(&plan, column)) {
        true => with_kept_rows(plan),
        false => Ok(Transformed::no(plan)),
    }
}

fn tested_for_true(term: &Expr) -> &Expr {
    match term {
        Expr::IsTrue(inner) => inner,
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if **right == lit(true) => {
            left
        }
        _ => term,
    }
}

/// Whether this column is the `kept` of a [`Choice`], with only row-by-row nodes between.
fn is_kept(plan: &LogicalPlan, column: usize) -> bool {
    match plan {
        LogicalPlan::Filter(filter) => is_kept(&filter.input, column),
        LogicalPlan::SubqueryAlias(alias) => is_kept(&alias.input, column),
        LogicalPlan::Projection(projection) => {
            let item = projection.expr[column].clone().unalias();
            let column =
                item.try_as_col().and_then(|c| projection.input.schema().maybe_index_of_column(c));
            column.is_some_and(|column| is_kept(&projection.input, column))
        }
        _ => Choice::of(plan).is_some() && column + 3 == plan.schema().fields().len(),
    }
}

fn with_kept_rows(plan: LogicalPlan) -> Rewritten {
    match Choice::of(&plan) {
        Some(choice) => Ok(Transformed::yes(choice.kept_rows.clone())),
        None => plan.map_children(with_kept_rows)?.map_data(LogicalPlan::recompute_schema),
    }
}
