//! Tables in memory, and statements that must not pass in silence.

use crate::support::Folder;

const TABLES: &str = "CREATE TABLE t AS SELECT * FROM (VALUES (1, 10), (2, NULL), (3, 30), (4, 0)) v(id, x); \
    CREATE TABLE u AS SELECT * FROM (VALUES (3, 7), (NULL, 8)) v(id, y);";
const ALL: &str = "1:10 2: 3:30 4:0";

/// `t` after `statement`, which must fail with `error` if there is one.
fn after(statement: &str, error: &str, rows: &str) {
    let setup: String = TABLES
        .split_inclusive(';')
        .map(|sql| format!("statement ok\n{}\n\n", sql.trim()))
        .collect();
    let verdict = if error.is_empty() { "ok".to_owned() } else { format!("error {error}") };
    let query = "SELECT coalesce(string_agg(concat(id, ':', x), ' ' ORDER BY id), 'none') FROM t";
    let script =
        format!("{setup}statement {verdict}\n{statement}\n\nquery T\n{query}\n----\n{rows}\n");
    Folder::new()
        .file("a.slt", script)
        .run(&["test", "a.slt"])
        .prints("ok a.slt\n1 passed, 0 failed\n");
}

#[test]
fn delete_and_update_change_the_rows_that_sql_says() {
    for (statement, rows) in [
        ("DELETE FROM t WHERE 1 = 0", ALL),
        ("DELETE FROM t WHERE NULL", ALL),
        ("DELETE FROM t WHERE x > 5", "2: 4:0"),
        ("DELETE FROM t WHERE id IN (SELECT id FROM u)", "1:10 2: 4:0"),
        ("DELETE FROM t WHERE id = 1 OR id IN (SELECT id FROM u)", "2: 4:0"),
        ("DELETE FROM t WHERE id NOT IN (SELECT id FROM u)", ALL),
        ("DELETE FROM t WHERE id NOT IN (SELECT min(id) FROM t GROUP BY x > 5)", "1:10 2: 4:0"),
        ("DELETE FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.id = t.id)", "3:30"),
        ("DELETE FROM t WHERE x = (SELECT max(x) FROM t)", "1:10 2: 4:0"),
        ("DELETE FROM t WHERE id > 2 LIMIT 1", "1:10 2: 4:0"),
        ("DELETE FROM t WHERE id = 1 OR id NOT IN (SELECT id FROM u)", "2: 3:30 4:0"),
        ("DELETE FROM t WHERE id >= ALL (SELECT id FROM t)", "1:10 2: 3:30"),
        ("DELETE FROM t WHERE x IN (SELECT count(*) FROM u WHERE u.id = t.id)", "1:10 2: 3:30"),
        ("DELETE FROM t", "none"),
        ("TRUNCATE t", "none"),
        ("EXPLAIN DELETE FROM t", ALL),
        ("UPDATE t SET x = 5 WHERE false", ALL),
        ("UPDATE t SET x = 60 / x WHERE x <> 0", "1:6 2: 3:2 4:0"),
        ("UPDATE t AS a SET x = a.id, id = a.x WHERE a.id = 1", "2: 3:30 4:0 10:1"),
        (
            "UPDATE t SET x = (SELECT max(y) FROM u WHERE u.id = t.id) WHERE id > 2",
            "1:10 2: 3:7 4:",
        ),
        ("UPDATE t SET x = 1 WHERE id IN (SELECT id FROM u)", "1:10 2: 3:1 4:0"),
        ("INSERT OVERWRITE t SELECT id, 1 FROM t WHERE id < 2", "1:1"),
    ] {
        after(statement, "", rows);
    }
    let prepared = "PREPARE p(BIGINT) AS DELETE FROM t WHERE id = $1; EXECUTE p(1); EXECUTE p(3); SELECT id FROM t";
    Folder::new().sql(&format!("{TABLES} {prepared}")).prints("id\n2\n4\n");
}

#[test]
fn a_statement_that_fails_or_is_refused_changes_nothing() {
    for (statement, error) in [
        ("UPDATE t SET x = 60 / x", "Divide by zero"),
        ("DELETE FROM t WHERE 60 / x > 0", "Divide by zero"),
        ("CREATE OR REPLACE TABLE t AS SELECT id, 60 / x AS x FROM t", "Divide by zero"),
        ("INSERT OVERWRITE t SELECT id, 60 / x FROM t", "Divide by zero"),
    ] {
        after(statement, error, ALL);
    }
}

#[test]
fn changes_reach_the_right_rows_of_many_batches() {
    let sql = "SET datafusion.execution.batch_size = 7; CREATE TABLE t AS SELECT value AS id, 'a' AS s FROM range(1000); \
        DELETE FROM t WHERE id % 3 = 0; UPDATE t SET s = 'b' || id WHERE id IN (SELECT value * 2 FROM range(500)); \
        SELECT count(*) AS n, count(*) FILTER (WHERE s = CASE id % 2 WHEN 0 THEN 'b' || id ELSE 'a' END AND id % 3 > 0) AS fine FROM t";
    Folder::new()
        .run(&["--threads", "3", "--format", "csv", "-c", sql])
        .prints("n,fine\n666,666\n");
}

#[test]
fn tables_count_against_the_limit_until_they_go() {
    let run = |sql: &str| Folder::new().run(&["--memory-limit", "10m", "-c", sql]);
    let rows = "SELECT value FROM range(800000)";
    run(&format!("CREATE TABLE a AS {rows}; CREATE TABLE b AS {rows}")).fails("the table b");
    run(&format!("CREATE TABLE a AS {rows}; INSERT INTO a {rows}")).fails("the table a");
    run(&format!("CREATE TABLE a AS {rows}; DROP TABLE a; CREATE TABLE a AS {rows}; DELETE FROM a WHERE value < 0")).prints("");
}

#[test]
fn statements_that_would_touch_no_file_are_refused() {
    let folder = Folder::new();
    folder.file("a.csv", "a\n1\n").file("d/a.csv", "a\n1\n");
    for (sql, message) in [
        ("CREATE TABLE 'f.parquet' AS SELECT 1", "CREATE writes no file"),
        ("CREATE OR REPLACE TABLE 'a.csv' AS SELECT 1", "CREATE writes no file"),
        ("CREATE VIEW 'out' AS SELECT 1", "CREATE writes no file"),
        ("DROP TABLE 'a.csv'", "DROP deletes no file"),
        ("DROP TABLE IF EXISTS 'd'", "DROP deletes no file"),
        ("DELETE FROM 'a.csv'", "COPY the rows that you want"),
        ("UPDATE 'd/' SET a = 2", "COPY the rows that you want"),
        ("SET datafusion.execution.batch_size = 99999999999", "may be at most 1048576"),
    ] {
        folder.sql(sql).fails(message);
    }
}

#[test]
fn nested_coalesce_is_planned_flat_or_refused() {
    let nested = |step: &str| {
        let expr = (0..40).fold("x".to_owned(), |inner, _| step.replace('_', &inner));
        Folder::new().sql(&format!("SET datafusion.sql_parser.recursion_limit = 500; {TABLES} SELECT sum({expr}) AS x FROM t"))
    };
    nested("coalesce(_, id)").prints("x\n42\n");
    nested("nvl(_, id)").prints("x\n42\n");
    nested("coalesce(_, id) + 1").fails("each level doubles the plan");
}

#[test]
fn doubtful_assignments_are_refused() {
    for (statement, message) in
        [("UPDATE t SET u.x = 0", "got u.x"), ("UPDATE t SET x = 1, X = 2", "at most once")]
    {
        Folder::new().sql(&format!("{TABLES} {statement}")).fails(message);
    }
}
