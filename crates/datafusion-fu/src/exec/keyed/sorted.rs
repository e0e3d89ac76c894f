//! Finds the keys in a stream that is sorted.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{concat, partition, take_record_batch};
use datafusion::common::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::scan::Waiting;
use super::{KeyOrder, Piece};
use crate::exec::{Batches, OperatorContext};

/// Finds runs of equal rows, batch after batch.
#[derive(Default)]
struct Runs {
    latest: Vec<ArrayRef>,
}

impl Runs {
    /// Whether the first run continues the latest. There is at least one row.
    fn continues(&mut self, columns: &[ArrayRef]) -> Result<bool> {
        let pairs = self.latest.iter().zip(columns);
        let pairs: Vec<_> =
            pairs.map(|(old, new)| concat(&[old, &new.slice(0, 1)])).try_collect()?;
        self.latest = columns.iter().map(|column| column.slice(column.len() - 1, 1)).collect();
        Ok(pairs.is_empty() || partition(&pairs)?.len() == 1)
    }
}

fn bounds(columns: &[ArrayRef], rows: usize) -> Result<Vec<usize>> {
    if columns.is_empty() {
        return Ok(vec![0, rows]);
    }
    Ok([0].into_iter().chain(partition(columns)?.ranges().iter().map(|run| run.end)).collect())
}

/// Gives `step` each batch, and then `None`.
fn stepping<T: Send + 'static>(
    rows: Batches,
    mut step: impl FnMut(Option<RecordBatch>) -> Result<Option<T>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let rows = rows.map_ok(Some).chain(stream::iter([Ok(None)]));
    rows.try_filter_map(move |rows| future::ready(step(rows))).boxed()
}

/// Each piece waits for the next batch, which tells whether its last key goes on.
pub(super) fn pieces(order: Arc<KeyOrder>, rows: Batches) -> BoxStream<'static, Result<Piece>> {
    let (mut keys, mut latest) = (Runs::default(), None::<Piece>);
    stepping(rows, move |rows| {
        let Some(rows) = rows else { return Ok(latest.take()) };
        let is_empty = rows.num_rows() == 0;
        if is_empty && (latest.is_some() || !order.keys.is_empty()) {
            return Ok(None);
        }
        let columns = order.keys_of(&rows)?;
        let (is_open, bounds) = (keys.continues(&columns)?, bounds(&columns, rows.num_rows())?);
        let earlier = latest.replace(Piece { rows, bounds, is_open: false });
        Ok(earlier.map(|piece| Piece { is_open, ..piece }))
    })
}

/// `rows`, which are in order of key and time, in the whole of `order`.
pub(super) fn with_ties_broken(
    order: Arc<KeyOrder>,
    rows: Batches,
    env: &Arc<OperatorContext>,
) -> Batches {
    let (mut runs, mut tied) = (Runs::default(), Waiting::new(env));
    stepping(rows, move |rows| {
        let columns = |rows: &RecordBatch| -> Result<_> {
            Ok([order.keys_of(rows)?, vec![order.times_of(rows)?]].concat())
        };
        let whole = match rows {
            None => tied.take(None)?,
            Some(rows) if rows.num_rows() == 0 => None,
            Some(rows) => {
                let (columns, count) = (columns(&rows)?, rows.num_rows());
                let last = bounds(&columns, count)?.into_iter().nth_back(1).unwrap_or(0);
                let has_ended = !runs.continues(&columns)? || last > 0;
                let whole = if has_ended { tied.take(Some(rows.slice(0, last)))? } else { None };
                tied.push(&rows.slice(last, count - last))?;
                whole
            }
        };
        let Some(rows) = whole else { return Ok(None) };
        let bounds = bounds(&columns(&rows)?, rows.num_rows())?;
        let grouped = order.sort_within(rows, bounds)?;
        Ok(Some(take_record_batch(&grouped.rows, &grouped.order)?))
    })
}
