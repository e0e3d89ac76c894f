//! What holds for a whole file, from what its sound footer says of each row group.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::Type;
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData, SortingColumn};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

use super::footer::is_float;

/// The bounds of one column in each row group that has rows, and how many of those are NULL.
struct Bounds {
    lowest: ArrayRef,
    highest: ArrayRef,
    nulls: Vec<Option<i64>>,
}

fn filled(footer: &ParquetMetaData) -> impl Iterator<Item = &RowGroupMetaData> + Clone {
    footer.row_groups().iter().filter(|group| group.num_rows() > 0)
}

fn bounds(footer: &ParquetMetaData, schema: &SchemaRef, name: &str) -> Option<Bounds> {
    let converter =
        StatisticsConverter::try_new(name, schema, footer.file_metadata().schema_descr()).ok()?;
    let position = converter.parquet_column_index()?;
    let nulls = |group: &RowGroupMetaData| {
        group.column(position).statistics()?.null_count_opt()?.try_into().ok()
    };
    Some(Bounds {
        lowest: converter.row_group_mins(filled(footer)).ok()?,
        highest: converter.row_group_maxes(filled(footer)).ok()?,
        nulls: filled(footer).map(nulls).collect(),
    })
}

/// A column has bounds only if every row group with values has them.
pub fn statistics(footer: &ParquetMetaData, schema: &SchemaRef) -> Result<Statistics> {
    let mut statistics = DFParquetMetadata::statistics_from_parquet_metadata(footer, schema)?;
    let has_empty_groups = filled(footer).count() < footer.num_row_groups();
    for (column, field) in statistics.column_statistics.iter_mut().zip(schema.fields()) {
        let are_whole = bounds(footer, schema, field.name()).is_some_and(
            |Bounds { lowest, highest, nulls }| {
                let (lowest, highest) = (lowest.logical_nulls(), highest.logical_nulls());
                let has_both = |at| {
                    [&lowest, &highest]
                        .iter()
                        .all(|side| side.as_ref().is_none_or(|own| own.is_valid(at)))
                };
                filled(footer)
                    .enumerate()
                    .all(|(at, group)| has_both(at) || nulls[at] == Some(group.num_rows()))
            },
        );
        let has_value = column.min_value.get_value().is_some_and(|value| !value.is_null());
        if !are_whole || !has_value || has_empty_groups {
            (column.min_value, column.max_value) = (Precision::Absent, Precision::Absent);
        }
        column.distinct_count = column.distinct_count.to_inexact();
    }
    Ok(statistics)
}

/// `sorting_columns` speaks of one row group. The file has that order if their bounds follow it too.
pub fn ordering(footer: &ParquetMetaData, schema: &SchemaRef) -> Option<LexOrdering> {
    let declared = filled(footer).next()?.sorting_columns()?;
    let is_shared = |at: usize| {
        filled(footer)
            .all(|group| group.sorting_columns().and_then(|own| own.get(at)) == declared.get(at))
    };
    let key = |(at, sorting): (usize, &SortingColumn)| {
        let leaf = footer
            .file_metadata()
            .schema_descr()
            .columns()
            .get(usize::try_from(sorting.column_idx).ok()?)?;
        // Writers differ on where NaN goes, and INT96 has no order.
        let has_order =
            !is_float(leaf) && leaf.physical_type() != Type::INT96 && leaf.max_rep_level() == 0;
        let [name] = leaf.path().parts() else { return None };
        let column = Arc::new(Column::new_with_schema(name, schema).ok()?);
        let options = SortOptions::new(sorting.descending, sorting.nulls_first);
        (has_order && is_shared(at)).then(|| (name, PhysicalSortExpr::new(column, options)))
    };
    let mut keys: Vec<_> = declared.iter().enumerate().map_while(key).collect();
    if filled(footer).count() > 1 {
        let (name, first) = keys.first()?;
        if has_ties(&bounds(footer, schema, name)?, first.options)? {
            keys.truncate(1);
        }
    }
    LexOrdering::new(keys.into_iter().map(|(_, key)| key))
}

/// Whether a value may end one row group and start the next. `None` if they may overlap further.
fn has_ties(Bounds { lowest, highest, nulls }: &Bounds, options: SortOptions) -> Option<bool> {
    let may_have_nulls = if options.nulls_first { 0 } else { nulls.len() - 1 };
    let mut has_ties = false;
    if nulls.iter().enumerate().any(|(at, count)| at != may_have_nulls && *count != Some(0)) {
        return None;
    }
    for next in 1..nulls.len() {
        let (lower, upper) = if options.descending { (next, next - 1) } else { (next - 1, next) };
        let value = |side: &ArrayRef, at| {
            ScalarValue::try_from_array(side, at).ok().filter(|own| !own.is_null())
        };
        let order = value(highest, lower)?
            .partial_cmp(&value(lowest, upper)?)
            .filter(|order| order.is_le())?;
        has_ties |= order.is_eq();
    }
    Some(has_ties)
}
