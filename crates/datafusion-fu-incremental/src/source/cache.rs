//! What each day's files say of their columns. It is cached, so that an unchanged day is not opened.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion_fu_files::Inferred;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Source, footers, text};
use crate::common::environment::environment;
use crate::common::folder::Folder;
use crate::common::key::Key;
use crate::report::Meter;
use crate::state::{CACHE, COLUMNS, frames};

const DAYS: &str = "days";
const INFERRED: &str = "inferred";

/// One of the two is empty.
#[derive(Debug, Clone, Default)]
pub(super) struct DayColumns {
    /// From the footers of Parquet files.
    pub fields: Fields,
    /// For each CSV or JSON file.
    pub inferred: Vec<Inferred>,
}

/// Stored as an empty batch for each distinct schema, with the keys of its days and what was
/// inferred as metadata.
#[derive(Debug)]
pub(crate) struct ColumnCache {
    pub key: Key,
    by_day: HashMap<Key, DayColumns>,
    is_saved: bool,
}

impl ColumnCache {
    pub async fn load(source: &Source, folder: &Folder, state: &SessionState) -> Result<Self> {
        let key = environment(state).and(&source.folder);
        let key = source.text.as_ref().map_or(key, |text| key.and(text.options()));
        let mut cache = Self { key, by_day: HashMap::new(), is_saved: true };
        if source.declared.is_some() {
            return Ok(cache);
        }
        let listed: HashSet<_> = source.days.keys().map(|date| source.key_of(*date)).collect();
        let path = cache.path(folder);
        let mut reader = frames::Reader::open(&folder.store, &path, key, &state.task_ctx());
        while let frames::Frame::Batch(batch) = reader.next().await? {
            let schema = batch.schema();
            let inferred = schema.metadata().get(INFERRED).map_or("[]", String::as_str);
            let Some(inferred) = Inferred::from_json(inferred) else { continue };
            let columns = DayColumns { fields: schema.fields().clone(), inferred };
            let days = schema.metadata().get(DAYS).into_iter().flat_map(|days| days.split(' '));
            let days = days.filter_map(Key::parse).filter(|day| listed.contains(day));
            cache.by_day.extend(days.map(|day| (day, columns.clone())));
        }
        Ok(cache)
    }

    pub async fn save(&self, folder: &Folder, state: &SessionState) -> Result<()> {
        if self.is_saved {
            return Ok(());
        }
        let mut alike = HashMap::<_, Vec<_>>::new();
        for (day, DayColumns { fields, inferred }) in &self.by_day {
            alike.entry((fields, Inferred::to_json(inferred)?)).or_default().push(day);
        }
        let path = self.path(folder);
        let mut writer = frames::Writer::new(&folder.store, path, self.key, &state.task_ctx());
        for ((fields, inferred), days) in alike {
            let notes = [(DAYS.to_owned(), days.iter().join(" ")), (INFERRED.to_owned(), inferred)];
            let schema = Schema::new_with_metadata(fields.clone(), notes.into());
            writer.frame(&RecordBatch::new_empty(Arc::new(schema))).await?;
        }
        writer.finish().await
    }

    pub fn clear(&mut self) {
        self.by_day.clear();
    }

    /// The columns of each of `dates`. It opens the files of those that it does not know.
    pub(super) async fn of_days(
        &mut self,
        source: &Source,
        dates: &[NaiveDate],
        state: &SessionState,
        meter: &Arc<Meter>,
    ) -> Result<Vec<(NaiveDate, &DayColumns)>> {
        let keys: Vec<_> = dates.iter().map(|date| (*date, source.key_of(*date))).collect();
        let unknown = keys.iter().filter(|(_, key)| !self.by_day.contains_key(key));
        let reads: Vec<_> = unknown
            .map(|&(date, key)| async move { Ok((key, read(source, date, state, meter).await?)) })
            .collect();
        let at_once = match source.text {
            Some(_) => state.config().target_partitions(),
            None => state.config_options().execution.meta_fetch_concurrency.get(),
        };
        let read: Result<Vec<_>> = stream::iter(reads).buffered(at_once).try_collect().await;
        for (key, columns) in read? {
            self.by_day.insert(key, columns);
            self.is_saved = false;
        }
        Ok(keys.into_iter().map(|(date, key)| (date, &self.by_day[&key])).collect())
    }

    fn path(&self, folder: &Folder) -> object_store::path::Path {
        folder.path([CACHE, &format!("{COLUMNS}{}", self.key)])
    }
}

async fn read(
    source: &Source,
    date: NaiveDate,
    state: &SessionState,
    meter: &Arc<Meter>,
) -> Result<DayColumns> {
    let mut day = DayColumns::default();
    match &source.text {
        Some(folder) => {
            day.inferred = text::infer(folder, source.files_of(date), state, meter).await?
        }
        None => day.fields = footers::read(source, date, state, meter).await?,
    }
    Ok(day)
}
