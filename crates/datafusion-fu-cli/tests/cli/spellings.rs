//! Dates and numbers in CSV files, however they are written.

use crate::support::{Folder, Run};

/// `values` as the column `x` of a file with semicolons.
fn column(values: &[&str], sql: &str) -> Run {
    let rows: String =
        values.iter().zip(1..).map(|(value, id)| format!("{id};{value}\n")).collect();
    Folder::new().file("t.csv", format!("id;x\n{rows}")).sql(sql)
}

#[test]
fn a_column_with_one_spelling_gets_its_type() {
    for (values, sorted) in [
        (["31/01/2024", "02/03/2024"], "2024-01-31\n2024-03-02"),
        (["2/3/2024", "1/31/2024"], "2024-01-31\n2024-02-03"),
        (["01.02.2024", "02.01.2024"], "2024-01-02\n2024-02-01"),
        (["2024/10/01", "2024/9/30"], "2024-09-30\n2024-10-01"),
        (["1 Feb 2024", "31-JAN-2024"], "2024-01-31\n2024-02-01"),
        (["March 2, 2024", "2024-01-31"], "2024-01-31\n2024-03-02"),
        (
            ["1/31/2024 1:05 PM", "1/31/2024 12:30:01 AM"],
            "2024-01-31T00:30:01\n2024-01-31T13:05:00",
        ),
        (["2024-01-31 10:00", "31.12.9999"], "2024-01-31T10:00:00\n9999-12-31T00:00:00"),
        (
            ["Wed, 31 Jan 2024 10:00:00 GMT", "31/01/2024 10:00 +01:00"],
            "2024-01-31T09:00:00Z\n2024-01-31T10:00:00Z",
        ),
        (["1.234,50", "87,25"], "87.25\n1234.5"),
        (["15,000.00", "-9.5"], "-9.5\n15000.0"),
        (["1.234.567", "1.000"], "1000\n1234567"),
        (["1 234,5", "\u{2212}2"], "-2.0\n1234.5"),
        (["1'234.5", "12,34,567"], "1234.5\n1234567.0"),
        (["+10", "-9"], "-9\n10"),
        (["0.30000000000000004", "1.000000000000000056e-01"], "0.1\n0.30000000000000004"),
        (
            ["12345678901234567.89", "12345678901234567.11"],
            "12345678901234567.11\n12345678901234567.89",
        ),
        (["9007199254740993", "5e-1"], "0.5\n9007199254740993.0"),
        (["100000000000000000000", "9"], "9\n100000000000000000000"),
        (["192.168.100.200", "172.168.100.200"], "172.168.100.200\n192.168.100.200"),
    ] {
        column(&values, "SELECT x FROM 't.csv' ORDER BY x").prints(&format!("x\n{sorted}\n"));
    }
}

#[test]
fn an_ambiguous_column_is_text_until_an_option_settles_it() {
    for (values, named, option, last) in [
        (
            &["01/02/2024", "02/01/2024"][..],
            "date_format => '%d/%m/%Y'",
            "date_format => '%d/%m/%Y'",
            "2024-02-01",
        ),
        (&["31/01/24", "01/02/24"], "'31/01/24'", "date_format => '%d/%m/%y'", "2024-02-01"),
        (&["31/01/2024", "01/31/2024"], "'01/31/2024'", "types => {X: 'TEXT'}", "31/01/2024"),
        (&["1.234", "999"], "decimal => ','", "decimal => ','", "1234"),
        (&["1,234", "999"], "'1,234'", "decimal => ','", "999.0"),
        (&["9", "10", "unknown"], "nulls => ['unknown']", "nulls => ['unknown']", "10"),
        (&["$9.50", "$10.00"], "'$9.50'", "all_text => true", "$9.50"),
    ] {
        column(values, "SELECT count(DISTINCT x) AS n FROM 't.csv'")
            .warns(named, &format!("n\n{}\n", values.len()));
        column(values, "SELECT max(x) FROM 't.csv'")
            .fails("error: t.csv: column \"x\"")
            .fails(named);
        column(values, &format!("SELECT max(x) AS x FROM read_csv('t.csv', {option})"))
            .prints(&format!("x\n{last}\n"));
    }
}

#[test]
fn every_way_to_order_it_is_refused() {
    let values = ["01/02/2024", "02/01/2024"];
    for sql in [
        "SELECT id FROM 't.csv' ORDER BY x",
        "SELECT * FROM 't.csv' WHERE x < '2024-02-01'",
        "SELECT * FROM 't.csv' WHERE x BETWEEN 'a' AND 'b'",
        "SELECT rank() OVER (ORDER BY x) FROM 't.csv'",
        "SELECT first_value(id ORDER BY coalesce(x, '')) FROM 't.csv'",
        "SELECT DISTINCT ON (id) * FROM 't.csv' ORDER BY id, x DESC",
        "SELECT x, count(*) FROM 't.csv' GROUP BY x ORDER BY 1",
        "SELECT * FROM dedup('t.csv', key => id, latest => x)",
        "SELECT * FROM sessionize('t.csv', key => id, time => x, gap => '1h')",
        "WITH u AS (SELECT x AS y FROM 't.csv' UNION ALL SELECT 'a') SELECT min(y) FROM u",
        "SELECT 1 WHERE EXISTS (SELECT 1 FROM 't.csv' a JOIN 't.csv' b ON a.x > b.x)",
        "CREATE TABLE t AS SELECT * FROM 't.csv'; SELECT max(x) FROM t",
        "CREATE VIEW t AS SELECT * FROM 't.csv'; COPY (SELECT * FROM t ORDER BY x) TO 'o.csv'",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv'; SELECT max(x) FROM t",
        "CREATE EXTERNAL TABLE t (id INT, x DATE) STORED AS CSV LOCATION 't.csv'",
    ] {
        let run = column(&values, sql);
        let error = run.err.split_once("error: ").map_or("", |(_, error)| error);
        assert!(
            run.status == 1 && error.contains("'01/02/2024'") && error.contains("date_format"),
            "{sql}: {}",
            run.err
        );
    }
    let cast = "SELECT id FROM (SELECT id, x::TEXT AS x FROM dedup('t.csv', key => x, latest => id)) ORDER BY x DESC";
    column(&values, cast).warns("day first", "id\n2\n1\n");
    let stored = "COPY 't.csv' TO 't.parquet'; SET datafusion.execution.parquet.skip_metadata = false; SELECT max(x) AS x FROM 't.parquet'";
    column(&values, stored).warns("day first", "x\n02/01/2024\n");
}

#[test]
fn the_files_of_a_table_settle_a_spelling_together() {
    let folder = Folder::new();
    folder.file("t/a.csv", "ID,day\n1,02/03/2024\n").file("t/b.csv", "id,Day\n2,31/01/2024\n");
    folder.sql("SELECT * FROM 't/' ORDER BY day").prints("ID,day\n2,2024-01-31\n1,2024-03-02\n");
}

#[test]
fn one_file_does_not_change_what_another_means() {
    for (first, second) in [
        ("id,x\n1,2.125\n", "id;x\n2;1,5\n"),
        ("id;x\n1;2.125\n", "id;x\n2;1,5\n"),
        ("id,x\n1,\"1,234\"\n", "id;x\n2;1,5\n"),
        ("id,x\n1,01.02.2024\n", "id,x\n2,01/13/2024\n"),
    ] {
        let folder = Folder::new();
        folder.file("t/a.csv", first).file("t/b.csv", second);
        folder.sql("SELECT max(x) FROM 't/'").fails("is read as text");
    }
}

#[test]
fn dates_that_no_rule_reads_are_not_ordered_as_text() {
    for values in [
        ["31JAN2024", "01FEB2024"],
        ["January 31st, 2024", "February 1st, 2024"],
        ["Wed Jan 31 10:00:00 2024", "Thu Feb 1 10:00:00 2024"],
        ["31/Jan/2024:10:00:00 +0100", "01/Feb/2024:10:00:00 +0100"],
        ["31.01.2024 10:00 CET", "01.02.2024 10:00 CET"],
    ] {
        column(&values, "SELECT max(x) FROM 't.csv'").fails("set date_format");
    }
    column(&["May Road 12", "Jan Smith"], "SELECT max(x) AS x FROM 't.csv'")
        .prints("x\nMay Road 12\n");
}

#[test]
fn whole_numbers_in_folder_names_go_with_fractions() {
    let folder = Folder::new();
    folder.file("t/r=9.5/a.csv", "x\n1\n").file("t/r=11/a.csv", "x\n2\n");
    folder.sql("SELECT max(r) AS r FROM 't/'").prints("r\n11.0\n");
}

#[test]
fn what_could_be_misread_is_refused() {
    let folder = Folder::new();
    folder.file("t.csv", "Sales\nid;x\n1;2\n").file("l.csv", "id,x\n1,5\n");
    folder.sql("SELECT * FROM 't.csv'").fails("set skip => 1");
    folder.sql("SELECT * FROM read_csv('t.csv', skip => 1)").prints("id,x\n1,2\n");
    folder.sql("SELECT * FROM read_csv('l.csv', types => {x: 'INT[]'})").fails("has plain values");
}
