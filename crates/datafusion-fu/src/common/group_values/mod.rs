//! Numbers keys 0, 1, 2, ..., as DataFusion GROUP BY tells them apart.

pub mod interner;
mod numbering;
mod packed;
mod view_memo;
mod words;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::kernels::{is_word, warm_text};
pub(crate) use numbering::Numbering;
use packed::PackedKeys;
use view_memo::ViewMemo;
use words::WordKeys;

/// The rows whose text is pulled into the cache at a time.
const WARM_ROWS: usize = 2048;

pub(crate) struct GroupIndexer(Kind, SchemaRef);

enum Kind {
    Words(WordKeys),
    Other(Box<dyn GroupValues>, Option<ViewMemo>),
}

impl GroupIndexer {
    pub fn new(keys: &SchemaRef) -> Result<Self> {
        Ok(Self(
            match keys.fields().as_ref() {
                [key] if is_word(key.data_type()) => Kind::Words(WordKeys::new(key.data_type())),
                _ => match PackedKeys::new(keys) {
                    Some(packed) => Kind::Other(Box::new(packed), None),
                    None => {
                        Kind::Other(new_group_values(Arc::clone(keys), &GroupOrdering::None)?, None)
                    }
                },
            },
            Arc::clone(keys),
        ))
    }

    /// For batches as they come from a scan, where text often arrives as the same few views.
    pub fn for_scanned(keys: &SchemaRef) -> Result<Self> {
        let mut indexer = Self::new(keys)?;
        if let (Kind::Other(_, memo), [key]) = (&mut indexer.0, keys.fields().as_ref())
            && key.data_type() == &DataType::Utf8View
        {
            *memo = Some(ViewMemo::default());
        }
        Ok(indexer)
    }

    /// For keys of the same types as `keys`, with room for `expected` of them.
    pub fn like(keys: &[ArrayRef], expected: usize) -> Result<Self> {
        let fields = keys.iter().map(|key| Field::new("", key.data_type().clone(), true));
        let mut indexer = Self::new(&Schema::new(fields.collect::<Vec<_>>()).into())?;
        if let Kind::Words(words) = &mut indexer.0 {
            words.interner.reserve(expected);
        }
        Ok(indexer)
    }

    /// Each row's number, and how many numbers there are.
    pub fn number(keys: &[ArrayRef]) -> Result<(Vec<usize>, usize)> {
        let mut indexer = Self::like(keys, 0)?;
        let mut groups = Vec::new();
        indexer.assign(keys, &mut groups)?;
        Ok((groups, indexer.group_count()))
    }

    /// Sets `groups` to each row's number.
    pub fn assign(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        groups.clear();
        match &mut self.0 {
            Kind::Words(words) => words.assign(&keys[0], groups),
            Kind::Other(other, Some(memo)) => memo.assign(&keys[0], other.as_mut(), groups)?,
            Kind::Other(other, None) => {
                let (rows, mut more) = (keys[0].len(), Vec::new());
                for start in (0..rows).step_by(WARM_ROWS) {
                    let slice = |key: &ArrayRef| key.slice(start, WARM_ROWS.min(rows - start));
                    let keys: Vec<_> = keys.iter().map(slice).collect();
                    keys.iter().for_each(|key| warm_text(key));
                    other.intern(&keys, &mut more)?;
                    groups.append(&mut more);
                }
            }
        }
        Ok(())
    }

    pub fn group_count(&self) -> usize {
        match &self.0 {
            Kind::Words(words) => words.len(),
            Kind::Other(other, _) => other.len(),
        }
    }

    pub fn size(&self) -> usize {
        match &self.0 {
            Kind::Words(words) => words.size(),
            Kind::Other(other, memo) => other.size() + memo.as_ref().map_or(0, ViewMemo::size),
        }
    }

    /// The keys, in order of their numbers.
    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        match self.0 {
            Kind::Words(words) => Ok(vec![words.into_keys()?]),
            // DataFusion panics if it is asked for no keys in its row format.
            Kind::Other(other, _) if other.is_empty() => {
                Ok(RecordBatch::new_empty(self.1).columns().to_vec())
            }
            Kind::Other(mut other, _) => other.emit(EmitTo::All),
        }
    }
}
