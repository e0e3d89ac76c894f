//! Files in an object store: which a URL names, and their bytes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::Duration;

use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::unfinished::check_committed;
use super::{IS_DELTA_OR_HUDI, Listed, Listing, Stamp, WILDCARDS};
use crate::error::file_error;
use crate::location::{Location, Remote};
use crate::names::{TABLE_LOGS, by_extension, is_stray};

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
    let Remote { bucket, store, key } = remote;
    let parts: Vec<_> = key.as_ref().split_terminator('/').collect();
    let mut fixed = parts.len();
    let mut objects = match parts.is_empty() || url.ends_with('/') {
        true => None,
        false => match store.head(key).await {
            Err(object_store::Error::NotFound { .. }) => None,
            found => Some(vec![found.map_err(|error| file_error(url, error))?]),
        },
    }
    .unwrap_or_default();
    if objects.is_empty() {
        objects = matching(remote, &parts, fixed, url, None).await?;
    }
    // As with local files, a name that exists is taken literally.
    if let (true, Some(first)) =
        (objects.is_empty(), parts.iter().position(|p| p.contains(WILDCARDS)))
    {
        fixed = first;
        objects = matching(remote, &parts, fixed, url, None).await?;
    }
    if objects.is_empty() {
        return Err(file_error(url, "no data file in the bucket has this name, folder or pattern"));
    }
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    let listed = |mut meta: ObjectMeta| {
        // Footers are cached by key, size and time, and S3 counts whole seconds or milliseconds.
        let version = BuildHasherDefault::<DefaultHasher>::default().hash_one(&meta.e_tag);
        meta.last_modified += Duration::from_nanos(version % 1_000_000);
        Listed {
            path: format!("{bucket}{}", meta.location).into(),
            stamp: Stamp::of_object(&meta),
            object: Some(Object { bucket: bucket.clone(), store: Arc::clone(store), meta }),
        }
    };
    // The scheme and the bucket are parts of a path too.
    Ok(Listing { files: objects.into_iter().map(listed).collect(), fixed_parts: fixed + 2 })
}

/// The data files below `folder`, and the files called `marker`, as its object store sees them.
/// It fails for a Delta or Hudi table, and midway through a commit.
pub async fn list_objects(
    runtime: &RuntimeEnv,
    folder: &Location,
    marker: &str,
) -> Result<Vec<ObjectMeta>> {
    let url = folder.url(true)?;
    let remote = Remote {
        bucket: url.object_store(),
        store: runtime.object_store(&url)?,
        key: url.prefix().clone(),
    };
    let parts: Vec<_> = remote.key.as_ref().split_terminator('/').collect();
    matching(&remote, &parts, parts.len(), &folder.to_string(), Some(marker)).await
}

/// The data files below the first `fixed` parts that match the rest, or lie in a folder that does.
async fn matching(
    remote: &Remote,
    parts: &[&str],
    fixed: usize,
    url: &str,
    marker: Option<&str>,
) -> Result<Vec<ObjectMeta>> {
    let (prefix, wanted) = parts.split_at(fixed);
    let pattern = Pattern::new(&wanted.join("/"))
        .map_err(|error| file_error(url, format!("not a glob: {}", error.msg)))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let wants_strays = wanted.iter().any(|part| part.starts_with(['.', '_']));
    let prefix = Path::parse(prefix.join("/")).map_err(|error| file_error(url, error))?;
    let listing = remote.store.list(Some(&prefix)).try_collect::<Vec<_>>().await;
    let (listing, mut found) = (listing.map_err(|error| file_error(url, error))?, Vec::new());
    check_committed(&Location::Remote(Remote { key: prefix, ..remote.clone() }), &listing).await?;
    for object in listing {
        let below: Vec<_> = object.location.as_ref().split('/').skip(fixed).collect();
        let is_match = |length: &usize| pattern.matches_with(&below[..*length].join("/"), options);
        let Some(matched) = (0..=below.len()).rfind(is_match) else { continue };
        if below[matched..].iter().any(|part| TABLE_LOGS.contains(part)) {
            return Err(file_error(url, IS_DELTA_OR_HUDI));
        }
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
            found.push(object);
        }
    }
    Ok(found)
}

impl Object {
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
            self.received =
                Cursor::new(tokio::task::block_in_place(|| self.runtime.block_on(get))?);
        }
        self.received.read(buffer)
    }
}
