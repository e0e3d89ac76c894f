//! A job as a logical node, and as DataFusion's nodes: group by the key, run the job on each group's
//! rows, and unnest what it gives.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{
    Column, DFSchema, DFSchemaRef, Result, ScalarValue, TableReference, UnnestOptions,
};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use super::job::{Input, Job, KEY, Passes, ROW, Setup, TIME};
use super::marker;
use crate::common::canonical::canonical_type;
use crate::common::kernels::record_type;
use crate::planner::table_function::{Call, TableOperation, all_columns, field_at};
use crate::udf::canonical::canonical_expr;
use crate::udf::constant;

const ITEMS: &str = "__fu_items";

/// The type of an added column.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Added {
    Of(DataType),
    Time,
    /// A struct of the time's several columns, under these names.
    Times(Vec<String>),
    /// The time from one event to another.
    Elapsed,
}

/// The column that a job's node adds at `index`.
pub(super) fn added(index: usize) -> Expr {
    ident(format!("__fu_added_{index}"))
}

#[derive(Debug)]
pub(super) struct Operation {
    pub job: &'static Job,
    /// This many of the call's arguments are columns, and the rest are constants.
    pub roles: usize,
    pub added: Vec<Added>,
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        (self.job.id, self.roles, &self.added) == (other.job.id, other.roles, &other.added)
    }
}

impl Eq for Operation {}

impl Hash for Operation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.job.id.hash(state);
    }
}

type QualifiedField = (Option<TableReference>, Arc<Field>);

impl Operation {
    fn passed(&self, call: &Call) -> Vec<Expr> {
        match self.job.passes {
            Passes::Nothing => Vec::new(),
            Passes::Keys => call.exprs(KEY).to_vec(),
            _ => all_columns(&call.tables[0]),
        }
    }

    fn fields(&self, call: &Call) -> Result<Vec<QualifiedField>> {
        let input = call.tables[0].schema();
        let time = |expr: &Expr| expr.get_type(input).map(|own| canonical_type(&own));
        let times: Vec<_> = call.exprs(TIME).iter().map(time).try_collect()?;
        let passed = self.passed(call).into_iter().map(|column| -> Result<_> {
            let (qualifier, field) = column.to_field(input)?;
            let is_nullable =
                field.is_nullable() || matches!(self.job.passes, Passes::Keys | Passes::ReadOrNull);
            Ok((qualifier, Arc::new(Field::clone(&field).with_nullable(is_nullable))))
        });
        let added = self.added.iter().enumerate().map(|(index, kind)| {
            let data_type = match kind {
                Added::Of(data_type) => data_type.clone(),
                Added::Time => times[0].clone(),
                Added::Times(names) => record_type(names.iter().zip(times.clone())),
                Added::Elapsed => super::time::elapsed_type(&times[0]),
            };
            Ok((None, Arc::new(Field::new(added(index).qualified_name().1, data_type, true))))
        });
        passed.chain(added).collect()
    }

    /// The columns that the marker reads, each with its role.
    fn inputs(&self, call: &Call) -> Result<Vec<(&'static str, Expr)>> {
        let (schema, mut inputs) = (call.tables[0].schema(), Vec::new());
        for (role, columns) in call.arguments[..self.roles].iter().filter(|(role, _)| *role != KEY)
        {
            for column in columns {
                inputs.push((*role, canonical_expr(column.clone(), schema)?));
            }
        }
        for column in self.passed(call) {
            // A key comes out the same, whichever of its rows gives it.
            let own = column.get_type(schema)?;
            inputs.push(match self.job.passes == Passes::Keys && canonical_type(&own) == own {
                true => (ROW, canonical_expr(column, schema)?),
                false => (ROW, column),
            });
        }
        Ok(inputs)
    }

    /// Makes the job's state machine, which checks the constants, once they are all known.
    fn check(&self, call: &Call, fields: &[QualifiedField]) -> Result<()> {
        let mut constants = Vec::new();
        for (name, value) in &call.arguments[self.roles..] {
            let example = format!("{name} => {}", example_of(name));
            constants
                .push((name, constant::logical(self.job.function, name, &value[0], &example)?));
        }
        let known = constants.into_iter().map(|(name, value)| Some((name.to_string(), value?)));
        let Some(constants) = known.collect() else { return Ok(()) };
        let input = |(place, (role, column)): (_, (&str, Expr))| {
            let data_type = column.get_type(call.tables[0].schema());
            data_type.map(|data_type| Input { role: role.to_owned(), place, data_type })
        };
        let inputs = self.inputs(call)?.into_iter().enumerate().map(input).try_collect()?;
        Setup { job: self.job, inputs, constants, output: item_fields(fields) }.start().map(drop)
    }
}

fn example_of(constant: &str) -> &'static str {
    match constant {
        "strict" | "partial" => "true",
        "direction" => "'backward'",
        "period" => "'week'",
        "periods" => "8",
        "first" | "last" => "'2024-03-01'",
        "fill" => "{orders: 0}",
        _ => "INTERVAL '10 minutes'",
    }
}

fn item_fields(fields: &[QualifiedField]) -> Fields {
    let field = |(qualifier, field): &QualifiedField| {
        let name = Column::new(qualifier.clone(), field.name()).flat_name();
        Field::clone(field).with_name(name).with_nullable(true)
    };
    fields.iter().map(field).collect()
}

impl TableOperation for Operation {
    fn name(&self) -> &'static str {
        self.job.function
    }

    fn schema(&self, call: &Call) -> Result<DFSchemaRef> {
        let fields = self.fields(call)?;
        self.check(call, &fields)?;
        DFSchema::new_with_metadata(fields, call.tables[0].schema().metadata().clone())
            .map(Arc::new)
    }

    fn needed_columns(&self, call: &Call, read: &[usize]) -> Vec<Vec<usize>> {
        let width = call.tables[0].schema().fields().len();
        vec![match self.job.passes {
            Passes::Nothing | Passes::Keys => Vec::new(),
            Passes::Read | Passes::ReadOrNull => {
                read.iter().copied().filter(|at| *at < width).collect()
            }
            Passes::All => (0..width).collect(),
        }]
    }

    fn lower(&self, call: &Call) -> Result<LogicalPlan> {
        let (table, fields) = (&call.tables[0], self.fields(call)?);
        let key = |(index, key): (usize, &Expr)| -> Result<_> {
            Ok(match canonical_expr(key.clone(), table.schema())? {
                column @ Expr::Column(_) => column,
                other => other.alias(format!("__fu_group_{index}")),
            })
        };
        let keys: Vec<_> = call.exprs(KEY).iter().unique().enumerate().map(key).try_collect()?;
        let constants =
            call.arguments[self.roles..].iter().map(|(name, own)| (*name, own[0].clone()));
        let item = lit(ScalarValue::try_from(DataType::Struct(item_fields(&fields)))?);
        let items = marker::call(self.job, constants, item, self.inputs(call)?);
        let output = fields.iter().enumerate().map(|(index, (qualifier, field))| {
            let value = field_at(ident(ITEMS), index, field.is_nullable());
            value.alias_qualified(qualifier.clone(), field.name())
        });
        LogicalPlanBuilder::new(table.clone())
            .aggregate(keys, [items.alias(ITEMS)])?
            .project([ident(ITEMS)])?
            .unnest_column_with_options(ITEMS, UnnestOptions::new().with_preserve_nulls(false))?
            .project(output)?
            .build()
    }
}
