//! The second state machine of `retention`, which adds the cells that retain no one.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::cohorts::{SEEN, SIZE};
use super::periods::Periods;
use super::{NAME, period_limit};
use crate::common::kernels::longs;
use crate::exec::keyed::{Held, KeyedScan, Output, Piece};
use crate::functions::events::job::{Job, Passes, Setup, TIME};

pub(super) const COUNT: &str = "count";
const MAX_CELLS: i64 = 100_000_000;
const BATCH_ROWS: usize = 8192;

/// Reads the counts by cohort and number, and gives the cohort's start, the number, the cohort's
/// size and the count.
pub(in crate::functions::events) static CELLS: Job =
    Job { function: NAME, passes: Passes::Nothing, ..Job::new("retention_cells", CellScan::start) };

/// Neighbouring cells of a cohort, with one count.
#[derive(Debug, Clone, Default)]
struct Cells {
    start: i64,
    size: i64,
    numbers: Range<i64>,
    retained: i64,
}

struct CellScan {
    /// Of the cohort, the number and the count.
    places: Vec<usize>,
    periods: Periods,
    limit: i64,
    last_period: i64,
    /// Those of the latest cohort that are yet to come, as if they retained no one.
    rest: Cells,
    count: i64,
}

impl CellScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        Ok(Box::new(Self {
            places: [setup.places(TIME), setup.places(COUNT)].concat(),
            periods: Periods::new(setup, setup.output[0].data_type())?,
            limit: period_limit(setup)?,
            last_period: 0,
            rest: Cells::default(),
            count: 0,
        }))
    }

    fn open(&mut self, cohort: i64, size: i64) -> Result<Cells> {
        let numbers = 0..self.limit.min(self.last_period - cohort + 1);
        self.count += numbers.end;
        if self.count > MAX_CELLS {
            return exec_err!(
                "{NAME}: the result may have at most {MAX_CELLS} rows, got more; give periods, use a \
                 longer period, or filter out times that lie far from the rest"
            );
        }
        Ok(Cells { start: self.periods.start(cohort)?, size, numbers, retained: 0 })
    }
}

impl KeyedScan for CellScan {
    fn scan(&mut self, piece: &Piece, _: &mut Held) -> Result<Output> {
        let columns: Vec<_> = piece.new_rows(&self.places).iter().map(longs).try_collect()?;
        let mut all = Vec::new();
        for row in 0..piece.rows.num_rows() {
            match [0, 1, 2].map(|column| columns[column].value(row)) {
                [SEEN, period, _] => self.last_period = period,
                [cohort, SIZE, size] => {
                    let next = self.open(cohort, size)?;
                    all.push(std::mem::replace(&mut self.rest, next));
                }
                [_, number, retained] => {
                    all.push(Cells { numbers: self.rest.numbers.start..number, ..self.rest });
                    all.push(Cells { numbers: number..number + 1, retained, ..self.rest });
                    self.rest.numbers.start = number + 1;
                }
            }
        }
        all.extend((!piece.is_open).then(|| self.rest.clone()));

        let mut rows = all.into_iter().flat_map(|Cells { start, size, numbers, retained }| {
            numbers.map(move |number| [start, number, size, retained])
        });
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = rows.by_ref().take(BATCH_ROWS).collect_vec();
            let column = |at: usize| -> ArrayRef {
                Arc::new(Int64Array::from_iter_values(batch.iter().map(|row| row[at])))
            };
            (!batch.is_empty()).then(|| Ok((0..4).map(column).collect()))
        })))
    }
}
