//! A private folder that the next process deletes if its owner was killed.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::{NamedTempFile, TempDir};

/// Locked for as long as the folder's process lives.
const LOCK: &str = "lock";

/// A temporary folder that only its owner can read. It is deleted when it is dropped.
#[derive(Debug)]
pub struct LockedFolder {
    pub(super) folder: TempDir,
    _lock: File,
}

impl LockedFolder {
    /// Also deletes the folders in `parent` that have this `prefix` and whose processes are dead.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        remove_those_of_dead_processes(parent, prefix);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(prefix).tempdir_in(parent)?;
        // It gets its name only once it is locked.
        let lock = NamedTempFile::new_in(&folder)?;
        lock.as_file().try_lock().ok();
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn remove_those_of_dead_processes(parent: &Path, prefix: &str) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(prefix)
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        let lock = entry.path().join(LOCK);
        if is_ours && lock.is_file() && File::open(lock).is_ok_and(|lock| lock.try_lock().is_ok()) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
