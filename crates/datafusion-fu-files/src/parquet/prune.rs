//! Skips row groups by the bounds that DataFusion is not given, those of floats, or that it ignores,
//! those of nested fields.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccess};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Operator};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::prelude::{Expr, lit};

use super::footer::has_sound_bounds;

type Path = Vec<String>;

pub struct Pruner {
    /// Over columns that are named by their positions in `leaves`.
    predicate: Arc<PruningPredicate>,
    leaves: Vec<(Path, DataType)>,
}

impl Pruner {
    /// `None` if no such bound could rule out a row group.
    pub fn new(state: &dyn Session, table: &Schema, filters: &[Expr]) -> Option<Self> {
        let mut flat = Flattening { table, leaves: Vec::new() };
        let filter = flat.filter(&conjunction(filters.iter().cloned())?, &[]);
        let leaves = flat.leaves;
        let options = &state.config_options().execution.parquet;
        if !options.pruning || leaves.iter().all(|(path, leaf)| path.len() == 1 && !is_float(leaf))
        {
            return None;
        }
        let field = |(position, (_, leaf)): (usize, &(Path, DataType))| {
            Field::new(position.to_string(), leaf.clone(), true)
        };
        let schema =
            Arc::new(Schema::new(leaves.iter().enumerate().map(field).collect::<Fields>()));
        let filter = state
            .create_physical_expr(filter, &DFSchema::try_from(Arc::clone(&schema)).ok()?)
            .ok()?;
        let predicate = PruningPredicateBuilder::new()
            .with_file_schema(schema)
            .with_max_in_list_size(options.max_in_list_size)
            .build(filter)?;
        Some(Self { predicate, leaves })
    }

    pub fn row_groups(&self, footer: &ParquetMetaData) -> Result<ParquetAccessPlan> {
        let about = footer.file_metadata();
        let stored = parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata())?;
        let wanted = self.predicate.prune(&LeafStatistics { leaves: &self.leaves, footer, stored });
        // A bound that cannot be cast as the filter asks says nothing about the rows.
        let wanted = wanted.unwrap_or_else(|_| vec![true; footer.num_row_groups()]);
        let access =
            |is_wanted| if is_wanted { RowGroupAccess::Scan } else { RowGroupAccess::Skip };
        Ok(ParquetAccessPlan::new(wanted.into_iter().map(access).collect()))
    }
}

/// Makes of a filter a weaker one, over leaves alone.
struct Flattening<'a> {
    table: &'a Schema,
    leaves: Vec<(Path, DataType)>,
}

impl Flattening<'_> {
    /// Bounds omit NaN, so those of a float count only where the filter demands that it is
    /// `not_nan`.
    fn filter(&mut self, filter: &Expr, not_nan: &[Path]) -> Expr {
        match filter {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => {
                let terms = split_conjunction(filter);
                let guards = terms.iter().filter_map(|term| excludes_nan(term));
                let is_capped = |path: &Path| {
                    terms.iter().any(|term| limited(term, UPPER).as_ref() == Some(path))
                };
                let guards = guards
                    .chain(terms.iter().filter_map(|term| limited(term, LOWER)).filter(is_capped));
                let not_nan: Vec<_> = not_nan.iter().cloned().chain(guards).collect();
                conjunction(terms.into_iter().map(|term| self.filter(term, &not_nan)))
                    .unwrap_or(lit(true))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                self.filter(left, not_nan).or(self.filter(right, not_nan))
            }
            test => self
                .test(test, &[not_nan, limited(test, &[Operator::Eq]).as_slice()].concat())
                .unwrap_or(lit(true)),
        }
    }

    fn test(&mut self, test: &Expr, not_nan: &[Path]) -> Option<Expr> {
        let needs_bounds =
            !matches!(test, Expr::IsNull(of) | Expr::IsNotNull(of) if path_of(of).is_some());
        let mut is_flat = true;
        let flatten = |part: Expr| {
            let Some(path) = path_of(&part) else { return Ok(Transformed::no(part)) };
            let leaf = type_at(self.table.fields(), &path).filter(|leaf| !leaf.is_nested());
            let Some(leaf) =
                leaf.filter(|leaf| !(needs_bounds && is_float(leaf)) || not_nan.contains(&path))
            else {
                is_flat = false;
                return Ok(Transformed::new(part, false, TreeNodeRecursion::Stop));
            };
            let position =
                self.leaves.iter().position(|(known, _)| *known == path).unwrap_or_else(|| {
                    self.leaves.push((path, leaf.clone()));
                    self.leaves.len() - 1
                });
            let column = Column::new_unqualified(position.to_string());
            Ok(Transformed::new(column.into(), true, TreeNodeRecursion::Jump))
        };
        let test = test.clone().transform_down(flatten).ok()?.data;
        is_flat.then_some(test)
    }
}

fn is_float(leaf: &DataType) -> bool {
    matches!(leaf, DataType::Dictionary(_, values) if values.is_floating()) || leaf.is_floating()
}

fn path_of(expr: &Expr) -> Option<Path> {
    match expr {
        Expr::Column(column) => Some(vec![column.name.clone()]),
        Expr::ScalarFunction(call) if call.func.inner().is::<GetFieldFunc>() => {
            let (record, names) = call.args.split_first()?;
            let names = names.iter().map(|name| Some(name.as_literal()?.try_as_str()??.to_owned()));
            path_of(record)?.into_iter().map(Some).chain(names).collect()
        }
        _ => None,
    }
}

/// NaN sorts below or above all numbers, as its sign has it, so it takes both to rule it out.
const LOWER: &[Operator] = &[Operator::Gt, Operator::GtEq];
const UPPER: &[Operator] = &[Operator::Lt, Operator::LtEq];

/// What `term` compares with a number, by one of `operators`.
fn limited(term: &Expr, operators: &[Operator]) -> Option<Path> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { return None };
    let is_number = match right.as_literal()? {
        ScalarValue::Float32(Some(value)) => !value.is_nan(),
        ScalarValue::Float64(Some(value)) => !value.is_nan(),
        _ => false,
    };
    path_of(left).filter(|_| is_number && operators.contains(op))
}

fn excludes_nan(term: &Expr) -> Option<Path> {
    let Expr::Not(test) = term else { return None };
    let Expr::ScalarFunction(call) = test.as_ref() else { return None };
    let mut float = call.args.first().filter(|_| call.name() == "isnan")?;
    while let Expr::Cast(widened) = float {
        float = &widened.expr;
    }
    path_of(float)
}

fn type_at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a DataType> {
    let (name, rest) = path.split_first()?;
    match (fields.find(name)?.1.data_type(), rest) {
        (found, []) => Some(found),
        (DataType::Struct(fields), _) => type_at(fields, rest),
        _ => None,
    }
}

struct LeafStatistics<'a> {
    leaves: &'a [(Path, DataType)],
    footer: &'a ParquetMetaData,
    stored: Schema,
}

impl LeafStatistics<'_> {
    /// Calls `read` with the leaf's converter, its position in the file, and its type in the table.
    fn leaf<T>(
        &self,
        column: &Column,
        read: impl FnOnce(StatisticsConverter, usize, &DataType) -> Option<T>,
    ) -> Option<T> {
        let (path, wanted) = self.leaves.get(column.name.parse::<usize>().ok()?)?;
        let columns = self.footer.file_metadata().schema_descr();
        let position = columns
            .columns()
            .iter()
            .position(|c| c.path().parts() == path && c.max_rep_level() == 0)?;
        let field = Field::new("", type_at(self.stored.fields(), path)?.clone(), true);
        let converter = StatisticsConverter::from_column_index(position, &field, columns).ok()?;
        read(converter.with_missing_null_counts_as_zero(false), position, wanted)
    }

    fn bounds(&self, column: &Column, is_max: bool) -> Option<ArrayRef> {
        let groups = self.footer.row_groups();
        self.leaf(column, |converter, position, wanted| {
            let bounds = if is_max {
                converter.row_group_maxes(groups)
            } else {
                converter.row_group_mins(groups)
            };
            let unsound: BooleanArray = groups
                .iter()
                .map(|group| {
                    !has_sound_bounds(self.footer.file_metadata(), position, group.column(position))
                })
                .collect();
            cast(&nullif(&bounds.ok()?, &unsound).ok()?, wanted).ok()
        })
    }
}

impl PruningStatistics for LeafStatistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, false)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, true)
    }

    fn num_containers(&self) -> usize {
        self.footer.num_row_groups()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts = self
            .leaf(column, |leaf, _, _| leaf.row_group_null_counts(self.footer.row_groups()).ok());
        Some(Arc::new(counts?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        let counts = self.footer.row_groups().iter().map(|group| group.num_rows() as u64);
        Some(Arc::new(UInt64Array::from_iter_values(counts)))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
