//! A file's format and compression.

use std::io::{self, Read};
use std::path::PathBuf;

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::{DataFusionError, Result};
use object_store::ObjectStoreExt;

use super::{Listed, parts};
use crate::error::{Warnings, file_error};
use crate::names::{Format, by_extension, may_be_data};

pub fn head(reader: impl Read, length: u64) -> io::Result<Vec<u8>> {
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
    Ok(match head.as_slice() {
        [b'P', b'A', b'R', b'1' | b'E', 0..=0x1f | 0x80.., ..] => Format::Parquet,
        [b'P', b'A', b'R', b'E', _, _, 0, 0, ..] => Format::Parquet,
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => Format::Arrow,
        _ if encoding_rs::UTF_8.decode(&head).0.trim_start().starts_with(['{', '[']) => {
            Format::Json
        }
        _ => Format::Csv,
    })
}

async fn is_parquet(file: &Listed) -> Result<bool> {
    let start = match &file.object {
        _ if file.stamp.size < 4 => return Ok(false),
        Some(object) => object
            .store
            .get_range(&object.meta.location, 0..4)
            .await
            .map(Vec::from)
            .map_err(io::Error::from),
        None => file.read_from(0).and_then(|bytes| head(bytes, 4)),
    };
    Ok(matches!(&start.map_err(|error| file_error(&file.path, error))?[..], b"PAR1" | b"PARE"))
}

/// The format of the table at `path`, unless it is `given`, and those of its files that have it. It
/// fails if another file may hold rows too.
pub async fn choose(
    files: &[Listed],
    given: Option<Format>,
    path: &str,
    warnings: &Warnings,
) -> Result<(Format, Vec<Listed>)> {
    let by_name = |file: &Listed| by_extension(&file.path);
    let sniffed = |file: &Listed| by_content(file).map_err(|error| file_error(&file.path, error));
    let is_named = |file: &Listed| parts(&file.path).count() == file.fixed_parts;
    let leader = match given {
        Some(format) => files.iter().find(|file| by_name(file) == Some(format)),
        None => {
            files.iter().filter(|file| by_name(file).is_some()).min_by_key(|file| by_name(file))
        }
    };
    let Some((leader, format)) = leader.and_then(|file| Some((file, by_name(file)?))) else {
        let first = files.iter().find(|file| file.stamp.size > 0).or(files.first());
        let format = match (given, first) {
            (None, Some(first)) => sniffed(first)?,
            _ => given.unwrap_or(Format::Csv),
        };
        for file in files.iter().filter(|file| given.is_none() && file.stamp.size > 0).skip(1) {
            if sniffed(file)? != format {
                return Err(mixed(path, first.unwrap_or(file), format, file));
            }
        }
        return Ok((format, files.to_vec()));
    };
    let (mut kept, mut skipped) = (Vec::new(), Vec::new());
    for file in files {
        let is_bare = file.path.extension().is_none();
        match by_name(file) {
            own if own == Some(format)
                || (is_named(file) && (own.is_none() || given.is_some())) =>
            {
                kept.push(file.clone())
            }
            // Hive and Trino write data without an extension.
            None if is_bare && format == Format::Parquet && is_parquet(file).await? => {
                kept.push(file.clone())
            }
            None if file.stamp.size == 0
                || !may_be_data(&file.path)
                || (is_bare && format == Format::Parquet) =>
            {
                skipped.push(file)
            }
            _ => return Err(mixed(path, leader, format, file)),
        }
    }
    if let Some(first) = skipped.first() {
        let others = if skipped.len() > 1 {
            format!(" and {} more", skipped.len() - 1)
        } else {
            String::new()
        };
        warnings.warn(format!(
            "skipped {}{others}, as the table's files are {format}; a glob chooses which to read",
            first.path.display()
        ));
    }
    Ok((format, kept))
}

fn mixed(path: &str, leader: &Listed, format: Format, other: &Listed) -> DataFusionError {
    let name = leader.path.file_name().unwrap_or_default().to_string_lossy();
    let named_from = name
        .rmatch_indices('.')
        .map(|(at, _)| at)
        .find(|at| by_extension(format!("a{}", &name[*at..]).as_ref()).is_some());
    let folder: PathBuf = parts(&leader.path).take(leader.fixed_parts).collect();
    let ending = named_from.or(name.rfind('.')).map_or("", |at| &name[at..]);
    let glob = match &leader.object {
        Some(object) => format!(
            "{}/**/*{ending}",
            object.first_parts(leader.fixed_parts).to_string().trim_end_matches('/')
        ),
        None => folder.join(format!("**/*{ending}")).display().to_string(),
    };
    let problem = format!(
        "the files of a table have one format, but {} is {format} and {} is not named so; choose \
         the files with a glob, such as '{glob}'",
        leader.path.display(),
        other.path.display(),
    );
    file_error(path, problem)
}
