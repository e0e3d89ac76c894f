//! The aggregates that take the place of DataFusion's, against a naive model.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float32Array, Float64Array, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion_fu::corrections;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Setup, lines};

fn shown(value: Option<impl std::fmt::Debug>) -> String {
    value.map_or("NULL".to_owned(), |value| format!("{value:?}"))
}

/// The sum, and the least and greatest float. `None` if the sum does not fit.
fn model(rows: &[(i64, Option<i64>, Option<f64>)]) -> Option<String> {
    let sum = rows.iter().filter_map(|row| row.1).map(i128::from).reduce(|a, b| a + b);
    let floats =
        || rows.iter().filter_map(|row| row.2).map(|x| if x.is_nan() { f64::NAN } else { x });
    let (least, greatest) = (floats().min_by(f64::total_cmp), floats().max_by(f64::total_cmp));
    let sum = sum.map(i64::try_from).transpose().ok()?;
    Some([shown(sum), shown(least), shown(greatest)].join(" | "))
}

#[tokio::test]
async fn sums_are_exact_or_fail_and_nan_is_greatest() {
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let large = if rng.random_bool(0.3) { i64::MAX / 3 } else { 100 };
        let floats = [f64::NAN, -f64::NAN, f64::NEG_INFINITY, f64::INFINITY, 0.5, -2.0];
        let rows: Vec<_> = (0..rng.random_range(1..40))
            .map(|_| {
                let (n, x) =
                    (*[large, -large, 1].choose(rng).unwrap(), *floats.choose(rng).unwrap());
                (
                    rng.random_range(0..3),
                    rng.random_bool(0.8).then_some(n),
                    rng.random_bool(0.7).then_some(x),
                )
            })
            .collect();
        let mut x: ArrayRef = match rng.random() {
            true => Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.2))),
            false => {
                Arc::new(Float32Array::from_iter(rows.iter().map(|row| row.2.map(|x| x as f32))))
            }
        };
        if rng.random_bool(0.3) {
            x = cast(
                &x,
                &DataType::Dictionary(DataType::Int32.into(), x.data_type().clone().into()),
            )
            .unwrap();
        }
        let table = RecordBatch::try_from_iter([
            ("id", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64)) as ArrayRef),
            ("k", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
            ("n", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.1)))),
            ("x", x),
        ]);
        let setup = Setup::random(rng);
        let ctx = setup.context();
        setup.register(&ctx, "t", &table.unwrap());
        let groups =
            (0..3).map(|key| rows.iter().filter(|row| row.0 == key).copied().collect::<Vec<_>>());
        let frames = (0..rows.len()).map(|at| rows[at.saturating_sub(4)..=at].to_vec());
        for (sql, parts) in [
            ("SELECT sum(n), min(x), max(x) FROM t", vec![rows.clone()]),
            (
                "SELECT sum(n), min(x), max(x) FROM t GROUP BY k ORDER BY k",
                groups.filter(|rows| !rows.is_empty()).collect(),
            ),
            (
                "SELECT sum(n) OVER w, min(x) OVER w, max(x) OVER w FROM t WINDOW w AS (ORDER BY id ROWS 4 PRECEDING) ORDER BY id",
                frames.collect(),
            ),
        ] {
            let got = corrections::sql(&ctx, sql).await.unwrap().collect().await;
            // A total on the way may overflow where the last would not.
            if large > 100
                && got.as_ref().is_err_and(|error| error.to_string().contains("overflow"))
            {
                continue;
            }
            let wanted: Option<Vec<_>> = parts.iter().map(|rows| model(rows)).collect();
            assert_eq!(Some(lines(&got.unwrap())), wanted, "seed {seed}: {sql}");
        }
    }
}
