//! Aggregates that give wrong answers, and what takes their place.
//!
//! - `sum` wraps around. <https://github.com/apache/datafusion/issues/3520>
//! - `min` and `max` of floats depend on where NaN comes, and those of intervals compare field by field.
//!   <https://github.com/apache/datafusion/pull/24433>
//! - A frame that slides subtracts floats from its total, so one huge value spoils all that follow.
//! - With many groups, `corr` loses its digits on large values, and `bit_xor` ignores `DISTINCT`.
//! - `array_agg` can be run backwards.
//! - `percentile_cont` keeps six digits of its weight. <https://github.com/apache/datafusion/issues/25266>
//! - The approximate percentiles are far off on few values, and can lie outside all of them.
//!   <https://github.com/apache/datafusion/issues/21528>, <https://github.com/apache/datafusion/issues/11870>,
//!   <https://github.com/apache/datafusion/issues/19086>

mod accumulators;
mod fold;
mod plain;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions_aggregate::approx_median::ApproxMedian;
use datafusion::functions_aggregate::approx_percentile_cont::ApproxPercentileCont;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::percentile_cont::PercentileCont;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, LogicalPlan, SortExpr, WindowFunctionDefinition, cast, lit,
};
use fold::Fold;

use super::walk::each_expr;
use crate::functions::quantile;
use crate::planner::registry::Registry;
use crate::planner::rule::Rewritten;

pub(super) fn add_to(registry: &mut Registry) {
    registry.aggregates.extend(
        [Fold::Sum, Fold::Min, Fold::Max]
            .map(Fold::udaf)
            .into_iter()
            .chain(plain::udafs())
            .map(Arc::new),
    );
}

pub(super) fn replace(node: LogicalPlan) -> Rewritten {
    if !matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(node));
    }
    let schema = Arc::clone(node.inputs()[0].schema());
    let replace = |mut part: Expr| {
        let result = matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
            .then(|| part.get_type(&schema).ok())
            .flatten();
        let has_changed = match (&mut part, result) {
            (Expr::AggregateFunction(call), Some(result)) => {
                let params = &mut call.params;
                let ranked = (!params.distinct)
                    .then(|| {
                        percentile(&call.func, &mut params.args, &mut params.order_by, &result)
                    })
                    .flatten();
                let ours = ranked.or_else(|| folded(&call.func, &params.args, &schema));
                let name = call.func.name();
                let fails_in_groups = name == "corr" || (name == "bit_xor" && params.distinct);
                let ours =
                    ours.or_else(|| fails_in_groups.then(|| plain::of(&call.func)).flatten());
                ours.map(|ours| call.func = Arc::new(ours)).is_some()
            }
            (Expr::WindowFunction(call), Some(result)) => match &mut call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => {
                    let params = &mut call.params;
                    let only_grows =
                        params.window_frame.start_bound.is_unbounded() && !params.distinct;
                    let ranked = (!params.distinct)
                        .then(|| percentile(function, &mut params.args, &mut Vec::new(), &result))
                        .flatten();
                    let ours = ranked.or_else(|| {
                        folded(function, &params.args, &schema).filter(|_| !params.distinct)
                    });
                    let slides = !only_grows && !params.distinct && !result.is_decimal();
                    let ours = ours.or_else(|| match () {
                        () if slides
                            && result == DataType::Float64
                            && function.inner().is::<Sum>() =>
                        {
                            Some(Fold::Sum.udaf())
                        }
                        () if (slides && plain::has_moments(function))
                            || function.name() == "array_agg" =>
                        {
                            plain::of(function)
                        }
                        () => None,
                    });
                    ours.map(|ours| *function = Arc::new(ours)).is_some()
                }
                WindowFunctionDefinition::WindowUDF(_) => false,
            },
            _ => false,
        };
        Ok(Transformed::new_transformed(part, has_changed))
    };
    each_expr(node, |expr| expr.transform_up(replace))
}

fn folded(function: &AggregateUDF, arguments: &[Expr], schema: &DFSchema) -> Option<AggregateUDF> {
    let (code, own) = (function.inner(), arguments.first()?.get_type(schema).ok()?);
    let is_misordered = matches!(
        own,
        DataType::Float32 | DataType::Float64 | DataType::Interval(IntervalUnit::MonthDayNano)
    );
    // DataFusion gives a decimal's sum ten more digits, where its width has them.
    let can_overflow = matches!(
        own,
        DataType::Int64
            | DataType::UInt64
            | DataType::Decimal32(..)
            | DataType::Decimal64(9.., _)
            | DataType::Decimal128(29.., _)
    );
    let fold = match () {
        () if code.is::<Sum>() && can_overflow => Fold::Sum,
        () if code.is::<Min>() && is_misordered => Fold::Min,
        () if code.is::<Max>() && is_misordered => Fold::Max,
        () => return None,
    };
    Some(fold.udaf())
}

/// Our function for a percentile, if that is what `function` is. It changes the arguments to suit.
fn percentile(
    function: &AggregateUDF,
    arguments: &mut Vec<Expr>,
    order: &mut Vec<SortExpr>,
    result: &DataType,
) -> Option<AggregateUDF> {
    let code = Some(function.inner()).filter(|_| !result.is_null())?;
    let is_exact =
        code.is::<PercentileCont>() && matches!(result, DataType::Float32 | DataType::Float64);
    let p = match arguments
        .get(1)
        .and_then(|p| p.clone().unalias().as_literal()?.cast_to(&DataType::Float64).ok())
    {
        _ if code.is::<ApproxMedian>() => 0.5,
        Some(ScalarValue::Float64(Some(p)))
            if (0.0..=1.0).contains(&p) && (is_exact || code.is::<ApproxPercentileCont>()) =>
        {
            p
        }
        _ => return None,
    };
    let is_descending = std::mem::take(order).first().is_some_and(|key| !key.asc);
    // As a decimal, since the sketch takes a probability by its shortest digits.
    let p = if is_descending { format!("{:.15}", 1.0 - p).parse().unwrap_or(1.0 - p) } else { p };
    *arguments = vec![cast(arguments.swap_remove(0), result.clone()), lit(p)];
    Some(if is_exact { quantile::INTERPOLATED.udaf() } else { quantile::QUANTILE.udaf() })
}
