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
use crate::common::kernels::{gc_views, normalized_keys};

/// Candidates may grow by this many bytes before they are worth pruning.
const SLACK_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct TopRows {
    n: usize,
    directions: Vec<SortOptions>,
    types: Vec<DataType>,
    bars: Bars,
    candidates: Vec<Candidate>,
    /// The candidates' columns, as they were copied from each batch.
    chunks: Vec<Vec<ArrayRef>>,
    chunk_bytes: usize,
    /// What pruning last left, of candidates and of chunk bytes.
    pruned: (usize, usize),
}

impl TopRows {
    /// `directions` orders the leading columns, whose types are among `types`.
    pub fn new(n: usize, directions: Vec<SortOptions>, types: Vec<DataType>) -> Self {
        let (bars, (candidates, chunks)) = (Bars::new(n), Default::default());
        Self { n, directions, types, bars, candidates, chunks, chunk_bytes: 0, pruned: (0, 0) }
    }

    /// Each group's first `n` candidates, in order.
    fn winners(&mut self) -> Result<Vec<Candidate>> {
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.retain(|row| row.word <= self.bars.get(row.group as usize));
        rank(&candidates, self.bars.len(), self.n, &self.chunks, &self.directions)
    }

    fn prune(&mut self) -> Result<()> {
        let winners = self.winners()?;
        if !self.bars.are_tracked() {
            for group in winners.chunk_by(|a, b| a.group == b.group) {
                if let Some(last) = group.get(self.n - 1) {
                    self.bars.set(last.group as usize, last.word);
                }
            }
        }
        self.keep(winners)
    }

    /// Frees everything but `rows`.
    fn keep(&mut self, mut rows: Vec<Candidate>) -> Result<()> {
        let chunks = std::mem::take(&mut self.chunks);
        self.chunk_bytes = 0;
        if !rows.is_empty() {
            self.push_chunk(gather(&chunks, &rows)?)?;
        }
        rows.iter_mut().zip(0..).for_each(|(old, row)| *old = Candidate { chunk: 0, row, ..*old });
        self.pruned = (rows.len(), self.chunk_bytes + size_of_val(rows.as_slice()));
        self.candidates = rows;
        Ok(())
    }

    fn push_chunk(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let columns: Vec<_> = columns.iter().map(gc_views).collect::<Result<_, _>>()?;
        self.chunk_bytes += columns.iter().map(Array::get_array_memory_size).sum::<usize>();
        self.chunks.push(columns);
        Ok(())
    }
}

impl RowBuffer for TopRows {
    fn size(&self) -> usize {
        self.bars.size() + self.candidates.capacity() * size_of::<Candidate>() + self.chunk_bytes
    }

    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.bars.grow_to(group_count);
        let words = match columns.first() {
            Some(first) if !self.directions.is_empty() => {
                normalized_keys(first, self.directions[0])
            }
            Some(first) => normalized_keys(&canonical(first)?, TIE_BREAK),
            None => vec![0; groups.len()],
        };
        let pairs = words.iter().copied().zip(groups.iter().copied());
        self.bars.warm(groups);
        self.bars.raise(pairs.clone());
        let rows = self.bars.passing(pairs);
        if rows.is_empty() {
            return Ok(());
        }
        let chunk = self.chunks.len() as u32;
        self.candidates.extend(rows.iter().zip(0..).map(|(source, row)| {
            let (word, group) = (words[*source as usize], groups[*source as usize] as u32);
            Candidate { word, group, chunk, row }
        }));
        let rows = UInt32Array::from(rows);
        let copies = columns.iter().map(|column| take(column, &rows, None));
        self.push_chunk(copies.collect::<Result<_, _>>()?)?;

        let needed = self.pruned.0.max(self.bars.word_count());
        let bytes = self.chunk_bytes + self.candidates.len() * size_of::<Candidate>();
        let is_bloated = self.candidates.len() > 3 * needed || self.chunks.len() > needed.max(64);
        if is_bloated && bytes > self.pruned.1 + SLACK_BYTES {
            self.prune()?;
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
        let rest = taken.split_off(taken.partition_point(|row| (row.group as usize) < groups));
        let mut lengths = vec![0; groups];
        taken.iter().for_each(|row| lengths[row.group as usize] += 1);
        let columns = match taken.is_empty() {
            true => self.types.iter().map(new_empty_array).collect(),
            false => gather(&self.chunks, &taken)?,
        };
        self.bars.remove_first(groups);
        self.keep(
            rest.into_iter()
                .map(|row| Candidate { group: row.group - groups as u32, ..row })
                .collect(),
        )?;
        Ok((lengths, columns))
    }
}
