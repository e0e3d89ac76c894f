//! A key that passes through a join is remembered as one that repeats. A `GROUP BY` of it and other
//! columns then takes it for its own key, so that a later `GROUP BY`, `DISTINCT` or sort loses the
//! others. After an outer join, it does not even determine the columns of its own table. `unnest`
//! repeats keys too, and still calls them unique.
//!
//! Any rule may derive such keys anew, so they are dropped before each rule that uses keys. The SQL
//! planner adds to a `GROUP BY` whatever its keys seem to determine, so it sees none of a subquery's.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, Dependency, FunctionalDependencies, Result};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig};
use datafusion::sql::sqlparser::ast::{Expr, TableFactor, Value};

use super::guard::{self, Guard, Logical, LogicalGuard};
use crate::planner::rule::Rewritten;

pub(super) const GUARDS: [LogicalGuard; 4] = [
    Guard("eliminate_duplicated_expr", with_true_keys),
    Guard("eliminate_join", with_true_keys),
    Guard("optimize_projections", with_true_keys),
    Guard("replace_distinct_aggregate", with_true_keys),
];

fn with_true_keys(plan: LogicalPlan, rule: &Logical, config: &dyn OptimizerConfig) -> Rewritten {
    // Such a rule can make a key below a join, and then use it above.
    if rule.apply_order() == Some(ApplyOrder::BottomUp) {
        return mended(plan, &|node| rule.rewrite(node, config));
    }
    mended(plan, &|node| Ok(Transformed::no(node)))?
        .transform_data(|plan| guard::run(plan, rule, config, |_| false))
}

/// Applies `then` to each node from the bottom up, once its inputs have only true keys.
#[recursive::recursive]
fn mended(plan: LogicalPlan, then: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    let keys = |node: &LogicalPlan| -> Vec<_> {
        node.inputs().iter().map(|input| input.schema().functional_dependencies().clone()).collect()
    };
    let (before, again) = (keys(&plan), |part| mended(part, then));
    let mut node = plan.map_subqueries(again)?.transform_data(|node| node.map_children(again))?;
    let repeats = |node: &LogicalPlan| {
        node.schema().functional_dependencies().iter().any(|key| key.mode == Dependency::Multi)
    };
    if repeats(&node.data) || keys(&node.data) != before {
        node = Transformed::yes(node.data.recompute_schema()?);
    }
    let has_keys = !node.data.schema().functional_dependencies().is_empty();
    let schema = match (repeats(&node.data), &mut node.data) {
        (true, LogicalPlan::Join(join)) => Some(&mut join.schema),
        (_, LogicalPlan::Unnest(unnest)) if has_keys => Some(&mut unnest.schema),
        _ => None,
    };
    if let Some(schema) = schema {
        (*schema, node.transformed) = (without_keys(schema)?, true);
    }
    node.transform_data(|node| {
        then(node).map(|done| Transformed::new_transformed(done.data, done.transformed))
    })
}

fn without_keys(schema: &DFSchema) -> Result<DFSchemaRef> {
    schema.clone().with_functional_dependencies(FunctionalDependencies::empty()).map(Arc::new)
}

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        // The relation comes by again while it is planned, so it is marked where DataFusion never looks.
        let mark = Expr::value(Value::Null);
        match &mut relation {
            TableFactor::Table { with_hints, .. } if !with_hints.contains(&mark) => {
                with_hints.push(mark)
            }
            TableFactor::Derived { subquery, .. } if subquery.settings.is_none() => {
                subquery.settings = Some(Vec::new());
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        }
        let plan = match context.plan(relation)? {
            plan if plan.schema().functional_dependencies().is_empty() || is_table(&plan) => plan,
            LogicalPlan::SubqueryAlias(mut alias) => {
                alias.schema = without_keys(&alias.schema)?;
                LogicalPlan::SubqueryAlias(alias)
            }
            plan => {
                let schema = without_keys(plan.schema())?;
                LogicalPlan::Projection(Projection::new_from_schema(Arc::new(plan), schema))
            }
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

/// SQL lets a query select the other columns of a table whose `PRIMARY KEY` it groups by.
fn is_table(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_table(&alias.input),
        other => matches!(other, LogicalPlan::TableScan(_)),
    }
}
