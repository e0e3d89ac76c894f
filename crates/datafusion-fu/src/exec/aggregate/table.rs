//! Some groups, with their accumulators.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;

use super::accumulators::{Accumulators, Scratch};
use super::layout::Layout;
use crate::common::group_values::GroupIndexer;
use crate::exec::Reservation;
use crate::exec::portable::Phase;
use crate::udf::accumulators::{BarRequest, Bars, Screen};

/// Rows per call of an accumulator: their group numbers stay in the cache.
const STEP: usize = 16_384;
const PIECE_BYTES: usize = 12 << 20;
/// Each piece moves the groups that remain.
const MAX_PIECES: usize = 12;

pub(super) struct GroupTable {
    layout: Arc<Layout>,
    indexer: GroupIndexer,
    accumulators: Accumulators,
    claim: Reservation,
    id: usize,
}

impl GroupTable {
    pub fn new(layout: &Arc<Layout>, indexer: GroupIndexer, claim: Reservation) -> Result<Self> {
        let accumulators = Accumulators::new(layout)?;
        Ok(Self { layout: Arc::clone(layout), indexer, accumulators, claim, id: 0 })
    }

    /// Tells a table from the one that it replaces.
    pub fn with_id(self, id: usize) -> Self {
        Self { id, ..self }
    }

    pub fn id(&self) -> usize {
        self.id
    }

    pub fn group_count(&self) -> usize {
        self.indexer.group_count()
    }

    /// Whether the pool has room for the table as it now is. Hundreds of tables that grow in step
    /// leave the allocator with as much again in blocks that they have outgrown.
    #[must_use]
    pub fn try_reserve(&mut self) -> bool {
        self.claim.try_resize(2 * self.size())
    }

    pub fn size(&self) -> usize {
        self.indexer.size() + self.accumulators.size()
    }

    /// Adds rows of the layout's carried columns, or in the final phase states.
    pub fn add(&mut self, rows: &RecordBatch, scratch: &mut Scratch) -> Result<()> {
        if self.layout.phase == Phase::Final {
            return self.merge(rows, scratch);
        }
        for start in (0..rows.num_rows()).step_by(STEP) {
            let rows = rows.slice(start, STEP.min(rows.num_rows() - start));
            self.indexer.assign(&rows.columns()[..self.layout.key_count()], &mut scratch.groups)?;
            self.accumulators.update(&rows, self.indexer.group_count(), scratch)?;
        }
        Ok(())
    }

    /// Sets `groups` to the group of each of `keys`. A new group must next get a row, or have its
    /// bar read.
    pub fn assign(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        self.indexer.assign(keys, groups)
    }

    /// As [`Self::add`], for rows whose groups are in `scratch`.
    pub fn update_assigned(&mut self, rows: &RecordBatch, scratch: &mut Scratch) -> Result<()> {
        self.accumulators.update(rows, self.indexer.group_count(), scratch)
    }

    /// Copies the bar of each of `groups` to its place in `bars`.
    pub fn read_bars(&mut self, screen: Screen, groups: &[usize], bars: &mut Bars, places: &[u32]) {
        let group_count = self.group_count();
        self.accumulators.read_bars(screen, BarRequest { groups, group_count, bars, places });
    }

    /// Adds what [`Self::into_states`] gave.
    pub fn merge(&mut self, states: &RecordBatch, scratch: &mut Scratch) -> Result<()> {
        let (keys, states) = states.columns().split_at(self.layout.key_count());
        self.indexer.assign(keys, &mut scratch.groups)?;
        self.accumulators.merge(states, &scratch.groups, self.indexer.group_count())
    }

    /// Large states come in pieces, so that they are never held twice.
    pub fn into_states(self) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let (count, Self { layout, indexer, mut accumulators, claim, .. }) =
            (self.group_count(), self);
        let keys = indexer.into_keys()?;
        let pieces = (accumulators.size() / PIECE_BYTES).clamp(1, MAX_PIECES);
        let step = count.div_ceil(pieces).max(1);
        Ok((0..count).step_by(step).map(move |start| {
            let (_held, length) = (&claim, step.min(count - start));
            let groups = if start + step < count { EmitTo::First(step) } else { EmitTo::All };
            let keys = keys.iter().map(|key| key.slice(start, length));
            let columns = keys.chain(accumulators.states(groups)?).collect();
            Ok(RecordBatch::try_new(Arc::clone(&layout.state_schema), columns)?)
        }))
    }

    pub fn into_results(mut self, schema: SchemaRef) -> Result<(RecordBatch, Reservation)> {
        let columns = [self.indexer.into_keys()?, self.accumulators.results(EmitTo::All)?].concat();
        Ok((RecordBatch::try_new(schema, columns)?, self.claim))
    }
}
