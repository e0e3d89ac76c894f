//! CSV and JSON files. Each is read from end to end before its first query, so that no type
//! rests on a sample, faults are found early, and the scan can be split at true row boundaries.

mod csv_header;
mod csv_inference;
mod csv_layout;
mod csv_quotes;
mod csv_reader;
mod csv_rows;
mod elsewhere;
mod input;
mod json_inference;
mod json_rows;
mod piece;
mod table;

use std::io;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
pub use elsewhere::FirstPass;
use input::{Input, Storage};
pub use piece::TextPiece;
use serde::{Deserialize, Serialize};
pub use table::{TextTable, doubt_key, doubts, without_doubts};

use crate::error::{Warnings, file_error};
use crate::listing::{Listed, kind};
use crate::names::Format;
use crate::options::TextOptions;
use crate::values::Members;

const BUFFER_BYTES: usize = 128 << 10;
const RANGE_BYTES: u64 = 8 << 20;
const MAX_COLUMNS: usize = 20_000;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Serialize, Deserialize)]
pub struct TextFile {
    storage: Storage,
    inference: Inference,
}

#[derive(Debug, Serialize, Deserialize)]
struct Inference {
    syntax: Syntax,
    columns: Members,
    ranges: ByteRanges,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Syntax {
    Csv(csv_layout::Layout),
    Json { has_array: bool },
}

/// Where runs of whole rows start, in the text.
#[derive(Debug, Serialize, Deserialize)]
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

impl TextFile {
    pub async fn open(
        format: Format,
        listed: Listed,
        options: TextOptions,
        warnings: Warnings,
    ) -> Result<Self> {
        let (path, waiting) = (listed.path.clone(), Arc::new(()));
        let wanted = Arc::downgrade(&waiting);
        let open = move || {
            let storage = Storage::of(&listed, options.encoding)?;
            let inference = infer(&Input { listed, storage, options, wanted, warnings }, format)?;
            io::Result::Ok(Self { storage, inference })
        };
        let file = SpawnedTask::spawn_blocking(open).join_unwind().await;
        file.map_err(io::Error::from)?.map_err(|error| file_error(&path, error))
    }

    pub fn is_plain(&self) -> bool {
        self.storage.is_plain()
    }

    pub fn has_columns(&self) -> bool {
        self.inference.columns.len() > 0
    }
}

fn infer(input: &Input, format: Format) -> io::Result<Inference> {
    let head = kind::head(input.read_from(0)?, 8)?;
    let problem = match head.as_slice() {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "this is a zip archive or a spreadsheet; unpack it or save it as CSV"
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            "this is Parquet; name it .parquet, with no compression around it"
        }
        _ if head.iter().take(4).any(|byte| *byte == 0) => {
            "this is not Parquet, nor CSV or JSON in UTF-8; if it is text, name its encoding, as \
             in read_csv('...', encoding => 'utf-16')"
        }
        _ => {
            let start = match input.options.skip.filter(|lines| *lines > 0) {
                Some(lines) => input.after_lines(lines),
                None if head.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len() as u64,
                None => 0,
            };
            return match format {
                Format::Json => json_inference::infer(input, start),
                _ => csv_inference::infer(input, start),
            };
        }
    };
    Err(io::Error::other(problem))
}
