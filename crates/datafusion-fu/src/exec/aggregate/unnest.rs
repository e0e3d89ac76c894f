//! An aggregation that gives the items of its last column, which is a list, as rows. It uses them
//! in place, where DataFusion's unnest would copy every value.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::kernels::{covered, owners};

/// `columns` has, for each column of `schema`, its place in `groups`.
pub(super) fn unnest(
    groups: &RecordBatch,
    columns: &[usize],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let list = groups.num_columns() - 1;
    let lists = groups.column(list).as_list::<i32>();
    let (offsets, items) = covered(lists.offsets(), lists.values());
    let owners = (columns.len() > 1 && offsets.lengths().any(|n| n != 1)).then(|| owners(&offsets));
    let column = |index: &usize| -> Result<ArrayRef> {
        Ok(match &owners {
            _ if *index == list => Arc::clone(&items),
            Some(owners) => take(groups.column(*index), owners, None)?,
            None => Arc::clone(groups.column(*index)),
        })
    };
    Ok(RecordBatch::try_new(Arc::clone(schema), columns.iter().map(column).try_collect()?)?)
}
