//! Encodings of bytes, integers and texts that cost little beside the copy that they make.
//!
//! Each `write` appends to a block. Each `read` takes from the start of one, and gives `None` if
//! that is damaged.

use std::borrow::Cow;

/// Bytes are compressed only if a trial on one part in this many, from their middle, halves that.
const TRIAL_SHARE: usize = 32;
const TRIAL_BYTES: [usize; 2] = [256, 8192];
const LEAST_COMPRESSED: usize = 128;
/// LZ4's best is about 255 bytes from one.
const MAX_RATIO: usize = 256;
/// A text shares at most this many bytes with the one before it. So many are also copied at once,
/// with whatever follows them, which needs no branch on a short length.
const WINDOW: usize = 32;

pub fn write_count(count: usize, block: &mut Vec<u8>) {
    block.extend((count as u64).to_le_bytes());
}

fn read_word(block: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(block.split_off(..8)?.try_into().ok()?))
}

pub fn read_count(block: &mut &[u8]) -> Option<usize> {
    read_word(block)?.try_into().ok()
}

pub fn write_bytes(bytes: &[u8], block: &mut Vec<u8>) {
    let trial = (bytes.len() / TRIAL_SHARE).clamp(TRIAL_BYTES[0], TRIAL_BYTES[1]);
    let start = bytes.len().saturating_sub(trial) / 2;
    let shrinks = |trial: &[u8]| 2 * lz4_flex::block::compress(trial).len() <= trial.len();
    let compressed = (bytes.len() >= LEAST_COMPRESSED
        && shrinks(&bytes[start..bytes.len() - start]))
    .then(|| lz4_flex::block::compress(bytes))
    .filter(|compressed| compressed.len() < bytes.len());
    let stored = compressed.as_deref().unwrap_or(bytes);
    write_count(bytes.len(), block);
    write_count(stored.len(), block);
    block.extend_from_slice(stored);
}

pub fn read_bytes<'a>(block: &mut &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let (length, stored) = (read_count(block)?, read_count(block)?);
    let stored = block.split_off(..stored).filter(|own| length / MAX_RATIO <= own.len())?;
    if stored.len() == length {
        return Some(stored.into());
    }
    lz4_flex::block::decompress(stored, length)
        .ok()
        .filter(|own| own.len() == length)
        .map(Cow::from)
}

/// Frame of reference: each integer as its distance from the least, in as many bytes as the
/// greatest needs.
pub fn write_integers<T: Copy + Ord + Into<i64>>(integers: &[T], block: &mut Vec<u8>) {
    let [least, most] = match integers.first() {
        Some(first) => integers.iter().fold([*first; 2], |[a, b], own| [a.min(*own), b.max(*own)]),
        None => return,
    }
    .map(Into::into);
    let width = (most.abs_diff(least) | 1).ilog2() as usize / 8 + 1;
    let mut bytes = vec![0; integers.len() * width + 8];
    for (integer, at) in integers.iter().zip((0..).step_by(width)) {
        bytes[at..at + 8].copy_from_slice(&(*integer).into().wrapping_sub(least).to_le_bytes());
    }
    block.extend(least.to_le_bytes());
    write_bytes(&bytes, block);
}

/// What `narrow` makes of each of `count` integers.
pub fn read_integers<T>(
    block: &mut &[u8],
    count: usize,
    mut narrow: impl FnMut(i64) -> T,
) -> Option<Vec<T>> {
    if count == 0 {
        return Some(Vec::new());
    }
    let (least, bytes) = (read_word(block)?, read_bytes(block)?);
    let width = Some(bytes.len().checked_sub(8)? / count).filter(|own| (1..=8).contains(own))?;
    let mask = u64::MAX >> (64 - 8 * width);
    let integer = |index: usize| {
        let word = bytes[index * width..].first_chunk().copied().unwrap_or_default();
        narrow((u64::from_le_bytes(word) & mask).wrapping_add(least).cast_signed())
    };
    Some((0..count).map(integer).collect())
}

/// Front coding: each text as the length of the start that it shares with the one before, and the
/// rest. Text `i` lies in `bytes` from `offsets[i]` to the next.
pub fn write_texts<O: Copy + Into<i64>>(offsets: &[O], bytes: &[u8], block: &mut Vec<u8>) {
    let place = |offset: &O| (*offset).into() as usize;
    let (first, count) = (place(&offsets[0]), offsets.len() - 1);
    let mut rests = vec![0; place(&offsets[count]) - first + WINDOW];
    let (mut shared, mut before, mut filled) = (vec![0_u8; count], first..first, 0);
    for (bounds, shared) in offsets.windows(2).zip(&mut shared) {
        let text = place(&bounds[0])..place(&bounds[1]);
        let common = common_length(&bytes[before.start..], &bytes[text.start..]);
        let common = common.min(before.len()).min(text.len());
        copy(&bytes[text.start + common..], &mut rests[filled..], text.len() - common);
        (*shared, filled, before) = (common as u8, filled + text.len() - common, text);
    }
    write_bytes(&shared, block);
    write_bytes(&rests[..filled], block);
}

/// The bytes of the texts at these ascending `offsets`, of which the first is 0.
pub fn read_texts<O: Copy + Into<i64>>(block: &mut &[u8], offsets: &[O]) -> Option<Vec<u8>> {
    let place = |offset: &O| (*offset).into() as usize;
    let (shared, rests) = (read_bytes(block)?, read_bytes(block)?);
    let total = rests.len() + shared.iter().map(|own| usize::from(*own)).sum::<usize>();
    if total != place(offsets.last()?) || shared.len() + 1 != offsets.len() {
        return None;
    }
    let (mut bytes, mut rests, mut before) = (vec![0; total + WINDOW], rests.as_ref(), 0);
    for (bounds, common) in offsets.windows(2).zip(shared.iter()) {
        let (start, end, common) = (place(&bounds[0]), place(&bounds[1]), usize::from(*common));
        let length = end.checked_sub(start + common).filter(|own| *own <= rests.len())?;
        let window: [u8; WINDOW] = *bytes.get(before..)?.first_chunk()?;
        *bytes.get_mut(start..)?.first_chunk_mut()? = window;
        copy(rests, bytes.get_mut(start + common..end + WINDOW)?, length);
        (rests, before) = (&rests[length..], start);
    }
    bytes.truncate(total);
    Some(bytes)
}

/// How many bytes start both, up to [`WINDOW`], or none if either is shorter than that.
#[inline(always)]
fn common_length(a: &[u8], b: &[u8]) -> usize {
    let (Some(a), Some(b)) = (a.first_chunk::<WINDOW>(), b.first_chunk::<WINDOW>()) else {
        return 0;
    };
    let equal = |half: usize| {
        let [a, b] = [a, b].map(|own| u128::from_le_bytes(own.as_chunks().0[half]));
        (a ^ b).trailing_zeros() as usize / 8
    };
    equal(0) + equal(1) * (equal(0) / 16)
}

/// Copies `length` bytes, and perhaps some that follow them.
#[inline(always)]
fn copy(from: &[u8], to: &mut [u8], length: usize) {
    match (from.first_chunk::<WINDOW>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if length <= WINDOW => *to = *from,
        _ => to[..length].copy_from_slice(&from[..length]),
    }
}
