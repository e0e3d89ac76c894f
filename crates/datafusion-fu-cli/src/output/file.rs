//! Writes a result to a file, in the format that its name asks for.

use std::fs::File;
use std::path::{Path, PathBuf};

use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::{Format, Printer};
use crate::failure::Failure;
use crate::{files, s3, session};

#[derive(Clone)]
pub struct OutputFile {
    pub path: PathBuf,
    /// `None` is Parquet.
    format: Option<Format>,
}

impl OutputFile {
    pub fn parse(path: &str) -> Result<Self, &'static str> {
        let extension = Path::new(path).extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("parquet" | "pq") => None,
            Some("csv") => Some(Format::Csv),
            Some("json") => Some(Format::Json),
            Some("ndjson" | "jsonl") => Some(Format::Ndjson),
            _ => return Err("end the name in .parquet, .csv, .json or .ndjson"),
        };
        Ok(Self { path: path.into(), format })
    }

    /// The file appears whole or not at all.
    pub async fn write(&self, frame: DataFrame) -> Result<(), Failure> {
        let here =
            |error: std::io::Error| Failure::Error(error.to_string()).at(self.path.display());
        let url = self.path.to_str().filter(|path| s3::is_url(path));
        let target =
            url.map(|url| files::locate(&frame.task_ctx().runtime_env(), url)).transpose()?;
        let folder = match (&target, self.path.parent()) {
            (Some(_), _) => std::env::temp_dir(),
            (None, parent) => Path::new(".").join(parent.unwrap_or("".as_ref())),
        };
        let create = |path: &Path| File::create_new(path);
        let partial = tempfile::Builder::new().make_in(folder, create).map_err(here)?;
        let (file, mut batches) = (partial.as_file().try_clone()?, session::start(frame).await?);
        if let Some(format) = self.format {
            let printer = Printer { format, max_rows: None, keeps_line_breaks: false };
            printer.print_to(Box::new(file), batches).await?;
        } else {
            let failed = |error| Failure::Error(format!("{}: {error}", self.path.display()));
            let properties =
                WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            let mut writer =
                ArrowWriter::try_new(file, batches.schema(), Some(properties)).map_err(failed)?;
            while let Some(batch) = batches.try_next().await? {
                writer.write(&batch).map_err(failed)?;
            }
            writer.close().map_err(failed)?;
        }
        let Some((_, store, key)) = target else {
            return partial.persist(&self.path).map_err(|failure| here(failure.error)).map(drop);
        };
        let mut written = tokio::fs::File::open(partial.path()).await?;
        let mut upload = BufWriter::new(store, key);
        tokio::io::copy(&mut written, &mut upload).await.map_err(here)?;
        upload.shutdown().await.map_err(here)
    }
}
