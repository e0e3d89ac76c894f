//! A folder's files, for a reader that groups them by itself.

use datafusion::error::Result;
use object_store::ObjectMeta;

use super::{Listed, Listing, bucket, kind, local, parts};
use crate::error::{Warnings, file_error};
use crate::location::Location;
use crate::names::{Format, by_extension};

/// Some files below one folder, as they were listed.
#[derive(Debug)]
pub struct FolderListing {
    /// The files, as the folder's object store knows them. Those called `marker` are among them.
    pub objects: Vec<ObjectMeta>,
    listing: Listing,
    folder: String,
}

impl FolderListing {
    /// Lists the data files below `folder`, and the files called `marker`. It fails midway through a
    /// commit.
    pub async fn of(folder: &Location, marker: &str) -> Result<Self> {
        let (listing, key) = match folder {
            Location::Local(path) if path.is_dir() => {
                (local::list(path, Some(marker))?, folder.url(true)?.prefix().clone())
            }
            Location::Local(_) => Default::default(),
            Location::Remote(remote) => {
                (bucket::list_folder(remote, marker).await?, remote.key.clone())
            }
        };
        // A file's own key would resolve links, and lose the folders that tell its day.
        let object = |file: &Listed| {
            let below: Vec<_> = parts(&file.path)
                .skip(file.fixed_parts)
                .map(|part| part.to_string_lossy())
                .collect();
            let location = object_store::path::Path::parse(format!("{key}/{}", below.join("/")));
            match &file.object {
                Some(object) => Ok(object.meta.clone()),
                None => {
                    Ok(file.local_meta(location.map_err(|error| file_error(&file.path, error))?))
                }
            }
        };
        let objects = listing.files.iter().map(object).collect::<Result<_>>()?;
        Ok(Self { objects, listing, folder: folder.to_string() })
    }

    /// The format that the files' names tell, as for a query on the folder.
    pub(crate) fn format(&self) -> Option<Format> {
        self.listing.files.iter().filter_map(|file| by_extension(&file.path)).min()
    }

    /// The files that a query on the folder would read in `format`, and those called `marker`. It
    /// fails where that query would.
    pub(crate) async fn keep(
        self,
        format: Format,
        marker: &str,
        loose_files: bool,
        config: &datafusion::prelude::SessionConfig,
    ) -> Result<Vec<(ObjectMeta, Listed)>> {
        let Self { objects, mut listing, folder } = self;
        let is_marker = |file: &Listed| file.path.ends_with(marker);
        let all = listing.files.clone();
        listing.files.retain(|file| !is_marker(file));
        if !loose_files {
            listing.check_are_loose(&folder).await?;
        }
        let files: Vec<_> = listing.data_files().cloned().collect();
        let (_, kept) = kind::choose(&files, Some(format), &folder, &Warnings::of(config)).await?;
        let is_kept = |file: &Listed| {
            is_marker(file) || kept.binary_search_by(|own| own.path.cmp(&file.path)).is_ok()
        };
        Ok(objects.into_iter().zip(all).filter(|(_, file)| is_kept(file)).collect())
    }
}
