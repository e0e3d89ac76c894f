//! One side of a join on disk, sorted so that intervals which lie close together are neighbours.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::{StreamExt, TryStreamExt};
use itertools::{Itertools, izip};
use parking_lot::Mutex;

use super::lookup::RangeJoin;
use super::words::Words;
use crate::exec::{BUCKETS, Batches, OperatorContext, Reservation, Spill, sorted};

/// The columns that the sort adds to each row.
const ADDED: [&str; 3] = ["key_hash", "low", "high"];

/// The least low end and the greatest high end of some rows, each after the hash of its key.
#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    low: (u64, u64),
    high: (u64, u64),
}

impl Extent {
    pub const EMPTY: Self = Self { low: (u64::MAX, u64::MAX), high: (0, 0) };

    /// Of rows that have the added columns.
    fn of(rows: &RecordBatch) -> Self {
        let first = rows.num_columns() - ADDED.len();
        let words = |index: usize| rows.column(first + index).as_primitive::<UInt64Type>().values();
        izip!(words(0), words(1), words(2))
            .map(|(key, low, high)| Self { low: (*key, *low), high: (*key, *high) })
            .fold(Self::EMPTY, Self::union)
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// Whether rows of the two may match.
    fn meets(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }
}

/// The sorted rows, cut into zones that are each one bucket of a file.
pub(super) struct Zones {
    file: Arc<Spill>,
    /// Each with the numbers of its rows.
    zones: Vec<(Extent, Range<usize>)>,
    /// If the join gives rows of this side on their own.
    matched: Option<Arc<Matched>>,
}

/// A bit for each row.
struct Matched {
    bits: Mutex<BooleanBufferBuilder>,
    _claim: Reservation,
}

/// A batch of a zone.
pub(super) struct Piece {
    pub rows: RecordBatch,
    pub extent: Extent,
    pub place: Place,
}

/// Where it is noted which rows of a [`Piece`] have matched.
pub(super) struct Place {
    matched: Option<Arc<Matched>>,
    rows: Range<usize>,
}

impl Place {
    pub fn matched(&self) -> Vec<bool> {
        let bits = self.matched.as_ref().map(|matched| matched.bits.lock());
        self.rows.clone().map(|row| bits.as_ref().is_some_and(|bits| bits.get_bit(row))).collect()
    }

    /// Takes one item for each row. A row that has matched before stays so.
    pub fn mark(&self, matched: impl Iterator<Item = bool>) {
        if let Some(mut bits) = self.matched.as_ref().map(|matched| matched.bits.lock()) {
            let rows = self.rows.clone().zip(matched).filter(|(_, is_matched)| *is_matched);
            rows.for_each(|(row, _)| bits.set_bit(row, true));
        }
    }
}

impl Zones {
    pub async fn write(
        join: Arc<RangeJoin>,
        side: JoinSide,
        schema: &Schema,
        batches: Batches,
        env: &Arc<OperatorContext>,
    ) -> Result<Self> {
        let (is_tracked, total) = (join.has_lone_rows(side), Arc::new(AtomicUsize::new(0)));
        let counted = Arc::clone(&total);
        let batches = batches.inspect_ok(move |rows| {
            counted.fetch_add(rows.num_rows(), Ordering::Relaxed);
        });
        let mut batches = in_order(join, side, schema, batches.boxed(), env);
        let (file, mut count) = (Arc::new(Spill::new(Arc::clone(env))), 0);
        let mut zones: Vec<(Extent, Range<usize>)> = Vec::new();
        while let Some(rows) = batches.try_next().await? {
            // The sort has read all rows by now.
            let full = total.load(Ordering::Relaxed) / BUCKETS + 1;
            let open = zones.pop_if(|(_, rows)| rows.len() < full);
            let (extent, earlier) = open.unwrap_or((Extent::EMPTY, count..count));
            file.write(zones.len(), &rows)?;
            count += rows.num_rows();
            zones.push((extent.union(Extent::of(&rows)), earlier.start..count));
        }
        drop(batches);
        if !is_tracked {
            return Ok(Self { file, zones, matched: None });
        }
        let mut claim = env.claim();
        env.require(&mut claim, count.div_ceil(8), "a bit for each row of one side")?;
        let mut bits = BooleanBufferBuilder::new(count);
        bits.append_n(count, false);
        let matched = Some(Arc::new(Matched { bits: Mutex::new(bits), _claim: claim }));
        Ok(Self { file, zones, matched })
    }

    pub fn extent(&self) -> Extent {
        self.zones.iter().map(|(extent, _)| *extent).fold(Extent::EMPTY, Extent::union)
    }

    /// All pieces, or those with rows that may match the rows `near`.
    pub fn pieces(&self, near: Option<Extent>) -> impl Iterator<Item = Result<Piece>> + use<> {
        let is_near = move |extent: Extent| near.is_none_or(|near| near.meets(extent));
        let zones = self.zones.iter().cloned().enumerate().filter(|(_, zone)| is_near(zone.0));
        let (file, matched) = (Arc::clone(&self.file), self.matched.clone());
        let read = move |(bucket, (_, numbers)): (usize, (Extent, Range<usize>))| -> Result<_> {
            let (mut end, matched) = (numbers.start, matched.clone());
            Ok(file.read(&(bucket..bucket + 1))?.map(move |rows| -> Result<_> {
                let (rows, start) = (rows?, end);
                end += rows.num_rows();
                let place = Place { matched: matched.clone(), rows: start..end };
                let own = (0..rows.num_columns() - ADDED.len()).collect_vec();
                Ok(Piece { rows: rows.project(&own)?, extent: Extent::of(&rows), place })
            }))
        };
        let pieces = zones.collect_vec().into_iter().map(read).flatten_ok().map(Result::flatten);
        pieces.filter_ok(move |piece| is_near(piece.extent))
    }
}

/// `batches` with the added columns, sorted by the first two.
fn in_order(
    join: Arc<RangeJoin>,
    side: JoinSide,
    schema: &Schema,
    batches: Batches,
    env: &Arc<OperatorContext>,
) -> Batches {
    let added = ADDED.map(|name| FieldRef::new(Field::new(name, DataType::UInt64, false)));
    let wide = SchemaRef::new(Schema::new([&schema.fields()[..], &added].concat()));
    let order = (0..2).map(|index| Column::new(ADDED[index], schema.fields().len() + index));
    let order = order.map(|column| PhysicalSortExpr::new_default(Arc::new(column)));
    let (schema, side) = (Arc::clone(&wide), usize::from(side == JoinSide::Right));
    let batches = batches.map(move |rows| {
        let rows = rows?;
        let keys = evaluate_expressions_to_arrays(&join.keys[side], &rows)?;
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(&keys, &RandomState::with_seed(0x6675_5f7a_6f6e_6573), &mut hashes)?;
        let Words { lows, highs, .. } = Words::of(&join.intervals[side], &rows);
        let added = [hashes, lows, highs].map(|own| Arc::new(UInt64Array::from(own)) as ArrayRef);
        Ok(RecordBatch::try_new(Arc::clone(&schema), [rows.columns(), &added].concat())?)
    });
    sorted(wide, batches.boxed(), order, env)
}
