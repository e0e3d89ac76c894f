//! What is kept of one field's values, and what that tells.

use std::fmt::Debug;

use datafusion::arrow::array::{Array, ArrayRef, LargeBinaryBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use datafusion::common::Result;

/// A partial state, from which each summary takes the parts that it wrote.
pub(super) type Parts<'a, 'b> = &'a mut dyn Iterator<Item = &'b [u8]>;

/// Its findings depend on the multiset of values alone.
pub(super) trait Summary: Debug + Send + Sync {
    /// Skips the rows of `nulls`, which has every NULL but not every row.
    fn add(&mut self, values: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<()>;
    fn write(&mut self, parts: &mut LargeBinaryBuilder);
    fn merge(&mut self, parts: Parts) -> Option<()>;
    /// `count` is that of the values.
    fn findings(&mut self, count: u64) -> Result<Findings>;
    fn size(&self) -> usize;
}

/// `None` is unknown, or has no meaning for the type.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub distinct: u64,
    pub is_exact: bool,
    pub has_repeats: Option<bool>,
    pub min: Option<String>,
    pub max: Option<String>,
    pub mean: Option<f64>,
    pub quartiles: [Option<String>; 3],
    pub most_common: Option<Vec<(String, u64)>>,
    pub histogram: Option<Vec<u64>>,
}

pub(super) fn write_counts(counts: impl IntoIterator<Item = u64>, parts: &mut LargeBinaryBuilder) {
    parts.append_value(Vec::from_iter(counts.into_iter().flat_map(u64::to_le_bytes)));
}

pub(super) fn read_counts<'b>(parts: Parts<'_, 'b>) -> Option<impl Iterator<Item = u64> + use<'b>> {
    Some(parts.next()?.as_chunks().0.iter().map(|count| u64::from_le_bytes(*count)))
}

/// The first of `values` as text.
pub(super) fn text_of(values: &dyn Array) -> Result<String> {
    let options = FormatOptions::new().with_duration_format(DurationFormat::Pretty);
    Ok(ArrayFormatter::try_new(values, &options)?.value(0).try_to_string()?)
}
