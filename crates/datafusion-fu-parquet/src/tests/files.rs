//! Random tables, written in random ways, and scans of them.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::collect;
use futures::stream::BoxStream;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use rand::prelude::*;

use crate::{Piece, RowGroups, ScanSource};

pub fn decoded_types() -> Vec<DataType> {
    use DataType::*;
    vec![
        Int8,
        Int16,
        Int32,
        Int64,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Float32,
        Float64,
        Date32,
        Time64(TimeUnit::Microsecond),
        Timestamp(TimeUnit::Millisecond, Some("+01:00".into())),
        Duration(TimeUnit::Second),
        Decimal128(9, 2),
        Decimal128(18, 0),
        Utf8View,
        Utf8View,
        BinaryView,
        Utf8,
        Binary,
    ]
}

pub fn other_types() -> Vec<DataType> {
    use DataType::*;
    vec![Boolean, LargeUtf8, Decimal128(30, 4), DataType::new_list(Int64, true)]
}

fn column(rng: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayRef {
    let distinct = *[1, 2, 5, 100, 1000, 1 << 40].choose(rng).unwrap();
    let (repeats, nulls) =
        (*[0.0, 0.0, 0.95].choose(rng).unwrap(), *[0.0, 0.0, 0.1, 0.9, 1.0].choose(rng).unwrap());
    let mut last = None;
    let next = |_| {
        if !rng.random_bool(repeats) {
            last = (!rng.random_bool(nulls)).then(|| rng.random_range(0..distinct) - distinct / 3);
        }
        last
    };
    let numbers: Int64Array = (0..rows).map(next).collect();
    let text = |n: i64| {
        format!(
            "{}{n}",
            ["", "é", "a longer text ", &"日本".repeat(30)]
                [n.rem_euclid(if n % 7 == 0 { 4 } else { 3 }) as usize]
        )
    };
    let source: ArrayRef = match data_type {
        own if own.is_string() || own.is_binary() => Arc::new(
            numbers
                .iter()
                .map(|n| n.map(|n| if n == 1 { String::new() } else { text(n) }))
                .collect::<StringArray>(),
        ),
        DataType::Date32 => cast(&numbers, &DataType::Int32).unwrap(),
        DataType::Float64 => {
            Arc::new(numbers.unary::<_, datafusion::arrow::datatypes::Float64Type>(|n| match n {
                0 => -0.0,
                1 => f64::NAN,
                _ => n as f64 / 3.0,
            }))
        }
        DataType::UInt64 => Arc::new(
            numbers.unary::<_, datafusion::arrow::datatypes::UInt64Type>(i64::cast_unsigned),
        ),
        _ => Arc::new(numbers),
    };
    cast(&source, data_type).unwrap()
}

/// Its first column is a number from 0 to 99, for filters.
pub fn table(rng: &mut StdRng, types: &[DataType], rows: usize) -> RecordBatch {
    let is_sorted = rng.random_bool(0.3);
    let key =
        |row: usize| if is_sorted { (row * 100 / rows) as i64 } else { rng.random_range(0..100) };
    let keys = Int64Array::from_iter((0..rows).map(key).map(|key| (key != 50).then_some(key)));
    let mut columns = vec![Arc::new(keys) as ArrayRef];
    for _ in 0..rng.random_range(1..5) {
        let data_type = types.choose(rng).unwrap();
        columns.push(column(rng, data_type, rows));
    }
    let field = |(index, own): (usize, &ArrayRef)| {
        Field::new(
            format!("c{index}"),
            own.data_type().clone(),
            own.null_count() > 0 || rng.random(),
        )
    };
    let schema = Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>());
    RecordBatch::try_new(schema.into(), columns).unwrap()
}

/// `is_plain` keeps to the codecs and encodings that we decode.
pub fn write(rng: &mut StdRng, table: &RecordBatch, is_plain: bool) -> Vec<u8> {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::SNAPPY,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::LZ4_RAW,
    ];
    let statistics = [EnabledStatistics::None, EnabledStatistics::Chunk, EnabledStatistics::Page];
    let mut properties = WriterProperties::builder()
        .set_writer_version(if rng.random() {
            WriterVersion::PARQUET_1_0
        } else {
            WriterVersion::PARQUET_2_0
        })
        .set_compression(*codecs[..if is_plain { 4 } else { 6 }].choose(rng).unwrap())
        .set_dictionary_enabled(rng.random_bool(0.8))
        .set_dictionary_page_size_limit(*[64, 1000, 1 << 20].choose(rng).unwrap())
        .set_write_batch_size(*[3, 50, 1024].choose(rng).unwrap())
        .set_data_page_row_count_limit(*[7, 300, 20_000].choose(rng).unwrap())
        .set_max_row_group_row_count(Some(*[200, 1500, 100_000].choose(rng).unwrap()))
        .set_statistics_enabled(*statistics.choose(rng).unwrap())
        .set_bloom_filter_enabled(!is_plain && rng.random_bool(0.2));
    if is_plain || rng.random_bool(0.7) {
        properties = properties.set_encoding(Encoding::PLAIN);
    }
    let mut writer =
        ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties.build())).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

pub struct Scan {
    pub config: FileScanConfig,
    pub context: Arc<TaskContext>,
}

impl Scan {
    /// Of the file `bytes`, by our decoder or by DataFusion's.
    pub async fn new(
        bytes: &[u8],
        schema: SchemaRef,
        filter: Option<Arc<dyn PhysicalExpr>>,
        batch_size: usize,
        is_ours: bool,
    ) -> Self {
        let (store, url) = (InMemory::new(), ObjectStoreUrl::parse("memory://").unwrap());
        store.put(&"t.parquet".into(), bytes.to_vec().into()).await.unwrap();
        let context = Arc::new(TaskContext::default());
        context.runtime_env().register_object_store(url.as_ref(), Arc::new(store));
        let source = filter
            .into_iter()
            .fold(ParquetSource::new(schema), |own, test| own.with_predicate(test));
        let source: Arc<dyn FileSource> =
            if is_ours { Arc::new(ScanSource::new(source, None)) } else { Arc::new(source) };
        let config = FileScanConfigBuilder::new(url, source)
            .with_file(PartitionedFile::new("t.parquet", bytes.len() as u64))
            .with_batch_size(Some(batch_size));
        Self { config: config.build(), context }
    }

    /// For a plan of this many `threads`.
    pub fn pieces(&self, threads: usize) -> BoxStream<'static, Result<Piece>> {
        let mut config = self.config.clone();
        config.file_groups.resize(threads, Vec::new().into());
        RowGroups::of(&config, &self.context, None).unwrap().unwrap().pieces()
    }

    pub async fn rows(self) -> Result<RecordBatch> {
        let schema = self.config.projected_schema()?;
        let batches = collect(DataSourceExec::from_data_source(self.config), self.context).await?;
        Ok(concat_batches(&schema, &batches)?)
    }
}
