//! Puts the rows of both tables in one, in which they share the columns of the key and the time.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use super::NAME;
use super::scan::RIGHT;
use crate::common::canonical::needs_rewriting;
use crate::common::types::{common_key_type, decoded};
use crate::functions::events::operation::added;
use crate::planner::table_function::all_columns;

pub(super) struct Union {
    pub plan: LogicalPlan,
    pub keys: Vec<Expr>,
    pub time: Expr,
    pub side: Expr,
    /// For each column of each table, what gives it above the job's node.
    pub columns: [Vec<Expr>; 2],
}

/// The type in which neither loses a digit, if both are of a kind.
fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Date64, Timestamp};
    match (decoded(a), decoded(b)) {
        _ if a == b => Some(a.clone()),
        (Timestamp(a, zone), Timestamp(b, other)) => {
            (zone.is_some() == other.is_some()).then(|| Timestamp(*a.max(b), zone.clone()))
        }
        (own @ Timestamp(..), Date32 | Date64) | (Date32 | Date64, own @ Timestamp(..)) => {
            Some(own.clone())
        }
        (a, b) if a.is_temporal() != b.is_temporal() && !a.is_null() && !b.is_null() => None,
        (a, b) => common_key_type(a, b),
    }
}

impl Union {
    /// `compared` has each part of the key in both tables, and last the time.
    pub fn new(tables: &[LogicalPlan; 2], compared: &[[Expr; 2]]) -> Result<Self> {
        let (mut both, last) = (Vec::new(), compared.len() - 1);
        for (index, pair) in compared.iter().enumerate() {
            let types: Vec<_> =
                (0..2).map(|side| pair[side].get_type(tables[side].schema())).try_collect()?;
            let common = common_type(&types[0], &types[1]).ok_or_else(|| {
                plan_datafusion_err!(
                    "{NAME}: the {} must be comparable in both tables, got {} and {}; cast one to the \
                     other's type, or give a timestamp its zone with AT TIME ZONE",
                    if index == last { "time" } else { "key" },
                    types[0],
                    types[1]
                )
            })?;
            let cast = |side: usize| pair[side].clone().cast_to(&common, tables[side].schema());
            both.push((format!("__fu_compared_{index}"), [cast(0)?, cast(1)?]));
        }
        let mut keys = both.iter().map(|(name, _)| ident(name)).collect_vec();
        let is_known =
            conjunction(keys.iter().cloned().map(Expr::is_not_null)).unwrap_or(lit(true));

        let mut columns = [Vec::new(), Vec::new()];
        for (side, table) in tables.iter().enumerate() {
            for (column, field) in all_columns(table).into_iter().zip(table.schema().fields()) {
                let compared_at = both[..=last].iter().position(|(_, pair)| pair[side] == column);
                let output = match (side, compared_at) {
                    (0, Some(index)) => keys[index].clone(),
                    (_, Some(index)) if index == last && !needs_rewriting(field.data_type()) => {
                        added(0)
                    }
                    _ => {
                        let name = format!("{}{}", ["__fu_left_", RIGHT][side], both.len());
                        let metadata = Some(FieldMetadata::new_from_field(field))
                            .filter(|own| !own.is_empty());
                        let null =
                            Expr::Literal(ScalarValue::try_from(field.data_type())?, metadata);
                        both.push((
                            name.clone(),
                            if side == 0 { [column, null] } else { [null, column] },
                        ));
                        ident(name)
                    }
                };
                columns[side].push(output);
            }
        }
        let side = ident("__fu_side");
        both.push((side.qualified_name().1, [lit(0_u32), lit(1_u32)]));
        let [left, right] = [0, 1].map(|side| {
            let columns = both.iter().map(|(name, pair)| pair[side].clone().alias(name));
            LogicalPlanBuilder::new(tables[side].clone()).project(columns)
        });
        // Without these, a left row with a NULL key finds nothing.
        let plan = left?.union(right?.filter(is_known)?.build()?)?.build()?;
        Ok(Self { plan, time: keys.remove(last), keys, side, columns })
    }
}
