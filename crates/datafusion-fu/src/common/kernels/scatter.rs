//! Moves the rows of many arrays to given places in one array.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, GenericByteArray, GenericByteViewArray,
    MAX_INLINE_VIEW_LEN, make_array, new_null_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{
    ArrowNativeType, BinaryType, BinaryViewType, ByteArrayType, ByteViewType, DataType,
    StringViewType, Utf8Type,
};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::bit_util::unset_bit;

use super::native_values;
use super::prefetch::{gather, looking_ahead};

/// A permutation of rows. It reads in order and writes at random, which beats `take` when the
/// places form a few hundred ascending runs, as they do when rows are split by hash.
#[derive(Debug)]
pub(crate) struct Scatter {
    places: Vec<u32>,
    /// The inverse, as (array, row), for the types that only `interleave` can move.
    sources: OnceCell<Vec<(usize, usize)>>,
}

impl Scatter {
    /// `places` must be a permutation: the place of each row of the arrays, laid end to end.
    pub fn new(places: Vec<u32>) -> Self {
        Self { places, sources: OnceCell::new() }
    }

    /// Moves one column, given in pieces whose lengths are the same for every column.
    pub fn apply(&self, arrays: &[&dyn Array]) -> Result<ArrayRef, ArrowError> {
        let data_type = arrays[0].data_type();
        let values = match (data_type, data_type.primitive_width()) {
            (DataType::Null, _) => return Ok(new_null_array(data_type, self.places.len())),
            (DataType::Utf8View, _) => return Ok(self.views::<StringViewType>(arrays)),
            (DataType::BinaryView, _) => return Ok(self.views::<BinaryViewType>(arrays)),
            (DataType::Utf8, _) => return self.texts::<Utf8Type>(arrays),
            (DataType::Binary, _) => return self.texts::<BinaryType>(arrays),
            (_, Some(1)) => self.natives::<u8>(arrays),
            (_, Some(2)) => self.natives::<u16>(arrays),
            (DataType::Interval(_), _) => return interleave(arrays, self.sources(arrays)),
            (_, Some(4)) => self.natives::<u32>(arrays),
            (_, Some(8)) => self.natives::<u64>(arrays),
            (_, Some(16)) => self.natives::<i128>(arrays),
            _ => return interleave(arrays, self.sources(arrays)),
        };
        let data = ArrayData::builder(data_type.clone()).len(self.places.len()).add_buffer(values);
        Ok(make_array(data.nulls(self.nulls(arrays)).build()?))
    }

    /// Each array with the places of its rows.
    fn pieces<'a>(
        &'a self,
        arrays: &'a [&dyn Array],
    ) -> impl Iterator<Item = (&'a dyn Array, &'a [u32])> {
        let mut rest = self.places.as_slice();
        arrays.iter().map(move |array| {
            let places;
            (places, rest) = rest.split_at(array.len());
            (*array, places)
        })
    }

    fn natives<T: ArrowNativeType>(&self, arrays: &[&dyn Array]) -> Buffer {
        let mut moved = vec![T::default(); self.places.len()];
        for (array, places) in self.pieces(arrays) {
            let places = looking_ahead(places, moved.as_ptr());
            for (value, place) in native_values::<T>(array).iter().zip(places) {
                moved[place] = *value;
            }
        }
        Buffer::from_vec(moved)
    }

    fn views<T: ByteViewType>(&self, arrays: &[&dyn Array]) -> ArrayRef {
        let mut moved = vec![0_u128; self.places.len()];
        let mut buffers: Vec<Buffer> = Vec::new();
        let mut index_of = HashMap::new();
        for (array, places) in self.pieces(arrays) {
            let array = array.as_byte_view::<T>();
            // Batches from one Parquet page share its buffer, which should be listed once.
            let new_index = |buffer: &Buffer| {
                *index_of.entry((buffer.as_ptr(), buffer.len())).or_insert_with(|| {
                    buffers.push(buffer.clone());
                    (buffers.len() - 1) as u128
                })
            };
            let indices: Vec<u128> = array.data_buffers().iter().map(new_index).collect();
            for (view, place) in array.views().iter().zip(looking_ahead(places, moved.as_ptr())) {
                moved[place] = match *view as u32 <= MAX_INLINE_VIEW_LEN {
                    true => *view,
                    false => match indices.get((view >> 64) as u32 as usize) {
                        Some(index) => view & !(u128::from(u32::MAX) << 64) | index << 64,
                        // Only the view of a NULL can point nowhere.
                        None => 0,
                    },
                };
            }
        }
        let nulls = self.nulls(arrays);
        // SAFETY: each view is empty, or comes from a valid array and names the same bytes as it
        // did there. The checked constructor would read and validate all the text again.
        Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(moved.into(), buffers, nulls) })
    }

    fn texts<T: ByteArrayType<Offset = i32>>(
        &self,
        arrays: &[&dyn Array],
    ) -> Result<ArrayRef, ArrowError> {
        let mut offsets = vec![0_i32; self.places.len() + 1];
        for (array, places) in self.pieces(arrays) {
            for (bounds, place) in array.as_bytes::<T>().offsets().windows(2).zip(places) {
                offsets[*place as usize + 1] = bounds[1] - bounds[0];
            }
        }
        let mut total = 0;
        for offset in &mut offsets {
            total += *offset as usize;
            *offset = total as i32;
        }
        if total > i32::MAX as usize {
            return Err(ArrowError::OffsetOverflowError(total));
        }
        let mut moved = vec![0_u8; total];
        for (array, places) in self.pieces(arrays) {
            let (array, starts) = (array.as_bytes::<T>(), gather(&offsets, places));
            let starts = looking_ahead(&starts, moved.as_ptr());
            for (bounds, start) in array.offsets().windows(2).zip(starts) {
                let text = &array.value_data()[bounds[0] as usize..bounds[1] as usize];
                moved[start..][..text.len()].copy_from_slice(text);
            }
        }
        let offsets = OffsetBuffer::new(offsets.into());
        Ok(Arc::new(GenericByteArray::<T>::try_new(offsets, moved.into(), self.nulls(arrays))?))
    }

    fn nulls(&self, arrays: &[&dyn Array]) -> Option<NullBuffer> {
        if arrays.iter().all(|array| array.null_count() == 0) {
            return None;
        }
        let mut valid = vec![u8::MAX; self.places.len().div_ceil(8)];
        for (array, places) in self.pieces(arrays) {
            if let Some(nulls) = array.nulls() {
                let null_rows = !nulls.inner();
                null_rows.set_indices().for_each(|row| unset_bit(&mut valid, places[row] as usize));
            }
        }
        Some(BooleanBuffer::new(valid.into(), 0, self.places.len()).into())
    }

    fn sources(&self, arrays: &[&dyn Array]) -> &[(usize, usize)] {
        self.sources.get_or_init(|| {
            let mut sources = vec![(0, 0); self.places.len()];
            for (index, (_, places)) in self.pieces(arrays).enumerate() {
                for (row, place) in places.iter().enumerate() {
                    sources[*place as usize] = (index, row);
                }
            }
            sources
        })
    }
}
