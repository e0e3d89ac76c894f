//! Takes in both tables of a diff, and stores the rows that have to be paired.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::{Array, AsArray, RecordBatch, StructArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::comparison::Comparison;
use super::functions::split;
use super::held::{Held, Outcome};
use super::packer::Packer;
use crate::common::kernels::{PackedRows, gc_views};
use crate::exec::{Batches, OperatorContext, Reservation, Store, Writer, in_parallel};

/// The slots whose rows are stored at a time.
const SLOT_STEP: usize = 1 << 16;
/// Longer rows are better left as columns, where they can share their texts.
const MAX_ROW_BYTES: usize = 1024;
const CHUNK_BYTES: usize = 24 << 20;

pub(super) struct Intake {
    pub sides: Arc<dyn PhysicalExpr>,
    pub comparison: Arc<Comparison>,
    pub store: Store,
    pub env: Arc<OperatorContext>,
}

/// The packed rows of old, until memory runs out.
struct Holding {
    chunks: Vec<Vec<u8>>,
    rows: usize,
    bytes: usize,
    claim: Reservation,
}

impl Holding {
    fn into_parts(self) -> (Vec<Vec<u8>>, Option<Reservation>) {
        (self.chunks, Some(self.claim))
    }

    /// Adds `rows`, and says whether all still fit in the pool and in `most` bytes.
    fn add(&mut self, rows: &PackedRows, most: usize) -> bool {
        let packed = &rows.bytes;
        match self.chunks.last_mut().filter(|last| last.capacity() - last.len() >= packed.len()) {
            Some(last) => last.extend_from_slice(packed),
            None => {
                // The allocator rounds small blocks up by a good part.
                let mut chunk =
                    Vec::with_capacity((self.bytes / 16).min(CHUNK_BYTES).max(packed.len()));
                chunk.extend_from_slice(packed);
                self.bytes += chunk.capacity();
                self.chunks.push(chunk);
            }
        }
        self.rows += rows.iter().len();
        let needed = self.bytes + Held::slot_bytes(self.rows);
        Held::can_address(self.chunks.len(), packed.len())
            && needed <= most
            && self.claim.try_resize(needed)
    }
}

impl Intake {
    fn split(&self, batch: &RecordBatch) -> Result<[StructArray; 2]> {
        split(&self.sides.evaluate(batch)?.into_array(batch.num_rows())?)
    }

    async fn push(&self, writer: &mut Writer<'_>, rows: StructArray) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let keys = self.comparison.key_columns(&rows)?;
        writer.push(rows.into(), &keys).await
    }

    /// Stores what is left of `input` once `held` has cancelled what it can.
    pub async fn consume(&self, mut input: Batches, held: Option<&Held>) -> Result<()> {
        let mut writers = [0, 1].map(|side| self.store.writer(side));
        while let Some(batch) = input.try_next().await? {
            for (side, mut rows) in self.split(&batch)?.into_iter().enumerate() {
                if let Some(held) = held {
                    let _timer = self.env.compute.timer();
                    let left_over = UInt32Array::from(held.cancel(&rows, side == 1)?);
                    rows = gc_views(&take(&rows, &left_over, None)?)?.as_struct().clone();
                }
                self.push(&mut writers[side], rows).await?;
            }
        }
        writers.iter_mut().try_for_each(Writer::flush)
    }

    /// Takes in all `inputs`, and gives how many pairs of rows it dropped as unchanged.
    pub async fn drain(self: Arc<Self>, mut inputs: Vec<Batches>) -> Result<usize> {
        let mut held = None;
        if let Some(packer) = Packer::new(&self.comparison).map(Arc::new) {
            let holding =
                Holding { chunks: Vec::new(), rows: 0, bytes: 0, claim: self.env.claim() };
            let holding = Arc::new(Mutex::new(Some(holding)));
            let hold =
                |input| Arc::clone(&self).hold(input, Arc::clone(&packer), Arc::clone(&holding));
            inputs = in_parallel(inputs.into_iter().map(hold).collect_vec()).await?;
            let whole = holding.lock().take();
            held = whole.map(|own| (Arc::new(Held::new(packer, own.chunks, own.rows)), own.claim));
        }
        let table = held.as_ref().map(|(held, _claim)| held);
        if let Some(held) = table {
            self.store_steps(held, held.chunk_count(), Held::index).await?;
        }
        let consume = |input| {
            let (this, held) = (Arc::clone(&self), table.cloned());
            async move { this.consume(input, held.as_deref()).await }
        };
        in_parallel(inputs.into_iter().map(consume).collect_vec()).await?;
        let Some(held) = table else { return Ok(0) };
        self.store_steps(held, held.slot_count().div_ceil(SLOT_STEP), |held, step| {
            held.outcome(step * SLOT_STEP..held.slot_count().min((step + 1) * SLOT_STEP))
        })
        .await
    }

    /// Packs rows of old for as long as `input` has no others and they fit. Gives the rest of it.
    async fn hold(
        self: Arc<Self>,
        mut input: Batches,
        packer: Arc<Packer>,
        holding: Arc<Mutex<Option<Holding>>>,
    ) -> Result<Batches> {
        // The rows that do not cancel need room too.
        let most = match self.env.context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => limit / 2,
            _ => usize::MAX,
        };
        while let Some(batch) = input.try_next().await? {
            let timer = self.env.compute.timer();
            let [old, new] = self.split(&batch)?;
            if !new.is_empty() || holding.lock().is_none() {
                return Ok(stream::iter([Ok(batch)]).chain(input).boxed());
            }
            let mut packing = packer.pack(&old)?;
            let is_short = packing.total_bytes() <= old.len() * MAX_ROW_BYTES;
            let (mut refused, mut _claim) = (Vec::new(), None);
            for slice in packing.by_ref().take(if is_short { usize::MAX } else { 0 }) {
                let mut holding = holding.lock();
                match holding.as_mut().map(|own| own.add(&slice, most)) {
                    Some(true) => {}
                    Some(false) => {
                        (refused, _claim) =
                            holding.take().map(Holding::into_parts).unwrap_or_default()
                    }
                    None => refused.push(slice.bytes),
                }
            }
            if !is_short {
                (refused, _claim) =
                    holding.lock().take().map(Holding::into_parts).unwrap_or_default();
                input = stream::iter([Ok(batch)]).chain(input).boxed();
            } else if refused.is_empty() {
                continue;
            }
            drop((timer, packing));
            let mut writer = self.store.writer(0);
            for chunk in refused {
                for rows in packer.rows_in(&chunk).collect_vec().chunks(self.env.batch_size()) {
                    self.push(&mut writer, packer.unpack(rows.to_vec())?).await?;
                }
            }
            return writer.flush().map(|()| input);
        }
        Ok(stream::empty().boxed())
    }

    /// Runs this many `steps` on all threads. Stores the rows that each gives, and adds up the counts.
    async fn store_steps(
        self: &Arc<Self>,
        held: &Arc<Held>,
        steps: usize,
        step: fn(&Held, usize) -> Outcome<'_>,
    ) -> Result<usize> {
        let next = Arc::new(AtomicUsize::new(0));
        let work = |_| {
            let (this, held, next) = (Arc::clone(self), Arc::clone(held), Arc::clone(&next));
            async move {
                let (mut writers, mut total) = ([0, 1].map(|side| this.store.writer(side)), 0);
                while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|own| *own < steps)
                {
                    tokio::task::consume_budget().await;
                    let timer = this.env.compute.timer();
                    let Outcome { unchanged, left_over } = step(&held, number);
                    drop(timer);
                    total += unchanged;
                    for (writer, rows) in writers.iter_mut().zip(left_over) {
                        for rows in rows.chunks(this.env.batch_size()) {
                            this.push(writer, held.packer.unpack(rows.to_vec())?).await?;
                        }
                    }
                }
                writers.iter_mut().try_for_each(Writer::flush).map(|()| total)
            }
        };
        let threads = self.env.context.session_config().target_partitions().clamp(1, steps.max(1));
        Ok(in_parallel((0..threads).map(work).collect_vec()).await?.into_iter().sum())
    }
}
