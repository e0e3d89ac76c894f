//! Completes the names of local files and folders.

use std::path::Path;

/// The entries of `folder` that begin with `prefix`, both as a string in SQL spells them. A
/// folder's name ends in a slash, and a file's in `closing`.
pub fn entries(folder: &str, prefix: &str, closing: &str) -> Vec<String> {
    let Some(folder) = datafusion_fu_files::local_path(&folder.replace("''", "'")) else {
        return Vec::new();
    };
    let entries = std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let entries = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?.replace('\'', "''");
        let is_wanted = name.starts_with(prefix) && (!prefix.is_empty() || !name.starts_with('.'));
        is_wanted.then(|| name + if entry.path().is_dir() { "/" } else { closing })
    });
    entries.collect()
}
