//! `read_csv` and its kin, external tables, pipes and Arrow.

use std::io::Write;

use crate::support::{Folder, Run};

#[test]
fn a_call_takes_paths_and_options() {
    let folder = Folder::new();
    folder.file("a'' b.txt", "n:s\n1:-\n").file("d/m=01/b.csv", "n:s\n2:x\n");
    folder
        .sql("SELECT * FROM read_csv(['a'''' b.txt', 'd/m=01/b.csv'], delimiter => ':', nulls => '-', filename => true) ORDER BY n")
        .prints("n,s,filename\n1,,a'' b.txt\n2,x,d/m=01/b.csv\n");
    folder
        .sql("SELECT n, m FROM dedup(read_csv('d', delimiter = ':', types => {n: 'DECIMAL(3, 1)', m: INT}), key => s, latest => n)")
        .prints("n,m\n2.0,1\n");
    folder
        .run(&[
            "--format",
            "csv",
            "-t",
            "t=read_csv('d', delimiter => ':')",
            "-c",
            "SELECT s FROM t",
        ])
        .prints("s\nx\n");
    for (call, message) in [
        ("read_csv()", "read_csv: the first argument must be a path"),
        (
            "read_csv('d', sep => ':')",
            "there is no option sep for this format; the options are header, delimiter",
        ),
        ("read_parquet('d', header => true)", "read_parquet: there is no option header"),
        ("read_csv('d', delimiter => '::')", "delimiter must be one ASCII character"),
        ("read_csv('d', skip => -1)", "skip must be a constant"),
        ("read_csv('d', encoding => 'klingon')", "encoding must be a name such as"),
        ("read_csv('d', date_format => 'DD/MM')", "a strftime format"),
        ("read_csv('d', types => {x: 'INT'})", "types names \"x\", but the columns are"),
        ("read_csv('d', types => {m: 'INT) FROM t'})", "which is none"),
        (
            "read_csv('d', delimiter => ':', types => {s: 'INT'})",
            "b.csv: column \"s\": 'x' is no Int32",
        ),
    ] {
        folder.sql(&format!("SELECT * FROM {call}")).fails(message);
    }
}

#[test]
fn an_external_table_is_read_as_a_path_is() {
    let folder = Folder::new();
    folder
        .file("t/2024/a.csv", "Day;Sum\n31/01/2024;1,5\n")
        .file("q.csv", "1,\"a\"b\n")
        .file("j.json", r#"{"ID":1}"#);
    let read =
        |table: &str| folder.sql(&format!("CREATE EXTERNAL TABLE t {table}; SELECT * FROM t"));
    read("STORED AS CSV LOCATION 't/'").prints("Day,Sum\n2024-01-31,1.5\n");
    read("(sum DECIMAL(4, 2), day DATE) STORED AS CSV LOCATION 't/'")
        .prints("sum,day\n1.50,2024-01-31\n");
    read("(a TEXT, b TEXT) STORED AS CSV LOCATION 't/'").prints("a,b\n31/01/2024,\"1,5\"\n");
    read("(a TEXT, b TEXT, c TEXT) STORED AS CSV LOCATION 't/'").fails("it has 2 columns");
    read("(a INT, b TEXT) STORED AS CSV LOCATION 'q.csv' OPTIONS ('has_header' 'false')")
        .fails("q.csv: line 1: text follows");
    read("(id INT) STORED AS JSON LOCATION 'j.json'").fails("as \"ID\"");
    folder.file("c.csv", "# a \"note\n1:\"x\"\n# more\n2\n");
    read("(a INT, b TEXT) STORED AS CSV LOCATION 'c.csv' OPTIONS ('has_header' 'false', 'delimiter' ':', 'comment' '#', 'truncated_rows' 'true')")
        .prints("a,b\n1,x\n2,\n");
}

#[test]
fn standard_input_is_a_table() {
    let folder = Folder::new();
    let piped = |sql: &str, input: &str| folder.pipe(&["--format", "csv", "-c", sql], input);
    piped("SELECT sum(n) AS n FROM '-'; SELECT count(*) AS n FROM '/dev/stdin'", "n\n1\n2\n")
        .prints("n\n3\nn\n2\n");
    piped("SELECT * FROM dedup('-', key => k, latest => n)", r#"{"k":1,"n":1} {"k":1,"n":2}"#)
        .prints("k,n\n1,2\n");
    piped(
        "CREATE EXTERNAL TABLE t (n INT) STORED AS CSV LOCATION '/dev/stdin'; SELECT * FROM t",
        "n\n1\n",
    )
    .prints("n\n1\n");
    piped("SELECT * FROM '-'", "").fails("standard input: the file is empty");
    folder.pipe(&[], "SELECT * FROM '-';\nn\n").fails("give the statements with -c or -f");
    folder.file("b.csv", "n\n1\n");
    assert_eq!(folder.pipe(&["diff", "-", "b.csv"], "n\n2\n").status, 1);
}

#[test]
fn arrow_is_written_as_a_stream_and_read_in_both_forms() {
    let folder = Folder::new();
    let stream =
        |sql: &str| folder.command(&["--format", "arrow", "-c", sql]).output().unwrap().stdout;
    let rows = "SELECT 1::SMALLINT AS n, [{a: 'x'}] AS s, TIMESTAMP '2024-01-31 10:00:00' AS t";
    let shown = "n,s,t\n1,\"[{\"\"a\"\":\"\"x\"\"}]\",2024-01-31T10:00:00\n";
    let mut reader =
        folder.command(&["--format", "csv", "-c", "SELECT * FROM '-'"]).spawn().unwrap();
    reader.stdin.take().unwrap().write_all(&stream(rows)).unwrap();
    Run::of(reader).prints(shown);
    folder.sql(&format!("COPY ({rows}) TO 'd/a.arrow'; SELECT * FROM 'd/a.arrow'")).prints(shown);
    folder
        .file("d/b.arrow", stream("SELECT 70000 AS n"))
        .sql("SELECT sum(n) AS n, count(t) AS t FROM 'd/'")
        .prints("n,t\n70001,1\n");
    folder.file("cut.arrows", stream("SELECT 1 / (value - 50000) FROM range(60000)"));
    folder.sql("SELECT count(*) FROM 'cut.arrows'").fails("cut.arrows: the file is");
}
