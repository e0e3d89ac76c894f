//! A row group, or a slice of one, read window by window and decoded only where it is asked to be.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::common::{DataFusionError, Result};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use datafusion::parquet::basic::{Encoding, SortOrder, Type};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use datafusion::parquet::file::statistics::Statistics;
use datafusion::physical_expr::expressions::Column;
use itertools::Itertools;

use crate::decode::{
    self, Chunk, Compressed, Encoded, Fetched, LANES, Selection, damaged, decompress_together,
};
use crate::fetch::FetchedColumns;
use crate::file::File;
use crate::panics;
use crate::projection::Projection;

/// A window has at most this many rows,
const WINDOW_ROWS: usize = 1 << 20;
/// and about this many bytes in the columns that are decoded ahead of the others.
const WINDOW_BYTES: usize = 24 << 20;

struct Loaded {
    bytes: Fetched,
    /// `None` for a column that Parquet's own reader decodes.
    chunk: Option<Box<dyn Chunk>>,
}

/// An *output* is a column of the scan, by its position. It must be loaded before it is read.
pub struct RowGroup {
    pub(crate) file: Arc<File>,
    number: usize,
    rows: usize,
    /// The rows that are still to be read.
    unread: Range<usize>,
    fetched: Arc<FetchedColumns>,
    /// Whether a batch could not be made.
    has_failed: bool,
    /// By place in the file's schema.
    loaded: HashMap<usize, Loaded>,
}

/// How far [`RowGroup::next_batch`] has come.
pub struct Cursor {
    outputs: Arc<Projection>,
    rows: Selection,
    position: usize,
    others: Option<ParquetRecordBatchReader>,
}

impl RowGroup {
    pub(crate) fn new(file: Arc<File>, number: usize) -> Result<Self> {
        let rows = usize::try_from(file.metadata.metadata().row_group(number).num_rows());
        let rows = rows.map_err(|_| damaged("a row group has a negative number of rows"))?;
        let (fetched, has_failed, loaded) = Default::default();
        Ok(Self { file, number, rows, unread: 0..rows, fetched, has_failed, loaded })
    }

    /// Up to `count` slices of at least `min_rows` each, for as many threads. They share its bytes.
    pub(crate) fn slices(self, count: usize, min_rows: usize) -> Vec<Self> {
        let count = count.min(self.rows / min_rows.max(1)).max(1);
        let size = self.rows.div_ceil(count);
        let slice = |index: usize| Self {
            file: Arc::clone(&self.file),
            unread: self.rows.min(index * size)..self.rows.min((index + 1) * size),
            fetched: Arc::clone(&self.fetched),
            loaded: HashMap::new(),
            ..self
        };
        (0..count).map(slice).collect()
    }

    /// How many rows no window has had yet.
    pub fn row_count(&self) -> usize {
        self.unread.len()
    }

    fn metadata(&self) -> &RowGroupMetaData {
        self.file.metadata.metadata().row_group(self.number)
    }

    fn leaves(&self, column: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.file.roots[column].1.iter().map(|leaf| self.metadata().column(*leaf))
    }

    /// The file's column that `output` is, unless it is computed.
    fn column_of(&self, output: usize) -> Option<usize> {
        self.file.outputs[output].downcast_ref().map(Column::index)
    }

    fn projection(&self, outputs: &[usize]) -> Result<Arc<Projection>> {
        if outputs.iter().copied().eq(0..self.file.outputs.len()) {
            return Ok(Arc::clone(&self.file.projection));
        }
        let exprs = outputs.iter().map(|output| Arc::clone(&self.file.outputs[*output]));
        Ok(Projection::new(exprs.collect(), self.file.metadata.schema())?.into())
    }

    pub(crate) fn chunk(&mut self, column: usize) -> Option<&mut Box<dyn Chunk>> {
        self.loaded.get_mut(&column)?.chunk.as_mut()
    }

    /// Fetches the bytes that `outputs` need, in one request.
    pub async fn load(&mut self, outputs: &[usize]) -> Result<()> {
        let columns = self.projection(outputs)?.columns().to_vec();
        self.load_columns(columns).await
    }

    pub(crate) async fn load_columns(&mut self, mut columns: Vec<usize>) -> Result<()> {
        columns.retain(|column| !self.loaded.contains_key(column));
        for (column, bytes) in self.fetched.of(&self.file, self.number, &columns).await? {
            let data_type = self.file.metadata.schema().field(column).data_type();
            let chunk = match self.leaves(column).exactly_one() {
                Ok(leaf) => decode::open(leaf, data_type, self.rows, bytes.clone())?,
                Err(_) => None,
            };
            self.loaded.insert(column, Loaded { bytes, chunk });
        }
        Ok(())
    }

    /// Says that `outputs` will be read at `rows`, so that their first pages decompress side by side.
    pub fn expect(&self, outputs: &[usize], rows: &Selection) -> Result<()> {
        self.expect_columns(self.projection(outputs)?.columns(), rows)
    }

    pub(crate) fn expect_columns(&self, columns: &[usize], rows: &Selection) -> Result<()> {
        let chunks = columns.iter().filter_map(|column| self.loaded.get(column)?.chunk.as_ref());
        let mut queues = chunks.map(|chunk| chunk.pending(rows)).collect_vec();
        let mut pages = queues.iter_mut().filter_map(Iterator::next).collect_vec();
        pages.sort_by_key(|page| Reverse(page.size));
        // A long dictionary gets later pages for company.
        let longest = pages.first().map_or(0, |page| page.size);
        let mut size: usize = pages.iter().map(|page| page.size).sum();
        let is_uneven = |page: &&Compressed| {
            size += page.size;
            size - page.size / 2 < LANES * longest
        };
        pages.extend(queues.into_iter().flatten().take_while(is_uneven));
        Ok(decompress_together(&pages)?)
    }

    /// The next rows, few enough that the `early` outputs can be decoded for all at once.
    pub fn next_window(&mut self, early: &[usize]) -> Option<Selection> {
        self.window_for(&early.iter().filter_map(|output| self.column_of(*output)).collect_vec())
    }

    pub(crate) fn window_for(&mut self, columns: &[usize]) -> Option<Selection> {
        let leaves = columns.iter().flat_map(|column| self.leaves(*column));
        let bytes: u128 =
            leaves.map(|leaf| u128::from(leaf.uncompressed_size().unsigned_abs())).sum();
        let windows =
            (bytes.div_ceil(WINDOW_BYTES as u128) as usize).max(self.rows.div_ceil(WINDOW_ROWS));
        let start = self.unread.start;
        self.unread.start = self.unread.end.min(start + self.rows.div_ceil(windows.max(1)));
        let window = Selection::all(start..self.unread.start);
        let chunks = self.loaded.values_mut().filter_map(|own| own.chunk.as_mut());
        chunks.for_each(|chunk| chunk.close_before(&window.slice(0..window.len().min(1))));
        (!window.is_empty()).then_some(window)
    }

    /// `None` unless `output` is a column of the file that we decode.
    pub fn encoded(&mut self, output: usize, rows: &Selection) -> Result<Option<Encoded>> {
        let chunk = self.column_of(output).and_then(|column| self.chunk(column));
        Ok(chunk.map(|chunk| chunk.encoded(rows)).transpose()?)
    }

    /// The entries that [`Self::encoded`] would give, if they are a dictionary and perhaps NULL.
    pub fn dictionary(&mut self, output: usize, rows: &Selection) -> Result<Option<ArrayRef>> {
        let chunk = self.column_of(output).and_then(|column| self.chunk(column));
        Ok(chunk.map(|chunk| chunk.only_entries(rows)).transpose()?.flatten())
    }

    /// Fetches the dictionary of `output` alone, where the footer says that every page uses it. It
    /// ends with NULL unless the footer rules that out too. `output` need not be loaded.
    pub async fn fetch_dictionary(&mut self, output: usize) -> Result<Option<ArrayRef>> {
        let Some((column, leaf)) = self.trusted_leaf(output) else { return Ok(None) };
        let Some(range) = dictionary_range(leaf).filter(|own| own.end <= self.file.size()) else {
            return Ok(None);
        };
        let (size, with_null) = ((range.end - range.start).cast_signed(), may_be_null(leaf));
        let alone = leaf.clone().into_builder().set_total_compressed_size(size).build()?;
        let bytes = [range.start].into_iter().zip(self.file.fetch(vec![range]).await?).collect();
        let data_type = self.file.metadata.schema().field(column).data_type();
        // Some writers misstate where the data starts. Real damage shows when the column is read.
        let chunk = decode::open(&alone, data_type, 0, Fetched(bytes)).ok().flatten();
        Ok(chunk.map(|mut own| own.dictionary_entries(with_null)).transpose()?.flatten())
    }

    /// The file's column that `output` is, with its only chunk, if the footer may rule rows out.
    fn trusted_leaf(&self, output: usize) -> Option<(usize, &ColumnChunkMetaData)> {
        let column = self.column_of(output).filter(|_| self.file.scanner.options().pruning)?;
        Some((column, self.leaves(column).exactly_one().ok()?))
    }

    /// At most how many entries, beside NULL, [`Self::encoded`] would give.
    pub fn entry_count(&mut self, output: usize, rows: &Selection) -> Option<usize> {
        Some(self.chunk(self.column_of(output)?)?.entry_count(rows))
    }

    /// `None` unless `output` is a column of the file that we decode, and its values fit one array.
    pub fn values(&mut self, output: usize, rows: &Selection) -> Result<Option<ArrayRef>> {
        let chunk = self.column_of(output).and_then(|column| self.chunk(column));
        Ok(chunk.map(|chunk| chunk.read_window(rows)).transpose()?.flatten())
    }

    /// The least and greatest value of `output` as arrays of one row, and whether it may be NULL.
    /// Only for signed integers and times, whose bounds every writer has always kept rightly.
    pub fn bounds(&self, output: usize) -> Option<([ArrayRef; 2], bool)> {
        let (column, leaf) = self.trusted_leaf(output).filter(|(_, leaf)| {
            matches!(leaf.column_type(), Type::INT32 | Type::INT64)
                && leaf.column_descr().sort_order() == SortOrder::SIGNED
        })?;
        let (schema, stored) = (self.file.metadata.schema(), self.file.metadata.parquet_schema());
        let converter =
            StatisticsConverter::try_new(schema.field(column).name(), schema, stored).ok()?;
        let least = converter.row_group_mins([self.metadata()]).ok()?;
        let greatest = converter.row_group_maxes([self.metadata()]).ok()?;
        (least.is_valid(0) && greatest.is_valid(0))
            .then_some(([least, greatest], may_be_null(leaf)))
    }

    /// Starts to read `outputs` at `rows`.
    pub fn cursor(&mut self, outputs: &[usize], rows: Selection) -> Result<Cursor> {
        let outputs = self.projection(outputs)?;
        self.expect_columns(outputs.columns(), &rows)?;
        let others = outputs.columns().iter().filter(|column| self.chunk(**column).is_none());
        let others = others.copied().collect_vec();
        let reader = || {
            let bytes = others.iter().filter_map(|column| self.loaded.get(column));
            let bytes = Fetched(bytes.flat_map(|own| own.bytes.0.clone()).collect());
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, self.file.metadata.clone())
                .with_row_groups(vec![self.number])
                .with_projection(self.file.mask(&others))
                .with_row_selection(rows.to_row_selection(self.rows))
                .with_batch_size(self.file.scanner.batch_size)
                .build()
        };
        let others = (!others.is_empty() && !rows.is_empty()).then(reader).transpose()?;
        Ok(Cursor { outputs, rows, position: 0, others })
    }

    /// The cursor's next rows as a column for each of its outputs, and how many they are.
    pub fn next_batch(&mut self, cursor: &mut Cursor) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        self.decode_batch(cursor).inspect_err(|_| self.has_failed = true)
    }

    fn decode_batch(&mut self, cursor: &mut Cursor) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        let start = cursor.position;
        cursor.position = cursor.rows.len().min(start + self.file.scanner.batch_size);
        let rows = cursor.rows.slice(start..cursor.position);
        if rows.is_empty() {
            return Ok(None);
        }
        let others =
            panics::call(|| cursor.others.as_mut().and_then(Iterator::next))?.transpose()?;
        let others = others.filter(|batch| batch.num_rows() == rows.len());
        let mut others = others.iter().flat_map(|batch| batch.columns());
        let mut columns = Vec::with_capacity(cursor.outputs.columns().len());
        for column in cursor.outputs.columns() {
            columns.push(match self.chunk(*column) {
                Some(chunk) => chunk.read(&rows).inspect(|_| chunk.close_before(&rows))?,
                None => others.next().cloned().ok_or_else(|| damaged("a column ends early"))?,
            });
        }
        Ok(Some((cursor.outputs.evaluate(columns, rows.len())?, rows.len())))
    }

    /// `error` as the user is told of it, which names the file if it arose in reading that.
    pub fn explain(&self, error: DataFusionError) -> impl Future<Output = DataFusionError> + use<> {
        let is_ours = self.has_failed
            || matches!(
                error.find_root(),
                DataFusionError::ParquetError(_) | DataFusionError::ObjectStore(_)
            );
        let file = Arc::clone(&self.file);
        async move {
            if is_ours { file.scanner.explain(error, &file.file.object_meta).await } else { error }
        }
    }
}

fn may_be_null(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_descr().max_def_level() > 0
        && chunk.statistics().and_then(Statistics::null_count_opt) != Some(0)
}

/// Where the dictionary of `chunk` lies, if no page does without it.
fn dictionary_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let used = chunk.page_encoding_stats_mask()?;
    let has_only_codes =
        used.is_only(Encoding::RLE_DICTIONARY) || used.is_only(Encoding::PLAIN_DICTIONARY);
    let start = chunk.dictionary_page_offset()?.try_into().ok()?;
    let range = start..chunk.data_page_offset().try_into().ok()?;
    (has_only_codes && !range.is_empty()).then_some(range)
}

impl fmt::Debug for RowGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = &self.file.file.object_meta.location;
        f.debug_tuple("RowGroup").field(location).field(&self.number).finish()
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cursor").field(&self.position).finish()
    }
}
