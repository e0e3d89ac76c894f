//! Makes bitmaps from slices, with no check of bounds for each bit.

use datafusion::arrow::buffer::BooleanBuffer;

/// Moves the lowest bit of each byte of a word into its top byte.
const GATHER_BITS: u64 = 0x0102_0408_1020_4080;

/// A bit for each of `values`. It notes a byte for each first, which lets a simple `test` vectorize.
#[inline(always)]
pub(crate) fn pack_bits<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let word = |values: &[T]| {
        let mut flags = [[0_u8; 8]; 8];
        for (flag, value) in flags.as_flattened_mut().iter_mut().zip(values) {
            *flag = test(*value).into();
        }
        u64::from_ne_bytes(
            flags.map(|own| (u64::from_le_bytes(own).wrapping_mul(GATHER_BITS) >> 56) as u8),
        )
    };
    let (whole, rest) = values.as_chunks::<64>();
    let mut words = Vec::with_capacity(whole.len() + 1);
    words.extend(whole.iter().map(|own| word(own)));
    words.push(word(rest));
    BooleanBuffer::new(words.into(), 0, values.len())
}

/// The bits at `indices`.
pub(super) fn take_bits(bits: &BooleanBuffer, indices: &[u32]) -> BooleanBuffer {
    let (bytes, offset) = (bits.values(), bits.offset());
    pack_bits(indices, |index| {
        let at = index as usize + offset;
        bytes[at / 8] >> (at % 8) & 1 != 0
    })
}
