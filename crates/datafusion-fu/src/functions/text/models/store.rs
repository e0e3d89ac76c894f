//! Reads each model once, through a session's object stores.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::{Error as StoreError, ObjectStoreExt};
use datafusion_fu_opennlp::{MAX_MODEL_BYTES, Model};
use parking_lot::{Mutex, RwLock};
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

/// A pinned name is this, the hash of the model's bytes, a space and its URL.
const PIN: &str = "xxh3=";

type Locate = fn(&RuntimeEnv, &str) -> Result<ListingTableUrl>;

/// The OpenNLP models that a session or an executor has read. They count against its memory pool
/// for as long as it lasts.
pub struct Models {
    runtime: Arc<RuntimeEnv>,
    locate: Locate,
    /// By URL.
    loaded: RwLock<HashMap<String, Arc<Loaded>>>,
    loading: Mutex<()>,
}

pub(super) struct Loaded {
    pub model: Model,
    /// As it was first written.
    pub path: String,
    pub pinned: String,
    _memory: MemoryReservation,
}

impl Models {
    /// Whoever writes SQL can then have any file of `runtime`'s object stores opened as a model.
    pub fn new(runtime: Arc<RuntimeEnv>) -> Self {
        let locate = |_: &RuntimeEnv, path: &str| ListingTableUrl::parse(path);
        Self { runtime, locate, loaded: RwLock::default(), loading: Mutex::default() }
    }

    /// Has `locate` say which file a path means, or refuse it, in place of DataFusion's rules.
    #[must_use]
    pub fn with_paths(self, locate: Locate) -> Self {
        Self { locate, ..self }
    }

    /// The error starts with the path.
    pub(super) fn get(&self, name: &str) -> Result<Arc<Loaded>, String> {
        let pinned = name.strip_prefix(PIN).and_then(|rest| rest.split_once(' '));
        let path = pinned.map_or(name, |(_, url)| url);
        // Not by the URL, which another process may spell otherwise, as for a link.
        let fits = |own: &Arc<Loaded>| {
            pinned.is_none_or(|(hash, _)| own.pinned[PIN.len()..].starts_with(&format!("{hash} ")))
        };
        let find = || {
            let url = self.url(path, pinned.is_some())?;
            let known = || self.loaded.read().get(url.as_str()).cloned().filter(fits);
            let load = |handle: &Handle| {
                let _alone = self.loading.lock();
                if let Some(known) = known() {
                    return Ok(known);
                }
                let new = Arc::new(handle.block_on(self.read(&url, path))?);
                self.loaded.write().insert(url.as_str().to_owned(), Arc::clone(&new));
                Ok(new)
            };
            known().map_or_else(|| blocking(load), Ok)
        };
        match find() {
            Ok(found) if fits(&found) => Ok(found),
            Ok(_) => Err(format!(
                "'{path}': it is not the file that the client read; put the same file on every \
                 machine, and start a new session if it has changed"
            )),
            Err(cause) => Err(format!("'{path}': {cause}")),
        }
    }

    /// Anyone can write a pinned name, so its URL must pass `locate` too.
    fn url(&self, path: &str, is_pinned: bool) -> Result<ListingTableUrl, String> {
        let plain = Url::parse(path).ok().filter(|_| is_pinned).and_then(|url| {
            if url.scheme() == "file" {
                return url.to_file_path().ok()?.into_os_string().into_string().ok();
            }
            let url = ListingTableUrl::try_new(url, None).ok()?;
            Some(format!("{}{}", url.object_store(), url.prefix()))
        });
        (self.locate)(&self.runtime, plain.as_deref().unwrap_or(path))
            .map_err(|error| error.message().into())
    }

    async fn read(&self, url: &ListingTableUrl, path: &str) -> Result<Loaded, String> {
        let local = url.get_url().to_file_path().ok().filter(|_| url.scheme() == "file");
        // Opening a pipe could wait for ever.
        if url.get_glob().is_some() || local.is_some_and(|own| own.exists() && !own.is_file()) {
            return Err("a model is one plain file; give that file's name".to_owned());
        }
        let store = self.runtime.object_store(url).map_err(|error| error.message().to_string())?;
        let failed = |error| match error {
            StoreError::NotFound { .. } => "there is no such file; check the path".to_owned(),
            other => other.to_string(),
        };
        let file = store.get(url.prefix()).await.map_err(failed)?;
        if file.meta.size > MAX_MODEL_BYTES as u64 {
            let size = file.meta.size;
            return Err(format!(
                "a model has at most {MAX_MODEL_BYTES} bytes, got {size}; check the path"
            ));
        }
        let memory = MemoryConsumer::new("model").register(&self.runtime.memory_pool);
        let reserve = |bytes: usize| {
            let refused = |_| format!("it needs {bytes} bytes of memory; raise the memory limit");
            memory.try_resize(bytes).map_err(refused)
        };
        reserve(file.meta.size as usize)?;
        let bytes = file.bytes().await.map_err(failed)?;
        let model = Model::read(&bytes).map_err(|error| error.to_string())?;
        reserve(model.size())?;
        let pinned = format!("{PIN}{:032x} {}", xxh3_128(&bytes), url.as_str());
        Ok(Loaded { model, path: path.to_owned(), pinned, _memory: memory })
    }
}

/// Runs `work` where it may block. DataFusion neither plans nor calls a function asynchronously.
fn blocking<T: Send>(work: impl FnOnce(&Handle) -> Result<T, String> + Send) -> Result<T, String> {
    let current = Handle::try_current().ok();
    if let Some(handle) = current.filter(|own| own.runtime_flavor() == RuntimeFlavor::MultiThread) {
        return tokio::task::block_in_place(|| work(&handle));
    }
    let apart = || {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        work(runtime.map_err(|error| error.to_string())?.handle())
    };
    let outcome = std::thread::scope(|scope| scope.spawn(apart).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl fmt::Debug for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.loaded.read().keys()).finish()
    }
}
