//! `dfu diff` of a text file and a table that has types.

use crate::support::{Folder, Run};

/// Compares a CSV column of these `fields` with a Parquet one of these `values`, both ways round.
/// Gives the number of changed rows, and whether the type counts as changed.
fn compare(fields: &[&str], values: &[&str], sql_type: &str, flags: &[&str]) -> (usize, bool) {
    let folder = Folder::new();
    let lines = fields.iter().enumerate().map(|(id, field)| format!("{id},{field}\n"));
    folder.file("a.csv", format!("ID,X\n{}", lines.collect::<String>()));
    let rows = values.iter().enumerate().map(|(id, value)| format!("({id}, {value})"));
    let x = match sql_type.strip_prefix("arrow ") {
        Some(arrow) => format!("arrow_cast(x, '{arrow}')"),
        None => format!("CAST(x AS {sql_type})"),
    };
    let rows = rows.collect::<Vec<_>>().join(", ");
    let made = folder.sql(&format!(
        "COPY (SELECT id::INT AS id, {x} AS x FROM (VALUES {rows}) t(id, x)) TO 'b.parquet'"
    ));
    assert_eq!(made.status, 0, "{}", made.err);
    let outcomes = [["a.csv", "b.parquet"], ["b.parquet", "a.csv"]].map(|[old, new]| {
        let run = folder.run(&[&["diff", old, new, "-k", "id", "--format", "csv"], flags].concat());
        let changed = run.out.lines().find_map(|line| line.strip_prefix("changed,,")?.parse().ok());
        let outcome = (changed.expect(&run.err), run.out.contains("field_"));
        assert_eq!(run.status, i32::from(outcome != (0, false)), "{fields:?}: {}", run.out);
        outcome
    });
    assert_eq!(outcomes[0], outcomes[1], "{fields:?}");
    outcomes[0]
}

#[test]
fn a_file_takes_the_types_that_its_values_fit() {
    for (fields, values, sql_type) in [
        (&["3583.52", "1.10", ""][..], &["'3583.52'", "'1.1'", "NULL"][..], "DECIMAL(9, 2)"),
        (&["0.10000000000000001", "1e3"], &["'0.10000000000000001'", "'1000'"], "DECIMAL(38, 18)"),
        (&["\"87,25\"", "\"1.234,50\""], &["'87.25'", "'1234.5'"], "DECIMAL(38, 18)"),
        (&["0.1", "0.100000001", "NaN"], &["'0.1'", "'0.1'", "'NaN'"], "FLOAT"),
        (&["1.0", "-2.0", "NA"], &["1", "-2", "NULL"], "SMALLINT"),
        (&["1.10", "7"], &["'1.10'", "'7'"], "TEXT"),
        (&["0", "1"], &["false", "true"], "BOOLEAN"),
        (&["t", "f", r"\N"], &["true", "false", "NULL"], "BOOLEAN"),
        (&["", "NULL"], &["NULL", "NULL"], "DATE"),
        (
            &["2024-01-31 00:00:00", "9999-12-31 00:00:00"],
            &["'2024-01-31'", "'9999-12-31'"],
            "DATE",
        ),
        (&["10:00:00.5", "23:59:59"], &["'10:00:00.5'", "'23:59:59'"], "TIME"),
        (&["2024-01-31 12:00:00+02"], &["'2024-01-31T10:00:00Z'"], r#"arrow Timestamp(ms, "UTC")"#),
        (
            &["2024-07-01 08:00:00", "2024-11-03 01:30:00"],
            &["'2024-07-01T12:00:00Z'", "'2024-11-03T06:30:00Z'"],
            r#"arrow Timestamp(us, "America/New_York")"#,
        ),
        (&["3132", "33"], &["'12'", "'3'"], "BYTEA"),
        (&["\"[1,2]\""], &["[1, 2]"], "INT[]"),
    ] {
        assert_eq!(compare(fields, values, sql_type, &[]), (0, false), "{fields:?} as {sql_type}");
    }
}

#[test]
fn a_value_that_does_not_fit_is_the_one_change() {
    for (fields, values, sql_type) in [
        (["007", "1.0"], ["7", "1"], "INT"),
        (["12345678901234567.89", "1.5"], ["'12345678901234567.89'", "'1.5'"], "DOUBLE"),
        (["9007199254740993", "1"], ["9007199254740993", "1"], "DOUBLE"),
        (["0.123456789", "0.1"], ["'0.123456789'", "'0.1'"], "FLOAT"),
        (["1.005", "2.5"], ["'1.005'", "'2.5'"], "DECIMAL(9, 2)"),
        (["300", "1"], ["44", "1"], "TINYINT"),
        (["2", "0"], ["true", "false"], "BOOLEAN"),
        (["2024-01-31 10:00:00", "2024-02-01 00:00:00"], ["'2024-01-31'", "'2024-02-01'"], "DATE"),
        (["soon", "2024-02-01"], ["NULL", "'2024-02-01'"], "DATE"),
        (
            ["2024-01-31 10:00:00.0005", "2024-02-01"],
            ["'2024-01-31 10:00:00'", "'2024-02-01'"],
            "arrow Timestamp(ms)",
        ),
    ] {
        assert_eq!(compare(&fields, &values, sql_type, &[]), (1, true), "{fields:?} as {sql_type}");
        assert_eq!(
            compare(&fields, &values, sql_type, &["--ignore", "x"]),
            (0, false),
            "{fields:?}"
        );
    }
}

#[test]
fn text_is_compared_as_it_is_written() {
    let (fields, values) = (["1.10", "1.1"], ["'1.1'", "'1.1'"]);
    assert_eq!(compare(&fields, &values, "DOUBLE", &["--as-text", "id"]), (0, false));
    assert_eq!(compare(&fields, &values, "DOUBLE", &["--as-text"]), (1, false));
    assert_eq!(compare(&fields, &values, "TEXT", &[]), (1, false));
}

fn gives(run: Run, status: i32, text: &str) {
    assert!(
        run.status == status && (run.out.clone() + &run.err).contains(text),
        "{}{}",
        run.out,
        run.err
    );
}

#[test]
fn two_files_have_no_types_to_differ_in() {
    let folder = Folder::new();
    folder.file("a.csv", "id,x\n1,1.10\n2,2\n").file("header.csv", "id,x\n");
    folder.file("b.json", "{\"id\": 1.0, \"x\": 1.1}\n{\"id\": 2.0, \"x\": 2}\n");
    folder.file("stray.csv", "id,x\n1,1.1\n2,two\n");
    let diff = |new: &str, flags: &[&str]| {
        folder.run(&[&["diff", "a.csv", new, "--format", "csv"], flags].concat())
    };
    gives(diff("b.json", &["-k", "id"]), 0, "unchanged,,2");
    gives(diff("b.json", &["-k", "id", "--as-text", "X"]), 1, "changed,x,1");
    gives(diff("stray.csv", &["-k", "id"]), 1, "unchanged,,1\nadded,,0\nmissing,,0\nchanged,,1");
    gives(diff("header.csv", &["-k", "id"]), 1, "missing,,2\nchanged,,0\nduplicate_key,,0\n");
    gives(
        folder.run(&["diff", "header.csv", "SELECT 1 AS id, now() AS x WHERE false"]),
        0,
        "are equal",
    );
}

#[test]
fn nested_json_takes_types_too() {
    let folder = Folder::new();
    folder.file(
        "a.json",
        r#"{"id": 1, "S": {"Price": 0.1, "at": "2024-01-31T10:00:00Z"}, "l": [0.1, 2]}"#,
    );
    let new = "SELECT 1 AS id, {at: '2024-01-31T10:00:00Z', price: 0.1::DECIMAL(5, 2)} AS s, [0.1::FLOAT, 2::FLOAT] AS l";
    gives(folder.run(&["diff", "a.json", new, "-k", "id"]), 0, "are equal");
    gives(folder.run(&["diff", new, "a.json"]), 0, "are equal");
}

#[test]
fn other_changes_of_type_pass_on_request() {
    let folder = Folder::new();
    let old = "SELECT 1::INT AS id, '7' AS n, 1 AS ok";
    let diff =
        |new: &str, flags: &[&str]| folder.run(&[&["diff", old, new, "-k", "id"], flags].concat());
    gives(diff("SELECT 1 AS id, 7 AS n, true AS ok", &[]), 1, "retyped  n   Utf8 -> Int64");
    gives(diff("SELECT 1 AS id, 7 AS n, true AS ok", &["--ignore-types"]), 0, "are equal");
    gives(diff("SELECT 1 AS id, 8 AS n, true AS ok", &["--ignore-types"]), 1, "changed    1");
    gives(
        folder.run(&["diff", "SELECT 'NA' AS n", "SELECT NULL::INT AS n", "--ignore-types"]),
        1,
        "differ",
    );
}

#[test]
fn a_side_may_be_a_query() {
    let folder = Folder::new();
    folder.file("a.csv", "id,x\n1,5\n2,6\n").file("select 1.csv", "id,x\n1,5\n2,6\n");
    folder.file("model.sql", "\u{feff}-- The model.\r\nSELECT * FROM 'a.csv' WHERE id < 2;\r\n");
    let diff = |arguments: &[&str]| folder.run(&[&["diff"], arguments].concat());
    gives(diff(&["model.sql", " (select 1 as id, 5 as x)"]), 0, "model.sql (1 row) and new query");
    gives(diff(&["a.csv", "select 1.csv"]), 0, "are equal");
    gives(diff(&["a.csv", "WITH t AS (SELEC 1) FROM t"]), 2, "new query: syntax");
    gives(diff(&["absent.sql", "a.csv"]), 2, "absent.sql");
    for old in ["model.sql", "read_csv('a.csv')"] {
        gives(diff(&[old, "select 1.csv", "-o", "a.csv"]), 2, "would change the input");
    }
}

#[test]
fn an_export_by_duckdb_equals_its_parquet_file() {
    let path =
        |name: &str| format!("{}/tests/fixtures/by-duckdb/{name}", env!("CARGO_MANIFEST_DIR"));
    let (folder, parquet) = (Folder::new(), path("intervals.parquet"));
    gives(
        folder.run(&["diff", &path("intervals.csv"), &parquet, "--ignore", "s,l,m"]),
        0,
        "are equal",
    );
    // Arrow's reader would drop the months, and take 1,000 hours for a negative time.
    let sql = format!(
        "SELECT i, s.i AS s, l[1] AS l, m['k'] AS m FROM '{parquet}' WHERE i > INTERVAL '10 days' ORDER BY id"
    );
    let rows = ["14 mons 3 days 4 hours 5 mins 6.007000000 secs", "1000 hours"]
        .map(|i| [i; 4].join(",") + "\n");
    folder.sql(&sql).prints(&format!("i,s,l,m\n{}", rows.concat()));
}
