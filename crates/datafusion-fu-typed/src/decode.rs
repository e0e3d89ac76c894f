//! Batches to Rust values.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, LargeListArray, RecordBatch, StructArray,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Field, Fields};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, internal_err};
use datafusion::prelude::DataFrame;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::shape::{Row, Scalar, Shape};

/// Runs `frame`, and `work` on its batches on several threads. The order is kept.
pub async fn map_batches<U: Send + 'static>(
    frame: DataFrame,
    work: impl Fn(RecordBatch) -> Result<U> + Clone + Send + 'static,
) -> Result<BoxStream<'static, Result<U>>> {
    let threads = frame.task_ctx().session_config().target_partitions();
    let start = move |batch| {
        let work = work.clone();
        async move {
            let task = SpawnedTask::spawn(async move { work(batch) });
            task.join_unwind()
                .await
                .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
        }
    };
    Ok(frame.execute_stream().await?.map_ok(start).try_buffered(threads).boxed())
}

/// `batch` must have the columns of `T`, in order.
pub fn rows<T: Row>(batch: &RecordBatch) -> Result<Vec<T>> {
    let columns = T::SHAPE.columns().into_iter().zip(batch.columns());
    let columns =
        columns.map(|((name, shape), array)| Ok((name, conform(array, shape, name, None)?)));
    let batch = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
    let rows = match T::SHAPE {
        Shape::Record(..) => serde_arrow::from_record_batch(&batch),
        _ => serde_arrow::from_record_batch::<Vec<(T,)>>(&batch)
            .map(|rows| rows.into_iter().map(|(value,)| value).collect()),
    };
    rows.map_err(|error| exec_datafusion_err!("typed: cannot decode {}: {error}", T::SHAPE))
}

/// `array` in a type that serde_arrow reads as `shape`. Only the `live` items will be read: the
/// others lie under a NULL.
fn conform(
    array: &ArrayRef,
    shape: &Shape,
    path: &str,
    live: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let present = NullBuffer::union(live, array.logical_nulls().as_ref());
    let absent = |mask: Option<&NullBuffer>| mask.map_or(0, NullBuffer::null_count);
    let shape = match shape {
        Shape::Optional(inner) => inner,
        _ if absent(present.as_ref()) > absent(live) => {
            return exec_err!(
                "typed: {path} is NULL in a row, which {shape} cannot hold; make it \
                 Option<{shape}>, or leave such rows out in SQL"
            );
        }
        _ => shape,
    };
    let live = present.as_ref();
    match (shape, array.data_type()) {
        (_, DataType::Null) => Ok(Arc::clone(array)),
        (_, DataType::Dictionary(_, values)) => conform(&cast(array, values)?, shape, path, live),
        (Shape::Scalar(_, scalar), _) => conform_scalar(array, *scalar, path, live),
        (Shape::List(_), found) if found.is_binary() => Ok(cast(array, &DataType::LargeBinary)?),
        (
            Shape::List(item),
            DataType::List(field) | DataType::LargeList(field) | DataType::FixedSizeList(field, _),
        ) => {
            let lists = cast(array, &DataType::LargeList(Arc::clone(field)))?;
            conform_lists(lists.as_list(), item, path, live)
        }
        (Shape::Record(_, members), DataType::Struct(_)) => {
            let records = array.as_struct();
            let (mut fields, mut children) = (Vec::new(), Vec::new());
            for member in *members {
                let Some(child) = records.column_by_name(member.column) else {
                    return internal_err!("{path} lost its field {}", member.column);
                };
                let child =
                    conform(child, member.shape, &format!("{path}.{}", member.column), live)?;
                fields.push(Field::new(member.column, child.data_type().clone(), true));
                children.push(child);
            }
            Ok(Arc::new(StructArray::try_new(
                Fields::from(fields),
                children,
                records.nulls().cloned(),
            )?))
        }
        (_, found) => internal_err!("{path} was bound as {shape}, but arrived as {found}"),
    }
}

fn conform_lists(
    lists: &LargeListArray,
    item: &Shape,
    path: &str,
    live: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let (offsets, values) = (lists.offsets(), lists.values());
    let mut live_items = BooleanBufferBuilder::new(values.len());
    live_items.append_n(offsets[0] as usize, false);
    for (row, length) in offsets.lengths().enumerate() {
        live_items.append_n(length, live.is_none_or(|live| live.is_valid(row)));
    }
    live_items.resize(values.len());
    let values = conform(values, item, &format!("{path}[]"), Some(&live_items.finish().into()))?;
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(LargeListArray::try_new(field, offsets.clone(), values, lists.nulls().cloned())?))
}

fn conform_scalar(
    array: &ArrayRef,
    scalar: Scalar,
    path: &str,
    live: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let array = match (scalar.data_type(), array.data_type()) {
        (Some(wanted), _) => cast(array, &wanted)?,
        (None, DataType::Timestamp(unit, Some(_))) => {
            cast(array, &DataType::Timestamp(*unit, Some("UTC".into())))?
        }
        (None, _) => Arc::clone(array),
    };
    // serde_arrow panics on these.
    if let Some(days) = array.as_primitive_opt::<Date32Type>() {
        let epoch = DateTime::UNIX_EPOCH.date_naive();
        let known = (NaiveDate::MIN - epoch).num_days()..=(NaiveDate::MAX - epoch).num_days();
        let is_beyond = |(row, day): &(usize, &i32)| {
            !known.contains(&i64::from(**day)) && live.is_none_or(|live| live.is_valid(*row))
        };
        if let Some((_, day)) = days.values().iter().enumerate().find(is_beyond) {
            return exec_err!(
                "typed: {path} is {day} days from 1970 in a row, which NaiveDate cannot hold; \
                 leave such rows out with a filter"
            );
        }
    }
    Ok(array)
}
