//! `array_weighted_sample`.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::by_field::field_of;
use crate::common::kernels::{Lists, doubles, list_type, longs, picked};
use crate::common::random::{Candidate, SeededRng, draw, mixed, seeds};
use crate::common::types::item_of;
use crate::udf::{Call, Doc, FunctionSpec, Row, Scalar};

/// So far below any double's logarithm that such items come after all others.
const LN_NO_WEIGHT: f64 = -10_000.0;

pub(super) static WEIGHTED_SAMPLE: Scalar = Scalar::new(
    FunctionSpec {
        name: "array_weighted_sample",
        usage: "array_weighted_sample(ads, 'bid', 3, 42)",
        parameters: &[Row("list"), Row("weights"), Row("k"), Row("seed")],
        counts: 2..=4,
        doc: Some(Doc {
            syntax: "array_weighted_sample(list, weights [, k [, seed]])",
            description: "Draws all items, or `k` of them, without replacement and in proportion \
                to their weights. Gives them in the order drawn. `weights` is a list of the same \
                length, or the name of a field of the items. Items that weigh 0 or less come last; \
                a NULL, NaN or infinite weight is an error. The same list and `seed` give the same \
                draw; pass a row's id as `seed` to draw anew for equal lists.",
            example: "SELECT array_weighted_sample(['a', 'b'], [0, 5]) AS drawn",
            result: "drawn\n[b, a]",
        }),
    },
    |call| {
        let is_numbers = |t: &DataType| item_of(t).is_some_and(|t| t.is_numeric() || t.is_null());
        call.expect(1, "a list of numbers or a field's name", |t| t.is_string() || is_numbers(t))?;
        call.expect(2, "a whole number", DataType::is_integer)?;
        call.expect(3, "a number or text", |t| t.is_numeric() || t.is_string())?;
        Ok(list_type(call.item_type(0)?))
    },
    run,
)
.volatile();

fn run(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut lists = Lists::of(&arguments[0])?;
    for argument in &arguments[1..] {
        lists = lists.with_nulls(argument.logical_nulls().as_ref())?;
    }
    let limits = arguments.get(2).map(longs).transpose()?;
    if let Some(got) = limits.iter().flatten().flatten().find(|limit| *limit < 0) {
        return Err(call.bad_row(2, "be at least 0", got, ""));
    }
    let ln_weights = ln_weights(call, &lists, &arguments[1])?;
    let seeded = match arguments.get(3) {
        Some(seed) => Some((seeds(seed)?, seeds(&lists.items)?)),
        None => None,
    };

    let (mut rng, mut candidates) = (SeededRng::fresh(), Vec::new());
    let (mut lengths, mut drawn) = (Vec::new(), Vec::new());
    for (row, items) in lists.ranges().enumerate() {
        if let Some((of_row, of_item)) = &seeded {
            rng =
                SeededRng::seeded(of_item[items.clone()].iter().copied().fold(of_row[row], mixed));
        }
        candidates.clear();
        candidates.extend(items.map(|item| Candidate::new(item, 1, ln_weights[item], &mut rng)));
        let limit = limits.as_ref().map_or(usize::MAX, |limits| limits.value(row) as usize);
        lengths.push(draw(&mut candidates, limit, false, &mut rng, &mut drawn));
    }
    lists.like(lengths, picked(&lists.items, drawn)?)
}

/// For each item of `lists`.
fn ln_weights(call: &Call, lists: &Lists, argument: &ArrayRef) -> Result<Vec<f64>> {
    let weights = if !call.types()[1].is_string() {
        let weights = Lists::of(argument)?.with_nulls(lists.nulls.as_ref())?;
        if let Some((items, got)) =
            lists.ranges().zip(weights.ranges()).find(|(a, b)| a.len() != b.len())
        {
            let rule = format!("be as many as the list's {} items", items.len());
            return Err(call.bad_row(1, &rule, got.len(), "give each item a weight"));
        }
        weights.items
    } else if argument.is_empty() && call.value(1).is_none() {
        // Planning has not folded the name yet.
        return Ok(Vec::new());
    } else {
        field_of(call, 1, &lists.items)?
    };
    if !weights.data_type().is_numeric() && !weights.data_type().is_null() {
        return Err(call.misuse(1, "name a field of numbers", weights.data_type(), ""));
    }
    let ln = |weight: Option<f64>| match weight {
        Some(weight) if weight.is_finite() => Ok(libm::log(weight.max(0.0)).max(LN_NO_WEIGHT)),
        _ => {
            let got = weight.map_or("NULL".into(), |weight| weight.to_string());
            Err(call.bad_row(1, "be finite numbers", got, "give such items a weight of 0"))
        }
    };
    doubles(&weights)?.iter().map(ln).collect()
}
