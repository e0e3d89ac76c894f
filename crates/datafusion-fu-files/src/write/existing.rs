//! What a folder holds, whether a write may join or replace that, and which files it replaces.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use datafusion::arrow::datatypes::{DataType, Fields, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::parquet::arrow::parquet_to_arrow_schema;

use super::options::{Folder, Mode, Target};
use super::partitioner::Partitioner;
use super::store::{self, Depth, Entry, Store};
use crate::listing::table_formats::TableFormat;
use crate::location::Location;
use crate::names::{Extension, Format, is_stray, partition_of};
use crate::partitions::{declared_types, exact};
use crate::schema::merge_columns;

pub struct Existing {
    /// The data files, by format. Those of the first are taken for the table.
    files: BTreeMap<Format, Vec<Entry>>,
}

fn refuse_table<T>(target: &Target, kind: TableFormat, folder: &Location) -> Result<T> {
    Err(target.location.error(format!(
        "{folder} is {kind}, whose log would no longer match its files; write to a folder of its own"
    )))
}

/// Fails if the target lies within a table that keeps a log of its files.
pub async fn check_outside_tables(target: &Target, folder: &Location) -> Result<()> {
    let above = std::iter::successors(folder.split(), |(parent, _)| parent.split());
    // A table's files lie in its partitions, and Iceberg's in `data` first.
    for (parent, _) in above.take_while(|(_, name)| name.contains('=') || name == "data") {
        let mut names = store::open(&parent).list(Depth::Shallow).await.unwrap_or_default();
        if names.iter().any(|entry| entry.name == "metadata") {
            let inner = store::open(&parent.join("metadata")?).list(Depth::Shallow).await;
            let below = |entry: Entry| Entry { name: format!("metadata/{}", entry.name), ..entry };
            names.extend(inner.unwrap_or_default().into_iter().map(below));
        }
        if let Some(kind) =
            names.iter().find_map(|e| TableFormat::of_entry(&e.name.split('/').collect::<Vec<_>>()))
        {
            return refuse_table(target, kind, &parent);
        }
    }
    Ok(())
}

fn partitions_of(name: &str) -> Vec<(String, Option<String>)> {
    name.rsplit_once('/').unwrap_or_default().0.split('/').filter_map(partition_of).collect()
}

impl Existing {
    /// Fails unless the target's mode allows a write among `entries`.
    pub async fn inspect(
        store: &dyn Store,
        entries: Vec<Entry>,
        target: &Target,
        schema: &SchemaRef,
    ) -> Result<Self> {
        let (mut files, mut unnamed) = (BTreeMap::<_, Vec<_>>::new(), None);
        let declared_ending =
            target.folder.as_ref().and_then(|folder| folder.declared_ending.as_ref());
        for entry in entries {
            let parts: Vec<_> = entry.name.split('/').collect();
            if let Some((at, kind)) =
                (0..parts.len()).find_map(|at| Some((at, TableFormat::of_entry(&parts[at..])?)))
            {
                return refuse_table(target, kind, &target.location.join(&parts[..at].join("/"))?);
            }
            if parts.iter().any(|part| is_stray(part)) {
                continue;
            }
            let (path, own) = (Path::new(&entry.name), target.encoding.format());
            let format = match (Extension::of(path).format, declared_ending) {
                (_, Some(ending)) if !entry.name.ends_with(ending) => None,
                (Some(format), Some(_)) if format != own => None,
                (None, _) if entry.size == 0 => None,
                (None, Some(_)) if own != Format::Parquet => Some(own),
                // Hive and Trino write data without an extension.
                (None, _) if path.extension().is_none() || declared_ending.is_some() => {
                    let footer =
                        store.footer(&entry).await.map_err(|cause| target.location.error(cause))?;
                    footer.map(|_| Format::Parquet)
                }
                (format, _) => format,
            };
            match format {
                Some(format) => files.entry(format).or_default().push(entry),
                None => unnamed = unnamed.or((entry.size > 0).then_some(entry.name)),
            }
        }
        // A path's reader goes by content only while no name tells a format.
        let adds = target.folder.as_ref().is_some_and(|folder| folder.mode != Mode::Overwrite);
        if let Some(name) =
            unnamed.filter(|_| adds && files.is_empty() && declared_ending.is_none())
        {
            return Err(target.location.error(format!(
                "the folder holds data whose names tell no format, such as {name}, and new files would \
                 hide it; give those files an extension, move them away, or use mode 'overwrite'"
            )));
        }
        let existing = Self { files };
        if let (Some(folder), Some((format, files))) =
            (&target.folder, existing.files.first_key_value())
        {
            existing.check(target, folder, *format, files)?;
            if *format == Format::Parquet && folder.mode != Mode::Overwrite {
                for file in files {
                    // Only a new column or type could clash with a file other than the first.
                    if !check_columns(store, file, target, schema).await? {
                        break;
                    }
                }
            }
        }
        Ok(existing)
    }

    fn check(
        &self,
        target: &Target,
        folder: &Folder,
        format: Format,
        files: &[Entry],
    ) -> Result<()> {
        let (new, example) = (target.encoding.format(), &files[0].name);
        let refuse = |problem: String| Err(target.location.error(problem));
        match folder.mode {
            Mode::Create => refuse(format!(
                "the folder holds data already, such as {example}; say what to do with it: OPTIONS \
                 (mode 'overwrite') replaces it, (mode 'overwrite_partitions') replaces the \
                 partitions that are written, and (mode 'append') adds to it"
            )),
            Mode::Overwrite => match self.files.range(..new).nth(1) {
                Some((other, files)) => refuse(format!(
                    "beside its {format} files it holds {other} ones, such as {}, which cannot \
                     be read with the new ones; move them away",
                    files[0].name
                )),
                None => Ok(()),
            },
            _ if format != new => refuse(format!(
                "it holds {format} files, such as {example}, and {new} ones cannot be read with \
                 them; write {format}, or replace them with mode 'overwrite'"
            )),
            _ => {
                let columns =
                    |file: &Entry| partitions_of(&file.name).into_iter().map(|(name, _)| name);
                let differs =
                    |file: &&Entry| !columns(file).eq(folder.partition_by.iter().cloned());
                let Some(other) = files.iter().find(differs) else { return Ok(()) };
                refuse(format!(
                    "it is partitioned by ({}), as {} shows, and this write by ({}); use the same \
                     PARTITIONED BY, or replace it all with mode 'overwrite'",
                    columns(other).collect::<Vec<_>>().join(", "),
                    other.name,
                    folder.partition_by.join(", ")
                ))
            }
        }
    }

    /// The files that go when `added` come. `before` is what was there when the write began.
    pub fn replaced_by(
        &self,
        added: &[String],
        before: &Self,
        target: &Target,
        schema: &SchemaRef,
    ) -> Result<Vec<String>> {
        let (now, then) =
            (self.replaced(added, target, schema), before.replaced(added, target, schema));
        if let Some(linked) = now.iter().find(|file| file.is_linked) {
            return Err(target.location.error(format!(
                "{} lies behind a link to another folder, and is not this write's to remove; \
                 remove the link, or write to where it leads",
                linked.name
            )));
        }
        let names = |files: Vec<&Entry>| {
            files.into_iter().map(|file| file.name.clone()).collect::<BTreeSet<_>>()
        };
        let (now, then) = (names(now), names(then));
        match now.symmetric_difference(&then).next() {
            // The rows may have been computed from the old files.
            Some(name) => Err(target.location.error(format!(
                "another writer has added or removed {name} since this write began, and its work \
                 would be lost; run this write again"
            ))),
            None => Ok(now.into_iter().collect()),
        }
    }

    fn replaced(&self, added: &[String], target: &Target, schema: &SchemaRef) -> Vec<&Entry> {
        let Some(folder) = &target.folder else { return Vec::new() };
        let own = self.files.get(&target.encoding.format()).into_iter().flatten();
        match folder.mode {
            Mode::Create | Mode::Append => Vec::new(),
            Mode::Overwrite => {
                let read = self
                    .files
                    .first_key_value()
                    .filter(|(format, _)| **format != target.encoding.format());
                own.chain(read.into_iter().flat_map(|(_, files)| files)).collect()
            }
            Mode::OverwritePartitions => {
                // Other writers spell the same value in other ways.
                let values = |name: &str| -> Vec<_> {
                    let typed = |(column, text): (String, Option<String>)| {
                        let data_type = schema
                            .field_with_name(&column)
                            .map_or(&DataType::Utf8, |f| f.data_type());
                        exact(text.as_deref(), data_type).unwrap_or(ScalarValue::Utf8(text))
                    };
                    partitions_of(name).into_iter().map(typed).collect()
                };
                let written: HashSet<_> = added.iter().map(|name| values(name)).collect();
                own.filter(|file| written.contains(&values(&file.name))).collect()
            }
        }
    }
}

/// A file whose columns clash with the others' would make the whole folder unreadable. Says
/// whether the new columns add anything to those of `file`.
async fn check_columns(
    store: &dyn Store,
    file: &Entry,
    target: &Target,
    schema: &SchemaRef,
) -> Result<bool> {
    let footer = store.footer(file).await.map_err(|cause| target.location.error(cause))?;
    let Some(footer) = footer else { return Ok(true) };
    let footer = footer.file_metadata();
    let old = parquet_to_arrow_schema(footer.schema_descr(), footer.key_value_metadata())?;
    let new = Partitioner::new(target, schema)?;
    let in_folders = declared_types(footer.key_value_metadata());
    let adds = |all: Fields| {
        all.len() > old.fields().len()
            || all.iter().zip(old.fields()).any(|(a, b)| a.data_type() != b.data_type())
    };
    let all = merge_columns(&in_folders, &new.in_folders)
        .and_then(|_| merge_columns(old.fields(), new.stored.fields()));
    all.map(adds).map_err(|(field, before)| {
        target.location.error(format!(
            "column \"{}\" is {} here but {before} in {}, so the two could not be read together; \
             CAST it, or replace the folder with mode 'overwrite'",
            field.name(),
            field.data_type(),
            file.name
        ))
    })
}
