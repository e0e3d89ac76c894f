//! CSV and JSON files. Each is read from end to end before its first query, so that no type
//! rests on a sample, faults are found early, and the scan can be split at true row boundaries.

mod csv_column;
mod csv_inference;
mod csv_layout;
mod csv_reader;
mod csv_rows;
mod json_inference;
mod json_rows;
pub mod shape;
mod source;

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, Weak};

use datafusion::arrow::datatypes::Fields;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
pub use source::{TextSource, pieces};

use crate::error::{Warnings, file_error};
use crate::listing::{Listed, kind};
use crate::names::Format;
use shape::Members;

const BUFFER_BYTES: usize = 128 << 10;
const RANGE_BYTES: u64 = 8 << 20;
const MAX_COLUMNS: usize = 20_000;
const NOT_UTF8: &str = "the text is not UTF-8; save it as UTF-8, or convert it with iconv";

#[derive(Debug)]
pub struct TextFile {
    pub listed: Listed,
    compression: FileCompressionType,
    inference: Inference,
}

#[derive(Debug)]
struct Inference {
    syntax: Syntax,
    columns: Members,
    ranges: ByteRanges,
}

#[derive(Debug)]
enum Syntax {
    Csv(csv_layout::Layout),
    Json { has_array: bool },
}

/// Where runs of whole rows start, in the uncompressed bytes.
#[derive(Debug)]
struct ByteRanges(Vec<u64>);

impl ByteRanges {
    fn from(start: u64) -> Self {
        Self(vec![start])
    }

    fn row_ends_at(&mut self, offset: u64) {
        if self.0.last().is_some_and(|start| offset - start >= RANGE_BYTES) {
            self.0.push(offset);
        }
    }
}

/// A file whose types are being inferred.
struct Input {
    listed: Listed,
    compression: FileCompressionType,
    /// Gone once the statement is cancelled.
    wanted: Weak<()>,
    warnings: Warnings,
}

impl Input {
    fn read_from(&self, start: u64) -> io::Result<impl Read + use<>> {
        let bytes = read_range(&self.listed, self.compression, start..u64::MAX)?;
        Ok(Cancellable { bytes, wanted: self.wanted.clone() })
    }

    /// An error about the line of the first byte from `offset` on that is not a line break.
    fn error_at(&self, offset: u64, problem: impl std::fmt::Display) -> io::Error {
        let bytes = self.read_from(0).map(|bytes| BufReader::new(bytes).bytes());
        let before = bytes.into_iter().flatten().map_while(io::Result::ok).zip(0..);
        let before = before.take_while(|(byte, at)| *at < offset || matches!(byte, b'\r' | b'\n'));
        let line = 1 + before.filter(|(byte, _)| *byte == b'\n').count();
        io::Error::other(format!("line {line}: {problem}"))
    }

    fn warn(&self, message: impl std::fmt::Display) {
        self.warnings.warn(format!("{}: {message}", self.listed.path.display()));
    }

    fn infer(&self, kind: Format) -> io::Result<Inference> {
        let mut head = Vec::new();
        self.read_from(0)?.take(BUFFER_BYTES as u64).read_to_end(&mut head)?;
        let problem = match head.as_slice() {
            [b'P', b'K', 3, 4, ..] => {
                "this is a zip archive or a spreadsheet; unpack it or save it as CSV"
            }
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                "this is Parquet; name it .parquet, with no compression around it"
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                "the text is UTF-16; save it as UTF-8, or convert it with iconv -f UTF-16"
            }
            _ if head.iter().take(4).any(|byte| *byte == 0) => {
                "this is not Parquet, nor CSV or JSON in UTF-8"
            }
            _ if kind == Format::Json => return json_inference::infer(self, &head),
            _ => return csv_inference::infer(self, &head),
        };
        Err(io::Error::other(problem))
    }
}

struct Cancellable<R> {
    bytes: R,
    wanted: Weak<()>,
}

impl<R: Read> Read for Cancellable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.wanted.strong_count() == 0 {
            return Err(io::Error::other("cancelled"));
        }
        let damaged = |error: io::Error| match error.get_ref() {
            Some(cause) if cause.is::<object_store::Error>() => error,
            _ => io::Error::other(format!("the file is truncated or damaged ({error})")),
        };
        self.bytes.read(buffer).map_err(damaged)
    }
}

fn read_range(
    file: &Listed,
    compression: FileCompressionType,
    range: Range<u64>,
) -> io::Result<Box<dyn Read + Send>> {
    let length = range.end - range.start;
    if !compression.is_compressed() {
        return Ok(Box::new(file.read_from(range.start)?.take(length)));
    }
    let mut bytes = compression.convert_read(file.read_from(0)?)?;
    io::copy(&mut bytes.by_ref().take(range.start), &mut io::sink())?;
    Ok(Box::new(bytes.take(length)))
}

impl TextFile {
    pub async fn open(kind: Format, listed: Listed, warnings: Warnings) -> Result<Self> {
        let path = listed.path.clone();
        let compression = kind::compression(&listed).map_err(|error| file_error(&path, error))?;
        let wanted = Arc::new(());
        let input = Input {
            listed: listed.clone(),
            compression,
            wanted: Arc::downgrade(&wanted),
            warnings,
        };
        let inference = SpawnedTask::spawn_blocking(move || input.infer(kind)).join_unwind().await;
        let inference =
            inference.map_err(io::Error::from)?.map_err(|error| file_error(&path, error))?;
        Ok(Self { listed, compression, inference })
    }

    pub fn format(&self) -> Format {
        match self.inference.syntax {
            Syntax::Csv(_) => Format::Csv,
            Syntax::Json { .. } => Format::Json,
        }
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.inference.columns.position(name).is_some()
    }
}

/// Spark writes empty files for empty partitions, so among others they are only worth a warning.
pub fn without_empty(files: Vec<Arc<TextFile>>, warnings: &Warnings) -> Result<Vec<Arc<TextFile>>> {
    let (empty, files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.inference.columns.len() == 0);
    if let Some(first) = empty.first() {
        if files.is_empty() {
            return Err(file_error(&first.listed.path, "the file is empty, so it has no columns"));
        }
        let others = if empty.len() > 1 {
            format!(", as are {} more", empty.len() - 1)
        } else {
            String::new()
        };
        warnings.warn(format!("{}: the file is empty{others}", first.listed.path.display()));
    }
    Ok(files)
}

/// Every column of every file, matched by name.
pub fn common_fields(files: &[Arc<TextFile>], warnings: &Warnings) -> Result<Fields> {
    let mut columns = Members::default();
    for file in files {
        columns.merge(&file.inference.columns).map_err(|name| {
            let problem =
                format!("\"{name}\" is nested differently in the files before it; read them apart");
            file_error(&file.listed.path, problem)
        })?;
    }
    let fields = columns.fields();
    for name in columns.partly_numbers() {
        let has_numbers = |file: &&Arc<TextFile>| {
            file.inference
                .columns
                .seen(name)
                .is_some_and(|seen| seen.has_number() && seen.is_typed())
        };
        if let Some(file) = files.iter().find(has_numbers) {
            let path = file.listed.path.display();
            warnings.warn(format!(
                "{path}: column \"{name}\" holds numbers here but not in every file, so it is read as text; convert it with TRY_CAST"
            ));
        }
    }
    // With CSV this is more often a missing header or a renamed column than a sparse one.
    for file in files.iter().filter(|file| matches!(file.inference.syntax, Syntax::Csv(_))) {
        if let Some(field) = fields.iter().find(|field| !file.has_column(field.name())) {
            let (path, name) = (file.listed.path.display(), field.name());
            warnings
                .warn(format!("{path}: its header lacks \"{name}\", which is NULL in its rows"));
            break;
        }
    }
    Ok(fields)
}
