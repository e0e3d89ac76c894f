//! What the report of `dfu diff` says about changes, and its formats.

use crate::support::Folder;

fn table(x: &str) -> String {
    format!("SELECT value AS id, {x} AS x FROM range(1, 5)")
}

#[test]
fn the_flag_that_is_named_for_a_cause_lets_it_pass() {
    let (folder, time) = (Folder::new(), "to_timestamp(value * 86400)");
    for (old, new, cause, flags) in [
        ("'a'", "'A'", "letter case", "--ignore-case x"),
        ("'a '", "'a'", "spaces at the ends", "--trim x"),
        ("'a '", "'A'", "spaces and letter case", "--trim x --ignore-case x"),
        ("''", "NULL::TEXT", "empty text for NULL", "--empty-as-null x"),
        ("value / 7.0", "round(value / 7.0, 2)", "rounding", "--tolerance x=0.005"),
        (
            "0.1::DOUBLE + 0.2::DOUBLE",
            "0.3::DOUBLE",
            "rounding of floats",
            "--relative-tolerance x=1e-15",
        ),
        (
            time,
            &format!("{time} - INTERVAL '330 minutes'"),
            "new is 330m earlier",
            "--tolerance x=330m",
        ),
        (
            time,
            &format!("{time} + INTERVAL '20 milliseconds'"),
            "fractions of a second",
            "--tolerance x=1s",
        ),
    ] {
        let (old, new) = (table(old), table(new));
        let arguments = ["diff", &old, &new, "-k", "id"];
        let run = folder.run(&arguments);
        let line = run.out.lines().find(|line| line.contains("4 of 4")).expect(&run.out);
        assert!(line.contains(cause) && line.ends_with(flags), "{line}");
        let run = folder.run(&arguments.into_iter().chain(flags.split(' ')).collect::<Vec<_>>());
        assert_eq!(run.status, 0, "{flags}: {}{}", run.out, run.err);
    }
    for (old, new) in [("value", "value + 1"), ("'a'", "CASE WHEN value < 3 THEN 'A' ELSE 'b' END")]
    {
        let run = folder.run(&["diff", &table(old), &table(new), "-k", "id"]);
        assert!(run.status == 1 && !run.out.contains("causes"), "{}", run.out);
    }
}

#[test]
fn values_that_differ_never_print_alike() {
    let folder = Folder::new();
    for (old, new, shown) in [
        ("0.1::FLOAT", "0.1::DOUBLE", ["0.10000000149011612", "0.1"]),
        ("'a\u{a0}b'", "'a b'", [r"a\u{a0}b", "a b"]),
        ("'e\u{301}'", "'é'", [r"e\u{301}", "é"]),
        ("'p\u{430}y'", "'pay'", [r"p\u{430}y", "pay"]),
        ("'a\nb'", r"'a\nb'", [r"a\nb", r"a\\nb"]),
        ("'NULL'", "chr(39) || 'NULL' || chr(39)", ["\"NULL\"", "\"'NULL'\""]),
        ("[0.1::FLOAT]", "[0.1::DOUBLE]", ["[0.1] (List(Float32))", "[0.1] (List(Float64))"]),
        (
            "repeat('\t', 40) || 'a'",
            "repeat('\t', 40) || 'b'",
            [r"…\t\t\t\t\t\ta'", r"…\t\t\t\t\t\tb'"],
        ),
    ] {
        let run = folder.run(&["diff", &table(old), &table(new), "-k", "id", "--examples", "1"]);
        let last = run.out.lines().last().expect(&run.err);
        let cells: Vec<_> =
            last.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        assert_eq!(cells[2..], shown, "{}", run.out);
    }
}

#[test]
fn values_stay_text_in_markdown_and_html() {
    let folder = Folder::new();
    folder.file("a*.csv", "id,<b>\n1,@ann\n").file("b.csv", "id,<b>\n1,<script>x|`y`</script>\n");
    let page =
        |format: &str| folder.run(&["diff", "a*.csv", "b.csv", "-k", "id", "--format", format]);
    let markdown = page("markdown");
    let changed = "#### Changed rows\n\n| id | column | old | new |\n|---|---|---|---|\n\
        | `1` | `<b>` | `@ann` | <code>\\<script\\>x\\|\\`y\\`\\</script\\></code> |\n";
    assert!(markdown.out.starts_with("### a\\*.csv (1 row) and"), "{}", markdown.out);
    assert!(markdown.status == 1 && markdown.out.contains(changed), "{}", markdown.out);
    let html = page("html").out;
    assert!(html.starts_with("<!DOCTYPE html>") && html.ends_with("</html>\n"), "{html}");
    assert!(
        html.contains("&lt;script&gt;") && !html.contains("<script") && !html.contains("<b>"),
        "{html}"
    );

    let rows = folder.run(&["--format", "markdown", "-c", "SELECT 1 AS \"a|b\", '*' AS c"]);
    assert_eq!(rows.out, "| a\\|b | c |\n|--:|---|\n| 1 | \\* |\n\n");
}
