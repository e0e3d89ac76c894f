//! `profile` against a naive model, and what it promises past its cap.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, IntervalUnit, TimeUnit};
use datafusion_fu::DataFrameExt;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use crate::support::{Setup, lines, query};

/// `numbers`, which lie from -99 to 99, as values of a type that keeps their order.
fn typed(numbers: &[Option<i64>], to: &DataType) -> ArrayRef {
    use DataType::*;
    let plain: ArrayRef = Arc::new(Int64Array::from(numbers.to_vec()));
    let texts = |text: fn(i64) -> String| -> ArrayRef {
        Arc::new(StringArray::from_iter(numbers.iter().map(|n| n.map(text))))
    };
    let source = match to {
        Interval(_) => texts(|n| format!("{n} days")),
        FixedSizeBinary(_) => cast(&texts(|n| (n + 200).to_string()), &Binary).unwrap(),
        _ if to.is_string() || to.is_binary() => texts(|n| format!("a long prefix {}", n + 200)),
        _ => plain,
    };
    cast(&source, to).unwrap()
}

fn shown(number: i64, data_type: &DataType) -> String {
    let value = RecordBatch::try_from_iter([("x", typed(&[Some(number)], data_type))]);
    lines(&[value.unwrap()]).remove(0)
}

const COLUMNS: &str =
    "row_count, null_count, distinct_count, is_unique, min, max, mean, q25, q50, q75, most_common";

fn model(numbers: &[Option<i64>], data_type: &DataType) -> String {
    let values = numbers.iter().flatten().copied().sorted().collect_vec();
    let null = || "NULL".to_owned();
    let at = |rank: usize| values.get(rank.max(1) - 1).map_or_else(null, |n| shown(*n, data_type));
    let (rows, count) = (numbers.len(), values.len());
    let counts = values.iter().dedup_with_count().sorted_by_key(|(n, _)| Reverse(*n)).collect_vec();
    let common = counts.iter().take(5);
    let common =
        common.map(|(n, value)| format!("{{value: {}, count: {n}}}", shown(**value, data_type)));
    let has_quartiles = data_type.is_primitive() && !matches!(data_type, DataType::Interval(_));
    let quartile = |n: usize| if has_quartiles { at((count * n).div_ceil(4)) } else { null() };
    let mean = values.iter().sum::<i64>() as f64 / count as f64;
    let mean = if data_type.is_numeric() && count > 0 { format!("{mean:.9}") } else { null() };
    let counted =
        format!("{rows} | {} | {} | {}", rows - count, counts.len(), counts.len() == rows);
    let common = format!("[{}]", common.format(", "));
    [counted, at(1), at(count), mean, quartile(1), quartile(2), quartile(3), common].join(" | ")
}

#[tokio::test]
async fn every_type_and_encoding_agrees_with_a_model() {
    use DataType::*;
    let zoned = Timestamp(TimeUnit::Second, Some("+05:30".into()));
    let types = [
        [Int8, Int32, Int64, Float32],
        [Float64, Decimal64(12, 2), Decimal128(38, 20), Decimal256(70, 50)],
        [Date32, zoned, Interval(IntervalUnit::MonthDayNano), Interval(IntervalUnit::DayTime)],
        [Utf8, LargeUtf8, Utf8View, FixedSizeBinary(3)],
        [Binary, LargeBinary, BinaryView, Float16],
    ];
    let mut rng = StdRng::seed_from_u64(22);
    for (data_type, _) in types.as_flattened().iter().cartesian_product(0..3) {
        let (rows, spread) = (*[0, 1, 9, 150].choose(&mut rng).unwrap(), rng.random_range(0..99));
        let present = *[0.0, 0.7, 0.9, 1.0, 1.0].choose(&mut rng).unwrap();
        let mut number = || rng.random_bool(present).then(|| rng.random_range(-spread..=spread));
        let numbers = (0..rows).map(|_| number()).collect_vec();
        let mut values = typed(&numbers, data_type);
        if matches!(data_type, Int32 | Float64 | Utf8 | LargeUtf8 | Binary) && rng.random_bool(0.7)
        {
            values = cast(&values, &Dictionary(Int16.into(), data_type.clone().into())).unwrap();
        }
        // The same values lie under NULL structs and lists too, where they must not count.
        let parents = NullBuffer::from_iter((0..rows).map(|_| rng.random_bool(0.8)));
        let field = Arc::new(Field::new("x", values.data_type().clone(), true));
        let hidden = || Some(parents.clone());
        let structs = StructArray::new([field.clone()].into(), vec![values.clone()], hidden());
        let ones = OffsetBuffer::from_lengths(vec![1; rows]);
        let lists = ListArray::new(field, ones, values.clone(), hidden());
        let table = [("x", values), ("s", Arc::new(structs)), ("l", Arc::new(lists))];
        let setup = Setup::random(&mut rng);
        let ctx = setup.context();
        setup.register(&ctx, "t", &RecordBatch::try_from_iter(table).unwrap());

        let columns = COLUMNS.replace("mean", "CAST(mean AS DECIMAL(20, 9))");
        let sql = format!(
            "SELECT {columns} FROM profile(t) WHERE column_name IN ('x', 's.x', 'l[]') ORDER BY position"
        );
        let under = || numbers.iter().zip(&parents);
        let fields = under().map(|(n, is_shown)| n.filter(|_| is_shown)).collect_vec();
        let items = under().filter(|(_, is_shown)| *is_shown).map(|(n, _)| *n).collect_vec();
        let expected = [&numbers, &fields, &items].map(|numbers| model(numbers, data_type));
        assert_eq!(lines(&query(&ctx, &sql).await), expected, "{data_type} {setup:?}");
    }
}

#[tokio::test]
async fn estimates_are_close_and_the_same_in_any_order() {
    let mut rng = StdRng::seed_from_u64(7);
    let mut numbers = (0..12_000).collect_vec();
    let mut profiles = Vec::new();
    for (partitions, batch_size) in [(1, 8192), (2, 64), (5, 700)] {
        numbers.shuffle(&mut rng);
        let floats = numbers.iter().map(|n| (*n as f64).sin() * 10_f64.powi(*n as i32 % 30));
        let texts = numbers.iter().map(|n| format!("text {}", n / 2));
        let table: [(_, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from(numbers.clone()))),
            ("float", Arc::new(Float64Array::from_iter_values(floats))),
            ("text", Arc::new(StringArray::from_iter_values(texts))),
        ];
        let setup = Setup { partitions, batch_size, ..Setup::default() };
        let ctx = setup.context();
        setup.register(&ctx, "t", &RecordBatch::try_from_iter(table).unwrap());
        let profile = ctx.table("t").await.unwrap().profile_with_cap(400).unwrap();
        profiles.push(
            lines(&profile.clone().collect().await.unwrap()).into_iter().sorted().collect_vec(),
        );

        ctx.register_table("p", profile.into_view()).unwrap();
        // The standard error is 5%.
        let sql = "SELECT is_exact, is_unique, most_common,
                abs(distinct_count / CASE position WHEN 3 THEN 6e3 ELSE 12e3 END - 1) < 0.15
            FROM p ORDER BY position";
        let (unknown, repeated) = ("false | NULL | NULL | true", "false | false | NULL | true");
        assert_eq!(lines(&query(&ctx, sql).await), [unknown, unknown, repeated]);
        let sql = "SELECT min, max, mean, abs(q50::INT - 5999) < 12,
                array_min(histogram) > 590 AND array_max(histogram) < 610
            FROM p WHERE position = 1";
        assert_eq!(lines(&query(&ctx, sql).await), ["0 | 11999 | 5999.5 | true | true"]);
    }
    assert!(profiles.iter().all_equal(), "{profiles:#?}");
}

#[tokio::test]
async fn the_mean_of_floats_loses_nothing_to_large_values_that_cancel() {
    let mut rng = StdRng::seed_from_u64(3);
    for small in [f64::from_bits(1), f64::MIN_POSITIVE, -0.1, 1e17, -1e300] {
        let large = (0..63).map(|_| f64::from_bits(rng.random_range(0..=f64::MAX.to_bits())));
        let mut values = large.flat_map(|x| [x, -x]).chain([small * 64.0; 2]).collect_vec();
        values.shuffle(&mut rng);
        let setup = Setup::random(&mut rng);
        let (ctx, values) = (setup.context(), Arc::new(Float64Array::from(values)) as ArrayRef);
        setup.register(&ctx, "t", &RecordBatch::try_from_iter([("x", values)]).unwrap());
        let mean = query(&ctx, "SELECT mean FROM profile(t)").await;
        assert_eq!(mean[0].column(0).as_primitive::<Float64Type>().value(0), small);
    }
}

#[tokio::test]
async fn memory_follows_the_cap_and_is_counted() {
    let ctx = Setup::tight(1 << 20);
    let table = "(SELECT value, repeat('x', 300) || value AS text FROM range(30000))";
    let sql = |cap| format!("SELECT max(row_count) FROM profile({table}, cap => {cap})");
    assert_eq!(lines(&query(&ctx, &sql(500)).await), ["30000"]);
    let error = ctx.sql(&sql(30_000)).await.unwrap().collect().await.unwrap_err().to_string();
    assert!(error.contains("Resources exhausted"), "{error}");
}

#[tokio::test]
async fn a_wide_table_has_a_lower_cap() {
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1001));
    for (columns, is_exact) in [(200, "true"), (201, "false")] {
        let table = (0..columns).map(|column| (format!("c{column}"), values.clone()));
        let ctx = Setup::default().context();
        ctx.register_batch("t", RecordBatch::try_from_iter(table).unwrap()).unwrap();
        let rows = query(&ctx, "SELECT is_exact, count(*) FROM profile(t) GROUP BY 1").await;
        assert_eq!(lines(&rows), [format!("{is_exact} | {columns}")]);
    }
}
