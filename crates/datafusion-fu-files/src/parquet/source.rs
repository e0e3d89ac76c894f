//! The scan of Parquet with our reader and adapter, and with errors that name their file.

use std::sync::Arc;

use datafusion::common::DataFusionError;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSource, ParquetSource};
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::expressions::lit;
use datafusion_fu_parquet::{Hooks, ScanSource};
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::{ObjectMeta, ObjectStore};

use super::adapter::Adapter;
use super::pinned::{Files, OnRead};
use super::reader::{Readers, explained};
use crate::conform::hides_nulls;

#[derive(Debug, Default)]
pub struct SoundReading {
    pub cache: Option<Arc<FileMetadataCache>>,
    pub on_read: Option<OnRead>,
}

impl SoundReading {
    pub fn source(self, source: ParquetSource) -> Arc<dyn FileSource> {
        Arc::new(ScanSource::new(source, Some(Arc::new(self))))
    }

    fn files(&self, url: &ObjectStoreUrl, store: &Arc<dyn ObjectStore>) -> Files {
        Files { url: url.clone(), store: Arc::clone(store), on_read: self.on_read.clone() }
    }
}

impl Hooks for SoundReading {
    fn prepare(
        &self,
        mut source: ParquetSource,
        scan: &mut FileScanConfig,
        store: &Arc<dyn ObjectStore>,
    ) -> ParquetSource {
        // With no filter, a file that has the table's own columns would get no adapter.
        if source.filter().is_none()
            && scan.file_schema().fields().iter().any(|field| hides_nulls(field))
        {
            source = source.with_predicate(lit(true));
        }
        scan.expr_adapter_factory = Some(Arc::new(Adapter));
        let files = self.files(&scan.object_store_url, store);
        source.with_parquet_file_reader_factory(Arc::new(Readers {
            files,
            cache: self.cache.clone(),
        }))
    }

    fn explain<'a>(
        &'a self,
        error: DataFusionError,
        (url, store): (&'a ObjectStoreUrl, &'a Arc<dyn ObjectStore>),
        object: &'a ObjectMeta,
    ) -> BoxFuture<'a, DataFusionError> {
        let path = self.files(url, store).path_of(object);
        async move { explained(error, &path, store.as_ref(), object).await }.boxed()
    }
}
