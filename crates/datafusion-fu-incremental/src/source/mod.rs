//! Folders of days, as they were listed when a run began.

pub mod columns;
mod footers;
pub mod layout;
mod table;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::NaiveDate;
use datafusion::arrow::datatypes::Fields;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion_fu_files::{OnRead, Snapshot};

pub(crate) use columns::{DATE, DAY};
pub(crate) use footers::Footers;
use layout::{DayFile, Days};
pub(crate) use table::SourceTable;

use crate::common::folder::Folder;
use crate::common::key::Key;
use crate::report::Meter;

#[derive(Debug)]
pub(crate) struct Source {
    pub name: TableReference,
    pub folder: Folder,
    /// The columns of the session's table.
    pub declared: Option<Fields>,
    pub options: TableParquetOptions,
    pub days: Days,
}

impl Source {
    pub fn files_of(&self, date: NaiveDate) -> &[DayFile] {
        self.days.get(&date).map_or(&[], Vec::as_slice)
    }

    /// Changes when a file of the day is added, rewritten or deleted.
    pub fn key_of(&self, date: NaiveDate) -> Key {
        let read = &self.options.global;
        let flags = [read.binary_as_string, read.schema_force_view_types, read.skip_metadata];
        let reading = (flags, &read.coerce_int96, &read.coerce_int96_tz);
        let day =
            Key::of(self.folder.url.object_store()).and(date).and(format_args!("{reading:?}"));
        self.files_of(date).iter().map(|file| &file.object).fold(day, |key, object| {
            (key.and(&object.location).and(object.size))
                .and(object.last_modified.timestamp_micros())
                .and(object.e_tag.as_deref().unwrap_or_default())
        })
    }

    /// Whether every file of an `earlier` listing is as it was.
    pub fn still_has(&self, earlier: &Self) -> bool {
        earlier.days.iter().all(|(date, files)| {
            let now = self.files_of(*date);
            let find = |file: &DayFile| {
                now.binary_search_by_key(&&file.object.location, |f| &f.object.location)
            };
            files.iter().all(|file| find(file).is_ok_and(|at| now[at] == *file))
        })
    }

    /// A table with the columns of `dates`, and no files yet.
    pub async fn empty_table(
        &self,
        index: usize,
        dates: &[NaiveDate],
        footers: &mut Footers,
        state: &SessionState,
        meter: &Arc<Meter>,
    ) -> Result<SourceTable> {
        let has_files = |date: &&NaiveDate| !self.files_of(**date).is_empty();
        let mut dates: Vec<_> = dates.iter().filter(has_files).copied().collect();
        if dates.is_empty() {
            dates.extend(self.days.keys().rfind(has_files));
        }
        let known = match &self.declared {
            Some(declared) => declared.clone(),
            None => footers.fields(self, &dates, state, meter).await?,
        };
        let files: Vec<_> = dates.iter().flat_map(|date| self.files_of(*date)).collect();
        let (schema, day_column) = columns::of(self, &known, &files)?;
        let files = self.snapshot(&schema, Vec::new(), meter);
        Ok(SourceTable { index, schema, day_column, files })
    }

    fn snapshot(
        &self,
        schema: &TableSchema,
        files: Vec<PartitionedFile>,
        meter: &Arc<Meter>,
    ) -> Snapshot {
        let files = (self.folder.url.object_store(), files);
        Snapshot::of_unopened_parquet(schema.clone(), files, self.options.clone(), counting(meter))
    }

    /// `table` with the files of `dates`.
    pub fn table_of(
        &self,
        table: &SourceTable,
        dates: &[NaiveDate],
        meter: &Arc<Meter>,
    ) -> Result<SourceTable> {
        let mut files = Vec::new();
        for &date in dates {
            for file in self.files_of(date) {
                let values = columns::values(&table.schema, table.day_column.as_ref(), date, file)?;
                let whole = PartitionedFile::new_from_meta(file.object.clone());
                files.push(whole.with_partition_values(values));
            }
        }
        Ok(SourceTable { files: self.snapshot(&table.schema, files, meter), ..table.clone() })
    }
}

fn counting(meter: &Arc<Meter>) -> OnRead {
    let meter = Arc::clone(meter);
    OnRead(Arc::new(move |bytes| _ = meter.bytes.fetch_add(bytes, Relaxed)))
}
