//! Spill files in a private folder. Unlike DataFusion's they hold no descriptor while they wait,
//! so a query may have more of them than it may open.

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};

use super::LockedFolder;

const PREFIX: &str = "dfu-spill-";
const READ_BYTES: u64 = 128 << 10;

/// It is made in the temporary folder at the first spill. A forked process makes its own.
#[derive(Debug, Default)]
pub struct SpillFolder(Mutex<HashMap<u32, LockedFolder>>);

impl Drop for SpillFolder {
    fn drop(&mut self) {
        self.remove();
        // The others are still in use by the processes that made them.
        self.0.get_mut().values_mut().for_each(|own| own.folder.disable_cleanup(true));
    }
}

impl SpillFolder {
    /// For a process that is about to exit without dropping this.
    pub fn remove(&self) {
        self.0.lock().remove(&std::process::id());
    }

    fn new_file(&self) -> io::Result<TempPath> {
        let mut folders = self.0.lock();
        let folder = match folders.entry(std::process::id()) {
            Entry::Occupied(folder) => folder.into_mut(),
            Entry::Vacant(place) => place.insert(LockedFolder::new(&std::env::temp_dir(), PREFIX)?),
        };
        Ok(NamedTempFile::new_in(folder.path())?.into_temp_path())
    }
}

fn explained(cause: io::Error) -> io::Error {
    let folder: PathBuf = std::env::temp_dir();
    let problem =
        format!("cannot spill to {}: {cause}; set TMPDIR to a folder with room", folder.display());
    io::Error::new(cause.kind(), problem)
}

impl TempFileFactory for SpillFolder {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Spill(self.new_file().map_err(explained)?)))
    }
}

struct Spill(TempPath);

impl SpillFile for Spill {
    fn path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn size(&self) -> Option<u64> {
        Some(self.0.metadata().ok()?.len())
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let file = File::open(&self.0)?;
        let next = move || {
            let mut bytes = Vec::with_capacity(READ_BYTES as usize);
            match (&file).take(READ_BYTES).read_to_end(&mut bytes) {
                Ok(0) => None,
                read => Some(read.map(|_| bytes.into()).map_err(Into::into)),
            }
        };
        Ok(futures::stream::iter(std::iter::from_fn(next)).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer(File::options().append(true).open(&self.0).map_err(explained)?)))
    }
}

struct Writer(File);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(explained)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
