//! Fetches each column of a row group once, however many threads read it.

use std::collections::HashMap;

use datafusion::common::Result;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use itertools::Itertools;

use crate::decode::{Fetched, damaged};
use crate::file::File;
use crate::sync::Mutex;

/// By place in the file's schema.
#[derive(Default)]
pub(crate) struct FetchedColumns(Mutex<HashMap<usize, Fetched>>);

impl FetchedColumns {
    /// The bytes of `columns` in the row group `number`. Those that are new take one request.
    pub async fn of(
        &self,
        file: &File,
        number: usize,
        columns: &[usize],
    ) -> Result<Vec<(usize, Fetched)>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let mut known = self.0.lock().await;
        let new = columns.iter().copied().filter(|own| !known.contains_key(own)).collect_vec();
        if !new.is_empty() {
            let group = file.metadata.metadata().row_group(number);
            let leaves = new.iter().flat_map(|column| &file.roots[*column].1);
            let ranges: Option<Vec<_>> =
                leaves.map(|leaf| range(file, group.column(*leaf))).collect();
            let ranges = ranges.ok_or_else(|| damaged("a column lies outside the file"))?;
            let bytes = file.fetch(ranges.clone()).await?;
            let mut pieces = ranges.iter().map(|range| range.start).zip(bytes);
            for column in new {
                let own = pieces.by_ref().take(file.roots[column].1.len());
                known.insert(column, Fetched(own.collect()));
            }
        }
        Ok(columns.iter().map(|column| (*column, known[column].clone())).collect())
    }
}

fn range(file: &File, chunk: &ColumnChunkMetaData) -> Option<std::ops::Range<u64>> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    let start = u64::try_from(start).ok()?;
    let end = start.checked_add(chunk.compressed_size().try_into().ok()?)?;
    (end <= file.size()).then_some(start..end)
}
