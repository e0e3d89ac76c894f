//! A scan's row groups, for an operator that reads them itself.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSource};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::{Count, MetricBuilder};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::open::open;
use crate::part::Part;
use crate::ranges::joined;
use crate::sync::Mutex;
use crate::{RowGroup, ScanSource};

/// The files whose footers are fetched ahead.
const OPEN_FILES: usize = 8;
/// A slice of a row group has at least this many batches, since each decodes the dictionaries anew.
const SLICE_BATCHES: usize = 32;

/// What a thread takes from [`RowGroups`].
#[derive(Debug)]
pub enum Piece {
    Encoded(RowGroup),
    /// Rows that another reader had to decode.
    Decoded(RecordBatch),
}

/// What one thread reads at a time.
enum Task {
    Rows(RowGroup),
    /// A row group of which pruning has left some pages.
    Pages(Part),
}

/// One queue for all threads, so that none idles while another has row groups left.
pub struct RowGroups {
    tasks: Mutex<stream::Fuse<BoxStream<'static, Result<Task>>>>,
    output_rows: Count,
}

impl RowGroups {
    /// `None` unless `scan` has a [`ScanSource`] that decodes it. With an `order`, which names an
    /// output, the files and row groups that hold its first values come first, where that is known.
    pub fn of(
        scan: &FileScanConfig,
        context: &TaskContext,
        order: Option<(usize, SortOptions)>,
    ) -> Result<Option<Arc<Self>>> {
        let batch_size = scan.batch_size.unwrap_or(context.session_config().batch_size());
        let source = scan.file_source().with_batch_size(batch_size);
        let Some(source) = source.downcast_ref::<ScanSource>() else { return Ok(None) };
        let store = context.runtime_env().object_store(&scan.object_store_url)?;
        let scanner = Arc::new(source.scanner(store, scan, 0)?);
        if !scanner.can_decode() {
            return Ok(None);
        }
        let files = scan.file_groups.iter().flat_map(|group| group.iter().cloned());
        let mut files = files.coalesce(joined).collect_vec();
        if let Some((output, options)) = order
            && let Some(column) = scanner.projection.as_ref()[output].expr.downcast_ref::<Column>()
        {
            let partition = column.index().checked_sub(scan.file_schema().fields().len());
            sort(&mut files, options, |file| match partition {
                Some(partition) => file.partition_values.get(partition).cloned(),
                None => {
                    let own = file.statistics.as_ref()?.column_statistics.get(column.index())?;
                    if options.descending { &own.max_value } else { &own.min_value }
                        .get_value()
                        .cloned()
                }
            });
        }
        let threads_per_file = scan.file_groups.len() / files.len().max(1);
        let tasks_of = move |file: PartitionedFile| {
            let scanner = Arc::clone(&scanner);
            async move {
                let object = file.object_meta.clone();
                let mut parts = match open(Arc::clone(&scanner), file).await {
                    Ok(parts) => parts,
                    Err(error) => return Err(scanner.explain(error, &object).await),
                };
                if let Some((output, options)) = order {
                    sort(&mut parts, options, |part| {
                        let group = RowGroup::new(Arc::clone(&part.file), part.number).ok()?;
                        let first = &group.bounds(output)?.0[usize::from(options.descending)];
                        ScalarValue::try_from_array(first, 0).ok()
                    });
                }
                // With fewer row groups than threads, the others would idle.
                let (count, mut tasks) = (threads_per_file / parts.len().max(1), Vec::new());
                for part in parts {
                    if part.pages.is_some() {
                        tasks.push(Task::Pages(part));
                        continue;
                    }
                    let group = RowGroup::new(part.file, part.number)?;
                    let slices = group.slices(count, SLICE_BATCHES.saturating_mul(batch_size));
                    tasks.extend(slices.into_iter().map(Task::Rows));
                }
                Ok(stream::iter(tasks).map(Ok))
            }
        };
        let tasks = stream::iter(files).map(tasks_of).buffered(OPEN_FILES).try_flatten().boxed();
        let output_rows = MetricBuilder::new(source.metrics()).output_rows(0);
        Ok(Some(Arc::new(Self { tasks: Mutex::new(tasks.fuse()), output_rows })))
    }

    /// One thread's share.
    pub fn pieces(self: Arc<Self>) -> BoxStream<'static, Result<Piece>> {
        let next = async |queue: Arc<Self>| {
            let Some(task) = queue.tasks.lock().await.try_next().await? else { return Ok(None) };
            let rows = &queue.output_rows;
            let pieces = match task {
                Task::Rows(group) => {
                    rows.add(group.row_count());
                    stream::iter([Ok(Piece::Encoded(group))]).boxed()
                }
                Task::Pages(part) => {
                    rows.add(part.pages.as_ref().map_or(0, |pages| pages.rows.row_count()));
                    let file = Arc::clone(&part.file);
                    let batches = part.batches()?.map_ok(Piece::Decoded);
                    let explained = move |error| {
                        let file = Arc::clone(&file);
                        async move { Err(file.scanner.explain(error, &file.file.object_meta).await) }
                    };
                    batches.or_else(explained).boxed()
                }
            };
            Result::<_>::Ok(Some((pieces, queue)))
        };
        stream::try_unfold(self, next).try_flatten().boxed()
    }
}

impl std::fmt::Debug for RowGroups {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RowGroups").finish_non_exhaustive()
    }
}

/// Leaves `items` as they are unless each has a value.
fn sort<T>(items: &mut Vec<T>, options: SortOptions, value: impl Fn(&T) -> Option<ScalarValue>) {
    let Some(values) = items.iter().map(value).collect::<Option<Vec<_>>>() else { return };
    if values.iter().map(ScalarValue::data_type).all_equal() {
        let pairs = values.into_iter().zip(std::mem::take(items));
        let sorted = pairs.sorted_by(|(a, _), (b, _)| {
            let order = a.partial_cmp(b).unwrap_or(Ordering::Equal);
            if options.descending { order.reverse() } else { order }
        });
        items.extend(sorted.map(|(_, item)| item));
    }
}
