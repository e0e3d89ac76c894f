//! The summary of whatever is no number: each value is a byte string, known by a 128-bit hash.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, LargeBinaryBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use foldhash::HashMap;
use itertools::{Either, Itertools};
use xxhash_rust::xxh3::xxh3_128;

use super::counts::Counts;
use super::summary::{Findings, Parts, Summary, text_of};
use crate::common::kernels::unpacked;
use crate::common::key_encoding::encoder;
use crate::common::types::decoded;

/// The most bytes that are shown of a value. A prefix has one more, to tell that it was cut.
const SHOWN: usize = 200;

#[derive(Debug)]
pub(super) struct Bytes {
    data_type: DataType,
    counts: Counts<i128>,
    /// Of the least and the greatest value. Cutting values keeps their order.
    ends: Option<[Vec<u8>; 2]>,
    /// Of each value, while all are counted.
    prefixes: HashMap<i128, Box<[u8]>>,
    prefix_bytes: usize,
}

impl Bytes {
    pub fn new(data_type: DataType, cap: usize) -> Self {
        let (counts, prefixes) = (Counts::new(cap), HashMap::default());
        Self { data_type, counts, ends: None, prefixes, prefix_bytes: 0 }
    }

    #[inline(always)]
    fn add_value(&mut self, value: &[u8], count: u64) {
        let hash = xxh3_128(value).cast_signed();
        if !self.counts.add(hash, count) {
            let prefix = &value[..value.len().min(SHOWN + 1)];
            self.widen_ends(prefix);
            self.remember(hash, prefix);
        }
    }

    #[inline]
    fn widen_ends(&mut self, prefix: &[u8]) {
        match &mut self.ends {
            None => self.ends = Some([prefix.to_vec(), prefix.to_vec()]),
            Some([_, max]) if prefix > max.as_slice() => prefix.clone_into(max),
            Some([min, _]) if prefix < min.as_slice() => prefix.clone_into(min),
            Some(_) => {}
        }
    }

    #[inline]
    fn remember(&mut self, hash: i128, prefix: &[u8]) {
        if self.counts.is_complete() {
            self.prefixes.entry(hash).or_insert_with(|| {
                self.prefix_bytes += prefix.len();
                prefix.into()
            });
        } else if !self.prefixes.is_empty() {
            (self.prefixes, self.prefix_bytes) = (HashMap::default(), 0);
        }
    }

    /// Adds each of `rows` of text or binary `values` as often as it says.
    fn add_strings(&mut self, values: &dyn Array, rows: impl Iterator<Item = (usize, u64)>) {
        macro_rules! add {
            ($values:expr) => {{
                let values = $values;
                rows.for_each(|(row, count)| self.add_value(values.value(row).as_ref(), count))
            }};
        }
        match values.data_type() {
            DataType::Utf8 => add!(values.as_string::<i32>()),
            DataType::LargeUtf8 => add!(values.as_string::<i64>()),
            DataType::Utf8View => add!(values.as_string_view()),
            DataType::Binary => add!(values.as_binary::<i32>()),
            DataType::LargeBinary => add!(values.as_binary::<i64>()),
            DataType::BinaryView => add!(values.as_binary_view()),
            _ => add!(values.as_fixed_size_binary()),
        }
    }

    /// Hashes each entry once, unless the dictionary is too large to go through for each batch.
    fn add_entries(&mut self, entries: &dyn Array, codes: Vec<usize>) {
        if entries.len() > 4 * codes.len() {
            return self.add_strings(entries, codes.into_iter().map(|code| (code, 1)));
        }
        let mut uses = vec![0; entries.len()];
        codes.into_iter().for_each(|code| uses[code] += 1);
        self.add_strings(entries, uses.into_iter().enumerate().filter(|(_, uses)| *uses > 0));
    }

    /// Arrow's row format, whose bytes sort as the values do.
    fn row_format(&self) -> Result<RowConverter> {
        Ok(RowConverter::new(vec![SortField::new(self.data_type.clone())])?)
    }

    fn text(&self, prefix: &[u8]) -> Result<String> {
        let (shown, cut) = prefix.split_at(prefix.len().min(SHOWN));
        let text = match &self.data_type {
            DataType::Interval(_) => {
                let format = self.row_format()?;
                text_of(&format.convert_rows([format.parser().parse(shown)])?[0])?
            }
            binary if binary.is_binary() => text_of(&BinaryArray::from_vec(vec![shown]))?,
            // The cut may fall within a character.
            _ => shown.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned(),
        };
        Ok(if cut.is_empty() { text } else { text + "…" })
    }
}

impl Summary for Bytes {
    fn add(&mut self, values: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<()> {
        let rows = match nulls {
            Some(nulls) => Either::Left(nulls.valid_indices()),
            None => Either::Right(0..values.len()),
        };
        match decoded(values.data_type()) {
            DataType::Boolean => {
                let bits = unpacked(values)?.as_boolean().values().clone();
                let trues = nulls.map_or(bits.clone(), |n| n.inner() & &bits).count_set_bits();
                let falses = bits.len() - nulls.map_or(0, NullBuffer::null_count) - trues;
                let counts = [("false", falses), ("true", trues)].into_iter();
                for (text, count) in counts.filter(|(_, count)| *count > 0) {
                    self.add_value(text.as_bytes(), count as u64);
                }
            }
            DataType::Interval(_) => {
                let encoded = self.row_format()?.convert_columns(&[unpacked(values)?])?;
                rows.for_each(|row| self.add_value(encoded.row(row).data(), 1));
            }
            plain if plain.is_string() || plain.is_binary() => {
                match values.as_any_dictionary_opt() {
                    Some(dictionary) => {
                        let codes = dictionary.normalized_keys();
                        let entries = unpacked(dictionary.values())?;
                        self.add_entries(&entries, rows.map(|row| codes[row]).collect());
                    }
                    None => self.add_strings(&unpacked(values)?, rows.map(|row| (row, 1))),
                }
            }
            // Nested values are only counted. Their fields have rows of their own.
            _ => {
                let (encode, mut bytes) = (encoder(values)?, Vec::new());
                for row in rows {
                    bytes.clear();
                    encode(row, &mut bytes);
                    self.counts.add(xxh3_128(&bytes).cast_signed(), 1);
                }
            }
        }
        Ok(())
    }

    // An empty part ends each of the two lists, whose items start with a hash or a zero.
    fn write(&mut self, parts: &mut LargeBinaryBuilder) {
        self.counts.write(parts);
        for end in self.ends.iter().flatten() {
            parts.append_value([&[0], end.as_slice()].concat());
        }
        parts.append_value([]);
        for (hash, prefix) in &self.prefixes {
            parts.append_value([hash.to_le_bytes().as_slice(), prefix].concat());
        }
        parts.append_value([]);
    }

    fn merge(&mut self, parts: Parts) -> Option<()> {
        self.counts.merge(parts)?;
        while let Some((_, end)) = parts.next()?.split_first() {
            self.widen_ends(end);
        }
        while let Some((hash, prefix)) = parts.next()?.split_first_chunk() {
            self.remember(i128::from_le_bytes(*hash), prefix);
        }
        Some(())
    }

    fn findings(&mut self, count: u64) -> Result<Findings> {
        let mut found = self.counts.findings(count);
        if let Some([min, max]) = &self.ends {
            (found.min, found.max) = (Some(self.text(min)?), Some(self.text(max)?));
        }
        let prefix = |hash| self.prefixes.get(&hash).map_or(&[][..], AsRef::as_ref);
        if let Some(common) =
            self.counts.most_common(prefix).filter(|_| !self.data_type.is_nested())
        {
            let texts =
                common.into_iter().map(|(prefix, n)| self.text(prefix).map(|text| (text, n)));
            found.most_common = Some(texts.try_collect()?);
        }
        Ok(found)
    }

    fn size(&self) -> usize {
        let prefixes =
            self.prefixes.capacity() * size_of::<(i128, Box<[u8]>)>() + self.prefix_bytes;
        size_of::<Self>() + self.counts.heap_size() + 2 * SHOWN + prefixes
    }
}
