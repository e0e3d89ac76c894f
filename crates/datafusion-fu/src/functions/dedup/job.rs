//! Dedup as DataFusion's nodes: group by the key, collect the top rows, and unnest them.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, DFSchemaRef, Result, UnnestOptions};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, SortExpr, ident, lit,
};
use itertools::Itertools;

use super::accumulator;
use crate::common::canonical::needs_normalizing;
use crate::planner::table_function::{
    Call, OperationNode, TableOperation, all_columns, field_at, struct_of,
};
use crate::udf::canonical::canonical_expr;
use crate::udf::constant;

/// What asked for the dedup.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// The function, which orders values under the pack's equality.
    Function,
    /// Plain SQL, which orders them as DataFusion does.
    DistinctOn,
    /// Plain SQL that also has each row's number, in a column of this name.
    RowNumber(String),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DedupJob {
    directions: Vec<SortOptions>,
    origin: Origin,
}

pub(super) fn plan(
    table: LogicalPlan,
    key: Vec<Expr>,
    order: Vec<SortExpr>,
    n: Expr,
    origin: Origin,
) -> Result<LogicalPlan> {
    let directions =
        order.iter().map(|sort| SortOptions::new(!sort.asc, sort.nulls_first)).collect();
    let order = order.into_iter().map(|sort| sort.expr).collect();
    let arguments = vec![("key", key), ("order", order), ("n", vec![n])];
    OperationNode::plan(DedupJob { directions, origin }, Call { tables: vec![table], arguments })
}

const ROWS: &str = "__fu_rows";

impl TableOperation for DedupJob {
    fn name(&self) -> &'static str {
        "dedup"
    }

    fn schema(&self, call: &Call) -> Result<DFSchemaRef> {
        if let Some(n) = constant::logical("dedup", "n", call.expr("n"), "n => 3")? {
            constant::at_least_one("dedup", "n", &n)?;
        }
        let input = call.tables[0].schema();
        let Origin::RowNumber(name) = &self.origin else { return Ok(Arc::clone(input)) };
        let number = vec![Field::new(name, DataType::UInt64, false)];
        let number = DFSchema::from_unqualified_fields(number.into(), Default::default())?;
        input.join(&number).map(Arc::new)
    }

    fn needed_columns(&self, call: &Call, read: &[usize]) -> Vec<Vec<usize>> {
        let width = call.tables[0].schema().fields().len();
        vec![read.iter().copied().filter(|index| *index < width).collect()]
    }

    fn lower(&self, call: &Call) -> Result<LogicalPlan> {
        let table = &call.tables[0];
        let schema = table.schema();
        let keys = call.exprs("key").iter().map(|key| canonical_expr(key.clone(), schema));
        let keys: Vec<Expr> = keys.try_collect()?;

        // The aggregate holds the order columns, then every column that grouping does not give
        // back.
        let mut held = Vec::new();
        for order in call.exprs("order").iter().cloned() {
            // Unpacking a dictionary keeps DataFusion's order, and gives better words.
            let as_written =
                self.origin != Origin::Function && needs_normalizing(&order.get_type(schema)?);
            held.push(if as_written { order } else { canonical_expr(order, schema)? });
        }
        let keeps_one = call.expr("n").as_literal().is_some_and(|n| n.to_string() == "1");
        let mut output = Vec::new();
        for (column, (qualifier, field)) in all_columns(table).into_iter().zip(schema.iter()) {
            if keys.contains(&column) {
                // DataFusion takes a key that passes an unnest as a plain column to be unique
                // still.
                output.push(match keeps_one {
                    true => column,
                    false => field_at(
                        struct_of([(field.name().clone(), column)]),
                        0,
                        field.is_nullable(),
                    )
                    .alias_qualified(qualifier.cloned(), field.name()),
                });
                continue;
            }
            let index = held.iter().position(|other| *other == column).unwrap_or_else(|| {
                held.push(column);
                held.len() - 1
            });
            let value = field_at(ident(ROWS), index + 1, field.is_nullable());
            output.push(value.alias_qualified(qualifier.cloned(), field.name()));
        }
        if let Origin::RowNumber(name) = &self.origin {
            output.push(field_at(ident(ROWS), 0, false).alias(name));
        }

        let keys = keys.into_iter().unique().enumerate().map(|(index, key)| match key {
            Expr::Column(_) => key,
            _ => key.alias(format!("__fu_key_{}", index + 1)),
        });
        let directions = lit(accumulator::spell_directions(&self.directions));
        let arguments = [call.expr("n").clone(), directions].into_iter().chain(held).collect();
        LogicalPlanBuilder::new(table.clone())
            .aggregate(keys, [accumulator::TOP_ROWS.udaf().call(arguments).alias(ROWS)])?
            .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
            .project(output)?
            .build()
    }
}
