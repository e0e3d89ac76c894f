//! Random columns of every kind of type, whose equality and order are known by hand.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, TimeUnit, i256};
use rand::Rng;
use rand::rngs::StdRng;

use super::lines;

/// A column, and each value's rank: equal values share one, and NULL has none.
pub struct Ranked {
    pub values: ArrayRef,
    pub ranks: Vec<Option<usize>>,
}

impl Ranked {
    /// Rows drawn from a random one of [`pools`].
    pub fn random(rng: &mut StdRng, rows: usize) -> Self {
        let mut pools = pools();
        pools.swap_remove(rng.random_range(0..pools.len())).draw(rng, rows)
    }

    pub fn draw(&self, rng: &mut StdRng, rows: usize) -> Self {
        let null_share = if rng.random() { 0.15 } else { 0.0 };
        let pick = |_| {
            (!rng.random_bool(null_share)).then(|| rng.random_range(0..self.ranks.len() as u32))
        };
        let picks: UInt32Array = (0..rows).map(pick).collect();
        let ranks = picks.iter().map(|pick| self.ranks[pick? as usize]).collect();
        Self { values: take(&self.values, &picks, None).unwrap(), ranks }
    }

    /// The rank of each of `values`, which came from this pool.
    pub fn ranks_of(&self, values: &ArrayRef) -> Vec<Option<usize>> {
        let texts = |values: &ArrayRef| {
            lines(&[RecordBatch::try_from_iter([("x", Arc::clone(values))]).unwrap()])
        };
        let known = texts(&self.values);
        let rank = |text: &String| self.ranks[known.iter().position(|own| own == text).unwrap()];
        texts(values).iter().map(|text| (text != "NULL").then(|| rank(text))?).collect()
    }

    fn of(values: impl Array + 'static, ranks: &[usize]) -> Self {
        assert_eq!(values.len(), ranks.len());
        Self { values: Arc::new(values), ranks: ranks.iter().copied().map(Some).collect() }
    }

    fn cast(&self, to: DataType) -> Self {
        Self { values: cast(&self.values, &to).unwrap(), ranks: self.ranks.clone() }
    }
}

/// A few values of each type, in ascending order.
pub fn pools() -> Vec<Ranked> {
    let small = Ranked::of(Int32Array::from(vec![-100, -1, 0, 1, 100]), &[0, 1, 2, 3, 4]);
    let wide = Ranked::of(
        Int64Array::from(vec![i64::MIN, -1, 0, i64::MAX - 1, i64::MAX]),
        &[0, 1, 2, 3, 4],
    );
    let floats = vec![f64::NEG_INFINITY, -0.0, 0.0, 1.5, f64::INFINITY, f64::NAN, -f64::NAN];
    let floats = Ranked::of(Float64Array::from(floats), &[0, 1, 1, 2, 3, 4, 4]);
    let texts = vec!["", "a", "a\0", "a long shared prefix 1", "a long shared prefix 2", "é"];
    let texts = Ranked::of(StringArray::from(texts), &[0, 1, 2, 3, 4, 5]);
    let huge = [-10_i128.pow(30), -1, 10_i128.pow(30), 10_i128.pow(30) + 1];
    let lists = [
        vec![],
        vec![Some(-0.0)],
        vec![Some(0.0)],
        vec![Some(0.0), Some(1.0)],
        vec![Some(f64::NAN)],
    ];
    let lists = ListArray::from_iter_primitive::<Float64Type, _, _>(lists.map(Some));
    let views = texts.cast(DataType::Utf8View);
    let record = StructArray::from(vec![(
        Arc::new(Field::new("s", DataType::Utf8View, true)),
        Arc::clone(&views.values),
    )]);
    let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let coded = StructArray::try_from(vec![("s", texts.cast(dictionary.clone()).values)]).unwrap();
    let vast = [(0, -(1 << 100)), (0, -1), (1 << 127, 0), (0, 1), (1, 1)];
    let vast =
        Decimal256Array::from_iter_values(vast.map(|(low, high)| i256::from_parts(low, high)));
    vec![
        Ranked::of(coded, &[0, 1, 2, 3, 4, 5]),
        Ranked::of(vast, &[0, 1, 2, 3, 4]),
        small.cast(DataType::Int8),
        small.cast(DataType::Int16),
        small.cast(DataType::Date32),
        small.cast(DataType::Decimal128(10, 2)),
        small.cast(DataType::Timestamp(TimeUnit::Millisecond, Some("+01:00".into()))),
        floats.cast(DataType::Float32),
        texts.cast(DataType::LargeUtf8),
        texts.cast(DataType::Binary),
        texts.cast(dictionary),
        Ranked::of(UInt64Array::from(vec![0, 1 << 63, u64::MAX]), &[0, 1, 2]),
        Ranked::of(BooleanArray::from(vec![false, true]), &[0, 1]),
        Ranked::of(Decimal128Array::from(huge.to_vec()), &[0, 1, 2, 3]),
        Ranked::of(Decimal256Array::from(huge.map(i256::from_i128).to_vec()), &[0, 1, 2, 3]),
        Ranked::of(lists, &[0, 1, 1, 2, 3]),
        Ranked::of(record, &[0, 1, 2, 3, 4, 5]),
        Ranked::of(
            maps(&[&[("a", 1)], &[("a", 1), ("b", 2)], &[("b", 2), ("a", 1)], &[("b", 1)]]),
            &[0, 1, 1, 2],
        ),
        small,
        wide,
        floats,
        texts,
        views,
    ]
}

fn maps(rows: &[&[(&str, i32)]]) -> MapArray {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for entries in rows {
        for (key, value) in *entries {
            maps.keys().append_value(key);
            maps.values().append_value(*value);
        }
        maps.append(true).unwrap();
    }
    maps.finish()
}

/// A table of `id` (0, 1, ...) and `columns`.
pub fn with_ids(columns: &[(&str, &ArrayRef)]) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..columns[0].1.len() as i64));
    let columns = columns.iter().map(|(name, values)| (*name, Arc::clone(values), true));
    RecordBatch::try_from_iter_with_nullable([("id", ids, false)].into_iter().chain(columns))
        .unwrap()
}
