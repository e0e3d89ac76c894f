//! Files in an object store: which a URL names, and their bytes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::Duration;

use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::table_formats::TableFormat;
use super::unfinished::check_committed;
use super::{CHANGED, Listed, Listing, Stamp, WILDCARDS};
use crate::error::file_error;
use crate::location::{Location, Remote};
use crate::names::{by_extension, is_stray};

/// The scheme and the bucket are parts of a path too.
const PARTS_OF_BUCKET: usize = 2;
/// Reads start small, since most are of a file's first bytes, and double.
const REQUEST_BYTES: std::ops::Range<u64> = (128 << 10)..(8 << 20);

#[derive(Debug, Clone)]
pub struct Object {
    pub bucket: ObjectStoreUrl,
    pub store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.bucket == other.bucket && self.meta == other.meta
    }
}

pub async fn list(remote: &Remote, url: &str) -> Result<Listing> {
    let Remote { store, key, .. } = remote;
    let parts: Vec<_> = key.as_ref().split_terminator('/').collect();
    if !parts.is_empty() && !url.ends_with('/') {
        match store.head(key).await {
            Err(object_store::Error::NotFound { .. }) => {}
            found => {
                let file =
                    listed(remote, found.map_err(|error| file_error(url, error))?, parts.len());
                return Ok(Listing { files: vec![file], ..Listing::default() });
            }
        }
    }
    let listing = matching(remote, &parts, parts.len(), url, None).await?;
    // As with local files, a name that exists is taken literally.
    match parts.iter().position(|part| part.contains(WILDCARDS)) {
        Some(first) if listing.files.is_empty() => matching(remote, &parts, first, url, None).await,
        _ => Ok(listing),
    }
}

/// The data files below `folder`, and the files called `marker`.
pub async fn list_folder(folder: &Remote, marker: &str) -> Result<Listing> {
    let parts: Vec<_> = folder.key.as_ref().split_terminator('/').collect();
    let url = Location::Remote(folder.clone()).to_string();
    matching(folder, &parts, parts.len(), &url, Some(marker)).await
}

fn listed(Remote { bucket, store, .. }: &Remote, mut meta: ObjectMeta, fixed: usize) -> Listed {
    // Footers are cached by key, size and time, and S3 counts whole seconds or milliseconds.
    let version = BuildHasherDefault::<DefaultHasher>::default().hash_one(&meta.e_tag);
    meta.last_modified += Duration::from_nanos(version % 1_000_000);
    Listed {
        path: format!("{bucket}{}", meta.location).into(),
        fixed_parts: fixed + PARTS_OF_BUCKET,
        stamp: Stamp::of_object(&meta),
        object: Some(Object { bucket: bucket.clone(), store: Arc::clone(store), meta }),
        copy: None,
    }
}

/// The data files below the first `fixed` parts that match the rest, or lie in a folder that does.
async fn matching(
    remote: &Remote,
    parts: &[&str],
    fixed: usize,
    url: &str,
    marker: Option<&str>,
) -> Result<Listing> {
    let (prefix, wanted) = parts.split_at(fixed);
    let pattern = Pattern::new(&wanted.join("/"))
        .map_err(|error| file_error(url, format!("not a glob: {}", error.msg)))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let wants_strays = wanted.iter().any(|part| part.starts_with(['.', '_']));
    let prefix = Path::parse(prefix.join("/")).map_err(|error| file_error(url, error))?;
    let listing = remote.store.list(Some(&prefix)).try_collect::<Vec<_>>().await;
    let (listing, mut found) =
        (listing.map_err(|error| file_error(url, error))?, Listing::default());
    let start = Location::Remote(Remote { key: prefix, ..remote.clone() });
    check_committed(&start, &listing).await?;
    for object in listing {
        let below: Vec<_> = object.location.as_ref().split('/').skip(fixed).collect();
        for at in 0..below.len() {
            if let Some(format) = TableFormat::of_entry(&below[at..]) {
                found.tables.insert((format!("{start}/{}", below[..at].join("/")).into(), format));
            }
        }
        let is_match = |length: &usize| pattern.matches_with(&below[..*length].join("/"), options);
        let Some(matched) = (0..=below.len()).rfind(is_match) else { continue };
        // Consoles and Hadoop mark a folder with an empty object.
        let is_folder = object.size == 0
            && (below.is_empty() || by_extension(object.location.as_ref().as_ref()).is_none());
        let checked = if wants_strays { &below[matched..] } else { &below[..] };
        let is_wanted = match checked.split_last() {
            Some((name, folders)) if marker == Some(name) => {
                !folders.iter().any(|part| is_stray(part))
            }
            _ => !is_folder && !checked.iter().any(|part| is_stray(part)),
        };
        if is_wanted {
            found.files.push(listed(remote, object, fixed));
        }
    }
    found.files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

impl Object {
    /// The place that the first `count` parts of its URL name.
    pub(super) fn first_parts(&self, count: usize) -> Location {
        let key = self.meta.location.parts().take(count - PARTS_OF_BUCKET).collect();
        Location::Remote(Remote {
            bucket: self.bucket.clone(),
            store: Arc::clone(&self.store),
            key,
        })
    }

    /// Fails if the object has changed since it was listed.
    pub fn read_from(&self, offset: u64) -> impl Read + Send + use<> {
        let (object, runtime) = (self.clone(), Handle::current());
        Reader {
            object,
            runtime,
            offset,
            request: REQUEST_BYTES.start,
            received: Cursor::default(),
        }
    }
}

struct Reader {
    object: Object,
    runtime: Handle,
    offset: u64,
    request: u64,
    received: Cursor<bytes::Bytes>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Object { store, meta, .. } = &self.object;
        if self.received.position() == self.received.get_ref().len() as u64
            && self.offset < meta.size
        {
            let range = self.offset..meta.size.min(self.offset + self.request);
            (self.offset, self.request) = (range.end, REQUEST_BYTES.end.min(self.request * 2));
            if self.runtime.runtime_flavor() == RuntimeFlavor::CurrentThread {
                return Err(io::Error::other(
                    "CSV and JSON in an object store need tokio's multi-threaded runtime",
                ));
            }
            let options =
                GetOptions::new().with_range(Some(range)).with_if_match(meta.e_tag.clone());
            let get = async { store.get_opts(&meta.location, options).await?.bytes().await };
            self.received = match tokio::task::block_in_place(|| self.runtime.block_on(get)) {
                Err(object_store::Error::Precondition { .. }) => {
                    return Err(io::Error::new(io::ErrorKind::StaleNetworkFileHandle, CHANGED));
                }
                received => Cursor::new(received?),
            };
        }
        self.received.read(buffer)
    }
}
