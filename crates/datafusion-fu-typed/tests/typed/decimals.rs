use std::collections::HashSet;

use datafusion::prelude::*;
use datafusion_fu_typed::rust_decimal::Decimal;
use datafusion_fu_typed::{IntoTyped, Pred, ReadTyped, Row, pred, proj};
use serde::Deserialize;

use crate::support::{message, sql, text, write_query};

fn number(text: &str) -> Decimal {
    Decimal::from_str_exact(text).unwrap()
}

async fn read(value: &str, arrow_type: &str) -> datafusion::error::Result<String> {
    let frame = sql(&format!("SELECT arrow_cast({value}, '{arrow_type}')")).await;
    Ok(frame.typed::<Decimal>()?.collect().await?[0].to_string())
}

#[tokio::test]
async fn a_value_is_read_exactly_and_keeps_the_places_that_fit() {
    for (value, arrow_type, wanted) in [
        ("'-1.5'", "Decimal32(5, 2)", "-1.50"),
        ("'0'", "Decimal64(18, 3)", "0.000"),
        ("1200", "Decimal128(5, -2)", "1200"),
        ("'123456789012.5'", "Decimal128(38, 18)", "123456789012.50000000000000000"),
        (
            "'-0.0000000000000000000000000001'",
            "Decimal128(38, 37)",
            "-0.0000000000000000000000000001",
        ),
        (
            "'7.9228162514264337593543950335'",
            "Decimal128(38, 30)",
            "7.9228162514264337593543950335",
        ),
        ("'79228162514264337593543950335'", "Decimal256(76, 40)", "79228162514264337593543950335"),
        ("'18446744073709551615'", "UInt64", "18446744073709551615"),
        ("2.5::DECIMAL(9, 1)", "Dictionary(Int8, Decimal128(9, 1))", "2.5"),
    ] {
        assert_eq!(read(value, arrow_type).await.unwrap(), wanted, "{arrow_type}");
    }
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_an_error_and_is_not_rounded() {
    for (value, arrow_type) in [
        ("79228162514264337593543950336", "Decimal128(38, 0)"),
        ("-123456789012.123456789012345678", "Decimal128(38, 18)"),
        ("0.00000000000000000000000000001", "Decimal256(76, 29)"),
    ] {
        let query = format!("SELECT [arrow_cast('{value}', '{arrow_type}')]");
        let error = message(sql(&query).await.typed::<Vec<Decimal>>().unwrap().collect().await);
        assert!(error.contains(&format!("value[] is {value} in a row, which Decimal")), "{error}");
    }
    assert!(message(read("1.5", "Float64").await).contains("expected Decimal, found Float64"));
    let as_float = sql("SELECT 1::DECIMAL(5, 2)").await.typed::<f64>();
    assert!(message(as_float).contains("read it as a Decimal"));
}

#[derive(Row, Deserialize)]
struct Pair {
    a: Decimal,
    b: Decimal,
}

#[tokio::test]
async fn columns_with_no_common_type_compare_exactly() {
    let tiny = number("0.0000000000000000000000000001");
    let values = [-Decimal::TWO, -tiny, Decimal::ZERO, tiny, Decimal::TWO];
    let wholes = [Decimal::MIN, -Decimal::TWO, Decimal::ZERO, Decimal::TWO, Decimal::MAX];
    let pairs = Vec::from_iter(wholes.iter().flat_map(|&a| values.map(|b| Pair { a, b })));
    let rows = Vec::from_iter(pairs.iter().map(|pair| format!("('{}', '{}')", pair.a, pair.b)));
    for (a, b) in
        [("Decimal128(38, 0)", "Decimal128(38, 37)"), ("Decimal256(76, 0)", "Decimal256(76, 75)")]
    {
        let query = format!(
            "SELECT arrow_cast(column1, '{a}') AS a, arrow_cast(column2, '{b}') AS b FROM (VALUES {})",
            rows.join(", ")
        );
        let frame = sql(&query).await.typed::<Pair>().unwrap();
        let set = HashSet::from([Decimal::MAX, tiny, number("2.000"), number("-2.5")]);
        let preds: [Pred<Pair>; 7] = [
            pred!(|p: &Pair| p.a < p.b),
            pred!(|p: &Pair| p.b == p.a),
            pred!(|p: &Pair| p.a >= -tiny),
            pred!(|p: &Pair| p.b < Decimal::MAX && p.b > Decimal::MIN && p.a != tiny),
            pred!(|p: &Pair| set.contains(&p.a)),
            pred!(|p: &Pair| set.contains(&p.b)),
            pred!(|p: &Pair| set.contains(if p.a > p.b { &p.a } else { &p.b })),
        ];
        for pred in preds {
            let wanted = pairs.iter().filter(|pair| pred.eval(pair)).map(|pair| (pair.a, pair.b));
            let kept = frame.clone().filter(pred.clone()).unwrap();
            let got = kept.select(proj!(|p: &Pair| (p.a, p.b))).unwrap().collect().await;
            assert_eq!(got.unwrap(), Vec::from_iter(wanted), "{a}: {pred:?}");
        }
    }
}

#[tokio::test]
async fn bloom_filters_keep_a_match_at_every_width() {
    let wanted = number("-1.5");
    for digits in [5, 12, 20, 30, 38, 50] {
        let folder = tempfile::tempdir().unwrap();
        let query = format!("SELECT '-1.5'::DECIMAL({digits}, 2) AS a, 1 AS b");
        write_query(&folder.path().join("a.parquet"), &query, 9).await;
        let frame = SessionContext::new().read_typed::<Pair>(text(folder.path())).await.unwrap();
        let list = [wanted, Decimal::ONE, Decimal::TWO, Decimal::TEN];
        for pred in [pred!(|p: &Pair| p.a == wanted), pred!(|p: &Pair| list.contains(&p.a))] {
            let kept = frame.clone().filter(pred).unwrap().collect().await.unwrap();
            assert_eq!(kept.len(), 1, "{digits} digits");
        }
    }
}
