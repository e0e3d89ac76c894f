//! Folders that are more, or less, than a table of their files.

use crate::support::Folder;

#[test]
fn a_table_with_a_log_is_refused_from_every_side() {
    for (kind, data, log) in [
        ("a Delta table", "k=1", "_delta_log/0.json"),
        ("a Hudi table", "2024/01", ".hoodie/hoodie.properties"),
        ("an Iceberg table", "data/k=1", "metadata/v1.metadata.json"),
        ("a Spark streaming table", "k=1", "_spark_metadata/0"),
        ("a Hive ACID table", "delta_0000001_0000001_0000", "_SUCCESS"),
    ] {
        let folder = Folder::new();
        let file = format!("lake/t/{data}/a.parquet");
        folder.sql("COPY (SELECT 1 AS n) TO 'a.parquet'").prints("");
        folder
            .file(&file, std::fs::read(folder.path("a.parquet")).unwrap())
            .file(&format!("lake/t/{log}"), "{}");
        for path in [
            "lake",
            "lake/t/",
            &format!("lake/t/{data}"),
            &file,
            "lake/**/*.parquet",
            "lake/t/**/a.parquet",
        ] {
            folder.sql(&format!("SELECT * FROM '{path}'")).fails(kind).fails("loose_files => true");
        }
        folder.sql("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'lake/t/'").fails(kind);
        folder
            .sql("SELECT n FROM read_parquet('lake/t/**/*.parquet', loose_files => true)")
            .prints("n\n1\n");
        folder.sql("SELECT n FROM read_parquet('lake/t/', loose_files => true)").prints("n\n1\n");
    }
    let folder = Folder::new();
    folder.file("t/_delta_log/0.json", "{\"a\":1}").file("delta_20240131/a.csv", "n\n1\n");
    folder
        .sql("SELECT * FROM 't/_delta_log/0.json'; SELECT * FROM 'delta_20240131/'")
        .prints("a\n1\nn\n1\n");
}

#[test]
fn mixed_formats_are_an_error_that_shows_the_glob() {
    for other in ["b.json", "b.txt", "000000_0"] {
        let folder = Folder::new();
        folder.file("d/a.csv", "n\n1\n").file(&format!("d/{other}"), "{\"n\":2}");
        folder.sql("SELECT * FROM 'd/'").fails(other).fails("'d/**/*.csv'");
        folder.sql("SELECT * FROM 'd/**/*.csv'").prints("n\n1\n");
    }
}

#[test]
fn a_folder_keeps_its_text_unless_the_number_prints_the_same() {
    for (values, sorted) in [
        (["10", "9"], "9\n10"),
        (["10.5", "9.5"], "9.5\n10.5"),
        (["1.10", "1.1"], "1.1\n1.10"),
        (["1e3", "2.5"], "1e3\n2.5"),
        (["NA", "1"], "1\nNA"),
        (["31.01.2024", "1,5"], "\"1,5\"\n31.01.2024"),
    ] {
        let folder = Folder::new();
        values.iter().for_each(|value| _ = folder.file(&format!("t/v={value}/a.csv"), "n\n1\n"));
        folder.sql("SELECT v FROM 't/' ORDER BY v").prints(&format!("v\n{sorted}\n"));
    }
}

#[test]
fn incremental_runs_equal_the_plain_query_and_publish_a_table() {
    let folder = Folder::new();
    for (path, row) in [
        ("day=2026-01-01/r=9.5", "DATE '2026-01-01' AS day, 1"),
        ("day=2026-01-02/r=10.5", "DATE '2026-01-05' AS day, 2"),
    ] {
        folder.sql(&format!("COPY (SELECT {row} AS N) TO 'e/{path}/a.parquet'")).prints("");
    }
    folder.file("e/day=2026-01-01/r=9.5/a.parquet.bak", "old").file("e/_SUCCESS", "");
    let sql = "SELECT day, max(r) AS r, sum(n) AS n FROM 'e/' WHERE r > 9 GROUP BY day ORDER BY r";
    let rows = "day,r,n\n2026-01-01,9.5,1\n2026-01-05,10.5,2\n";
    let run = || {
        folder.run(&[
            "incremental",
            "run",
            "--state",
            "s",
            "--publish",
            "out",
            "--require-marker",
            sql,
        ])
    };
    assert_eq!((folder.sql(sql).out, run().status, run().status), (rows.to_owned(), 0, 0));
    folder.sql("SELECT * FROM 'out/' ORDER BY r").prints(rows);
    folder.sql("SELECT * FROM 'out/**/*.parquet'").fails("name that folder itself");
    std::os::unix::fs::symlink("gone", folder.path("e/day=2026-01-01/r=9.5/b.parquet")).unwrap();
    folder.sql(sql).fails("at the end of this link");
    assert!(run().err.contains("at the end of this link"));
}

#[test]
fn dictionaries_of_several_files_may_outgrow_their_keys() {
    let folder = Folder::new();
    for file in ["a", "b", "c"] {
        let names = format!("arrow_cast('{file}' || value, 'Dictionary(Int8, Utf8)') AS name");
        folder
            .sql(&format!(
                "COPY (SELECT value AS n, {names} FROM range(100)) TO 't/{file}.parquet'"
            ))
            .prints("");
    }
    let sql = "SELECT count(DISTINCT name) AS names FROM dedup('t/', key => name, latest => n)";
    folder.sql(sql).prints("names\n300\n");
    folder.sql("SELECT name FROM 't/' ORDER BY n, name OFFSET 299").prints("name\nc99\n");
}
