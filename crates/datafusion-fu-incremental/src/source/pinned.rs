//! A store that gives source files only as they were listed, counts the bytes, and never writes.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::DayFile;
use crate::report::Meter;

#[derive(Debug)]
pub(crate) struct Pinned {
    store: Arc<dyn ObjectStore>,
    listed: HashMap<Path, ObjectMeta>,
    meter: Arc<Meter>,
}

impl Pinned {
    pub fn new(store: &Arc<dyn ObjectStore>, files: &[DayFile], meter: &Arc<Meter>) -> Arc<Self> {
        let listed = files.iter().map(|file| (file.object.location.clone(), file.object.clone()));
        let (store, meter) = (Arc::clone(store), Arc::clone(meter));
        Arc::new(Self { store, listed: listed.collect(), meter })
    }

    /// A local file can be written in place between the check of a read and its last byte.
    pub async fn check_unchanged(&self) -> Result<()> {
        try_join_all(self.listed.keys().map(|path| self.head(path))).await.map(drop)
    }
}

fn read_only() -> Error {
    Error::NotSupported { source: "source files are only read".into() }
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.store)
    }
}

#[async_trait]
impl ObjectStore for Pinned {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let listed = self.listed.get(path).ok_or_else(read_only)?;
        let options = match &listed.e_tag {
            Some(tag) => options.with_if_match(Some(tag)),
            None => options.with_if_unmodified_since(Some(listed.last_modified)),
        };
        let is_head = options.head;
        let found = self.store.get_opts(path, options).await?;
        if !is_head {
            self.meter.bytes.fetch_add(found.range.end - found.range.start, Relaxed);
        }
        Ok(found)
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(read_only())
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(read_only())
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        stream::iter([Err(read_only())]).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([Err(read_only())]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(read_only())
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(read_only())
    }
}
