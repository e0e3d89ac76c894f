//! Which folder each row belongs in.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::error::Result;

use super::options::Target;
use crate::encode;
use crate::location::Location;
use crate::names::{Format, escaped_name, escaped_value};
use crate::partitions::needs_marking;

/// The longest name that common file systems take.
const MAX_NAME_BYTES: usize = 255;

pub struct Partitioner {
    /// The columns of the files.
    pub stored: SchemaRef,
    /// The partition columns that the files lack.
    pub in_folders: Fields,
    stored_at: Vec<usize>,
    /// Each with its position, its name in a folder's, and the type that it is spelled from.
    keys: Vec<(usize, String, DataType)>,
    /// Whether no type is on record, so that text must not look like anything else.
    marks_text: bool,
    loses_empty_text: bool,
    target: Location,
    converter: RowConverter,
    numbers: HashMap<Box<[u8]>, usize>,
}

fn spelled_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => spelled_type(values),
        Null | Utf8 | LargeUtf8 | Utf8View => Some(Utf8View),
        Boolean | Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_) => {
            Some(data_type.clone())
        }
        _ => data_type.is_numeric().then(|| data_type.clone()),
    }
}

impl Partitioner {
    pub fn new(target: &Target, schema: &SchemaRef) -> Result<Self> {
        let refuse = |problem: String| target.location.error(problem);
        let folder = target.folder.as_ref();
        let is_declared = folder.is_some_and(|folder| folder.declared_ending.is_some());
        let mut keys: Vec<(usize, String, DataType)> = Vec::new();
        for name in folder.iter().flat_map(|folder| &folder.partition_by) {
            let is_once = schema.fields().iter().filter(|field| field.name() == name).count() == 1;
            let index = schema
                .index_of(name)
                .ok()
                .filter(|index| is_once && keys.iter().all(|key| key.0 != *index));
            let Some(index) = index.filter(|_| !name.is_empty()) else {
                let names: Vec<_> =
                    schema.fields().iter().map(|field| format!("{:?}", field.name())).collect();
                return Err(refuse(format!(
                    "PARTITIONED BY must name columns, each once, got {name:?}; the columns are {}",
                    names.join(", ")
                )));
            };
            let data_type = schema.field(index).data_type();
            let spelled = spelled_type(data_type).ok_or_else(|| {
                refuse(format!(
                    "a folder's name can hold text, a number, a boolean, a date or a time, but \
                     {name:?} is {data_type}; CAST it to text, or partition by another column"
                ))
            })?;
            keys.push((
                index,
                if is_declared { name.clone() } else { escaped_name(name) },
                spelled,
            ));
        }
        let keeps_columns = folder.is_some_and(|folder| folder.keeps_columns);
        let dropped = keys.iter().filter(|_| !keeps_columns);
        let stored_at: Vec<_> = (0..schema.fields().len())
            .filter(|at| dropped.clone().all(|key| key.0 != *at))
            .collect();
        if stored_at.is_empty() {
            return Err(refuse(
                "a file needs a column, besides any in PARTITIONED BY; add one".into(),
            ));
        }
        let field = |(index, _, data_type): &(usize, String, DataType)| {
            Field::new(schema.field(*index).name(), data_type.clone(), true)
        };
        Ok(Self {
            stored: Arc::new(schema.project(&stored_at)?),
            in_folders: dropped.map(field).collect(),
            stored_at,
            converter: RowConverter::new(
                keys.iter().map(|key| SortField::new(key.2.clone())).collect(),
            )?,
            keys,
            marks_text: !is_declared && target.encoding.format() != Format::Parquet,
            loses_empty_text: folder.is_some_and(|folder| folder.loses_empty_text),
            target: target.location.clone(),
            numbers: HashMap::new(),
        })
    }

    pub fn is_partitioned(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn stored_columns(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns: Vec<_> =
            self.stored_at.iter().map(|at| Arc::clone(batch.column(*at))).collect();
        for (column, field) in columns.iter().zip(self.stored.fields()) {
            if self.loses_empty_text
                && field.data_type().is_string()
                && cast(column, &DataType::Utf8View)?
                    .as_string_view()
                    .lengths()
                    .zip(0..)
                    .any(|(n, row)| n == 0 && column.is_valid(row))
            {
                return Err(self.target.error(format!(
                    "DataFusion's CSV table reads empty text as NULL, and {:?} has some; write \
                     nullif(..., ''), or COPY to the folder and read it by its path",
                    field.name()
                )));
            }
        }
        let options = RecordBatchOptions::new().with_match_field_names(false);
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.stored), columns, &options)?)
    }

    /// Calls `found` with each row and the number of its partition, and with the folder, such as
    /// `a=1/b=2/`, of a partition that is new. Those are numbered from 0 as they appear.
    pub fn assign(
        &mut self,
        batch: &RecordBatch,
        mut found: impl FnMut(usize, usize, Option<String>),
    ) -> Result<()> {
        let keys = self.keys.iter().map(|(at, _, data_type)| cast(batch.column(*at), data_type));
        let keys: Vec<_> = keys.collect::<Result<_, _>>()?;
        let (rows, mut last) = (self.converter.convert_columns(&keys)?, None);
        for (index, row) in rows.iter().enumerate() {
            let known = last.filter(|(other, _)| *other == row).map(|(_, number)| number);
            let (number, folder) = match known.or_else(|| self.numbers.get(row.data()).copied()) {
                Some(number) => (number, None),
                None => {
                    self.numbers.insert(row.data().into(), self.numbers.len());
                    (self.numbers.len() - 1, Some(self.folder(&keys, index)?))
                }
            };
            found(index, number, folder);
            last = Some((row, number));
        }
        Ok(())
    }

    fn folder(&self, columns: &[ArrayRef], row: usize) -> Result<String> {
        let mut folder = String::new();
        for ((_, name, data_type), column) in self.keys.iter().zip(columns) {
            let mut text = String::new();
            if column.is_valid(row) {
                encode::text(column)?(row, &mut text).map_err(|error| self.target.error(error))?;
            }
            if matches!(data_type, DataType::Timestamp(..)) {
                // As Spark and DuckDB spell it.
                text = text.replacen('T', " ", 1);
            }
            let marks_text = self.marks_text && data_type.is_string() && needs_marking(&text);
            let part = format!(
                "{name}={}",
                escaped_value(column.is_valid(row).then_some(&text), marks_text)
            );
            if part.len() > MAX_NAME_BYTES {
                let start: String = text.chars().take(40).collect();
                return Err(self.target.error(format!(
                    "a folder's name may have {MAX_NAME_BYTES} bytes, but {name}='{start}...' takes \
                     {} when escaped; partition by a shorter value",
                    part.len()
                )));
            }
            folder.extend([&part, "/"]);
        }
        Ok(folder)
    }
}
