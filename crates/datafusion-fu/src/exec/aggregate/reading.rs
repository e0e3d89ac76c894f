//! What an aggregation decodes of a row group, and which of its rows it can leave out.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion_fu_parquet::sync::vacate_lifo_slot;
use datafusion_fu_parquet::{Encoded, Projection, RowGroup, Selection, rows_with};
use itertools::Itertools;
use tokio::sync::SetOnce;

use super::entries::join_neighbours;
use super::known_bars::{KeyBars, KnownBars};
use super::layout::{Argument, Layout};
use crate::common::kernels::normalized_keys;
use crate::exec::Reservation;
use crate::udf::Aggregate;
use crate::udf::accumulators::{Bars, Screen, UNORDERED};

/// With few keys, one row group may rule out most rows of all others. So only this many threads,
/// the *leaders*, start at once, and the others wait for their bars.
const LEADERS: usize = 2;
/// The rows whose words are decoded at a time, which then stay in the cache.
const STEP: usize = 8192;

/// How an aggregation reads its scan.
#[derive(Debug)]
pub(super) struct Reading {
    pub input: SchemaRef,
    pub keys: Projection,
    /// The carried columns, with NULL for each key that no aggregate reads.
    pub payload: Projection,
    /// Of `payload`.
    pub schema: SchemaRef,
    pub screen: Option<Screen>,
    /// What gives a row its word.
    pub order: Option<(Projection, SortOptions)>,
    /// How many row groups threads have taken.
    taken: AtomicUsize,
    /// What a leader's first rows made of the shared bars, once that is clear.
    pub first_bars: SetOnce<Option<(KeyBars, Reservation)>>,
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
        let types = payload.iter().map(|expr| expr.data_type(&input));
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
            taken: AtomicUsize::new(0),
            first_bars: SetOnce::new(),
        }))
    }

    /// True for the first callers only.
    pub fn take_lead(&self) -> bool {
        self.taken.fetch_add(1, Relaxed) < LEADERS
    }

    pub fn release_followers(&self, bars: Option<(KeyBars, Reservation)>) {
        if self.first_bars.set(bars).is_ok() {
            vacate_lifo_slot();
        }
    }

    /// The column of the scan whose first values are best read first, as they raise the bars most.
    pub fn best_first(&self) -> Option<(usize, SortOptions)> {
        let (order, options) = self.order.as_ref()?;
        let is_column = |expr: &Arc<dyn PhysicalExpr>| expr.is::<Column>();
        order.exprs().iter().all(is_column).then(|| (order.columns()[0], *options))
    }

    /// The entries of the keys at `rows`, and each row's code.
    pub fn keys(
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
    pub fn best_word(&self, group: &RowGroup) -> u64 {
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

    /// Whether the key's dictionary, which is all that this fetches, shows that no row of `group`
    /// can matter.
    pub async fn rules_out(&self, group: &mut RowGroup, known: &mut KnownBars) -> Result<bool> {
        let [key] = *self.keys.columns() else { return Ok(false) };
        let entries = group.fetch_dictionary(key).await?;
        Ok(self.open_entries(group, entries, known)?.is_some_and(|open| open.count_set_bits() == 0))
    }

    /// Those of `rows` whose key is not `known` to be closed to all of `group`. Where the dictionary
    /// has no other key, not even the codes are decoded.
    pub fn open_rows(
        &self,
        group: &mut RowGroup,
        known: &mut KnownBars,
        rows: Selection,
    ) -> Result<Selection> {
        let [key] = *self.keys.columns() else { return Ok(rows) };
        if !group.entry_count(key, &rows).is_some_and(|count| known.may_close(count)) {
            return Ok(rows);
        }
        let entries = group.dictionary(key, &rows)?;
        let Some(open) = self.open_entries(group, entries, known)? else { return Ok(rows) };
        Ok(match open.count_set_bits() {
            0 => rows.at(Vec::new()),
            _ => group
                .encoded(key, &rows)?
                .map_or(rows.clone(), |own| rows.at(rows_with(&open, &own.codes))),
        })
    }

    /// For each of `entries` of the key's column, whether a row of `group` may still be kept.
    fn open_entries(
        &self,
        group: &RowGroup,
        entries: Option<ArrayRef>,
        known: &mut KnownBars,
    ) -> Result<Option<BooleanBuffer>> {
        let entries = entries.filter(|own| known.may_close(own.len()));
        let keys = entries.and_then(|own| self.keys.evaluate(vec![own.clone()], own.len()).ok());
        keys.map(|keys| known.open(&keys, self.best_word(group))).transpose()
    }

    /// Narrows `rows`, and `codes` with them, to those that can reach the bars of their entries.
    pub async fn narrow(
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
        group.expect(order.columns(), rows)?;
        let mut rivals = Vec::new();
        for (codes, start) in codes.chunks(STEP).zip((0..).step_by(STEP)) {
            let rows = rows.slice(start..start + codes.len());
            let Some(columns) = values(group, order.columns(), &rows)? else { return Ok(()) };
            let words = normalized_keys(&order.evaluate(columns, codes.len())?[0], *options);
            let rival = |at: u32| (words[at as usize], codes[at as usize], start as u32 + at);
            rivals.extend(bars.admit(&words, |row| codes[row] as usize).into_iter().map(rival));
        }
        let pairs = rivals.iter().map(|(word, code, _)| (*word, *code as usize));
        keep(
            bars.passing(pairs).into_iter().map(|at| rivals[at as usize].2).collect(),
            rows,
            codes,
        );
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
