//! `dfu profile`

use crate::support::Folder;

const PETS: &str = "id,kind,legs\n1,cat,4\n2,cat,4\n3,hen,2\n4,,4\n";

#[test]
fn a_path_a_name_and_a_query_give_one_report() {
    let folder = Folder::new();
    folder.file("pets.csv", PETS);
    let report = ": 4 rows, 3 columns

  column  type     NULLs  distinct  unique
  id      BIGINT       0         4  yes
  kind    VARCHAR      1         2  no
  legs    BIGINT       0         2  no

id: BIGINT
  min        1
  max        4
  mean       2.5
  quartiles  1, 2, 3
  histogram  ████

kind: VARCHAR
  min     cat
  max     hen
  common  cat  2  ████████████████████

legs: BIGINT
  min        2
  max        4
  mean       3.5
  quartiles  2, 4, 4
  histogram  ▃ █
  common     4  3  ████████████████████
";
    folder.run(&["profile", "pets.csv"]).prints(&format!("pets.csv{report}"));
    folder.run(&["profile", "--table", "t=pets.csv", "t"]).prints(&format!("t{report}"));
    folder.run(&["profile", "SELECT * FROM 'pets.csv'"]).prints(&format!("query{report}"));
    folder.run(&["profile", "none.csv"]).fails("none.csv");
}

#[test]
fn programs_get_the_rows_of_the_function() {
    let folder = Folder::new();
    folder.file("pets.csv", PETS);
    for format in ["csv", "json"] {
        let sql = "SELECT * FROM profile('pets.csv', cap => 2) ORDER BY position";
        let rows = folder.run(&["--format", format, "-c", sql]).out;
        assert!(rows.contains("distinct_count"), "{rows}");
        folder.run(&["profile", "pets.csv", "--cap", "2", "--format", format]).prints(&rows);
    }
}

#[test]
fn estimates_are_marked_and_long_things_fit_80_columns() {
    let long = "a_long_name_".repeat(9);
    let query = format!(
        "SELECT value AS {long}, repeat('x', 500) || (value % 2) AS text, {{{long}: [value]}} AS nested,
            to_timestamp_nanos(value * 1234567890123) AT TIME ZONE 'Asia/Kolkata' AS time
        FROM range(1000)"
    );
    let report = Folder::new().run(&["profile", &query, "--cap", "100"]).out;
    for part in ["~ marks an estimate", "  maybe\n", "quartiles   ~249, ~499, ~749\n", "~histogram"]
    {
        assert!(report.contains(part), "{part}\n{report}");
    }
    assert!(report.lines().all(|line| line.chars().count() <= 80), "{report}");
}

#[test]
fn names_and_values_stay_text() {
    let query = "SELECT '<b>|' || chr(27) AS \"<i>\", value AS n FROM range(3)";
    let report = |format| Folder::new().run(&["profile", query, "--format", format]).out;
    assert!(report("table").contains("common  <b>|\\u{1b}  3"));
    assert!(report("markdown").contains(r"<code>\<b\>\|\\u{1b}</code>"));
    let page = report("html");
    assert!(page.contains("<h2>&lt;i&gt;: VARCHAR</h2>") && !page.contains("<b>"), "{page}");
    assert_eq!(page.matches("height: 48px").count(), 3);
}
