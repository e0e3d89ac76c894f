//! The rows of a diff's tables as bytes, which are equal only if the rows are the same.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray};
use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use itertools::Itertools;

use super::comparison::Comparison;
use crate::common::canonical::needs_normalizing;
use crate::common::kernels::{Extent, Packing, RowFormat};

/// A packed row is the keys in their common form, then each column that those do not repeat.
#[derive(Debug)]
pub(super) struct Packer {
    comparison: Arc<Comparison>,
    format: RowFormat,
    key_count: usize,
    key: Extent,
    row: Extent,
    /// For each column of the tables, its place in a packed row.
    places: Vec<usize>,
}

impl Packer {
    /// `None` unless the tables have the same flat columns, and all are compared.
    pub fn new(comparison: &Arc<Comparison>) -> Option<Self> {
        let ([old, new], keys) = (&comparison.sides, comparison.key_members());
        if old != new || old.len() != keys.len() + comparison.values.members().len() {
            return None;
        }
        let mut types = keys.iter().map(|(_, key)| key.data_type()).collect_vec();
        let mut places = Vec::new();
        for field in old {
            let own = field.data_type();
            let key = keys.iter().position(|(name, _)| name == field.name());
            let is_kept = |key: &usize| types[*key] == *own && !keys[*key].1.is_folded();
            let key = key.filter(|key| is_kept(key) && !needs_normalizing(own));
            places.push(key.unwrap_or_else(|| {
                types.push(own.clone());
                types.len() - 1
            }));
        }
        let (format, comparison) =
            (RowFormat::new(types)?.trimming(keys.len()), Arc::clone(comparison));
        let (key, row) = (format.extent(keys.len()), format.extent(format.width()));
        Some(Self { key_count: keys.len(), key, row, comparison, format, places })
    }

    pub fn pack(&self, rows: &StructArray) -> Result<Packing<'_>> {
        let mut columns = self.comparison.key_columns(rows)?;
        let others = rows.columns().iter().zip(&self.places);
        columns.extend(
            others.filter(|(_, place)| **place >= self.key_count).map(|(own, _)| own.clone()),
        );
        self.format.pack(&columns)
    }

    pub fn unpack(&self, rows: Vec<&[u8]>) -> Result<StructArray> {
        let (columns, fields): (_, &Fields) =
            (self.format.unpack(rows)?, &self.comparison.sides[0]);
        let columns: Vec<ArrayRef> =
            self.places.iter().map(|place| columns[*place].clone()).collect();
        Ok(StructArray::try_new(fields.clone(), columns, None)?)
    }

    /// The rows that were packed into `chunk`.
    pub fn rows_in<'a>(&self, mut chunk: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let length = (!chunk.is_empty()).then(|| self.row.length(chunk))?;
            chunk.split_off(..length)
        })
    }

    #[inline(always)]
    pub fn key_of<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        &row[..self.key.length(row)]
    }
}
