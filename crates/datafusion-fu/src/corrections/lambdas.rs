//! A lambda's variable is numbered as a column after the last of its input. When the optimizer moves
//! the call to a wider input, it renumbers only the columns, and the variable then reads one of them.
//!
//! So before that, each variable gets a number beyond any input's width.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::LambdaVariable;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{NestedLoopJoinExec, NestedLoopJoinExecBuilder};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::guard::{Guard, PhysicalGuard};
use crate::exec::Plan;

const FIRST_NUMBER: usize = 1 << 24;

/// That is DataFusion's first rule.
pub(super) const GUARD: PhysicalGuard = Guard("OutputRequirements", |plan, rule, config| {
    rule.optimize(plan.transform_up(in_node)?.data, config)
});

fn renumbered(expr: &Arc<dyn PhysicalExpr>) -> Result<Transformed<Arc<dyn PhysicalExpr>>> {
    Arc::clone(expr).transform_up(|part| match part.downcast_ref::<LambdaVariable>() {
        Some(own) if own.index() < FIRST_NUMBER => {
            let moved = LambdaVariable::new(FIRST_NUMBER + own.index(), Arc::clone(own.field()));
            Ok(Transformed::yes(Arc::new(moved) as _))
        }
        _ => Ok(Transformed::no(part)),
    })
}

fn in_node(node: Plan) -> Result<Transformed<Plan>> {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let all = projection.expr().iter().map(|own| renumbered(&own.expr));
        let all = all.collect::<Result<Vec<_>>>()?;
        if all.iter().any(|own| own.transformed) {
            let named = (all.into_iter().zip(projection.expr()))
                .map(|(new, old)| ProjectionExpr::new(new.data, &old.alias));
            let input = Arc::clone(projection.input());
            return Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(named, input)?)));
        }
    } else if let Some(filter) = node.downcast_ref::<FilterExec>()
        && let Transformed { data, transformed: true, .. } = renumbered(filter.predicate())?
    {
        let filter = FilterExecBuilder::from(filter).with_predicate(data).build()?;
        return Ok(Transformed::yes(Arc::new(filter)));
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
        && let Some(old) = join.filter()
        && let Transformed { data, transformed: true, .. } = renumbered(old.expression())?
    {
        let new = JoinFilter::new(data, old.column_indices().to_vec(), Arc::clone(old.schema()));
        let join = NestedLoopJoinExecBuilder::from(join).with_filter(Some(new)).build()?;
        return Ok(Transformed::yes(Arc::new(join)));
    }
    Ok(Transformed::no(node))
}
