//! A folder in an object store.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::SessionState;
use datafusion_fu_files::Location;
use datafusion_fu_files::published::MARKER;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload};

/// Nothing is ever deleted from a folder that lacks the marker.
const MARKER_TEXT: &str = "datafusion-fu keeps incremental state here. cache/ may be deleted; \
    results/ and commits/ hold published results.\n";

#[derive(Debug, Clone)]
pub(crate) struct Folder {
    pub store: Arc<dyn ObjectStore>,
    /// With no links or `..`, so that two names for one folder are seen to overlap.
    pub url: ListingTableUrl,
    pub location: Location,
}

impl Folder {
    /// `path` is never taken for a glob.
    pub fn open(state: &SessionState, path: &str) -> Result<Self> {
        Self::at(state, Location::parse(state.runtime_env(), path)?)
    }

    pub fn at(state: &SessionState, location: Location) -> Result<Self> {
        let url = location.url(true)?;
        Ok(Self { store: state.runtime_env().object_store(&url)?, url, location })
    }

    pub fn path<P: AsRef<str>>(&self, parts: impl IntoIterator<Item = P>) -> Path {
        parts.into_iter().fold(self.url.prefix().clone(), |path, part| path.join(part.as_ref()))
    }

    /// The parts of `path` below this folder.
    pub fn parts<'a>(&self, path: &'a Path) -> Vec<&'a str> {
        let depth = self.url.prefix().parts().count();
        path.as_ref().split(object_store::path::DELIMITER).skip(depth).collect()
    }

    /// Asks the store itself: a cached listing would hide late files.
    pub async fn list(&self, parts: &[&str]) -> Result<Vec<ObjectMeta>> {
        Ok(self.store.list(Some(&self.path(parts))).try_collect().await?)
    }

    /// What another run has deleted meanwhile is no error.
    pub async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let mut deleted = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            if_found(outcome)?;
        }
        Ok(())
    }

    pub async fn is_marked(&self) -> Result<bool> {
        Ok(if_found(self.store.head(&self.path([MARKER])).await)?.is_some())
    }

    pub async fn mark(&self) -> Result<()> {
        if !self.is_marked().await? {
            self.put(&self.path([MARKER]), MARKER_TEXT.into()).await?;
        }
        Ok(())
    }

    pub async fn put(&self, path: &Path, bytes: PutPayload) -> Result<()> {
        self.store.put(path, bytes).await.map(drop).map_err(|cause| unwritable(path, cause))
    }

    /// Where this folder is on the local disk, if it is.
    pub fn local(&self) -> Option<PathBuf> {
        self.url.get_url().to_file_path().ok().filter(|_| self.url.scheme() == "file")
    }

    pub fn check_apart_from(&self, source: &Self) -> Result<()> {
        let (own, other) = (self.url.prefix(), source.url.prefix());
        if self.url.object_store() == source.url.object_store()
            && (own.prefix_matches(other) || other.prefix_matches(own))
        {
            return plan_err!(
                "incremental: nothing is written among source data, but {self} overlaps \
                 {source}; name a folder beside it"
            );
        }
        Ok(())
    }
}

impl Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.local() {
            Some(path) => write!(f, "{}", path.display()),
            None => write!(f, "{}{}/", self.url.object_store(), self.url.prefix()),
        }
    }
}

pub(crate) fn unwritable(path: &Path, cause: impl Display) -> DataFusionError {
    exec_datafusion_err!(
        "incremental: cannot write {path} ({cause}); make room or grant access, and run again"
    )
}

pub(crate) fn if_found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}
