//! Parquet, with each column encoded on a task of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Fields, IntervalUnit, SchemaRef};
use datafusion::common::config::TableParquetOptions;
use datafusion::error::Result;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use datafusion::parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use datafusion::parquet::file::metadata::SortingColumn;
use datafusion::parquet::file::properties::WriterPropertiesBuilder;
use datafusion::parquet::file::writer::SerializedFileWriter;

use super::in_parallel;
use crate::parquet::with_uuids;
use crate::partitions::{TYPES_KEY, spell_types};

pub struct Encoder {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// For each field of the open row group, a writer for each of its leaves.
    columns: Vec<Vec<ArrowColumnWriter>>,
    rows: usize,
    max_rows: usize,
    max_bytes: usize,
}

/// The part of `data_type` that Parquet cannot hold, and what to do about it.
fn unsupported(data_type: &DataType) -> Option<(&DataType, &'static str)> {
    use DataType::*;
    match data_type {
        Union(..) | Interval(IntervalUnit::MonthDayNano) => Some((data_type, "CAST it to text")),
        Decimal32(_, ..0) | Decimal64(_, ..0) | Decimal128(_, ..0) | Decimal256(_, ..0) => {
            Some((data_type, "CAST it to a scale of 0"))
        }
        Struct(fields) if fields.is_empty() => Some((data_type, "leave it out")),
        Struct(fields) => fields.iter().find_map(|field| unsupported(field.data_type())),
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item)
        | Map(item, _)
        | RunEndEncoded(_, item) => unsupported(item.data_type()),
        Dictionary(_, values) => unsupported(values),
        _ => None,
    }
}

/// The start of `order` that a footer can tell. Some readers take a leaf's number for a field's,
/// and place NaN and -0.0 otherwise than we do.
fn sorting_columns(
    schema: &SchemaRef,
    order: &[(String, SortingColumn)],
    in_folders: &Fields,
) -> Vec<SortingColumn> {
    let flat: Vec<_> = schema.fields().iter().take_while(|f| !f.data_type().is_nested()).collect();
    let within_file = order.iter().filter(|(name, _)| in_folders.find(name).is_none());
    let told = within_file.map_while(|(name, column)| {
        let index = flat.iter().position(|field| field.name() == name)?;
        let is_plain = !matches!(flat[index].data_type(), DataType::Dictionary(..))
            && !flat[index].data_type().is_floating();
        is_plain.then(|| SortingColumn { column_idx: index as i32, ..column.clone() })
    });
    told.collect()
}

impl Encoder {
    pub fn new(
        schema: &SchemaRef,
        options: &TableParquetOptions,
        order: &[(String, SortingColumn)],
        uuids: &BTreeSet<String>,
        in_folders: &Fields,
    ) -> Result<Self, String> {
        for (index, field) in schema.fields().iter().enumerate() {
            let name = field.name();
            if let Some((data_type, way_out)) = unsupported(field.data_type()) {
                return Err(format!(
                    "Parquet cannot hold {data_type}, as in column \"{name}\"; {way_out}"
                ));
            }
            if schema.index_of(name).is_ok_and(|first| first != index) {
                return Err(format!(
                    "two columns are called \"{name}\", and could not be read back; rename one with AS"
                ));
            }
        }
        let global = &options.global;
        if [global.max_row_group_size, global.write_batch_size, global.data_page_row_count_limit]
            .contains(&0)
        {
            return Err("max_row_group_size, write_batch_size and data_page_row_count_limit must be at least 1".into());
        }
        let mut options = options.clone();
        let skips_schema = std::mem::replace(&mut options.global.skip_arrow_metadata, true);
        if !in_folders.is_empty() {
            options.key_value_metadata.insert(TYPES_KEY.into(), Some(spell_types(in_folders)));
        }
        let sorting = sorting_columns(schema, order, in_folders);
        let properties =
            WriterPropertiesBuilder::try_from(&options).map_err(|e| e.message().into_owned())?;
        let properties =
            properties.set_sorting_columns((!sorting.is_empty()).then_some(sorting)).build();
        let max_bytes = properties.max_row_group_bytes().unwrap_or(usize::MAX);
        let converter = ArrowSchemaConverter::new().with_coerce_types(properties.coerce_types());
        let stored = converter.convert(schema).and_then(|own| with_uuids(&own, uuids));
        let settings = ArrowWriterOptions::new()
            .with_parquet_schema(stored.map_err(|error| error.to_string())?)
            .with_properties(properties)
            .with_skip_arrow_metadata(skips_schema);
        let (file, factory) =
            ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(schema), settings)
                .and_then(ArrowWriter::into_serialized_writer)
                .map_err(|error| error.to_string())?;
        let (schema, max_rows) = (Arc::clone(schema), options.global.max_row_group_size);
        Ok(Self { schema, file, factory, columns: Vec::new(), rows: 0, max_rows, max_bytes })
    }

    pub fn memory(&self) -> usize {
        self.columns.iter().flatten().map(ArrowColumnWriter::memory_size).sum()
    }

    pub async fn write(
        &mut self,
        batches: Vec<RecordBatch>,
        max_memory: usize,
    ) -> Result<Vec<Vec<u8>>> {
        let (mut run, mut out) = (Vec::new(), Vec::new());
        for mut batch in batches {
            while batch.num_rows() > 0 {
                let taken = batch.num_rows().min(self.max_rows - self.rows);
                run.push(batch.slice(0, taken));
                batch = batch.slice(taken, batch.num_rows() - taken);
                self.rows += taken;
                if self.rows == self.max_rows {
                    self.encode(std::mem::take(&mut run)).await?;
                    out.push(self.end_row_group().await?);
                }
            }
        }
        self.encode(run).await?;
        let encoded =
            self.columns.iter().flatten().map(ArrowColumnWriter::get_estimated_total_bytes);
        if self.memory() > max_memory || encoded.sum::<usize>() > self.max_bytes {
            out.push(self.end_row_group().await?);
        }
        Ok(out)
    }

    async fn encode(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        if self.columns.is_empty() {
            let leaves =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
            self.columns.resize_with(self.schema.fields().len(), Vec::new);
            for (index, leaf) in leaves.into_iter().enumerate() {
                self.columns[self.file.schema_descr().get_column_root_idx(index)].push(leaf);
            }
        }
        let batches: Arc<[RecordBatch]> = batches.into();
        let work = self.columns.drain(..).enumerate().map(|(index, mut writers)| {
            let (batches, field) = (Arc::clone(&batches), Arc::clone(&self.schema.fields()[index]));
            move || {
                for batch in batches.iter() {
                    let leaves = compute_leaves(&field, batch.column(index))?;
                    writers
                        .iter_mut()
                        .zip(&leaves)
                        .try_for_each(|(writer, leaf)| writer.write(leaf))?;
                }
                Ok(writers)
            }
        });
        self.columns = in_parallel(work.collect::<Vec<_>>()).await?;
        Ok(())
    }

    async fn end_row_group(&mut self) -> Result<Vec<u8>> {
        if std::mem::take(&mut self.rows) > 0 {
            let work = self.columns.drain(..).flatten().map(|writer| move || Ok(writer.close()?));
            let chunks = in_parallel(work.collect::<Vec<_>>()).await?;
            let mut group = self.file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(std::mem::take(self.file.inner_mut()))
    }

    pub async fn finish(&mut self) -> Result<Vec<Vec<u8>>> {
        let rows = self.end_row_group().await?;
        self.file.finish()?;
        Ok(vec![rows, std::mem::take(self.file.inner_mut())])
    }
}
