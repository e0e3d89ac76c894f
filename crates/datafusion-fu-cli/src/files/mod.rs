//! Paths as tables. `--table`, `FROM 'path'` and table arguments all go through [`Resolver`].

mod bucket;
mod catalog;
mod kind;
mod list;
mod parquet;
mod partitions;
mod resolver;
mod shape;
mod table;
mod text;

use std::fmt::{self, Display};
use std::path::Path;

pub use bucket::locate;
pub use catalog::{FileSchema, looks_like_path};
use datafusion::error::DataFusionError;
pub use list::{check_has_files, expand_home};
pub use resolver::Resolver;

/// A fault in the user's files, told in full.
#[derive(Debug)]
pub struct FileError(String);

impl Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for FileError {}

fn file_error(path: impl AsRef<Path>, problem: impl Display) -> DataFusionError {
    let message = format!("{}: {problem}", path.as_ref().display());
    DataFusionError::External(Box::new(FileError(message)))
}
