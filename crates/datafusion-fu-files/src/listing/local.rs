//! Which local files a path names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use datafusion::error::Result;

use super::unfinished::{check_local, unfinished};
use super::{IS_DELTA_OR_HUDI, Listed, Listing, Stamp, WILDCARDS, parts};
use crate::error::file_error;
use crate::location::Location;
use crate::names::{self, TABLE_LOGS, is_commit_marker};

pub fn list(path: &Path, given: &str) -> Result<Listing> {
    // The part that exists is taken literally, so `data[1].csv` and `a[1]/*.csv` both work.
    let fixed =
        path.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or("".as_ref());
    let pattern = path.strip_prefix(fixed).unwrap_or(path);
    let is_glob = pattern.to_string_lossy().contains(WILDCARDS);
    let mut walk = Walk::default();
    if is_glob {
        walk.add_matches(fixed, pattern)?;
    } else {
        walk.add(path.into(), true)?;
    }
    if is_glob || path.is_dir() {
        walk.check_folders_above(fixed)?;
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

#[derive(Default)]
struct Walk {
    files: Vec<Listed>,
    /// So that a link back to a folder does not repeat its rows.
    folders: HashSet<PathBuf>,
    /// The same, as they were spelled.
    listed: HashSet<PathBuf>,
}

impl Walk {
    /// A glob passes through folders without listing them, and a partition lies below its table.
    fn check_folders_above(&self, fixed: &Path) -> Result<()> {
        let start = Path::new(".").join(fixed);
        let is_below = |folder: &&Path| parts(folder).count() > parts(fixed).count();
        let between =
            self.files.iter().flat_map(|file| file.path.ancestors().skip(1).take_while(is_below));
        let between: HashSet<_> = between.filter(|folder| !self.listed.contains(*folder)).collect();
        let above = Location::Local(start.clone()).partition_parents();
        above
            .map(|folder| PathBuf::from(folder.to_string()))
            .try_for_each(|folder| check_local(&folder))?;
        between
            .into_iter()
            .chain((!self.listed.contains(fixed)).then_some(&*start))
            .try_for_each(check_local)
    }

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
        self.listed.insert(folder.into());
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let name = entry.map_err(unreadable)?.file_name();
            if TABLE_LOGS.iter().any(|log| name == *log) {
                return Err(file_error(folder, IS_DELTA_OR_HUDI));
            }
            if name.to_str().is_some_and(is_commit_marker) {
                return Err(unfinished(folder.display()));
            }
            if !is_stray(&name) {
                self.add(folder.join(name), false)?;
            }
        }
        Ok(())
    }
}

fn is_stray(name: &std::ffi::OsStr) -> bool {
    names::is_stray(&name.to_string_lossy())
}
