//! Shrinks a bucket that is too large to load, as when one key has most rows, before it is sorted.
//!
//! Split again by key and values, equal rows meet and cancel with no sort.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch, StructArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::comparison::Comparison;
use super::pairing::DiffCounts;
use crate::common::group_values::GroupIndexer;
use crate::exec::{Batches, BucketRange, OperatorContext, Spill, Store, in_parallel, parts_of};

/// The rows of `part` that may differ, and counts for all of it. `None` if it has too many keys.
pub(super) async fn without_equal_rows(
    comparison: &Arc<Comparison>,
    (store, part): (&Store, &BucketRange),
    env: &Arc<OperatorContext>,
) -> Result<Option<([Batches; 2], DiffCounts)>> {
    let schemas = comparison.schemas();
    let no_keys =
        comparison.key_columns(&RecordBatch::new_empty(Arc::clone(&schemas[0])).into())?;
    let (mut keys, mut counts) = (GroupIndexer::like(&no_keys, 0)?, Vec::<[u8; 2]>::new());
    let (again, mut claim, mut groups) =
        (Arc::new(Store::new(env, schemas)), env.claim(), Vec::new());
    for side in 0..2 {
        let (mut input, mut writer) = (store.stream(side, part)?, again.writer(side));
        while let Some(batch) = input.try_next().await? {
            let rows = StructArray::from(batch.clone());
            keys.assign(&comparison.key_columns(&rows)?, &mut groups)?;
            counts.resize(keys.group_count(), [0; 2]);
            groups.iter().for_each(|key| counts[*key][side] = counts[*key][side].saturating_add(1));
            let bytes = keys.size() + 2 * counts.capacity();
            if !claim.try_resize(bytes) {
                again.spill_all()?;
                store.spill_all()?;
                if !claim.try_resize(bytes) {
                    return Ok(None);
                }
            }
            writer.push(batch, &comparison.compared_columns(&rows)?).await?;
        }
        writer.flush()?;
    }
    let duplicate_keys = counts.iter().filter(|[old, new]| *old.max(new) > 1).count();
    drop((keys, counts, claim));

    let (left_over, parts) =
        (Arc::new(Spill::new(Arc::clone(env))), parts_of(|own| again.rows_in(own)));
    let threads = env.context.session_config().target_partitions().max(1);
    let work = |thread: usize| {
        let own = parts.iter().skip(thread).step_by(threads).cloned().collect_vec();
        let (comparison, again, left_over) =
            (Arc::clone(comparison), Arc::clone(&again), Arc::clone(&left_over));
        async move {
            let mut unchanged = 0;
            for part in own {
                tokio::task::yield_now().await;
                unchanged += cancel(&comparison, &again, &part, &left_over).await?;
            }
            Ok(unchanged)
        }
    };
    let unchanged = in_parallel((0..threads).map(work).collect_vec()).await?.into_iter().sum();
    let reread =
        |side: usize| left_over.read(&(side..side + 1)).map(|own| stream::iter(own).boxed());
    Ok(Some(([reread(0)?, reread(1)?], DiffCounts { unchanged, duplicate_keys })))
}

/// Writes the rows of `part` that one side has more copies of, and gives how many pairs it dropped.
async fn cancel(
    comparison: &Comparison,
    store: &Store,
    part: &BucketRange,
    left_over: &Spill,
) -> Result<usize> {
    let Some((sides, _claim)) = store.load(part)? else {
        for side in 0..2 {
            let mut input = store.stream(side, part)?;
            while let Some(rows) = input.try_next().await? {
                tokio::task::consume_budget().await;
                left_over.write(side, &rows)?;
            }
        }
        return Ok(0);
    };
    let columns = |side: usize| comparison.compared_columns(&sides[side].clone().into());
    let (columns, mut groups) = ([columns(0)?, columns(1)?], [Vec::new(), Vec::new()]);
    let mut indexer = GroupIndexer::like(&columns[0], sides[0].num_rows())?;
    for (columns, groups) in columns.iter().zip(&mut groups) {
        indexer.assign(columns, groups)?;
    }
    let mut balances = vec![0_i64; indexer.group_count()];
    for (groups, sign) in groups.iter().zip([1, -1]) {
        groups.iter().for_each(|group| balances[*group] += sign);
    }
    let mut unchanged = 0;
    for (side, (rows, groups)) in sides.iter().zip(&groups).enumerate() {
        let differs: BooleanArray =
            groups.iter().map(|group| Some(balances[*group] != 0)).collect();
        unchanged = differs.len() - differs.true_count();
        left_over.write(side, &filter_record_batch(rows, &differs)?)?;
    }
    Ok(unchanged)
}
