//! Gives each row a random ticket from 0 to 1, and keeps the lowest ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{
    ArrayRef, AsArray, BinaryViewArray, Float64Array, Int64Array, UInt32Array,
};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::Result;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_128;

use super::{NAME, USAGE};
use crate::common::kernels::{list_type, lists_with, longs, picked};
use crate::common::key_encoding::encoder;
use crate::common::probability::Probability;
use crate::common::random::{SeededRng, mixed, seeds};
use crate::udf::accumulators::{AggregateSpec, AllRows, Kept, Rows, TopRows};
use crate::udf::{Aggregate, Call, Constant, FunctionSpec, Row, Scalar, Types, constant};

/// Equal rows share a fingerprint, and are told apart by a number from 1.
pub(super) static SAMPLE: Aggregate = Aggregate::new(
    FunctionSpec {
        name: NAME,
        usage: USAGE,
        parameters: &[
            Row("row"),
            Constant("rate"),
            Constant("seed"),
            Row("fingerprint"),
            Row("copy"),
        ],
        counts: 2..=5,
        doc: None,
    },
    |call| {
        let row = &call.types()[0];
        // The row, its ticket, and how many rows it stands for in the count.
        Ok(Types {
            result: list_type(row.clone()),
            kept: vec![row.clone(), DataType::Float64, DataType::Int64],
        })
    },
    start,
);

/// As [`SAMPLE`], for a number of rows. With one seed, both draw rows in the same order.
pub(super) static SAMPLE_N: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "sample_exact_n",
        usage: USAGE,
        parameters: &[Row("row"), Constant("n"), Constant("seed"), Row("fingerprint"), Row("copy")],
        counts: 2..=5,
        doc: None,
    },
    |call| {
        let row = &call.types()[0];
        Ok(Types { result: list_type(row.clone()), kept: vec![DataType::Float64, row.clone()] })
    },
    |call, kept| {
        let n = constant::at_least_one(NAME, "n", call.required(1)?)?;
        let (n, seed) = (n.try_into().unwrap_or(usize::MAX), call.seed(2)?);
        let prepare = move |arguments: &[ArrayRef]| {
            let tickets = Float64Array::from(tickets(arguments, seed)?);
            Ok(Rows::all(vec![Arc::new(tickets), Arc::clone(&arguments[0])]))
        };
        let lowest = TopRows::new(n, vec![SortOptions::default()], kept);
        Ok(AggregateSpec::new(prepare, lowest, |kept| kept.lists(Arc::clone(&kept.columns[1]))))
    },
);

pub(super) static FINGERPRINT: Scalar = Scalar::new(
    FunctionSpec {
        name: "fingerprint",
        usage: USAGE,
        parameters: &[Row("row")],
        counts: 1..=1,
        doc: None,
    },
    |_| Ok(DataType::BinaryView),
    |_, rows| {
        let (encode, mut bytes) = (encoder(&rows[0])?, Vec::new());
        let fingerprint = |row| {
            bytes.clear();
            encode(row, &mut bytes);
            // As much as a view holds inline.
            (xxh3_128(&bytes).to_le_bytes().first_chunk::<12>().copied()).unwrap_or_default()
        };
        Ok(Arc::new(BinaryViewArray::from_iter_values((0..rows[0].len()).map(fingerprint))))
    },
);

/// A ticket above this is among the lowest `rate` of `rows` or more with a chance under 10^-20
/// (Bernstein's inequality, as in Meng's "Scalable Simple Random Sampling", 2013).
fn bar(rate: f64, rows: u64) -> f64 {
    let slack = 46.1 / rows as f64;
    rate + slack + (slack * slack + 2.0 * slack * rate).sqrt()
}

fn start(call: Call, kept: Vec<DataType>) -> Result<AggregateSpec> {
    let rate = super::super::function::rate(&call, 1)?;
    let (seed, seen) = (call.seed(2)?, AtomicU64::new(0));
    let prepare = move |arguments: &[ArrayRef]| {
        let count = arguments[0].len();
        let tickets = tickets(arguments, seed)?;
        let bar = bar(rate, seen.fetch_add(count as u64, Ordering::Relaxed) + count as u64);
        // The first row always stays, and stands for those that go.
        let rows = (0..count).filter(|row| *row == 0 || tickets[*row] < bar).collect_vec();
        let stands_for =
            rows.iter().map(|row| if *row == 0 { 1 + count - rows.len() } else { 1 } as i64);
        let sources = UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32));
        let columns = vec![
            picked(&arguments[0], sources.clone())?,
            Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| tickets[*row]))),
            Arc::new(Int64Array::from_iter_values(stands_for)),
        ];
        Ok(Rows { columns, sources: Some(sources) })
    };
    Ok(AggregateSpec::new(prepare, AllRows::new(kept, size_of::<u32>()), move |kept| {
        lowest(kept, rate)
    }))
}

fn tickets(arguments: &[ArrayRef], seed: Option<u64>) -> Result<Vec<f64>> {
    let (Some(seed), [_, _, _, fingerprints, copies]) = (seed, arguments) else {
        let mut rng = SeededRng::fresh();
        return Ok((0..arguments[0].len()).map(|_| rng.uniform()).collect());
    };
    let ticket = |(row, copy): (u64, &i64)| {
        SeededRng::seeded(mixed(mixed(seed, row), *copy as u64)).uniform()
    };
    Ok(seeds(fingerprints)?.into_iter().zip(longs(copies)?.values()).map(ticket).collect())
}

fn lowest(kept: &Kept, rate: f64) -> Result<ArrayRef> {
    let tickets = kept.columns[1].as_primitive::<Float64Type>().values();
    let stands_for = kept.columns[2].as_primitive::<Int64Type>().values();
    let (mut lengths, mut chosen) = (Vec::new(), Vec::<u32>::new());
    for rows in kept.groups() {
        let count = stands_for[rows.clone()].iter().sum::<i64>() as u64;
        let size =
            Probability::new(rate).map_or(0, |rate| rate.share_of(count) as usize).min(rows.len());
        let mut rows = rows.map(|row| row as u32).collect_vec();
        if size < rows.len() {
            rows.select_nth_unstable_by_key(size, |row| tickets[*row as usize].to_bits());
        }
        chosen.extend(rows[..size].iter().sorted_unstable());
        lengths.push(size);
    }
    lists_with(lengths, picked(&kept.columns[0], chosen)?, None)
}
