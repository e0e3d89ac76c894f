//! One thread's part in an aggregation.
//!
//! It starts with a table of its own. If that outgrows the cache, it turns to splitting runs of
//! rows by hash and feeding each bucket to a table that all threads share.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;

use super::accumulators::Scratch;
use super::known_bars::KnownBars;
use super::run::AggregateState;
use super::table::GroupTable;
use crate::common::group_values::GroupIndexer;
use crate::exec::portable::Phase;
use crate::exec::radix::{BUCKETS, RadixPartitioner};

/// Up to this many groups, splitting costs more than the cache misses that it saves.
pub(super) const MAX_LOCAL_GROUPS: usize = 1 << 17;
/// The same for a table whose groups are fewer, and yet enough to fill all buckets,
const MAX_LOCAL_BYTES: usize = 2 << 20;
/// unless each takes at most this much.
const LIGHT_GROUP_BYTES: usize = 256;
/// Up to this many groups, one table may serve all threads.
pub(super) const FEW_GROUPS: usize = MAX_LOCAL_GROUPS / 2;
/// Fewer groups say little about how often keys repeat.
const TRIAL_GROUPS: usize = 4096;
/// A run pulls every table through the cache once, so it should have about a row per group.
const RUN_ROWS: std::ops::RangeInclusive<usize> = 1 << 18..=1 << 20;
/// A run that takes this much, with its copy, stops at the least of those.
const RUN_BYTES: usize = 48 << 20;
/// Rows per group from which a thread's own table pays, as with sorted input or a hot key.
const GOOD_REDUCTION: usize = 8;
/// A screen is poor if it passes more than one row in this many,
const GOOD_SCREENING: usize = 8;
/// and is taken to stay so after this many windows in a row.
const MAX_POOR_WINDOWS: usize = 4;

pub(super) struct Worker<'a> {
    pub state: &'a AggregateState,
    pub own: Option<GroupTable>,
    /// The rows that `own` has stood for.
    seen: usize,
    run: RadixPartitioner,
    pub scratch: Scratch,
    /// Whether the next window of a row group is likely to have no row that matters.
    pub is_sated: bool,
    pub known_bars: Option<KnownBars>,
    /// How many more small windows are screened without asking the tables for their bars.
    pub unasked_windows: usize,
    poor_windows: usize,
}

impl<'a> Worker<'a> {
    pub fn new(state: &'a AggregateState) -> Result<Self> {
        let (own, run) = (Some(own_table(state)?), RadixPartitioner::new(&state.env.budget));
        let (scratch, is_sated, known_bars, seen, unasked_windows, poor_windows) =
            Default::default();
        Ok(Self {
            state,
            own,
            seen,
            run,
            scratch,
            is_sated,
            known_bars,
            unasked_windows,
            poor_windows,
        })
    }

    /// Takes rows of the operator's input.
    pub async fn push(&mut self, input: &RecordBatch) -> Result<()> {
        let state = self.state;
        let timer = state.env.compute.timer();
        let rows = match state.layout.phase {
            Phase::Final => input.clone(),
            _ => state.layout.carried_columns(input)?,
        };
        drop(timer);
        self.push_carried(rows).await
    }

    /// Takes rows of the layout's carried columns, or in the final phase states.
    pub async fn push_carried(&mut self, rows: RecordBatch) -> Result<()> {
        let state = self.state;
        let timer = state.env.compute.timer();
        if let Some(table) = &mut self.own {
            table.add(&rows, &mut self.scratch)?;
            drop(timer);
            return self.review(rows.num_rows()).await;
        }
        let keys = rows.columns()[..state.layout.key_count()].to_vec();
        self.run.push(rows, &keys)?;
        drop(timer);
        let wanted = if self.run.bytes() < RUN_BYTES { state.group_count() } else { 0 };
        let run_rows = wanted.clamp(*RUN_ROWS.start(), *RUN_ROWS.end());
        let run_rows = state.env.rows_per_thread(run_rows);
        if !state.make_room(&mut self.run).await? {
            self.flush().await?;
        } else if self.run.has_reached(run_rows) {
            state.enqueue(&mut self.run, state.env.staging_divisor(), &mut self.scratch).await?;
        }
        Ok(())
    }

    /// Decides, after this many more rows, whether the thread's own table still pays.
    pub async fn review(&mut self, rows: usize) -> Result<()> {
        let Some(table) = &mut self.own else { return Ok(()) };
        self.seen += rows;
        let groups = table.group_count();
        // Keys that have hardly repeated by now will overflow the table. Another thread may have
        // found that out already.
        let known = if groups >= TRIAL_GROUPS { groups.max(self.state.group_count()) } else { 0 };
        let will_overflow = known > MAX_LOCAL_GROUPS / 4 && self.seen < groups + groups / 8;
        if !table.try_reserve() || will_overflow || is_heavy(table) {
            return self.give_up_own().await;
        }
        if groups > MAX_LOCAL_GROUPS {
            self.give_up_own().await?;
            if std::mem::take(&mut self.seen) >= GOOD_REDUCTION * groups {
                self.own = Some(own_table(self.state)?);
            }
        }
        Ok(())
    }

    /// Hands the groups of the thread's own table on to the shared ones.
    pub async fn give_up_own(&mut self) -> Result<()> {
        let Some(table) = self.own.take() else { return Ok(()) };
        self.state.merge(table, &mut self.scratch).await
    }

    /// Notes that a screen passed so many of `count` rows. If it passes many time after time,
    /// threads would fight over a shared table, and so this one turns back to its own.
    pub fn review_screen(&mut self, passed: usize, count: usize) -> Result<()> {
        if self.poor_windows < MAX_POOR_WINDOWS {
            self.poor_windows =
                (self.poor_windows + 1) * usize::from(passed * GOOD_SCREENING > count);
        }
        if !self.shares_unsplit() && self.own.is_none() && self.state.group_count() < 4 * BUCKETS {
            (self.own, self.seen) = (Some(own_table(self.state)?), 0);
        }
        Ok(())
    }

    pub fn shares_unsplit(&self) -> bool {
        self.poor_windows < MAX_POOR_WINDOWS
    }

    async fn flush(&mut self) -> Result<()> {
        self.state.enqueue(&mut self.run, 1, &mut self.scratch).await
    }

    pub async fn finish(mut self) -> Result<()> {
        self.give_up_own().await?;
        self.flush().await
    }
}

/// Large states would be held by every thread, and then merged.
pub(super) fn is_heavy(table: &GroupTable) -> bool {
    let groups = table.group_count();
    (4 * BUCKETS..MAX_LOCAL_GROUPS / 4).contains(&groups)
        && table.size() > MAX_LOCAL_BYTES.max(LIGHT_GROUP_BYTES * groups)
}

fn own_table(state: &AggregateState) -> Result<GroupTable> {
    let indexer = GroupIndexer::for_scanned(&state.layout.key_schema)?;
    GroupTable::new(&state.layout, indexer, state.env.budget.claim())
}
