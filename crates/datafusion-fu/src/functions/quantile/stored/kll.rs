//! KLL sketches of doubles, in the format of Apache DataSketches.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, new_null_array};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;
use datasketches::common::SearchCriteria;
use datasketches::kll::{KllFloat, KllSketch};

use super::buffer::{Sketch, Sketches, one_each};
use super::{answer_type, answers, bytes_of, check_count, expect_sketch, merge_types, merging};
use crate::common::kernels::doubles;
use crate::common::probability::Probability;
use crate::functions::quantile::ps;
use crate::planner::registry::Registry;
use crate::udf::accumulators::{AggregateSpec, Kept, Rows};
use crate::udf::{Aggregate, Call, Constant, Doc, FunctionSpec, Row, Scalar, Types};

type Kll = KllSketch<KllFloat<f64>>;

const DEFAULT_K: u16 = 200;
/// A byte that the format leaves unused. We set it where our doubles could be taken for integers.
const OF_DOUBLES_AT: usize = 7;

static QUANTILE: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "kll_quantile",
        usage: "kll_quantile(x, 0.95)",
        parameters: &[Row("x"), Constant("p"), Constant("k")],
        counts: 2..=3,
        doc: Some(Doc {
            syntax: "kll_quantile(x, p [, k])\nkll_quantile(x, [p, ...] [, k])",
            description: "Gives `kll_sketch_quantile(kll_sketch(x, k), p)`. Unlike \
                `streaming_quantile`, it bounds the error in rank, and can differ from run to run.",
            example: "SELECT kll_quantile(value, 0.5) AS median FROM range(1, 101)",
            result: "median\n50.0",
        }),
    },
    |call| types(call, answer_type(call, DataType::Float64)),
    |call, kept| {
        let (ps, reader) = (ps::of(&call)?, call.clone());
        of_values(call, kept, move |kept| quantiles(&reader, &one_each(kept)?, &ps))
    },
);

static SKETCH: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "kll_sketch",
        usage: "kll_sketch(x, 200)",
        parameters: &[Row("x"), Constant("k")],
        counts: 1..=2,
        doc: Some(Doc {
            syntax: "kll_sketch(x [, k])",
            description: "Gives a KLL sketch of numbers, in the bytes of Apache DataSketches' \
                `kll_doubles_sketch`. `k` is from 8 to 65,535; the default, 200, errs by about 1.3% \
                of the rank. NULLs are skipped, no values give NULL, and NaN is an error. The KLL \
                functions need the `kll` feature.",
            example: "SELECT encode(kll_sketch(1.0), 'hex') AS bytes",
            result: "bytes\n02020f04c8000800000000000000f03f",
        }),
    },
    |call| types(call, DataType::LargeBinary),
    |call, kept| of_values(call, kept, one_each),
);

static MERGE: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "kll_sketch_merge",
        usage: "kll_sketch_merge(sketch)",
        parameters: &[Row("sketch")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "kll_sketch_merge(sketch)",
            description: "Merges KLL sketches. NULLs are skipped.",
            example: "WITH days AS (SELECT kll_sketch(value) AS s FROM range(1, 101) GROUP BY value % 7)\n\
                SELECT kll_sketch_quantile(kll_sketch_merge(s), 0.9) AS p90 FROM days",
            result: "p90\n90.0",
        }),
    },
    merge_types,
    merging::<Kll>,
);

static SKETCH_QUANTILE: Scalar = Scalar::new(
    FunctionSpec {
        name: "kll_sketch_quantile",
        usage: "kll_sketch_quantile(sketch, 0.95)",
        parameters: &[Row("sketch"), Constant("p")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "kll_sketch_quantile(sketch, p)\nkll_sketch_quantile(sketch, [p, ...])",
            description: "Gives a value near rank `max(1, ceil(N * p))`, as a double. An empty \
                sketch gives NULL, and bytes that are no `kll_doubles_sketch` are an error.",
            example: "SELECT kll_sketch_quantile(kll_sketch(value), [0, 1]) AS ends FROM range(1, 100001)",
            result: "ends\n[1.0, 100000.0]",
        }),
    },
    |call| expect_sketch(call).map(|()| answer_type(call, DataType::Float64)),
    |call, arguments| quantiles(call, &arguments[0], &ps::of(call)?),
);

pub(super) fn add_to(registry: &mut Registry) {
    [&QUANTILE, &SKETCH, &MERGE].into_iter().for_each(|function| registry.add(function));
    registry.add(&SKETCH_QUANTILE);
}

/// A kept row is a sketch or a value.
fn types(call: &Call, result: DataType) -> Result<Types> {
    call.expect_number(0)?;
    Ok(Types { result, kept: vec![DataType::LargeBinary, DataType::Float64] })
}

fn empty(call: &Call) -> Result<Kll> {
    let index = if call.name() == "kll_quantile" { 2 } else { 1 };
    let rule = "be a whole number from 8 to 65535";
    let k = call.number(index, rule, |k| (8.0..=65_535.0).contains(&k) && k.fract() == 0.0)?;
    Kll::new(k.map_or(DEFAULT_K, |k| k as u16)).map_err(|error| call.misuse(index, rule, error, ""))
}

fn of_values(
    call: Call,
    kept: Vec<DataType>,
    answer: impl Fn(&Kept) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<AggregateSpec> {
    empty(&call)?;
    let prepare = |arguments: &[ArrayRef]| {
        let values = doubles(&arguments[0])?;
        let (no_sketches, nulls) =
            (new_null_array(&DataType::LargeBinary, values.len()), values.nulls().cloned());
        Rows::without(vec![no_sketches, Arc::new(values)], nulls)
    };
    Ok(AggregateSpec::new(prepare, Sketches::<Kll>::new(call, kept), answer))
}

fn open(call: &Call, bytes: &[u8]) -> Result<Kll> {
    let sketch = Kll::deserialize(bytes).map_err(|error| {
        let got = format!("{} other bytes ({error})", bytes.len());
        call.bad_row(
            0,
            "be a KLL sketch of doubles",
            got,
            "make it with kll_sketch or kll_doubles_sketch",
        )
    })?;
    if looks_like_longs(&sketch) && bytes[OF_DOUBLES_AT] == 0 {
        let way_out = "make it with kll_sketch or kll_doubles_sketch";
        return Err(call.bad_row(
            0,
            "be a KLL sketch of doubles",
            "one of 64-bit integers",
            way_out,
        ));
    }
    check_count(call, sketch.total_weight()).map(|()| sketch)
}

/// The format does not name its type. Read as doubles, integers below 2^52 are subnormal, times
/// from 1998 to 2043 in nanoseconds lie between 1e-248 and 1e-154, and negative ones are NaN, which
/// does not open. Other integers cannot be told from doubles.
fn looks_like_longs(sketch: &Kll) -> bool {
    let bits = |item: Option<&KllFloat<f64>>| item.map_or(0, |item| item.into_inner().to_bits());
    let (least, greatest) = (bits(sketch.min_item()), bits(sketch.max_item()));
    let nanoseconds = 900_000_000_000_000_000..1 << 61;
    (least <= greatest && (1..1 << 52).contains(&greatest))
        || (nanoseconds.contains(&least) && nanoseconds.contains(&greatest))
}

impl Sketch for Kll {
    fn absorb(
        sketch: &mut Option<Self>,
        call: &Call,
        columns: &[ArrayRef],
        row: usize,
    ) -> Result<()> {
        if columns[0].is_null(row) {
            let value = KllFloat::<f64>::new(columns[1].as_primitive::<Float64Type>().value(row));
            let value = value.map_err(|_| {
                call.bad_row(0, "be a number", "NaN", "add FILTER (WHERE NOT isnan(x))")
            })?;
            match sketch {
                Some(sketch) => sketch.update(value),
                None => sketch.insert(empty(call)?).update(value),
            }
            return Ok(());
        }
        let other = open(call, columns[0].as_binary::<i64>().value(row))?;
        match sketch {
            Some(sketch) => {
                check_count(call, sketch.total_weight() + other.total_weight())?;
                sketch.merge(&other);
            }
            None => *sketch = Some(other),
        }
        Ok(())
    }

    fn into_bytes(self) -> Vec<u8> {
        let mut bytes = self.serialize();
        bytes[OF_DOUBLES_AT] = u8::from(looks_like_longs(&self));
        bytes
    }

    fn heap_size(&self) -> usize {
        self.estimated_size()
    }
}

fn quantiles(call: &Call, sketches: &ArrayRef, ps: &[Probability]) -> Result<ArrayRef> {
    call.check_items(ps.len() * sketches.len(), "ask for fewer quantiles")?;
    let (mut values, mut found) = (Vec::new(), Vec::new());
    for bytes in &bytes_of(sketches)? {
        let sketch = bytes.map(|bytes| open(call, bytes)).transpose()?.filter(|s| !s.is_empty());
        found.push(sketch.is_some());
        let Some(sketch) = sketch else { continue };
        let (count, sorted) = (sketch.total_weight(), sketch.sorted_view());
        values.extend(ps.iter().map(|p| {
            let value = match p.rank(count) {
                1 => sketch.min_item().copied(),
                rank if rank == count => sketch.max_item().copied(),
                // Half a rank less, so that rounding cannot reach the next one.
                rank => sorted
                    .quantile((rank as f64 - 0.5) / count as f64, SearchCriteria::Inclusive)
                    .ok()?,
            };
            value.map(KllFloat::into_inner)
        }));
    }
    answers(call, Arc::new(Float64Array::from(values)), ps.len(), found)
}
