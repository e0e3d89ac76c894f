use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StructArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::prelude::*;
use datafusion_fu_typed::{IntoTyped, ReadTyped, Row, pred, proj};
use serde::Deserialize;

use crate::support::{message, sql, text, write_query};

#[derive(Row, Deserialize, Debug, PartialEq)]
struct Play {
    user: User,
    ms: i32,
    rating: Option<f64>,
    tags: Vec<String>,
}

#[derive(Row, Deserialize, Debug, PartialEq)]
struct User {
    user_id: i64,
}

#[tokio::test]
async fn every_mismatch_is_listed_before_a_row_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (folder.path().join("a.parquet"), folder.path().join("b.parquet"));
    write_query(&first, "SELECT {user_id: 'x'} AS user, 1 AS ms, [1] AS tags", 9).await;
    write_query(&second, "SELECT {user_id: 'x'} AS user, 1::INT AS ms, ['a'] AS \"Tags\"", 9).await;
    let error = message(SessionContext::new().read_typed::<Play>(text(folder.path())).await);
    let lines: Vec<_> = error.lines().map(str::trim).collect();
    let (first, second) = (text(&first), text(&second));
    let wanted = [
        "user.user_id: expected i64, found Utf8; change the field's type, or CAST the column in SQL".into(),
        format!("ms: expected i32, found Int64; that could lose values, so widen the field, or CAST the column in SQL (in 1 of 2 files, such as {first})"),
        "rating: expected Option<f64>, found no such column".into(),
        format!("tags[]: expected String, found Int64; change the field's type, or CAST the column in SQL (in 1 of 2 files, such as {first})"),
        format!("tags: expected Vec<String>, found no such column; if it is \"Tags\", use #[serde(rename)] (in 1 of 2 files, such as {second})"),
    ];
    assert!(lines[0].ends_with("does not fit Play:") && lines.len() == 6, "{error}");
    for (line, wanted) in lines[1..].iter().zip(wanted) {
        assert!(line.starts_with(&wanted), "{line}\nis not\n{wanted}");
    }
}

#[tokio::test]
async fn only_lossless_types_bind() {
    async fn read<T: Row>(value: &str, arrow_type: &str) -> Option<T> {
        let frame = sql(&format!("SELECT arrow_cast({value}, '{arrow_type}')")).await;
        Some(frame.typed::<T>().ok()?.collect().await.unwrap().remove(0))
    }
    assert_eq!(read::<i64>("4294967295", "UInt32").await, Some(4294967295));
    assert_eq!(read::<f64>("16777217", "Int32").await, Some(16777217.0));
    assert_eq!(read::<f32>("1.5", "Float16").await, Some(1.5));
    assert_eq!(read::<i32>("1", "UInt32").await, None);
    assert_eq!(read::<u64>("1", "Int8").await, None);
    assert_eq!(read::<f32>("1", "Int32").await, None);
    assert_eq!(read::<f64>("1", "Int64").await, None);
    assert_eq!(read::<f64>("1", "Decimal128(5, 2)").await, None);
    assert_eq!(read::<Option<Vec<i8>>>("NULL", "Null").await, Some(None));
    assert_eq!(read::<Option<Option<i8>>>("1", "Int8").await, None);
    assert_eq!(read::<Vec<u8>>("'ab'", "BinaryView").await, Some(b"ab".to_vec()));
    assert_eq!(read::<Vec<i64>>("[1, 2]", "FixedSizeList(2, Int32)").await, Some(vec![1, 2]));
    assert_eq!(read::<String>("'a'", "Dictionary(Int8, LargeUtf8)").await, Some("a".into()));
    assert_eq!(read("86400000", "Date64").await, NaiveDate::from_ymd_opt(1970, 1, 2));
    let zoned = "Timestamp(s, \"Asia/Tokyo\")";
    assert_eq!(read("60", zoned).await, DateTime::from_timestamp(60, 0));
    assert_eq!(read::<NaiveDateTime>("60", zoned).await, None);
    assert_eq!(read::<DateTime<Utc>>("60", "Timestamp(s)").await, None);
}

#[tokio::test]
async fn a_query_binds_by_name_or_position() {
    let pair = sql("SELECT 1 AS x, 2 AS user_id").await;
    assert_eq!(
        pair.clone().typed::<User>().unwrap().collect().await.unwrap(),
        [User { user_id: 2 }]
    );
    assert_eq!(pair.clone().typed::<(i64, i64)>().unwrap().collect().await.unwrap(), [(1, 2)]);
    assert!(message(pair.typed::<i64>()).contains("but the query has 2: \"x\", \"user_id\""));
    let join = sql("SELECT * FROM (SELECT 1 AS user_id) a, (SELECT 2 AS user_id) b").await;
    assert!(message(join.typed::<User>()).contains("user_id: several columns have this name"));
}

#[tokio::test]
async fn a_value_that_the_type_cannot_hold_is_an_error_naming_the_field() {
    for (user, tags, wanted) in [
        ("{user_id: NULL::INT}", "['a']", "user.user_id is NULL"),
        ("NULL::STRUCT<user_id INT>", "['a']", "user is NULL in a row, which User cannot hold"),
        ("{user_id: 1}", "NULL::TEXT[]", "tags is NULL"),
        ("{user_id: 1}", "['a', NULL]", "tags[] is NULL"),
    ] {
        let query = format!("SELECT {user} AS user, 1::INT AS ms, NULL AS rating, {tags} AS tags");
        let error = message(sql(&query).await.typed::<Play>().unwrap().collect().await);
        assert!(error.contains(wanted), "{error}");
    }
    let far = sql("SELECT arrow_cast(2147483647::INT, 'Date32')").await.typed::<NaiveDate>();
    assert!(message(far.unwrap().collect().await).contains("2147483647 days from 1970"));
}

#[tokio::test]
async fn what_lies_under_a_null_struct_never_becomes_a_value() {
    #[derive(Row, Deserialize)]
    struct Wrapper {
        user: User,
    }
    let fields = vec![Field::new("user_id", DataType::Int64, false)].into();
    let ids = Arc::new(Int64Array::from(vec![1, 666]));
    let users: ArrayRef =
        Arc::new(StructArray::new(fields, vec![ids], Some(vec![true, false].into())));
    let batch = RecordBatch::try_from_iter([("user", users)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    crate::support::write(&folder.path().join("a.parquet"), &batch, 9);
    let ctx = SessionContext::new();
    let in_memory = ctx.read_batch(batch).unwrap().typed::<Wrapper>().unwrap();
    for frame in [in_memory, ctx.read_typed(text(folder.path())).await.unwrap()] {
        let ids = frame.select(proj!(|w: &Wrapper| w.user.user_id)).unwrap().collect().await;
        assert!(message(ids).contains("is NULL in a row"));
    }
}

#[tokio::test]
async fn folders_give_columns_and_markers_are_skipped() {
    #[derive(Row, Deserialize)]
    struct Sale {
        day: NaiveDate,
        city: Option<String>,
        n: i64,
    }
    let folder = tempfile::tempdir().unwrap();
    let (root, ctx) = (folder.path(), SessionContext::new());
    assert!(
        message(ctx.read_typed::<Sale>(text(root)).await).contains("the folder has no data files")
    );
    write_query(&root.join("day=2024-01-31/city=S%C3%A3o Paulo/000_0"), "SELECT 1 AS n", 9).await;
    write_query(
        &root.join("day=2024-02-01/city=__HIVE_DEFAULT_PARTITION__/a.parquet"),
        "SELECT 2 AS n",
        9,
    )
    .await;
    std::fs::write(root.join("_SUCCESS"), "").unwrap();

    let sales = ctx.read_typed::<Sale>(text(root)).await.unwrap();
    let january =
        sales.clone().filter(pred!(|s: &Sale| s.day < "2024-02-01".parse().unwrap())).unwrap();
    let cities = january.select(proj!(|s: &Sale| (s.city, s.n))).unwrap().collect().await.unwrap();
    assert_eq!(cities, [(Some("São Paulo".to_owned()), 1)]);
    assert_eq!(sales.filter(pred!(|s: &Sale| s.city.is_none())).unwrap().count().await.unwrap(), 1);
    let glob = format!("{}/**/*.parquet", text(root));
    assert_eq!(ctx.read_typed::<Sale>(glob).await.unwrap().count().await.unwrap(), 1);

    write_query(&root.join("day=soon/city=x/a.parquet"), "SELECT 3 AS n", 9).await;
    let error = message(ctx.read_typed::<Sale>(text(root)).await);
    assert!(error.contains("day: expected NaiveDate, found the folder day=soon"), "{error}");
    std::fs::write(root.join("export.csv"), "n\n1\n2\n3\n4\n").unwrap();
    assert!(
        message(ctx.read_typed::<Sale>(text(root)).await).contains("export.csv is not named so")
    );
}
