//! The steps that a write takes in one folder, local or in an object store. Names are relative to
//! that folder, with `/` between their parts.

mod local;
mod remote;
mod upload;

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::parquet::file::metadata::ParquetMetaData;
pub use upload::Upload;

use super::pending::Pending;
use crate::location::Location;

pub fn open(folder: &Location) -> Arc<dyn Store> {
    match folder {
        Location::Local(path) => Arc::new(local::LocalStore::new(path)),
        Location::Remote(remote) => Arc::new(remote::RemoteStore::new(remote)),
    }
}

/// A file, or a folder that was not entered since it holds no data.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub size: u64,
    /// Whether a link to a folder leads to it.
    pub is_linked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Depth {
    /// The folder's own files and folders.
    Shallow,
    Deep,
}

#[async_trait]
pub trait Store: Send + Sync {
    fn location(&self) -> Location;

    /// Empty if the folder does not exist.
    async fn list(&self, depth: Depth) -> io::Result<Vec<Entry>>;

    /// `None` if there is no such file.
    async fn get(&self, name: &str) -> io::Result<Option<Bytes>>;

    async fn exists(&self, name: &str) -> io::Result<bool>;

    /// `None` if the file is not Parquet.
    async fn footer(&self, file: &Entry) -> io::Result<Option<Arc<ParquetMetaData>>>;

    /// Makes the folder `staging`, and shows other writers that this one is alive.
    async fn lease(&self, staging: &str) -> io::Result<Box<dyn Lease>>;

    /// Fails unless this process can make files in `staging` that are as good as its writer's own.
    async fn join(&self, staging: &str) -> io::Result<()>;

    /// `None` while the writer of `staging` is alive.
    async fn take_over(&self, staging: &str) -> io::Result<Option<Box<dyn Lease>>>;

    /// Whether a file can be written under its final name, since it appears only when it is whole.
    fn creates_whole_files(&self) -> bool;

    async fn create(&self, name: &str, pending: Pending) -> io::Result<Box<dyn Output>>;

    /// The file appears whole, and survives a power cut.
    async fn put(&self, name: &str, bytes: Bytes) -> io::Result<()>;

    /// Gives a staged file its final name, in one step, in place of any file of that name.
    async fn publish(&self, staged: &str, name: &str) -> io::Result<()>;

    /// Also removes the folders that this empties. A file that is gone already is no error.
    async fn remove(&self, names: &[String]) -> io::Result<()>;

    async fn remove_staging(&self, staging: &str) -> io::Result<()>;

    /// Removes the folders that [`lease`](Self::lease) made above the staging one, if still empty.
    async fn remove_if_new(&self) {}
}

/// Held by the one writer that may act on a staging folder.
pub trait Lease: Send + Sync {
    /// Whether another writer may have taken this one for dead.
    fn has_lapsed(&self) -> bool {
        false
    }

    /// Forgets a lapse before the commit, which at worst has cost staged files.
    fn forgive(&self) {}
}

/// A file being written. Dropping it abandons the file.
#[async_trait]
pub trait Output: Send + Sync {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()>;

    async fn finish(self: Box<Self>) -> io::Result<()>;

    /// The bytes that it holds in memory.
    fn buffered(&self) -> usize {
        0
    }
}

fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
