//! Aggregates a Parquet scan's row groups. Keys are hashed once for each entry of a dictionary, and
//! the other columns are decoded only for the rows that an aggregate's screen lets pass.

use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::Result;
use datafusion_fu_parquet::{RowGroup, Selection};
use itertools::Itertools;

use super::accumulators::Scratch;
use super::entries::Entries;
use super::known_bars::{KeyBars, KnownBars};
use super::reading::Reading;
use super::table::GroupTable;
use super::worker::{FEW_GROUPS, Worker, is_heavy};
use crate::exec::radix::{BUCKETS, RadixPartitioner};
use crate::udf::accumulators::{Bars, Screen};

/// What a row of a window takes beside its entry: a code, a word with its code, and three positions.
const BYTES_PER_ROW: usize = 28;
/// What an entry takes beside its key: a group, a place, a segment and its bars.
const BYTES_PER_ENTRY: usize = 52;
/// Rows per entry from which codes pay. With fewer, the longer runs of plain batches are better.
const GOOD_REPETITION: usize = 2;
/// With fewer entries, a window's visit to each shared table costs more than its work there.
const WORTHWHILE_ENTRIES: usize = 128 * BUCKETS;
/// Once the tables' bars have ruled out little, this many small windows go without them.
const UNASKED_WINDOWS: usize = 15;

/// The rows of a window that can still matter, and their keys.
struct Window {
    rows: Selection,
    entries: Entries,
    /// The entry of each of `rows`.
    codes: Vec<u32>,
    /// Whether its rows go to the table for all buckets, as long as there is one.
    is_unsplit: bool,
}

impl Worker<'_> {
    /// Waits for a leader's bars.
    pub async fn follow(&mut self, reading: &Reading) -> Result<()> {
        let Some((bars, _)) = reading.first_bars.wait().await else { return Ok(()) };
        self.is_sated = true;
        self.learn(bars)
    }

    pub async fn read(
        &mut self,
        reading: &Reading,
        group: &mut RowGroup,
        mut leads: bool,
    ) -> Result<()> {
        if let Some(known) = self.known_bars.as_mut().filter(|_| self.is_sated) {
            let is_ruled_out = reading.rules_out(group, known).await?;
            self.known_bars.take_if(|known| !known.try_reserve());
            if is_ruled_out {
                return Ok(());
            }
        }
        let all = (0..reading.input.fields().len()).collect_vec();
        let order = reading.order.iter().flat_map(|(order, _)| order.columns());
        let early = reading.keys.columns().iter().chain(order).copied().collect_vec();
        let first = if self.is_sated { reading.keys.columns() } else { &all };
        group.load(first).await?;
        while let Some(rows) = group.next_window(&early) {
            group.expect(first, &rows)?;
            let is_read = self.read_by_code(reading, group, rows.clone(), leads).await?;
            if std::mem::take(&mut leads) {
                reading.release_followers(None);
            }
            if is_read {
                continue;
            }
            self.is_sated = false;
            group.load(&all).await?;
            let mut cursor = group.cursor(&all, rows)?;
            while let Some((columns, _)) = group.next_batch(&mut cursor)? {
                self.push(&RecordBatch::try_new(Arc::clone(&reading.input), columns)?).await?;
                tokio::task::consume_budget().await;
            }
        }
        Ok(())
    }

    /// False, with nothing done, where codes would not pay or memory does not allow them.
    async fn read_by_code(
        &mut self,
        reading: &Reading,
        group: &mut RowGroup,
        mut rows: Selection,
        leads: bool,
    ) -> Result<bool> {
        let (count, mut claim) = (rows.len(), self.state.env.claim());
        if !claim.try_resize(count * BYTES_PER_ROW) {
            return Ok(false);
        }
        if let Some(known) = &mut self.known_bars {
            rows = reading.open_rows(group, known, rows)?;
            self.known_bars.take_if(|known| !known.try_reserve());
            if rows.is_empty() {
                self.is_sated = true;
                return Ok(true);
            }
        }
        let Some((keys, codes)) = reading.keys(group, &rows)? else { return Ok(false) };
        let key_bytes: usize = keys.iter().map(Array::get_array_memory_size).sum();
        let entries = Entries::new(keys);
        let bytes = count * BYTES_PER_ROW + entries.len() * BYTES_PER_ENTRY + 2 * key_bytes;
        if entries.len() * GOOD_REPETITION > count || !claim.try_resize(bytes) {
            return Ok(false);
        }
        let shares_bars = self.choose_tables(reading, entries.len(), leads).await?;
        let is_unsplit = shares_bars && self.shares_unsplit();
        let mut window = Window { rows, entries, codes, is_unsplit };
        if let Some(screen) = reading.screen {
            if window.entries.len() < WORTHWHILE_ENTRIES && self.unasked_windows > 0 {
                self.unasked_windows -= 1;
                return self.stage(reading, screen, group, window).await.map(|()| true);
            }
            self.screen(reading, screen, group, &mut window, shares_bars).await?;
        }
        self.is_sated = window.rows.is_empty();
        if !self.is_sated {
            self.feed(reading, group, &mut window).await?;
        }
        if let Some(screen) = reading.screen.filter(|_| shares_bars) {
            if leads && !reading.first_bars.initialized() {
                self.lead(reading, screen, &mut window).await?;
            }
            self.review_screen(window.codes.len(), count)?;
        }
        self.review(count).await.map(|()| true)
    }

    /// Narrows `window` to the rows that can reach the tables' bars.
    async fn screen(
        &mut self,
        reading: &Reading,
        screen: Screen,
        group: &mut RowGroup,
        window: &mut Window,
        shares_bars: bool,
    ) -> Result<()> {
        let (bars, mut used) = self.bars(screen, window).await?;
        let (keys, screens_alone) = (used.len(), screen.order.is_some() && bars.are_tracked());
        if shares_bars {
            // A key that is closed to all of this row group may be closed to later ones.
            let best = reading.best_word(group);
            used.retain(|entry| bars.get(*entry as usize) < best);
            if !used.is_empty() {
                self.learn(&KeyBars::of(&window.entries, &bars, used)?)?;
            }
        }
        reading.narrow(group, bars, (&mut window.rows, &mut window.codes)).await?;
        // With sorted keys, or few rows for most of them, the tables' bars rule out little.
        let is_futile = 2 * window.rows.len() > keys && self.state.group_count() > 2 * keys;
        if screens_alone && is_futile && self.own.is_none() {
            self.unasked_windows = UNASKED_WINDOWS;
        }
        Ok(())
    }

    /// Gives the waiting threads the bars of the keys of `window`, if the pool has room for them.
    async fn lead(&mut self, reading: &Reading, screen: Screen, window: &mut Window) -> Result<()> {
        let ((bars, used), mut claim) = (self.bars(screen, window).await?, self.state.env.claim());
        let bars = KeyBars::of(&window.entries, &bars, used)?;
        reading.release_followers(claim.try_resize(bars.size()).then_some((bars, claim)));
        Ok(())
    }

    /// Readies the thread for a window of this many entries. Says whether threads share their bars.
    async fn choose_tables(
        &mut self,
        reading: &Reading,
        entries: usize,
        leads: bool,
    ) -> Result<bool> {
        let known = self.own.as_ref().map_or(0, |own| own.group_count());
        let has_many = entries.max(known) > FEW_GROUPS;
        let shares_bars = reading.screen.is_some() && !has_many;
        if leads && !shares_bars {
            reading.release_followers(None);
        }
        if has_many || (shares_bars && self.shares_unsplit()) {
            self.give_up_own().await?;
        }
        Ok(shares_bars)
    }

    /// Shows `change` the one table that takes every key, and says whether there is one.
    async fn visit_whole(
        &mut self,
        is_unsplit: bool,
        change: impl FnOnce(&mut GroupTable, &mut Scratch) -> Result<()>,
    ) -> Result<bool> {
        match &mut self.own {
            Some(table) => {
                let _timer = self.state.env.compute.timer();
                change(table, &mut self.scratch).map(|()| true)
            }
            None => Ok(is_unsplit && self.state.visit_unsplit(&mut self.scratch, change).await?),
        }
    }

    /// The bars of the window's entries as the tables have them now, and the entries that are used.
    async fn bars(&mut self, screen: Screen, window: &mut Window) -> Result<(Bars, Vec<u32>)> {
        let Window { entries, codes, is_unsplit, .. } = window;
        let mut bars = Bars::new(screen.n);
        bars.grow_to(entries.len());
        if self.own.is_some() || *is_unsplit {
            let used = entries.used_by(codes);
            let read = |table: &mut GroupTable, Scratch { groups, .. }: &mut Scratch| {
                entries.assign((0, table), &used, groups)?;
                table.read_bars(screen, groups, &mut bars, &used);
                Ok(())
            };
            if self.visit_whole(*is_unsplit, read).await? {
                return Ok((bars, used));
            }
        }
        let groups = &mut self.scratch.groups;
        entries.split(codes)?;
        let used = entries.used_by(codes);
        let by_bucket = entries.by_bucket(&used);
        let filled = (0..BUCKETS).filter(|bucket| !by_bucket[*bucket].is_empty()).collect();
        let read = |bucket: usize, table: &mut GroupTable| {
            let own = &used[by_bucket[bucket].clone()];
            entries.assign((bucket, table), own, groups)?;
            table.read_bars(screen, groups, &mut bars, own);
            Ok(())
        };
        self.state.visit(filled, read).await.map(|()| (bars, used))
    }

    fn learn(&mut self, bars: &KeyBars) -> Result<()> {
        let Self { state, known_bars, .. } = self;
        let new = || KnownBars::new(&state.layout.key_schema, state.env.claim());
        let mut known = known_bars.take().map_or_else(new, Ok)?;
        known.learn(bars)?;
        *known_bars = known.try_reserve().then_some(known);
        Ok(())
    }

    /// Decodes the rows that beat the others of their `window`, with their keys. They then wait for
    /// the tables among those of other windows.
    async fn stage(
        &mut self,
        reading: &Reading,
        screen: Screen,
        group: &mut RowGroup,
        Window { mut rows, entries, mut codes, .. }: Window,
    ) -> Result<()> {
        let mut bars = Bars::new(screen.n);
        bars.grow_to(entries.len());
        reading.narrow(group, bars, (&mut rows, &mut codes)).await?;
        let mut codes = codes.as_slice();
        group.load(reading.payload.columns()).await?;
        let mut cursor = group.cursor(reading.payload.columns(), rows)?;
        while let Some((columns, count)) = group.next_batch(&mut cursor)? {
            let own_codes;
            (own_codes, codes) = codes.split_at(count);
            let mut carried = entries.keys_at(&own_codes.to_vec().into())?;
            carried.extend(reading.payload.evaluate(columns, count)?.split_off(carried.len()));
            let schema = Arc::clone(&self.state.layout.carried_schema);
            self.push_carried(RecordBatch::try_new(schema, carried)?).await?;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    /// Decodes the payload of the window's rows, and adds it to their groups.
    async fn feed(
        &mut self,
        reading: &Reading,
        group: &mut RowGroup,
        Window { rows, entries, codes, is_unsplit }: &mut Window,
    ) -> Result<()> {
        let state = self.state;
        group.load(reading.payload.columns()).await?;
        let mut cursor = group.cursor(reading.payload.columns(), rows.clone())?;
        let mut run = RadixPartitioner::new(&state.env.budget);
        // The rows that are decoded, and have yet to reach a table.
        let mut staged = 0..0;
        while let Some((columns, count)) = group.next_batch(&mut cursor)? {
            let timer = state.env.compute.timer();
            let columns = reading.payload.evaluate(columns, count)?;
            let rows = RecordBatch::try_new(Arc::clone(&reading.schema), columns)?;
            staged.end += count;
            drop(timer);
            let update = |table: &mut GroupTable, scratch: &mut Scratch| {
                entries.assign((0, table), &codes[staged.clone()], &mut scratch.groups)?;
                table.update_assigned(&rows, scratch)
            };
            if self.visit_whole(*is_unsplit, update).await? {
                staged.start = staged.end;
                if let Some(table) = &mut self.own
                    && (!table.try_reserve() || (reading.screen.is_none() && is_heavy(table)))
                {
                    self.give_up_own().await?;
                }
            } else {
                let timer = state.env.compute.timer();
                entries.split(codes)?;
                run.push_unhashed(rows);
                drop(timer);
                let is_last = staged.end == codes.len();
                if !state.make_room(&mut run).await? || run.has_reached(usize::MAX) || is_last {
                    // Accumulators then meet each group once, with all of its rows.
                    let (placement, segments) = entries.sort(&codes[staged.clone()]);
                    let update = |bucket, table: &mut GroupTable, rows: &RecordBatch| {
                        let groups = &mut self.scratch.groups;
                        entries.assign_sorted((bucket, table), &segments, groups)?;
                        table.update_assigned(rows, &mut self.scratch)
                    };
                    let finish = || run.finish_as(placement, &state.env.budget);
                    state.distribute(finish, update).await?;
                    staged.start = staged.end;
                }
            }
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}
