//! Asks for memory before it is needed. A random read from a large table then takes half as long.
//!
//! Ask from within a loop that has other work: a processor drops requests that come too fast.

use datafusion::arrow::array::{Array, AsArray, ByteView, MAX_INLINE_VIEW_LEN};

const LINE: usize = 64;
/// Enough reads in flight to hide the wait for main memory.
const AHEAD: usize = 128;

/// `index` may be out of bounds.
#[inline(always)]
pub(crate) fn prefetch<T>(table: &[T], index: usize) {
    prefetch_at(table.as_ptr().wrapping_add(index));
}

#[inline(always)]
fn prefetch_at<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch reads nothing and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// As [`prefetch`], for an item that other threads share and this one will write. Between cores
/// with no cache in common, an atomic write then takes 13 ns instead of 32.
#[inline(always)]
pub(crate) fn prefetch_for_write<T>(table: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, and an x86-64 processor without this one
    // skips it. The intrinsic gives it only under a target feature that is not stable.
    unsafe {
        let address = table.as_ptr().wrapping_add(index);
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(table, index);
}

/// Pulls in all of `table`, if that is cheaper than this many random `reads` of it.
pub(crate) fn warm<T>(table: &[T], reads: usize) {
    let lines = size_of_val(table) / LINE;
    if lines <= reads {
        let step = (LINE / size_of::<T>()).max(1);
        (0..table.len()).step_by(step).for_each(|index| prefetch(table, index));
    }
}

/// Pulls in the values of a flat `array`, and any text that they point into.
pub(crate) fn warm_array(array: &dyn Array) {
    array.to_data().buffers().iter().for_each(|buffer| warm(buffer, usize::MAX));
}

/// Pulls in the `width` items that each of `groups` has in `table`, in the cheaper way.
pub(crate) fn warm_groups<T>(table: &[T], width: usize, groups: &[usize]) {
    match size_of_val(table) / LINE <= groups.len() {
        true => warm(table, groups.len()),
        false => groups.iter().for_each(|group| prefetch(table, group * width)),
    }
}

/// Each of `places`, whose item in `table` is asked for some turns before it is given.
/// It does not borrow the table, which may be written meanwhile.
#[inline(always)]
pub(crate) fn looking_ahead<P: Copy + TryInto<usize>, T>(
    places: &[P],
    table: *const T,
) -> impl ExactSizeIterator<Item = usize> {
    let index = |place: &P| (*place).try_into().unwrap_or(usize::MAX);
    let ask = move |place: &P| prefetch_at(table.wrapping_add(index(place)));
    places.iter().take(AHEAD).for_each(ask);
    places.iter().enumerate().map(move |(turn, place)| {
        places.get(turn + AHEAD).into_iter().for_each(ask);
        index(place)
    })
}

/// The items of `table` at `indices`.
pub(crate) fn gather<T: Copy>(table: &[T], indices: &[u32]) -> Vec<T> {
    looking_ahead(indices, table.as_ptr()).map(|index| table[index]).collect()
}

/// Pulls in the text of a batch of string views, which after a shuffle lies anywhere.
pub(crate) fn warm_text(array: &dyn Array) {
    let Some(text) = array.as_string_view_opt().filter(|text| text.len() <= 1 << 14) else {
        return;
    };
    for view in text.views().iter().map(|view| ByteView::from(*view)) {
        if view.length > MAX_INLINE_VIEW_LEN
            && let Some(buffer) = text.data_buffers().get(view.buffer_index as usize)
        {
            prefetch(buffer, view.offset as usize);
            prefetch(buffer, view.offset as usize + LINE.min(view.length as usize) - 1);
        }
    }
}
