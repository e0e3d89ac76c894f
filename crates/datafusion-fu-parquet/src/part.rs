//! A row group that pruning has left, as batches.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::parquet::arrow::ParquetRecordBatchStreamBuilder;
use futures::{StreamExt, stream};
use itertools::Itertools;

use crate::file::File;
use crate::projection::{Projection, batch_of};
use crate::prune::Pages;
use crate::row_group::{Cursor, RowGroup};
use crate::scanner::Batches;
use crate::{filter, panics};

/// A row group, and the rows that its page index leaves if those are not all.
pub(crate) struct Part {
    pub file: Arc<File>,
    pub number: usize,
    pub pages: Option<Pages>,
}

impl Part {
    pub fn batches(self) -> Result<Batches> {
        let Self { file, number, pages } = self;
        let Some(Pages { rows, footer }) = pages else {
            return Ok(batches_of(RowGroup::new(file, number)?));
        };
        // Parquet's own reader fetches only the pages that are left.
        let batches =
            ParquetRecordBatchStreamBuilder::new_with_metadata(file.take_reader()?, footer)
                .with_row_groups(vec![number])
                .with_projection(file.mask(file.projection.columns()))
                .with_row_selection(rows)
                .with_batch_size(file.scanner.batch_size)
                .build()?;
        let projected = batches.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(&file.scanner.schema, file.projection.evaluate(columns, rows)?, rows)
        });
        Ok(panics::stream(projected.boxed()))
    }
}

/// The next window's rows that may pass the plan's filter.
async fn next_filtered(group: &mut RowGroup) -> Result<Option<Cursor>> {
    let file = Arc::clone(&group.file);
    // The plan's own filter reads these too, unless that only prunes.
    let is_read = |own: &&Projection| {
        own.columns().iter().all(|c| file.projection.columns().binary_search(c).is_ok())
    };
    let conditions = file.conditions.iter().filter(is_read).collect_vec();
    let tested = conditions.iter().flat_map(|own| own.columns().to_vec()).unique().collect_vec();
    let Some(window) = group.window_for(&tested) else { return Ok(None) };
    group.load_columns(file.projection.columns().to_vec()).await?;
    group.expect_columns(conditions.first().map_or(&[], |first| first.columns()), &window)?;
    let (_timer, count) = (file.metrics.row_pushdown_eval_time.timer(), window.len());
    let rows = conditions.iter().try_fold(window, |rows, own| filter::apply(own, group, rows))?;
    file.metrics.pushdown_rows_pruned.add(count - rows.len());
    group.cursor(&(0..file.outputs.len()).collect_vec(), rows).map(Some)
}

fn batches_of(group: RowGroup) -> Batches {
    let next = async |(mut group, mut cursor): (RowGroup, Option<Cursor>)| loop {
        let batch = cursor.as_mut().map(|cursor| group.next_batch(cursor)).transpose()?;
        if let Some((columns, rows)) = batch.flatten() {
            let batch = batch_of(&group.file.scanner.schema, columns, rows)?;
            return Ok(Some((batch, (group, cursor))));
        }
        tokio::task::consume_budget().await;
        cursor = next_filtered(&mut group).await?;
        if cursor.is_none() {
            return Ok(None);
        }
    };
    stream::try_unfold((group, None), next).boxed()
}
