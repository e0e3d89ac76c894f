//! Encodes the rows of one file, on as many threads as there are.

mod parquet;
mod settings;
mod text;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::arrow::ipc::writer as ipc;
use datafusion::common::config::{CsvOptions, JsonOptions, TableParquetOptions};
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::parquet::file::metadata::SortingColumn;
pub use settings::Settings;

use super::commit::{StagedFile, Staging};
use super::store::Output;
use crate::names::Format;

#[derive(Debug, Clone, PartialEq)]
pub enum Encoding {
    /// With what the footer tells: the order of the rows, and the columns that hold UUIDs.
    Parquet(Box<TableParquetOptions>, Vec<(String, SortingColumn)>, BTreeSet<String>),
    Csv(Box<CsvOptions>),
    Json(JsonOptions),
    Arrow,
}

impl Encoding {
    pub fn parquet(options: TableParquetOptions) -> Self {
        Self::Parquet(Box::new(options), Vec::new(), BTreeSet::new())
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Parquet(..) => Format::Parquet,
            Self::Csv(_) => Format::Csv,
            Self::Json(_) => Format::Json,
            Self::Arrow => Format::Arrow,
        }
    }

    /// Around the whole file, and its level.
    pub fn compression(&self) -> (Compression, Option<u32>) {
        match self {
            Self::Csv(options) => (options.compression, options.compression_level),
            Self::Json(options) => (options.compression, options.compression_level),
            _ => (Compression::UNCOMPRESSED, None),
        }
    }

    pub fn extension(&self) -> String {
        let suffix = match self.compression().0 {
            Compression::GZIP => ".gz",
            Compression::BZIP2 => ".bz2",
            Compression::XZ => ".xz",
            Compression::ZSTD => ".zst",
            Compression::UNCOMPRESSED => "",
        };
        format!("{}{suffix}", self.format()).to_lowercase()
    }

    /// `in_folders` are the columns that only the folders' names hold.
    pub fn start(&self, schema: &SchemaRef, in_folders: &Fields) -> Result<Encoder, String> {
        let schema = &crate::text::without_doubts(schema);
        Ok(match self {
            Self::Parquet(options, order, uuids) => Encoder::Parquet(Box::new(
                parquet::Encoder::new(schema, options, order, uuids, in_folders)?,
            )),
            Self::Csv(options) => Encoder::Text(text::Encoder::csv(schema, options)?),
            Self::Json(options) => Encoder::Text(text::Encoder::json(schema, options)?),
            Self::Arrow => {
                let writer = ipc::FileWriter::try_new(Vec::new(), schema);
                Encoder::Arrow(Box::new(writer.map_err(|error| error.to_string())?))
            }
        })
    }
}

pub enum Encoder {
    Parquet(Box<parquet::Encoder>),
    Text(text::Encoder),
    Arrow(Box<ipc::FileWriter<Vec<u8>>>),
}

pub struct FileWriter {
    staging: Arc<Staging>,
    file: StagedFile,
    output: Box<dyn Output>,
    encoder: Encoder,
    /// How many bytes have left the encoder.
    pub length: u64,
}

impl FileWriter {
    pub async fn new(staging: &Arc<Staging>, partition: &str, encoder: Encoder) -> Result<Self> {
        let (file, output) = staging.create(partition).await?;
        Ok(Self { staging: Arc::clone(staging), file, output, encoder, length: 0 })
    }

    /// A Parquet row group ends early if it would hold more than `max_memory` afterwards.
    pub async fn write(&mut self, batches: Vec<RecordBatch>, max_memory: usize) -> Result<()> {
        let encoded = match &mut self.encoder {
            Encoder::Parquet(parquet) => parquet.write(batches, max_memory).await,
            Encoder::Text(text) => text.write(batches).await,
            Encoder::Arrow(writer) => {
                let written = batches.iter().try_for_each(|batch| writer.write(batch));
                written.map(|()| vec![std::mem::take(writer.get_mut())]).map_err(Into::into)
            }
        };
        self.send(encoded).await
    }

    pub async fn finish(mut self) -> Result<StagedFile> {
        let encoded = match &mut self.encoder {
            Encoder::Parquet(parquet) => parquet.finish().await,
            Encoder::Text(text) => text.finish(),
            Encoder::Arrow(writer) => {
                writer.finish().map(|()| vec![std::mem::take(writer.get_mut())]).map_err(Into::into)
            }
        };
        self.send(encoded).await?;
        self.staging.close(self.file, self.output).await
    }

    pub fn memory(&self) -> usize {
        let encoder = match &self.encoder {
            Encoder::Parquet(parquet) => parquet.memory(),
            _ => 0,
        };
        encoder + self.output.buffered()
    }

    async fn send(&mut self, encoded: Result<Vec<Vec<u8>>>) -> Result<()> {
        for bytes in encoded.map_err(|error| self.staging.failed(error.find_root().message()))? {
            self.length += bytes.len() as u64;
            self.output
                .write(Bytes::from(bytes))
                .await
                .map_err(|cause| self.staging.failed(cause))?;
        }
        Ok(())
    }
}

/// Runs `work` on the runtime's threads, and gives the results in order.
async fn in_parallel<T: Send + 'static>(
    work: impl IntoIterator<Item = impl FnOnce() -> Result<T> + Send + 'static>,
) -> Result<Vec<T>> {
    let tasks: Vec<_> = work.into_iter().map(|work| SpawnedTask::spawn(async { work() })).collect();
    let mut results = Vec::with_capacity(tasks.len());
    for task in tasks {
        results.push(task.join_unwind().await.map_err(std::io::Error::from)??);
    }
    Ok(results)
}
