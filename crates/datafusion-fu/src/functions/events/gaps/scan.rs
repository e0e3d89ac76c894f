//! The state machine of `fill_gaps`, which finds the gaps.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, Int64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use itertools::Itertools;

use super::NAME;
use super::fill::{Column, Fill, Gap};
use super::grid::{Grid, MAX_STEPS};
use crate::common::kernels::{NO_ROW, longs};
use crate::exec::keyed::{Held, KeyedScan, Output, Piece, one_batch};
use crate::functions::events::job::{Job, Passes, ROW, Setup, TIME};
use crate::udf::constant;

const BATCH_ROWS: usize = 8192;
/// Of one key. It is the greatest limit that Ballista can send.
pub(super) const MAX_ROWS: usize = u32::MAX as usize;

/// Adds whether each row fills a gap.
pub(in crate::functions::events) static FILL_GAPS: Job =
    Job { passes: Passes::ReadOrNull, ..Job::new(NAME, GapScan::start) };

struct GapScan {
    time: usize,
    passed: Vec<usize>,
    grid: Grid,
    columns: Vec<Column>,
    followed: Vec<Followed>,
    /// Those that are found and not yet filled.
    gaps: Vec<Gap>,
    /// The key's origin, its latest time, and its first step that is not accounted for.
    origin: Option<i64>,
    latest: Option<i64>,
    next_step: i64,
    /// The key's rows so far.
    row_count: usize,
}

/// A column that is filled from its neighbours.
struct Followed {
    column: usize,
    /// The key's latest row with a value.
    latest: u32,
    /// The first gap that waits for a value after it.
    waiting: usize,
}

fn too_long(steps: i64) -> String {
    format!(
        "{NAME}: one key's grid may have at most {MAX_STEPS} steps, got {steps}; use a longer every, \
         or set first and last nearer to each other"
    )
}

impl GapScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        let (time, columns) = (setup.input(TIME)?, Column::all(setup)?);
        let grid = Grid::new(setup, &time.data_type)?;
        match grid.first.zip(grid.last) {
            Some((first, last)) if first > last => {
                let [first, last] =
                    ["first", "last"].map(|name| setup.required(name).map(constant::describe));
                return plan_err!(
                    "{NAME}: first must not be after last, got {} and {}; swap them",
                    first?,
                    last?
                );
            }
            Some((first, last)) if grid.steps_to(first, last) >= MAX_STEPS => {
                return plan_err!("{}", too_long(grid.steps_to(first, last) + 1));
            }
            _ => {}
        }
        let followed = columns.iter().positions(|column| column.fill.reads_neighbours());
        Ok(Box::new(Self {
            time: time.place,
            passed: setup.places(ROW),
            followed: followed
                .map(|column| Followed { column, latest: NO_ROW, waiting: 0 })
                .collect(),
            columns,
            gaps: Vec::new(),
            origin: grid.first,
            latest: None,
            next_step: 0,
            row_count: 0,
            grid,
        }))
    }

    /// Notes that the key of `row` has no rows from the next step up to `end`.
    #[inline]
    fn skip_to(&mut self, end: i64, origin: i64, row: u32) -> Result<()> {
        if end > MAX_STEPS {
            return exec_err!("{}", too_long(end));
        }
        if end > self.next_step {
            self.gaps.push(Gap { row, origin, steps: self.next_step..end });
            for Followed { column, latest, .. } in &self.followed {
                self.columns[*column].neighbours.push([*latest, NO_ROW]);
            }
            self.next_step = end;
        }
        Ok(())
    }

    fn skip_to_last(&mut self, row: u32) -> Result<()> {
        match self.origin.zip(self.grid.last).filter(|(origin, last)| origin <= last) {
            Some((origin, last)) => self.skip_to(self.grid.steps_to(origin, last) + 1, origin, row),
            None => Ok(()),
        }
    }

    fn add(&mut self, piece: &Piece, row: usize, time: i64) -> Result<()> {
        const TWICE: &str = "a key may have each time once";
        if self.latest.replace(time) == Some(time) {
            return self.refuse(piece, row, TWICE, " twice");
        }
        let origin = *self.origin.get_or_insert(time);
        if self.grid.last.is_some_and(|last| time > last) {
            return self.skip_to_last(row as u32);
        }
        if time >= origin {
            let steps = self.grid.steps_to(origin, time);
            match self.grid.step_at(origin, time, steps) {
                _ if steps >= MAX_STEPS => return exec_err!("{}", too_long(steps + 1)),
                None => {
                    let rule =
                        "each time must be whole steps after first, or after the key's first time";
                    return self.refuse(piece, row, rule, "");
                }
                Some(step) if step < self.next_step => {
                    return self.refuse(piece, row, TWICE, " twice");
                }
                Some(step) => {
                    self.skip_to(step, origin, row as u32)?;
                    self.next_step = step + 1;
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn refuse(&self, piece: &Piece, row: usize, rule: &str, how: &str) -> Result<()> {
        let shown = |place: usize| array_value_to_string(piece.column(place), row);
        let keys = self.columns.iter().filter(|column| column.fill == Fill::Key);
        let keys: Vec<_> = keys.map(|column| shown(column.place)).try_collect()?;
        let key = match keys.join(", ") {
            _ if keys.is_empty() => String::new(),
            key => format!(" for the key ({})", key.escape_debug()),
        };
        let bin = self.grid.binning(piece.column(self.time).data_type());
        exec_err!(
            "{NAME}: {rule}, got {}{how}{key}; put the rows on the grid first, as in (SELECT k, {bin} AS \
             ts, sum(x) AS x FROM t GROUP BY 1, 2)",
            shown(self.time)?
        )
    }

    /// The rows that fill the first `count` gaps, which are taken out.
    fn filled(&mut self, piece: &Piece, count: usize) -> Output {
        let gaps = self.gaps.drain(..count).collect_vec();
        let taken = |own: &mut Column| {
            let neighbours = own.neighbours.drain(..count.min(own.neighbours.len())).collect();
            Column { place: own.place, fill: own.fill.clone(), neighbours }
        };
        let (columns, grid, time) =
            (self.columns.iter_mut().map(taken).collect_vec(), self.grid, self.time);
        let piece = Piece { rows: piece.rows.clone(), bounds: Vec::new(), is_open: false };
        let mut points = gaps.clone().into_iter().enumerate().flat_map(
            move |(index, Gap { origin, steps, .. })| {
                let steps = steps.filter(move |step| !grid.is_skipped(origin, *step));
                steps.filter_map(move |step| Some((index, grid.point(origin, step)?)))
            },
        );
        Box::new(std::iter::from_fn(move || {
            let (owners, times): (Vec<_>, Vec<_>) = points.by_ref().take(BATCH_ROWS).unzip();
            let times = Int64Array::from(times);
            let values =
                columns.iter().map(|column| column.values(&piece, time, &gaps, &owners, &times));
            (!owners.is_empty()).then(|| values.chain([Ok(flags(true, owners.len()))]).collect())
        }))
    }
}

fn flags(value: bool, count: usize) -> ArrayRef {
    let values =
        if value { BooleanBuffer::new_set(count) } else { BooleanBuffer::new_unset(count) };
    Arc::new(BooleanArray::new(values, None))
}

impl KeyedScan for GapScan {
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output> {
        let times = longs(piece.column(self.time)).map_err(|cause| {
            exec_datafusion_err!(
                "{NAME}: a time must fit BIGINT: {}; subtract the least from all",
                cause.message()
            )
        })?;
        let nulls = |own: &Followed| piece.column(self.columns[own.column].place).logical_nulls();
        let nulls = self.followed.iter().map(nulls).collect_vec();
        for (rows, is_last) in piece.keys() {
            self.row_count += rows.len();
            if self.row_count > MAX_ROWS - MAX_STEPS as usize {
                return exec_err!(
                    "{NAME}: one key may have at most 4 billion rows, got more; filter some out"
                );
            }
            for row in rows.clone().filter(|row| times.is_valid(*row)) {
                self.add(piece, row, times.value(row))?;
                for (own, nulls) in self.followed.iter_mut().zip(&nulls) {
                    if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                        let waiting = &mut self.columns[own.column].neighbours[own.waiting..];
                        waiting.iter_mut().for_each(|[_, after]| *after = row as u32);
                        (own.latest, own.waiting) = (row as u32, self.gaps.len());
                    }
                }
            }
            if is_last {
                self.skip_to_last(rows.last().map_or(NO_ROW, |row| row as u32))?;
                (self.origin, self.latest) = (self.grid.first, None);
                (self.next_step, self.row_count) = (0, 0);
                for own in &mut self.followed {
                    (own.latest, own.waiting) = (NO_ROW, self.gaps.len());
                }
            }
        }
        let looks_ahead = |own: &&Followed| self.columns[own.column].fill != Fill::Previous;
        let ready = self.followed.iter().filter(looks_ahead).map(|own| own.waiting).min();
        let ready = ready.unwrap_or(self.gaps.len());
        let filled = self.filled(piece, ready);

        self.gaps.iter_mut().for_each(|gap| held.keep(&mut gap.row));
        for own in &mut self.followed {
            own.waiting = own.waiting.saturating_sub(ready);
            held.keep(&mut own.latest);
            self.columns[own.column].neighbours.iter_mut().flatten().for_each(|row| held.keep(row));
        }
        let mut given = piece.new_rows(&self.passed);
        given.push(flags(false, piece.rows.num_rows() - piece.bounds[0]));
        Ok(Box::new(one_batch(given).chain(filled)))
    }
}
