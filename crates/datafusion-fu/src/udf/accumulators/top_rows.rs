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
        let (candidates, chunks) = Default::default();
        Self { pick, direction, types, bars, candidates, chunks, chunk_bytes: 0, pruned: (0, 0) }
    }

    fn winners(&mut self) -> Result<Vec<Candidate>> {
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.retain(|row| row.word <= self.bars.get(row.group as usize));
        (self.pick)(&candidates, &self.chunks, &mut self.bars)
    }

    /// Frees everything but `rows`.
    fn keep(&mut self, mut rows: Vec<Candidate>) -> Result<()> {
        let chunks = std::mem::take(&mut self.chunks);
        self.chunk_bytes = 0;
        if !rows.is_empty() {
            self.push_chunk(gather(&chunks, &rows, self.types.len())?)?;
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
        let words = match (columns.first(), self.direction) {
            (Some(first), Some(direction)) => normalized_keys(first, direction),
            (Some(first), None) => normalized_keys(&canonical(first)?, TIE_BREAK),
            (None, _) => vec![0; groups.len()],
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
            let winners = self.winners()?;
            self.keep(winners)?;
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
            false => gather(&self.chunks, &taken, self.types.len())?,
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
