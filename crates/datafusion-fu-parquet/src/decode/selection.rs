//! The rows of a row group that are wanted.

use std::ops::Range;

use datafusion::parquet::arrow::arrow_reader::RowSelection;

/// Some rows of a window, which is a stretch of a row group.
#[derive(Debug, Clone)]
pub struct Selection {
    window: Range<usize>,
    /// From the window's start and ascending, unless every row is wanted.
    offsets: Option<Vec<u32>>,
}

impl Selection {
    pub(crate) fn all(window: Range<usize>) -> Self {
        Self { window, offsets: None }
    }

    pub fn len(&self) -> usize {
        self.offsets.as_ref().map_or(self.window.len(), Vec::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows at these ascending `positions` among the selected ones.
    #[must_use]
    pub fn at(&self, mut positions: Vec<u32>) -> Self {
        if positions.len() == self.len() {
            return self.clone();
        }
        if let Some(offsets) = &self.offsets {
            positions.iter_mut().for_each(|position| *position = offsets[*position as usize]);
        }
        Self { window: self.window.clone(), offsets: Some(positions) }
    }

    /// The rows at a range of positions.
    #[must_use]
    pub fn slice(&self, positions: Range<usize>) -> Self {
        let start = self.window.start;
        match &self.offsets {
            None => Self::all(start + positions.start..start + positions.end),
            Some(offsets) => {
                Self { window: self.window.clone(), offsets: Some(offsets[positions].to_vec()) }
            }
        }
    }

    /// From the first selected row to the last.
    pub(super) fn span(&self) -> Range<usize> {
        let span = self.within(&self.window).span();
        self.window.start + span.start..self.window.start + span.end
    }

    /// The selected rows of `page`, counted from its start.
    pub(super) fn within(&self, page: &Range<usize>) -> Rows<'_> {
        let start = self.window.start;
        let Some(offsets) = &self.offsets else {
            let place = |row: usize| row.clamp(page.start, page.end) - page.start;
            return Rows::Range(place(start), place(self.window.end));
        };
        let place = |row: usize| offsets.partition_point(|offset| start + (*offset as usize) < row);
        let shift = start.wrapping_sub(page.start) as u32;
        Rows::Listed(&offsets[place(page.start)..place(page.end)], shift)
    }

    /// For Parquet's own reader, in a row group of this many `rows`.
    pub(crate) fn to_row_selection(&self, rows: usize) -> RowSelection {
        let Some(offsets) = &self.offsets else {
            return RowSelection::from_consecutive_ranges([self.window.clone()].into_iter(), rows);
        };
        let each = offsets.iter().map(|offset| self.window.start + *offset as usize);
        RowSelection::from_consecutive_ranges(each.map(|row| row..row + 1), rows)
    }
}

/// Ascending positions in a page.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rows<'a> {
    Range(usize, usize),
    /// Each with the second field added, which wraps.
    Listed(&'a [u32], u32),
}

impl Rows<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Range(start, end) => end - start,
            Self::Listed(offsets, _) => offsets.len(),
        }
    }

    pub fn span(self) -> Range<usize> {
        let Self::Listed(offsets, shift) = self else {
            return self.start()..self.start() + self.len();
        };
        self.start()..offsets.last().map_or(0, |last| last.wrapping_add(shift) as usize + 1)
    }

    fn start(self) -> usize {
        match self {
            Self::Range(start, _) => start,
            Self::Listed(offsets, shift) => {
                offsets.first().map_or(0, |first| first.wrapping_add(shift) as usize)
            }
        }
    }

    /// Appends what `value` gives for each position.
    #[inline(always)]
    pub fn extend<T>(self, out: &mut Vec<T>, value: impl Fn(usize) -> T) {
        match self {
            Self::Range(start, end) => out.extend((start..end).map(value)),
            Self::Listed(offsets, shift) => {
                out.extend(offsets.iter().map(|offset| value(offset.wrapping_add(shift) as usize)));
            }
        }
    }
}
