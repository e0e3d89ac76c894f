//! Folders in which a log says which files count: Delta, Iceberg and their kin.

use std::path::Path;

use datafusion::error::Result;
use futures::future::join_all;
use futures::{StreamExt, future};

use super::{Listed, Listing, is_below, parts};
use crate::error::file_error;
use crate::location::{Location, Remote};
use crate::names::{Format, by_extension};

/// Marks a folder of incremental state or published results.
pub const INCREMENTAL_MARKER: &str = "_fu_incremental";
/// The entries of a folder that can make it such a table.
pub(super) const MARKERS: [&str; 5] =
    ["_delta_log", ".hoodie", "_spark_metadata", INCREMENTAL_MARKER, "metadata"];
/// Iceberg's folder has a file that tells what it is among the first so many.
const MAX_PROBED: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableFormat {
    Delta,
    Hudi,
    Iceberg,
    HiveAcid,
    SparkStreaming,
    Published,
}

impl std::fmt::Display for TableFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Delta => "a Delta table",
            Self::Hudi => "a Hudi table",
            Self::Iceberg => "an Iceberg table",
            Self::HiveAcid => "a Hive ACID table",
            Self::SparkStreaming => "a Spark streaming table",
            Self::Published => "a folder of incremental state or published results",
        })
    }
}

impl TableFormat {
    /// What a folder is, if it has an entry with these parts.
    pub fn of_entry(parts: &[&str]) -> Option<Self> {
        Some(match parts {
            ["_delta_log", ..] => Self::Delta,
            [".hoodie", ..] => Self::Hudi,
            ["_spark_metadata", ..] => Self::SparkStreaming,
            [INCREMENTAL_MARKER, ..] => Self::Published,
            ["metadata", file] if is_of_iceberg(file) => Self::Iceberg,
            [folder, files @ ..] if !files.is_empty() && is_of_hive_acid(folder, files) => {
                Self::HiveAcid
            }
            _ => return None,
        })
    }

    /// Whether `file`, somewhere below such a table, may be one of its data files.
    fn may_own(self, file: &Listed) -> bool {
        let is_text = matches!(by_extension(&file.path), Some(Format::Csv | Format::Json));
        let is_log = parts(&file.path).any(|part| MARKERS[..3].iter().any(|log| part == *log));
        !is_log && (!is_text || matches!(self, Self::HiveAcid | Self::SparkStreaming))
    }
}

fn is_of_iceberg(file: &str) -> bool {
    let version = file.strip_prefix('v').unwrap_or(file);
    (version.starts_with(|c: char| c.is_ascii_digit()) && file.contains(".metadata.json"))
        || (file.ends_with(".avro") && (file.starts_with("snap-") || file.ends_with("-m0.avro")))
        || file == "version-hint.text"
}

/// Hive pads a write's number to seven digits. `delta_20260131` is someone's own name.
fn is_of_hive_acid(folder: &str, files: &[&str]) -> bool {
    let starts = ["base_", "delta_", "delete_delta_"];
    let number = starts.iter().find_map(|start| folder.strip_prefix(start)?.get(..7));
    let has_its_files =
        || files.iter().any(|file| file.starts_with("bucket_") || *file == "_orc_acid_version");
    number.is_some_and(|number| {
        number.bytes().all(|byte| byte.is_ascii_digit())
            && (number.starts_with("00") || has_its_files())
    })
}

/// What the local `folder` is, by its entry `marker`.
pub(super) fn of_local(folder: &Path, marker: &str) -> Option<TableFormat> {
    let entry = folder.join(marker);
    match TableFormat::of_entry(&[marker]) {
        Some(format) => entry.symlink_metadata().ok().map(|_| format),
        None => (entry.read_dir().ok()?.flatten())
            .find_map(|file| TableFormat::of_entry(&[marker, file.file_name().to_str()?])),
    }
}

/// Keys may grant a folder and not those above it, so a refusal means that there is no table.
async fn of_remote(folder: &Remote, marker: &str) -> Option<TableFormat> {
    let below = |object: object_store::Result<object_store::ObjectMeta>| {
        let name = object.ok().and_then(|object| object.location.filename().map(str::to_owned));
        future::ready(name.and_then(|name| TableFormat::of_entry(&[marker, &name])))
    };
    let objects = folder.store.list(Some(&folder.key.clone().join(marker)));
    objects
        .take_while(|object| future::ready(object.is_ok()))
        .take(MAX_PROBED)
        .filter_map(below)
        .next()
        .await
}

/// The nearest such table that `place` lies below.
pub async fn above(place: &Location) -> Option<(Location, TableFormat)> {
    let parent = |place: &Location| Some(place.split()?.0);
    let folders: Vec<_> = std::iter::successors(parent(&place.resolved().ok()?), parent).collect();
    let probes = folders.iter().flat_map(|folder| MARKERS.map(|marker| probe(folder, marker)));
    join_all(probes).await.into_iter().flatten().next()
}

async fn probe(folder: &Location, marker: &str) -> Option<(Location, TableFormat)> {
    let format = match folder {
        Location::Local(path) => of_local(path, marker),
        Location::Remote(remote) if marker == INCREMENTAL_MARKER => {
            let key = remote.key.clone().join(marker);
            object_store::ObjectStoreExt::head(&remote.store, &key)
                .await
                .ok()
                .map(|_| TableFormat::Published)
        }
        Location::Remote(remote) => of_remote(remote, marker).await,
    };
    Some((folder.clone(), format?))
}

/// Fails if the files that `path` names belong to such a table.
pub async fn check_none(listing: &Listing, start: &Location, path: &str) -> Result<()> {
    let Listing { files, tables } = listing;
    let within =
        tables.iter().find(|(root, _)| files.iter().any(|file| is_below(&file.path, root)));
    let mut found = within.map(|(root, format)| (root.display().to_string(), *format));
    if found.is_none() {
        let table =
            above(start).await.filter(|(_, format)| files.iter().any(|file| format.may_own(file)));
        found = table.map(|(root, format)| (root.to_string(), format));
    }
    let problem = match found.or_else(|| files.iter().find_map(hive_acid_root)) {
        None => return Ok(()),
        Some((_, TableFormat::Published)) if files.len() == 1 => return Ok(()),
        Some((root, format @ TableFormat::Published)) => format!(
            "{root} is {format}, whose files hold the same rows many times; name that folder itself \
             to read its newest result"
        ),
        Some((root, format)) => format!(
            "{root} is {format}, whose files may hold deleted or unfinished rows; export it with a \
             tool that reads its log, or take the files as they are with \
             read_parquet('...', loose_files => true)"
        ),
    };
    Err(file_error(path, problem))
}

fn hive_acid_root(file: &Listed) -> Option<(String, TableFormat)> {
    let name = file.path.file_name()?.to_str()?;
    let is_its = |folder: &&Path| {
        folder
            .file_name()
            .and_then(|own| own.to_str())
            .is_some_and(|own| is_of_hive_acid(own, &[name]))
    };
    let root = file.path.ancestors().skip(1).find(is_its)?.parent()?;
    Some((root.display().to_string(), TableFormat::HiveAcid))
}
