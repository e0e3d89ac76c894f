//! A store in memory whose calls a test can watch, fail or interleave with others.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{BoxFuture, ready};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;

/// Runs before a call, given its verb and path. An error fails the call.
type Hook = dyn FnMut(&str, &str) -> BoxFuture<'static, Result<()>> + Send;

#[derive(Clone, Default)]
pub struct Store {
    pub inner: Arc<InMemory>,
    hook: Arc<Mutex<Option<Box<Hook>>>>,
}

pub fn broken() -> Error {
    Error::Generic { store: "test", source: "no space left on device".into() }
}

impl Store {
    pub fn before_each_call<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        mut hook: impl FnMut(&str, &str) -> F + Send + 'static,
    ) {
        *self.hook.lock() = Some(Box::new(move |verb, path| hook(verb, path).boxed()));
    }

    pub fn heal(&self) {
        *self.hook.lock() = None;
    }

    /// Gives the calls from now on, as `verb path`.
    pub fn record(&self) -> Arc<Mutex<Vec<String>>> {
        let calls = Arc::<Mutex<Vec<String>>>::default();
        let shared = Arc::clone(&calls);
        self.before_each_call(move |verb, path| {
            shared.lock().push(format!("{verb} {path}"));
            ready(Ok(()))
        });
        calls
    }

    fn call(&self, verb: &str, path: &Path) -> BoxFuture<'static, Result<()>> {
        self.hook.lock().as_mut().map_or(ready(Ok(())).boxed(), |hook| hook(verb, path.as_ref()))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Store")
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Store")
    }
}

#[async_trait]
impl ObjectStore for Store {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.call(if options.mode == PutMode::Create { "create" } else { "put" }, path).await?;
        let written = self.inner.put_opts(path, bytes, options).await?;
        // The answer to a write can be lost, too.
        self.call("written", path).await.map(|()| written)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.call("put", path).await?;
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call(if options.head { "head" } else { "get" }, path).await?;
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let paths = paths.and_then(move |path| store.call("delete", &path).map_ok(|()| path));
        self.inner.delete_stream(paths.boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (inner, prefix) = (Arc::clone(&self.inner), prefix.cloned().unwrap_or_default());
        self.call("list", &prefix)
            .map_ok(move |()| inner.list(Some(&prefix)))
            .try_flatten_stream()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call("copy", to).await?;
        self.inner.copy_opts(from, to, options).await
    }
}
