//! Expressions that are evaluated on only the columns that they read.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use itertools::Itertools;

pub(crate) type Expr = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub struct Projection {
    exprs: Vec<Expr>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl Projection {
    /// `exprs` are in terms of `input`.
    pub fn new(exprs: Vec<Expr>, input: &Schema) -> Result<Self> {
        let columns = exprs.iter().flat_map(collect_columns).map(|column| column.index());
        let columns = columns.sorted().dedup().collect_vec();
        let fields = input.project(&columns)?.fields;
        let renumber = |part: Expr| {
            let Some(column) = part.downcast_ref::<Column>() else {
                return Ok(Transformed::no(part));
            };
            let index = columns.partition_point(|other| *other < column.index());
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), index)) as Expr))
        };
        let exprs =
            exprs.into_iter().map(|expr| expr.transform_up(renumber).data()).try_collect()?;
        Ok(Self { exprs, columns, schema: Schema::new(fields).into() })
    }

    /// In terms of [`Self::columns`].
    pub fn exprs(&self) -> &[Expr] {
        &self.exprs
    }

    /// The ascending places in the input of the columns that it reads.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Takes the values of [`Self::columns`].
    pub fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<Vec<ArrayRef>> {
        let batch = batch_of(&self.schema, columns, rows)?;
        self.exprs.iter().map(|expr| expr.evaluate(&batch)?.into_array_of_size(rows)).collect()
    }
}

pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}
