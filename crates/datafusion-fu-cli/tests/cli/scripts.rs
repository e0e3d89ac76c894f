use crate::support::Folder;

#[test]
fn only_real_semicolons_end_statements() {
    let script = "\u{feff}-- it's; a comment\r\nSELECT 'a;''\n;é' AS \"x;\";;\r\n\
        /* one;\n\\q\n two; */ SELECT $$;$$ AS y -- no;\n; SELECT\r\n3 AS z -- end;";
    let out = "x;\n\"a;'\n;é\"\ny\n;\nz\n3\n";
    let folder = Folder::new();
    folder.pipe(&["--format", "csv"], script).prints(out);
    folder.file("s.sql", script).run(&["--format", "csv", "-f", "s.sql"]).prints(out);
    folder.sql(script).prints(out);
    folder.sql("; -- nothing;").prints("");
    folder.sql("/* nothing */").prints("");
}

#[test]
fn sources_run_in_the_order_given() {
    Folder::new()
        .file("s.sql", "SELECT 2 AS b")
        .pipe(
            &[
                "--format",
                "csv",
                "-c",
                "SELECT 1 AS a",
                "-f",
                "s.sql",
                "-c",
                "SELECT 3 AS c",
                "-f",
                "-",
            ],
            "SELECT 4 AS d",
        )
        .prints("a\n1\nb\n2\nc\n3\nd\n4\n");
}

#[test]
fn a_script_stops_at_its_first_error() {
    let folder = Folder::new();
    folder.file("s.sql", "SELECT 1 AS a;\n\n-- next\nSELECT\n1 +* 2;\nSELECT 3;");
    let run = folder.run(&["--format", "csv", "-f", "s.sql"]);
    assert_eq!(run.fails("s.sql, line 4: syntax").fails("LINE 5: ").out, "a\n1\n");
    folder.sql("SELECT 'open").fails("Unterminated string");
    folder.run(&["-f", "gone.sql"]).fails("gone.sql: ");
    folder.file("s.sql", b"SELECT '\xe9'").run(&["-f", "s.sql"]).fails("not UTF-8");
}

#[test]
fn very_deep_or_long_sql_is_an_error() {
    let folder = Folder::new();
    let run = |sql: String| folder.file("s.sql", sql).run(&["--format", "csv", "-f", "s.sql"]);
    run(format!("SELECT {}1{}", "(".repeat(500), ")".repeat(500))).fails("nested too deeply");
    run(format!("SELECT {}1", "(".repeat(100_000))).fails("too long");
    run(format!("SELECT 1{}", "+1".repeat(100_000))).fails("too long");
    run(format!("SELECT 1{}", " UNION ALL SELECT 1".repeat(10_000))).fails("too long");
    run(format!("SELECT 1 FROM t{}", ", t".repeat(10_000))).fails("too long");
    run(format!("SELECT 1{} AS n", "+1".repeat(300))).prints("n\n301\n");
    run(format!("SELECT 2 IN (1{}) AS n", ",1".repeat(11_000))).prints("n\nfalse\n");
}

#[test]
fn help_describes_stock_functions_and_suggests_names() {
    let folder = Folder::new();
    assert!(folder.sql("\\h ABS").out.contains("absolute value"));
    folder.sql("\\h date_trunk").fails("did you mean date_trunc?");
    folder.sql("\\format ndjson\nSELECT 1 AS a;\n\\q\nSELECT 2").prints("{\"a\":1}\n");
}

#[test]
fn flags_set_threads_and_memory() {
    let folder = Folder::new();
    let show =
        "SELECT value FROM information_schema.df_settings WHERE name LIKE '%target_partitions'";
    folder.run(&["--threads", "3", "--format", "csv", "-c", show]).prints("value\n3\n");
    let limited =
        |sql| folder.run(&["--memory-limit", "4m", "--threads", "2", "--format", "csv", "-c", sql]);
    limited("SELECT value FROM range(600000) ORDER BY -value OFFSET 599999").prints("value\n0\n");
    limited("SELECT array_agg(value) FROM range(2000000)").fails("raise --memory-limit");
    for mistake in
        [["--threads", "0"], ["--memory-limit", "lots"], ["--table", "a.csv"], ["--format", "xml"]]
    {
        assert_eq!(folder.run(&mistake).status, 2);
    }
}

#[test]
fn show_functions_describes_ours_beside_the_built_in_ones() {
    for (pattern, start, description) in [
        ("dedup", "dedup,,,,TABLE,", "Keeps, for each key"),
        ("streaming_m%", "streaming_median,,,,AGGREGATE,", "Of two middle values"),
        ("upper", "upper,", "upper-case"),
    ] {
        let run = Folder::new().sql(&format!("SHOW FUNCTIONS LIKE '{pattern}'"));
        let row = run.out.lines().nth(1).unwrap_or_default();
        assert!(row.starts_with(start) && row.contains(description), "{}{}", run.out, run.err);
    }
}
