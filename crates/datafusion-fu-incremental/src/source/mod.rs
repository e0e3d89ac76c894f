//! Folders of days, as they were listed when a run began.

mod cache;
pub mod columns;
mod footers;
pub mod layout;
mod table;
mod text;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::NaiveDate;
use datafusion::arrow::datatypes::Fields;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{Result, ScalarValue, TableReference};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion_fu_files::{OnRead, Snapshot, TextColumns, TextFolder};
use object_store::ObjectMeta;

pub(crate) use cache::ColumnCache;
pub(crate) use columns::{DATE, DAY};
use layout::{DayFile, Days};
pub(crate) use table::SourceTable;

use crate::common::folder::Folder;
use crate::common::key::Key;
use crate::report::Meter;

#[derive(Debug)]
pub(crate) struct Source {
    pub name: TableReference,
    pub folder: Folder,
    /// The columns of the session's table, if that is Parquet.
    pub declared: Option<Fields>,
    pub options: TableParquetOptions,
    /// `None` for Parquet.
    pub text: Option<TextFolder>,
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
        let day = self.text.as_ref().map_or(day, |text| day.and(text.options()));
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
        cache: &mut ColumnCache,
        state: &SessionState,
        meter: &Arc<Meter>,
    ) -> Result<SourceTable> {
        let has_files = |date: &&NaiveDate| !self.files_of(**date).is_empty();
        let mut dates: Vec<_> = dates.iter().filter(has_files).copied().collect();
        if dates.is_empty() {
            dates.extend(self.days.keys().rfind(has_files));
        }
        let files: Vec<_> = dates.iter().flat_map(|date| self.files_of(*date)).collect();
        let (known, text) = match (&self.declared, &self.text) {
            (Some(declared), _) => (declared.clone(), None),
            (None, None) => {
                let days = cache.of_days(self, &dates, state, meter).await?.into_iter();
                (footers::of_days(self, days.map(|(date, day)| (date, &day.fields)))?, None)
            }
            (None, Some(folder)) => {
                let days = cache.of_days(self, &dates, state, meter).await?.into_iter();
                let inferred = days.flat_map(|(_, day)| &day.inferred);
                let locations = files.iter().map(|file| &file.object.location);
                let text = folder.columns(locations.zip(inferred).collect(), state.config())?;
                (text::known(&text), Some(Arc::new(text)))
            }
        };
        let (schema, day_column) = columns::of(self, &known, &files)?;
        let files = self.snapshot(&schema, text.as_deref(), Vec::new(), meter);
        Ok(SourceTable { index, schema, day_column, text, files })
    }

    /// Each of `files` comes with the values of its folders.
    fn snapshot(
        &self,
        schema: &TableSchema,
        text: Option<&TextColumns>,
        files: Vec<(&ObjectMeta, Vec<ScalarValue>)>,
        meter: &Arc<Meter>,
    ) -> Snapshot {
        let files = files.into_iter();
        if let Some(text) = text {
            let files = files.map(|(file, values)| (&file.location, values));
            return text.snapshot(schema.clone(), files.collect());
        }
        let files = files.map(|(file, values)| {
            PartitionedFile::new_from_meta(file.clone()).with_partition_values(values)
        });
        let files = (self.folder.url.object_store(), files.collect());
        Snapshot::of_unopened_parquet(schema.clone(), files, self.options.clone(), counting(meter))
    }

    /// `table` with the files of `dates`, which are about to be read.
    pub fn table_of(
        &self,
        table: &SourceTable,
        dates: &[NaiveDate],
        meter: &Arc<Meter>,
    ) -> Result<SourceTable> {
        let mut files = Vec::new();
        for &date in dates {
            if table.text.is_some() {
                count_as_read(self.files_of(date), meter);
            }
            for file in self.files_of(date) {
                let values = columns::values(&table.schema, table.day_column.as_ref(), date, file)?;
                files.push((&file.object, values));
            }
        }
        let files = self.snapshot(&table.schema, table.text.as_deref(), files, meter);
        Ok(SourceTable { files, ..table.clone() })
    }
}

/// For files that are read whole, as text always is, or by tasks, which do not say how much they read.
pub(crate) fn count_as_read(files: &[DayFile], meter: &Meter) {
    meter.bytes.fetch_add(files.iter().map(|file| file.object.size).sum(), Relaxed);
}

fn counting(meter: &Arc<Meter>) -> OnRead {
    let meter = Arc::clone(meter);
    OnRead(Arc::new(move |bytes| _ = meter.bytes.fetch_add(bytes, Relaxed)))
}
