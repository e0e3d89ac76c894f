//! A footer with only what the format promises. Every use of metadata starts from one.

use std::sync::Arc;

use datafusion::parquet::basic::{ColumnOrder, LogicalType, SortOrder, Type};
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataBuilder,
};
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::schema::types::ColumnDescriptor;

pub fn is_float(column: &ColumnDescriptor) -> bool {
    matches!(column.physical_type(), Type::FLOAT | Type::DOUBLE)
        || column.logical_type_ref() == Some(&LogicalType::Float16)
}

/// Whether bounds in the old fields, or in a file that names no order, sort as the values do.
/// Those writers compared numbers as signed, and bytes one by one as signed too.
fn has_old_order(column: &ColumnDescriptor) -> bool {
    match column.physical_type() {
        Type::BOOLEAN => true,
        Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE => {
            column.sort_order() == SortOrder::SIGNED
        }
        _ => false,
    }
}

fn has_order(file: &FileMetaData, position: usize) -> bool {
    let column = &file.schema_descr().columns()[position];
    let declared = file.column_orders().and_then(|orders| orders.get(position));
    let is_declared = matches!(declared, Some(ColumnOrder::TYPE_DEFINED_ORDER(order)) if *order != SortOrder::UNDEFINED);
    column.physical_type() != Type::INT96 && (is_declared || has_old_order(column))
}

/// Whether every value of the chunk, other than NaN, lies within its bounds.
pub fn has_sound_bounds(file: &FileMetaData, position: usize, chunk: &ColumnChunkMetaData) -> bool {
    let Some(statistics) = chunk.statistics() else { return false };
    // Old writers let NaN into the bounds.
    let are_numbers = match statistics {
        Statistics::Float(own) => own.min_opt().zip(own.max_opt()).is_some_and(|(a, b)| a <= b),
        Statistics::Double(own) => own.min_opt().zip(own.max_opt()).is_some_and(|(a, b)| a <= b),
        _ => !is_float(chunk.column_descr()),
    };
    are_numbers
        && has_order(file, position)
        && (!statistics.is_min_max_deprecated() || has_old_order(chunk.column_descr()))
}

/// `None` if the chunk is right as it is.
fn mended(
    file: &FileMetaData,
    position: usize,
    chunk: &ColumnChunkMetaData,
) -> Result<Option<ColumnChunkMetaData>> {
    let (column, statistics) = (chunk.column_descr(), chunk.statistics());
    // Their bounds omit NaN, and their Bloom filters tell -0.0 from 0.0.
    let is_float = is_float(column);
    let has_bounds =
        statistics.is_some_and(|own| own.min_bytes_opt().or(own.max_bytes_opt()).is_some());
    let drops_bounds = has_bounds && (is_float || !has_sound_bounds(file, position, chunk));
    let nulls = statistics.and_then(Statistics::null_count_opt);
    // DataFusion takes a missing count of NULLs for zero.
    let lacks_count = statistics.is_some() && nulls.is_none() && column.max_def_level() > 0;
    let drops_pages =
        chunk.column_index_offset().is_some() && (is_float || !has_order(file, position));
    let drops_bloom_filter = is_float && chunk.bloom_filter_offset().is_some();
    if !(drops_bounds || lacks_count || drops_pages || drops_bloom_filter) {
        return Ok(None);
    }
    let mut chunk = chunk.clone().into_builder();
    if lacks_count {
        chunk = chunk.clear_statistics();
    } else if drops_bounds {
        chunk = chunk.set_statistics(without_bounds(column.physical_type(), nulls));
    }
    if drops_pages {
        chunk = chunk.set_column_index_offset(None).set_column_index_length(None);
    }
    if drops_bloom_filter {
        chunk = chunk.set_bloom_filter_offset(None);
    }
    chunk.build().map(Some)
}

fn without_bounds(physical: Type, nulls: Option<u64>) -> Statistics {
    match physical {
        Type::BOOLEAN => Statistics::boolean(None, None, None, nulls, false),
        Type::INT32 => Statistics::int32(None, None, None, nulls, false),
        Type::INT64 => Statistics::int64(None, None, None, nulls, false),
        Type::INT96 => Statistics::int96(None, None, None, nulls, false),
        Type::FLOAT => Statistics::float(None, None, None, nulls, false),
        Type::DOUBLE => Statistics::double(None, None, None, nulls, false),
        Type::BYTE_ARRAY => Statistics::byte_array(None, None, None, nulls, false),
        Type::FIXED_LEN_BYTE_ARRAY => {
            Statistics::fixed_len_byte_array(None, None, None, nulls, false)
        }
    }
}

/// `footer` without the statistics that would mislead, and with its row groups' count of rows.
pub fn sound(footer: Arc<ParquetMetaData>) -> Result<Arc<ParquetMetaData>> {
    let file = footer.file_metadata();
    let mut changes = Vec::new();
    for (group, own) in footer.row_groups().iter().enumerate() {
        for (position, chunk) in own.columns().iter().enumerate() {
            changes.extend(mended(file, position, chunk)?.map(|chunk| (group, position, chunk)));
        }
    }
    let rows =
        footer.row_groups().iter().fold(0_i64, |rows, group| rows.saturating_add(group.num_rows()));
    let schema = super::intervals::as_bytes(file)?;
    if changes.is_empty() && rows == file.num_rows() && schema.is_none() {
        return Ok(footer);
    }
    let (mut groups, mut pages) = (footer.row_groups().to_vec(), footer.column_index().cloned());
    for (group, position, chunk) in changes {
        let index = pages.as_mut().and_then(|pages| pages.get_mut(group)?.get_mut(position));
        if let Some(index) = index.filter(|_| chunk.column_index_offset().is_none()) {
            *index = ColumnIndexMetaData::NONE;
        }
        groups[group].columns_mut()[position] = chunk;
    }
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        schema.unwrap_or_else(|| file.schema_descr_ptr()),
        file.column_orders().cloned(),
    );
    let whole = ParquetMetaDataBuilder::new(file).set_row_groups(groups).set_column_index(pages);
    Ok(Arc::new(whole.set_offset_index(footer.offset_index().cloned()).build()))
}
