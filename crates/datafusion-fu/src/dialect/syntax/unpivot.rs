//! `UNPIVOT` unnests a list of the columns' names beside a list of their values.

use std::collections::HashSet;

use datafusion::common::{Column, DFSchema, Result, UnnestOptions, plan_err};
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::{self, NullInclusion, TableFactor};
use itertools::Itertools;

use crate::common::types::{common_key_type, decoded, sql_name};
use crate::corrections::walk::fresh_name;
use crate::dialect::nodes::items;

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } = relation
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let table = context.plan(*table)?;
        let mut outputs = vec![context.normalize_ident(name)];
        for own in items(&value) {
            let ast::Expr::Identifier(own) = own else {
                return plan_err!(
                    "UNPIVOT takes a name for the values' column, got {own}; write one"
                );
            };
            outputs.push(context.normalize_ident(own.clone()));
        }
        let (mut lists, mut read) = (vec![Vec::new(); outputs.len()], HashSet::new());
        for column in &columns {
            let planned = items(&column.expr)
                .iter()
                .map(|own| context.sql_to_expr(own.clone(), table.schema()));
            let values: Vec<Expr> = planned.try_collect()?;
            if values.len() + 1 != outputs.len() {
                let (count, got) = (outputs.len() - 1, &column.expr);
                return plan_err!(
                    "UNPIVOT takes {count} column(s) at a time, got {got}; list that many"
                );
            }
            let own = values
                .iter()
                .flat_map(|value| value.column_refs().into_iter().sorted())
                .cloned()
                .collect_vec();
            let label = column.alias.as_ref().map(|alias| alias.value.clone());
            lists[0].push(lit(label.unwrap_or(own.iter().map(Column::name).join("_"))));
            lists[1..].iter_mut().zip(values).for_each(|(list, value)| list.push(value));
            read.extend(own);
        }
        let kept = table.schema().columns().into_iter().filter(|own| !read.contains(own));
        let (kept, names) = (
            kept.map(Expr::Column).collect_vec(),
            outputs.iter().map(|_| fresh_name()).collect_vec(),
        );
        let mut wide = kept.clone();
        for (values, name) in lists.into_iter().zip(&names) {
            wide.push(make_array(in_one_type(values, table.schema())?).alias(name));
        }
        let mut rows = LogicalPlanBuilder::new(table).project(wide)?.unnest_columns_with_options(
            names.iter().map(Column::new_unqualified).collect(),
            UnnestOptions::new(),
        )?;
        let has_value = disjunction(names[1..].iter().map(|name| ident(name).is_not_null()));
        if let Some(test) =
            has_value.filter(|_| null_inclusion != Some(NullInclusion::IncludeNulls))
        {
            rows = rows.filter(test)?;
        }
        let added = names.iter().zip(outputs).map(|(name, output)| ident(name).alias(output));
        let plan = rows.project(kept.into_iter().chain(added).collect_vec())?.build()?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

fn in_one_type(values: Vec<Expr>, schema: &DFSchema) -> Result<Vec<Expr>> {
    let mut common = datafusion::arrow::datatypes::DataType::Null;
    for value in &values {
        let own = decoded(&value.get_type(schema)?).clone();
        let Some(both) = common_key_type(&common, &own) else {
            let (a, b) = (sql_name(&common), sql_name(&own));
            return plan_err!(
                "UNPIVOT takes columns of one kind, got {a} and {b}; cast them, as in x::VARCHAR"
            );
        };
        common = both;
    }
    values.into_iter().map(|value| value.cast_to(&common, schema)).collect()
}
