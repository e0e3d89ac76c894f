//! Stored sketches: merging, and reading damaged bytes.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion::prelude::SessionContext;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::pools::with_ids;
use crate::support::{Setup, query, sorted_rows};

/// A table `t` whose `x` is spread over many magnitudes, with NULLs.
fn spread_values(rng: &mut StdRng, rows: usize, data_type: &DataType) -> SessionContext {
    let mut value =
        || Some(rng.random::<i64>() >> rng.random_range(10..60)).filter(|x| x % 20 != 1);
    let values: Int64Array = (0..rows).map(|_| value()).collect();
    let setup = Setup { batch_size: *[100, 8192].choose(rng).unwrap(), ..Setup::random(rng) };
    let ctx = setup.context();
    setup.register(&ctx, "t", &with_ids(&[("x", &cast(&values, data_type).unwrap())]));
    ctx
}

#[tokio::test]
async fn merged_parts_are_the_whole() {
    let types = [
        DataType::Int64,
        DataType::Float32,
        DataType::Decimal128(30, 2),
        DataType::Decimal256(60, 2),
        DataType::Duration(TimeUnit::Microsecond),
    ];
    for (seed, data_type) in (0..15).zip(types.iter().cycle()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let ctx = spread_values(rng, [30, 5000, 15_000][seed as usize % 3], data_type);
        let sql = format!(
            "SELECT merged = whole, sketch_quantile(merged, [0, 0.3, 0.99], one) = direct FROM \
             (SELECT quantile_sketch_merge(s) AS merged FROM (SELECT quantile_sketch(x) AS s FROM t GROUP BY id % {})), \
             (SELECT quantile_sketch(x) AS whole, streaming_quantile(x, [0, 0.3, 0.99]) AS direct, min(x) AS one FROM t)",
            [2, 3, 500].choose(rng).unwrap()
        );
        assert_eq!(sorted_rows(&ctx, &sql).await, ["true | true"], "seed {seed}: {data_type}");
    }
}

#[tokio::test]
async fn kll_is_close_in_rank() {
    for (seed, data_type) in
        (0..4).zip([DataType::Int64, DataType::Decimal128(30, 2)].iter().cycle())
    {
        let ctx = spread_values(&mut StdRng::seed_from_u64(seed), 15_000, data_type);
        // KLL is random, so this allows five times its usual error.
        let sql = "SELECT abs(avg((x < direct)::INT) - 0.8) < 0.065, abs(avg((x < merged)::INT) - 0.8) < 0.065 FROM t, \
            (SELECT kll_quantile(x, 0.8) AS direct FROM t), \
            (SELECT kll_sketch_quantile(kll_sketch_merge(s), 0.8) AS merged FROM (SELECT kll_sketch(x) AS s FROM t GROUP BY id % 7))";
        assert_eq!(sorted_rows(&ctx, sql).await, ["true | true"], "seed {seed}");
    }
}

#[tokio::test]
async fn counts_grow_past_32_bits_up_to_a_limit() {
    for (make, read) in
        [("quantile_sketch", "sketch_quantile"), ("kll_sketch", "kll_sketch_quantile")]
    {
        let ctx = Setup::default().context();
        query(&ctx, &format!("CREATE TABLE s0 AS SELECT {make}(value % 2) AS s FROM range(8192)"))
            .await;
        let grow = |step: usize| {
            format!(
                "CREATE TABLE s{} AS SELECT {make}_merge(s) AS s FROM s{step}, range(256)",
                step + 1
            )
        };
        for step in 0..5 {
            query(&ctx, &grow(step)).await;
        }
        let quartiles = format!("SELECT {read}(s, [0.25, 0.75]) FROM s5");
        assert_eq!(sorted_rows(&ctx, &quartiles).await, ["[0.0, 1.0]"]);
        let error = ctx.sql(&grow(5)).await.unwrap_err().to_string();
        assert!(error.contains("must stand for at most 72057594037927936 values"), "{error}");
    }
}

fn damaged(rng: &mut StdRng, sound: &[u8]) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..rng.random_range(1..4) {
        // Headers steer the rest, so they get half of the damage.
        let reach = if rng.random() { bytes.len() } else { bytes.len().min(48) };
        let at = rng.random_range(0..reach);
        match rng.random_range(0..5) {
            0 => bytes.truncate(at + 1),
            1 => bytes[at] ^= 1 << rng.random_range(0..8),
            2 => bytes[at] = rng.random(),
            3 => bytes.iter_mut().skip(at).take(8).for_each({
                let fill = *[0, 0x7f, 0x80, 0xff].choose(rng).unwrap();
                move |byte| *byte = fill
            }),
            _ => bytes.extend_from_within(at..bytes.len().min(at + 16)),
        }
    }
    bytes
}

/// Calls `function(sketch, p)` with no planning, which would take longer than the decoder.
fn quantile(
    ctx: &SessionContext,
    function: &str,
    sketch: &[u8],
    p: f64,
) -> datafusion::error::Result<ColumnarValue> {
    let args = [ScalarValue::Binary(Some(sketch.into())), p.into()];
    ctx.state_ref().read().scalar_functions()[function].invoke_with_args(ScalarFunctionArgs {
        arg_fields: args.iter().map(|arg| Field::new("", arg.data_type(), true).into()).collect(),
        args: args.map(ColumnarValue::Scalar).into(),
        number_rows: 1,
        return_field: Field::new("", DataType::Float64, true).into(),
        config_options: Arc::default(),
    })
}

/// `CASES=1000000` fuzzes for longer.
#[tokio::test]
async fn damaged_bytes_never_panic() {
    let cases = std::env::var("CASES").map_or(1500, |cases| cases.parse().unwrap());
    let (ctx, rng) = (Setup::default().context(), &mut StdRng::seed_from_u64(0));
    for (make, x, rows) in [
        ("quantile_sketch", "value * 1.5", 5),
        ("quantile_sketch", "(value % 5 - 2) * 1000", 5000),
        ("quantile_sketch", "1.0 / (value % 5 - 2)", 5000),
        ("quantile_sketch", "(value % 3)::DECIMAL(50, 2)", 5000),
        ("kll_sketch", "value, 8", 1),
        ("kll_sketch", "value, 8", 100),
    ] {
        let is_ours = make == "quantile_sketch";
        let read = if is_ours { "sketch_quantile" } else { "kll_sketch_quantile" };
        let made = query(&ctx, &format!("SELECT {make}({x}) FROM range({rows})")).await;
        let sound = made[0].column(0).as_binary::<i64>().value(0);
        let mut accepted = Vec::new();
        for _ in 0..cases {
            let mut bytes = damaged(rng, sound);
            if is_ours && bytes != sound {
                assert!(quantile(&ctx, read, &bytes, 0.5).is_err(), "{bytes:x?}");
                // A true checksum lets the damage reach the decoder.
                bytes.truncate(bytes.len().saturating_sub(8));
                bytes.extend(xxh3_64(&bytes).to_le_bytes());
            }
            match quantile(&ctx, read, &bytes, rng.random()) {
                Ok(_) => accepted.push(bytes),
                Err(error) => assert!(error.to_string().contains(read), "{error}"),
            }
        }
        assert!((1..cases).contains(&accepted.len()), "{x}");

        // What passes for a sketch must merge with a sound one, or be refused.
        for (index, bytes) in accepted.iter().take(cases / 75).enumerate() {
            let pair: ArrayRef = Arc::new(BinaryArray::from_vec(vec![bytes, sound, bytes]));
            ctx.deregister_table("pair").unwrap();
            Setup::default().register(&ctx, "pair", &with_ids(&[("s", &pair)]));
            let sql = format!("SELECT {read}({make}_merge(s), [0, 0.3, 0.6, 1]) FROM pair");
            if let Err(error) = ctx.sql(&sql).await.unwrap().collect().await {
                assert!(error.to_string().contains("_merge: sketch must"), "{x}, {index}: {error}");
            }
        }
    }
}
