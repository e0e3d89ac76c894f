//! Numbers the equal rows of a seeded sample, where DataFusion would sort the whole table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use futures::{StreamExt, TryStreamExt};

use super::aggregate::FINGERPRINT;
use crate::common::group_values::GroupIndexer;
use crate::exec::matching::{Match, UNKNOWN_SHAPE, calls, origin};
use crate::exec::{
    BUCKETS, Batches, BucketRange, Operator, OperatorContext, OperatorState, PartitionedExec, Plan,
    Store, parts_of,
};

/// Most rows will not be drawn, so past this they wait on disk however much memory there is.
const RESIDENT_BYTES: usize = 32 << 20;
/// So many pieces of a spill file make one batch.
const PIECES: usize = 16;

pub(super) const NAME: &str = "FuNumberCopiesExec";

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() else {
        return Ok(Match::NotMine);
    };
    let (numbers, input) = (window.window_expr(), window.input());
    let is_marker = |key: &_| calls(origin(key, input), &FINGERPRINT.udf());
    Ok(match numbers.first().map(|number| number.partition_by()) {
        Some([key]) if is_marker(key) && numbers.len() == 1 => {
            let operator = NumberCopies { fingerprint: Arc::clone(key) };
            Match::Replaced(PartitionedExec::plan(operator, input, plan.schema(), config))
        }
        Some(keys) if keys.iter().any(is_marker) => Match::Declined(UNKNOWN_SHAPE),
        _ => Match::NotMine,
    })
}

#[derive(Debug)]
struct NumberCopies {
    fingerprint: Arc<dyn PhysicalExpr>,
}

impl fmt::Display for NumberCopies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by={}", self.fingerprint)
    }
}

impl Operator for NumberCopies {
    fn name(&self) -> &'static str {
        NAME
    }

    fn spread(&self) -> crate::exec::Spread {
        crate::exec::Spread::ByKey(vec![Arc::clone(&self.fingerprint)])
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        vec![Arc::clone(&self.fingerprint)]
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let columns: Vec<_> = (0..env.schema.fields().len() - 1).collect();
        let store = Store::new(&env, [Arc::new(env.schema.project(&columns)?)]);
        Ok(Arc::new(Numbering {
            operator: self,
            store: store.holding_at_most(RESIDENT_BYTES),
            env,
        }))
    }
}

struct Numbering {
    operator: Arc<NumberCopies>,
    store: Store,
    env: Arc<OperatorContext>,
}

impl Numbering {
    fn fingerprints(&self, rows: &RecordBatch) -> Result<[ArrayRef; 1]> {
        Ok([self.operator.fingerprint.evaluate(rows)?.into_array(rows.num_rows())?])
    }
}

#[async_trait]
impl OperatorState for Numbering {
    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut writer = self.store.writer(0);
        while let Some(rows) = input.try_next().await? {
            let fingerprints = self.fingerprints(&rows)?;
            writer.push(rows, &fingerprints).await?;
        }
        writer.flush()
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        Ok(match self.store.has_spilled() {
            true => self.store.spill_all().map(|_| (0..BUCKETS).map(|at| at..at + 1).collect())?,
            false => parts_of(|part| self.store.rows_in(part)),
        })
    }

    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>> {
        let pieces = self.store.stream(0, &part)?.try_chunks(PIECES).map_err(|failure| failure.1);
        let no_keys = self.fingerprints(&RecordBatch::new_empty(Arc::clone(&self.env.schema)))?;
        let (mut indexer, mut claim) = (GroupIndexer::like(&no_keys, 0)?, self.env.claim());
        let (mut groups, mut counts) = (Vec::new(), Vec::<u64>::new());
        let number = move |pieces: Result<Vec<RecordBatch>>| {
            let (pieces, _timer) = (pieces?, self.env.compute.timer());
            let rows = concat_batches(pieces[0].schema_ref(), &pieces)?;
            indexer.assign(&self.fingerprints(&rows)?, &mut groups)?;
            counts.resize(indexer.group_count(), 0);
            let bytes = indexer.size() + counts.capacity() * size_of::<u64>();
            self.env.require(&mut claim, bytes, "a count for a 256th of the rows")?;
            let copies = groups.iter().map(|group| {
                counts[*group] += 1;
                counts[*group]
            });
            let copies: ArrayRef = Arc::new(UInt64Array::from_iter_values(copies));
            Ok(RecordBatch::try_new(
                Arc::clone(&self.env.schema),
                [rows.columns(), &[copies]].concat(),
            )?)
        };
        Ok(Some(pieces.map(number).boxed()))
    }
}
