//! Joins a left side that does not fit in memory. Both sides are sorted on disk; then each block of
//! the left is indexed, and meets the zones of the right that it overlaps.
//!
//! Each partition of the right side does this on its own, since a cluster runs only some of them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::index::Index;
use super::lookup::RangeJoin;
use super::output::{Joiner, without_empty};
use super::pass::Pass;
use super::zones::{Extent, Piece, Place, Zones};
use crate::exec::{Batches, OperatorContext, Probe};

/// Keeps a block's text within 32-bit offsets, and its indexing short enough to cancel.
const MAX_BLOCK_BYTES: usize = 512 << 20;

pub(super) struct Spilled {
    pub join: Arc<RangeJoin>,
    pub env: Arc<OperatorContext>,
    pub left: Zones,
}

/// Neighbouring pieces of the left side, indexed.
struct Block {
    joiner: Arc<Joiner>,
    extent: Extent,
    places: Vec<Place>,
}

impl Spilled {
    async fn join(self: Arc<Self>, input: SendableRecordBatchStream) -> Result<Batches> {
        let (join, schema) = (Arc::clone(&self.join), input.schema());
        let right = Zones::write(join, JoinSide::Right, &schema, input.boxed(), &self.env).await?;
        let lone_rows = self.lone_rows(&right, JoinSide::Right);
        let mut pieces = self.left.pieces(Some(right.extent()));
        let blocks = std::iter::from_fn(move || {
            let block = self.next_block(&mut pieces).transpose()?;
            Some(block.map(|block| block.pairs(&right)))
        });
        Ok(without_empty(stream::iter(blocks).try_flatten().chain(lone_rows).boxed()))
    }

    /// Indexes as many of `pieces` as memory allows, and at least one.
    fn next_block(&self, pieces: impl Iterator<Item = Result<Piece>>) -> Result<Option<Block>> {
        let _timer = self.env.compute.timer();
        let partitions = self.env.context.session_config().target_partitions().max(1);
        let most = MAX_BLOCK_BYTES.min(self.env.memory_limit() / 2 / partitions);
        let (mut batches, mut places, mut extent) = (Vec::new(), Vec::new(), Extent::EMPTY);
        let (mut counter, mut count) = (RecordBatchMemoryCounter::default(), 0);
        let mut claim = self.env.claim();
        for piece in pieces {
            let Piece { rows, extent: own, place } = piece?;
            let own_bytes = counter.count_batch(&rows);
            (count, extent) = (count + rows.num_rows(), extent.union(own));
            // With room for another such piece.
            let bytes = 2 * (counter.memory_usage() + own_bytes)
                + Index::bytes_for(count + rows.num_rows());
            batches.push(rows);
            places.push(place);
            if bytes > most || !claim.try_resize(bytes) {
                break;
            }
        }
        let Some(first) = batches.first() else { return Ok(None) };
        let left = concat_batches(first.schema_ref(), &batches)?;
        drop(batches);
        let joiner = Joiner::new(Arc::clone(&self.join), Arc::clone(&self.env), left, claim)?;
        Ok(Some(Block { joiner: Arc::new(joiner), extent, places }))
    }

    /// Reads which rows have matched only when it is polled.
    fn lone_rows(&self, zones: &Zones, side: JoinSide) -> Batches {
        if !self.join.has_lone_rows(side) {
            return stream::empty().boxed();
        }
        let (join, schema) = (Arc::clone(&self.join), Arc::clone(&self.env.schema));
        let batches = zones.pieces(None).map(move |piece| {
            let Piece { rows, place, .. } = piece?;
            join.lone_rows(&schema, side, &rows, place.matched().into_iter())
        });
        stream::iter(batches).boxed()
    }
}

impl Block {
    fn pairs(self, right: &Zones) -> Batches {
        let joiner = Arc::clone(&self.joiner);
        let passes = right.pieces(Some(self.extent)).map(move |piece| -> Result<_> {
            let Piece { rows, place, .. } = piece?;
            let mut pass = Pass::new(Arc::clone(&joiner), rows, place.matched())?;
            // The empty batch lets a long run of pieces with no match be cancelled.
            let pause = RecordBatch::new_empty(Arc::clone(&joiner.env.schema));
            let pairs = std::iter::from_fn(move || {
                pass.next().or_else(|| {
                    place.mark(pass.matched.iter().copied());
                    None
                })
            });
            Ok(pairs.chain([Ok(pause)]))
        });
        let finish = std::iter::once_with(move || {
            let mut matched = self.joiner.left_matched.iter().map(|m| m.load(Ordering::Relaxed));
            self.places.iter().for_each(|place| place.mark(&mut matched));
            Ok(RecordBatch::new_empty(Arc::clone(&self.joiner.env.schema)))
        });
        stream::iter(passes.flatten_ok().map(Result::flatten).chain(finish)).boxed()
    }
}

impl Probe for Spilled {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches {
        stream::once(self.join(input)).try_flatten().boxed()
    }

    fn unmatched_rows(self: Arc<Self>) -> Batches {
        without_empty(self.lone_rows(&self.left, JoinSide::Left))
    }
}
