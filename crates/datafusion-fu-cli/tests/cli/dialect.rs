//! The parts of everyday SQL that need files, and the errors of a statement.

use crate::support::Folder;

const EVENTS: &str = "id,payload\n1,\"{\"\"kind\"\":\"\"view\"\",\"\"n\"\":[4,5]}\"\n2,\n";

fn events() -> Folder {
    let folder = Folder::new();
    folder.file("events.csv", EVENTS);
    folder
}

#[test]
fn a_json_column_is_read_and_written() {
    let folder = events();
    let sql = "SELECT payload->>'kind' AS k, payload->'n'->>1 AS n FROM 'events.csv' ORDER BY id";
    folder.sql(sql).prints("k,n\nview,5\n,\n");
    let sql = "SELECT to_json({a: id, b: [DATE '2026-01-31']}) AS a, to_json(payload->'n') AS b, \
        {a: {b: 2}}->>'$.a.b' AS c FROM 'events.csv' WHERE id = 1";
    folder.sql(sql).prints("a,b,c\n\"{\"\"a\"\":1,\"\"b\"\":[\"\"2026-01-31\"\"]}\",\"[4,5]\",2\n");
}

#[test]
fn columns_are_named_as_they_are_written() {
    let sql = "SELECT SUM(id), max(id) + 1, count(*), count(*) FROM 'events.csv'";
    events().sql(sql).prints("sum(id),max(id) + 1,count(*),count(*)_1\n3,3,2,2\n");
}

#[test]
fn describe_and_summarize_show_the_types_of_sql() {
    let folder = events();
    let described = "column_name,data_type,is_nullable\nid,BIGINT,YES\npayload,VARCHAR,YES\n";
    folder.sql("DESCRIBE 'events.csv'").prints(described);
    let sql =
        "SELECT column_name, column_type, null_count FROM (SUMMARIZE 'events.csv') ORDER BY ALL";
    folder.sql(sql).prints("column_name,column_type,null_count\nid,BIGINT,0\npayload,VARCHAR,1\n");
}

#[test]
fn a_parameter_may_be_a_path() {
    let sql = "SELECT count(*) AS n FROM $path";
    events().run(&["--format=csv", "--param", "path=events.csv", "-c", sql]).prints("n\n2\n");
}

#[test]
fn an_error_has_a_caret_under_its_place() {
    let run = events().sql("SELECT id,\n  paylod FROM 'events.csv'");
    run.fails("did you mean payload?\nLINE 2:   paylod FROM 'events.csv'\n          ^^^^^^\n");
}

#[test]
fn hints_go_by_meaning_and_then_by_spelling() {
    let folder = events();
    for (sql, hint) in [
        ("SELECT dateadd('day', 1, now())", "write x + n * INTERVAL '1 day'"),
        ("SELECT strftiem(now(), '%Y')", "did you mean strftime?"),
        ("CREATE VIEW orders AS SELECT 1; FROM ordres", "did you mean orders?"),
        ("FROM events", "a path takes single quotes, as in 'events.csv'"),
        ("FROM 'events.csv' USING SAMPLE 1", "write TABLESAMPLE"),
        ("ALTER TABLE t ADD COLUMN z INT", "ALTER TABLE is not supported; write CREATE OR REPLACE"),
        ("PIVOT 'events.csv' ON id USING count(*)", " IN ("),
        ("SELECT payload->'kind' = 'view' FROM 'events.csv'", "write ->>"),
    ] {
        let run = folder.sql(sql);
        run.fails(hint);
        assert!(run.err.len() < 400 && !run.err.contains("Ident {"), "{}", run.err);
    }
}
