//! A file's format and compression.

use std::io::{self, Read};

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;

use super::Listed;
use crate::error::{Warnings, file_error};
use crate::names::{Format, by_extension};

fn head(reader: impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn compression(file: &Listed) -> io::Result<FileCompressionType> {
    Ok(match head(file.read_from(0)?, 6)?.as_slice() {
        [0x1f, 0x8b, ..] => FileCompressionType::GZIP,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => FileCompressionType::ZSTD,
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => FileCompressionType::BZIP2,
        [0xfd, b'7', b'z', b'X', b'Z', 0] => FileCompressionType::XZ,
        _ => FileCompressionType::UNCOMPRESSED,
    })
}

fn by_content(file: &Listed) -> io::Result<Format> {
    let head = head(compression(file)?.convert_read(file.read_from(0)?)?, 1024)?;
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).trim_ascii_start();
    Ok(match text {
        [b'P', b'A', b'R', b'1', ..] => Format::Parquet,
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => {
            return Err(io::Error::other(
                "read an Arrow file with CREATE EXTERNAL TABLE ... STORED AS ARROW",
            ));
        }
        [b'{' | b'[', ..] => Format::Json,
        _ => Format::Csv,
    })
}

/// The format of a table, and those of its files that have it. Any others are named in a warning.
pub fn choose(files: &[Listed], warnings: &Warnings) -> Result<(Format, Vec<Listed>)> {
    let has_known = files.iter().any(|file| by_extension(&file.path).is_some());
    let kind_of = |file: &Listed| match by_extension(&file.path) {
        // Hive and Trino write data without an extension, but `x.csv.bak` is not data.
        None if !has_known || file.path.extension().is_none() => {
            let kind = by_content(file).map_err(|error| file_error(&file.path, error))?;
            Ok(Some(kind).filter(|kind| !has_known || *kind == Format::Parquet))
        }
        known => Ok(known),
    };
    let kinds: Vec<_> = files.iter().map(kind_of).collect::<Result<_>>()?;
    let chosen = kinds.iter().flatten().min().copied().unwrap_or(Format::Csv);
    let (kept, skipped): (Vec<_>, Vec<_>) =
        files.iter().zip(kinds).partition(|(_, kind)| *kind == Some(chosen));
    if let Some((first, _)) = skipped.first() {
        let others = if skipped.len() > 1 {
            format!(" and {} more", skipped.len() - 1)
        } else {
            String::new()
        };
        warnings.warn(format!(
            "skipped {}{others}, as the table's files are {chosen}; a glob chooses which to read",
            first.path.display()
        ));
    }
    Ok((chosen, kept.into_iter().map(|(file, _)| file.clone()).collect()))
}
