//! The first pass over a text file, as a task for another process.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use encoding_rs::Encoding;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::TextFile;
use crate::error::Warnings;
use crate::listing::Listed;
use crate::names::Format;
use crate::options::TextOptions;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FirstPass {
    format: Format,
    /// As the user wrote it, for warnings.
    path: String,
    options: TextOptions,
    /// Apart from `options`, since JSON has one NULL and no such type as the second.
    quote: Vec<Option<u8>>,
    encoding: Option<String>,
}

/// What was inferred, and the warnings.
type Answer = (TextFile, Vec<String>);

impl FirstPass {
    pub fn new(format: Format, file: &Listed, options: TextOptions) -> Self {
        let (path, quote) = (file.path.display().to_string(), options.quote.into_iter().collect());
        let encoding = options.encoding.map(|own| own.name().to_owned());
        Self { format, path, options, quote, encoding }
    }

    /// One row of text, which is NULL if the file has a fault.
    pub async fn run(self, file: Listed, schema: SchemaRef) -> Result<RecordBatch> {
        let encoding = self.encoding.and_then(|name| Encoding::for_label(name.as_bytes()));
        let options = TextOptions { quote: self.quote.first().copied(), encoding, ..self.options };
        let (said, found_as) = (Arc::new(Mutex::new(Vec::new())), file.path.display().to_string());
        let heard = Arc::clone(&said);
        let warn = move |text: String| heard.lock().push(text.replacen(&found_as, &self.path, 1));
        let inferred = TextFile::open(self.format, file, options, Warnings::new(warn)).await.ok();
        let answer = inferred.and_then(|own| serde_json::to_string(&(own, &*said.lock())).ok());
        Ok(RecordBatch::try_new(schema, vec![Arc::new(StringArray::from(vec![answer]))])?)
    }

    pub fn answer_in(rows: &[RecordBatch]) -> Option<Answer> {
        let mut texts = rows.iter().flat_map(|batch| batch.column(0).as_string::<i32>());
        serde_json::from_str(texts.next()??).ok()
    }
}
