//! A file as it was when it was listed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use object_store::local::LocalFileSystem;
use object_store::{ObjectMeta, ObjectStore};

use super::bucket::Object;
use crate::error::file_error;

pub const CHANGED: &str = "the file changed while it was being read; try again";
/// A file that changed this recently may belong to a commit that overlapped the listing.
const RECENT: Duration = Duration::from_secs(60);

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

    /// What stands for a local file's entity tag.
    pub fn tag(&self) -> String {
        let time = self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let tag = format!("{}-{}", self.size, time.as_nanos());
        #[cfg(unix)]
        let tag = format!("{tag}-{}-{}.{}", self.identity.0, self.identity.1, self.identity.2);
        tag
    }

    pub(super) fn is_recent(&self) -> bool {
        #[cfg(unix)]
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(self.identity.1.max(0) as u64);
        #[cfg(not(unix))]
        let changed = self.modified;
        changed.max(self.modified).elapsed().unwrap_or_default() < RECENT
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
    /// How many leading parts of `path` the user spelled out. Partitions come after them.
    pub fixed_parts: usize,
    pub stamp: Stamp,
    /// If the file is in a bucket. Its `path` is then its URL.
    pub object: Option<Object>,
    /// Where the bytes are, if it is a pipe.
    pub copy: Option<PathBuf>,
}

impl Listed {
    /// The file that another process has listed as `meta`. A local one may be a copy of that.
    pub fn of_object(
        url: &ObjectStoreUrl,
        store: &Arc<dyn ObjectStore>,
        meta: &ObjectMeta,
    ) -> Result<Self> {
        if *url != ObjectStoreUrl::local_filesystem() {
            let object =
                Object { bucket: url.clone(), store: Arc::clone(store), meta: meta.clone() };
            let path = format!("{url}{}", meta.location).into();
            return Ok(Self {
                path,
                fixed_parts: 0,
                stamp: Stamp::of_object(meta),
                object: Some(object),
                copy: None,
            });
        }
        let path = LocalFileSystem::new().path_to_filesystem(&meta.location)?;
        let stamp = Stamp::new(&path.metadata().map_err(|error| file_error(&path, error))?);
        Ok(Self {
            path,
            fixed_parts: 0,
            stamp: Stamp { size: meta.size, ..stamp },
            object: None,
            copy: None,
        })
    }

    fn local(&self) -> &Path {
        self.copy.as_ref().unwrap_or(&self.path)
    }

    pub fn store(&self) -> ObjectStoreUrl {
        self.object.as_ref().map_or_else(ObjectStoreUrl::local_filesystem, |own| own.bucket.clone())
    }

    /// As its [store](Self::store) knows it.
    pub fn meta(&self) -> Result<ObjectMeta> {
        if let Some(object) = &self.object {
            return Ok(object.meta.clone());
        }
        let location = object_store::path::Path::from_filesystem_path(self.local());
        Ok(self.local_meta(location.map_err(|error| file_error(&self.path, error))?))
    }

    pub(super) fn local_meta(&self, location: object_store::path::Path) -> ObjectMeta {
        ObjectMeta {
            location,
            last_modified: self.stamp.modified.into(),
            size: self.stamp.size,
            e_tag: Some(self.stamp.tag()),
            version: None,
        }
    }

    pub fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        if let Some(object) = &self.object {
            return Ok(Box::new(object.read_from(offset)));
        }
        let mut file = File::open(self.local())?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file))
    }

    /// An object's reads check this for themselves.
    pub fn has_changed(&self) -> io::Result<bool> {
        Ok(self.object.is_none() && Stamp::new(&self.local().metadata()?) != self.stamp)
    }
}
