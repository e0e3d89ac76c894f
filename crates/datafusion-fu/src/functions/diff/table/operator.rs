//! A diff with no aggregation: both tables are split by key, and each part is paired on its own.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, RecordBatch, StructArray};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::functions::{COUNTS, ROWS, reporter, split};
use super::merge;
use super::pairing::{DiffCounts, Pair, pair};
use super::report::Reporter;
use crate::exec::matching::{Fragment, Match, UNKNOWN_SHAPE};
use crate::exec::{
    Batches, BucketRange, FILTERED, Operator, OperatorContext, OperatorState, PartitionedExec,
    Plan, Store, parts_of,
};

pub(super) const NAME: &str = "FuDiffExec";

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[&ROWS, &COUNTS], |diff| {
        if !diff.gives_only_items() {
            return Ok(Match::Declined(UNKNOWN_SHAPE));
        }
        let (sides, reporter) = (diff.call.expressions().remove(0), reporter(&diff.arguments()?)?);
        let operator = DiffOperator { sides, reporter };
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

    fn selectivity(&self) -> f64 {
        FILTERED
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        vec![Arc::clone(&self.sides)]
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let schemas =
            self.reporter.comparison.sides.clone().map(|side| Arc::new(Schema::new(side)));
        Ok(Arc::new(DiffState { store: Store::new(&env, schemas), operator: self, env }))
    }
}

struct DiffState {
    operator: Arc<DiffOperator>,
    store: Store,
    env: Arc<OperatorContext>,
}

#[async_trait]
impl OperatorState for DiffState {
    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut writers = [0, 1].map(|side| self.store.writer(side));
        while let Some(batch) = input.try_next().await? {
            let sides = self.operator.sides.evaluate(&batch)?.into_array(batch.num_rows())?;
            for (writer, rows) in writers.iter_mut().zip(split(&sides)?) {
                if !rows.is_empty() {
                    let keys = self.operator.reporter.comparison.key_columns(&rows)?;
                    writer.push(rows.into(), &keys).await?;
                }
            }
        }
        writers.iter_mut().try_for_each(|writer| writer.flush())
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        Ok(parts_of(|part| self.store.rows_in(part)))
    }

    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>> {
        let timer = self.env.compute.timer();
        let Some((rows, claim)) = self.store.load(&part)? else {
            drop(timer);
            return (part.len() == 1).then(|| self.pair_on_disk(&part)).transpose();
        };
        let rows = [0, 1].map(|side| StructArray::from(rows[side].clone()));
        let (pairs, mut counts) = pair(&self.operator.reporter.comparison, &rows)?;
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

    fn pair_on_disk(self: Arc<Self>, part: &BucketRange) -> Result<Batches> {
        let sides = [self.store.stream(0, part)?, self.store.stream(1, part)?];
        let batches = async move {
            let comparison = Arc::clone(&self.operator.reporter.comparison);
            let none = comparison.sides.clone().map(|fields| StructArray::new_null(fields, 0));
            let (pairs, counts) = merge::pair(comparison, sides, Arc::clone(&self.env)).await?;
            let totals = self.report(&none, &[], &counts);
            let rest = pairs.map(move |step| {
                step.and_then(|(rows, pairs)| self.report(&rows, &pairs, &DiffCounts::default()))
            });
            Result::<_>::Ok(stream::iter([totals]).chain(rest))
        };
        Ok(stream::once(batches).try_flatten().boxed())
    }
}
