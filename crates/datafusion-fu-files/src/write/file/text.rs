//! CSV and JSON. Each batch is compressed on its own, as every one of these codecs allows.

use std::io::{self, Read};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::{CsvOptions, JsonOptions};
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::error::Result;

use super::in_parallel;
use crate::encode::TextEncoder;

#[derive(Clone, Copy)]
struct Codec(Compression, Option<u32>);

impl Codec {
    fn new(compression: Compression, level: Option<u32>) -> Result<Self, String> {
        let levels = match compression {
            Compression::ZSTD => 0..=22,
            Compression::BZIP2 => 1..=9,
            _ => 0..=9,
        };
        match level {
            Some(level) if !levels.contains(&level) => Err(format!(
                "compression_level must be from {} to {}, got {level}",
                levels.start(),
                levels.end()
            )),
            _ => Ok(Self(compression, level)),
        }
    }

    fn compress(self, text: String) -> io::Result<Vec<u8>> {
        let (bytes, level, mut out) = (text.as_bytes(), self.1.unwrap_or(6), Vec::new());
        match self.0 {
            Compression::UNCOMPRESSED => return Ok(text.into_bytes()),
            Compression::ZSTD => return zstd::bulk::compress(bytes, self.1.unwrap_or(0) as i32),
            Compression::GZIP => {
                flate2::bufread::GzEncoder::new(bytes, flate2::Compression::new(level))
                    .read_to_end(&mut out)
            }
            Compression::BZIP2 => {
                bzip2::bufread::BzEncoder::new(bytes, bzip2::Compression::new(level))
                    .read_to_end(&mut out)
            }
            Compression::XZ => liblzma::bufread::XzEncoder::new(bytes, level).read_to_end(&mut out),
        }?;
        Ok(out)
    }
}

pub struct Encoder {
    text: Arc<TextEncoder>,
    codec: Codec,
    has_rows: bool,
}

impl Encoder {
    pub fn csv(schema: &Schema, options: &CsvOptions) -> Result<Self, String> {
        let names = schema.fields().iter().map(|field| field.name());
        let has_header = options.has_header != Some(false);
        if let Some(name) = names.filter(|_| has_header).find(|n| n.is_empty() || n.trim() != *n) {
            return Err(format!(
                "a name in a CSV header is read without the spaces around it, so {name:?} would \
                 not come back; rename the column with AS"
            ));
        }
        let codec = Codec::new(options.compression, options.compression_level)?;
        Ok(Self {
            text: Arc::new(TextEncoder::csv_file(schema, options.clone())),
            codec,
            has_rows: false,
        })
    }

    pub fn json(schema: &Schema, options: &JsonOptions) -> Result<Self, String> {
        let codec = Codec::new(options.compression, options.compression_level)?;
        let text = Arc::new(TextEncoder::json(schema, !options.newline_delimited));
        Ok(Self { text, codec, has_rows: false })
    }

    pub async fn write(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<Vec<u8>>> {
        let work = batches.into_iter().filter(|batch| batch.num_rows() > 0).map(|batch| {
            let (text, codec) = (Arc::clone(&self.text), self.codec);
            let is_first = !std::mem::replace(&mut self.has_rows, true);
            move || {
                let rows = text.rows(&batch, is_first)?;
                Ok(codec.compress(if is_first { text.start()? + &rows } else { rows })?)
            }
        });
        in_parallel(work.collect::<Vec<_>>()).await
    }

    pub fn finish(&self) -> Result<Vec<Vec<u8>>> {
        let start = if self.has_rows { String::new() } else { self.text.start()? };
        match start + self.text.end() {
            rest if rest.is_empty() && self.has_rows => Ok(Vec::new()),
            rest => Ok(vec![self.codec.compress(rest)?]),
        }
    }
}
