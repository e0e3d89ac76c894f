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
use super::peers::{NUMBERINGS, Numbering, TOP_PEERS};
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
    /// Plain SQL that also has these numbers of each row, in columns of these names.
    Window {
        numbers: Vec<(Numbering, String)>,
        /// The one that may be at most `n`.
        limited: Numbering,
    },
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
    let directions = directions_of(&order);
    let order = order.into_iter().map(|sort| sort.expr).collect();
    let arguments = vec![("key", key), ("order", order), ("n", vec![n])];
    OperationNode::plan(DedupJob { directions, origin }, Call { tables: vec![table], arguments })
}

pub(super) fn directions_of(order: &[SortExpr]) -> Vec<SortOptions> {
    order.iter().map(|sort| SortOptions::new(!sort.asc, sort.nulls_first)).collect()
}

/// `expr` in a form that compares as DataFusion compares it. Unpacking a dictionary keeps that
/// order, and gives better words.
pub(super) fn in_sql_order(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match needs_normalizing(&expr.get_type(schema)?) {
        true => Ok(expr),
        false => canonical_expr(expr, schema),
    }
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
        let Origin::Window { numbers, .. } = &self.origin else { return Ok(Arc::clone(input)) };
        let numbers = numbers.iter().map(|(_, name)| Field::new(name, DataType::UInt64, false));
        let numbers = DFSchema::from_unqualified_fields(numbers.collect(), Default::default())?;
        input.join(&numbers).map(Arc::new)
    }

    fn needed_columns(&self, call: &Call, read: &[usize]) -> Vec<Vec<usize>> {
        let width = call.tables[0].schema().fields().len();
        vec![read.iter().copied().filter(|index| *index < width).collect()]
    }

    fn lower(&self, call: &Call) -> Result<LogicalPlan> {
        let table = &call.tables[0];
        let schema = table.schema();
        let compared = |expr: &Expr| match self.origin {
            Origin::Function => canonical_expr(expr.clone(), schema),
            _ => in_sql_order(expr.clone(), schema),
        };
        let keys: Vec<_> = call.exprs("key").iter().map(compared).try_collect()?;
        let order: Vec<_> = call.exprs("order").iter().map(compared).try_collect()?;
        let (numbers, limited) = match &self.origin {
            Origin::Window { numbers, limited } => (numbers.as_slice(), *limited),
            _ => ([].as_slice(), Numbering::RowNumber),
        };
        let has_ranks = numbers.iter().any(|(own, _)| *own != Numbering::RowNumber);
        let first_column = if has_ranks { NUMBERINGS.len() } else { 1 };

        // The aggregate holds the order columns, then every column that grouping does not give
        // back.
        let mut held = order.clone();
        let keeps_one = limited == Numbering::RowNumber
            && call.expr("n").as_literal().is_some_and(|n| n.to_string() == "1");
        let mut output = Vec::new();
        for (column, (qualifier, field)) in all_columns(table).into_iter().zip(schema.iter()) {
            if keys.contains(&column) && !needs_normalizing(field.data_type()) {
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
            let index = order.iter().position(|other| *other == column).unwrap_or_else(|| {
                held.push(column);
                held.len() - 1
            });
            let value = field_at(ident(ROWS), first_column + index, field.is_nullable());
            output.push(value.alias_qualified(qualifier.cloned(), field.name()));
        }
        for (numbering, name) in numbers {
            output.push(field_at(ident(ROWS), *numbering as usize, false).alias(name));
        }

        let keys = keys.into_iter().unique().enumerate().map(|(index, key)| match key {
            Expr::Column(_) => key,
            _ => key.alias(format!("__fu_key_{}", index + 1)),
        });
        let directions = lit(super::columns::spell_directions(&self.directions));
        let n = call.expr("n").clone();
        let (function, mut arguments) = match has_ranks {
            true => (&TOP_PEERS, vec![n, lit(NUMBERINGS[limited as usize].0), directions]),
            false => (&accumulator::TOP_ROWS, vec![n, directions]),
        };
        arguments.extend(held);
        LogicalPlanBuilder::new(table.clone())
            .aggregate(keys, [function.udaf().call(arguments).alias(ROWS)])?
            .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
            .project(output)?
            .build()
    }
}
