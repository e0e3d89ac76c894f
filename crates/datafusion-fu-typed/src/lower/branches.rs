//! One type for the branches of a CASE that gives decimals. DataFusion's choice may overflow.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::ExprSchemable;
use datafusion::prelude::{Expr, cast};
use datafusion_fu_files::merge_columns;

pub(crate) fn widen_branches(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let widen = |expr: Expr| {
        let Expr::Case(mut case) = expr else { return Ok(Transformed::no(expr)) };
        let values = case.when_then_expr.iter_mut().map(|(_, value)| value);
        let values: Vec<_> = values.chain(&mut case.else_expr).collect();
        let types = values.iter().map(|value| value.get_type(schema));
        if let Some(common) = common_type(&types.collect::<Result<Vec<_>>>()?) {
            for value in values {
                **value = cast(std::mem::take(value), common.clone());
            }
        }
        Ok(Transformed::yes(Expr::Case(case)))
    };
    Ok(expr.transform_up(widen)?.data)
}

fn common_type(types: &[DataType]) -> Option<DataType> {
    if !types.iter().any(has_decimals) || types.iter().all(|other| *other == types[0]) {
        return None;
    }
    let mut columns =
        types.iter().map(|of| Fields::from([Arc::new(Field::new("", of.clone(), true))]));
    let merged = columns.try_fold(Fields::empty(), |all, next| merge_columns(&all, &next)).ok()?;
    Some(merged[0].data_type().clone())
}

fn has_decimals(of: &DataType) -> bool {
    use DataType::*;
    match of {
        Dictionary(_, values) => has_decimals(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            has_decimals(item.data_type())
        }
        Struct(fields) => fields.iter().any(|field| has_decimals(field.data_type())),
        _ => of.is_decimal(),
    }
}
