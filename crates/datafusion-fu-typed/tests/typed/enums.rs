use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use datafusion::parquet::data_type::{ByteArray, ByteArrayType};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;
use datafusion::prelude::*;
use datafusion_fu_typed::{IntoTyped, ReadTyped, Row, pred, proj};
use serde::Deserialize;

use crate::support::{message, sql, text, write_query};

#[derive(Row, Deserialize, Debug, Clone, Copy, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Plan {
    None,
    FreeTrial,
    #[serde(rename = "pro")]
    Paid,
}

#[derive(Row, Deserialize, Debug, PartialEq)]
struct Account {
    plan: Plan,
}

#[tokio::test]
async fn names_are_read_and_tested_in_every_encoding() {
    for arrow_type in [
        "Utf8",
        "LargeUtf8",
        "Utf8View",
        "Binary",
        "BinaryView",
        "Dictionary(Int8, Utf8)",
        "Dictionary(Int8, Binary)",
    ] {
        let query = format!(
            "SELECT arrow_cast(column1, '{arrow_type}') FROM (VALUES ('pro'), (NULL), ('NONE'), ('FREE_TRIAL'))"
        );
        let plans = sql(&query).await.typed::<Option<Plan>>().unwrap();
        let wanted = [Some(Plan::Paid), None, Some(Plan::None), Some(Plan::FreeTrial)];
        assert_eq!(plans.clone().collect().await.unwrap(), wanted, "{arrow_type}");
        let others = plans.filter(pred!(|p: &Option<Plan>| *p != Some(Plan::None))).unwrap();
        let filled = others.select(proj!(|p: &Option<Plan>| p.unwrap_or(Plan::None))).unwrap();
        let wanted = [Plan::Paid, Plan::None, Plan::FreeTrial];
        assert_eq!(filled.collect().await.unwrap(), wanted, "{arrow_type}");
    }
}

#[tokio::test]
async fn a_name_that_is_no_variant_is_an_error() {
    let accounts = sql("SELECT 'Paid' AS plan").await.typed::<Account>().unwrap();
    let error = message(accounts.collect().await);
    let wanted =
        r#"plan is "Paid" in a row, but the variants of Plan are ["NONE", "FREE_TRIAL", "pro"]"#;
    assert!(error.contains(wanted), "{error}");
    let numbers = sql("SELECT 1 AS plan").await.typed::<Account>();
    assert!(message(numbers).contains("plan: expected Plan, found Int64"));
}

fn write_enum(path: &Path, names: &[&str]) {
    let schema = parse_message_type("message m { required binary plan (ENUM); }").unwrap();
    let file = File::create(path).unwrap();
    let mut file = SerializedFileWriter::new(file, Arc::new(schema), Arc::default()).unwrap();
    for name in names {
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&[ByteArray::from(*name)], None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    file.close().unwrap();
}

#[tokio::test]
async fn parquet_enums_text_and_folders_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let (files, folders) = (folder.path().join("files"), folder.path().join("folders"));
    write_query(&files.join("text.parquet"), "SELECT 'pro' AS plan", 9).await;
    write_enum(&files.join("enum.parquet"), &["NONE", "pro", "FREE_TRIAL"]);
    write_query(&folders.join("plan=pro/a.parquet"), "SELECT * FROM range(3)", 9).await;
    write_query(&folders.join("plan=NONE/a.parquet"), "SELECT * FROM range(1)", 9).await;
    for (path, paid) in [(files.join("enum.parquet"), 1), (files, 2), (folders, 3)] {
        let accounts = SessionContext::new().read_typed::<Account>(text(&path)).await.unwrap();
        let kept = pred!(|a: &Account| a.plan != Plan::None && !matches!(a.plan, Plan::FreeTrial));
        let plans = accounts.filter(kept).unwrap().select(proj!(|a: &Account| a.plan)).unwrap();
        assert_eq!(plans.collect().await.unwrap(), vec![Plan::Paid; paid], "{path:?}");
    }
}
