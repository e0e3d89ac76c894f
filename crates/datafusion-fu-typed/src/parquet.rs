//! Parquet files as a table that has only the fields of a Rust type.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::table_schema::TableSchemaBuilder;
use datafusion::execution::SessionState;
use datafusion_fu_files::{
    Location, ParquetFile, PartitionFolder, Snapshot, merge_columns, parquet_files,
};
use indexmap::IndexMap;

use crate::bind::{Fit, Mismatch, misfit};
use crate::shape::{Scalar, Shape};

type File = (Arc<ParquetFile>, Vec<PartitionFolder>);

/// The table, and whether it [hides NULLs](Fit::hides_nulls).
pub async fn open(
    state: SessionState,
    given: &str,
    shape: &'static Shape,
) -> Result<(Snapshot, bool)> {
    // As in DataFusion's own readers, a URL may have escapes.
    let path = match given.contains("://") && given.contains('%') {
        true => Location::of_url(state.runtime_env(), &ListingTableUrl::parse(given)?)?.to_string(),
        false => given.to_owned(),
    };
    let files = parquet_files(state, &path).await?;
    let (mut stored, mut partitions) = (Vec::new(), Vec::new());
    for (name, shape) in shape.columns() {
        match shape.scalar().filter(|_| is_partition(name, &files)) {
            Some(scalar) => {
                partitions.push((Arc::new(Field::new(name, partition_type(scalar), true)), shape))
            }
            None => stored.push((name, shape)),
        }
    }
    let (mut mismatches, mut schemas, mut pieces) = (Mismatches::default(), Vec::new(), Vec::new());
    let mut hides_nulls = false;
    for file in &files {
        let mut fit = Fit::default();
        schemas.push(fit.members(&stored, file.0.schema.fields(), ""));
        let values =
            partitions.iter().map(|(field, shape)| partition_value(file, field, shape, &mut fit));
        pieces.push((file.0.as_ref(), values.collect()));
        hides_nulls |= fit.hides_nulls;
        fit.mismatches.into_iter().for_each(|mismatch| mismatches.add(mismatch, file));
    }
    let lines = mismatches.lines(files.len());
    if !lines.is_empty() {
        return Err(misfit("read_typed", given, shape, &lines));
    }
    let merge = |all: Fields, (fields, file): (&Fields, &File)| {
        merge_columns(&all, fields).map_err(|(field, before)| {
            plan_datafusion_err!(
                "read_typed: {} is {} in {}, but {before} in earlier files; read them apart",
                field.name(),
                field.data_type(),
                file.0.path.display()
            )
        })
    };
    let fields = schemas.iter().zip(&files).try_fold(Fields::empty(), merge)?;
    let partitions: Vec<FieldRef> = partitions.into_iter().map(|(field, _)| field).collect();
    let schema = TableSchemaBuilder::from(&Arc::new(Schema::new(fields)))
        .with_table_partition_cols(partitions);
    Ok((Snapshot::of_parquet(schema.build(), pieces), hides_nulls))
}

fn is_partition(name: &str, files: &[File]) -> bool {
    let is_stored = files.iter().all(|file| file.0.schema.fields().find(name).is_some());
    !is_stored && files.iter().all(|file| file.1.iter().any(|folder| folder.column == name))
}

fn partition_type(scalar: Scalar) -> DataType {
    scalar.data_type().unwrap_or_else(|| match scalar {
        Scalar::Timestamp { zoned } => {
            DataType::Timestamp(TimeUnit::Microsecond, zoned.then(|| "+00:00".into()))
        }
        _ => DataType::Utf8View,
    })
}

fn partition_value(file: &File, field: &Field, shape: &Shape, fit: &mut Fit) -> ScalarValue {
    let folder = file.1.iter().rfind(|folder| folder.column == *field.name());
    let text = folder.and_then(|folder| folder.value.as_deref());
    ScalarValue::from(text).cast_to(field.data_type()).unwrap_or_else(|_| {
        let (name, text) = (field.name(), text.unwrap_or_default());
        fit.refuse(
            format!("{name}: expected {shape}, found the folder {name}={text}"),
            "read it as a String",
        );
        ScalarValue::Null
    })
}

/// Each mismatch once, with the first file and the number of files that have it.
#[derive(Default)]
struct Mismatches<'a>(IndexMap<String, (Mismatch, &'a File, usize)>);

impl<'a> Mismatches<'a> {
    fn add(&mut self, mismatch: Mismatch, file: &'a File) {
        self.0.entry(mismatch.problem.clone()).or_insert((mismatch, file, 0)).2 += 1;
    }

    fn lines(self, files: usize) -> Vec<String> {
        let line = |(mismatch, first, count): (Mismatch, &File, usize)| {
            let (text, first) = (mismatch.to_string(), first.0.path.display());
            match count {
                _ if count == files => Some(text),
                _ if mismatch.is_absent_option => None,
                _ => Some(format!("{text} (in {count} of {files} files, such as {first})")),
            }
        };
        self.0.into_values().filter_map(line).collect()
    }
}
