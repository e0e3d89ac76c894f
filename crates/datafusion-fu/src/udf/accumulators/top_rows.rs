//! The first `n` rows of each of many groups.
//!
//! A row's first order column is reduced to one word, and each group remembers the word that a row
//! must reach to have a chance. Only such *candidates* are copied. Now and then they are ranked in
//! full and the losers freed, so memory follows the number of groups.

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::ranking::{Candidate, TIE_BREAK, gather, rank};
use super::{BarRequest, Bars, RowBuffer};
use crate::common::canonical::canonical;
use crate::common::kernels::{gc_views, normalized_keys, warm_array};

/// Candidates may grow by this many bytes before they are worth pruning.
const SLACK_BYTES: usize = 256 << 10;
/// Candidates of up to this size are read in order before they are ranked, and so are in the cache.
const CACHE_BYTES: usize = 4 << 20;

/// Picks from some candidates, whose columns are in the chunks, those that stay: group after
/// group, and in order. It may set the bars that are not tracked.
pub(crate) type Pick =
    Box<dyn Fn(&[Candidate], &[Vec<ArrayRef>], &mut Bars) -> Result<Vec<Candidate>> + Send>;

pub(crate) struct TopRows {
    pick: Pick,
    /// Of the first column, unless no column orders the rows.
    direction: Option<SortOptions>,
    types: Vec<DataType>,
    bars: Bars,
    /// The candidates' columns, as they were copied from each batch.
    chunks: Vec<Vec<ArrayRef>>,
    /// For each chunk, the group of each row.
    groups: Vec<Vec<u32>>,
    candidate_count: usize,
    chunk_bytes: usize,
    /// What pruning last left, of candidates and of chunk bytes.
    pruned: (usize, usize),
}

impl TopRows {
    /// `directions` orders the leading columns, whose types are among `types`.
    pub fn new(n: usize, directions: Vec<SortOptions>, types: Vec<DataType>) -> Self {
        let direction = directions.first().copied();
        let pick = move |rows: &[Candidate], chunks: &[_], bars: &mut Bars| {
            let winners = rank(rows, bars.len(), n, chunks, &directions)?;
            if !bars.are_tracked() {
                let groups = winners.chunk_by(|a, b| a.group == b.group);
                groups
                    .filter_map(|own| own.get(n - 1))
                    .for_each(|last| bars.set(last.group as usize, last.word));
            }
            Ok(winners)
        };
        Self::picking(Box::new(pick), Bars::new(n), direction, types)
    }

    /// For another choice of rows, none of which has lost by `bars`.
    pub fn picking(
        pick: Pick,
        bars: Bars,
        direction: Option<SortOptions>,
        types: Vec<DataType>,
    ) -> Self {
        let (chunks, groups, candidate_count, chunk_bytes, pruned) = Default::default();
        Self { pick, direction, types, bars, chunks, groups, candidate_count, chunk_bytes, pruned }
    }

    fn words(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
        Ok(match (columns.first(), self.direction) {
            (Some(first), Some(direction)) => normalized_keys(first, direction),
            (Some(first), None) => normalized_keys(&canonical(first)?, TIE_BREAK),
            (None, _) => vec![0; rows],
        })
    }

    fn winners(&mut self) -> Result<Vec<Candidate>> {
        if self.chunk_bytes <= CACHE_BYTES {
            // `gather` sees to the others.
            let columns = self.chunks.iter().flatten();
            columns.filter(|own| !own.data_type().is_primitive()).for_each(|own| warm_array(own));
        }
        self.bars.warm_all();
        let mut candidates = Vec::with_capacity(self.candidate_count);
        for ((columns, groups), chunk) in self.chunks.iter().zip(&self.groups).zip(0..) {
            let words = self.words(columns, groups.len())?;
            let pairs = words.iter().copied().zip(groups.iter().map(|group| *group as usize));
            candidates.extend(self.bars.passing(pairs).into_iter().map(|row| Candidate {
                word: words[row as usize],
                group: groups[row as usize],
                chunk,
                row,
            }));
        }
        (self.pick)(&candidates, &self.chunks, &mut self.bars)
    }

    /// Frees everything but `rows`.
    fn keep(&mut self, rows: &[Candidate]) -> Result<()> {
        let chunks = std::mem::take(&mut self.chunks);
        (self.groups, self.candidate_count, self.chunk_bytes) = Default::default();
        if !rows.is_empty() {
            let groups = rows.iter().map(|row| row.group).collect();
            self.push_chunk(gather(&chunks, rows, self.types.len())?, groups)?;
        }
        self.pruned = (rows.len(), self.chunk_bytes);
        Ok(())
    }

    fn push_chunk(&mut self, columns: Vec<ArrayRef>, groups: Vec<u32>) -> Result<()> {
        let columns: Vec<_> = columns.iter().map(gc_views).collect::<Result<_, _>>()?;
        self.chunk_bytes += columns.iter().map(Array::get_array_memory_size).sum::<usize>();
        self.chunk_bytes += size_of_val(groups.as_slice());
        self.candidate_count += groups.len();
        self.chunks.push(columns);
        self.groups.push(groups);
        Ok(())
    }
}

impl RowBuffer for TopRows {
    /// With the room that ranking takes.
    fn size(&self) -> usize {
        self.bars.size() + self.candidate_count * size_of::<Candidate>() + self.chunk_bytes
    }

    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.bars.grow_to(group_count);
        let words = self.words(columns, groups.len())?;
        self.bars.warm(groups);
        let rows = self.bars.admit(&words, |row| groups[row]);
        if rows.is_empty() {
            return Ok(());
        }
        let groups = rows.iter().map(|row| groups[*row as usize] as u32).collect();
        let rows = UInt32Array::from(rows);
        let copies = columns.iter().map(|column| take(column, &rows, None));
        self.push_chunk(copies.collect::<Result<_, _>>()?, groups)?;

        let needed = self.pruned.0.max(self.bars.word_count());
        let is_bloated = self.candidate_count > 3 * needed || self.chunks.len() > needed.max(64);
        if is_bloated && self.chunk_bytes > self.pruned.1 + SLACK_BYTES {
            let winners = self.winners()?;
            self.keep(&winners)?;
        }
        Ok(())
    }

    fn read_bars(&mut self, BarRequest { groups, group_count, bars, places }: BarRequest) {
        self.bars.grow_to(group_count);
        self.bars.warm(groups);
        bars.copy_from(places, &self.bars, groups);
    }

    fn take_first(&mut self, groups: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        self.bars.grow_to(groups);
        let mut taken = self.winners()?;
        let mut rest = taken.split_off(taken.partition_point(|row| (row.group as usize) < groups));
        let mut lengths = vec![0; groups];
        taken.iter().for_each(|row| lengths[row.group as usize] += 1);
        let columns = match taken.is_empty() {
            true => self.types.iter().map(new_empty_array).collect(),
            false => gather(&self.chunks, &taken, self.types.len())?,
        };
        self.bars.remove_first(groups);
        rest.iter_mut().for_each(|row| row.group -= groups as u32);
        self.keep(&rest)?;
        Ok((lengths, columns))
    }
}
