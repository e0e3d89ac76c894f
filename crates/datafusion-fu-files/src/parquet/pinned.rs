//! Reads a file only as it was listed, so that no answer mixes two versions of it.

use std::fmt;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result, coalesce_ranges,
};

use crate::listing::{CHANGED, Stamp};

/// Hears how many bytes each read gives.
#[derive(Clone)]
pub struct OnRead(pub Arc<dyn Fn(u64) + Send + Sync>);

impl fmt::Debug for OnRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnRead")
    }
}

/// Where files are read from.
#[derive(Debug, Clone)]
pub struct Files {
    pub url: ObjectStoreUrl,
    pub store: Arc<dyn ObjectStore>,
    pub on_read: Option<OnRead>,
}

impl Files {
    /// A store that has only `listed`, and fails once that has changed.
    pub fn pinned(&self, listed: &ObjectMeta) -> Arc<dyn ObjectStore> {
        Arc::new(Pinned {
            files: self.clone(),
            local: self.local_path(listed),
            listed: listed.clone(),
        })
    }

    fn local_path(&self, object: &ObjectMeta) -> Option<PathBuf> {
        let is_local = self.url == ObjectStoreUrl::local_filesystem();
        is_local.then(|| LocalFileSystem::new().path_to_filesystem(&object.location).ok()).flatten()
    }

    /// As messages name it.
    pub fn path_of(&self, object: &ObjectMeta) -> PathBuf {
        self.local_path(object).unwrap_or_else(|| format!("{}{}", self.url, object.location).into())
    }
}

#[derive(Debug)]
struct Pinned {
    files: Files,
    listed: ObjectMeta,
    local: Option<PathBuf>,
}

impl Pinned {
    /// A local file can be written in place, so it is checked after each read.
    fn checked<T>(&self, outcome: Result<T>, size: impl Fn(&T) -> u64) -> Result<T> {
        let is_as_listed = |now: std::fs::Metadata| match &self.listed.e_tag {
            Some(tag) => Stamp::new(&now).tag() == *tag,
            None => now.len() == self.listed.size,
        };
        let has_changed = self
            .local
            .as_ref()
            .is_some_and(|path| path.metadata().is_ok_and(|now| !is_as_listed(now)));
        if has_changed || matches!(outcome, Err(Error::Precondition { .. })) {
            return Err(Error::Precondition {
                path: self.listed.location.to_string(),
                source: CHANGED.into(),
            });
        }
        outcome
            .inspect(|found| self.files.on_read.iter().for_each(|OnRead(count)| count(size(found))))
    }
}

/// On the thread that will decode the bytes, and would only wait. The local store reads on another,
/// and fills each buffer with zeros first.
fn read_ranges(path: &std::path::Path, ranges: &[Range<u64>]) -> std::io::Result<Vec<Bytes>> {
    let mut file = std::fs::File::open(path)?;
    let size = file.metadata()?.len();
    let read = |range: &Range<u64>| {
        let length = range.end.min(size).saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(range.start))?;
        match (&mut file).take(length).read_to_end(&mut bytes)? as u64 == range.end - range.start {
            true => Ok(bytes.into()),
            false => Err(std::io::Error::new(ErrorKind::UnexpectedEof, "EOF within a column")),
        }
    };
    ranges.iter().map(read).collect()
}

fn read_only() -> Error {
    Error::NotSupported { source: "a pinned file is only read".into() }
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.files.store)
    }
}

#[async_trait]
impl ObjectStore for Pinned {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let store = &self.files.store;
        let found = match &self.listed.e_tag {
            _ if self.local.is_some() => {
                async {
                    let found = store.get_opts(path, options).await?;
                    let (meta, range, attributes) =
                        (found.meta.clone(), found.range.clone(), found.attributes.clone());
                    let payload =
                        GetResultPayload::Stream(stream::iter([Ok(found.bytes().await?)]).boxed());
                    Ok(GetResult { payload, meta, range, attributes })
                }
                .await
            }
            tag => store.get_opts(path, options.with_if_match(tag.clone())).await,
        };
        self.checked(found, |found| found.range.end - found.range.start)
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let Some(local) = &self.local else {
            return coalesce_ranges(
                ranges,
                |range| self.get_range(path, range),
                OBJECT_STORE_COALESCE_DEFAULT,
            )
            .await;
        };
        let found = read_ranges(local, ranges)
            .map_err(|error| Error::Generic { store: "local", source: error.into() });
        self.checked(found, |found| found.iter().map(|bytes| bytes.len() as u64).sum())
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
