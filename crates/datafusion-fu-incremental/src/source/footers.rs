//! The columns of Parquet files.

use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::datatypes::{Field, FieldRef, Fields};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion_fu_files::{ParquetFile, merge_columns};
use itertools::Itertools;

use super::layout::DayFile;
use super::{Source, columns, counting};
use crate::report::Meter;

/// Every column of `days`, matched by name and widened where types differ.
pub(super) fn of_days<'a>(
    source: &Source,
    mut days: impl Iterator<Item = (NaiveDate, &'a Fields)>,
) -> Result<Fields> {
    let all = days.try_fold(None, |all, (date, own)| merged(source, date, all, own).map(Some));
    Ok(all?.unwrap_or_default())
}

pub(super) async fn read(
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
