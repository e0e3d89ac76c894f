//! How a table reads its folder, for a reader that groups the files by itself.

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use object_store::ObjectMeta;

use super::{FileTable, TextFolder, call};
use crate::error::file_error;
use crate::listing::FolderListing;
use crate::names::Format;
use crate::options::Request;

/// The options of a path, of a call of `read_csv` or `read_json`, or of an external table.
#[derive(Debug, Clone)]
pub struct ReadOptions(Request);

impl ReadOptions {
    /// For a table that is declared to be Parquet.
    pub fn parquet() -> Self {
        Self(Request { format: Some(Format::Parquet), ..Request::default() })
    }

    /// The one path that `table` reads, with its options. `table` is that path, or a call of
    /// `read_csv` or `read_json` on it. Any other call gives `None`.
    pub fn of_path(table: &str, state: &SessionState) -> Result<Option<(String, Self)>> {
        if !call::is_call(table) {
            return Ok(Some((table.to_owned(), Self(Request::of_path(table)))));
        }
        let request = call::request(table, state)?;
        Ok(match (&request.paths[..], request.format) {
            ([path], Some(Format::Csv | Format::Json)) => Some((path.clone(), Self(request))),
            _ => None,
        })
    }

    /// `None` unless `table` is an external table of CSV or JSON that this crate reads.
    pub fn of_text_table(table: &dyn TableProvider) -> Option<Self> {
        let request = &table.downcast_ref::<FileTable>()?.request;
        matches!(request.format?, Format::Csv | Format::Json).then(|| Self(request.clone()))
    }

    /// The objects of `listing` that a query would read, and those called `marker`. They are
    /// Parquet unless a [`TextFolder`] comes with them. It fails where that query would.
    pub async fn choose(
        self,
        listing: FolderListing,
        marker: &str,
        config: &SessionConfig,
    ) -> Result<(Vec<ObjectMeta>, Option<TextFolder>)> {
        let request = self.0;
        // Files with no extension are taken for Parquet, so that none has to be opened.
        let format = request.format.or_else(|| listing.format()).unwrap_or(Format::Parquet);
        let problem = match format {
            Format::Arrow => Some("Arrow files cannot be read day by day; COPY them to Parquet"),
            _ if request.filename.is_some() => {
                Some("the option filename does not work day by day; leave it out")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(file_error(request.name(), problem));
        }
        let kept = listing.keep(format, marker, request.loose_files, config).await?;
        let objects = kept.iter().map(|(object, _)| object.clone()).collect();
        let files = kept.into_iter().map(|(object, file)| (object.location, file));
        let text = (format != Format::Parquet).then(|| TextFolder {
            request,
            format,
            files: files.collect(),
        });
        Ok((objects, text))
    }
}
