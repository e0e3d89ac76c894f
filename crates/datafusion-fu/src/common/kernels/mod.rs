//! Array kernels that several jobs share. They know Arrow, and nothing of plans.

mod bitmaps;
mod bits;
mod by_group;
mod key_index;
mod nested;
mod normalized_keys;
mod packed;
mod plain;
mod prefetch;
mod row_order;
mod scatter;
mod sort_bytes;
mod take;
mod views;

pub(crate) use bitmaps::pack_bits;
pub(crate) use bits::{as_bits, bits_type, reinterpreted};
pub(crate) use by_group::ByGroup;
pub(crate) use key_index::{KeyIndex, NO_ROW};
pub(crate) use nested::{
    Lists, covered, list_of, list_type, lists_with, map_type, maps_with, offsets_of, owners,
    ranges, record_of, record_type,
};
pub(crate) use normalized_keys::{
    is_word, key_words, native_values, normalized_keys, words_are_exact,
};
pub(crate) use packed::{Extent, PackedRows, Packing, RowFormat};
pub(crate) use plain::{doubles, joined, longs, picked, strict_cast, texts, unpacked};
pub(crate) use prefetch::{
    looking_ahead, prefetch, prefetch_for_write, warm, warm_array, warm_groups, warm_text,
};
pub(crate) use row_order::RowOrder;
pub(crate) use scatter::Scatter;
pub(crate) use sort_bytes::sort_bytes;
pub(crate) use take::take_or_null;
pub(crate) use views::gc_views;
