//! What a path means. Every reader and writer takes it from here.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectStore;
use object_store::path::Path as Key;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::error::file_error;

/// Why a secret in a statement is refused.
pub const KEYS_GO_IN_VARIABLES: &str =
    "keys are not taken from SQL or URLs; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
pub const NEEDS_CREDENTIALS: &str = "S3 needs credentials";
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file or folder, which need not exist.
#[derive(Debug, Clone)]
pub enum Location {
    /// On this machine.
    Local(PathBuf),
    /// In an object store.
    Remote(Remote),
}

/// A key in an object store.
#[derive(Debug, Clone)]
pub struct Remote {
    pub(crate) bucket: ObjectStoreUrl,
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) key: Key,
}

/// Whether `path` starts with `s3://`, or with the `s3a://` of Hadoop and Spark.
pub fn is_s3(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| ["s3", "s3a"].contains(&scheme))
}

/// `path` as a local one, with `file://` dropped and `~/` expanded. `None` for any other URL.
pub fn local_path(path: &str) -> Option<PathBuf> {
    let path = match path.split_once("://") {
        Some(("file", rest)) if rest.starts_with("localhost/") => &rest["localhost".len()..],
        Some(("file", rest)) => rest,
        Some((scheme, _)) if !scheme.contains('/') => return None,
        _ => path,
    };
    let below_home = path.strip_prefix("~/").or((path == "~").then_some(""));
    Some(match (below_home, std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    })
}

impl Location {
    /// Takes `path` as it is written: `%`, `?` and `#` do not have their meaning in URLs.
    pub fn parse(runtime: &RuntimeEnv, path: &str) -> Result<Self> {
        if let Some(local) = local_path(path) {
            return Ok(Self::Local(local));
        }
        let (scheme, rest) = path.split_once("://").unwrap_or_default();
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if is_s3(path) && (name.is_empty() || !name.bytes().all(is_plain)) {
            return Err(file_error(path, format!("write s3://bucket/key; {KEYS_GO_IN_VARIABLES}")));
        }
        let key = Key::parse(key).map_err(|error| file_error(path, error))?;
        let remote = ObjectStoreUrl::parse(format!("{scheme}://{name}"))
            .and_then(|bucket| Ok(Remote { store: runtime.object_store(&bucket)?, bucket, key }));
        remote.map(Self::Remote).map_err(|error| match is_s3(path) {
            true => error,
            false => {
                file_error(path, "only local files and s3:// URLs can be read; download it first")
            }
        })
    }

    /// The file or folder of one of DataFusion's tables, without its glob.
    pub fn of_url(runtime: &RuntimeEnv, url: &ListingTableUrl) -> Result<Self> {
        if url.scheme() == "file" {
            let path = url.get_url().to_file_path();
            return path.map(Self::Local).map_err(|()| file_error(url.as_str(), "it names a host"));
        }
        let (bucket, key) = (url.object_store(), url.prefix().clone());
        Ok(Self::Remote(Remote { store: runtime.object_store(&bucket)?, bucket, key }))
    }

    /// The URL by which DataFusion's own tables know this place.
    pub fn url(&self, is_folder: bool) -> Result<ListingTableUrl> {
        let url = match self.resolved()? {
            Self::Local(path) if is_folder => Url::from_directory_path(path).ok(),
            Self::Local(path) => Url::from_file_path(path).ok(),
            Self::Remote(Remote { bucket, key, .. }) => {
                let parts = key
                    .parts()
                    .map(|part| utf8_percent_encode(part.as_ref(), NON_ALPHANUMERIC).to_string());
                let parts: Vec<_> = parts.chain(is_folder.then(String::new)).collect();
                Url::parse(&format!("{bucket}{}", parts.join("/"))).ok()
            }
        };
        ListingTableUrl::try_new(url.ok_or_else(|| self.error("it has no URL"))?, None)
    }

    /// With no links or `..`, so that two names for one place are equal.
    pub fn resolved(&self) -> Result<Self> {
        match self {
            Self::Local(path) => resolve(path).map(Self::Local).map_err(|error| self.error(error)),
            Self::Remote(_) => Ok(self.clone()),
        }
    }

    /// What lies at `name`, whose parts are divided by `/`, below this folder.
    pub fn join(&self, name: &str) -> Result<Self> {
        Ok(match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::Remote(remote) => {
                Self::Remote(Remote { key: remote.key_of(name)?, ..remote.clone() })
            }
        })
    }

    /// The folder that holds this, and its name there.
    pub(crate) fn split(&self) -> Option<(Self, String)> {
        Some(match self {
            Self::Local(path) => {
                let path = std::path::absolute(path).ok()?;
                (Self::Local(path.parent()?.into()), path.file_name()?.to_str()?.into())
            }
            Self::Remote(remote) => {
                let key = remote.key.parent()?;
                (Self::Remote(Remote { key, ..remote.clone() }), remote.key.filename()?.into())
            }
        })
    }

    /// The folders that this one is a partition of, nearest first.
    pub(crate) fn partition_parents(&self) -> impl Iterator<Item = Self> + use<> {
        let parent = |folder: &Self| folder.split().filter(|(_, name)| name.contains('='));
        std::iter::successors(Some(self.clone()), move |folder| Some(parent(folder)?.0)).skip(1)
    }

    pub(crate) fn error(&self, problem: impl Display) -> datafusion::error::DataFusionError {
        file_error(self.to_string(), problem)
    }
}

impl Remote {
    pub(crate) fn key_of(&self, name: &str) -> object_store::Result<Key> {
        Ok(Key::parse(format!("{}/{name}", self.key))?)
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => write!(f, "{}", path.display()),
            Self::Remote(Remote { bucket, key, .. }) => write!(f, "{bucket}{key}"),
        }
    }
}

/// `canonicalize`, for a path whose end, or whose link's target, does not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path: PathBuf = std::path::absolute(path)?.components().collect();
    for _ in 0..MAX_LINKS {
        let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok());
        let existing = existing.unwrap_or(&path);
        let rest = path.strip_prefix(existing).unwrap_or(&path).components();
        let mut found = match existing.canonicalize() {
            Ok(found) => found,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(_) => {
                path = existing
                    .with_file_name(existing.read_link()?)
                    .components()
                    .chain(rest)
                    .collect();
                continue;
            }
        };
        for part in rest {
            match part {
                std::path::Component::ParentDir => _ = found.pop(),
                part => found.push(part),
            }
        }
        return Ok(found);
    }
    Err(io::Error::other("it is behind too many links"))
}
