//! Keeps comparisons exact in a file whose timestamps are coarser than the table's.
//!
//! DataFusion 55 moves the cast from the column to the constant, and truncates it. So the constant
//! is first rounded, in the direction that keeps the answer.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Literal, case, is_not_null, lit,
};

type Physical = Arc<dyn PhysicalExpr>;

/// `expr` is over the columns of `file`.
pub fn with_exact_times(expr: Physical, file: &SchemaRef) -> Result<Physical> {
    let own = ForFile { file: Arc::clone(file) };
    let round =
        |part: Physical| Ok(own.rounded(&part).map_or(Transformed::no(part), Transformed::yes));
    Ok(expr.transform_up(round)?.data.transform_up(|part| own.pinned(part))?.data)
}

struct ForFile {
    file: SchemaRef,
}

impl ForFile {
    /// Any other cast between units goes inside a CASE, out of which it is not moved.
    fn pinned(&self, part: Physical) -> Result<Transformed<Physical>> {
        let Some(cast) = part.downcast_ref::<CastExpr>() else { return Ok(Transformed::no(part)) };
        match (cast.expr().data_type(&self.file)?, cast.cast_type()) {
            (DataType::Timestamp(stored, _), DataType::Timestamp(wanted, _))
                if stored < *wanted =>
            {
                case(None, vec![(is_not_null(Arc::clone(cast.expr()))?, part)], None)
                    .map(Transformed::yes)
            }
            _ => Ok(Transformed::no(part)),
        }
    }

    fn rounded(&self, test: &Physical) -> Option<Physical> {
        let test = test.downcast_ref::<BinaryExpr>()?;
        let cast = test.left().downcast_ref::<CastExpr>()?;
        let constant = test.right().downcast_ref::<Literal>()?.value();
        let (stored, wanted) = (cast.expr().data_type(&self.file).ok()?, cast.cast_type());
        let (DataType::Timestamp(coarse, zone), DataType::Timestamp(fine, other)) =
            (&stored, wanted)
        else {
            return None;
        };
        if zone.is_some() != other.is_some() {
            return None;
        }
        // Each unit is a thousandth of the one before.
        let step = 1000_i64.pow((*fine as u32).checked_sub(*coarse as u32)?);
        let count = i64::try_from(constant.cast_to(&DataType::Int64).ok()?).ok()?;
        let below = count.checked_div_euclid(step)?;
        let below = lit(ScalarValue::from(below).cast_to(&stored).ok()?);
        let join = |left: &Physical, operator, right: &Physical| -> Physical {
            Arc::new(BinaryExpr::new(Arc::clone(left), operator, Arc::clone(right)))
        };
        let earlier = join(cast.expr(), Operator::LtEq, &below);
        let later = join(cast.expr(), Operator::Gt, &below);
        match test.op() {
            Operator::Plus | Operator::Minus => None,
            comparison if count % step == 0 => Some(join(cast.expr(), *comparison, &below)),
            Operator::Lt | Operator::LtEq => Some(earlier),
            Operator::Gt | Operator::GtEq => Some(later),
            Operator::Eq => Some(join(&earlier, Operator::And, &later)),
            Operator::NotEq => Some(join(&earlier, Operator::Or, &later)),
            _ => None,
        }
    }
}
