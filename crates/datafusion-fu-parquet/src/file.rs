//! One file, with the scan's expressions fitted to its columns.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetFileMetrics;
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parking_lot::Mutex;

use crate::projection::{Expr, Projection};
use crate::scanner::{Reader, Scanner};

pub(crate) struct File {
    pub scanner: Arc<Scanner>,
    pub file: PartitionedFile,
    pub metadata: ArrowReaderMetadata,
    /// For each column of the file's schema, its place among Parquet's roots, and its leaves.
    pub roots: Vec<(usize, Vec<usize>)>,
    /// The scan's output, in terms of the file's schema.
    pub outputs: Vec<Expr>,
    pub projection: Arc<Projection>,
    /// Each must be true of a row. The plan tests them again.
    pub conditions: Vec<Projection>,
    pub metrics: ParquetFileMetrics,
    pub idle_readers: Mutex<Vec<Reader>>,
}

impl File {
    pub fn take_reader(&self) -> Result<Reader> {
        let idle = self.idle_readers.lock().pop();
        idle.map_or_else(|| self.scanner.reader(&self.file), Ok)
    }

    pub fn return_reader(&self, reader: Reader) {
        self.idle_readers.lock().push(reader);
    }

    pub fn size(&self) -> u64 {
        self.file.object_meta.size
    }

    /// In one request.
    pub async fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let mut reader = self.take_reader()?;
        let bytes = reader.get_byte_ranges(ranges).await?;
        self.return_reader(reader);
        Ok(bytes)
    }

    pub fn mask(&self, columns: &[usize]) -> ProjectionMask {
        let roots = columns.iter().map(|column| self.roots[*column].0);
        ProjectionMask::roots(self.metadata.parquet_schema(), roots)
    }
}
