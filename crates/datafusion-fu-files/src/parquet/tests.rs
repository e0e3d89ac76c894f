//! Files with odd metadata give the answers that their rows do.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
    StructArray, TimestampMillisecondArray, UInt32Array,
};
use datafusion::arrow::compute::{SortOptions, concat_batches, sort_to_indices, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::datasource::MemTable;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::data_type::{ByteArray, FixedLenByteArray, Int96, Int96Type};
use datafusion::parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataWriter, SortingColumn,
};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::memory::InMemory;
use rand::prelude::*;

use crate::{FileSchema, scan_for_executors, scan_on_arrival, sql, stand_in};

const FLOATS: [f64; 6] = [f64::NAN, -f64::NAN, -1.5, 0.0, 2.5, f64::INFINITY];
const TEXTS: [&str; 4] = ["", "a", "z", "é"];
/// Each with a constant among its values. They are the leaves of a file, in order.
const COLUMNS: [(&str, &str); 7] = [
    ("i", "1"),
    ("u", "3000000000"),
    ("f", "2.5"),
    ("t", "'z'"),
    ("d", "CAST(-1 AS DECIMAL(30, 0))"),
    ("at", "TIMESTAMP '1970-01-01 00:00:00.0015'"),
    ("s['i']", "1"),
];

fn session(partitions: usize) -> SessionContext {
    let config =
        SessionConfig::new().with_target_partitions(partitions).with_repartition_file_min_size(1);
    let ctx = SessionContext::new_with_config(config);
    FileSchema::register(&ctx, &[]).unwrap();
    ctx
}

async fn answer(ctx: &SessionContext, query: &str) -> Result<String, String> {
    let batches = async { sql(ctx, query).await?.collect().await }
        .await
        .map_err(|error| error.to_string())?;
    let batches: Vec<_> = batches.into_iter().filter(|batch| batch.num_rows() > 0).collect();
    Ok(pretty_format_batches(&batches).unwrap().to_string())
}

/// The rows as they are written, and as they are meant: with NULL under a NULL struct.
fn row_group(random: &mut StdRng) -> [RecordBatch; 2] {
    let rows = random.random_range(1..6);
    let mut pick = |count: usize| -> Vec<Option<usize>> {
        let (first, span, nulls) = (
            random.random_range(0..count),
            random.random_range(1..3),
            random.random_range(0..3) / 2,
        );
        (0..rows)
            .map(|_| {
                (!random.random_bool(nulls as f64 * 0.6))
                    .then(|| (first + random.random_range(0..span)) % count)
            })
            .collect()
    };
    let leaf = Int64Array::from_iter(pick(4).iter().map(|at| at.map(|at| at as i64)));
    let flat: [(&str, ArrayRef); 6] = [
        ("i", Arc::new(Int64Array::from_iter(pick(5).iter().map(|at| at.map(|at| at as i64 - 1))))),
        (
            "u",
            Arc::new(UInt32Array::from_iter(
                pick(5).iter().map(|at| at.map(|at| at as u32 * 1_000_000_000)),
            )),
        ),
        ("f", Arc::new(Float64Array::from_iter(pick(6).iter().map(|at| at.map(|at| FLOATS[at]))))),
        ("t", Arc::new(StringArray::from_iter(pick(4).iter().map(|at| at.map(|at| TEXTS[at]))))),
        (
            "d",
            Arc::new(
                Decimal128Array::from_iter(
                    pick(4).iter().map(|at| at.map(|at| at as i128 * 100 - 1)),
                )
                .with_precision_and_scale(30, 0)
                .unwrap(),
            ),
        ),
        (
            "at",
            Arc::new(TimestampMillisecondArray::from_iter(
                pick(4).iter().map(|at| at.map(|at| at as i64)),
            )),
        ),
    ];
    [false, true].map(|is_nullable| {
        let field = Field::new("i", DataType::Int64, is_nullable);
        let record = StructArray::new(
            vec![field].into(),
            vec![Arc::new(leaf.clone())],
            leaf.nulls().cloned(),
        );
        let columns = flat.iter().cloned().chain([("s", Arc::new(record) as ArrayRef)]);
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
            .unwrap()
    })
}

/// As an old writer would have them: in the old fields, and in the order of signed values.
fn old_bounds(own: &Statistics) -> Statistics {
    let nulls = own.null_count_opt();
    let ordered = |a: Option<&[u8]>, b: Option<&[u8]>| {
        let mut both = [a, b].map(|bytes| bytes.map(|bytes| ByteArray::from(bytes.to_vec())));
        both.sort_by_key(|bytes| {
            bytes
                .as_ref()
                .map(|bytes| bytes.data().iter().map(|byte| *byte as i8).collect::<Vec<_>>())
        });
        both
    };
    let [low, high] = ordered(own.min_bytes_opt(), own.max_bytes_opt());
    match own {
        Statistics::Int32(own) => {
            let (a, b) = (own.min_opt().copied(), own.max_opt().copied());
            Statistics::int32(a.min(b), a.max(b), None, nulls, true)
        }
        Statistics::ByteArray(_) => Statistics::byte_array(low, high, None, nulls, true),
        Statistics::FixedLenByteArray(_) => Statistics::fixed_len_byte_array(
            low.map(FixedLenByteArray::from),
            high.map(FixedLenByteArray::from),
            None,
            nulls,
            true,
        ),
        Statistics::Int64(own) => {
            Statistics::int64(own.min_opt().copied(), own.max_opt().copied(), None, None, true)
        }
        _ => Statistics::double(Some(f64::NAN), Some(0.0), None, nulls, true),
    }
}

/// Writes `groups`, and then a second footer, which is the one that readers find.
fn write(path: &Path, groups: &[RecordBatch], order: Option<SortingColumn>, random: &mut StdRng) {
    let level = *[EnabledStatistics::Chunk, EnabledStatistics::Page].choose(random).unwrap();
    let properties = WriterProperties::builder()
        .set_statistics_enabled(level)
        .set_write_batch_size(2)
        .set_data_page_row_count_limit(2)
        .set_bloom_filter_enabled(random.random())
        .set_bloom_filter_max_ndv(10)
        .set_sorting_columns(order.map(|order| vec![order]));
    let mut writer = ArrowWriter::try_new(
        File::create(path).unwrap(),
        groups[0].schema(),
        Some(properties.build()),
    )
    .unwrap();
    for group in groups {
        writer.write(group).unwrap();
        writer.flush().unwrap();
    }
    let footer = writer.close().unwrap();
    let mut groups = footer.row_groups().to_vec();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        let changed = chunk.clone().into_builder();
        let changed = match (random.random_range(0..6), chunk.statistics()) {
            (0, _) => changed.clear_statistics(),
            (1, Some(own)) => changed.set_statistics(old_bounds(own)),
            _ => changed,
        };
        *chunk = changed.build().unwrap();
    }
    let file = footer.file_metadata();
    let file = FileMetaData::new(
        1,
        0,
        None,
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        None,
    );
    let end = File::options().append(true).open(path).unwrap();
    ParquetMetaDataWriter::new(end, &ParquetMetaData::new(file, groups)).finish().unwrap();
}

#[tokio::test]
async fn metadata_changes_no_answer() {
    for seed in 0..24 {
        let (mut random, folder) = (StdRng::seed_from_u64(seed), tempfile::tempdir().unwrap());
        let (position, (column, constant)) =
            (seed as usize % COLUMNS.len(), COLUMNS[seed as usize % COLUMNS.len()]);
        let options = SortOptions::new(random.random(), random.random());
        let order = SortingColumn {
            column_idx: position as i32,
            descending: options.descending,
            nulls_first: options.nulls_first,
        };
        let mut meant = Vec::new();
        for file in 0..random.random_range(1..4) {
            let groups = (0..random.random_range(1..4)).map(|_| {
                let [written, same] = row_group(&mut random);
                let key = same.column(position);
                let key = key
                    .as_any()
                    .downcast_ref::<StructArray>()
                    .map_or(key, |record| record.column(0));
                let sorted = take_record_batch(
                    &written,
                    &sort_to_indices(key, Some(options), None).unwrap(),
                );
                meant.push(same);
                sorted.unwrap()
            });
            write(
                &folder.path().join(format!("{file}.parquet")),
                &groups.collect::<Vec<_>>(),
                Some(order.clone()),
                &mut random,
            );
        }
        let ctx = session(random.random_range(1..4));
        let meant = concat_batches(&meant[0].schema(), &meant).unwrap();
        ctx.register_table(
            "plain",
            Arc::new(MemTable::try_new(meant.schema(), vec![vec![meant]]).unwrap()),
        )
        .unwrap();
        let pushes = format!(
            "SET datafusion.execution.parquet.pushdown_filters = {}",
            random.random_bool(0.3)
        );
        ctx.sql(&pushes).await.unwrap();
        let direction = format!(
            "{} NULLS {}",
            if options.descending { "DESC" } else { "ASC" },
            if options.nulls_first { "FIRST" } else { "LAST" }
        );
        let tests = ["=", "<>", "<", ">="].map(|operator| format!("{operator} {constant}"));
        let tests = tests
            .into_iter()
            .chain(["IS NULL".into(), format!("BETWEEN {constant} AND {constant}")]);
        let mut queries: Vec<_> =
            tests.map(|test| format!("SELECT count(*) FROM @ t WHERE {column} {test}")).collect();
        queries.extend([
            format!("SELECT {column} FROM @ t ORDER BY {column} {direction}"),
            format!("SELECT {column} FROM @ t ORDER BY {column} DESC NULLS LAST LIMIT 2"),
            format!("SELECT i FROM @ t ORDER BY i {direction}"),
            format!("SELECT count(*), count({column}) FROM @ t"),
        ]);
        // DataFusion's own `min` and `max` of NaN depend on the order of rows.
        queries.extend(
            (column != "f").then(|| format!("SELECT min({column}), max({column}) FROM @ t")),
        );
        for query in queries {
            let files =
                answer(&ctx, &query.replace('@', &format!("'{}'", folder.path().display()))).await;
            assert_eq!(
                files,
                Ok(answer(&ctx, &query.replace('@', "plain")).await.unwrap()),
                "seed {seed}: {query}"
            );
        }
    }
}

#[tokio::test]
async fn int96_reaches_the_year_9999() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.parquet");
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let mut writer =
        SerializedFileWriter::new(File::create(&path).unwrap(), schema, Default::default())
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // 1,000 ns into the Julian day of 9999-12-31.
    column
        .typed::<Int96Type>()
        .write_batch(&[Int96::from(vec![1000, 0, 5_373_484])], None, None)
        .unwrap();
    column.close().and(group.close()).and(writer.close()).unwrap();
    let table = format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{}'", path.display());
    let ctx = session(1);
    answer(&ctx, &table).await.unwrap();
    assert!(answer(&ctx, "SELECT * FROM t").await.unwrap().contains("9999-12-31T00:00:00.000001"));
}

#[tokio::test]
async fn widening_loses_no_value() {
    for (values, outcome) in [
        (["9007199254740993", "0.5::DOUBLE"], Err("no type holds both")),
        (["1.5::DECIMAL(30, 1)", "0.5::FLOAT"], Err("no type holds both")),
        (["16777217::INT", "0.5::FLOAT"], Ok("16777217.0")),
        (["'1e-1'::DOUBLE::DECIMAL(38, 30)", "9007199254740993"], Ok("9007199254740993.0000")),
        (["MAP {'k': {a: 1, b: 2}}", "MAP {'k': {c: 5, b: 3}}"], Ok("{k: {a: , b: 3, c: 5}}")),
    ] {
        let (ctx, folder) = (session(1), tempfile::tempdir().unwrap());
        let folder = folder.path().display();
        for (file, value) in values.iter().enumerate() {
            answer(&ctx, &format!("COPY (SELECT {value} AS v) TO '{folder}/{file}.parquet'"))
                .await
                .unwrap();
        }
        let found = answer(&ctx, &format!("SELECT v FROM '{folder}'")).await;
        let is_right = match (&found, outcome) {
            (Ok(found), Ok(part)) | (Err(found), Err(part)) => found.contains(part),
            _ => false,
        };
        assert!(is_right, "{values:?}: {found:?}");
    }
}

#[tokio::test]
async fn a_fault_met_while_scanning_names_its_file() {
    let (ctx, folder) = (session(1), tempfile::tempdir().unwrap());
    let path = folder.path().join("a.parquet");
    let query = format!("SELECT sum(value) FROM '{}'", path.display());
    answer(&ctx, &format!("COPY (SELECT * FROM range(99)) TO '{}'", path.display())).await.unwrap();
    let (plan, mut bytes) = (
        sql(&ctx, &query).await.unwrap().create_physical_plan().await.unwrap(),
        std::fs::read(&path).unwrap(),
    );
    bytes[4..40].fill(0xff);
    std::fs::write(folder.path().join("new"), &bytes)
        .and(std::fs::rename(folder.path().join("new"), &path))
        .unwrap();
    let stale =
        datafusion::physical_plan::collect(plan, ctx.task_ctx()).await.unwrap_err().to_string();
    assert!(stale.contains("a.parquet: the file changed while it was being read"), "{stale}");
    assert!(
        answer(&ctx, &query)
            .await
            .unwrap_err()
            .contains("a.parquet: the file is truncated, damaged")
    );
    *bytes.last_mut().unwrap() = b'E';
    std::fs::write(&path, &bytes).unwrap();
    assert!(answer(&ctx, &query).await.unwrap_err().contains("a.parquet: the file is encrypted"));
}

#[tokio::test]
async fn a_scan_in_a_bucket_fails_once_its_object_is_replaced() {
    let ctx = session(1);
    ctx.register_object_store(&"mem://b".parse().unwrap(), Arc::new(InMemory::new()));
    answer(&ctx, "COPY (SELECT * FROM range(1, 5)) TO 'mem://b/a.parquet'").await.unwrap();
    let plan = sql(&ctx, "SELECT * FROM 'mem://b/a.parquet'")
        .await
        .unwrap()
        .create_physical_plan()
        .await
        .unwrap();
    answer(&ctx, "COPY (SELECT * FROM range(2, 6)) TO 'mem://b/a.parquet'").await.unwrap();
    let sent = stand_in(&scan_for_executors(&plan, true).unwrap()).unwrap();
    let sent = scan_on_arrival(&sent).unwrap();
    for plan in [plan, sent] {
        let error =
            datafusion::physical_plan::collect(plan, ctx.task_ctx()).await.unwrap_err().to_string();
        assert!(error.contains("mem://b/a.parquet: the file changed"), "{error}");
    }
}
