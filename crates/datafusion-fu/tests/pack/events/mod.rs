//! The jobs over each key's events against brute-force models.

mod asof;
mod changes;
mod funnel;
mod gaps;
mod operator;
mod retention;
mod sessions;

use std::fmt::Display;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::compute::{
    SortColumn, SortOptions, cast, lexsort_to_indices, take_record_batch,
};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionContext, col};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, with_ids};
use crate::support::{Setup, sorted_rows};

type Values = Vec<Option<i64>>;

/// A random session, and a random key for each of some rows.
struct Case {
    seed: u64,
    rng: StdRng,
    setup: Setup,
    ctx: SessionContext,
    /// Whether the table says that it is sorted by key and time, so that it streams.
    is_sorted: bool,
    key: Ranked,
}

fn cases() -> impl Iterator<Item = Case> {
    let count = std::env::var("CASES").map_or(60, |count| count.parse().unwrap());
    (0..count).map(|seed| {
        let mut rng = StdRng::seed_from_u64(seed);
        let (rows, is_sorted) =
            (*[0, 1, 12, 40, 40, 70].choose(&mut rng).unwrap(), rng.random_bool(0.3));
        let mut key = Ranked::random(&mut rng, rows);
        if rng.random_bool(0.2) {
            key.ranks.fill(Some(0));
            key.values = numbers(&vec![Some(0); rows]);
        } else if is_sorted {
            key.values = numbers(&key.ranks.iter().map(|rank| Some((*rank)? as i64)).collect());
        }
        let mut setup = Setup::random(&mut rng);
        setup.operators |= is_sorted || rng.random();
        Case { seed, rng, setup, ctx: setup.context(), is_sorted, key }
    })
}

impl Case {
    fn rows(&self) -> usize {
        self.key.ranks.len()
    }

    /// Numbers below `end`, and some NULLs.
    fn values(&mut self, end: i64, null_share: f64) -> Values {
        let rows = 0..self.rows();
        rows.map(|_| (!self.rng.random_bool(null_share)).then(|| self.rng.random_range(0..end)))
            .collect()
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    /// A type for times below 200, and the unit in which an amount of it is written.
    fn time_type(&mut self) -> (DataType, &'static str) {
        self.pick(&[
            (DataType::Int64, ""),
            (DataType::UInt8, ""),
            (DataType::Float32, ""),
            (DataType::Decimal128(38, 20), ""),
            (DataType::Date32, "days"),
            (DataType::Timestamp(TimeUnit::Second, Some("Asia/Kolkata".into())), "seconds"),
            (DataType::Timestamp(TimeUnit::Nanosecond, None), "ns"),
        ])
    }

    /// The rows of each key.
    fn groups(&self) -> Vec<Vec<usize>> {
        let mut ranks = self.key.ranks.clone();
        ranks.sort();
        ranks.dedup();
        let rows_of = |rank| (0..self.rows()).filter(|row| self.key.ranks[*row] == rank).collect();
        ranks.into_iter().map(rows_of).collect()
    }

    /// Registers the table `t`, with `id`, `k`, `ts` and `columns`.
    fn register(&self, times: &Values, time_type: &DataType, columns: &[(&str, ArrayRef)]) {
        let times = cast(&numbers(times), time_type).unwrap();
        let all = [("k", &self.key.values), ("ts", &times)].into_iter();
        let rows = with_ids(
            &all.chain(columns.iter().map(|(name, own)| (*name, own))).collect::<Vec<_>>(),
        );
        if !self.is_sorted {
            return self.setup.register(&self.ctx, "t", &rows);
        }
        let options = Some(SortOptions::new(false, false));
        let by = [1, 2].map(|at| SortColumn { values: Arc::clone(rows.column(at)), options });
        let rows: RecordBatch =
            take_record_batch(&rows, &lexsort_to_indices(&by, None).unwrap()).unwrap();
        let order = ["k", "ts"].map(|name| col(name).sort(true, false)).to_vec();
        let table = MemTable::try_new(rows.schema(), self.setup.dealt(&rows)).unwrap();
        self.ctx.register_table("t", Arc::new(table.with_sort_order(vec![order]))).unwrap();
    }

    async fn check(&self, sql: &str, mut expected: Vec<String>) {
        expected.sort();
        let (seed, setup) = (self.seed, self.setup);
        assert_eq!(sorted_rows(&self.ctx, sql).await, expected, "seed {seed}: {setup:?} {sql}");
    }
}

fn numbers(values: &Values) -> ArrayRef {
    Arc::new(Int64Array::from(values.clone()))
}

/// A row of a result.
fn line<T: Display>(cells: impl IntoIterator<Item = Option<T>>) -> String {
    let cells = cells.into_iter().map(|cell| cell.map_or("NULL".to_owned(), |own| own.to_string()));
    cells.collect::<Vec<_>>().join(" | ")
}

/// `, name => amount`, if there is one.
fn argument(name: &str, amount: Option<i64>, unit: &str) -> String {
    match amount {
        None => String::new(),
        Some(amount) if unit.is_empty() => format!(", {name} => {amount}"),
        Some(amount) => format!(", {name} => '{amount} {unit}'"),
    }
}
