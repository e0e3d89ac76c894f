//! Nanoseconds per row of the shared kernels, beside Arrow's where it has one: `cargo bench`.

// The kernels are private to the library, so they are compiled into this program too.
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../src/common/mod.rs"]
mod common;

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use common::kernels::{ByGroup, KeyIndex, Scatter, take_or_null};
use datafusion::arrow::array::{ArrayRef, UInt32Array, UInt64Array};
use datafusion::arrow::compute::take;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const ROWS: usize = 1 << 22;
const BATCH: usize = 8192;

fn report<T>(name: &str, mut run: impl FnMut() -> T) {
    let time = |_| {
        let start = Instant::now();
        black_box(run());
        start.elapsed()
    };
    let best = (0..5).map(time).min().unwrap_or_default();
    println!("| {name} | {:.1} |", best.as_secs_f64() * 1e9 / ROWS as f64);
}

fn main() -> datafusion::error::Result<()> {
    let mut rng = StdRng::seed_from_u64(1);
    println!("| kernel | ns per row |\n|---|---|");
    for count in [1 << 12, 1 << 21] {
        let keys: Vec<u64> = (0..count).map(|_| rng.random()).collect();
        let picks: Vec<u32> = (0..ROWS).map(|_| rng.random_range(0..count as u32)).collect();
        let rows: Vec<u64> = picks.iter().map(|pick| keys[*pick as usize]).collect();
        let array = |words: &[u64]| Arc::new(UInt64Array::from(words.to_vec())) as ArrayRef;
        let (table, batches) = (array(&keys), rows.chunks(BATCH).map(array).collect::<Vec<_>>());

        report(&format!("number {count} keys"), || {
            let (mut interner, mut numbers) =
                (common::group_values::interner::Interner::default(), Vec::new());
            for batch in rows.chunks(BATCH) {
                numbers.clear();
                interner.intern(batch, &mut numbers);
            }
            numbers
        });
        let index = KeyIndex::new(std::slice::from_ref(&table), count)?;
        report(&format!("look up in {count} keys"), || {
            let find = |batch| index.first_rows(std::slice::from_ref(batch), BATCH);
            batches.iter().for_each(|batch| drop(black_box(find(batch))));
        });
        let indices: Vec<_> = picks.chunks(BATCH).map(|p| UInt32Array::from(p.to_vec())).collect();
        report(&format!("take from {count} rows"), || {
            indices.iter().for_each(|picks| drop(black_box(take_or_null(&table, picks))));
        });
        report(&format!("take from {count} rows, Arrow"), || {
            indices.iter().for_each(|picks| drop(black_box(take(&table, picks, None))));
        });
    }

    let values = UInt64Array::from_iter_values(0..ROWS as u64);
    let buckets: Vec<_> = (0..ROWS as u32).map(|row| (rng.random_range(0..256), row)).collect();
    report("sort into 256 buckets", || ByGroup::new(256, buckets.iter().copied()));
    let order = UInt32Array::from(ByGroup::new(256, buckets.iter().copied()).items);
    let mut places = vec![0; ROWS];
    order.values().iter().zip(0..).for_each(|(row, place)| places[*row as usize] = place);
    let scatter = Scatter::new(places);
    report("move into 256 buckets", || scatter.apply(&[&values]));
    report("move into 256 buckets, Arrow", || take(&values, &order, None));
    Ok(())
}
