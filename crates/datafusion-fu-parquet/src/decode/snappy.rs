//! A Snappy decoder for pages of numbers, whose elements are short and come in no predictable order.
//!
//! The `snap` crate branches on the kind of each element. Here one step takes a literal, if there is
//! one, and then a copy, with no branch on either. Four pages advance in turn, so that the processor
//! works on one while the others wait for their next tags. On integers and times it takes half as
//! long, or less.

/// How many pages advance in turn.
pub(crate) const LANES: usize = 4;
/// A page that is this many times its compressed size has long copies, as text does.
const HIGH_RATIO: usize = 3;
/// A step reads at most this far, and writes at most this far.
const READ_REACH: usize = 40;
const WRITE_REACH: usize = 96;
/// The longest literal that a step takes.
const SHORT: usize = 16;

/// For each tag of a short literal: its length, and the bytes that it takes. Others have none.
static LITERALS: [[u8; 2]; 256] = {
    let (mut table, mut length) = ([[0; 2]; 256], 1);
    while length <= SHORT {
        table[(length - 1) << 2] = [length as u8, length as u8 + 1];
        length += 1;
    }
    table
};

/// For each tag of a short copy: its length, the high bits of its offset, a mask for the rest, and
/// the bytes that it takes. Other tags have no offset, which no step accepts.
static COPIES: [[u16; 4]; 256] = {
    let (mut table, mut tag) = ([[1, 0, 0, 0]; 256], 0);
    while tag < 256 {
        match tag & 3 {
            1 => table[tag as usize] = [4 + (tag >> 2 & 7), tag >> 5 << 8, 0xff, 2],
            2 => table[tag as usize] = [1 + (tag >> 2), 0, 0xffff, 3],
            _ => {}
        }
        tag += 1;
    }
    table
};

/// One page on its way.
pub(super) struct Stream<'a> {
    /// Without its length.
    input: &'a [u8],
    output: &'a mut [u8],
    read: usize,
    written: usize,
}

impl<'a> Stream<'a> {
    /// `output` has the length that the page states.
    pub fn new(input: &'a [u8], output: &'a mut [u8]) -> Self {
        Self { input, output, read: 0, written: 0 }
    }

    /// Takes one element of any kind, with every check.
    #[inline(never)]
    fn element(&mut self) -> Option<()> {
        let (tag, rest) = self.input.get(self.read..)?.split_first()?;
        let (kind, high) = (tag & 3, usize::from(tag >> 2));
        let width = [high.saturating_sub(59), 1, 2, 4][usize::from(kind)];
        let number = rest.get(..width)?.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte));
        let (length, offset) = match kind {
            0 => (if width == 0 { high } else { number }.checked_add(1)?, 0),
            1 => (4 + (high & 7), high >> 3 << 8 | number),
            _ => (1 + high, number),
        };
        let (start, end) = (self.written, self.written.checked_add(length)?);
        let output = self.output.get_mut(..end)?;
        (self.read, self.written) = (self.read + 1 + width, end);
        if kind == 0 {
            output[start..].copy_from_slice(rest[width..].get(..length)?);
            self.read += length;
            return Some(());
        }
        // A copy that overlaps itself repeats a pattern, which doubles with each move.
        let (from, mut at) = (start.checked_sub(offset).filter(|_| offset > 0)?, start);
        while at < end {
            let count = (at - from).min(end - at);
            output.copy_within(from..from + count, at);
            at += count;
        }
        Some(())
    }

    /// How many steps certainly stay within both buffers.
    fn safe_steps(&self) -> usize {
        ((self.input.len() - self.read) / READ_REACH)
            .min((self.output.len() - self.written) / WRITE_REACH)
    }

    fn finish(mut self) -> Option<()> {
        while self.read < self.input.len() {
            self.element()?;
        }
        (self.written == self.output.len()).then_some(())
    }
}

/// The first half of a step: takes a short literal, if one is next.
///
/// # Safety
/// [`READ_REACH`] bytes from `read` must be readable, and [`WRITE_REACH`] from `written` writable.
#[inline(always)]
unsafe fn take_literal(read: &mut *const u8, written: &mut *mut u8) {
    // SAFETY: it reads 17 bytes and writes 16, which are within the reaches.
    unsafe {
        let [literal, size] = LITERALS[usize::from(read.read())].map(usize::from);
        written.cast::<[u8; SHORT]>().write(read.add(1).cast::<[u8; SHORT]>().read());
        (*read, *written) = (read.add(size), written.add(literal));
    }
}

/// The second half: takes a short copy. False if something else comes, which is then next. A copy
/// of up to `PARTS` times 16 bytes takes no branch.
///
/// # Safety
/// What [`take_literal`] left of both reaches must still be there, and the bytes from `start` to
/// `written` readable.
#[inline(always)]
unsafe fn take_copy<const PARTS: usize>(
    read: &mut *const u8,
    written: &mut *mut u8,
    start: *mut u8,
) -> bool {
    // SAFETY: it reads 3 bytes and writes 64, which with the literal's are within the reaches. A
    // copy's source starts at or after `start`, and before its target.
    unsafe {
        let [length, high, mask, size] = &COPIES[usize::from(read.read())];
        let (length, rest) = (usize::from(*length), read.add(1).cast::<[u8; 2]>().read());
        let offset = usize::from(u16::from_le_bytes(rest) & mask | high);
        if offset < length || offset > written.offset_from_unsigned(start) {
            return false;
        }
        let (from, to) = (written.sub(offset).cast::<[u8; 16]>(), written.cast::<[u8; 16]>());
        (0..PARTS).for_each(|part| to.add(part).write(from.add(part).read()));
        if length > 16 * PARTS {
            (PARTS..4).for_each(|part| to.add(part).write(from.add(part).read()));
        }
        (*read, *written) = (read.add(usize::from(*size)), written.add(length));
        true
    }
}

/// Advances all `streams` until one is near its end.
#[inline(never)]
fn advance<const N: usize, const PARTS: usize>(mut streams: [&mut Stream; N]) -> Option<()> {
    while let steps @ 1.. = streams.iter().map(|own| own.safe_steps()).min()? {
        let starts = streams.each_mut().map(|own| own.output.as_mut_ptr());
        let mut reads: [_; N] =
            std::array::from_fn(|k| streams[k].input[streams[k].read..].as_ptr());
        let mut writes: [_; N] =
            std::array::from_fn(|k| starts[k].wrapping_add(streams[k].written));
        // SAFETY: no step moves further than its reaches, and each buffer has that much left for
        // every one of `steps`.
        let stuck = (0..steps).find_map(|_| unsafe {
            // A copy often reads the literal before it, and would wait if that were just written.
            (0..N).for_each(|k| take_literal(&mut reads[k], &mut writes[k]));
            (0..N).find(|k| !take_copy::<PARTS>(&mut reads[*k], &mut writes[*k], starts[*k]))
        });
        for (k, stream) in streams.iter_mut().enumerate() {
            stream.read = reads[k].addr() - stream.input.as_ptr().addr();
            stream.written = writes[k].addr() - starts[k].addr();
        }
        if let Some(k) = stuck {
            streams[k].element()?;
        }
    }
    Some(())
}

/// `None` if a page is damaged. Long pages should come first.
pub(super) fn decompress<'a>(pages: impl IntoIterator<Item = Stream<'a>>) -> Option<()> {
    let has_long_copies = |page: &Stream| page.output.len() >= HIGH_RATIO * page.input.len();
    let (long, short) = pages.into_iter().partition(has_long_copies);
    in_lanes::<2>(long).and_then(|()| in_lanes::<1>(short))
}

fn in_lanes<const PARTS: usize>(pages: Vec<Stream>) -> Option<()> {
    let (mut pages, mut lanes) = (pages.into_iter(), Vec::with_capacity(LANES));
    loop {
        lanes.extend(pages.by_ref().take(LANES - lanes.len()));
        match lanes.as_mut_slice() {
            [] => return Some(()),
            [a] => advance::<1, PARTS>([a]),
            [a, b] => advance::<2, PARTS>([a, b]),
            [a, b, c] => advance::<3, PARTS>([a, b, c]),
            [a, b, c, d, ..] => advance::<LANES, PARTS>([a, b, c, d]),
        }?;
        lanes.extract_if(.., |own| own.safe_steps() == 0).try_for_each(Stream::finish)?;
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::{Stream, decompress};
    use crate::decode::varint;

    /// Pieces that are new, and pieces that repeat earlier bytes at any distance.
    fn page(rng: &mut StdRng) -> Vec<u8> {
        let (size, longest) =
            (*[0, 30, 400, 70_000].choose(rng).unwrap(), *[6, 20, 300].choose(rng).unwrap());
        let mut bytes = Vec::<u8>::new();
        while bytes.len() < size {
            let reach = bytes.len().min(*[0, 0, 4, 100, 70_000].choose(rng).unwrap());
            let offset = (reach > 0).then(|| rng.random_range(1..=reach));
            for _ in 0..rng.random_range(1..longest) {
                bytes.push(
                    offset.map_or_else(|| rng.random(), |offset| bytes[bytes.len() - offset]),
                );
            }
        }
        let mut page = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
        let (_, start) = varint(&page).unwrap();
        for _ in 0..*[0, 0, 1, 3].choose(rng).unwrap() {
            match rng.random_range(start..=page.len()) {
                at if at < page.len() && rng.random_bool(0.9) => page[at] = rng.random(),
                at => page.truncate(at),
            }
        }
        page
    }

    #[test]
    fn agrees_with_the_snap_crate_on_whole_and_damaged_pages() {
        const GUARD: [u8; 128] = [0xaa; 128];
        let seeds = std::env::var("CASES").map_or(300, |seeds| seeds.parse().unwrap());
        for seed in 0..seeds {
            let rng = &mut StdRng::seed_from_u64(seed);
            let pages: Vec<_> = (0..rng.random_range(1..8)).map(|_| page(rng)).collect();
            let size = |page: &Vec<u8>| varint(page).unwrap().0 as usize;
            let mut outputs: Vec<_> = pages
                .iter()
                .map(|own| [&GUARD, &vec![0; size(own)][..], &GUARD].concat())
                .collect();
            let streams = pages.iter().zip(&mut outputs).map(|(page, output)| {
                Stream::new(
                    &page[varint(page).unwrap().1..],
                    &mut output[GUARD.len()..][..size(page)],
                )
            });
            let outcome = decompress(streams);
            assert!(outputs.iter().all(|own| own.starts_with(&GUARD) && own.ends_with(&GUARD)));
            let ours = outputs.iter().map(|own| own[GUARD.len()..own.len() - GUARD.len()].to_vec());
            let theirs =
                pages.iter().map(|page| snap::raw::Decoder::new().decompress_vec(page).ok());
            assert!(outcome.map(|()| ours.collect::<Vec<_>>()) == theirs.collect(), "seed {seed}");
        }
    }
}
