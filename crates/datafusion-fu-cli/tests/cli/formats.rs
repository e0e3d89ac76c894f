use crate::support::{Folder, Run};

fn print(format: &str, sql: &str) -> Run {
    Folder::new().run(&["--format", format, "-c", sql])
}

const AWKWARD: &str = "SELECT 'a,\"b\"' AS t, '' AS e, NULL AS n, 'NaN'::DOUBLE AS f, X'00ff' AS b, \
    ['-inf'::DOUBLE, NULL] AS l, {k: 'v'} AS s, map([1], ['one']) AS m, \
    arrow_cast(2, 'Dictionary(Int32, Int64)') AS d";

#[test]
fn awkward_values_print_in_every_format() {
    let object = r#"{"t":"a,\"b\"","e":"","n":null,"f":"NaN","b":"00ff","l":["-Infinity",null],"s":{"k":"v"},"m":{"1":"one"},"d":2}"#;
    print("ndjson", AWKWARD).prints(&format!("{object}\n"));
    print("json", AWKWARD).prints(&format!("[{object}]\n"));
    let row =
        r#""a,""b""","",,NaN,00ff,"[""-Infinity"",null]","{""k"":""v""}","{""1"":""one""}",2"#;
    print("csv", AWKWARD).prints(&format!("t,e,n,f,b,l,s,m,d\n{row}\n"));
    let row =
        r#"| a,"b" |   | NULL | NaN | 00ff | ["-Infinity",null] | {"k":"v"} | {"1":"one"} | 2 |"#;
    assert_eq!(print("table", AWKWARD).out.lines().nth(3), Some(row));
}

#[test]
fn an_empty_result_keeps_its_columns() {
    let sql = "SELECT 1 AS a WHERE false";
    print("csv", sql).prints("a\n");
    print("json", sql).prints("[]\n");
    print("ndjson", sql).prints("");
    print("table", sql).prints("+---+\n| a |\n+---+\n");
}

#[test]
fn statements_without_a_result_print_nothing() {
    let sql = "SET datafusion.execution.batch_size = 2; CREATE TABLE t (a INT); \
        INSERT INTO t VALUES (1); COPY t TO 't.csv'; DROP TABLE t";
    for format in ["table", "csv", "json", "ndjson"] {
        print(format, sql).prints("");
    }
}

#[test]
fn repeated_names_keep_all_their_values() {
    let sql = "SELECT * FROM (SELECT 1 AS a) x, (SELECT 2 AS a, 3 AS a_2) y";
    print("csv", sql).prints("a,a,a_2\n1,2,3\n");
    print("ndjson", sql).prints("{\"a\":1,\"a_3\":2,\"a_2\":3}\n");
}

#[test]
fn a_lone_null_is_not_a_blank_line() {
    print("csv", "SELECT NULL AS a").prints("a\n\"\"\n");
}

#[test]
fn json_is_left_open_if_the_query_fails_midway() {
    let sql = "SET datafusion.execution.batch_size = 2; SET datafusion.execution.target_partitions = 1; \
        SELECT 6 / (3 - value) AS a FROM generate_series(1, 4)";
    assert_eq!(print("json", sql).fails("division by zero").out, "[{\"a\":3},\n{\"a\":6}\n");
}

#[test]
fn zero_at_a_negative_scale_is_a_number() {
    let sql = "SELECT CAST(0 AS DECIMAL(10, -2)) AS a, [CAST(-1200 AS DECIMAL(10, -2))] AS b";
    print("ndjson", sql).prints("{\"a\":0,\"b\":[-1200]}\n");
}

#[test]
fn tables_align_wide_characters_and_spell_out_controls() {
    print("table", "SELECT * FROM (VALUES ('日本'), (chr(27) || chr(10))) t(\"a\tb\")").prints(
        "+----------+\n| a\\tb     |\n+----------+\n| 日本     |\n| \\u{1b}\\n |\n+----------+\n",
    );
    print("table", "SELECT (chr(27) || '[2J')::INT").fails("\\u{1b}[2J");
}

#[test]
fn a_long_table_widens_without_cutting_values() {
    let out = print("table", "SELECT value AS n FROM range(1001)").out;
    let end = "| 999 |\n+------+\n| n    |\n+------+\n| 1000 |\n+------+\n";
    assert!(out.ends_with(end) && out.lines().count() == 1008, "{out}");
}
