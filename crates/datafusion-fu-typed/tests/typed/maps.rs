use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Builder, MapBuilder, RecordBatch, StringBuilder};
use datafusion::prelude::*;
use datafusion_fu_typed::rust_decimal::Decimal;
use datafusion_fu_typed::{IntoTyped, ReadTyped, Row, pred, proj};
use serde::Deserialize;

use crate::records::Kind;
use crate::support::{message, sql, text, write_query};

#[derive(Row, Deserialize, Debug, PartialEq)]
struct Shop {
    stock: Option<HashMap<String, i64>>,
}

/// Each row has its entries, and whether it is valid. Entries may lie under a NULL.
fn stock(rows: &[(&[(&str, i64)], bool)]) -> DataFrame {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for (entries, is_valid) in rows {
        for (key, value) in *entries {
            maps.keys().append_value(key);
            maps.values().append_value(*value);
        }
        maps.append(*is_valid).unwrap();
    }
    let maps: ArrayRef = Arc::new(maps.finish());
    SessionContext::new()
        .read_batch(RecordBatch::try_from_iter([("stock", maps)]).unwrap())
        .unwrap()
}

#[tokio::test]
async fn a_repeated_key_is_an_error_in_a_row_and_in_a_test() {
    let repeated = [("a", 1), ("b", 2), ("a", 3)];
    let shops = stock(&[(&repeated, true)]).typed::<Shop>().unwrap();
    let wanted = "stock has the key \"a\" twice in a row";
    assert!(message(shops.clone().collect().await).contains(wanted));
    for pred in [
        pred!(|s: &Shop| s.stock.as_ref().is_some_and(|m| m.len() == 3)),
        pred!(|s: &Shop| s.stock.as_ref().is_some_and(|m| m.get("a") == Some(&1))),
        pred!(|s: &Shop| s.stock.as_ref().is_some_and(|m| m.values().any(|n| *n == 1))),
    ] {
        let error = message(shops.clone().filter(pred).unwrap().count().await);
        assert!(error.contains(wanted), "{error}");
    }

    let lists = shops.into_frame().select_exprs(&["map_keys(stock)", "map_values(stock)"]).unwrap();
    let lists = lists.typed::<(Vec<String>, Vec<i64>)>().unwrap().collect().await.unwrap();
    assert_eq!(lists, [(["a", "b", "a"].map(String::from).to_vec(), vec![1, 2, 3])]);

    let aliases = stock(&[(&[("live", 1), ("concert", 2)], true)]).typed::<HashMap<Kind, i64>>();
    assert!(message(aliases.unwrap().collect().await).contains("the key \"live\" twice"));
}

#[tokio::test]
async fn what_lies_under_a_null_map_is_ignored() {
    let frame = stock(&[(&[("a", 1), ("a", 2)], false), (&[("a", 3)], true), (&[], true)]);
    let shops = frame.typed::<Shop>().unwrap();
    let wanted = [None, Some(HashMap::from([("a".into(), 3)])), Some(HashMap::new())];
    assert_eq!(shops.clone().collect().await.unwrap(), wanted.map(|stock| Shop { stock }));
    let counts = shops.select(proj!(|s: &Shop| s.stock.as_ref().and_then(|m| m.get("a").copied())));
    assert_eq!(counts.unwrap().collect().await.unwrap(), [None, Some(3), None]);
}

#[tokio::test]
async fn a_column_of_no_type_is_a_missing_or_an_empty_map() {
    for (value, is_some) in [("NULL", false), ("MAP {}", true)] {
        let shops = sql(&format!("SELECT {value} AS stock")).await.typed::<Shop>().unwrap();
        let lacks = pred!(|s: &Shop| s
            .stock
            .as_ref()
            .is_none_or(|m| m.is_empty() && !m.contains_key("a") && m.get("a") != Some(&1)));
        let shops = shops.filter(lacks).unwrap().collect().await.unwrap();
        assert_eq!(shops, [Shop { stock: is_some.then(HashMap::new) }]);
    }
}

#[tokio::test]
async fn keys_are_looked_up_by_rusts_equality() {
    type Tiers = BTreeMap<Decimal, Vec<i64>>;
    let query = "SELECT map([1.5::DECIMAL(3, 1), 2::DECIMAL(3, 1)], [[1], [2, 3]])";
    let tiers = sql(query).await.typed::<Tiers>().unwrap();
    let (equal, near) = (Decimal::new(2000, 3), Decimal::new(151, 2));
    let found = tiers.select(proj!(|t: &Tiers| (t.get(&equal).cloned(), t.get(&near).cloned())));
    assert_eq!(found.unwrap().collect().await.unwrap(), [(Some(vec![2, 3]), None)]);
}

#[derive(Row, Deserialize, Debug, PartialEq)]
struct Size {
    width: i64,
    height: Option<i64>,
}

#[derive(Row, Deserialize, Debug, PartialEq)]
struct Page {
    sizes: BTreeMap<String, Size>,
}

#[tokio::test]
async fn misfits_of_keys_and_values_are_named() {
    let error = message(sql("SELECT MAP {1: 'x'} AS stock").await.typed::<Shop>());
    assert!(error.contains("stock[key]: expected String, found Int64"), "{error}");
    assert!(error.contains("stock[value]: expected i64, found Utf8"), "{error}");
    let error = message(sql("SELECT [1] AS stock").await.typed::<Shop>());
    assert!(error.contains("stock: expected HashMap<String, i64>, found List"), "{error}");
    let shops = sql("SELECT MAP {'a': NULL::INT} AS stock").await.typed::<Shop>().unwrap();
    assert!(message(shops.collect().await).contains("stock[value] is NULL"));
}

#[tokio::test]
async fn structs_in_a_map_are_matched_by_name_in_every_file() {
    let (folder, ctx) = (tempfile::tempdir().unwrap(), SessionContext::new());
    let write = async |name: &str, size: &str| {
        let query = format!("SELECT MAP {{'a': {size}}} AS sizes");
        write_query(&folder.path().join(name), &query, 9).await;
    };
    write("a.parquet", "{width: 1, height: 2, unread: 3}").await;
    write("b.parquet", "{unread: 6, height: 5, width: 4::INT}").await;
    let pages = ctx.read_typed::<Page>(text(folder.path())).await.unwrap();
    let wide = pages.filter(pred!(|p: &Page| p.sizes.get("a").is_some_and(|s| s.width > 3)));
    let sizes = BTreeMap::from([("a".into(), Size { width: 4, height: Some(5) })]);
    assert_eq!(wide.unwrap().collect().await.unwrap(), [Page { sizes }]);

    write("c.parquet", "{width: 7, depth: 8, unread: 9}").await;
    let error = message(ctx.read_typed::<Page>(text(folder.path())).await);
    assert!(error.contains("sizes[value].height: expected Option<i64>, found no such"), "{error}");
}
