//! Aggregates a Parquet scan's row groups. Keys are hashed once for each entry of a dictionary, and
//! the other columns are decoded only for the rows that an aggregate's screen lets pass.

use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::Result;
use datafusion_fu_parquet::{RowGroup, Selection};
use itertools::Itertools;

use super::entries::Entries;
use super::known_bars::KnownBars;
use super::reading::Reading;
use super::table::GroupTable;
use super::worker::{MAX_LOCAL_GROUPS, Worker, is_heavy};
use crate::exec::radix::{BUCKETS, RadixPartitioner};
use crate::udf::accumulators::{Bars, Screen};

/// What a row of a window takes beside its entry: a code, a word and two positions.
const BYTES_PER_ROW: usize = 28;
/// What an entry takes beside its key: a group, a place, a segment and its bars.
const BYTES_PER_ENTRY: usize = 44;
/// Rows per entry from which codes pay. With fewer, the longer runs of plain batches are better.
const GOOD_REPETITION: usize = 2;
/// A thread whose screen passes more than one row in this many needs a table of its own.
const GOOD_SCREENING: usize = 8;
/// With fewer entries, a window's visit to each shared table costs more than its work there.
const WORTHWHILE_ENTRIES: usize = 128 * BUCKETS;
/// Once the tables' bars have ruled out little, this many small windows go without them.
const UNASKED_WINDOWS: usize = 15;

impl Worker<'_> {
    pub async fn read(
        &mut self,
        reading: &Reading,
        group: &mut RowGroup,
        mut leads: bool,
    ) -> Result<()> {
        let all = (0..reading.input.fields().len()).collect_vec();
        let order = reading.order.iter().flat_map(|(order, _)| order.columns());
        let early = reading.keys.columns().iter().chain(order).copied().collect_vec();
        // Where the last row group had no row to give, the next may well need only its key read.
        let is_sated = self.is_sated.unwrap_or(reading.screen.is_some() && !leads);
        let first = if is_sated { reading.keys.columns() } else { &all };
        group.load(first).await?;
        while let Some(rows) = group.next_window(&early) {
            group.expect(first, &rows)?;
            let is_read = self.read_by_code(reading, group, rows.clone(), leads).await?;
            if std::mem::take(&mut leads) {
                reading.release_followers();
            }
            if is_read {
                continue;
            }
            self.is_sated = Some(false);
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
            if !known.try_reserve() {
                self.known_bars = None;
            }
            if rows.is_empty() {
                self.is_sated = Some(true);
                return Ok(true);
            }
        }
        let Some((keys, mut codes)) = reading.keys(group, &rows)? else { return Ok(false) };
        let key_bytes: usize = keys.iter().map(Array::get_array_memory_size).sum();
        let mut entries = Entries::new(keys);
        if entries.len() * GOOD_REPETITION > count
            || !claim
                .try_resize(count * BYTES_PER_ROW + entries.len() * BYTES_PER_ENTRY + 2 * key_bytes)
        {
            return Ok(false);
        }
        let known = self.own.as_ref().map_or(0, |own| own.group_count());
        let has_many = entries.len() > MAX_LOCAL_GROUPS / 2 || known > MAX_LOCAL_GROUPS / 2;
        // With few keys, one window may rule out most rows of all others. Threads that did not wait
        // for its bars would each decode a row group in full.
        let shares_bars = reading.screen.is_some() && !has_many;
        if leads && !shares_bars {
            reading.release_followers();
        }
        let follows = shares_bars && !leads && self.is_sated.is_none();
        if follows {
            reading.has_bars.wait().await;
        }
        if has_many || follows {
            self.give_up_own().await?;
        }
        let is_small = entries.len() < WORTHWHILE_ENTRIES;
        if let Some(screen) = reading.screen.filter(|_| is_small && self.unasked_windows > 0) {
            self.unasked_windows -= 1;
            let mut bars = Bars::new(screen.n);
            bars.grow_to(entries.len());
            reading.narrow(group, bars, (&mut rows, &mut codes)).await?;
            return self.stage(reading, group, rows, (&entries, &codes)).await.map(|()| true);
        }
        if let Some(screen) = reading.screen {
            let (bars, used) = self.bars(screen, &mut entries, &mut codes).await?;
            let (keys, screens_alone) = (used.len(), screen.order.is_some() && bars.are_tracked());
            if shares_bars {
                self.remember(&entries, (&bars, used), reading.best_word(group))?;
            }
            reading.narrow(group, bars, (&mut rows, &mut codes)).await?;
            // With sorted keys, or few rows for most of them, the tables' bars rule out little.
            let is_futile = 2 * rows.len() > keys && self.state.group_count() > 2 * keys;
            if screens_alone && is_futile && self.own.is_none() {
                self.unasked_windows = UNASKED_WINDOWS;
            }
        }
        self.is_sated = Some(rows.is_empty());
        let passed = rows.len();
        if !rows.is_empty() {
            group.load(reading.payload.columns()).await?;
            self.feed(reading, group, rows, (&mut entries, &mut codes)).await?;
        }
        if shares_bars && leads {
            self.give_up_own().await?;
        } else if shares_bars && passed * GOOD_SCREENING > count {
            self.resume_own()?;
        }
        self.review(count).await.map(|()| true)
    }

    /// The entries that `codes` have, and their bars as the tables have them now.
    async fn bars(
        &mut self,
        screen: Screen,
        entries: &mut Entries,
        codes: &mut [u32],
    ) -> Result<(Bars, Vec<u32>)> {
        let (mut bars, groups) = (Bars::new(screen.n), &mut self.scratch.groups);
        bars.grow_to(entries.len());
        if let Some(table) = &mut self.own {
            let used = entries.used_by(codes);
            entries.assign((0, table), &used, groups)?;
            table.read_bars(screen, groups, &mut bars, &used);
            return Ok((bars, used));
        }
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

    /// Notes the bars of those `used` entries that no row of this window can reach.
    fn remember(
        &mut self,
        entries: &Entries,
        (bars, mut used): (&Bars, Vec<u32>),
        best: u64,
    ) -> Result<()> {
        used.retain(|entry| bars.get(*entry as usize) < best);
        if used.is_empty() {
            return Ok(());
        }
        let Self { state, known_bars, .. } = self;
        let new = || KnownBars::new(&state.layout.key_schema, state.env.claim());
        let mut known = known_bars.take().map_or_else(new, Ok)?;
        let words = used.iter().map(|entry| bars.get(*entry as usize)).collect_vec();
        known.learn(&entries.keys_at(&used.into())?, &words)?;
        *known_bars = known.try_reserve().then_some(known);
        Ok(())
    }

    /// Decodes `rows` with their keys, to wait for the tables among those of other windows.
    async fn stage(
        &mut self,
        reading: &Reading,
        group: &mut RowGroup,
        rows: Selection,
        (entries, mut codes): (&Entries, &[u32]),
    ) -> Result<()> {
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

    /// Decodes the payload of `rows`, and adds it to the groups of their `codes`.
    async fn feed(
        &mut self,
        reading: &Reading,
        group: &mut RowGroup,
        rows: Selection,
        (entries, codes): (&mut Entries, &mut [u32]),
    ) -> Result<()> {
        let state = self.state;
        let mut cursor = group.cursor(reading.payload.columns(), rows)?;
        let mut run = RadixPartitioner::new(&state.env.budget);
        // The rows that are decoded, and have yet to reach a table.
        let mut staged = 0..0;
        while let Some((columns, count)) = group.next_batch(&mut cursor)? {
            let timer = state.env.compute.timer();
            let columns = reading.payload.evaluate(columns, count)?;
            let rows = RecordBatch::try_new(Arc::clone(&reading.schema), columns)?;
            staged.end += count;
            if let Some(table) = &mut self.own {
                entries.assign((0, table), &codes[staged.clone()], &mut self.scratch.groups)?;
                table.update_assigned(&rows, &mut self.scratch)?;
                staged.start = staged.end;
                drop(timer);
                if !table.try_reserve() || (reading.screen.is_none() && is_heavy(table)) {
                    self.give_up_own().await?;
                }
            } else {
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
