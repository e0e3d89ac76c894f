//! Locality-sensitive hashes: near vectors are likely to share one.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::kernels::{Lists, doubles, list_type, record_of, record_type};
use crate::common::random::{SeededRng, mixed};
use crate::planner::registry::Registry;
use crate::udf::{Call, Constant, Doc, FunctionSpec, Parameter, Row, Scalar};

/// Of `repeats * families`.
const MAX_PROJECTIONS: usize = 65_536;

const WITH_WIDTH: &[Parameter] =
    &[Row("v"), Constant("width"), Constant("repeats"), Constant("families"), Constant("seed")];

static COSINE: Scalar = Scalar::new(
    FunctionSpec {
        name: "lsh_cosine",
        usage: "lsh_cosine(v, 16, 8, 42)",
        parameters: &[Row("v"), Constant("repeats"), Constant("families"), Constant("seed")],
        counts: 3..=4,
        doc: Some(Doc {
            syntax: "lsh_cosine(v, repeats, families [, seed])",
            description: "Gives a `{family, hash}` for each of `families` independent hashes of the \
                vector `v`, a list of finite numbers. Unnest it and join on both fields to find \
                candidate neighbours. Two vectors at an angle θ share a family's hash with \
                probability `(1 - θ/π) ^ repeats`. `repeats * families` is at most 65,536. `seed` \
                is 0 by default, and gives the same hashes in every release.",
            example: "SELECT lsh_cosine([1, 2], 8, 4) = lsh_cosine([10, 20], 8, 4) AS same",
            result: "same\ntrue",
        }),
    },
    returns,
    |call, arguments| hashes(call, &arguments[0], 1, gaussian, |dot, _| f64::from(dot >= 0.0)),
);

static L1: Scalar = Scalar::new(
    FunctionSpec {
        name: "lsh_l1",
        usage: "lsh_l1(v, 4.0, 3, 8, 42)",
        parameters: WITH_WIDTH,
        counts: 4..=5,
        doc: Some(Doc {
            syntax: "lsh_l1(v, width, repeats, families [, seed])",
            description: "As `lsh_l2`, for Manhattan distance.",
            example: "SELECT cardinality(lsh_l1([1, 2], 4.0, 3, 8)) AS hashes",
            result: "hashes\n8",
        }),
    },
    returns,
    |call, arguments| by_distance(call, &arguments[0], cauchy),
);

static L2: Scalar = Scalar::new(
    FunctionSpec {
        name: "lsh_l2",
        usage: "lsh_l2(v, 4.0, 3, 8, 42)",
        parameters: WITH_WIDTH,
        counts: 4..=5,
        doc: Some(Doc {
            syntax: "lsh_l2(v, width, repeats, families [, seed])",
            description: "As `lsh_cosine`, for Euclidean distance. Each of `repeats` random lines is \
                cut into steps of `width`, and vectors share a hash if they share a step on each.",
            example: "SELECT lsh_l2([1, 2], 4.0, 3, 2) = lsh_l2([900, 2], 4.0, 3, 2) AS same",
            result: "same\nfalse",
        }),
    },
    returns,
    |call, arguments| by_distance(call, &arguments[0], gaussian),
);

pub(super) fn add_to(registry: &mut Registry) {
    [&COSINE, &L1, &L2].into_iter().for_each(|function| registry.add(function));
}

fn returns(call: &Call) -> Result<DataType> {
    let item = call.item_type(0)?;
    call.expect(0, "a list of numbers", |_| item.is_numeric() || item.is_null())?;
    Ok(list_type(record_type([("family", DataType::Int32), ("hash", DataType::Int64)])))
}

fn gaussian(rng: &mut SeededRng) -> f64 {
    (2.0 * rng.exponential()).sqrt() * libm::cos(TAU * rng.uniform())
}

fn cauchy(rng: &mut SeededRng) -> f64 {
    libm::tan(PI * (rng.uniform() - 0.5))
}

fn by_distance(
    call: &Call,
    vectors: &ArrayRef,
    draw: fn(&mut SeededRng) -> f64,
) -> Result<ArrayRef> {
    let width = call.number(1, "be a number above 0", |width| width > 0.0 && width.is_finite())?;
    let width = width.unwrap_or(1.0);
    hashes(call, vectors, 2, draw, |dot, shift| (dot / width + shift).floor())
}

/// `counts_at` is where `repeats` stands. `step` gets a projection, and a shift from 0 to 1.
fn hashes(
    call: &Call,
    vectors: &ArrayRef,
    counts_at: usize,
    draw: fn(&mut SeededRng) -> f64,
    step: impl Fn(f64, f64) -> f64,
) -> Result<ArrayRef> {
    let repeats = call.count(counts_at)?.unwrap_or(1);
    let families = call.count(counts_at + 1)?.unwrap_or(1);
    if repeats.saturating_mul(families) > MAX_PROJECTIONS {
        let rule = format!("keep repeats * families at most {MAX_PROJECTIONS}");
        return Err(call.misuse(counts_at, &rule, format!("{repeats} * {families}"), ""));
    }
    let seed = match call.seed(counts_at + 2)? {
        Some(seed) => seed,
        None => {
            crate::common::random::seeds(&(Arc::new(Int64Array::from(vec![0])) as ArrayRef))?[0]
        }
    };
    let vectors = Lists::of(vectors)?;
    let numbers = doubles(&vectors.items)?;
    if let Some(got) = numbers.iter().find(|number| !number.is_some_and(f64::is_finite)) {
        let got = got.map_or("NULL".into(), |number| number.to_string());
        return Err(call.bad_row(0, "hold finite numbers", got, "filter such vectors out"));
    }
    let valid = vectors.ranges().enumerate().filter(|(row, _)| vectors.is_valid(*row));
    let rows = valid.map(|(_, items)| &numbers.values()[items]).collect_vec();
    call.check_items(rows.len() * families, "ask for fewer families")?;

    let dimensions = rows.iter().map(|vector| vector.len()).max().unwrap_or(0);
    let mut hashes = vec![0; rows.len() * families];
    for (family, repeat) in (0..families).cartesian_product(0..repeats) {
        let mut rng = SeededRng::seeded(mixed(mixed(seed, family as u64), repeat as u64));
        let shift = rng.uniform();
        let line = (0..dimensions).map(|_| draw(&mut rng)).collect_vec();
        for (vector, hash) in rows.iter().zip(hashes.iter_mut().skip(family).step_by(families)) {
            let dot: f64 = vector.iter().zip(&line).map(|(x, a)| x * a).sum();
            *hash = mixed(*hash, (step(dot, shift) + 0.0).to_bits());
        }
    }
    let numbers = Int32Array::from_iter_values((0..hashes.len()).map(|i| (i % families) as i32));
    let hashes = Int64Array::from_iter_values(hashes.into_iter().map(u64::cast_signed));
    let items =
        record_of([("family", Arc::new(numbers) as _), ("hash", Arc::new(hashes) as _)], None)?;
    let lengths =
        (0..vectors.ranges().len()).map(|row| families * usize::from(vectors.is_valid(row)));
    vectors.like(lengths, items)
}
