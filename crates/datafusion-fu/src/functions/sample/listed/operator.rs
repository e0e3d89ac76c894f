//! The semi join of `sample_by_keys`. The list becomes one set that all partitions share, or, if
//! memory does not allow that, both sides are split by key and meet bucket by bucket.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{BatchCoalescer, filter_record_batch};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Stop};
use datafusion::common::{JoinType, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::key_set::{KeySet, KeySetBuilder, unpacked};
use super::{listed, scan_filter};
use crate::exec::matching::{JoinParts, Match, UNKNOWN_SHAPE, calls, column_origin};
use crate::exec::{
    BUCKETS, Batches, BuildProbeExec, BuildSide, FILTERED, OperatorContext, Plan, Probe, Store,
};

pub(super) const NAME: &str = "FuSampleExec";

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    let Some(join) = JoinParts::of(plan) else { return Ok(Match::NotMine) };
    let ([table, list], [keys, list_keys]) = match (join.kind, join.sides, join.keys) {
        (JoinType::LeftSemi, sides, keys) => (sides, keys),
        (JoinType::RightSemi, [list, table], [list_keys, keys]) => {
            ([table, list], [keys, list_keys])
        }
        _ => return Ok(Match::NotMine),
    };
    // Coercion may have put a cast around it.
    let is_marked = |expr: &Arc<dyn PhysicalExpr>| {
        expr.exists(|part| Ok(calls(part, &listed()))).unwrap_or(false)
    };
    if !(0..list.schema().fields().len())
        .filter_map(|column| column_origin(column, list))
        .any(is_marked)
    {
        return Ok(Match::NotMine);
    }
    if join.filter.is_some()
        || !join.columns.iter().map(|c| c.index).eq(0..table.schema().fields().len())
    {
        return Ok(Match::Declined(UNKNOWN_SHAPE));
    }
    let (mut table, mut filter) = (Arc::clone(table), None);
    if config.optimizer.enable_join_dynamic_filter_pushdown {
        filter = dynamic_filter(&table, &keys)?;
    }
    if filter.is_some() {
        table = scan_filter::filtering_while_decoding(table)?;
    }
    let semi_join = Arc::new(SemiJoin { keys, list_keys, filter });
    Ok(Match::Replaced(BuildProbeExec::plan(
        semi_join,
        vec![table, Arc::clone(list)],
        plan.schema(),
    )))
}

/// `None` if a filter in the scan would compute a volatile column again, and get another value.
fn dynamic_filter(
    table: &Plan,
    keys: &[Arc<dyn PhysicalExpr>],
) -> Result<Option<Arc<DynamicFilterPhysicalExpr>>> {
    let stop = |expr: &Arc<dyn PhysicalExpr>| Ok(if is_volatile(expr) { Stop } else { Continue });
    if keys.iter().any(is_volatile)
        || table.exists(|node| Ok(node.apply_expressions(&mut { stop })? == Stop))?
    {
        return Ok(None);
    }
    Ok(Some(Arc::new(DynamicFilterPhysicalExpr::new(keys.to_vec(), lit(true)))))
}

#[derive(Debug)]
struct SemiJoin {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    list_keys: Vec<Arc<dyn PhysicalExpr>>,
    filter: Option<Arc<DynamicFilterPhysicalExpr>>,
}

impl fmt::Display for SemiJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key=[{}]", self.keys.iter().join(", "))
    }
}

#[async_trait]
impl BuildSide for SemiJoin {
    fn name(&self) -> &'static str {
        NAME
    }

    fn selectivity(&self) -> f64 {
        FILTERED
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        [self.keys.as_slice(), &self.list_keys].concat()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn scan_filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.filter.clone().map(|filter| filter as _)
    }

    fn filtering(
        &self,
        scan: &Plan,
        config: &ConfigOptions,
    ) -> Result<Option<(Arc<dyn BuildSide>, Plan)>> {
        let Some(filter) = dynamic_filter(scan, &self.keys)? else { return Ok(None) };
        let (keys, list_keys) = (self.keys.clone(), self.list_keys.clone());
        let scan = scan_filter::pushed_into(scan, Arc::clone(&filter) as _, config)?;
        Ok(scan.map(|scan| (Arc::new(Self { keys, list_keys, filter: Some(filter) }) as _, scan)))
    }

    async fn build(
        self: Arc<Self>,
        tables: Vec<Plan>,
        env: Arc<OperatorContext>,
    ) -> Result<Arc<dyn Probe>> {
        let keys_of =
            |rows: &RecordBatch| unpacked(&evaluate_expressions_to_arrays(&self.list_keys, rows)?);
        let no_keys = keys_of(&RecordBatch::new_empty(tables[0].schema()))?;
        let mut list = execute_stream(Arc::clone(&tables[0]), Arc::clone(&env.context))?;
        let (mut builder, mut claim, mut fits) =
            (KeySetBuilder::like(&no_keys)?, env.claim(), true);
        while fits && let Some(rows) = list.try_next().await? {
            let _timer = env.compute.timer();
            fits = claim.try_resize(builder.add(&keys_of(&rows)?)?);
        }
        if fits {
            let set = Arc::new(builder.finish(claim)?);
            if let Some(filter) = &self.filter {
                filter.update(scan_filter::test_for(&set, &self.keys, &env.schema)?)?;
                filter.mark_complete();
            }
            return Ok(Arc::new(Broadcast { join: self, set, env }));
        }

        let fields = no_keys.iter().map(|key| Field::new("", key.data_type().clone(), true));
        let schema: SchemaRef = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let store = Store::new(&env, [Arc::clone(&schema)]);
        let rest = list.map(|rows| keys_of(&rows?));
        let mut all_keys = stream::iter([builder.into_keys()]).chain(rest);
        drop(claim);
        let mut writer = store.writer(0);
        while let Some(keys) = all_keys.try_next().await? {
            writer.push(RecordBatch::try_new(Arc::clone(&schema), keys.clone())?, &keys).await?;
        }
        writer.flush()?;
        store.spill_all()?;
        if let Some(filter) = &self.filter {
            filter.update(lit(true))?;
        }
        Ok(Arc::new(Partitioned { join: Arc::clone(&self), list: store, no_keys, env }))
    }
}

impl SemiJoin {
    /// The rows of `input` that are in `set`, gathered into full batches.
    fn keep(
        self: Arc<Self>,
        set: Arc<KeySet>,
        input: Batches,
        env: Arc<OperatorContext>,
    ) -> Batches {
        let kept = BatchCoalescer::new(Arc::clone(&env.schema), env.batch_size());
        let mut kept = kept.with_biggest_coalesce_batch_size(Some(env.batch_size() / 2));
        let batches = input.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |rows| {
            let _timer = env.compute.timer();
            match rows? {
                Some(rows) => {
                    let is_listed =
                        set.contains(&evaluate_expressions_to_arrays(&self.keys, &rows)?)?;
                    kept.push_batch(filter_record_batch(&rows, &is_listed)?)?;
                }
                None => kept.finish_buffered_batch()?,
            }
            let done: Vec<_> = std::iter::from_fn(|| kept.next_completed_batch()).map(Ok).collect();
            Result::<_>::Ok(stream::iter(done))
        });
        batches.try_flatten().boxed()
    }
}

struct Broadcast {
    join: Arc<SemiJoin>,
    set: Arc<KeySet>,
    env: Arc<OperatorContext>,
}

impl Probe for Broadcast {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches {
        Arc::clone(&self.join).keep(Arc::clone(&self.set), input.boxed(), Arc::clone(&self.env))
    }
}

struct Partitioned {
    join: Arc<SemiJoin>,
    list: Store,
    no_keys: Vec<ArrayRef>,
    env: Arc<OperatorContext>,
}

impl Probe for Partitioned {
    fn probe(self: Arc<Self>, mut input: SendableRecordBatchStream) -> Batches {
        let batches = async move {
            let table = Store::new(&self.env, [Arc::clone(&self.env.schema)]);
            let mut writer = table.writer(0);
            while let Some(rows) = input.try_next().await? {
                let keys = evaluate_expressions_to_arrays(&self.join.keys, &rows)?;
                writer.push(rows, &keys).await?;
            }
            writer.flush()?;
            table.spill_all()?;
            let table = Arc::new(table);
            let kept = move |bucket| Arc::clone(&self).kept_in(bucket, Arc::clone(&table));
            Result::<_>::Ok(stream::iter(0..BUCKETS).then(kept).try_flatten())
        };
        stream::once(batches).try_flatten().boxed()
    }
}

impl Partitioned {
    async fn kept_in(self: Arc<Self>, bucket: usize, table: Arc<Store>) -> Result<Batches> {
        tokio::task::yield_now().await;
        let (mut builder, mut claim) = (KeySetBuilder::like(&self.no_keys)?, self.env.claim());
        let mut list = self.list.stream(0, &(bucket..bucket + 1))?;
        while let Some(keys) = list.try_next().await? {
            self.env.require(&mut claim, builder.add(keys.columns())?, "a 256th of the keys")?;
        }
        let (set, rows) =
            (Arc::new(builder.finish(claim)?), table.stream(0, &(bucket..bucket + 1))?);
        Ok(Arc::clone(&self.join).keep(set, rows, Arc::clone(&self.env)))
    }
}
