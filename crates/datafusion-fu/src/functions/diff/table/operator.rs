//! A diff with no aggregation: the rows that may differ are split by key, and each part is paired
//! on its own.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, StructArray};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execute_stream_partitioned;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::functions::{COUNTS, ROWS, reporter};
use super::intake::Intake;
use super::pairing::{DiffCounts, Pair, pair};
use super::report::Reporter;
use super::{hot_key, merge};
use crate::exec::matching::{Fragment, Match, UNKNOWN_SHAPE};
use crate::exec::{
    Batches, BucketRange, FILTERED, Operator, OperatorContext, OperatorState, PartitionedExec,
    Plan, Spread, Store, output_of, parts_of,
};

pub(super) const NAME: &str = "FuDiffExec";

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[&ROWS, &COUNTS], |diff| {
        if !diff.gives_only_items() {
            return Ok(Match::Declined(UNKNOWN_SHAPE));
        }
        let (sides, reporter) = (diff.call.expressions().remove(0), reporter(&diff.arguments()?)?);
        let operator =
            DiffOperator { keys: diff.groups.group_expr().input_exprs(), sides, reporter };
        Ok(Match::Replaced(PartitionedExec::plan(
            operator,
            diff.groups.input(),
            diff.schema,
            config,
        )))
    })
}

#[derive(Debug)]
struct DiffOperator {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    sides: Arc<dyn PhysicalExpr>,
    reporter: Reporter,
}

impl fmt::Display for DiffOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reporter.comparison.fmt(f)
    }
}

impl Operator for DiffOperator {
    fn name(&self) -> &'static str {
        NAME
    }

    /// It is at its best if it can read all of the old table first.
    fn spread(&self) -> Spread {
        Spread::EachBranchByKey(self.keys.clone())
    }

    fn selectivity(&self) -> f64 {
        FILTERED
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        vec![Arc::clone(&self.sides)]
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let comparison = Arc::clone(&self.reporter.comparison);
        let (sides, store) = (Arc::clone(&self.sides), Store::new(&env, comparison.schemas()));
        let intake = Arc::new(Intake { sides, comparison, store, env: Arc::clone(&env) });
        Ok(Arc::new(DiffState { operator: self, intake, unchanged: 0.into(), env }))
    }
}

struct DiffState {
    operator: Arc<DiffOperator>,
    intake: Arc<Intake>,
    /// The pairs that were never stored, until a part reports them.
    unchanged: AtomicUsize,
    env: Arc<OperatorContext>,
}

#[async_trait]
impl OperatorState for DiffState {
    async fn drain(self: Arc<Self>, input: Plan, context: Arc<TaskContext>) -> Result<()> {
        let inputs = execute_stream_partitioned(input, context)?.into_iter().map(StreamExt::boxed);
        self.unchanged.store(Arc::clone(&self.intake).drain(inputs.collect()).await?, Relaxed);
        Ok(())
    }

    async fn consume(&self, input: SendableRecordBatchStream) -> Result<()> {
        self.intake.consume(input.boxed(), None).await
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        let mut parts = parts_of(|part| self.intake.store.rows_in(part));
        // With no row left, an empty part reports the count.
        parts.extend(parts.is_empty().then_some(0..1));
        Ok(parts)
    }

    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>> {
        let timer = self.env.compute.timer();
        let Some((rows, claim)) = self.intake.store.load(&part)? else {
            drop(timer);
            let output = || stream::once(self.too_large(part.clone())).try_flatten().boxed();
            return Ok((part.len() == 1).then(output));
        };
        let rows = [0, 1].map(|side| StructArray::from(rows[side].clone()));
        let (pairs, mut counts) = pair(&self.operator.reporter.comparison, &rows)?;
        counts.unchanged += self.unchanged.swap(0, Relaxed);
        drop(timer);
        let step = self.env.batch_size();
        let batches = (0..pairs.len().max(1)).step_by(step).map(move |start| {
            let (_held, pairs) = (&claim, &pairs[start..pairs.len().min(start + step)]);
            self.report(&rows, pairs, &std::mem::take(&mut counts))
        });
        Ok(Some(
            stream::iter(batches).try_filter(|rows| future::ready(rows.num_rows() > 0)).boxed(),
        ))
    }
}

impl DiffState {
    fn report(
        &self,
        rows: &[StructArray; 2],
        pairs: &[Pair],
        counts: &DiffCounts,
    ) -> Result<RecordBatch> {
        let _timer = self.env.compute.timer();
        let items = self.operator.reporter.report(rows, pairs, counts)?;
        Ok(RecordBatch::try_new(Arc::clone(&self.env.schema), vec![items])?)
    }

    /// The output of a bucket that cannot be loaded.
    async fn too_large(self: Arc<Self>, bucket: BucketRange) -> Result<Batches> {
        let Intake { sides, comparison, store, env } = self.intake.as_ref();
        let keys_of = |rows: &RecordBatch| comparison.key_columns(&rows.clone().into());
        let Some(store) = store.split(&bucket, keys_of).await? else {
            return self.pair_on_disk(bucket).await;
        };
        let (sides, comparison, env) = (Arc::clone(sides), Arc::clone(comparison), Arc::clone(env));
        let intake = Arc::new(Intake { sides, comparison, store, env: Arc::clone(&env) });
        let unchanged = self.unchanged.swap(0, Relaxed).into();
        output_of(Self { operator: Arc::clone(&self.operator), intake, unchanged, env }).await
    }

    async fn pair_on_disk(self: Arc<Self>, part: BucketRange) -> Result<Batches> {
        let (comparison, store) = (Arc::clone(&self.intake.comparison), &self.intake.store);
        let none = comparison.sides.clone().map(|fields| StructArray::new_null(fields, 0));
        let (sides, known) =
            match hot_key::without_equal_rows(&comparison, (store, &part), &self.env).await? {
                Some((sides, counts)) => (sides, Some(counts)),
                None => ([store.stream(0, &part)?, store.stream(1, &part)?], None),
            };
        let (pairs, mut counts) = merge::pair(comparison, sides, Arc::clone(&self.env)).await?;
        if let Some(known) = known {
            counts = DiffCounts { unchanged: known.unchanged + counts.unchanged, ..known };
        }
        counts.unchanged += self.unchanged.swap(0, Relaxed);
        let totals = self.report(&none, &[], &counts);
        let rest = pairs.map(move |step| {
            step.and_then(|(rows, pairs)| self.report(&rows, &pairs, &DiffCounts::default()))
        });
        Ok(stream::iter([totals]).chain(rest).boxed())
    }
}
