//! `array_agg(x)[n]` is planned as `nth_value(x, n)`, which ignores `DISTINCT` and `IGNORE NULLS`,
//! and takes only a constant `n` other than 0.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::array_agg::ArrayAgg;
use datafusion::functions_aggregate::nth_value::NthValueAgg;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, GetFieldAccess};

use super::walk::{Changed, Context};

/// Builds the whole list where `nth_value` cannot stand for it.
#[derive(Debug)]
pub(super) struct Planner;

impl ExprPlanner for Planner {
    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let (Expr::AggregateFunction(call), GetFieldAccess::ListIndex { key }) =
            (&access.expr, &access.field_access)
            && call.func.inner().is::<ArrayAgg>()
            && (call.params.distinct
                || call.params.null_treatment == Some(NullTreatment::IgnoreNulls)
                || !matches!(key.as_literal(), Some(ScalarValue::Int64(Some(n))) if *n != 0))
        {
            return Ok(PlannerResult::Planned(array_element(access.expr, *key.clone())));
        }
        Ok(PlannerResult::Original(access))
    }
}

/// Refuses the same in a call of `nth_value` itself.
pub(super) fn check(expr: Expr, _: &Context) -> Changed {
    if let Expr::AggregateFunction(call) = &expr
        && call.func.inner().is::<NthValueAgg>()
    {
        if call.params.distinct {
            return plan_err!(
                "nth_value(DISTINCT ...) is not supported; write array_agg(DISTINCT x ORDER BY x)[n]"
            );
        }
        if call.params.args.get(1).and_then(Expr::as_literal) == Some(&ScalarValue::from(0_i64)) {
            return plan_err!(
                "nth_value's n cannot be 0; write 1 for the first row, or -1 for the last"
            );
        }
    }
    Ok(Transformed::no(expr))
}
