//! Errors and warnings about the user's files.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::prelude::SessionConfig;

/// A fault in the user's files, told in full. It travels as [`DataFusionError::External`].
#[derive(Debug)]
pub struct FileError(String);

impl Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for FileError {}

pub(crate) fn file_error(path: impl AsRef<Path>, problem: impl Display) -> DataFusionError {
    let message = format!("{}: {problem}", path.as_ref().display());
    DataFusionError::External(Box::new(FileError(message)))
}

/// Where warnings about files go, as an extension of a session's config.
#[derive(Clone)]
pub struct Warnings(Arc<dyn Fn(String) + Send + Sync>);

impl Warnings {
    /// Passes each warning to `receive`.
    pub fn new(receive: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    /// Those of a session, which are dropped if it has no such extension.
    pub fn of(config: &SessionConfig) -> Self {
        config.get_extension::<Self>().map_or_else(|| Self::new(drop), Arc::unwrap_or_clone)
    }

    /// Passes `message` on.
    pub fn warn(&self, message: String) {
        (self.0)(message);
    }
}

impl fmt::Debug for Warnings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Warnings")
    }
}
