//! A prefix in an object store. A writer is alive while it keeps rewriting its lease.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::parquet::file::metadata::ParquetMetaData;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutPayload};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::{Depth, Entry, Lease, Output, Store, Upload, if_found, local};
use crate::location::{Location, Remote};
use crate::write::commit::new_staging;
use crate::write::pending::Pending;

const LEASE: &str = "lease";
const RENEWAL: Duration = Duration::from_secs(5);
/// A writer that has not renewed for this long gives up its commit, well before others take over.
const LAPSE: Duration = Duration::from_secs(20);
const EXPIRY: Duration = Duration::from_secs(40);

pub struct RemoteStore {
    remote: Remote,
    /// The staging folder whose lease is being renewed. It is locked during a renewal, so that no
    /// lease is written after its folder is removed.
    renewed: Arc<tokio::sync::Mutex<Option<String>>>,
}

impl RemoteStore {
    pub fn new(remote: &Remote) -> Self {
        Self { remote: remote.clone(), renewed: Arc::default() }
    }

    fn key(&self, name: &str) -> io::Result<Path> {
        Ok(self.remote.key_of(name)?)
    }

    async fn head(&self, name: &str) -> io::Result<Option<ObjectMeta>> {
        if_found(self.remote.store.head(&self.key(name)?).await.map_err(Into::into))
    }

    async fn objects(&self, prefix: &Path) -> io::Result<Vec<ObjectMeta>> {
        Ok(self.remote.store.list(Some(prefix)).try_collect().await?)
    }

    async fn delete(&self, keys: Vec<Path>) -> io::Result<()> {
        let mut deleted = self.remote.store.delete_stream(stream::iter(keys).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            if_found(outcome.map_err(Into::into))?;
        }
        Ok(())
    }

    /// The store's own clock, since that of this machine may be minutes off.
    async fn now(&self) -> io::Result<SystemTime> {
        let name = format!("{}/{LEASE}", new_staging());
        self.put(&name, Bytes::new()).await?;
        let probe = self.head(&name).await;
        self.remove(&[name]).await?;
        Ok(probe?.map_or(SystemTime::UNIX_EPOCH, |probe| probe.last_modified.into()))
    }
}

/// A writer also locks this file, so that a rerun on the same machine need not wait for a lease.
fn lock_path(staging: &str) -> PathBuf {
    std::env::temp_dir().join(format!("{}.lock", staging.rsplit('/').next().unwrap_or(staging)))
}

struct Renewals {
    last: SystemTime,
    has_lapsed: bool,
}

impl Renewals {
    fn is_late(&self) -> bool {
        self.last.elapsed().unwrap_or_default() > LAPSE
    }
}

struct OwnLease {
    renewals: Arc<Mutex<Renewals>>,
    _renewer: SpawnedTask<()>,
    _lock: Option<NamedTempFile>,
}

impl Lease for OwnLease {
    fn has_lapsed(&self) -> bool {
        let renewals = self.renewals.lock();
        renewals.has_lapsed || renewals.is_late()
    }

    fn forgive(&self) {
        self.renewals.lock().has_lapsed = false;
    }
}

struct ExpiredLease;

impl Lease for ExpiredLease {}

#[async_trait]
impl Store for RemoteStore {
    fn location(&self) -> Location {
        Location::Remote(self.remote.clone())
    }

    async fn list(&self, depth: Depth) -> io::Result<Vec<Entry>> {
        let Remote { store, key, .. } = &self.remote;
        let (objects, folders) = match depth {
            Depth::Deep => (self.objects(key).await?, Vec::new()),
            Depth::Shallow => {
                let listed = store.list_with_delimiter(Some(key)).await?;
                (listed.objects, listed.common_prefixes)
            }
        };
        let found = objects.into_iter().map(|object| (object.location, object.size));
        let entry = |(path, size): (Path, u64)| {
            let name = Path::from_iter(path.prefix_match(key)?).to_string();
            (!name.is_empty()).then_some(Entry { name, size, is_linked: false })
        };
        Ok(found.chain(folders.into_iter().map(|folder| (folder, 0))).filter_map(entry).collect())
    }

    async fn get(&self, name: &str) -> io::Result<Option<Bytes>> {
        let get = async { Ok(self.remote.store.get(&self.key(name)?).await?.bytes().await?) };
        if_found(get.await)
    }

    async fn exists(&self, name: &str) -> io::Result<bool> {
        Ok(self.head(name).await?.is_some())
    }

    async fn footer(&self, file: &Entry) -> io::Result<Option<Arc<ParquetMetaData>>> {
        let Some(object) = self.head(&file.name).await? else { return Ok(None) };
        Ok(DFParquetMetadata::new(self.remote.store.as_ref(), &object).fetch_metadata().await.ok())
    }

    async fn lease(&self, staging: &str) -> io::Result<Box<dyn Lease>> {
        let lock = NamedTempFile::new().ok().filter(|file| file.as_file().try_lock().is_ok());
        let lock = lock.and_then(|file| {
            let file = file.persist_noclobber(lock_path(staging)).ok()?;
            Some(NamedTempFile::from_parts(
                file,
                tempfile::TempPath::try_from_path(lock_path(staging)).ok()?,
            ))
        });
        let (store, key) =
            (Arc::clone(&self.remote.store), self.key(&format!("{staging}/{LEASE}"))?);
        let renewals =
            Arc::new(Mutex::new(Renewals { last: SystemTime::now(), has_lapsed: false }));
        store.put(&key, PutPayload::new()).await?;
        *self.renewed.lock().await = Some(staging.to_owned());
        let (own, renewed) = (Arc::clone(&renewals), Arc::clone(&self.renewed));
        let renewer = SpawnedTask::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                let (renewed, started) = (renewed.lock().await, SystemTime::now());
                if renewed.is_some() && store.put(&key, PutPayload::new()).await.is_ok() {
                    let mut own = own.lock();
                    own.has_lapsed |= own.is_late();
                    own.last = started;
                }
            }
        });
        Ok(Box::new(OwnLease { renewals, _renewer: renewer, _lock: lock }))
    }

    async fn join(&self, staging: &str) -> io::Result<()> {
        self.remote.store.head(&self.key(&format!("{staging}/{LEASE}"))?).await?;
        // Keys may allow reading alone.
        self.put(&format!("{staging}/{}.tmp", uuid::Uuid::new_v4().simple()), Bytes::new()).await
    }

    async fn take_over(&self, staging: &str) -> io::Result<Option<Box<dyn Lease>>> {
        let path = lock_path(staging);
        let is_dead = match path.is_file().then(|| local::lock(&path)) {
            Some(Ok(lock)) => lock.is_some(),
            _ => match self.head(&format!("{staging}/{LEASE}")).await? {
                Some(lease) => self.now().await? > SystemTime::from(lease.last_modified) + EXPIRY,
                None => true,
            },
        };
        Ok(is_dead.then(|| Box::new(ExpiredLease) as _))
    }

    fn creates_whole_files(&self) -> bool {
        true
    }

    async fn create(&self, name: &str, pending: Pending) -> io::Result<Box<dyn Output>> {
        Ok(Box::new(Upload::counted(
            Arc::clone(&self.remote.store),
            self.key(name)?,
            Some(pending),
        )))
    }

    async fn put(&self, name: &str, bytes: Bytes) -> io::Result<()> {
        Ok(self.remote.store.put(&self.key(name)?, bytes.into()).await.map(drop)?)
    }

    async fn publish(&self, staged: &str, name: &str) -> io::Result<()> {
        Ok(self.remote.store.copy(&self.key(staged)?, &self.key(name)?).await?)
    }

    async fn remove(&self, names: &[String]) -> io::Result<()> {
        self.delete(names.iter().map(|name| self.key(name)).collect::<io::Result<_>>()?).await
    }

    async fn remove_staging(&self, staging: &str) -> io::Result<()> {
        self.renewed.lock().await.take_if(|own| own == staging);
        let objects = self.objects(&self.key(staging)?).await?;
        self.delete(objects.into_iter().map(|object| object.location).collect()).await?;
        std::fs::remove_file(lock_path(staging)).ok();
        Ok(())
    }
}
