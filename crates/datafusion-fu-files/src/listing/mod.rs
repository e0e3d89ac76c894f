//! Which files a path names.

mod bucket;
mod file;
mod folder;
pub mod kind;
mod local;
mod pipes;
pub mod published;
pub mod table_formats;
mod unfinished;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
pub use file::{CHANGED, Listed, Stamp};
pub use folder::FolderListing;
pub use pipes::{Pipes, StandardInput, is_pipe};
use table_formats::TableFormat;
pub use unfinished::{check_folder_is_committed, is_unfinished};

use crate::error::file_error;
use crate::location::Location;

const MAX_LISTINGS: usize = 4;

pub const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    /// In order of path.
    pub files: Vec<Listed>,
    /// The folders met on the way that keep a log of their files.
    pub tables: BTreeSet<(PathBuf, TableFormat)>,
}

impl Listing {
    /// Fails if there are no files.
    pub fn check_has_files(&self, path: &str) -> Result<()> {
        let problem = match crate::location::local_path(path) {
            _ if !self.files.is_empty() => return Ok(()),
            None => "no data file in the bucket has this name, folder or pattern",
            Some(local) if local.exists() => "the folder has no data files",
            Some(_) if path.contains(WILDCARDS) => "no data file matches",
            Some(_) => "no such file or folder",
        };
        Err(file_error(path, problem))
    }

    /// Without the logs of Iceberg tables, which unlike the others' are not hidden.
    pub fn data_files(&self) -> impl Iterator<Item = &Listed> {
        let logs: Vec<_> = self
            .tables
            .iter()
            .filter(|(_, format)| *format == TableFormat::Iceberg)
            .map(|(root, _)| root.join("metadata"))
            .collect();
        self.files.iter().filter(move |file| !logs.iter().any(|log| is_below(&file.path, log)))
    }

    /// Fails if the files at `path` are those of a Delta table or the like.
    pub async fn check_are_loose(&self, path: &str) -> Result<()> {
        let Some(first) = self.files.first().filter(|file| file.copy.is_none()) else {
            return Ok(());
        };
        let start = match &first.object {
            Some(object) => object.first_parts(first.fixed_parts),
            None => Location::Local(
                Path::new(".")
                    .join(parts(&first.path).take(first.fixed_parts).collect::<PathBuf>()),
            ),
        };
        table_formats::check_none(self, &start, path).await
    }
}

/// The data files of a file, glob or folder. Those of published results are the newest one's.
pub async fn list(runtime: &RuntimeEnv, path: &str) -> Result<Listing> {
    let location = Location::parse(runtime, path)?;
    let listing = settled(&location, path).await?;
    let place = PathBuf::from(location.to_string());
    let is_published = |(root, format): &(PathBuf, _)| {
        *format == TableFormat::Published && parts(root).eq(parts(&place))
    };
    if !listing.tables.iter().any(is_published) {
        return Ok(listing);
    }
    let url = location.url(true)?;
    let file = published::newest(&runtime.object_store(&url)?, url.prefix(), path).await?;
    let file = location.join(&file)?;
    settled(&file, &file.to_string()).await
}

async fn settled(location: &Location, path: &str) -> Result<Listing> {
    let once = async || match location {
        Location::Local(local) => local::list(local, None),
        Location::Remote(remote) => bucket::list(remote, path).await,
    };
    let mut listing = once().await?;
    // A whole commit can pass during one listing, which then has part of it.
    for _ in 1..MAX_LISTINGS {
        let is_settled = |file: &Listed| {
            !file.stamp.is_recent() || parts(&file.path).count() == file.fixed_parts
        };
        if listing.files.iter().all(is_settled) {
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
    let local =
        crate::location::local_path(path).filter(|_| !is_pipe(path) && !path.ends_with(')'));
    match local.map(|local| local::list(&local, None)) {
        Some(Ok(listing)) => listing.check_has_files(path),
        // The statement may be the write that repairs it.
        Some(Err(error)) if !is_unfinished(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Whether writing the file `output` would replace a file of the table at `input`, or add one.
pub async fn would_change(runtime: &RuntimeEnv, input: &str, output: &str) -> Result<bool> {
    if is_pipe(input) {
        return Ok(false);
    }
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

fn is_below(path: &Path, folder: &Path) -> bool {
    parts(path).take(parts(folder).count()).eq(parts(folder))
}
