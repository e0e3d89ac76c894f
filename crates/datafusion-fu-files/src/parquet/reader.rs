//! How the bytes and the footer of a Parquet file are read, and how its faults are told.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::datasource::physical_plan::parquet::{
    CachedParquetFileReaderFactory, DefaultParquetFileReaderFactory,
};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::file::FOOTER_SIZE;
use datafusion::parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::footer::sound;
use super::pinned::Files;
use crate::error::file_error;
use crate::listing::CHANGED;

/// What follows a readable footer of a file whose columns are encrypted: a nonce and a tag.
const SIGNATURE_BYTES: u64 = 28;

#[derive(Debug)]
pub struct Readers {
    pub files: Files,
    pub cache: Option<Arc<FileMetadataCache>>,
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let store = self.files.pinned(&file.object_meta);
        let reader = match self.cache.clone() {
            Some(cache) => CachedParquetFileReaderFactory::new(store, cache)
                .create_reader(partition, file, hint, metrics),
            None => DefaultParquetFileReaderFactory::new(store)
                .create_reader(partition, file, hint, metrics),
        };
        Ok(Box::new(WithSoundFooter(reader?)))
    }
}

struct WithSoundFooter(Box<dyn AsyncFileReader + Send>);

type Reading<'a, T> = BoxFuture<'a, datafusion::parquet::errors::Result<T>>;

impl AsyncFileReader for WithSoundFooter {
    fn get_bytes(&mut self, range: Range<u64>) -> Reading<'_, Bytes> {
        self.0.get_bytes(range)
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> Reading<'_, Vec<Bytes>> {
        self.0.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> Reading<'a, Arc<ParquetMetaData>> {
        self.0.get_metadata(options).map(|footer| sound(footer?)).boxed()
    }
}

/// `error`, which arose from `object`, as the user is told of it.
pub async fn explained(
    error: DataFusionError,
    path: &Path,
    store: &dyn ObjectStore,
    object: &ObjectMeta,
) -> DataFusionError {
    let cause = match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => return error,
        DataFusionError::Execution(cause) | DataFusionError::Plan(cause) => cause.clone(),
        root => root.strip_backtrace(),
    };
    // Parquet's reader passes on the errors of a store as text.
    let problem = match () {
        () if cause.contains(CHANGED) => CHANGED.to_owned(),
        () if cause.contains("Error performing") || cause.contains("Object at location") => cause,
        () if !error.to_string().contains("Parquet") && !cause.contains("EOF") => cause,
        () if is_encrypted(store, object).await == Some(true) => {
            "the file is encrypted; decrypt it with the tool that wrote it".to_owned()
        }
        () => format!("the file is truncated, damaged or not Parquet ({cause})"),
    };
    file_error(path, problem)
}

async fn is_encrypted(store: &dyn ObjectStore, object: &ObjectMeta) -> Option<bool> {
    let end = object.size.checked_sub(FOOTER_SIZE as u64)?;
    let tail = store.get_range(&object.location, end..object.size).await.ok()?;
    let tail = FooterTail::try_from(&tail[..]).ok()?;
    if tail.is_encrypted_footer() {
        return Some(true);
    }
    let unsigned =
        end.checked_sub(tail.metadata_length() as u64)?..end.checked_sub(SIGNATURE_BYTES)?;
    Some(
        ParquetMetaDataReader::decode_metadata(
            &store.get_range(&object.location, unsigned).await.ok()?,
        )
        .is_ok(),
    )
}
