//! The operator for "each key's rows in time order". Each bucket is grouped, and each key sorted on
//! its own, so there is no global sort.

mod order;
mod scan;
mod sorted;

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt8Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{
    BUCKETS, Batches, BucketRange, BuildProbeExec, BuildSide, Operator, OperatorContext,
    OperatorState, Plan, Probe, Reservation, Spread, Store, output_of, parts_of,
};
use order::Grouped;
pub(crate) use order::KeyOrder;
pub(crate) use scan::{Held, KeyedScan, Output, Piece, one_batch, scanned};

pub(crate) const NAME: &str = "FuKeyedExec";

/// What a [`Keyed`] operator does with the rows. It displays as its arguments in EXPLAIN.
pub(crate) trait KeyedJob: Debug + Display + Send + Sync {
    fn run(self: Arc<Self>, rows: Ordered, env: &Arc<OperatorContext>) -> Result<Batches>;

    /// As [`Operator::selectivity`].
    fn selectivity(&self) -> f64 {
        1.0
    }

    /// Whether it is as well off with a sorted input as with buckets.
    fn streams(&self) -> bool {
        true
    }

    /// As [`Operator::keeps_together`].
    fn keeps_together(&self, values: &[Arc<dyn PhysicalExpr>]) -> bool;
}

/// All rows of some keys, by key and time.
pub(crate) enum Ordered {
    Loaded(Grouped, Reservation),
    /// From disk, or from an input that was sorted.
    Streamed(Arc<KeyOrder>, Batches),
}

impl Ordered {
    /// With `whole_keys`, no loaded key is parted.
    pub fn pieces(
        self,
        whole_keys: bool,
        env: &Arc<OperatorContext>,
    ) -> BoxStream<'static, Result<Piece>> {
        let (grouped, claim) = match self {
            Self::Loaded(grouped, claim) => (grouped, claim),
            Self::Streamed(order, rows) => return sorted::pieces(order, rows),
        };
        let (mut pieces, compute) =
            (grouped.pieces(env.batch_size(), whole_keys), env.compute.clone());
        let timed = move || {
            let (_held, _timer) = (&claim, compute.timer());
            pieces.next()
        };
        stream::iter(std::iter::from_fn(timed)).boxed()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Keyed {
    pub job: Arc<dyn KeyedJob>,
    pub order: Arc<KeyOrder>,
    /// A row takes no part if one of these columns is NULL.
    pub required: Vec<usize>,
    pub input_schema: SchemaRef,
}

/// The rows in which any of `required` is NULL.
pub(crate) fn left_out(columns: &[ArrayRef], required: &[usize]) -> Option<NullBuffer> {
    let nulls = required.iter().map(|column| columns[*column].logical_nulls());
    let all = nulls.reduce(|a, b| NullBuffer::union(a.as_ref(), b.as_ref()));
    all.flatten().filter(|nulls| nulls.null_count() > 0)
}

impl Keyed {
    fn taking_part(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let Some(nulls) = left_out(rows.columns(), &self.required) else { return Ok(rows) };
        Ok(filter_record_batch(&rows, &BooleanArray::new(nulls.into_inner(), None))?)
    }

    /// What gives a row its bucket.
    fn hashed(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut keys = self.order.keys_of(rows)?;
        if keys.is_empty() {
            keys.push(Arc::new(UInt8Array::from_value(0, rows.num_rows())));
        }
        Ok(keys)
    }
}

impl Display for Keyed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, key=[{}]", self.job, self.order.keys.iter().join(", "))?;
        self.order.by.first().map_or(Ok(()), |time| write!(f, ", time={}", time.expr))
    }
}

impl Operator for Keyed {
    fn name(&self) -> &'static str {
        NAME
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.order.keys.iter().chain(self.order.by.iter().map(|by| &by.expr)).cloned().collect()
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let store = Store::new(&env, [Arc::clone(&self.input_schema)]);
        Ok(Arc::new(Buckets { operator: self, store, env }))
    }

    fn spread(&self) -> Spread {
        Spread::ByKey(self.order.keys.clone())
    }

    fn selectivity(&self) -> f64 {
        self.job.selectivity()
    }

    fn keeps_together(&self, values: &[Arc<dyn PhysicalExpr>]) -> bool {
        self.job.keeps_together(values)
    }

    fn streamed(&self, input: &Plan, schema: SchemaRef) -> Result<Option<Plan>> {
        let Some(order) = self.order.met_by(input)?.filter(|_| self.job.streams()) else {
            return Ok(None);
        };
        let input = match input.output_partitioning().partition_count() {
            1 => Arc::clone(input),
            _ => Arc::new(SortPreservingMergeExec::new(order, Arc::clone(input))),
        };
        Ok(Some(BuildProbeExec::plan(Arc::new(self.clone()), vec![input], schema)))
    }
}

struct Buckets {
    operator: Arc<Keyed>,
    store: Store,
    env: Arc<OperatorContext>,
}

#[async_trait]
impl OperatorState for Buckets {
    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut writer = self.store.writer(0);
        while let Some(batch) = input.try_next().await? {
            let batch = self.operator.taking_part(batch)?;
            let keys = self.operator.hashed(&batch)?;
            writer.push(batch, &keys).await?;
        }
        writer.flush()
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        let mut parts = parts_of(|part| self.store.rows_in(part));
        // With no key, there is one series even of no rows.
        if parts.is_empty() && self.operator.order.keys.is_empty() {
            parts.push(0..BUCKETS);
        }
        Ok(parts)
    }

    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>> {
        let Keyed { job, order, .. } = self.operator.as_ref();
        // Halving a part can leave one with no rows, which is no second series.
        if self.store.rows_in(&part) == 0 && part.len() < BUCKETS {
            return Ok(Some(stream::empty().boxed()));
        }
        let timer = self.env.compute.timer();
        let Some((mut tables, claim)) = self.store.load(&part)? else {
            drop(timer);
            let output = || stream::once(self.too_large(part.clone())).try_flatten().boxed();
            return Ok((part.len() == 1).then(output));
        };
        let rows = Ordered::Loaded(order.group(tables.remove(0))?, claim);
        Arc::clone(job).run(rows, &self.env).map(Some)
    }
}

impl Buckets {
    /// The output of a bucket that cannot be loaded.
    async fn too_large(self: Arc<Self>, bucket: BucketRange) -> Result<Batches> {
        let (operator, env) = (Arc::clone(&self.operator), Arc::clone(&self.env));
        if let Some(store) = self.store.split(&bucket, |rows| operator.hashed(rows)).await? {
            return output_of(Self { operator, store, env }).await;
        }
        let Keyed { job, order, input_schema, .. } = operator.as_ref();
        let by_key = order.keys.iter().cloned().map(PhysicalSortExpr::new_default);
        let (rows, by) = (self.store.stream(0, &bucket)?, by_key.chain(order.by.clone()));
        let rows = super::sorted(Arc::clone(input_schema), rows, by, &env);
        Arc::clone(job).run(Ordered::Streamed(Arc::clone(order), rows), &env)
    }
}

#[async_trait]
impl BuildSide for Keyed {
    fn name(&self) -> &'static str {
        "FuStreamingKeyedExec"
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        Operator::expressions(self)
    }

    fn needs_input_order(&self) -> bool {
        true
    }

    async fn build(
        self: Arc<Self>,
        _: Vec<Plan>,
        env: Arc<OperatorContext>,
    ) -> Result<Arc<dyn Probe>> {
        Ok(Arc::new(Streaming { operator: self, env }))
    }
}

struct Streaming {
    operator: Arc<Keyed>,
    env: Arc<OperatorContext>,
}

impl Probe for Streaming {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches {
        let (operator, order) = (Arc::clone(&self.operator), Arc::clone(&self.operator.order));
        // An empty batch stands for the one series of an input that gives none.
        let empty = RecordBatch::new_empty(Arc::clone(&operator.input_schema));
        let mut rows = input.map(move |rows| operator.taking_part(rows?)).boxed();
        if order.by.len() > 1 {
            rows = sorted::with_ties_broken(Arc::clone(&order), rows, &self.env);
        }
        let rows = Ordered::Streamed(order, stream::iter([Ok(empty)]).chain(rows).boxed());
        let output = Arc::clone(&self.operator.job).run(rows, &self.env);
        stream::iter([output]).try_flatten().boxed()
    }
}
