//! Works out how far a count must go for the expressions that read it.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::functions::core::least::LeastFunc;
use datafusion::logical_expr::{Expr, Operator};

/// The cap of a column whose exact value matters.
pub(super) const EXACT: u64 = u64::MAX;

/// For each column that is read, the least `cap` at which `least(column, cap)` serves as well.
#[derive(Debug, Clone, Default)]
pub(super) struct Uses(HashMap<Column, u64>);

impl Uses {
    pub fn cap_of(&self, column: &Column) -> u64 {
        self.0.get(column).copied().unwrap_or(1)
    }

    pub fn require(&mut self, column: &Column, cap: u64) {
        self.0.insert(column.clone(), self.cap_of(column).max(cap));
    }

    /// Takes note of everything that `expr` reads.
    pub fn read(&mut self, expr: &Expr) -> Result<()> {
        expr.apply(|part| {
            if let Some((column, cap)) = capped_use(part) {
                self.require(column, cap);
                return Ok(TreeNodeRecursion::Jump);
            }
            if let Expr::Column(column) = part {
                self.require(column, EXACT);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }
}

/// The only column in `expr`, if all values from some cap up give `expr` the same value.
fn capped_use(expr: &Expr) -> Option<(&Column, u64)> {
    use Operator::*;
    // Casts saturate, so a constant out of range gives a cap of 0 or EXACT.
    let reaching = |limit: f64| limit.ceil() as u64;
    let past = |limit: f64| (limit.floor() + 1.0) as u64;
    match expr {
        Expr::BinaryExpr(test) => {
            let (column, op, limit) = match (column_in(&test.left), column_in(&test.right)) {
                (Some(column), _) => (column, test.op, number(&test.right)?),
                (_, column) => (column?, test.op.swap()?, number(&test.left)?),
            };
            match op {
                Lt | GtEq => Some((column, reaching(limit))),
                Gt | LtEq | Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom => {
                    Some((column, past(limit)))
                }
                _ => None,
            }
        }
        Expr::InList(test) => Some((column_in(&test.expr)?, past(greatest(test.list.iter())?))),
        Expr::ScalarFunction(call) if call.func.inner().is::<LeastFunc>() => {
            let column = call.args.iter().find_map(column_in)?;
            let others = call.args.iter().filter(|argument| column_in(argument) != Some(column));
            Some((column, reaching(greatest(others)?)))
        }
        _ => None,
    }
}

/// A column, perhaps cast to a type that keeps small counts as they are.
fn column_in(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Cast(cast) => match cast.field.data_type() {
            DataType::Int64
            | DataType::UInt64
            | DataType::Float64
            | DataType::Decimal128(20.., 0..) => cast.expr.try_as_col(),
            _ => None,
        },
        _ => expr.try_as_col(),
    }
}

fn number(expr: &Expr) -> Option<f64> {
    let value = expr.as_literal().filter(|value| value.data_type().is_numeric())?;
    match value.cast_to(&DataType::Float64) {
        // A decimal may have been rounded onto a whole number from just above it.
        Ok(ScalarValue::Float64(Some(limit))) if value.data_type().is_decimal() => {
            Some(limit + 1.0)
        }
        Ok(ScalarValue::Float64(limit)) => limit.filter(|limit| limit.is_finite()),
        _ => None,
    }
}

fn greatest<'a>(constants: impl Iterator<Item = &'a Expr>) -> Option<f64> {
    constants.map(number).reduce(|a, b| Some(a?.max(b?)))?
}
