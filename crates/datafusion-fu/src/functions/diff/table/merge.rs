//! Pairs rows that do not fit in memory, as when one key has most of them.
//!
//! Both sides are sorted. A first merge cancels equal rows and writes the rest to disk, and a
//! second one pairs those by key.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, LargeBinaryArray, RecordBatch, StructArray, UInt32Array,
};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::comparison::Comparison;
use super::pairing::{DiffCounts, Pair};
use crate::exec::{Batches, OperatorContext, Spill, sorted};

const SORT_KEYS: [&str; 3] = ["key", "values", "others"];

pub(super) type Pairs = BoxStream<'static, Result<([StructArray; 2], Vec<Pair>)>>;

pub(super) async fn pair(
    comparison: Arc<Comparison>,
    [old, new]: [Batches; 2],
    env: Arc<OperatorContext>,
) -> Result<(Pairs, DiffCounts)> {
    let sides = [sort(&comparison, 0, old, &env), sort(&comparison, 1, new, &env)];
    let empty = sides.each_ref().map(|side| side.rows.clone());
    let (mut merge, left_over) = (Merge { sides, width: 2 }, Spill::new(env));
    let (mut totals, mut key, mut counts) = (DiffCounts::default(), None, [0_usize; 2]);
    while let Some((rows, pairs)) = merge.next().await? {
        let keys = rows.each_ref().map(|rows| rows.column(0).as_binary::<i64>());
        let mut unmatched = [Vec::new(), Vec::new()];
        for pair in pairs {
            let (side, row) = match pair {
                Pair::Both(row, _) | Pair::Left(row) => (0, row),
                Pair::Right(row) => (1, row),
            };
            if key.as_deref() != Some(keys[side].value(row as usize)) {
                (key, counts) = (Some(keys[side].value(row as usize).to_vec()), [0; 2]);
            }
            let was_repeated = counts.iter().any(|count| *count > 1);
            counts[0] += usize::from(pair.has_left());
            counts[1] += usize::from(pair.has_right());
            totals.duplicate_keys += usize::from(!was_repeated && counts.contains(&2));
            match pair {
                Pair::Both(..) => totals.unchanged += 1,
                _ => unmatched[side].push(row),
            }
        }
        for (side, unmatched) in unmatched.into_iter().enumerate() {
            left_over
                .write(side, &take_record_batch(&rows[side], &UInt32Array::from(unmatched))?)?;
        }
    }
    drop(merge);

    let reread = |side: usize| -> Result<Cursor> {
        let batches = stream::iter(left_over.read(&(side..side + 1))?).boxed();
        Ok(Cursor { batches: batches.fuse(), rows: empty[side].clone() })
    };
    let merge = Merge { sides: [reread(0)?, reread(1)?], width: 1 };
    let pairs = stream::try_unfold(merge, async |mut merge| {
        let Some((rows, pairs)) = merge.next().await? else { return Ok(None) };
        let rows = rows.map(|rows| rows.column(SORT_KEYS.len()).as_struct().clone());
        Ok(Some(((rows, pairs), merge)))
    });
    Ok((pairs.boxed(), totals))
}

/// One side in order, as its [`SORT_KEYS`] and then the row.
fn sort(
    comparison: &Arc<Comparison>,
    side: usize,
    rows: Batches,
    env: &Arc<OperatorContext>,
) -> Cursor {
    let fields = SORT_KEYS.map(|name| Field::new(name, DataType::LargeBinary, false));
    let row = Field::new_struct("row", comparison.sides[side].clone(), false);
    let schema = Arc::new(Schema::new(fields.into_iter().chain([row]).collect::<Vec<_>>()));
    let (comparison, keyed_schema) = (Arc::clone(comparison), Arc::clone(&schema));
    let keyed = rows.map(move |rows| {
        let rows = StructArray::from(rows?);
        let keys = comparison.sort_keys(&rows)?.map(|key| Arc::new(key) as ArrayRef);
        let columns = keys.into_iter().chain([Arc::new(rows) as ArrayRef]).collect();
        Ok(RecordBatch::try_new(Arc::clone(&keyed_schema), columns)?)
    });
    let order = SORT_KEYS.iter().enumerate();
    let order = order
        .map(|(index, name)| PhysicalSortExpr::new_default(Arc::new(Column::new(name, index))));
    let batches = sorted(Arc::clone(&schema), keyed.boxed(), order, env).fuse();
    Cursor { batches, rows: RecordBatch::new_empty(schema) }
}

struct Cursor {
    batches: stream::Fuse<Batches>,
    /// What is left of the current batch.
    rows: RecordBatch,
}

/// Walks two sorted sides, pairing rows whose first `width` columns are equal.
struct Merge {
    sides: [Cursor; 2],
    width: usize,
}

impl Merge {
    /// The pairs up to the end of either side's batch.
    async fn next(&mut self) -> Result<Option<([RecordBatch; 2], Vec<Pair>)>> {
        tokio::task::consume_budget().await;
        for side in &mut self.sides {
            while side.rows.num_rows() == 0
                && let Some(rows) = side.batches.try_next().await?
            {
                side.rows = rows;
            }
        }
        let rows = self.sides.each_ref().map(|side| side.rows.clone());
        let keys = rows.each_ref().map(|rows| -> Vec<&LargeBinaryArray> {
            rows.columns()[..self.width].iter().map(|key| key.as_binary()).collect()
        });
        let key = |side: usize, row: u32| keys[side].iter().map(move |key| key.value(row as usize));
        let (mut old, mut new) = (0, 0);
        let pairs: Vec<_> = match rows.each_ref().map(|rows| rows.num_rows() as u32) {
            [0, 0] => return Ok(None),
            [count, 0] => (0..count).map(Pair::Left).collect(),
            [0, count] => (0..count).map(Pair::Right).collect(),
            [old_count, new_count] => std::iter::from_fn(|| {
                let order =
                    (old < old_count && new < new_count).then(|| key(0, old).cmp(key(1, new)))?;
                let pair = match order {
                    Ordering::Less => Pair::Left(old),
                    Ordering::Equal => Pair::Both(old, new),
                    Ordering::Greater => Pair::Right(new),
                };
                (old, new) = (old + u32::from(order.is_le()), new + u32::from(order.is_ge()));
                Some(pair)
            })
            .collect(),
        };
        for (side, has_side) in self.sides.iter_mut().zip([Pair::has_left, Pair::has_right]) {
            let used = pairs.iter().filter(|pair| has_side(pair)).count();
            side.rows = side.rows.slice(used, side.rows.num_rows() - used);
        }
        Ok(Some((rows, pairs)))
    }
}
