use crate::support::{Folder, read};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn query(path: &str, sql: &str) -> crate::support::Run {
    Folder::new().run(&["--table", &format!("t={FIXTURES}/{path}"), "--format", "csv", "-c", sql])
}

#[test]
fn files_from_pyarrow_duckdb_and_polars_agree() {
    let sql = "SELECT id, city, day, to_unixtime(seen) AS seen, price::DOUBLE AS price FROM t ORDER BY id";
    let rows = "id,city,day,seen,price\n1,São Paulo,2024-01-31,1706695200,1.5\n\
        2,a/b=c 100%,2024-02-01,,-2.25\n3,,,,\n";
    for writer in ["pyarrow", "duckdb", "polars"] {
        query(&format!("by-{writer}/rows.parquet"), sql).prints(rows);
        query(&format!("by-{writer}/rows.csv"), sql).prints(rows);
        query(
            &format!("by-{writer}/parts"),
            "SELECT id, city, day FROM t ORDER BY id; SELECT id FROM t WHERE day IS NULL",
        )
        .prints("id,city,day\n1,São Paulo,2024-01-31\n2,a/b=c 100%,2024-02-01\n3,,\nid\n3\n");
    }
    let sql = "SELECT count(*) AS n FROM t WHERE tags[2] = 'y' AND point.x = 1";
    query("*/rows.parquet", sql).prints("n\n3\n");
    // Polars writes decimals as JSON strings.
    query("*/rows.json", sql).prints("n\n2\n");
}

#[test]
fn odd_names_and_extensions_are_read() {
    let folder = Folder::new();
    folder.sql("COPY (SELECT 7 AS a) TO 'a.parquet'").prints("");
    let parquet = std::fs::read(folder.path("a.parquet")).unwrap();
    for name in ["A.PARQUET", "a b%20#[1]*.parquet", "x [y]/a.pq", "data.bin", "data", "_a.parquet"]
    {
        read(name, &parquet).prints("{\"a\":7}\n");
    }
    read("a b%41#1.TXT", "a\n7\n").prints("{\"a\":7}\n");
    read("a.log", "{\"a\":7}").prints("{\"a\":7}\n");
    folder.file("x [y]/a.pq", &parquet).sql("SELECT * FROM 'x [y]/*'").prints("a\n7\n");
}

#[test]
fn compressed_text_is_read() {
    let folder = Folder::new();
    for (format, codec, ending) in [
        ("csv", "gzip", "gz"),
        ("json", "zstd", "zst"),
        ("csv", "bzip2", "bz2"),
        ("json", "xz", "xz"),
    ] {
        let name = format!("a.{format}.{ending}");
        let copy = format!(
            "COPY (SELECT 7 AS a) TO '{name}' STORED AS {format} OPTIONS (compression {codec})"
        );
        folder.sql(&format!("{copy}; SELECT * FROM '{name}'")).prints("a\n7\n");
        let bytes = std::fs::read(folder.path(&name)).unwrap();
        read(&name, &bytes[..bytes.len() - 6]).fails(&format!("{name}: the file is truncated"));
    }
}

#[test]
fn a_folder_has_partitions_and_no_strays() {
    let folder = Folder::new();
    folder
        .file("t/day=2024-01-31/hour=09/a.csv", "n\n1\n")
        .file("t/day=2024-02-01/hour=10/a.csv", "n\n2\n");
    for stray in
        ["_SUCCESS", "README.md", "day=2024-01-31/.a.csv.crc", "_temporary/0/a.csv", ".old/a.csv"]
    {
        folder.file(&format!("t/{stray}"), "n\n99\n");
    }
    let rows = "n,day,hour\n1,2024-01-31,09\n2,2024-02-01,10\n";
    for path in ["t", "./t/", "t/*", "./t/**/*.csv", "t/day=*/*/a.csv", "t/**"] {
        folder.sql(&format!("SELECT * FROM '{path}' ORDER BY n")).prints(rows);
    }
    folder.sql("SELECT n FROM 't' WHERE day > DATE '2024-01-31' AND hour = 10").prints("n\n2\n");
    folder.sql("SELECT n FROM 't' WHERE day < '2000-01-01'").prints("n\n");
    folder.sql("CREATE TABLE t AS SELECT 5 AS n; SELECT * FROM t").prints("n\n5\n");
    folder
        .file("t/a.csv.bak", "n\n99\n")
        .sql("SELECT sum(n) AS n FROM 't'")
        .warns("skipped ./t/a.csv.bak", "n\n3\n");
}

#[test]
fn copy_writes_partitions_that_read_back() {
    Folder::new()
        .file("a.csv", "n,city\n1,a b\n2,50%/é\n")
        .sql("COPY 'a.csv' TO 'out' STORED AS PARQUET PARTITIONED BY (city); SELECT * FROM 'out' ORDER BY n")
        .prints("n,city\n1,a b\n2,50%/é\n");
}

#[test]
fn columns_of_several_files_are_matched_by_name() {
    let folder = Folder::new();
    folder.file("1.csv", "a,b\n1,x\n").file("2.csv", "b;a;c\ny;2.5;true\n");
    folder
        .sql("SELECT * FROM '*.csv' ORDER BY a")
        .warns("1.csv: its header lacks \"c\"", "a,b,c\n1.0,x,\n2.5,y,true\n");

    let old =
        "SELECT 1::INT AS a, arrow_cast(2000, 'Timestamp(Millisecond, None)') AS t, {x: 1} AS s";
    let new = "SELECT {y: 3, x: 2} AS s, arrow_cast(1000000, 'Timestamp(Microsecond, None)') AS t, 5000000000 AS a, 'z' AS c";
    folder.sql(&format!("COPY ({old}) TO '1.parquet'; COPY ({new}) TO '2.parquet'")).prints("");
    folder
        .sql("SELECT a, s.x AS x, s.y AS y, c FROM '*.parquet' ORDER BY a")
        .prints("a,x,y,c\n1,1,,\n5000000000,2,3,z\n");
    folder
        .sql("SELECT max(t) AS t, count(c) AS c FROM '*.parquet'")
        .prints("t,c\n1970-01-01T00:00:02,1\n");
    folder
        .sql("COPY (SELECT 'one' AS a) TO '3.parquet'; SELECT * FROM '*.parquet'")
        .fails("3.parquet: column \"a\" is Utf8View here but Int64 in 1.parquet");
}

#[test]
fn missing_empty_and_truncated_files_are_named() {
    let folder = Folder::new();
    folder
        .run(&["--table", "t=gone.parquet", "-c", "SELECT 1"])
        .fails("gone.parquet: no such file");
    folder.sql("SELECT * FROM 'Gone.csv'").fails("Gone.csv: no such file");
    folder.sql("SELECT * FROM '*.csv'").fails("*.csv: no data file matches");
    folder
        .file("t/_SUCCESS", "")
        .sql("SELECT * FROM 't/'")
        .fails("t/: the folder has no data files");
    folder.sql("COPY (SELECT 1) TO 't/a.parquet'").prints("");
    let whole = std::fs::read(folder.path("t/a.parquet")).unwrap();
    folder.file("t/b.parquet", &whole[..whole.len() - 9]);
    folder.sql("SELECT * FROM 't/'").fails("t/b.parquet: the file is truncated");
    folder
        .file("t/b.parquet", "")
        .sql("SELECT * FROM 't/'")
        .fails("t/b.parquet: the file is empty");
}

#[test]
fn rewritten_files_are_read_afresh() {
    for format in ["parquet", "csv", "json"] {
        let folder = Folder::new();
        let copy = |row: &str, name: &str| format!("COPY (SELECT {row}) TO 'd/{name}.{format}'");
        folder.sql(&copy("1 AS a", "x")).prints("");
        let show = "SELECT max(a) AS t FROM events; SELECT sum(a) AS v FROM v";
        let script = format!(
            "CREATE VIEW v AS SELECT * FROM 'd/'; {show}; {}; {show}; {}; {show}; {}; {show}",
            copy("2 AS a", "x"),
            copy("3 AS a", "y"),
            copy("4 AS a, 0 AS b", "y"),
        );
        let run = folder.run(&["--table", "Events=d", "--format", "csv", "-c", &script]);
        assert_eq!(
            run.fails("its columns have changed").out,
            "t\n1\nv\n1\nt\n2\nv\n2\nt\n3\nv\n5\nt\n4\n"
        );
    }
}

#[test]
fn named_tables_are_in_the_catalog() {
    let sql = "\\d\nCREATE OR REPLACE TABLE t AS SELECT a + 1 AS a FROM t; SELECT * FROM t";
    let folder = Folder::new();
    folder
        .file("a.csv", "a\n1\n")
        .run(&["-t", "t=a.csv", "--format", "csv", "-c", sql])
        .prints("table_name,table_type\nt,BASE TABLE\na\n2\n");
    folder.run(&["-t", "t=a.csv", "-t", "T=a.csv"]).fails("given twice");
}

#[test]
fn a_time_compares_exactly_in_a_file_with_a_coarser_unit() {
    let folder = Folder::new();
    for (unit, id) in [("ms", 1), ("ns", 2)] {
        let time = format!("arrow_cast('2026-01-01 00:00:00', 'Timestamp({unit})')");
        folder
            .sql(&format!("COPY (SELECT {id} AS id, {time} AS ts) TO 't/{unit}.parquet'"))
            .prints("");
    }
    for (test, count) in [("<", 2), ("=", 0), (">=", 0), ("<>", 2), ("IS DISTINCT FROM", 2)] {
        let sql =
            format!("SELECT count(id) AS n FROM 't/' WHERE ts {test} '2026-01-01 00:00:00.000001'");
        folder.sql(&sql).prints(&format!("n\n{count}\n"));
    }
}

#[test]
fn nested_fields_rule_out_files_and_unfinished_files_are_skipped() {
    let folder = Folder::new();
    for n in [1, 2] {
        folder.sql(&format!("COPY (SELECT {{a: {n}}} AS s) TO 't/part{n}.parquet'")).prints("");
    }
    folder.file("t/part3.parquet.tmp", "PAR1").file("t/part4.parquet._COPYING_", "PAR1");
    folder.sql("SELECT count(*) AS n FROM 't/' WHERE s.a > 1").prints("n\n1\n");
    let plan = folder.sql("EXPLAIN SELECT * FROM 't/' WHERE s.a > 1").out;
    assert!(plan.contains("part2") && !plan.contains("part1"), "{plan}");
}

#[test]
fn the_earliest_time_is_found_in_a_file_with_a_coarser_unit() {
    let folder = Folder::new();
    for (name, count, unit) in [("a", 1400, "µs"), ("b", 1, "ms")] {
        let time = format!("arrow_cast({count}, 'Timestamp({unit})')");
        folder
            .sql(&format!("COPY (SELECT '{name}' AS name, {time} AS ts) TO 't/{name}.parquet'"))
            .prints("");
    }
    let sql = "SELECT name FROM 't/' ORDER BY ts LIMIT 1";
    folder.run(&["--threads", "1", "--format", "csv", "-c", sql]).prints("name\nb\n");
}

#[test]
fn a_page_whose_checksum_fails_is_an_error() {
    let mut bytes = std::fs::read(format!("{FIXTURES}/by-pyarrow/checksums.parquet")).unwrap();
    read("t.parquet", &bytes).prints("{\"word\":\"checked\"}\n");
    let word = bytes.windows(7).position(|own| own == b"checked").unwrap();
    bytes[word] = b'C';
    read("t.parquet", &bytes).fails("t.parquet: the file is truncated, damaged").fails("checksum");
}
