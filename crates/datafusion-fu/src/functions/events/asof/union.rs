//! Puts the rows of both tables in one, in which they share the columns of the key and the time.

use datafusion::arrow::array::Array;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Result, ScalarValue, exec_err, plan_datafusion_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ScalarUDF, ident, lit,
};
use itertools::Itertools;

use super::NAME;
use super::scan::RIGHT;
use crate::common::canonical::needs_rewriting;
use crate::common::types::{common_key_type, decoded};
use crate::functions::events::operation::added;
use crate::planner::table_function::all_columns;
use crate::udf::Internal;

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
        (own @ Timestamp(_, zone), Date32 | Date64)
        | (Date32 | Date64, own @ Timestamp(_, zone)) => zone.is_none().then(|| own.clone()),
        (a, b) if a.is_temporal() != b.is_temporal() && !a.is_null() && !b.is_null() => None,
        (a, b) => common_key_type(a, b),
    }
}

/// `fu_finer(time, like)`: a cast, whose error says what to do.
pub(super) fn finer_udf() -> ScalarUDF {
    Internal::udf(
        "fu_finer",
        Some(2),
        |call| Ok(Field::new("", call.arg_fields[1].data_type().clone(), true)),
        |call| {
            let (times, wanted) = (call.args[0].to_array(call.number_rows)?, call.return_type());
            let finer = cast(&times, wanted)?;
            let known = times.logical_nulls();
            let is_lost = |row: &usize| {
                finer.is_null(*row) && known.as_ref().is_none_or(|own| own.is_valid(*row))
            };
            match (0..finer.len()).take_while(|_| finer.null_count() > 0).find(is_lost) {
                None => Ok(finer),
                Some(row) => exec_err!(
                    "{NAME}: times are compared in the finer of their units, {wanted}, got {}, which that \
                     cannot hold; cast the other table's time to TIMESTAMP(6)",
                    array_value_to_string(&times, row)?
                ),
            }
        },
    )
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
                     other's type, or give a date or a timestamp its zone with AT TIME ZONE",
                    if index == last { "time" } else { "key" },
                    types[0],
                    types[1]
                )
            })?;
            let cast = |side: usize| match &common {
                DataType::Timestamp(..) if types[side] != common => Ok(finer_udf()
                    .call(vec![pair[side].clone(), lit(ScalarValue::try_from(&common)?)])),
                _ => pair[side].clone().cast_to(&common, tables[side].schema()),
            };
            both.push((format!("__fu_compared_{index}"), [cast(0)?, cast(1)?]));
        }
        let mut keys = both.iter().map(|(name, _)| ident(name)).collect_vec();
        // Without these right rows, a left row with a NULL key finds nothing.
        let is_known =
            conjunction(both[..last].iter().map(|(_, pair)| pair[1].clone().is_not_null()));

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
        let columns_of =
            |side: usize| both.iter().map(move |(name, pair)| pair[side].clone().alias(name));
        let [left, mut right] = tables.clone().map(LogicalPlanBuilder::new);
        if let Some(is_known) = is_known {
            right = right.filter(is_known)?;
        }
        let plan =
            left.project(columns_of(0))?.union(right.project(columns_of(1))?.build()?)?.build()?;
        Ok(Self { plan, time: keys.remove(last), keys, side, columns })
    }
}
