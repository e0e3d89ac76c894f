//! The places where rows enter an operator, and how they must be distributed there.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_expr::{Distribution, PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;

use super::PortableExec;
use crate::exec::{BuildProbeExec, PartitionedExec, Plan, Spread};
use crate::udf::canonical;

type Expr = Arc<dyn PhysicalExpr>;

/// The operator whose order of rows `operator` counts on. No stage may end between the two.
pub(super) fn fused(operator: &Plan) -> Option<&PortableExec> {
    operator.downcast_ref::<BuildProbeExec>().filter(|own| own.needs_input_order())?;
    let mut below = operator.children()[0];
    while let Some(projection) = below.downcast_ref::<ProjectionExec>() {
        below = projection.input();
    }
    below.downcast_ref()
}

pub(crate) fn ports(operator: &Plan) -> Result<Vec<(Plan, Distribution)>> {
    if let Some(fused) = fused(operator) {
        let needed = fused.ports.iter().map(|(_, needed)| needed.clone());
        return Ok(fused.inputs.iter().cloned().zip(needed).collect());
    }
    let inputs = operator.children().into_iter().cloned().collect_vec();
    let Some(own) = operator.downcast_ref::<PartitionedExec>() else {
        // Every task needs the whole of each table that is built.
        let tables = std::iter::repeat(Distribution::SinglePartition);
        let needed = [Distribution::UnspecifiedDistribution].into_iter().chain(tables);
        return Ok(inputs.into_iter().zip(needed).collect());
    };
    let input = &inputs[0];
    match own.operator().spread() {
        Spread::Any => Ok(vec![(Arc::clone(input), Distribution::UnspecifiedDistribution)]),
        Spread::ByKey(keys) if keys.is_empty() => {
            Ok(vec![(Arc::clone(input), Distribution::SinglePartition)])
        }
        Spread::EachBranchByKey(keys) if input.is::<UnionExec>() => {
            input.children().into_iter().map(|branch| before_projection(branch, &keys)).collect()
        }
        Spread::ByKey(keys) | Spread::EachBranchByKey(keys) => Ok(vec![by_key(input, &keys)?]),
    }
}

/// A branch of a union is padded with NULLs for the other's columns, which need not be shuffled.
fn before_projection(branch: &Plan, keys: &[Expr]) -> Result<(Plan, Distribution)> {
    match branch.downcast_ref::<ProjectionExec>() {
        Some(own) if !own.expr().iter().any(|item| is_volatile(&item.expr)) => {
            let keys = keys.iter().map(|key| own.projection_expr().unproject_expr(key));
            by_key(own.input(), &keys.collect::<Result<Vec<_>>>()?)
        }
        _ => by_key(branch, keys),
    }
}

fn by_key(input: &Plan, keys: &[Expr]) -> Result<(Plan, Distribution)> {
    let keys = keys.iter().map(|key| hashable(key, &input.schema())).try_collect()?;
    Ok((Arc::clone(input), Distribution::KeyPartitioned(keys)))
}

/// A shuffle hashes a float's bits, and so would part two NaNs.
fn hashable(key: &Expr, schema: &Schema) -> Result<Expr> {
    if !key.data_type(schema)?.is_floating() {
        return Ok(Arc::clone(key));
    }
    let (function, arguments) = (Arc::new(canonical::udf()), vec![Arc::clone(key)]);
    Ok(Arc::new(ScalarFunctionExpr::try_new(function, arguments, schema, Arc::default())?))
}
