//! What a write to a path must know of the files there.

use crate::listing::{Listed, parts};
use crate::names::Format;
use crate::parquet::Uuids;
use crate::partitions::folders;

#[derive(Debug)]
pub struct Layout {
    pub format: Format,
    pub has_one_file: bool,
    /// Whether the path names its one file, and is no folder or glob.
    pub is_file: bool,
    pub partition_by: Vec<String>,
    pub uuids: Uuids,
}

impl Layout {
    pub fn new(format: Format, files: &[Listed], uuids: Uuids) -> Self {
        Self {
            format,
            uuids,
            has_one_file: files.len() == 1,
            is_file: files
                .first()
                .is_some_and(|file| parts(&file.path).count() == file.fixed_parts),
            partition_by: files
                .iter()
                .take(1)
                .flat_map(folders)
                .map(|folder| folder.column)
                .collect(),
        }
    }
}
