//! Rows come out of a shuffle as they went in.

#[path = "../../src/shuffle/block.rs"]
mod block;
#[path = "../../src/shuffle/encodings.rs"]
mod encodings;

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, FixedSizeBinaryArray, FixedSizeListArray, Float64Array,
    Int64Array, IntervalDayTimeArray, ListArray, MapArray, NullArray, RecordBatch, StringArray,
    StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, IntervalDayTime, TimeUnit};
use rand::prelude::*;

use crate::plans::{assert_same, sessions};
use crate::support::{Cluster, partitions, rows};

fn nulls(rng: &mut StdRng, count: usize) -> Option<NullBuffer> {
    let share = *[0.0, 0.0, 0.2, 1.0].choose(rng).unwrap();
    (share > 0.0).then(|| (0..count).map(|_| !rng.random_bool(share)).collect())
}

/// Texts of any length, which may start alike for longer than one is shared.
fn texts(rng: &mut StdRng, count: usize) -> ArrayRef {
    let (start, longest) = ("é/".repeat(rng.random_range(0..20)), *[1, 9, 90].choose(rng).unwrap());
    let valid = nulls(rng, count);
    let text = |row| {
        let rest = (0..rng.random_range(0..longest)).map(|_| *['a', 'é', 'è'].choose(rng).unwrap());
        let text: String = rest.collect();
        let text = if rng.random_bool(0.9) { format!("{start}{text}") } else { text };
        valid.as_ref().is_none_or(|valid| valid.is_valid(row)).then_some(text)
    };
    Arc::new((0..count).map(text).collect::<StringArray>())
}

fn column(rng: &mut StdRng, count: usize, depth: usize) -> ArrayRef {
    use DataType::*;
    let (valid, shift, base) = (nulls(rng, count), rng.random_range(0..64), rng.random::<i64>());
    let base = if rng.random() { base } else { 0 };
    let words: Vec<_> =
        (0..count).map(|_| base.wrapping_add(rng.random::<i64>() >> shift)).collect();
    let item = |items: &ArrayRef| Arc::new(Field::new("item", items.data_type().clone(), true));
    let offsets = OffsetBuffer::<i32>::from_lengths((0..count).map(|_| rng.random_range(0..3)));
    let items = offsets[count] as usize;
    match rng.random_range(0..if depth > 0 { 13 } else { 9 }) {
        0..3 => {
            let types = [Int8, Int16, Int32, UInt32, Int64, UInt64, Float32, Decimal128(30, 2)];
            let others = [Decimal256(50, 0), Timestamp(TimeUnit::Second, Some("+01:00".into()))];
            let to = types.iter().chain(&others).choose(rng).unwrap();
            cast(&Int64Array::new(words.into(), valid), to).unwrap()
        }
        3 => {
            let floats = words.iter().map(|word| f64::from_bits(word.cast_unsigned()));
            Arc::new(Float64Array::new(floats.collect(), valid))
        }
        4 | 5 => {
            let types = [Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView];
            cast(&texts(rng, count), types.choose(rng).unwrap()).unwrap()
        }
        6 => Arc::new(BooleanArray::new(words.iter().map(|word| word % 2 == 0).collect(), valid)),
        7 if rng.random() => Arc::new(NullArray::new(count)),
        7 => {
            let spans = words.iter().map(|own| IntervalDayTime::new(*own as i32, shift));
            Arc::new(IntervalDayTimeArray::new(spans.collect(), valid))
        }
        8 => Arc::new(FixedSizeBinaryArray::new(8, words.into(), valid)),
        9 => {
            let items = column(rng, items, depth - 1);
            let lists = ListArray::new(item(&items), offsets, Arc::clone(&items), valid);
            if rng.random() {
                cast(&lists, &LargeList(item(&items))).unwrap()
            } else {
                Arc::new(lists)
            }
        }
        10 => {
            let items = column(rng, 2 * count, depth - 1);
            Arc::new(FixedSizeListArray::new(item(&items), 2, items, valid))
        }
        11 => {
            let (keys, values) =
                (Int64Array::from_iter_values(0..items as i64), column(rng, items, depth - 1));
            let fields = vec![Field::new("key", Int64, false).into(), item(&values)];
            let entries = StructArray::new(fields.into(), vec![Arc::new(keys), values], None);
            let field = Field::new("entries", entries.data_type().clone(), false);
            Arc::new(MapArray::new(field.into(), offsets, entries, valid, false))
        }
        _ => {
            let parts = vec![column(rng, count, depth - 1), column(rng, count, depth - 1)];
            Arc::new(StructArray::new(parts.iter().map(item).collect(), parts, valid))
        }
    }
}

#[test]
fn a_block_gives_back_any_slice_of_a_batch_and_a_damaged_one_never_panics() {
    for seed in 0..1500 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[0, 1, 9, 70, 700].choose(rng).unwrap();
        let columns = ["a", "b"].map(|name| (name, column(rng, count, 2), true));
        let start = rng.random_range(0..=count / 2);
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let batch = batch.slice(start, rng.random_range(count / 2..=count - start));
        assert!(batch.columns().iter().all(|column| block::can_hold(column.data_type())));
        let mut bytes = block::encode(&batch).unwrap();
        assert_eq!(block::decode(&bytes, batch.schema_ref()).unwrap(), batch, "seed {seed}");

        let at = rng.random_range(0..bytes.len());
        assert!(block::decode(&bytes[..at], batch.schema_ref()).is_err(), "seed {seed}");
        bytes[at] = rng.random();
        block::decode(&bytes, batch.schema_ref()).ok();
    }
}

/// A dictionary keeps one side of the join on Ballista's writer.
#[tokio::test(flavor = "multi_thread")]
async fn both_writers_send_a_key_to_one_partition() {
    let cluster = Cluster::new(2);
    for count in [7, 16, 300] {
        let config = partitions(count)
            .set_usize("datafusion.optimizer.hash_join_single_partition_threshold", 0)
            .set_usize("datafusion.optimizer.hash_join_single_partition_threshold_rows", 0);
        let both = sessions(&cluster, config, 3000).await;
        let coded =
            "SELECT DISTINCT id, arrow_cast(page, 'Dictionary(Int32, Utf8)') AS page FROM events";
        let sql =
            format!("SELECT a.id, a.page, b.amount FROM ({coded}) a FULL JOIN events b USING (id)");
        assert_same(&both, &sql).await;
        std::fs::remove_dir_all(cluster.folder.path().join("events")).unwrap();
        std::fs::remove_dir_all(cluster.folder.path().join("users")).unwrap();
    }
}

/// Each partition then takes several files of each task.
#[tokio::test(flavor = "multi_thread")]
async fn a_long_shuffle_loses_no_row() {
    let cluster = Cluster::new(2);
    let [ctx, _] = sessions(&cluster, partitions(2), 30_000).await;
    let digests = (0..16).map(|salt| format!("encode(sha512((id * 16 + {salt})::TEXT), 'hex')"));
    let wide =
        format!("SELECT id, {} AS text FROM events", digests.collect::<Vec<_>>().join(" || "));
    let sql = format!(
        "SELECT count(*), sum(id), sum(length(text)) FROM dedup(({wide}), key => id, latest => id)"
    );
    let expected = format!("30000,{},{}", 30_000 * 29_999 / 2, 30_000 * 16 * 128);
    assert_eq!(rows(&ctx, &sql).await.unwrap(), [expected]);
}
