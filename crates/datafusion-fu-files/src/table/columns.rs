//! A table's columns: those of its files and folders, as the user's options change them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::table_schema::{TableSchema, TableSchemaBuilder};

use crate::error::{Warnings, file_error};
use crate::listing::Listed;
use crate::options::{Declared, Request, find_in_any_case};
use crate::partitions::{self, Partitions};

/// What the files themselves hold.
pub struct Found<'a> {
    pub stored: Fields,
    pub is_in_every_file: &'a dyn Fn(&str) -> bool,
    /// The types that files name for the columns in their folders.
    pub partition_types: &'a [&'a Fields],
}

/// The columns, and for each file the values of those that it does not store.
pub fn of(
    request: &Request,
    files: &[Listed],
    found: Found,
    warnings: &Warnings,
) -> Result<(TableSchema, Vec<Vec<ScalarValue>>)> {
    let (stored, Partitions { fields, mut values }) = match &request.declared {
        Some(declared) => {
            check_declared(request, declared, files, &found.stored)?;
            (declared.stored.clone(), typed_partitions(declared.partitions.clone(), files)?)
        }
        None => inferred(request, files, found, warnings)?,
    };
    let mut partitions = fields.to_vec();
    if let Some(name) = &request.filename {
        if stored.find(name).or(fields.find(name)).is_some() {
            let problem = format!(
                "it has a column \"{name}\" already; choose another name, as in filename => 'source'"
            );
            return Err(file_error(request.name(), problem));
        }
        partitions.push(Arc::new(Field::new(name, DataType::Utf8View, true)));
        for (row, file) in values.iter_mut().zip(files) {
            row.push(ScalarValue::Utf8View(Some(file.path.display().to_string())));
        }
    }
    let schema = TableSchemaBuilder::from(&Arc::new(Schema::new(stored)))
        .with_table_partition_cols(partitions);
    Ok((schema.build(), values))
}

fn inferred(
    request: &Request,
    files: &[Listed],
    found: Found,
    warnings: &Warnings,
) -> Result<(Fields, Partitions)> {
    let mut partitions =
        partitions::from_paths(files, found.is_in_every_file, found.partition_types, warnings);
    let stored = found.stored.iter().filter(|field| partitions.fields.find(field.name()).is_none());
    let mut all: Vec<FieldRef> = stored.chain(&partitions.fields).cloned().collect();
    if request.all_text {
        all = all.iter().map(|field| as_text(field)).collect();
    }
    for (name, wanted) in &request.types {
        let names = all.iter().map(|field| field.name().as_str());
        let Some(position) = find_in_any_case(names.clone(), name) else {
            let names = names.collect::<Vec<_>>().join(", ");
            return Err(file_error(
                request.name(),
                format!("types names \"{name}\", but the columns are {names}"),
            ));
        };
        // Nanoseconds end in 2262, so `TIMESTAMP` gets them only where the values have them.
        let wanted = match (wanted, all[position].data_type()) {
            (
                DataType::Timestamp(TimeUnit::Nanosecond, _),
                DataType::Timestamp(TimeUnit::Nanosecond, _),
            ) => wanted.clone(),
            (DataType::Timestamp(TimeUnit::Nanosecond, zone), _) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => wanted.clone(),
        };
        all[position] = Arc::new(Field::new(all[position].name(), wanted, true));
    }
    let in_folders = Fields::from(all.split_off(all.len() - partitions.fields.len()));
    if in_folders != partitions.fields {
        partitions = typed_partitions(in_folders, files)?;
    }
    Ok((all.into(), partitions))
}

fn as_text(field: &Field) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| as_text(field)).collect())
        }
        DataType::List(item) => DataType::List(as_text(item)),
        _ => DataType::Utf8View,
    };
    Arc::new(Field::new(field.name(), data_type, true))
}

fn typed_partitions(fields: Fields, files: &[Listed]) -> Result<Partitions> {
    let row = |file| fields.iter().map(|field| partitions::value_as(field, file)).collect();
    Ok(Partitions { values: files.iter().map(row).collect::<Result<_>>()?, fields })
}

/// A declared column that no file has is NULL, unless its values are plainly somewhere else.
fn check_declared(
    request: &Request,
    declared: &Declared,
    files: &[Listed],
    stored: &Fields,
) -> Result<()> {
    let folders: Vec<_> = files.iter().map(partitions::folders).collect();
    let is_in = |folders: &[partitions::PartitionFolder], name: &str| {
        folders.iter().any(|folder| folder.column.eq_ignore_ascii_case(name))
    };
    for name in
        declared.stored.iter().map(|field| field.name()).filter(|name| stored.find(name).is_none())
    {
        let problem = match find_in_any_case(stored.iter().map(|field| field.name().as_str()), name)
        {
            Some(other) => format!(
                "the files spell the column \"{name}\" as \"{}\"; declare it so, in double quotes",
                stored[other].name()
            ),
            None if folders.iter().any(|own| is_in(own, name)) => {
                format!(
                    "the column \"{name}\" is in the names of folders; add it to PARTITIONED BY"
                )
            }
            None => continue,
        };
        return Err(file_error(request.name(), problem));
    }
    for name in declared.partitions.iter().map(|field| field.name()).filter(|_| declared.is_written)
    {
        if let Some(outside) = folders.iter().position(|own| !is_in(own, name)) {
            let problem = format!(
                "it is in no {name}=... folder, as PARTITIONED BY says; move it, or declare the table otherwise"
            );
            return Err(file_error(&files[outside].path, problem));
        }
    }
    Ok(())
}
