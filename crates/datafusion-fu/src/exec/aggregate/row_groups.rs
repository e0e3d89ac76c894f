//! Aggregates a Parquet scan's row groups. Keys are hashed once for each entry of a dictionary, and
//! the other columns are decoded only for the rows that an aggregate's screen lets pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion_fu_parquet::{Encoded, Projection, RowGroup, Selection, rows_with};
use itertools::Itertools;
use tokio::sync::SetOnce;

use super::entries::{Entries, join_neighbours};
use super::layout::{Argument, Layout};
use super::table::GroupTable;
use super::worker::{MAX_LOCAL_GROUPS, Worker};
use crate::common::kernels::{ByGroup, normalized_keys};
use crate::exec::radix::{BUCKETS, RadixPartitioner};
use crate::udf::Aggregate;
use crate::udf::accumulators::{Bars, Screen, UNORDERED};

/// What a row of a window takes beside its entry: a code, a word and two positions.
const BYTES_PER_ROW: usize = 28;
/// What an entry takes beside its key: a group, a bucket, a place and up to eight bars.
const BYTES_PER_ENTRY: usize = 32;
/// Rows per entry from which codes pay. With fewer, the longer runs of plain batches are better.
const GOOD_REPETITION: usize = 2;
/// A thread whose screen passes more than one row in this many needs a table of its own.
const GOOD_SCREENING: usize = 8;

/// How an aggregation reads its scan.
#[derive(Debug)]
pub(super) struct Reading {
    input: SchemaRef,
    keys: Projection,
    /// The carried columns, with NULL for each key that no aggregate reads.
    payload: Projection,
    /// `payload`, and then each row's code.
    schema: SchemaRef,
    screen: Option<Screen>,
    /// What gives a row its word.
    order: Option<(Projection, SortOptions)>,
    /// Whether a thread has taken the first row group, and so is the leader.
    has_leader: AtomicBool,
    /// Set once the leader's first rows have raised the shared bars, or it is clear that they won't.
    has_bars: SetOnce<()>,
}

impl Reading {
    /// `None` if leaving a row out could be noticed.
    pub fn new(layout: &Layout, files: &FileScanConfig) -> Result<Option<Self>> {
        let (carried, input) = (layout.carried(), files.projected_schema()?);
        let scanned = files.file_source().projection().into_iter().flat_map(|own| own.expr_iter());
        if scanned.chain(carried.iter().cloned()).any(|expr| is_volatile(&expr)) {
            return Ok(None);
        }
        let exprs = carried.iter().enumerate().map(|(index, expr)| {
            if layout.is_argument(index) { Arc::clone(expr) } else { lit(ScalarValue::Null) }
        });
        let payload = exprs.collect_vec();
        let types = payload.iter().map(|expr| expr.data_type(&input)).chain([Ok(DataType::UInt32)]);
        let fields: Vec<_> = types.map_ok(|own| Field::new("", own, true)).try_collect()?;
        let (mut screen, mut order) = (None, None);
        if let [only] = &layout.aggregates[..]
            && only.filter.is_none()
        {
            screen = Aggregate::screen_of(&only.function, &input)?;
            if let Some((argument, options)) = screen.and_then(|screen| screen.order) {
                match only.arguments[argument] {
                    Argument::Column(index) => {
                        order = Some((
                            Projection::new(vec![Arc::clone(&carried[index])], &input)?,
                            options,
                        ));
                    }
                    Argument::Constant(_) => screen = None,
                }
            }
        }
        Ok(Some(Self {
            keys: Projection::new(carried[..layout.key_count()].to_vec(), &input)?,
            payload: Projection::new(payload, &input)?,
            schema: Schema::new(fields).into(),
            screen,
            order,
            input,
            has_leader: AtomicBool::new(false),
            has_bars: SetOnce::new(),
        }))
    }

    /// True for the first caller only.
    pub fn take_lead(&self) -> bool {
        !self.has_leader.swap(true, Relaxed)
    }

    pub fn release_followers(&self) {
        self.has_bars.set(()).ok();
    }

    /// The column of the scan whose first values are best read first, as they raise the bars most.
    pub fn best_first(&self) -> Option<(usize, SortOptions)> {
        let (order, options) = self.order.as_ref()?;
        let is_column = |expr: &Arc<dyn PhysicalExpr>| expr.is::<Column>();
        order.exprs().iter().all(is_column).then(|| (order.columns()[0], *options))
    }

    /// The entries of the keys at `rows`, and each row's code.
    fn keys(
        &self,
        group: &mut RowGroup,
        rows: &Selection,
    ) -> Result<Option<(Vec<ArrayRef>, Vec<u32>)>> {
        let encoded = match self.keys.columns() {
            [] => None,
            [one] => {
                group.encoded(*one, rows)?.map(|Encoded { entries, codes }| (vec![entries], codes))
            }
            several => {
                values(group, several, rows)?.map(|own| (own, (0..rows.len() as u32).collect()))
            }
        };
        let Some((mut columns, mut codes)) = encoded else { return Ok(None) };
        join_neighbours(&mut columns, &mut codes)?;
        let count = columns[0].len();
        // A key may fail only for an entry that no row has.
        Ok(self.keys.evaluate(columns, count).ok().map(|keys| (keys, codes)))
    }

    /// No row of `group` has a lesser word.
    fn best_word(&self, group: &RowGroup) -> u64 {
        if self.order.is_none() {
            return UNORDERED;
        }
        let word = self.best_first().and_then(|(column, options)| {
            let (bounds, may_be_null) = group.bounds(column)?;
            let first = &bounds[usize::from(options.descending)];
            (!(may_be_null && options.nulls_first)).then(|| normalized_keys(first, options)[0])
        });
        word.unwrap_or(0)
    }

    /// Narrows `rows`, and `codes` with them, to those that can reach the bars of their entries.
    async fn narrow(
        &self,
        group: &mut RowGroup,
        mut bars: Bars,
        (rows, codes): (&mut Selection, &mut Vec<u32>),
    ) -> Result<()> {
        let keep = |positions: Vec<u32>, rows: &mut Selection, codes: &mut Vec<u32>| {
            *codes = positions.iter().map(|position| codes[*position as usize]).collect();
            *rows = rows.at(positions);
        };
        let best = self.best_word(group);
        let open = BooleanBuffer::collect_bool(bars.len(), |entry| bars.get(entry) >= best);
        // Where many entries are open, the words are all decoded anyway.
        let most_open = if self.order.is_some() { open.len() / 4 } else { open.len() * 7 / 8 };
        if open.count_set_bits() <= most_open {
            keep(rows_with(&open, codes), rows, codes);
        }
        let Some((order, options)) = self.order.as_ref().filter(|_| !rows.is_empty()) else {
            return Ok(());
        };
        group.load(order.columns()).await?;
        let Some(columns) = values(group, order.columns(), rows)? else { return Ok(()) };
        let words = normalized_keys(&order.evaluate(columns, rows.len())?[0], *options);
        let pairs = words.iter().copied().zip(codes.iter().map(|code| *code as usize));
        bars.raise(pairs.clone());
        keep(bars.passing(pairs), rows, codes);
        Ok(())
    }
}

fn values(
    group: &mut RowGroup,
    outputs: &[usize],
    rows: &Selection,
) -> Result<Option<Vec<ArrayRef>>> {
    outputs.iter().map(|output| group.values(*output, rows)).collect()
}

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
        let Some((keys, mut codes)) = reading.keys(group, &rows)? else { return Ok(false) };
        let key_bytes: usize = keys.iter().map(Array::get_array_memory_size).sum();
        let mut entries = Entries::new(keys);
        if entries.len() * GOOD_REPETITION > count
            || !claim
                .try_resize(count * BYTES_PER_ROW + entries.len() * BYTES_PER_ENTRY + key_bytes)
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
        if let Some(screen) = reading.screen {
            let bars = self.bars(screen, &mut entries, &codes).await?;
            reading.narrow(group, bars, (&mut rows, &mut codes)).await?;
        }
        self.is_sated = Some(rows.is_empty());
        let passed = rows.len();
        if !rows.is_empty() {
            group.load(reading.payload.columns()).await?;
            self.feed(reading, group, rows, (&mut entries, &codes)).await?;
        }
        if shares_bars && leads {
            self.give_up_own().await?;
        } else if shares_bars && passed * GOOD_SCREENING > count {
            self.resume_own()?;
        }
        self.review(count).await.map(|()| true)
    }

    /// Each entry's bar, as its table has it now.
    async fn bars(&mut self, screen: Screen, entries: &mut Entries, codes: &[u32]) -> Result<Bars> {
        let mut is_used = vec![false; entries.len()];
        codes.iter().for_each(|code| is_used[*code as usize] = true);
        let used = (0..).zip(&is_used).filter_map(|(entry, is_used)| is_used.then_some(entry));
        let (mut bars, groups) = (Bars::new(screen.n), &mut self.scratch.groups);
        bars.grow_to(entries.len());
        if let Some(table) = &mut self.own {
            let used = used.collect_vec();
            entries.assign((0, table), &used, groups)?;
            table.read_bars(screen, groups, &mut bars, &used);
            return Ok(bars);
        }
        let buckets = entries.split()?;
        let used = ByGroup::new(BUCKETS, used.map(|entry| (buckets[entry as usize].into(), entry)));
        let of = |bucket: usize| &used.items[used.bounds[bucket]..used.bounds[bucket + 1]];
        let filled = (0..BUCKETS).filter(|bucket| !of(*bucket).is_empty()).collect();
        let read = |bucket, table: &mut GroupTable| {
            entries.assign((bucket, table), of(bucket), groups)?;
            table.read_bars(screen, groups, &mut bars, of(bucket));
            Ok(())
        };
        self.state.visit(filled, read).await.map(|()| bars)
    }

    /// Decodes the payload of `rows`, and adds it to the groups of their `codes`.
    async fn feed(
        &mut self,
        reading: &Reading,
        group: &mut RowGroup,
        rows: Selection,
        (entries, mut codes): (&mut Entries, &[u32]),
    ) -> Result<()> {
        let state = self.state;
        let mut cursor = group.cursor(reading.payload.columns(), rows)?;
        let mut run = RadixPartitioner::new(&state.env.budget);
        while let Some((columns, count)) = group.next_batch(&mut cursor)? {
            let (timer, own_codes);
            (timer, (own_codes, codes)) = (state.env.compute.timer(), codes.split_at(count));
            let mut columns = reading.payload.evaluate(columns, count)?;
            columns.push(Arc::new(UInt32Array::from(own_codes.to_vec())));
            let rows = RecordBatch::try_new(Arc::clone(&reading.schema), columns)?;
            if let Some(table) = &mut self.own {
                entries.assign((0, table), own_codes, &mut self.scratch.groups)?;
                table.update_assigned(&rows, &mut self.scratch)?;
                drop(timer);
                if !table.try_reserve() {
                    self.give_up_own().await?;
                }
            } else {
                let buckets = entries.split()?;
                run.push_split(rows, own_codes.iter().map(|code| buckets[*code as usize]));
                drop(timer);
                if !state.make_room(&mut run).await?
                    || run.has_reached(usize::MAX)
                    || codes.is_empty()
                {
                    let update = |bucket, table: &mut GroupTable, rows: &RecordBatch| {
                        let codes =
                            rows.column(rows.num_columns() - 1).as_primitive::<UInt32Type>();
                        entries.assign(
                            (bucket, table),
                            codes.values(),
                            &mut self.scratch.groups,
                        )?;
                        table.update_assigned(rows, &mut self.scratch)
                    };
                    state.distribute(&mut run, update).await?;
                }
            }
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}
