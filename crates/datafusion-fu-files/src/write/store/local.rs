//! A local folder. A writer is alive while it holds the lock on a file in its staging folder.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::{Depth, Entry, Lease, Output, Store, if_found};
use crate::location::Location;
use crate::names::is_stray;
use crate::write::pending::Pending;

/// It is made with the default permissions, and so shows what those are.
const LOCK: &str = "lock";

pub struct LocalStore {
    root: PathBuf,
    /// The nearest folder that existed before this write.
    base: OnceLock<PathBuf>,
}

impl LocalStore {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), base: OnceLock::new() }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create(true).truncate(true).open(path)
}

/// So that a change of the folder's names survives a power cut. Not every file system can.
fn sync_folder(folder: &Path) {
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
}

/// `None` if another writer has it, or has removed its folder.
pub(super) fn lock(path: &Path) -> io::Result<Option<File>> {
    let file = OpenOptions::new().write(true).create(true).truncate(false).open(path);
    let Some(file) = if_found(file)? else { return Ok(None) };
    match file.try_lock() {
        Ok(()) => Ok(path.exists().then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

struct Lock {
    _file: Option<File>,
}

impl Lease for Lock {}

struct Walk {
    depth: Depth,
    entries: Vec<Entry>,
    seen: HashSet<PathBuf>,
}

impl Walk {
    fn add(&mut self, folder: &Path, prefix: &str, is_linked: bool) -> io::Result<()> {
        let here = |error: io::Error| match prefix {
            "" => error,
            _ => io::Error::new(error.kind(), format!("{prefix}: {error}")),
        };
        let Some(entries) = if_found(fs::read_dir(folder)).map_err(here)? else { return Ok(()) };
        if !self.seen.insert(folder.canonicalize().map_err(here)?) {
            return Ok(());
        }
        for entry in entries {
            let entry = entry.map_err(here)?;
            let own = entry.file_name().to_string_lossy().into_owned();
            let name = format!("{prefix}{own}");
            if self.depth == Depth::Shallow || is_stray(&own) {
                self.entries.push(Entry { name, size: 0, is_linked });
                continue;
            }
            if entry.file_name().to_str().is_none() {
                return Err(io::Error::other(format!("the name {name} is not UTF-8; rename it")));
            }
            match if_found(fs::metadata(entry.path())).map_err(here)? {
                Some(about) if about.is_dir() => {
                    let is_linked = is_linked || entry.file_type()?.is_symlink();
                    self.add(&entry.path(), &format!("{name}/"), is_linked)?;
                }
                Some(about) if about.is_file() => {
                    self.entries.push(Entry { name, size: about.len(), is_linked });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Store for LocalStore {
    fn location(&self) -> Location {
        Location::Local(self.root.clone())
    }

    async fn list(&self, depth: Depth) -> io::Result<Vec<Entry>> {
        let mut walk = Walk { depth, entries: Vec::new(), seen: HashSet::new() };
        walk.add(&self.root, "", false).map(|()| walk.entries)
    }

    async fn get(&self, name: &str) -> io::Result<Option<Bytes>> {
        if_found(fs::read(self.root.join(name)).map(Bytes::from))
    }

    async fn exists(&self, name: &str) -> io::Result<bool> {
        self.root.join(name).try_exists()
    }

    async fn footer(&self, file: &Entry) -> io::Result<Option<Arc<ParquetMetaData>>> {
        let file = if_found(File::open(self.root.join(&file.name)))?;
        let footer =
            file.and_then(|file| ParquetMetaDataReader::new().parse_and_finish(&file).ok());
        Ok(footer.map(Arc::new))
    }

    async fn lease(&self, staging: &str) -> io::Result<Box<dyn Lease>> {
        let base = self.root.ancestors().find(|folder| folder.exists()).unwrap_or(&self.root);
        self.base.get_or_init(|| base.into());
        let (folder, mut private) = (self.root.join(staging), DirBuilder::new());
        #[cfg(unix)]
        private.mode(0o700);
        // Until the lock is held, another writer can take the empty folder for a dead one's.
        for pause in 0..20 {
            fs::create_dir_all(&self.root)?;
            match private.create(&folder) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists && self.root.exists() => {
                    return Err(error);
                }
                _ => {}
            }
            match lock(&folder.join(LOCK)) {
                Ok(None) => tokio::time::sleep(std::time::Duration::from_millis(pause * 5)).await,
                // Where there are no locks, nobody can take over either.
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    return Ok(Box::new(Lock { _file: None }));
                }
                file => return Ok(Box::new(Lock { _file: file? })),
            }
        }
        Err(io::Error::other("its staging folder keeps being removed"))
    }

    async fn join(&self, staging: &str) -> io::Result<()> {
        let folder = self.root.join(staging);
        let (_writers, _own) =
            (fs::metadata(folder.join(LOCK))?, tempfile::tempfile_in(&folder)?.metadata()?);
        // The writer could not set the permissions of another user's files.
        #[cfg(unix)]
        if _writers.uid() != _own.uid() {
            return Err(io::Error::other("it runs as another user"));
        }
        Ok(())
    }

    async fn take_over(&self, staging: &str) -> io::Result<Option<Box<dyn Lease>>> {
        let folder = self.root.join(staging);
        match folder.symlink_metadata() {
            Err(_) => return Ok(Some(Box::new(Lock { _file: None }))),
            Ok(about) if !about.is_dir() => return Ok(None),
            Ok(_) => {}
        }
        // Another user's staging cannot be opened, and is theirs to recover.
        let file = lock(&folder.join(LOCK)).ok().flatten();
        Ok(file.map(|file| Box::new(Lock { _file: Some(file) }) as _))
    }

    fn creates_whole_files(&self) -> bool {
        false
    }

    async fn create(&self, name: &str, pending: Pending) -> io::Result<Box<dyn Output>> {
        Ok(Box::new(LocalOutput { file: private_file(&self.root.join(name))?, _pending: pending }))
    }

    async fn put(&self, name: &str, bytes: Bytes) -> io::Result<()> {
        let path = self.root.join(name);
        blocking(move || {
            let draft = if bytes.is_empty() { path.clone() } else { path.with_extension("tmp") };
            let mut file = private_file(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(draft, &path)?;
            path.parent().into_iter().for_each(sync_folder);
            Ok(())
        })
        .await
    }

    async fn publish(&self, staged: &str, name: &str) -> io::Result<()> {
        let (staged, path) = (self.root.join(staged), self.root.join(name));
        let base = self.base.get().unwrap_or(&self.root).clone();
        let (root, name) = (self.root.clone(), name.to_owned());
        blocking(move || {
            let folder = path.parent().unwrap_or(&root);
            fs::create_dir_all(folder)?;
            check_spelling(&root, &name)?;
            let replaced = if_found(fs::metadata(&path))?;
            #[cfg(unix)]
            if let Some(replaced) = &replaced {
                // Only root may give a file away, but a member may keep its group.
                std::os::unix::fs::chown(&staged, None, Some(replaced.gid())).ok();
                std::os::unix::fs::chown(&staged, Some(replaced.uid()), None).ok();
            }
            let model = replaced.map_or_else(|| fs::metadata(staged.with_file_name(LOCK)), Ok)?;
            // Some file systems have no permissions to set.
            fs::set_permissions(&staged, model.permissions()).ok();
            fs::rename(&staged, &path)?;
            folder.ancestors().take_while(|folder| folder.starts_with(&base)).for_each(sync_folder);
            Ok(())
        })
        .await
    }

    async fn remove(&self, names: &[String]) -> io::Result<()> {
        let (root, names) = (self.root.clone(), names.to_vec());
        blocking(move || {
            let mut folders = BTreeSet::new();
            for name in &names {
                match fs::remove_file(root.join(name)) {
                    // A name that could not be made is not there.
                    Err(error) if root.join(name).symlink_metadata().is_ok() => {
                        return Err(io::Error::new(error.kind(), format!("{name}: {error}")));
                    }
                    _ => folders.extend(Path::new(name).ancestors().skip(1)),
                }
            }
            for folder in folders.into_iter().rev() {
                if folder.as_os_str().is_empty() || fs::remove_dir(root.join(folder)).is_err() {
                    sync_folder(&root.join(folder));
                }
            }
            Ok(())
        })
        .await
    }

    async fn remove_staging(&self, staging: &str) -> io::Result<()> {
        let folder = self.root.join(staging);
        let remove = move || if_found(fs::remove_dir_all(&folder)).map(drop);
        // A task that has not yet heard of its cancellation may add a file meanwhile.
        blocking(move || remove().or_else(|_| remove()).or_else(|_| remove())).await
    }

    async fn remove_if_new(&self) {
        let is_new = |folder: &&Path| self.base.get().is_some_and(|base| base != folder);
        self.root.ancestors().take_while(is_new).try_for_each(fs::remove_dir).ok();
    }
}

/// Where case is ignored, as on macOS, the rows of `k=A` would be filed under `k=a`.
fn check_spelling(root: &Path, name: &str) -> io::Result<()> {
    for folder in Path::new(name).ancestors().skip(1).filter(|f| f.file_name().is_some()) {
        let path = root.join(folder);
        if !path.is_symlink() && path.canonicalize()?.file_name() != folder.file_name() {
            return Err(io::Error::other(format!(
                "this file system cannot tell {} from a folder that differs in case; partition by \
                 lower(...) of the column",
                folder.display()
            )));
        }
    }
    Ok(())
}

struct LocalOutput {
    file: File,
    _pending: Pending,
}

#[async_trait]
impl Output for LocalOutput {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.file.write_all(&bytes)
    }

    async fn finish(self: Box<Self>) -> io::Result<()> {
        blocking(move || self.file.sync_all()).await
    }
}
