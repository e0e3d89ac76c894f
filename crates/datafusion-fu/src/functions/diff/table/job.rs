//! Checks a diff's arguments, and lowers it to DataFusion's nodes.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::scalar::ScalarStructBuilder;
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue, UnnestOptions, plan_err};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use super::comparison::{COMPUTED_KEY, Comparison, TOLERANCES, flatten};
use super::functions::{COUNTS, ROWS, key_udf, sides_udf};
use super::names::Names;
use super::rules::Rules;
use super::{Diff, Report, layout, summary};
use crate::functions::diff::values::{Folding, is_within};
use crate::planner::table_function::{
    Call, OperationNode, TableOperation, all_columns, field_at, named_keys, row_exprs, struct_of,
    unqualified,
};
use crate::udf::constant;

const SIDE_NAMES: [&str; 2] = ["old", "new"];
const SIDES: &str = "__fu_sides";
const ITEMS: &str = "__fu_items";

#[derive(Debug, PartialEq, Eq, Hash)]
struct DiffJob {
    report: Report,
    /// The key's columns in both tables.
    key: Vec<String>,
    rules: Rules,
}

pub(super) fn plan(
    [old, new]: [LogicalPlan; 2],
    diff: Diff,
    report: Report,
) -> Result<LogicalPlan> {
    let function = report.function();
    let tables = [unqualified(function, old)?, unqualified(function, new)?];
    let names = Names::new(function, &fields_of(&tables), &diff.renames)?;
    let (sides, [old, new]) = (&names.sides, tables);
    let mut tables = [names.renamed(old)?, new];
    let mut rules = diff.rules;
    for (argument, columns) in rules.arguments() {
        *columns = columns.iter().map(|name| names.resolve(argument, name)).try_collect()?;
    }
    let schema_changes = layout::changes(&sides[0], &sides[1], &rules.ignored);

    let mut arguments = Vec::new();
    for ((name, _), amounts) in
        TOLERANCES.into_iter().zip([diff.tolerance, diff.relative_tolerance])
    {
        let Some(amounts) = amounts else { continue };
        if diff.key.is_none() {
            return plan_err!(
                "{function}: {name} needs a key to pair rows by, got none; add key => ..., or round \
                 both tables in a (SELECT ...)"
            );
        }
        arguments.push((name, vec![with_resolved_columns(function, name, amounts, &names)?]));
    }

    let key = match diff.key {
        Some(key) => {
            let key = key.into_iter().map(|key| names.resolve_in("key", key)).try_collect()?;
            add_key_columns(report, key, &mut tables)?
        }
        None => Vec::new(),
    };
    let job = DiffJob { report, key, rules };
    let counts_or_rows = OperationNode::plan(job, Call { tables: tables.into(), arguments })?;
    match report {
        Report::Rows => Ok(counts_or_rows),
        Report::Counts => {
            summary::add_up(counts_or_rows, layout::paths(&sides[0]).len(), schema_changes)
        }
    }
}

/// A tolerance whose columns have the names of the result.
fn with_resolved_columns(
    function: &str,
    argument: &str,
    amounts: Expr,
    names: &Names,
) -> Result<Expr> {
    let known = constant::logical(function, argument, &amounts, "tolerance => 0.01")?;
    let Some(known @ ScalarValue::Struct(_)) = known else { return Ok(amounts) };
    let (mut by_column, mut resolved) = (Vec::new(), ScalarStructBuilder::new());
    flatten("", &known, &mut by_column)?;
    for (path, amount) in by_column {
        let field = Field::new(names.resolve(argument, &path)?, amount.data_type(), true);
        resolved = resolved.with_scalar(field, amount);
    }
    resolved.build().map(lit)
}

fn fields_of(tables: &[LogicalPlan]) -> [Fields; 2] {
    let nullable = |field: &Arc<Field>| Field::new(field.name(), field.data_type().clone(), true);
    [0, 1].map(|side| tables[side].schema().fields().iter().map(nullable).collect())
}

/// Gives each key that is an expression a column in both tables. Returns the key's columns.
fn add_key_columns(
    report: Report,
    key: Vec<Expr>,
    tables: &mut [LogicalPlan; 2],
) -> Result<Vec<String>> {
    let function = report.function();
    for column in key.iter().flat_map(Expr::column_refs).sorted() {
        let has =
            tables.each_ref().map(|t| t.schema().has_column_with_unqualified_name(&column.name));
        if has[0] != has[1] {
            return plan_err!(
                "{function}: a key must be in both tables, but {} has no column {:?}; pair it \
                 with rename => {{old_name: new_name}}",
                SIDE_NAMES[usize::from(has[0])],
                column.name
            );
        }
    }
    let mut names = Vec::new();
    for table in tables {
        let key = row_exprs(function, "key", key.clone(), table)?;
        named_keys(function, key.clone())?;
        let mut columns = all_columns(table);
        let column_name = |(index, key): (usize, Expr)| match key {
            Expr::Column(column) => column.name,
            computed => {
                let name = format!("{COMPUTED_KEY}{}", index + 1);
                columns.push(computed.alias(&name));
                name
            }
        };
        names = key.into_iter().enumerate().map(column_name).collect();
        *table = LogicalPlanBuilder::new(table.clone()).project(columns)?.build()?;
    }
    let taken = ["change", "fields", "old", "new"];
    match names.iter().find(|name| report == Report::Rows && taken.contains(&name.as_str())) {
        Some(name) => plan_err!(
            "{function}: a key cannot be named like the output columns {}, got {name:?}; rename it \
             on both sides in a (SELECT ...)",
            taken.join(", ")
        ),
        None => Ok(names),
    }
}

impl DiffJob {
    fn types_of<'a>(sides: &'a [Fields; 2], column: &str) -> Option<(&'a DataType, &'a DataType)> {
        Some((sides[0].find(column)?.1.data_type(), sides[1].find(column)?.1.data_type()))
    }

    /// The key columns, each in a type that shows the values of both sides.
    fn shown_keys(&self, sides: &[Fields; 2]) -> Fields {
        let shown = |name: &String| {
            let (old, new) = Self::types_of(sides, name)?;
            Some(Field::new(name, comparison_coercion(old, new).unwrap_or(old.clone()), true))
        };
        self.key.iter().filter_map(shown).collect()
    }

    fn result_fields(&self, call: &Call) -> Vec<Field> {
        let sides = fields_of(&call.tables);
        let fields = self.report.fields(&sides, &self.shown_keys(&sides));
        let named = |field: &Arc<Field>| match field.name().strip_prefix(COMPUTED_KEY) {
            Some(position) => Field::clone(field).with_name(format!("key_{position}")),
            None => Field::clone(field),
        };
        fields.iter().map(named).collect()
    }
}

impl TableOperation for DiffJob {
    fn name(&self) -> &'static str {
        self.report.function()
    }

    fn schema(&self, call: &Call) -> Result<DFSchemaRef> {
        let function = self.name();
        let mut comparison =
            Comparison::new(function, fields_of(&call.tables), &self.key, &self.rules)?;
        for argument @ (name, _) in TOLERANCES {
            for amounts in call.exprs(name) {
                if let Some(amounts) =
                    constant::logical(function, name, amounts, "tolerance => 0.01")?
                {
                    comparison.tolerate(argument, &amounts)?;
                }
            }
        }
        let fields = self.result_fields(call).into();
        DFSchema::from_unqualified_fields(fields, Default::default()).map(Arc::new)
    }

    fn needed_columns(&self, call: &Call, read: &[usize]) -> Vec<Vec<usize>> {
        let (sides, result) = (fields_of(&call.tables), self.result_fields(call));
        let needed = |(fields, side): (&Fields, &str)| {
            let is_shown = read.iter().any(|index| result[*index].name() == side);
            let is_compared = |name: &String| {
                self.key.contains(name)
                    || (!self.rules.ignored.contains(name)
                        && Self::types_of(&sides, name).is_some())
            };
            fields.iter().positions(|field| is_shown || is_compared(field.name())).collect()
        };
        sides.iter().zip(SIDE_NAMES).map(needed).collect()
    }

    fn is_key_column(&self, call: &Call, column: &Expr) -> bool {
        let sides = fields_of(&call.tables);
        let is_alike = |name: &String| {
            Self::types_of(&sides, name).is_some_and(|(old, new)| old == new)
                && Folding::at(name, &self.rules.folded).is_none()
                && !self.rules.folded.iter().flatten().any(|path| is_within(path, name))
        };
        self.report == Report::Rows
            && self.key.iter().any(|name| *column == ident(name) && is_alike(name))
    }

    fn lower(&self, call: &Call) -> Result<LogicalPlan> {
        let sides = fields_of(&call.tables);
        let null_struct = |fields: &Fields| match fields.is_empty() {
            true => Ok(lit(ScalarValue::Null)),
            false => ScalarValue::try_from(DataType::Struct(fields.clone())).map(lit),
        };
        let in_union = |side: usize| {
            let table = &call.tables[side];
            let mut rows = vec![null_struct(&sides[0])?, null_struct(&sides[1])?];
            rows[side] = struct_of(sides[side].iter().map(|f| (f.name().clone(), ident(f.name()))));
            LogicalPlanBuilder::new(table.clone()).project([sides_udf().call(rows).alias(SIDES)])
        };

        let rules = lit(self.rules.clone().into_scalar()?);
        let mut arguments = vec![ident(SIDES), null_struct(&self.shown_keys(&sides))?, rules];
        let key = key_udf().call(arguments.clone()).alias("__fu_key");
        let tolerances =
            call.arguments.iter().map(|(name, amounts)| (name.to_string(), amounts[0].clone()));
        arguments.push(if call.arguments.is_empty() {
            lit(ScalarValue::Null)
        } else {
            struct_of(tolerances)
        });

        let fields = self.result_fields(call).into_iter().enumerate();
        let output =
            fields.map(|(index, field)| field_at(ident(ITEMS), index, true).alias(field.name()));
        let pairs = if self.report == Report::Rows { &ROWS } else { &COUNTS };
        in_union(0)?
            .union(in_union(1)?.build()?)?
            .aggregate([key], [pairs.udaf().call(arguments).alias(ITEMS)])?
            .project([ident(ITEMS)])?
            .unnest_column_with_options(ITEMS, UnnestOptions::new().with_preserve_nulls(false))?
            .project(output)?
            .build()
    }
}
