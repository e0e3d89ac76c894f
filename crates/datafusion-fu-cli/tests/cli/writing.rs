//! `COPY` and `INSERT`: targets, modes, and what comes back.

use std::path::PathBuf;

use datafusion::parquet::basic::LogicalType;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;

use crate::support::{Folder, read};

const FAILING: &str = "SELECT value % 3 AS p, 1 / (value - 90000) AS v FROM range(100000)";

fn copy(rows: &str, rest: &str) -> String {
    format!("COPY (SELECT * FROM (VALUES {rows}) t(id, k)) TO {rest}")
}

#[test]
fn a_failed_write_changes_nothing() {
    let folder = Folder::new();
    for target in [
        "'a.parquet'",
        "'a.csv'",
        "'a.json.gz'",
        "'d/' PARTITIONED BY (p) OPTIONS (mode 'overwrite')",
    ] {
        let (path, before) = (target.split(' ').next().unwrap(), folder.files());
        folder.sql(&format!("COPY ({FAILING}) TO {target}")).fails("division by zero");
        assert_eq!(folder.files(), before);
        folder.sql(&format!("COPY (SELECT 7 AS v, 1 AS p) TO {target}")).prints("");
        let before = folder.files();
        folder
            .sql(&format!("COPY (SELECT p, 1 / (v - 7) AS v FROM {path}) TO {target}"))
            .fails(" by zero");
        assert_eq!(folder.files(), before);
        let again =
            format!("COPY (SELECT p, v + 1 AS v FROM {path}) TO {target}; SELECT v FROM {path}");
        folder.sql(&again).prints("v\n8\n");
    }
}

#[test]
fn a_folder_with_data_needs_a_mode() {
    let folder = Folder::new();
    folder.file("d/notes.txt.md", "kept").file("d/k=a/_SUCCESS", "");
    let write = |rows, mode: &str| {
        let options =
            if mode.is_empty() { String::new() } else { format!("OPTIONS (mode '{mode}')") };
        let copy = copy(rows, &format!("'d/' PARTITIONED BY (k) {options}"));
        folder
            .sql(&format!("{copy}; SELECT string_agg(id || k, ' ' ORDER BY id) AS rows FROM 'd/'"))
    };
    write("(1, 'a'), (2, 'b')", "").prints("rows\n1a 2b\n");
    write("(3, 'c')", "").fails("(mode 'overwrite_partitions')");
    write("(3, 'b')", "append").prints("rows\n1a 2b 3b\n");
    write("(4, 'b'), (5, 'c')", "overwrite_partitions").prints("rows\n1a 4b 5c\n");
    folder.file("d/load.py", "kept");
    write("(6, 'c')", "OVERWRITE").warns("skipped d/load.py", "rows\n6c\n");
    let others: Vec<_> =
        folder.files().into_iter().filter(|name| !name.starts_with("d/k=c/")).collect();
    assert_eq!(others, ["d/", "d/k=a/", "d/k=a/_SUCCESS", "d/load.py", "d/notes.txt.md"]);
    write("(7, 'c')", "replace").fails("mode must be");
}

#[test]
fn partitions_are_replaced_by_value_however_they_are_spelled() {
    let folder = Folder::new();
    folder
        .file("d/k=01/a.csv", "id\n1\n")
        .file("d/k=NULL/a.csv", "id\n2\n")
        .file("d/k=3/a.csv", "id\n3\n");
    let copy = copy(
        "(4, 1), (5, NULL)",
        "'d/' STORED AS CSV PARTITIONED BY (k) OPTIONS (mode 'overwrite_partitions')",
    );
    folder.sql(&format!("{copy}; SELECT * FROM 'd/' ORDER BY id")).prints("id,k\n3,3\n4,1\n5,\n");
}

#[test]
fn what_could_not_be_read_together_is_refused() {
    let folder = Folder::new();
    folder.sql(&copy("(1, 'a')", "'d/' PARTITIONED BY (k)")).prints("");
    folder.file("delta/_delta_log/0.json", "{}").file("ice/metadata/v1.metadata.json", "{}");
    let before = folder.files();
    for (rows, target, message) in [
        (
            "(1, 'a')",
            "'d/' STORED AS CSV PARTITIONED BY (k) OPTIONS (mode 'append')",
            "it holds Parquet files",
        ),
        ("(1, 'a')", "'d/' OPTIONS (mode 'append')", "it is partitioned by (k)"),
        ("('x', 'a')", "'d/' PARTITIONED BY (k) OPTIONS (mode 'append')", "column \"id\" is Utf8"),
        ("(1, 'a')", "'delta/' OPTIONS (mode 'overwrite')", "is a Delta table"),
        ("(1, 'a')", "'delta/day=1/'", "is a Delta table"),
        ("(1, 'a')", "'ice/data/' OPTIONS (mode 'append')", "is an Iceberg table"),
        ("(1, 'a')", "'x.parquet' STORED AS CSV", "is read as Parquet"),
        ("(1, 'a')", "'x.parquet.gz'", "the name promises GZIP"),
        ("(1, 'a')", "'x.txt'", "does not tell the format"),
        ("(1, 'a')", "'x.csv' OPTIONS (mode 'append')", "not appended to"),
        ("(1, 'a')", "'x.csv' OPTIONS (colour 'red')", "the option colour"),
        ("(1, 'a')", "'x/' PARTITIONED BY (id, k)", "a file needs a column"),
        ("(1, 'a')", "'x/' PARTITIONED BY (nope)", "the columns are \"id\", \"k\""),
        ("(1, [1])", "'x/' PARTITIONED BY (k)", "CAST it to text"),
        ("(1, repeat('x', 300))", "'x/y/' PARTITIONED BY (k)", "may have 255 bytes"),
        ("(1, INTERVAL '1 day')", "'x.parquet'", "Parquet cannot hold Interval"),
    ] {
        folder.sql(&copy(rows, target)).fails(message);
        assert_eq!(folder.files(), before, "{target}");
    }
}

#[test]
fn partition_values_come_back() {
    let texts = "NULL|''|'NULL'|'__HIVE_DEFAULT_PARTITION__'|'a/b=c %41'|'São ..'|'#1'";
    for format in ["PARQUET", "CSV", "JSON"] {
        for values in [
            texts,
            "'1.10'|'1.1'|'1'",
            "''|'1'|NULL",
            "'NA'|'2'",
            "'True'|'false'",
            "4|NULL|0",
            "DATE '2024-02-29'|NULL",
            "1.5|-0.0|'NaN'::DOUBLE",
        ] {
            let rows: Vec<_> =
                values.split('|').zip(1..).map(|(k, id)| format!("({id}, {k})")).collect();
            let table = format!(
                "CREATE TABLE t AS SELECT * FROM (VALUES {}) t(id, \"The K\")",
                rows.join(", ")
            );
            let folder = Folder::new();
            let expected = folder.sql(&format!("{table}; SELECT * FROM t")).out;
            let copy = format!("COPY t TO 'd/' STORED AS {format} PARTITIONED BY (\"The K\")");
            folder
                .sql(&format!("{table}; {copy}; SELECT * FROM 'd/' ORDER BY id"))
                .prints(&expected);
        }
    }
}

#[test]
fn parquet_keeps_the_types_of_partitions() {
    let columns =
        "'7' AS a, 7::INT AS b, 1.10::DECIMAL(4, 2) AS c, TIMESTAMP '2024-01-31 10:00:00.5' AS d";
    let copy = format!("COPY (SELECT 1 AS id, {columns}) TO 'd/' PARTITIONED BY (a, B, c, d)");
    let types = "SELECT arrow_typeof(a) || ' ' || arrow_typeof(b) AS types, c, d FROM 'd/'";
    Folder::new()
        .sql(&format!("{copy}; {types}"))
        .prints("types,c,d\nUtf8View Int32,1.10,2024-01-31T10:00:00.500\n");
}

#[test]
fn uuids_are_written_to_parquet_as_uuids() {
    let folder = Folder::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/by-duckdb/uuids.parquet");
    std::fs::copy(source, folder.path("t.parquet")).unwrap();
    let uuids_in = |path: PathBuf| {
        let file = std::fs::File::open(path).unwrap();
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
        let leaves = footer.file_metadata().schema_descr().columns().iter();
        let uuids = leaves.filter(|leaf| leaf.logical_type_ref() == Some(&LogicalType::Uuid));
        uuids.map(|leaf| leaf.path().parts()[0].as_str()).collect::<Vec<_>>().join(" ")
    };
    let digest = "arrow_cast(x'00112233445566778899aabbccddeeff', 'FixedSizeBinary(16)')";
    folder.sql(&format!("COPY (SELECT 1 AS id, {digest} AS h) TO 'digests.parquet'")).prints("");
    for (query, expected) in [
        ("SELECT * FROM dedup('t.parquet', key => u, latest => id)", "u s l m"),
        ("SELECT * FROM sample_exact('out.parquet', n => 3)", "u s l m"),
        ("SELECT max(u) AS a, min(s.u) AS b, max(u)::BYTEA AS c FROM 't.parquet'", "a b"),
        ("SELECT NULL AS k UNION ALL SELECT u FROM 't.parquet'", "k"),
        ("SELECT u FROM 't.parquet' UNION ALL SELECT x'01'", ""),
        ("SELECT h FROM 'digests.parquet'", ""),
        ("SELECT u, h, h AS other FROM 't.parquet' JOIN 'digests.parquet' USING (id)", "u"),
        (
            "WITH RECURSIVE r AS (SELECT u AS k, id FROM 't.parquet' \
             UNION ALL SELECT k, id + 9 FROM r WHERE id = 1) SELECT k FROM r",
            "k",
        ),
    ] {
        folder.sql(&format!("COPY ({query}) TO 'out.parquet'")).prints("");
        assert_eq!(uuids_in(folder.path("out.parquet")), expected, "{query}");
    }
    // The first is the MD5 of `1`, which DuckDB was given as a UUID.
    folder
        .sql(
            "COPY (SELECT id, u FROM 't.parquet' WHERE id = 1) TO 'd/'; \
             INSERT INTO 'd/' SELECT 2, h FROM 'digests.parquet'; SELECT u FROM 'd/' ORDER BY id",
        )
        .prints("u\nc4ca4238a0b923820dcc509a6f75849b\n00112233445566778899aabbccddeeff\n");
    let files = std::fs::read_dir(folder.path("d")).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|ending| ending == "parquet"));
    assert_eq!(files.map(uuids_in).collect::<Vec<_>>(), ["u", "u"]);
}

/// The fixture was written by the first release that recorded them.
#[test]
fn recorded_partition_types_still_open() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/partition-types/");
    let sql = format!("SELECT id, code, arrow_typeof(n) AS n FROM '{fixture}'");
    Folder::new().sql(&sql).prints("id,code,n\n1,1.10,Int16\n");
}

#[test]
fn many_partitions_fit_a_small_limit_and_keep_their_rows_in_order() {
    let folder = Folder::new();
    // Some partitions are large, some small, and the large ones change on the way.
    let key = "CASE WHEN value % 2 = 0 THEN value / 40000 ELSE nullif(value % 301, 7) END";
    let rows = format!(
        "SELECT value AS id, arrow_cast('row number ' || value, 'Utf8View') AS s, {key} AS k FROM range(200000) ORDER BY value"
    );
    let check = "SELECT count(*) AS n, sum(id) AS ids, count(*) FILTER (WHERE s <> 'row number ' || id OR (k IS DISTINCT FROM KEY) OR id < before) AS wrong \
        FROM (SELECT *, lag(id) OVER () * (k = lag(k) OVER ())::INT AS before FROM 'd/')";
    let copy = format!("COPY ({rows}) TO 'd/' PARTITIONED BY (k)");
    folder.run(&["--memory-limit", "8m", "--threads", "2", "-c", &copy]).prints("");
    let check = check.replace("KEY", &key.replace("value", "id"));
    folder
        .run(&["--threads", "1", "--format", "csv", "-c", &check])
        .prints("n,ids,wrong\n200000,19999900000,0\n");
}

#[test]
fn null_and_empty_text_come_back() {
    for name in ["a.csv", "a.tsv", "a.csv.zst", "a.jsonl"] {
        for (columns, expected) in
            [("id, k", "1,\"\"\n2,\n3,a;b\n4,\n5,NA\n"), ("k", "\"\"\n\na;b\n\nNA\n")]
        {
            let rows = "(VALUES (1, ''), (2, NULL), (3, 'a;b'), (4, NULL), (5, 'NA')) t(id, k)";
            let sql =
                format!("COPY (SELECT {columns} FROM {rows}) TO '{name}'; SELECT * FROM '{name}'");
            Folder::new().sql(&sql).prints(&format!("{}\n{expected}", columns.replace(' ', "")));
        }
    }
    for values in ["(1), (NULL)", "(NULL::INT), (NULL)", "(NULL), ('x')", "('x'), (NULL)"] {
        let sql = format!(
            "COPY (VALUES {values}) TO 'a.csv'; SELECT count(*) AS n, count(column1) < 2 AS has_null FROM 'a.csv'"
        );
        assert_eq!(Folder::new().sql(&sql).out, "n,has_null\n2,true\n", "{values}");
    }
}

#[test]
fn two_quotes_are_null_where_they_cannot_be_text() {
    let nulls = "{\"n\":1,\"s\":\"x\"}\n{\"n\":null,\"s\":null}\n";
    read("a.csv", "\"n\",\"s\"\r\n\"1\",\"x\"\r\n\"\",\"\"\r\n").warns("nothing but", nulls);
    let empty = "{\"n\":1,\"s\":\"a\\\"b\"}\n{\"n\":null,\"s\":\"\"}\n{\"n\":2,\"s\":null}\n";
    read("a.csv", "n,s\r\n1,\"a\"\"b\"\r\n\"\",\"\"\r\n2,").warns("nothing but delimiters", empty);
}

#[test]
fn floats_that_json_lacks_come_back() {
    let rows =
        "SELECT x::DOUBLE AS x, x AS s, [x::DOUBLE] AS l FROM (VALUES ('NaN'), ('-Infinity')) t(x)";
    let sql = format!(
        "COPY ({rows}) TO 'a.json'; SELECT x + 1 AS x, s || '!' AS s, l[1] * 2 AS l FROM 'a.json'"
    );
    Folder::new().sql(&sql).prints("x,s,l\nNaN,NaN!,NaN\n-inf,-Infinity!,-inf\n");
}

#[test]
fn the_name_and_the_options_choose_the_bytes() {
    let folder = Folder::new();
    let bytes = |name: &str, rest: &str| {
        folder.sql(&copy("(1, 'a b'), (2, NULL)", &format!("'{name}' {rest}"))).prints("");
        std::fs::read(folder.path(name)).unwrap()
    };
    assert_eq!(bytes("a.TSV", ""), b"id\tk\n1\ta b\n2\t\n");
    assert_eq!(bytes("a.ndjson", ""), b"{\"id\":1,\"k\":\"a b\"}\n{\"id\":2,\"k\":null}\n");
    assert_eq!(
        bytes("a.txt", "STORED AS CSV OPTIONS (delimiter ' ', has_header false, null_value '-')"),
        b"1 \"a b\"\n2 -\n"
    );
    for (name, magic) in [
        ("a.pq", &b"PAR1"[..]),
        ("a.csv.gz", b"\x1f\x8b"),
        ("a.json.bz2", b"BZh"),
        ("a.csv.xz", b"\xfd7z"),
    ] {
        assert!(bytes(name, "").starts_with(magic), "{name}");
        folder.sql(&format!("SELECT * FROM '{name}'")).prints("id,k\n1,a b\n2,\n");
    }
}

#[test]
fn a_path_means_the_same_everywhere() {
    let folder = Folder::new();
    let home = folder.path("home").display().to_string();
    let folder = folder.with("HOME", &home);
    for (path, file) in [
        ("~/a.csv", "home/a.csv"),
        ("a[1] #2%41?.csv", "a[1] #2%41?.csv"),
        (&format!("file://{home}/b%20c.csv"), "home/b%20c.csv"),
    ] {
        let table = format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{path}'");
        folder
            .sql(&format!(
                "COPY (SELECT 1 AS a) TO '{path}'; {table}; SELECT * FROM '{path}' JOIN t USING (a)"
            ))
            .prints("a\n1\n");
        let run = folder.run(&["diff", path, path, "-o", file]);
        assert!(run.status == 2 && run.err.contains("would change the input"), "{}", run.err);
        assert_eq!(std::fs::read(folder.path(file)).unwrap(), b"a\n1\n");
    }
    let days = format!("file://{home}/[e] 100%25 #1/");
    folder
        .sql(&format!(
            "COPY (SELECT 5 AS x, DATE '2026-01-01' AS day) TO '{days}' PARTITIONED BY (day)"
        ))
        .prints("");
    let sum = format!("SELECT sum(x) AS x FROM '{days}'");
    assert_eq!(
        folder.run(&["incremental", "run", &sum, "--state", "~/state", "--format", "csv"]).out,
        "x\n5\n"
    );
}

#[test]
fn one_file_keeps_its_order_and_a_footer_tells_only_a_true_one() {
    let folder = Folder::new();
    let scrambled =
        "SELECT value * 7919 % 300000 AS id, value AS place FROM range(300000) ORDER BY value";
    let copies = format!(
        "SET datafusion.optimizer.repartition_file_min_size = 1; COPY ({scrambled}) TO 'a.parquet' OPTIONS (max_row_group_size 9000); \
         COPY (SELECT id + 0 AS id, place FROM 'a.parquet' WHERE id >= 0) TO 'b.csv'; \
         COPY (SELECT place FROM 'b.csv' ORDER BY id * 0, place) TO 'c.csv'"
    );
    folder.run(&["--threads", "4", "-c", &copies]).prints("");
    for name in ["b.csv", "c.csv"] {
        let text = std::fs::read_to_string(folder.path(name)).unwrap();
        let places = text
            .lines()
            .skip(1)
            .map(|line| line.rsplit(',').next().unwrap().parse::<i32>().unwrap());
        assert!(places.eq(0..300_000), "{name}");
    }
    let sorted_by = |columns: &str, order: &str| {
        folder
            .sql(&format!("COPY (SELECT {columns} FROM range(9) ORDER BY {order}) TO 's.parquet'"))
            .prints("");
        let footer = ParquetMetaDataReader::new()
            .parse_and_finish(&std::fs::File::open(folder.path("s.parquet")).unwrap());
        let columns = footer.unwrap().row_group(0).sorting_columns().cloned().unwrap_or_default();
        columns.iter().map(|column| (column.column_idx, column.descending)).collect::<Vec<_>>()
    };
    assert_eq!(sorted_by("value AS a, value % 2 AS b", "b DESC, a"), [(1, true), (0, false)]);
    assert_eq!(sorted_by("{x: 1, y: 2} AS s, value AS a, value % 2 AS b", "b"), []);
    assert_eq!(sorted_by("value AS a", "value % 2, a"), []);
}

#[test]
fn insert_appends_to_folders_and_overwrites_them_whole() {
    let folder = Folder::new();
    let table = "CREATE EXTERNAL TABLE t (id INT, k TEXT) STORED AS PARQUET LOCATION 'd/' PARTITIONED BY (k)";
    let run = |sql: &str, name: &str| {
        folder.sql(&format!("{table}; {sql}; SELECT * FROM {name} ORDER BY id"))
    };
    run("INSERT INTO t VALUES (1, 'a@b'), (2, NULL)", "t").prints("id,k\n1,a@b\n2,\n");
    run("INSERT INTO 'd/' VALUES (3, 'c')", "t WHERE k IN ('a@b', 'c')")
        .prints("id,k\n1,a@b\n3,c\n");
    run(&format!("INSERT OVERWRITE t SELECT v, p FROM ({FAILING})"), "t").fails("division by zero");
    run("INSERT OVERWRITE t SELECT id + 10, 'x' FROM t", "'d/'").prints("id,k\n11,x\n12,x\n13,x\n");
    run("INSERT OVERWRITE 'd/' VALUES (4, 'y')", "t").prints("id,k\n4,y\n");
    run("INSERT INTO 'd/*/*.parquet' VALUES (4, 'y')", "t").fails("a glob cannot be written");
    let csv = "CREATE EXTERNAL TABLE c (s TEXT) STORED AS CSV LOCATION 'c/'; INSERT INTO c VALUES";
    folder
        .sql(&format!("{csv} (NULL), (''), ('x'); SELECT count(*) AS n, count(s) AS s FROM c"))
        .prints("n,s\n3,2\n");
}

#[test]
fn unfinished_work_is_never_read() {
    let folder = Folder::new();
    folder
        .sql("COPY (SELECT 1 AS x, DATE '2026-01-01' AS day) TO 'd/' PARTITIONED BY (day)")
        .prints("");
    let staging = "d/.dfu-0123456789abcdef01234567";
    folder.file("d/day=2026-01-01/x.parquet#1", "half").file(&format!("{staging}/0.tmp"), "half");
    folder.sql("SELECT x FROM 'd/'").prints("x\n1\n");
    folder
        .file(&format!("{staging}.commit"), "")
        .file(&format!("{staging}/added"), "[\"day=2026-01-01/new.parquet\"]");
    folder.sql("COPY (SELECT 2 AS x) TO 'new.parquet'").prints("");
    std::fs::rename(folder.path("new.parquet"), folder.path("d/day=2026-01-01/new.parquet"))
        .unwrap();
    let external = "CREATE EXTERNAL TABLE t (x BIGINT) STORED AS PARQUET LOCATION 'd/'; CREATE VIEW v AS SELECT * FROM t; SELECT * FROM v";
    for sql in [
        "SELECT * FROM 'd/'",
        "SELECT * FROM 'd/day=2026-01-01/'",
        "SELECT * FROM 'd/*/*.parquet'",
        external,
    ] {
        folder.sql(sql).fails("has not finished its commit");
    }
    let run = folder.run(&["incremental", "run", "SELECT sum(x) FROM 'd/'", "--state", "state"]);
    assert!(run.err.contains("has not finished its commit"), "{}", run.err);
    let rerun = "COPY (SELECT x + 10 AS x, day FROM 'd/') TO 'd/' PARTITIONED BY (day) OPTIONS (mode 'overwrite')";
    folder.sql(&format!("{rerun}; SELECT x FROM 'd/'")).prints("x\n11\n");
    assert!(!folder.path(staging).exists());
}

#[test]
fn sqllogictest_files_use_the_same_writer() {
    let script = "statement count 1\nCOPY (SELECT 1 AS a) TO 'd/'\n\nstatement error holds data already\nCOPY (SELECT 1 AS a) TO 'd/'\n";
    Folder::new()
        .file("a.slt", script)
        .run(&["test", "a.slt"])
        .prints("ok a.slt\n1 passed, 0 failed\n");
}

#[test]
fn a_write_hides_no_rows_in_files_without_an_extension() {
    for name in ["t/000000_0", "t/p.txt"] {
        let folder = Folder::new();
        folder.file(name, "a,b\n1,x\n");
        folder.sql("INSERT INTO 't/' VALUES (2, 'y')").fails("new files would hide it");
        folder.sql("COPY (SELECT 2 AS a) TO 't/' STORED AS CSV").fails("new files would hide it");
        folder.sql("SELECT * FROM 't/'").prints("a,b\n1,x\n");
    }
}

#[test]
fn an_external_table_replaces_the_files_that_it_reads_and_no_others() {
    let folder = Folder::new();
    folder.file("t/p.txt", "a,b\n1,x\n").file("p/notes.md", "Sales");
    let csv = "CREATE EXTERNAL TABLE e(a INT, b TEXT) STORED AS CSV LOCATION 't/'";
    folder
        .sql(&format!("{csv}; INSERT OVERWRITE e VALUES (2, 'y'); SELECT * FROM e"))
        .prints("a,b\n2,y\n");
    let parquet = "CREATE EXTERNAL TABLE e(a INT) STORED AS PARQUET LOCATION 'p/'";
    folder.sql(&format!("{parquet}; INSERT OVERWRITE e VALUES (2)")).prints("");
    assert!(folder.path("p/notes.md").exists());
}

#[test]
fn a_partition_is_not_replaced_by_one_that_it_rounds_to() {
    for (old, new) in [
        ("1.25", "1.3::DECIMAL(3, 1)"),
        ("TIMESTAMP '2024-01-01 10:00:00'", "DATE '2024-01-01'"),
        ("TIMESTAMP '2024-01-01 10:00:00.5'", "arrow_cast('2024-01-01 10:00:00', 'Timestamp(s)')"),
    ] {
        let copy = |a, k| {
            format!(
                "COPY (SELECT {a} AS a, {k} AS k) TO 't/' STORED AS CSV PARTITIONED BY (k) OPTIONS (mode 'overwrite_partitions');"
            )
        };
        Folder::new()
            .sql(&(copy(1, old) + &copy(2, new) + "SELECT a FROM 't/' ORDER BY a"))
            .prints("a\n1\n2\n");
    }
}

#[test]
fn an_append_is_checked_against_every_file() {
    let folder = Folder::new();
    let append = |columns: &str| {
        folder.sql(&format!(
            "COPY (SELECT {columns}) TO 't/' PARTITIONED BY (k) OPTIONS (mode 'append')"
        ))
    };
    append("1 AS a, '1.10' AS k").prints("");
    append("1 AS a, 2 AS b, 'y' AS k").prints("");
    append("1 AS a, DATE '2026-01-01' AS b, 'z' AS k")
        .fails("column \"b\" is Date32 here but Int64");
    append("1 AS a, 1.1 AS k").fails("column \"k\" is Float64 here");
}

#[test]
fn inserts_from_several_processes_all_arrive() {
    let folder = Folder::new();
    folder.sql("COPY (SELECT 0 AS a) TO 't/'").prints("");
    let inserts = "INSERT INTO 't/' VALUES (1);".repeat(4);
    let running: Vec<_> =
        (0..6).map(|_| folder.command(&["-c", &inserts]).spawn().unwrap()).collect();
    running.into_iter().for_each(|child| crate::support::Run::of(child).prints(""));
    folder.sql("SELECT sum(a) AS n FROM 't/'").prints("n\n24\n");
}
