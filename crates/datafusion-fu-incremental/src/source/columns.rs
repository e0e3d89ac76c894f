//! A source's columns: those in its files, then those from its folders' names.

use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::datasource::table_schema::{TableSchema, TableSchemaBuilder};
use datafusion_fu_files::partition_values;
use itertools::Itertools;

use super::{DayFile, Source};

/// The date's column where no one folder names it, and the second choice.
pub(crate) const DAY: &str = "day";
pub(crate) const DATE: &str = "date";
const IN_FOLDERS: &str = "fu.in_folders";
const NOT_IN_EVERY_FILE: &str = "fu.not_in_every_file";
const REPEATS_FOLDER: &str = "fu.repeats_folder";

/// Whether each file that stores the column has only its day folder's value in it.
pub(super) fn repeats_folder(field: &Field) -> bool {
    field.metadata().contains_key(REPEATS_FOLDER)
}

pub(super) fn marked_as_repeat(mut field: Field, repeats_folder: bool) -> Field {
    field.metadata_mut().extend(repeats_folder.then(|| (REPEATS_FOLDER.to_owned(), String::new())));
    field
}

pub(super) fn is_in_every_file(field: &Field) -> bool {
    !field.metadata().contains_key(NOT_IN_EVERY_FILE)
}

/// The type that a footer gives a column in its file's folders.
pub(super) fn in_folders(field: &FieldRef) -> FieldRef {
    Field::clone(field).with_metadata([(IN_FOLDERS.to_owned(), String::new())].into()).into()
}

/// The stored columns, and those that are [`in_folders`].
pub(super) fn split(known: &Fields) -> (Fields, Vec<FieldRef>) {
    let (in_folders, stored): (_, Vec<_>) =
        known.iter().cloned().partition(|field| field.metadata().contains_key(IN_FOLDERS));
    (stored.into(), in_folders)
}

pub(crate) fn marked(field: &Field, is_in_every_file: bool) -> Field {
    let mark = (!is_in_every_file).then(|| (NOT_IN_EVERY_FILE.to_owned(), String::new()));
    field.clone().with_metadata(mark.into_iter().collect())
}

/// The columns of `files`, and the one that holds their date, if any. `known` are stored or
/// declared. As in `dfu`, a column that every file stores is read from there.
pub(super) fn of(
    source: &Source,
    known: &Fields,
    files: &[&DayFile],
) -> Result<(TableSchema, Option<String>)> {
    let (known, in_folders) = split(known);
    let named_day =
        files.iter().map(|file| &file.day_column).all_equal_value().ok().cloned().flatten();
    let names =
        files.iter().flat_map(|file| &file.partitions).map(|folder| &folder.column).unique();
    let mut partitions = Vec::new();
    for name in names {
        let has_folder = |file: &&&DayFile| file.partitions.iter().any(|own| own.column == *name);
        let data_type = match (known.find(name), files.iter().find(|file| !has_folder(file))) {
            (None, _) => type_of(source, name, &in_folders),
            // The folder shows that a day has one value, so it stands in for a stored copy.
            (Some((_, field)), _) if is_in_every_file(field) && !repeats_folder(field) => continue,
            (Some((_, field)), None) => field.data_type().clone(),
            (Some(_), Some(file)) => {
                return plan_err!(
                    "incremental: column {name:?} of {} is in some files and in the folder names \
                     of others, but not of {}; give the window's days one layout",
                    source.name,
                    file.object.location
                );
            }
        };
        partitions.push(Field::new(name, data_type, true));
    }
    let is_partition = |name: &str| partitions.iter().any(|field| field.name() == name);
    let free =
        [DAY, DATE].into_iter().find(|name| known.find(name).is_none() && !is_partition(name));
    let day_column = named_day.filter(|name| is_partition(name)).or_else(|| {
        partitions.push(Field::new(free?, DataType::Date32, true));
        free.map(str::to_owned)
    });
    // Always nullable, so that the state's types do not change with the days in the window.
    let stored = (known.iter())
        .filter(|field| partitions.iter().all(|other| other.name() != field.name()))
        .map(|field| match source.text {
            // Its metadata says why it may not be ordered.
            Some(_) => Field::clone(field).with_nullable(true),
            None => Field::new(field.name(), field.data_type().clone(), true),
        });
    let stored = Arc::new(Schema::new(stored.collect::<Fields>()));
    let partitions: Vec<_> = partitions.into_iter().map(Arc::new).collect();
    let schema = TableSchemaBuilder::from(&stored).with_table_partition_cols(partitions).build();
    Ok((schema, day_column))
}

/// By all days, so that it holds while the window slides.
fn type_of(source: &Source, name: &str, in_folders: &[FieldRef]) -> DataType {
    let folders = source.days.values().flatten().flat_map(|file| &file.partitions);
    let folders = folders.filter(|folder| folder.column == name).dedup().map(Some).collect_vec();
    let declared =
        in_folders.iter().filter(|field| field.name() == name).map(|field| field.data_type());
    partition_values(&folders, declared).swap_remove(0).data_type()
}

/// The values of the columns that come from the folders of `file`.
pub(super) fn values(
    schema: &TableSchema,
    day_column: Option<&String>,
    date: NaiveDate,
    file: &DayFile,
) -> Result<Vec<ScalarValue>> {
    let value = |field: &Arc<Field>| {
        let text = match file.partitions.iter().find(|folder| folder.column == *field.name()) {
            Some(folder) => folder.value.clone(),
            None => (day_column == Some(field.name())).then(|| date.to_string()),
        };
        ScalarValue::Utf8(text).cast_to(field.data_type()).map_err(|_| {
            plan_datafusion_err!(
                "incremental: column {:?} is {}, which the folder of {} does not hold; rename it",
                field.name(),
                field.data_type(),
                file.object.location
            )
        })
    };
    schema.table_partition_cols().iter().map(value).collect()
}
