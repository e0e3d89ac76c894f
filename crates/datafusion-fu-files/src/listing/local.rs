//! Which local files a path names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use datafusion::error::Result;

use super::table_formats::{self, MARKERS};
use super::unfinished::{check_local, unfinished};
use super::{Listed, Listing, Stamp, WILDCARDS, parts};
use crate::error::file_error;
use crate::location::Location;
use crate::names::{self, is_commit_marker};

/// Files called `marker` are listed too. A path that does not exist has no files.
pub fn list(path: &Path, marker: Option<&str>) -> Result<Listing> {
    // The part that exists is taken literally, so `data[1].csv` and `a[1]/*.csv` both work.
    let fixed =
        path.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or("".as_ref());
    let pattern = path.strip_prefix(fixed).unwrap_or(path);
    let is_glob = pattern.to_string_lossy().contains(WILDCARDS);
    let mut walk = Walk { fixed_parts: parts(fixed).count(), marker, ..Walk::default() };
    if is_glob {
        walk.add_matches(fixed, pattern)?;
    } else if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok(Listing::default());
    } else {
        walk.add(path.into(), true)?;
    }
    if is_glob || path.is_dir() {
        walk.check_folders_above(fixed)?;
    }
    let mut listing = walk.listing;
    listing.files.sort_by(|a, b| a.path.cmp(&b.path));
    listing.files.dedup_by(|a, b| a.path == b.path);
    Ok(listing)
}

#[derive(Default)]
struct Walk<'a> {
    listing: Listing,
    fixed_parts: usize,
    marker: Option<&'a str>,
    /// So that a link back to a folder does not repeat its rows.
    folders: HashSet<PathBuf>,
    /// The same, as they were spelled.
    listed: HashSet<PathBuf>,
}

impl Walk<'_> {
    /// A glob passes through folders without listing them, and a partition lies below its table.
    fn check_folders_above(&mut self, fixed: &Path) -> Result<()> {
        let start = Path::new(".").join(fixed);
        let is_below = |folder: &&Path| parts(folder).count() > parts(fixed).count();
        let between = self
            .listing
            .files
            .iter()
            .flat_map(|file| file.path.ancestors().skip(1).take_while(is_below));
        let between: HashSet<_> = between.filter(|folder| !self.listed.contains(*folder)).collect();
        let above = Location::Local(start.clone()).partition_parents();
        above
            .map(|folder| PathBuf::from(folder.to_string()))
            .try_for_each(|folder| check_local(&folder))?;
        let passed = between.into_iter().chain((!self.listed.contains(fixed)).then_some(&*start));
        let mut tables = Vec::new();
        for folder in passed {
            check_local(folder)?;
            let format = MARKERS.iter().find_map(|marker| table_formats::of_local(folder, marker));
            tables.extend(format.map(|format| (folder.to_owned(), format)));
        }
        self.listing.tables.extend(tables);
        Ok(())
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
            io::ErrorKind::NotFound if path.is_symlink() => file_error(
                &path,
                "no such file or folder at the end of this link; mend or remove it",
            ),
            io::ErrorKind::NotFound => file_error(&path, "no such file or folder"),
            _ => file_error(&path, error),
        })?;
        if metadata.is_file() {
            let (fixed_parts, stamp) = (self.fixed_parts, Stamp::new(&metadata));
            self.listing.files.push(Listed { path, fixed_parts, stamp, object: None, copy: None });
        } else if metadata.is_dir() {
            self.add_folder(&path)?;
        } else if is_named {
            return Err(file_error(path, "a device cannot be a table; save it to a file"));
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
            let marker = MARKERS.iter().find(|marker| name == **marker);
            let format = marker.and_then(|marker| table_formats::of_local(folder, marker));
            self.listing.tables.extend(format.map(|format| (folder.to_owned(), format)));
            if name.to_str().is_some_and(is_commit_marker) {
                return Err(unfinished(folder.display()));
            }
            if !is_stray(&name) || self.marker.is_some_and(|marker| name == marker) {
                self.add(folder.join(name), false)?;
            }
        }
        Ok(())
    }
}

fn is_stray(name: &std::ffi::OsStr) -> bool {
    names::is_stray(&name.to_string_lossy())
}
