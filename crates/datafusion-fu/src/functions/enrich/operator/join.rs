//! A left outer or mark join that keeps the order of the streamed rows.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use super::Chunks;
use crate::common::kernels::{KeyIndex, NO_ROW, pack_bits, take_or_null};

#[derive(Debug)]
pub(super) struct Join {
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub table_keys: Vec<Arc<dyn PhysicalExpr>>,
    pub filter: Option<(JoinFilter, Vec<Source>)>,
    pub marks: bool,
    pub output: Vec<Source>,
    pub schema: SchemaRef,
}

impl Join {
    /// Spares the table's columns that are not among the outputs `read`. Gives the streamed
    /// columns that are then read.
    pub fn give_only(&mut self, read: &HashSet<usize>) -> HashSet<usize> {
        let mut sources = self.filter.iter().flat_map(|(_, own)| own.clone()).collect_vec();
        for (position, source) in self.output.iter_mut().enumerate() {
            match *source {
                own if read.contains(&position) => sources.push(own),
                Source::Table(index) => *source = Source::Unread(index),
                _ => {}
            }
        }
        let streamed = |own| if let Source::Streamed(index) = own { Some(index) } else { None };
        sources.into_iter().filter_map(streamed).chain(columns_in(&self.keys)).collect()
    }
}

pub(super) fn columns_in<'a>(
    exprs: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
) -> HashSet<usize> {
    exprs.into_iter().flat_map(collect_columns).map(|column| column.index()).collect()
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
    Streamed(usize),
    Table(usize),
    /// A column of the table that nothing reads.
    Unread(usize),
    /// True, or NULL where no row was found.
    Matched,
    /// Whether a row was found.
    Mark,
}

/// A [`Join`] with its table loaded.
pub(super) struct Indexed {
    pub join: Arc<Join>,
    table: RecordBatch,
    pub index: KeyIndex,
    batch_size: usize,
    /// A batch of NULLs for each column of the table, once one is needed.
    nulls: Vec<OnceLock<ArrayRef>>,
}

/// Rows of a streamed batch, each with a row of the table or [`NO_ROW`].
#[derive(Default)]
struct Pairs {
    streamed: Vec<u32>,
    table: Vec<u32>,
}

impl Pairs {
    fn push(&mut self, streamed: u32, table: u32) {
        self.streamed.push(streamed);
        self.table.push(table);
    }
}

impl Indexed {
    pub fn new(join: Arc<Join>, table: RecordBatch, index: KeyIndex, batch_size: usize) -> Self {
        Self { nulls: vec![OnceLock::new(); table.num_columns()], join, table, index, batch_size }
    }

    fn nulls(&self, column: usize, count: usize) -> ArrayRef {
        let new = || new_null_array(self.table.column(column).data_type(), count);
        let known = self.nulls[column].get_or_init(new);
        if count <= known.len() { known.slice(0, count) } else { new() }
    }

    pub fn fans_out(&self) -> bool {
        !self.join.marks && !self.index.is_unique()
    }

    /// Whether each batch goes through as one, with the same rows.
    pub fn keeps_rows(&self) -> bool {
        self.join.filter.is_none() && !self.fans_out()
    }

    /// `first` has each row's first match, if that is known.
    pub fn join(self: Arc<Self>, rows: RecordBatch, first: Option<Vec<u32>>) -> Result<Chunks> {
        let look_up = || {
            let keys = evaluate_expressions_to_arrays(&self.join.keys, &rows)?;
            self.index.first_rows(&keys, rows.num_rows())
        };
        let first = first.map_or_else(look_up, Ok)?;
        if self.keeps_rows() {
            let joined = self.gather(&rows, None, first, &self.join.output, &self.join.schema);
            return Ok(Box::new(std::iter::once(joined)));
        }
        let next = first.first().copied().unwrap_or(NO_ROW);
        let mut cursor = Cursor { indexed: self, rows, first, row: 0, next, found: false };
        Ok(Box::new(std::iter::from_fn(move || {
            (cursor.row < cursor.first.len()).then(|| cursor.next_chunk())
        })))
    }

    /// Without `streamed`, each of `rows` comes once.
    fn gather(
        &self,
        rows: &RecordBatch,
        streamed: Option<Vec<u32>>,
        mut table: Vec<u32>,
        sources: &[Source],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let count = table.len();
        let found = pack_bits(&table, |row| row != NO_ROW);
        let nulls = Some(NullBuffer::new(found.clone())).filter(|nulls| nulls.null_count() > 0);
        table.iter_mut().for_each(|row| *row = if *row == NO_ROW { 0 } else { *row });
        let table = UInt32Array::new(table.into(), nulls.clone());
        let streamed = streamed.map(UInt32Array::from);
        let column = |source: &Source| -> Result<ArrayRef> {
            Ok(match (*source, &streamed) {
                (Source::Streamed(index), None) => Arc::clone(rows.column(index)),
                (Source::Streamed(index), Some(pairs)) => take(rows.column(index), pairs, None)?,
                (Source::Table(index), _) if table.null_count() < count => {
                    take_or_null(self.table.column(index), &table)?
                }
                (Source::Table(index) | Source::Unread(index), _) => self.nulls(index, count),
                (Source::Matched, _) => Arc::new(BooleanArray::new(found.clone(), nulls.clone())),
                (Source::Mark, _) => Arc::new(BooleanArray::new(found.clone(), None)),
            })
        };
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let columns = sources.iter().map(column).try_collect()?;
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
    }

    fn passing(&self, rows: &RecordBatch, pairs: &Pairs) -> Result<BooleanBuffer> {
        let count = pairs.table.len();
        let Some((filter, sources)) = self.join.filter.as_ref().filter(|_| count > 0) else {
            return Ok(BooleanBuffer::new_set(count));
        };
        let (streamed, table) = (Some(pairs.streamed.clone()), pairs.table.clone());
        let pairs = self.gather(rows, streamed, table, sources, filter.schema())?;
        let passes = filter.expression().evaluate(&pairs)?.into_array(count)?;
        let values = passes.as_boolean().values();
        Ok(passes.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner()))
    }
}

/// Goes through one batch's pairs a chunk at a time, however many a row has.
struct Cursor {
    indexed: Arc<Indexed>,
    rows: RecordBatch,
    first: Vec<u32>,
    row: usize,
    /// The table's next candidate for `row`.
    next: u32,
    /// Whether an earlier candidate for `row` passed.
    found: bool,
}

impl Cursor {
    fn next_chunk(&mut self) -> Result<RecordBatch> {
        let Indexed { join, index, batch_size, .. } = self.indexed.as_ref();
        let (start, mut candidates) = (self.row, Pairs::default());
        if join.marks && self.found {
            self.next = NO_ROW;
        }
        while self.row < self.first.len() && candidates.table.len() < *batch_size {
            if self.next != NO_ROW {
                candidates.push(self.row as u32, self.next);
                self.next = index.next_row(self.next);
            }
            if self.next == NO_ROW {
                self.row += 1;
                self.next = self.first.get(self.row).copied().unwrap_or(NO_ROW);
            }
        }
        let passing = self.indexed.passing(&self.rows, &candidates)?;
        let mut passing = passing.set_indices().peekable();
        let mut pairs = Pairs::default();
        for row in start as u32..=self.row as u32 {
            while let Some(pair) = passing.next_if(|pair| candidates.streamed[*pair] == row) {
                if !(join.marks && self.found) {
                    pairs.push(row, candidates.table[pair]);
                }
                self.found = true;
            }
            let is_finished = row < self.row as u32;
            if is_finished && !std::mem::take(&mut self.found) {
                pairs.push(row, NO_ROW);
            }
        }
        self.indexed.gather(
            &self.rows,
            Some(pairs.streamed),
            pairs.table,
            &join.output,
            &join.schema,
        )
    }
}
