//! Unnests the lists of one of our operators in place, where stock would copy every value.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use itertools::Itertools;

use super::{PartitionedExec, Plan};
use crate::common::kernels::{covered, owners};

#[derive(Debug)]
pub(super) struct Unnest {
    /// For each column of the output, the operator's column.
    columns: Vec<usize>,
    list: usize,
    pub schema: SchemaRef,
}

/// The input of a plain unnest of one list that is never NULL, and where that list is.
pub(crate) fn unnested_input(plan: &Plan) -> Option<(&Plan, Vec<usize>, usize)> {
    let unnest = plan.downcast_ref::<UnnestExec>()?;
    let [list] = unnest.list_column_indices() else { return None };
    let schema = unnest.input().schema();
    let is_plain = list.depth == 1
        && unnest.struct_column_indices().is_empty()
        && !unnest.options().preserve_nulls()
        && matches!(schema.field(list.index_in_input_schema).data_type(), DataType::List(_));
    let (input, columns) = match unnest.input().downcast_ref::<ProjectionExec>() {
        Some(projection) => {
            let columns =
                projection.expr().iter().map(|e| e.expr.downcast_ref().map(Column::index));
            (projection.input(), columns.collect::<Option<_>>()?)
        }
        None => (unnest.input(), (0..schema.fields().len()).collect::<Vec<_>>()),
    };
    let list = columns[list.index_in_input_schema];
    let is_ours = input.schema().field(list).name().starts_with("__fu_");
    (is_plain && is_ours).then_some((input, columns, list))
}

pub(crate) fn recognize(plan: &Plan, _: &ConfigOptions) -> Result<Option<Plan>> {
    Ok(unnested_input(plan).and_then(|(input, columns, list)| {
        input.downcast_ref::<PartitionedExec>()?.then(Unnest {
            columns,
            list,
            schema: plan.schema(),
        })
    }))
}

impl Unnest {
    pub fn apply(&self, batch: &RecordBatch, batch_size: usize) -> Result<Vec<RecordBatch>> {
        let lists = batch.column(self.list).as_list::<i32>();
        let (offsets, items) = covered(lists.offsets(), lists.values());
        let owners =
            (self.columns.len() > 1 && offsets.lengths().any(|n| n != 1)).then(|| owners(&offsets));
        let column = |index: &usize| -> Result<ArrayRef> {
            Ok(match &owners {
                _ if *index == self.list => Arc::clone(&items),
                Some(owners) => take(batch.column(*index), owners, None)?,
                None => Arc::clone(batch.column(*index)),
            })
        };
        let columns = self.columns.iter().map(column).try_collect()?;
        Ok(in_batches(RecordBatch::try_new(Arc::clone(&self.schema), columns)?, batch_size)
            .collect())
    }
}

pub(super) fn in_batches(rows: RecordBatch, size: usize) -> impl Iterator<Item = RecordBatch> {
    let count = rows.num_rows();
    (0..count).step_by(size).map(move |start| rows.slice(start, size.min(count - start)))
}
