//! Takes rows apart into columns and nested fields, and gives each its summary.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, i256};
use datafusion::common::Result;

use super::bytes::Bytes;
use super::numbers::Numbers;
use super::rows::Row;
use super::summary::{Parts, Summary, read_counts, write_counts};
use crate::common::kernels::{Lists, unpacked};
use crate::common::quantiles::column::for_value_type;
use crate::common::quantiles::key::{Floats, Integers};
use crate::common::types::{decoded, item_of, sql_name};
use crate::common::units::nanos_per_tick;

const DEFAULT_CAP: usize = 10_000;
/// Past this many fields the default cap is a tenth, so that wide tables take little memory.
const MANY_FIELDS: usize = 200;

/// Every field at any depth, each before those inside it.
#[derive(Debug)]
pub(super) struct Fields(Vec<Field>);

#[derive(Debug)]
struct Field {
    path: String,
    data_type: DataType,
    rows: u64,
    nulls: u64,
    summary: Box<dyn Summary>,
}

impl Fields {
    pub fn new(row: &DataType, cap: Option<usize>) -> Self {
        let mut found = Vec::new();
        list_inside("", row, &mut found);
        let cap = cap.unwrap_or(DEFAULT_CAP / if found.len() > MANY_FIELDS { 10 } else { 1 });
        let field = |(path, data_type): (String, DataType)| {
            let summary = match decoded(&data_type) {
                plain if plain.is_numeric() || nanos_per_tick(plain).is_some() => {
                    for_value_type!(Numbers, plain, (plain.clone(), cap))
                }
                plain => Box::new(Bytes::new(plain.clone(), cap)),
            };
            Field { path, data_type, rows: 0, nulls: 0, summary }
        };
        Self(found.into_iter().map(field).collect())
    }

    pub fn add(&mut self, rows: &ArrayRef) -> Result<()> {
        let mut fields = self.0.iter_mut();
        visit_inside(rows, rows.logical_nulls().as_ref(), &mut |values, nulls| {
            let Some(field) = fields.next() else { return Ok(()) };
            let null_count = nulls.map_or(0, NullBuffer::null_count);
            field.rows += values.len() as u64;
            field.nulls += null_count as u64;
            match null_count {
                all if all == values.len() => Ok(()),
                0 => field.summary.add(values, None),
                _ => field.summary.add(values, nulls),
            }
        })
    }

    pub fn write(&mut self, parts: &mut LargeBinaryBuilder) {
        for field in &mut self.0 {
            write_counts([field.rows, field.nulls], parts);
            field.summary.write(parts);
        }
    }

    pub fn merge(&mut self, parts: Parts) -> Option<()> {
        self.0.iter_mut().try_for_each(|field| {
            let mut counts = read_counts(parts)?;
            field.rows += counts.next()?;
            field.nulls += counts.next()?;
            field.summary.merge(parts)
        })
    }

    pub fn rows(&mut self) -> impl Iterator<Item = Result<Row>> {
        self.0.iter_mut().map(|field| {
            Ok(Row {
                name: field.path.clone(),
                type_name: sql_name(&field.data_type),
                rows: field.rows,
                nulls: field.nulls,
                values: field.summary.findings(field.rows - field.nulls)?,
            })
        })
    }

    pub fn size(&self) -> usize {
        let size = |field: &Field| size_of::<Field>() + field.path.len() + field.summary.size();
        self.0.iter().map(size).sum()
    }
}

/// Appends the path and type of each field inside the one at `path`, in the order of [`visit_inside`].
#[recursive::recursive]
fn list_inside(path: &str, data_type: &DataType, found: &mut Vec<(String, DataType)>) {
    let inside = match decoded(data_type) {
        DataType::Struct(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.iter().map(|f| (format!("{path}{dot}{}", f.name()), f.data_type())).collect()
        }
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else { return };
            let parts = ["key", "value"].into_iter().zip(pair);
            parts.map(|(name, f)| (format!("{path}[].{name}"), f.data_type())).collect()
        }
        other => Vec::from_iter(item_of(other).map(|item| (format!("{path}[]"), item))),
    };
    for (path, data_type) in inside {
        found.push((path.clone(), data_type.clone()));
        list_inside(&path, data_type, found);
    }
}

type Visit<'a> = &'a mut dyn FnMut(&ArrayRef, Option<&NullBuffer>) -> Result<()>;

/// Shows `visit` the values of each field inside `array`, and which are NULL or under a NULL.
#[recursive::recursive]
fn visit_inside(array: &ArrayRef, nulls: Option<&NullBuffer>, visit: Visit) -> Result<()> {
    let (inside, inherited) = match decoded(array.data_type()) {
        DataType::Struct(_) => (unpacked(array)?.as_struct().columns().to_vec(), nulls),
        DataType::Map(..) => {
            let maps = unpacked(array)?;
            let maps = maps.as_map();
            let entries = Lists::new(maps.offsets(), maps.entries(), nulls.cloned())?.items;
            (entries.as_struct().columns().to_vec(), None)
        }
        list if item_of(list).is_some() => (vec![Lists::of(array)?.with_nulls(nulls)?.items], None),
        _ => return Ok(()),
    };
    inside.iter().try_for_each(|values| {
        let nulls = NullBuffer::union(inherited, values.logical_nulls().as_ref());
        visit(values, nulls.as_ref())?;
        visit_inside(values, nulls.as_ref(), visit)
    })
}
