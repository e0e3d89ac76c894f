//! Which local files a path names.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use datafusion::error::Result;
use datafusion_fu::files::TABLE_LOGS;
use object_store::ObjectMeta;

use super::bucket::Object;
use super::file_error;
use crate::s3;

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

pub fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// A bucket is not asked until its table is read.
pub fn check_has_files(given: &str) -> Result<()> {
    if s3::is_url(given) { Ok(()) } else { list(given).map(drop) }
}

pub fn list(given: &str) -> Result<Listing> {
    let local = given.strip_prefix("file://").unwrap_or(given);
    if local.contains("://") {
        return Err(file_error(
            given,
            "dfu reads local files and s3:// URLs only; download it first",
        ));
    }
    let path = expand_home(local);
    // The part that exists is taken literally, so `data[1].csv` and `a[1]/*.csv` both work.
    let fixed =
        path.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or("".as_ref());
    let pattern = path.strip_prefix(fixed).unwrap_or(&path);
    let is_glob = pattern.to_string_lossy().contains(WILDCARDS);
    let mut walk = Walk::default();
    if is_glob {
        walk.add_matches(fixed, pattern)?;
    } else {
        walk.add(path.clone(), true)?;
    }
    let mut files = walk.files;
    if files.is_empty() {
        let problem = if is_glob { "no data file matches" } else { "the folder has no data files" };
        return Err(file_error(given, problem));
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.dedup_by(|a, b| a.path == b.path);
    Ok(Listing { files, fixed_parts: parts(fixed).count() })
}

/// The parts of a path without any leading `.`, which globbing drops.
pub fn parts(path: &Path) -> impl Iterator<Item = &std::ffi::OsStr> {
    path.iter().filter(|part| *part != ".")
}

#[derive(Default)]
struct Walk {
    files: Vec<Listed>,
    /// So that a link back to a folder does not repeat its rows.
    folders: HashSet<PathBuf>,
}

impl Walk {
    fn add_matches(&mut self, fixed: &Path, pattern: &Path) -> Result<()> {
        let escaped = Path::new(&glob::Pattern::escape(&fixed.to_string_lossy())).join(pattern);
        // A final `**` would match only folders.
        let escaped = if escaped.ends_with("**") { escaped.join("*") } else { escaped };
        let matches = glob::glob(&escaped.to_string_lossy()).map_err(|error| {
            file_error(fixed.join(pattern), format!("not a glob: {}", error.msg))
        })?;
        let wants_strays =
            pattern.iter().any(|part| part.to_string_lossy().starts_with(['.', '_']));
        for path in matches {
            let path = path.map_err(|error| file_error(error.path(), error.error()))?;
            if wants_strays || !parts(&path).skip(parts(fixed).count()).any(is_stray) {
                self.add(path, false)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, is_named: bool) -> Result<()> {
        let metadata = fs::metadata(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => file_error(&path, "no such file or folder"),
            _ => file_error(&path, error),
        })?;
        if metadata.is_file() {
            self.files.push(Listed { path, stamp: Stamp::new(&metadata), object: None });
        } else if metadata.is_dir() {
            self.add_folder(&path)?;
        } else if is_named {
            return Err(file_error(path, "a pipe or device cannot be a table; save it to a file"));
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let unreadable = |error| file_error(folder, error);
        if !self.folders.insert(folder.canonicalize().map_err(unreadable)?) {
            return Ok(());
        }
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let name = entry.map_err(unreadable)?.file_name();
            if TABLE_LOGS.iter().any(|log| name == *log) {
                return Err(file_error(folder, IS_DELTA_OR_HUDI));
            }
            if !is_stray(&name) {
                self.add(folder.join(name), false)?;
            }
        }
        Ok(())
    }
}

fn is_stray(name: &std::ffi::OsStr) -> bool {
    datafusion_fu::files::is_stray(&name.to_string_lossy())
}
