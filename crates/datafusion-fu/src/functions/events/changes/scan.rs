//! The state machine of `apply_changes` and `change_history`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, StructArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::tracked::Tracked;
use crate::common::canonical::canonical;
use crate::common::kernels::{NO_ROW, RowOrder, strict_cast};
use crate::exec::keyed::{Held, KeyedScan, Output, Piece, one_batch};
use crate::functions::events::flags::flags_in;
use crate::functions::events::job::{ASCENDING, DESCENDING, FLAGS, Job, Passes, ROW, Setup, TIME};

pub(in crate::functions::events) static CURRENT: Job = job("apply_changes");
/// Adds each version's start and end, and whether it is open.
pub(in crate::functions::events) static HISTORY: Job = job("change_history");

/// Of the changes at one sequence, the first counts.
const fn job(name: &'static str) -> Job {
    Job {
        passes: Passes::All,
        order: |_| Ok(vec![(TIME, ASCENDING), (FLAGS, DESCENDING)]),
        breaks_ties: |_| true,
        ..Job::new(name, ChangeScan::start)
    }
}

struct ChangeScan {
    function: &'static str,
    sequence: Vec<usize>,
    deletes: Option<usize>,
    passed: Vec<usize>,
    is_partial: bool,
    history: Option<History>,
    /// The latest change that counted.
    latest: u32,
    /// The change that opened the current version, if there is one.
    opened: u32,
    /// The change that has each column's value. Unless changes are partial, one has them all.
    sources: Vec<u32>,
}

struct History {
    tracked: Vec<Tracked>,
    /// Of `valid_from`, if the sequence has several columns.
    fields: Option<Fields>,
}

/// Versions, as rows of a piece.
struct Versions {
    sources: Vec<Vec<u32>>,
    opened: Vec<u32>,
    closed: Vec<u32>,
}

impl ChangeScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        let (passed, sequence, is_partial) =
            (setup.places(ROW), setup.places(TIME), setup.flag("partial")?);
        let tracked = Tracked::all(setup);
        let history =
            setup.output.get(passed.len()).map(|valid_from| match valid_from.data_type() {
                DataType::Struct(fields) if sequence.len() > 1 => {
                    History { tracked, fields: Some(fields.clone()) }
                }
                _ => History { tracked, fields: None },
            });
        Ok(Box::new(Self {
            function: setup.function(),
            deletes: setup.place(FLAGS),
            sources: vec![NO_ROW; if is_partial { passed.len() } else { 1 }],
            sequence,
            passed,
            is_partial,
            history,
            latest: NO_ROW,
            opened: NO_ROW,
        }))
    }

    fn source_of(&self, column: usize) -> usize {
        if self.is_partial { column } else { 0 }
    }

    /// Ends the current version at the change `row`, or at none if it is the key's last.
    fn close(&mut self, row: u32, versions: &mut Versions) {
        if self.opened != NO_ROW && (self.history.is_some() || row == NO_ROW) {
            versions.sources.iter_mut().zip(&self.sources).for_each(|(all, own)| all.push(*own));
            versions.opened.push(self.opened);
            versions.closed.push(row);
        }
        self.opened = NO_ROW;
    }

    fn columns(&self, piece: &Piece, versions: &Versions) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for (places, rows) in
            self.passed.chunks(self.passed.len() / self.sources.len()).zip(&versions.sources)
        {
            columns.extend(piece.take(places, rows)?);
        }
        let Some(History { fields, .. }) = &self.history else { return Ok(columns) };
        for rows in [&versions.opened, &versions.closed] {
            let parts = piece.take(&self.sequence, rows)?;
            let Some(fields) = fields else {
                columns.extend(parts);
                continue;
            };
            let nulls = NullBuffer::from_iter(rows.iter().map(|row| *row != NO_ROW));
            let parts =
                parts.iter().zip(fields).map(|(part, own)| strict_cast(part, own.data_type()));
            columns.push(Arc::new(StructArray::try_new(
                fields.clone(),
                parts.try_collect()?,
                Some(nulls),
            )?));
        }
        let is_current = versions.closed.iter().map(|row| *row == NO_ROW).collect();
        columns.push(Arc::new(BooleanArray::new(is_current, None)));
        Ok(columns)
    }
}

impl KeyedScan for ChangeScan {
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output> {
        let sequence = self.sequence.iter().map(|place| piece.column(*place));
        if sequence.clone().any(|column| column.logical_null_count() > 0) {
            return exec_err!(
                "{}: each change needs a sequence, got NULL; filter those rows out, or give them one \
                 with coalesce",
                self.function
            );
        }
        let sequence = RowOrder::new(sequence.map(|column| (column, ASCENDING)))?;
        let deletes = flags_in(piece, self.deletes, 0);
        // For each source, the rows that leave it as it was.
        let skipped =
            |place: &usize| piece.column(*place).logical_nulls().filter(|_| self.is_partial);
        let skipped = self.passed.iter().take(self.sources.len()).map(skipped).collect_vec();
        let is_set =
            |source: usize, row| skipped[source].as_ref().is_none_or(|own| own.is_valid(row));
        let mut tracked = Vec::new();
        for own in self.history.iter().flat_map(|own| &own.tracked) {
            let values = canonical(&own.values(piece.column(self.passed[own.column])))?;
            tracked.push((self.source_of(own.column), RowOrder::new([(&values, ASCENDING)])?));
        }

        let sources = vec![Vec::new(); self.sources.len()];
        let mut versions = Versions { sources, opened: Vec::new(), closed: Vec::new() };
        for (rows, is_last) in piece.keys() {
            for row in rows {
                if self.latest != NO_ROW && sequence.compare(self.latest as usize, row).is_eq() {
                    continue;
                }
                self.latest = row as u32;
                if deletes[row] != 0 {
                    self.close(self.latest, &mut versions);
                    continue;
                }
                let differs = |(source, values): &(usize, RowOrder)| {
                    is_set(*source, row)
                        && values.compare(self.sources[*source] as usize, row).is_ne()
                };
                if self.opened == NO_ROW {
                    self.sources.fill(self.latest);
                    self.opened = self.latest;
                } else if tracked.iter().any(differs) {
                    self.close(self.latest, &mut versions);
                    self.opened = self.latest;
                }
                let set =
                    self.sources.iter_mut().enumerate().filter(|(source, _)| is_set(*source, row));
                set.for_each(|(_, own)| *own = row as u32);
            }
            if is_last {
                self.close(NO_ROW, &mut versions);
                self.latest = NO_ROW;
            }
        }
        if self.opened != NO_ROW {
            self.sources.iter_mut().for_each(|row| held.keep(row));
        }
        held.keep(&mut self.opened);
        held.keep(&mut self.latest);
        self.columns(piece, &versions).map(one_batch)
    }
}
