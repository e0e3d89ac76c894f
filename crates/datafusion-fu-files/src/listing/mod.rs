//! Which files a path names.

mod bucket;
pub mod kind;
mod local;
mod unfinished;

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bucket::Object;
pub use bucket::list_objects;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectMeta;
pub use unfinished::{check_folder_is_committed, is_unfinished};

use crate::location::Location;

/// A file that changed this recently may belong to a commit that overlapped the listing.
const RECENT: Duration = Duration::from_secs(60);
const MAX_LISTINGS: usize = 4;

pub const IS_DELTA_OR_HUDI: &str = "this is a Delta or Hudi table, whose files may hold deleted \
    rows; to read them all the same, add /**/*.parquet to the path";
pub const WILDCARDS: [char; 3] = ['*', '?', '['];

/// What changes when a file is rewritten.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
    /// Copying tools keep the time of modification, but not these.
    #[cfg(unix)]
    identity: (u64, i64, i64),
}

impl Stamp {
    pub fn new(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            size: metadata.len(),
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            #[cfg(unix)]
            identity: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    fn is_recent(&self) -> bool {
        #[cfg(unix)]
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(self.identity.1.max(0) as u64);
        #[cfg(not(unix))]
        let changed = self.modified;
        changed.max(self.modified).elapsed().unwrap_or_default() < RECENT
    }

    pub fn of_object(object: &ObjectMeta) -> Self {
        Self {
            size: object.size,
            modified: object.last_modified.into(),
            #[cfg(unix)]
            identity: Default::default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Listed {
    pub path: PathBuf,
    pub stamp: Stamp,
    /// If the file is in a bucket. Its `path` is then its URL.
    pub object: Option<Object>,
}

impl Listed {
    pub fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        if let Some(object) = &self.object {
            return Ok(Box::new(object.read_from(offset)));
        }
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file))
    }

    /// An object's reads check this for themselves.
    pub fn has_changed(&self) -> io::Result<bool> {
        Ok(self.object.is_none() && Stamp::new(&self.path.metadata()?) != self.stamp)
    }
}

#[derive(Debug, PartialEq)]
pub struct Listing {
    /// In order of path, and never empty.
    pub files: Vec<Listed>,
    /// How many leading parts of each path the user spelled out. Partitions come after them.
    pub fixed_parts: usize,
}

/// The data files of a file, glob or folder.
pub async fn list(runtime: &RuntimeEnv, path: &str) -> Result<Listing> {
    let location = Location::parse(runtime, path)?;
    let once = async || match &location {
        Location::Local(local) => local::list(local, path),
        Location::Remote(remote) => bucket::list(remote, path).await,
    };
    let mut listing = once().await?;
    // A whole commit can pass during one listing, which then has part of it.
    for _ in 1..MAX_LISTINGS {
        let is_settled = |file: &Listed| !file.stamp.is_recent();
        let is_one_file = parts(&listing.files[0].path).count() == listing.fixed_parts;
        if is_one_file || listing.files.iter().all(is_settled) {
            break;
        }
        let before = std::mem::replace(&mut listing, once().await?);
        if before == listing {
            break;
        }
    }
    Ok(listing)
}

/// Fails if a local path has no data files. A bucket is not asked until its table is read.
pub fn check_has_files(path: &str) -> Result<()> {
    match crate::location::local_path(path).map(|local| local::list(&local, path)) {
        // The statement may be the write that repairs it.
        Some(Err(error)) if !is_unfinished(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Whether writing the file `output` would replace a file of the table at `input`, or add one.
pub async fn would_change(runtime: &RuntimeEnv, input: &str, output: &str) -> Result<bool> {
    let resolved = |location: Location| -> Result<PathBuf> {
        Ok(location.resolved()?.to_string().replacen("s3a://", "s3://", 1).into())
    };
    let target = resolved(Location::parse(runtime, output)?)?;
    let table = resolved(Location::parse(runtime, input)?)?;
    let literal = table.ancestors().find(|part| part.exists()).unwrap_or("".as_ref());
    let pattern = Path::new(&glob::Pattern::escape(&literal.to_string_lossy()))
        .join(table.strip_prefix(literal).unwrap_or(&table));
    let options =
        glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let pattern = glob::Pattern::new(&pattern.to_string_lossy()).ok();
    let is_within = target.ancestors().any(|part| {
        part == table || pattern.as_ref().is_some_and(|glob| glob.matches_path_with(part, options))
    });
    let is_linked = |file: &Listed| file.path.canonicalize().is_ok_and(|file| file == target);
    Ok(is_within || list(runtime, input).await?.files.iter().any(is_linked))
}

/// The parts of a path without any leading `.`, which globbing drops.
pub fn parts(path: &Path) -> impl Iterator<Item = &std::ffi::OsStr> {
    path.iter().filter(|part| *part != ".")
}
