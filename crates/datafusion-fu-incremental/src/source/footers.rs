//! The columns in each day's files. They are cached, so that an unchanged day is not opened.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, FieldRef, Fields, Schema};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion_fu_files::{ParquetFile, merge_columns};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::layout::DayFile;
use super::{Source, columns, counting};
use crate::common::environment::environment;
use crate::common::folder::Folder;
use crate::common::key::Key;
use crate::report::Meter;
use crate::state::{CACHE, COLUMNS, frames};

const DAYS: &str = "days";

/// Stored as an empty batch for each distinct schema, with the keys of its days as metadata.
#[derive(Debug)]
pub(crate) struct Footers {
    pub key: Key,
    by_day: HashMap<Key, Fields>,
    is_saved: bool,
}

impl Footers {
    pub async fn load(source: &Source, folder: &Folder, state: &SessionState) -> Result<Self> {
        let key = environment(state).and(&source.folder);
        let mut footers = Self { key, by_day: HashMap::new(), is_saved: true };
        if source.declared.is_some() {
            return Ok(footers);
        }
        let listed: HashSet<_> = source.days.keys().map(|date| source.key_of(*date)).collect();
        let path = footers.path(folder);
        let mut reader = frames::Reader::open(&folder.store, &path, key, &state.task_ctx());
        while let frames::Frame::Batch(batch) = reader.next().await? {
            let schema = batch.schema();
            let days = schema.metadata().get(DAYS).into_iter().flat_map(|days| days.split(' '));
            let days = days.filter_map(Key::parse).filter(|day| listed.contains(day));
            footers.by_day.extend(days.map(|day| (day, schema.fields().clone())));
        }
        Ok(footers)
    }

    pub async fn save(&self, folder: &Folder, state: &SessionState) -> Result<()> {
        if self.is_saved {
            return Ok(());
        }
        let path = self.path(folder);
        let mut writer = frames::Writer::new(&folder.store, path, self.key, &state.task_ctx());
        for (fields, days) in self.by_day.iter().map(|(day, of)| (of, day)).into_group_map() {
            let days = HashMap::from([(DAYS.to_owned(), days.iter().join(" "))]);
            let schema = Schema::new_with_metadata(fields.clone(), days);
            writer.frame(&RecordBatch::new_empty(Arc::new(schema))).await?;
        }
        writer.finish().await
    }

    pub fn clear(&mut self) {
        self.by_day.clear();
    }

    /// Every column of the files of `dates`, matched by name and widened where types differ.
    pub async fn fields(
        &mut self,
        source: &Source,
        dates: &[NaiveDate],
        state: &SessionState,
        meter: &Arc<Meter>,
    ) -> Result<Fields> {
        let keys: Vec<_> = dates.iter().map(|date| (*date, source.key_of(*date))).collect();
        let unknown = keys.iter().filter(|(_, key)| !self.by_day.contains_key(key));
        let reads: Vec<_> = unknown
            .map(|&(date, key)| async move { Ok((key, read(source, date, state, meter).await?)) })
            .collect();
        let at_once = state.config_options().execution.meta_fetch_concurrency.get();
        let read: Result<Vec<_>> = stream::iter(reads).buffered(at_once).try_collect().await;
        for (key, fields) in read? {
            self.by_day.insert(key, fields);
            self.is_saved = false;
        }
        let all = keys.iter().try_fold(None, |all, (date, key)| {
            merged(source, *date, all, &self.by_day[key]).map(Some)
        });
        Ok(all?.unwrap_or_default())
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
) -> Result<Fields> {
    let files = source.files_of(date);
    let mut fields = None;
    for DayFile { object, partitions, day_column } in files {
        let path = format!("{}{}", source.folder, source.folder.parts(&object.location).join("/"));
        let object = (source.folder.url.object_store(), object.clone());
        let file =
            ParquetFile::read(state, &source.options, object, path.into(), Some(counting(meter)))
                .await?;
        let day = partitions.iter().find(|folder| Some(&folder.column) == day_column.as_ref());
        let mark = |field: &FieldRef| {
            let value =
                day.filter(|day| day.column == *field.name()).and_then(|day| day.value.as_ref());
            let repeats = value.is_some_and(|value| file.has_only(field.name(), value));
            Arc::new(columns::marked_as_repeat(Field::clone(field), repeats))
        };
        let own = file
            .schema
            .fields()
            .iter()
            .map(mark)
            .chain(file.partition_types.iter().map(columns::in_folders));
        fields = Some(merged(source, date, fields, &own.collect())?);
    }
    Ok(fields.unwrap_or_default())
}

fn merged(source: &Source, date: NaiveDate, old: Option<Fields>, new: &Fields) -> Result<Fields> {
    let Some(old) = old.filter(|old| old != new) else { return Ok(new.clone()) };
    let ((old, old_types), (new, new_types)) = (columns::split(&old), columns::split(new));
    let all = merge_columns(&old, &new).map_err(|(field, before)| {
        plan_datafusion_err!(
            "incremental: column {:?} of {} is {} in a file of {date} but {before} in earlier \
             ones; rewrite one of them, or narrow the window",
            field.name(),
            source.name,
            field.data_type()
        )
    })?;
    let is_in_every_file = |name: &str| {
        let has =
            |side: &Fields| side.find(name).is_some_and(|(_, f)| columns::is_in_every_file(f));
        has(&old) && has(&new)
    };
    let mark = |field: &FieldRef| {
        let repeats = [&old, &new].iter().all(|side| {
            side.find(field.name()).is_none_or(|(_, own)| columns::repeats_folder(own))
        });
        Arc::new(columns::marked_as_repeat(
            columns::marked(field, is_in_every_file(field.name())),
            repeats,
        ))
    };
    let all = all.iter().map(mark);
    Ok(all.chain(old_types.into_iter().chain(new_types).unique()).collect())
}
