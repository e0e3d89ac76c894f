//! Scalar subqueries, each run as a job of its own while its query is planned.
//!
//! DataFusion shares such a value within one process. Ballista's way, a join, repeats the query's
//! rows where the subquery wrongly gives several.

use std::collections::hash_map::{Entry, HashMap};

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

/// `query` with a constant for each scalar subquery that does not depend on the row.
pub async fn with_their_values(
    query: &LogicalPlan,
    planner: &(dyn QueryPlanner + Sync),
    session: &dyn Session,
) -> Result<LogicalPlan> {
    let mut values = HashMap::new();
    for subquery in uncorrelated(query)? {
        if let Entry::Vacant(entry) = values.entry(subquery) {
            let value = value_of(entry.key(), planner, session).await?;
            entry.insert(value);
        }
    }
    if values.is_empty() {
        return Ok(query.clone());
    }
    let constant = |expr: Expr| match &expr {
        Expr::ScalarSubquery(subquery) if values.contains_key(subquery) => {
            Ok(Transformed::yes(lit(values[subquery].clone())))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let substitute = |node: LogicalPlan| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(constant)?.update_data(|expr| name.restore(expr)))
        })
    };
    Ok(query.clone().transform_up(substitute)?.data)
}

fn uncorrelated(query: &LogicalPlan) -> Result<Vec<Subquery>> {
    let mut found = Vec::new();
    let mut visit = |expr: &Expr| {
        match expr {
            Expr::ScalarSubquery(subquery) if subquery.outer_ref_columns.is_empty() => {
                found.push(subquery.clone());
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    };
    query.apply(|node| node.apply_expressions(|expr| expr.apply(&mut visit)))?;
    Ok(found)
}

async fn value_of(
    subquery: &Subquery,
    planner: &(dyn QueryPlanner + Sync),
    session: &dyn Session,
) -> Result<ScalarValue> {
    let plan = planner.create_physical_plan(&subquery.subquery, session).await?;
    let mut value = ScalarValue::try_from(plan.schema().field(0).data_type())?;
    let (mut batches, mut rows) = (execute_stream(plan, session.task_ctx())?, 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
        if rows > 1 {
            return exec_err!("Scalar subquery returned more than one row");
        }
        if batch.num_rows() == 1 {
            value = ScalarValue::try_from_array(batch.column(0), 0)?;
        }
    }
    Ok(value)
}
