//! Gives each unseeded draw in a query an identity of its own. DataFusion computes equal
//! aggregates once, whatever their volatility.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::common::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawWindowExpr,
};
use datafusion::logical_expr::{Expr, ScalarUDF, Volatility, WindowFunctionDefinition};

use super::drawn::is_unseeded;
use crate::udf::Identity;

pub(super) fn udf(serial: u64) -> ScalarUDF {
    Identity::udf("fu_draw", Volatility::Immutable, serial)
}

#[derive(Debug, Default)]
pub(super) struct SeparateDraws(AtomicU64);

impl SeparateDraws {
    /// The call that `with` makes of `arguments`, under the name that it would have had.
    fn separate(&self, mut arguments: Vec<Expr>, with: impl Fn(Vec<Expr>) -> Expr) -> Expr {
        let name = with(arguments.clone()).schema_name().to_string();
        arguments[0] = udf(self.0.fetch_add(1, Relaxed)).call(vec![arguments[0].clone()]);
        with(arguments).alias(name)
    }
}

impl ExprPlanner for SeparateDraws {
    fn plan_aggregate(&self, call: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        if !is_unseeded(&call.func, call.args.len()) {
            return Ok(PlannerResult::Original(call));
        }
        Ok(PlannerResult::Planned(self.separate(call.args.clone(), |arguments| {
            let RawAggregateExpr { func, distinct, filter, order_by, null_treatment, .. } =
                call.clone();
            Expr::AggregateFunction(AggregateFunction::new_udf(
                func,
                arguments,
                distinct,
                filter,
                order_by,
                null_treatment,
            ))
        })))
    }

    fn plan_window(&self, call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if !matches!(&call.func_def, WindowFunctionDefinition::AggregateUDF(f) if is_unseeded(f, call.args.len()))
        {
            return Ok(PlannerResult::Original(call));
        }
        Ok(PlannerResult::Planned(self.separate(call.args.clone(), |args| {
            let RawWindowExpr {
                func_def,
                partition_by,
                order_by,
                window_frame,
                filter,
                null_treatment,
                distinct,
                ..
            } = call.clone();
            let params = WindowFunctionParams {
                args,
                partition_by,
                order_by,
                window_frame,
                filter,
                null_treatment,
                distinct,
            };
            WindowFunction { fun: func_def, params }.into()
        })))
    }
}
