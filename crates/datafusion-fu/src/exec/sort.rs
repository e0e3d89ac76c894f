//! An external sort, for a bucket that is too large to load.
//!
//! DataFusion's fails in a fair pool once it has taken its whole share, and undercounts its merge.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{concat_batches, lexsort_to_indices, take_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{BUCKETS, Batches, OperatorContext, Reservation, Spill};
use crate::common::kernels::gc_views;

/// Short enough to sort between two looks at whether the query was cancelled.
const RUN_BYTES: usize = 32 << 20;
const RUN_ROWS: usize = 1 << 19;
/// A merge holds a piece of every run.
const PIECE_ROWS: usize = 1024;
const MAX_MERGED: usize = 128;

pub(crate) fn sorted(
    schema: SchemaRef,
    batches: Batches,
    order: impl IntoIterator<Item = PhysicalSortExpr>,
    env: &Arc<OperatorContext>,
) -> Batches {
    let Some(order) = LexOrdering::new(order) else { return batches };
    let (resident, spilled, file) = Default::default();
    let env = Arc::clone(env);
    let sorter = Sorter { schema, order, env, resident, spilled, file, piece_bytes: 0 };
    stream::once(sorter.sort(batches)).try_flatten().boxed()
}

struct Sorter {
    schema: SchemaRef,
    order: LexOrdering,
    env: Arc<OperatorContext>,
    /// Sorted runs, each in pieces.
    resident: Vec<(Vec<RecordBatch>, Reservation)>,
    spilled: VecDeque<Place>,
    /// Where the latest run was written.
    file: Option<Place>,
    /// The size of the largest piece.
    piece_bytes: usize,
}

/// A file, and a bucket in it.
type Place = (Arc<Spill>, usize);

impl Sorter {
    async fn sort(mut self, mut batches: Batches) -> Result<Batches> {
        let (mut held, mut rows, mut bytes, mut claim) = (Vec::new(), 0, 0, self.env.claim());
        while let Some(batch) = batches.try_next().await? {
            tokio::task::consume_budget().await;
            // A slice shares its buffers, and a view's text is not counted with the slice.
            let size = |column: &ArrayRef| {
                let text = column.as_string_view_opt().map(|text| text.total_buffer_bytes_used());
                column.to_data().get_slice_memory_size().map(|size| size + text.unwrap_or(0))
            };
            bytes += batch.columns().iter().map(size).sum::<Result<usize, _>>()?;
            rows += batch.num_rows();
            held.push(batch);
            // The batches, their concatenation and the sorted pieces.
            let fits =
                claim.try_resize(3 * bytes) || self.spill_all()? && claim.try_resize(3 * bytes);
            if !fits || bytes >= RUN_BYTES || rows >= RUN_ROWS {
                self.add_run(std::mem::take(&mut held))?;
                (rows, bytes, claim) = (0, 0, self.env.claim());
                tokio::task::yield_now().await;
            }
        }
        self.add_run(held)?;
        drop(claim);
        self.merge_all().await
    }

    fn add_run(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let rows = concat_batches(&self.schema, &batches)?;
        drop(batches);
        let columns: Vec<_> =
            self.order.iter().map(|by| by.evaluate_to_sort_column(&rows)).try_collect()?;
        let (order, step) = (lexsort_to_indices(&columns, None)?, self.piece_rows());
        let piece = |start: usize| {
            with_own_text(&take_record_batch(
                &rows,
                &order.slice(start, step.min(order.len() - start)),
            )?)
        };
        let pieces: Vec<_> = (0..order.len()).step_by(step).map(piece).try_collect()?;
        let sizes = pieces.iter().map(get_record_batch_memory_size).collect_vec();
        self.piece_bytes = sizes.iter().copied().fold(self.piece_bytes, usize::max);
        let mut claim = self.env.claim();
        let stays = self.spilled.is_empty() && claim.try_resize(sizes.iter().sum());
        self.resident.push((pieces, claim));
        if !stays {
            self.spill_all()?;
        }
        Ok(())
    }

    fn piece_rows(&self) -> usize {
        self.env.batch_size().min(PIECE_ROWS)
    }

    fn next_place(&mut self) -> Place {
        let next = self.file.take().map(|(file, bucket)| (file, bucket + 1));
        let next = next.filter(|(_, bucket)| *bucket < BUCKETS);
        let next = next.unwrap_or_else(|| (Arc::new(Spill::new(Arc::clone(&self.env))), 0));
        self.file.insert(next).clone()
    }

    /// Whether that freed anything.
    fn spill_all(&mut self) -> Result<bool> {
        let runs = std::mem::take(&mut self.resident);
        let any = !runs.is_empty();
        for (pieces, _claim) in runs {
            let (file, bucket) = self.next_place();
            pieces.iter().try_for_each(|piece| file.write(bucket, piece))?;
            self.spilled.push_back((file, bucket));
        }
        Ok(any)
    }

    async fn merge_all(mut self) -> Result<Batches> {
        // A piece, its sort keys, and the piece before it. Twice that leaves room for another sort.
        let (per_run, mut claim) = (3 * self.piece_bytes, self.env.claim());
        let held: usize =
            self.resident.iter().map(|(pieces, _)| pieces.len() * self.piece_bytes).sum();
        if !claim.try_resize(held + 2 * per_run * self.resident.len()) {
            self.spill_all()?;
        }
        let mut width = self.resident.len().max(self.spilled.len().clamp(2, MAX_MERGED));
        while width > 2 && !claim.try_resize(2 * per_run * width) {
            width = width.div_ceil(2);
        }
        // A merge of two runs goes ahead even if refused: it does not grow with the input.
        let _ = claim.try_resize(per_run * width);
        while self.spilled.len() > width {
            let (mut merged, (file, bucket)) = (self.merge(width)?, self.next_place());
            while let Some(piece) = merged.try_next().await? {
                tokio::task::consume_budget().await;
                file.write(bucket, &piece)?;
            }
            self.spilled.push_back((file, bucket));
        }
        let merged = self.merge(self.spilled.len())?.then(async |piece| {
            tokio::task::consume_budget().await;
            piece
        });
        Ok(holding(merged.boxed(), claim))
    }

    /// Merges the resident runs and the first `count` spilled ones.
    fn merge(&mut self, count: usize) -> Result<Batches> {
        let resident = self.resident.drain(..);
        let mut runs: Vec<_> = resident
            .map(|(pieces, claim)| holding(stream::iter(pieces).map(Ok).boxed(), claim))
            .collect();
        for (file, bucket) in self.spilled.drain(..count) {
            runs.push(stream::iter(file.read(&(bucket..bucket + 1))?).boxed());
        }
        let typed =
            |run| Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), run)) as _;
        // Our claim stands for what the merge holds.
        let uncounted: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merge = StreamingMergeBuilder::new()
            .with_streams(runs.into_iter().map(typed).collect())
            .with_schema(Arc::clone(&self.schema))
            .with_expressions(&self.order)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(self.piece_rows())
            .with_reservation(MemoryConsumer::new(self.env.name).register(&uncounted));
        Ok(merge.build()?.boxed())
    }
}

pub(super) fn with_own_text(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(gc_views).try_collect()?;
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

fn holding(batches: Batches, claim: Reservation) -> Batches {
    batches
        .inspect(move |_| {
            let _held = &claim;
        })
        .boxed()
}
