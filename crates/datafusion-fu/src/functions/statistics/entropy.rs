//! The entropy of a group's values.

use std::f64::consts::{LN_2, LN_10};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::group_values::Numbering;
use crate::common::kernels::longs;
use crate::udf::accumulators::{AggregateSpec, Kept, Rows, ValueCounts};
use crate::udf::{Aggregate, Call, Constant, Doc, FunctionSpec, Row, Types};

pub(super) static ENTROPY: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "entropy",
        usage: "entropy(x, 'chaosh', 'log2')",
        parameters: &[Row("x"), Constant("estimator"), Constant("base")],
        counts: 1..=3,
        doc: Some(Doc {
            syntax: "entropy(x [, estimator [, base]])",
            description: "Gives the entropy of the values, which have any type. NULL is a value, \
                and no rows give 0. `estimator` is `'empirical'` (the default) or `'chaosh'` (Chao \
                and Shen's, which allows for unseen values). `base` is `'log'` (natural, the \
                default), `'log2'` or `'log10'`.",
            example: "SELECT entropy(x, 'empirical', 'log2') AS bits FROM (VALUES ('a'), ('b')) t(x)",
            result: "bits\n1.0",
        }),
    },
    |call| types(&call.types()[..1]),
    |call, kept| {
        let (estimate, unit) = (call.choice(1, &ESTIMATORS)?, call.choice(2, &BASES)?);
        of_values(kept, move |kept| {
            Ok(per_group(kept, |rows| estimate(&runs(&ValueCounts::counts(kept)[rows])) / unit))
        })
    },
).starting_empty();

pub(super) static CONDITIONAL: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "conditional_entropy",
        usage: "conditional_entropy(x, y, 'empirical', 'log2')",
        parameters: &[Row("x"), Row("y"), Constant("estimator"), Constant("base")],
        counts: 2..=4,
        doc: Some(Doc {
            syntax: "conditional_entropy(x, y [, estimator [, base]])",
            description: "Gives the entropy of `y` once `x` is known: `entropy((x, y)) - entropy(x)`.",
            example: "SELECT round(conditional_entropy(x, y, 'empirical', 'log2'), 3) AS bits\n\
                FROM (VALUES (1, 'a'), (1, 'b'), (2, 'a'), (2, 'a')) t(x, y)",
            result: "bits\n0.5",
        }),
    },
    |call| types(&call.types()[..2]),
    |call, kept| {
        let (estimate, unit) = (call.choice(2, &ESTIMATORS)?, call.choice(3, &BASES)?);
        of_values(kept, move |kept| conditional(kept, estimate, unit))
    },
).starting_empty();

pub(super) static FROM_COUNTS: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "entropy_from_counts",
        usage: "entropy_from_counts(n, 'log2')",
        parameters: &[Row("count"), Constant("base")],
        counts: 1..=2,
        doc: Some(Doc {
            syntax: "entropy_from_counts(count [, base])",
            description: "Gives the empirical `entropy` of values that occur `count` times each. \
                Counts that are NULL, 0 or less are skipped.",
            example: "SELECT entropy_from_counts(n, 'log2') AS bits FROM (VALUES (2), (1), (1)) t(n)",
            result: "bits\n1.5",
        }),
    },
    |call| call.expect(0, "a whole number", DataType::is_integer).and(types(&[DataType::Int64])),
    from_counts,
).starting_empty();

/// Gets each count, ascending so that sums are repeatable, and how many values have it.
type Estimator = fn(&[(f64, f64)]) -> f64;

const ESTIMATORS: [(&str, Estimator); 2] = [("empirical", empirical), ("chaosh", chao_shen)];
const BASES: [(&str, f64); 3] = [("log", 1.0), ("log2", LN_2), ("log10", LN_10)];

fn types(values: &[DataType]) -> Result<Types> {
    Ok(Types { result: DataType::Float64, kept: ValueCounts::columns(values.to_vec()) })
}

fn of_values(
    kept: Vec<DataType>,
    answer: impl Fn(&Kept) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<AggregateSpec> {
    let width = kept.len() - 1;
    let prepare =
        move |values: &[ArrayRef]| Ok(Rows::all(ValueCounts::once(values[..width].to_vec())));
    Ok(AggregateSpec::new(prepare, ValueCounts::new(kept)?, answer))
}

fn per_group(kept: &Kept, entropy: impl FnMut(std::ops::Range<usize>) -> f64) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(kept.groups().map(entropy)))
}

fn runs(counts: &[i64]) -> Vec<(f64, f64)> {
    let runs = counts.iter().sorted_unstable().dedup_with_count();
    runs.map(|(values, count)| (*count as f64, values as f64)).collect()
}

fn conditional(kept: &Kept, estimate: Estimator, unit: f64) -> Result<ArrayRef> {
    let counts = ValueCounts::counts(kept);
    let (numbers, distinct) = Numbering::of(&[kept.owners(), kept.columns[0].clone()])?;
    let mut totals = vec![0; distinct];
    numbers.iter().zip(counts).for_each(|(x, count)| totals[*x] += count);
    Ok(per_group(kept, |rows| {
        let of_x = numbers[rows.clone()].iter().map(|x| std::mem::take(&mut totals[*x]));
        let of_x = of_x.filter(|count| *count > 0).collect_vec();
        (estimate(&runs(&counts[rows])) - estimate(&runs(&of_x))) / unit
    }))
}

fn from_counts(call: Call, kept: Vec<DataType>) -> Result<AggregateSpec> {
    let unit = call.choice(1, &BASES)?;
    let prepare = |arguments: &[ArrayRef]| {
        let counts = longs(&arguments[0])?;
        let positive =
            (0..counts.len()).map(|row| counts.is_valid(row) && counts.value(row) > 0).collect();
        Rows::without(ValueCounts::once(vec![Arc::new(counts)]), Some(positive))
    };
    let answer = move |kept: &Kept| {
        let (counts, values) =
            (kept.columns[0].as_primitive::<Int64Type>(), ValueCounts::counts(kept));
        Ok(per_group(kept, |rows| {
            let runs = rows.map(|row| (counts.value(row), values[row])).sorted_unstable();
            empirical(&runs.map(|(count, values)| (count as f64, values as f64)).collect_vec())
                / unit
        }))
    };
    Ok(AggregateSpec::new(prepare, ValueCounts::new(kept)?, answer))
}

fn total(runs: &[(f64, f64)]) -> f64 {
    runs.iter().map(|(count, values)| count * values).sum()
}

fn empirical(runs: &[(f64, f64)]) -> f64 {
    let total = total(runs);
    runs.iter()
        .fold(0.0, |sum, (count, values)| sum + values * count / total * (total / count).ln())
}

fn chao_shen(runs: &[(f64, f64)]) -> f64 {
    let total = total(runs);
    let singles =
        runs.first().filter(|(count, _)| *count == 1.0).map_or(0.0, |(_, values)| *values);
    let coverage = 1.0 - singles.min(total - 1.0) / total;
    runs.iter().fold(0.0, |sum, (count, values)| {
        let share = coverage * count / total;
        let chance_seen = -(total * (-share).ln_1p()).exp_m1();
        sum - values * share * share.ln() / chance_seen
    })
}
