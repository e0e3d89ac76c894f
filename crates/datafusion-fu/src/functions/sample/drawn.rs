//! Aggregates that draw `k` of a group's values.
//!
//! Each row arrives after a random wait, and the first `k` arrivals are the sample. Without a seed
//! only those rows are kept. With one, the waits must not depend on the order of the rows, so every
//! distinct value is kept and the draw happens last.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;
use datafusion::logical_expr::AggregateUDF;
use itertools::Itertools;

use super::unseeded;
use crate::common::kernels::{doubles, list_type, lists_with, picked};
use crate::common::random::{Candidate, SeededRng, draw, mixed, seeds};
use crate::planner::registry::Registry;
use crate::udf::accumulators::{AggregateSpec, Kept, Rows, TopRows, ValueCounts};
use crate::udf::{Aggregate, Call, Constant, Doc, FunctionSpec, Row, Types};
use datafusion::logical_expr::Expr;

static RESERVOIR: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "reservoir_sample",
        usage: "reservoir_sample(x, 10, 42)",
        parameters: &[Row("x"), Constant("k"), Constant("seed")],
        counts: 2..=3,
        doc: Some(Doc {
            syntax: "reservoir_sample(x, k [, seed])",
            description: "Gives `k` of the values, or all if there are fewer, chosen uniformly and \
                in random order. NULLs are skipped, and no values give an empty list.\n\n\
                With no `seed` it holds `k` values. With one, the same values give the same sample \
                in any order, on any number of partitions and in every release; for that it holds \
                each distinct value.",
            example: "SELECT cardinality(reservoir_sample(value, 3)) AS size FROM range(100)",
            result: "size\n3",
        }),
    },
    |call| Kind::Uniform.types(call),
    |call, kept| Kind::Uniform.start(call, kept),
)
.starting_empty();

static WEIGHTED: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "weighted_sample",
        usage: "weighted_sample(x, weight, 10, 42)",
        parameters: &[Row("x"), Row("weight"), Constant("k"), Constant("seed")],
        counts: 3..=4,
        doc: Some(Doc {
            syntax: "weighted_sample(x, weight, k [, seed])",
            description: "As `reservoir_sample`, but each draw picks among the remaining rows in \
                proportion to `weight`. Rows with a NULL weight are skipped; any other weight must \
                be finite and above 0.",
            example: "SELECT weighted_sample(x, w, 1) AS drawn FROM (VALUES ('rare', 1e-300), ('common', 1)) t(x, w)",
            result: "drawn\n[common]",
        }),
    },
    |call| Kind::Weighted.types(call),
    |call, kept| Kind::Weighted.start(call, kept),
).starting_empty();

static WITH_REPLACEMENT: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "sample_with_replacement",
        usage: "sample_with_replacement(x, 10, 42)",
        parameters: &[Row("x"), Constant("k"), Constant("seed")],
        counts: 2..=3,
        doc: Some(Doc {
            syntax: "sample_with_replacement(x, k [, seed])",
            description: "As `reservoir_sample`, but the `k` draws are independent, so a row can \
                come up again. More than 50 million draws in one batch of groups is an error.",
            example: "SELECT sample_with_replacement(x, 3) AS drawn FROM (VALUES ('a')) t(x)",
            result: "drawn\n[a, a, a]",
        }),
    },
    |call| Kind::WithReplacement.types(call),
    |call, kept| Kind::WithReplacement.start(call, kept),
)
.starting_empty();

pub(super) fn add_to(registry: &mut Registry) {
    [&RESERVOIR, &WEIGHTED, &WITH_REPLACEMENT]
        .into_iter()
        .for_each(|function| registry.add(function));
    registry.scalars.push(Arc::new(unseeded::udf(0)));
    registry.expr_planners.push(Arc::new(unseeded::SeparateDraws::default()));
}

pub(super) fn is_unseeded(function: &AggregateUDF, arguments: usize) -> bool {
    let kinds = [
        (&RESERVOIR, Kind::Uniform),
        (&WEIGHTED, Kind::Weighted),
        (&WITH_REPLACEMENT, Kind::WithReplacement),
    ];
    kinds.into_iter().any(|(own, kind)| arguments == kind.k_at() + 1 && *function == own.udaf())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Uniform,
    Weighted,
    WithReplacement,
}

impl Kind {
    fn k_at(self) -> usize {
        if self == Self::Weighted { 2 } else { 1 }
    }

    /// Kept with a seed: the weight's logarithm, `x` and a count. With none: the logarithm of the
    /// time of arrival, and `x`.
    fn types(self, call: &Call) -> Result<Types> {
        if self == Self::Weighted {
            call.expect_number(1)?;
        }
        let x = &call.types()[0];
        let kept = vec![DataType::Float64, x.clone()];
        let is_seeded = call.types().len() > self.k_at() + 1;
        Ok(Types {
            result: list_type(x.clone()),
            kept: if is_seeded { ValueCounts::columns(kept) } else { kept },
        })
    }

    fn start(self, call: Call, kept: Vec<DataType>) -> Result<AggregateSpec> {
        let (k, seed) = (call.count(self.k_at())?.unwrap_or(1), call.seed(self.k_at() + 1)?);
        let reader = call.clone();
        let prepare = move |arguments: &[ArrayRef]| {
            let mut logs = self.ln_weights(&reader, arguments)?;
            if seed.is_none() {
                let mut rng = SeededRng::fresh();
                let arrivals =
                    logs.values().iter().map(|ln| Candidate::new(0, 1, *ln, &mut rng).ln_time());
                logs = Float64Array::new(arrivals.collect(), logs.nulls().cloned());
            }
            let nulls = NullBuffer::union(logs.nulls(), arguments[0].logical_nulls().as_ref());
            let columns = vec![Arc::new(logs), arguments[0].clone()];
            Rows::without(if seed.is_some() { ValueCounts::once(columns) } else { columns }, nulls)
        };
        let answer = move |kept: &Kept| self.answer(&call, kept, k, seed);
        Ok(match seed {
            Some(_) => AggregateSpec::new(prepare, ValueCounts::new(kept)?, answer),
            None => AggregateSpec::new(
                prepare,
                TopRows::new(k, vec![SortOptions::default()], kept),
                answer,
            ),
        })
    }

    fn ln_weights(self, call: &Call, arguments: &[ArrayRef]) -> Result<Float64Array> {
        if self != Self::Weighted {
            return Ok(Float64Array::from_value(0.0, arguments[0].len()));
        }
        let weights = doubles(&arguments[1])?;
        match weights.iter().flatten().find(|weight| !(weight.is_finite() && *weight > 0.0)) {
            Some(got) => {
                Err(call.bad_row(1, "be finite and above 0", got, "add FILTER (WHERE weight > 0)"))
            }
            None => Ok(weights.unary(libm::log)),
        }
    }

    fn answer(self, call: &Call, kept: &Kept, k: usize, seed: Option<u64>) -> Result<ArrayRef> {
        let (logs, values) =
            (kept.columns[0].as_primitive::<Float64Type>().values(), &kept.columns[1]);
        let with_replacement = self == Self::WithReplacement;
        if with_replacement {
            let draws = k.saturating_mul(kept.groups().filter(|rows| !rows.is_empty()).count());
            call.check_copies(draws, draws, values, "ask for a smaller k")?;
        } else if seed.is_none() {
            return kept.lists(values.clone());
        }
        let hashes = if seed.is_some() { seeds(values)? } else { Vec::new() };
        let (mut rng, mut lengths, mut drawn) = (SeededRng::fresh(), Vec::new(), Vec::new());
        for rows in kept.groups() {
            let mut candidates = match seed {
                None => {
                    let arrived = |row| Candidate {
                        item: row as u32,
                        copies: 1,
                        arrival: f64::exp(logs[row]),
                        ln_weight: 0.0,
                    };
                    rows.map(arrived).collect_vec()
                }
                Some(seed) => {
                    let rows =
                        rows.sorted_unstable_by_key(|row| (hashes[*row], logs[*row].to_bits()));
                    let rows = rows.map(|row| (row, ValueCounts::counts(kept)[row] as u64));
                    // Seeded by the whole group, so that groups which share values draw apart.
                    let mix =
                        |seed, (row, copies): (usize, u64)| mixed(mixed(seed, hashes[row]), copies);
                    rng = SeededRng::seeded(rows.clone().fold(seed, mix));
                    rows.map(|(row, copies)| Candidate::new(row, copies, logs[row], &mut rng))
                        .collect()
                }
            };
            lengths.push(draw(&mut candidates, k, with_replacement, &mut rng, &mut drawn));
        }
        lists_with(lengths, picked(values, drawn)?, None)
    }
}

/// `reservoir_sample(x, n [, seed])`, as a draw of its own.
pub(crate) fn some_values(x: Expr, n: Expr, seed: Option<Expr>) -> Expr {
    let x = if seed.is_none() { super::unseeded::udf(0).call(vec![x]) } else { x };
    RESERVOIR.udaf().call([x, n].into_iter().chain(seed).collect())
}
