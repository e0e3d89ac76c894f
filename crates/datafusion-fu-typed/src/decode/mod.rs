//! Batches to Rust values.

mod scalar;

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, LargeListArray, MapArray, OffsetSizeTrait,
    RecordBatch, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, internal_err};
use datafusion::prelude::DataFrame;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::shape::{Row, Shape};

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
        (Shape::Scalar(name, scalar), _) => scalar::conform(array, name, *scalar, path, live),
        (Shape::Map { key, value, .. }, DataType::Map(..)) => {
            conform_maps(array.as_map(), key, value, path, live)
        }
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
    let live_items = live_items(offsets, values.len(), live);
    let values = conform(values, item, &format!("{path}[]"), Some(&live_items))?;
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(LargeListArray::try_new(field, offsets.clone(), values, lists.nulls().cloned())?))
}

fn conform_maps(
    maps: &MapArray,
    key: &Shape,
    value: &Shape,
    path: &str,
    live: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let keys = distinct_keys(maps, key, path, live)?;
    let live_items = live_items(maps.offsets(), keys.len(), live);
    let values = conform(maps.values(), value, &format!("{path}[value]"), Some(&live_items))?;
    let parts = vec![
        Field::new("key", keys.data_type().clone(), false),
        Field::new("value", values.data_type().clone(), true),
    ];
    let entries = StructArray::try_new(parts.into(), vec![keys, values], None)?;
    let field = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let (offsets, nulls) = (maps.offsets().clone(), maps.nulls().cloned());
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}

/// The keys, conformed. A Rust map would keep only the last value of a key that repeats.
pub fn distinct_keys(
    maps: &MapArray,
    key: &Shape,
    path: &str,
    live: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let live_items = live_items(maps.offsets(), maps.keys().len(), live);
    let keys = conform(maps.keys(), key, &format!("{path}[key]"), Some(&live_items))?;
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let (bytes, mut sorted) = (converter.convert_columns(&[Arc::clone(&keys)])?, Vec::new());
    for ends in maps.offsets().windows(2) {
        let items = (ends[0] as usize..ends[1] as usize).filter(|item| live_items.is_valid(*item));
        sorted.clear();
        sorted.extend(items.map(|item| (bytes.row(item), item)));
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return exec_err!(
                "typed: {path} has the key {:?} twice in a row, but a map holds one value for each \
                 key; select its map_keys and map_values in SQL, and read each as a Vec",
                array_value_to_string(&keys, pair[0].1)?
            );
        }
    }
    Ok(keys)
}

/// Which of all the `items` belong to a live list or map.
fn live_items<O: OffsetSizeTrait>(
    offsets: &OffsetBuffer<O>,
    items: usize,
    live: Option<&NullBuffer>,
) -> NullBuffer {
    let mut live_items = BooleanBufferBuilder::new(items);
    live_items.append_n(offsets[0].as_usize(), false);
    for (row, length) in offsets.lengths().enumerate() {
        live_items.append_n(length, live.is_none_or(|live| live.is_valid(row)));
    }
    live_items.resize(items);
    live_items.finish().into()
}
