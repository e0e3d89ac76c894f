use crate::support::{Folder, read};

const ROWS: &str = "{\"id\":1,\"name\":\"a b\"}\n{\"id\":2,\"name\":\"é\"}\n";

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    for content in [
        "id,name\n1,a b\n2,é",
        "\u{feff}id,name\r\n1,a b\r\n2,é\r\n",
        "id;name\n1;a b\n2;é\n",
        "id\tname\r1\ta b\r2\té\r",
        "id|name\n1|a b\n2|é\n",
        "id, name\n1, a b\n2, é\n",
        "\n\"id\",\"name\"\n\"1\",\"a b\"\n\n  \n\"2\",\"é\"\n\n",
        "id,name,\n1,a b,\n2,é,\n",
    ] {
        read("t.csv", content).prints(ROWS);
    }
}

#[test]
fn titles_are_skipped_with_a_warning() {
    for (content, line) in [
        ("Sales report\n\nid,name\n1,a b\n2,é\n", "line 3"),
        ("Report,\r\n,\r\nid,name\r\n1,a b\r\n2,é\r\n", "line 3"),
        ("sep=;\nid;name\n1;a b\n2;é\n", "line 2"),
    ] {
        read("t.csv", content).warns(&format!("t.csv: {line}: this is taken as the header"), ROWS);
    }
}

#[test]
fn one_column_is_not_split() {
    read("t.csv", "tags\r\na;b\r\nc;d\r\n").prints("{\"tags\":\"a;b\"}\n{\"tags\":\"c;d\"}\n");
    read("t.csv", "name\nAl\nBo, Jr\n").fails("line 3: the header has 1 fields but this row has 2");
    for content in ["n\n1\n\n2\n", "n\r\n1\r\n\r\n2\r\n", "n\n1\n\n2"] {
        read("t.csv", content).prints("{\"n\":1}\n{\"n\":null}\n{\"n\":2}\n");
    }
    for content in ["n\n1\n\n", "n\r\n1\r\n\r\n"] {
        read("t.csv", content).warns("ends in a blank line", "{\"n\":1}\n{\"n\":null}\n");
    }
}

#[test]
fn no_type_loses_a_value() {
    let content = "zip,phone,huge,id,n,country,ok\n\
        01234,+4930,99999999999999999999,9007199254740993,NA,NA,TRUE\n\
        12345,+4940,+1,1,2.5,DE,false\n";
    read("t.csv", content).prints(concat!(
        r#"{"zip":"01234","phone":"+4930","huge":"99999999999999999999","id":9007199254740993,"n":null,"country":"NA","ok":true}"#,
        "\n",
        r#"{"zip":"12345","phone":"+4940","huge":"+1","id":1,"n":2.5,"country":"DE","ok":false}"#,
        "\n"
    ));
}

#[test]
fn times_keep_their_offsets_decimals_and_years() {
    let content =
        "a,b,c\n2024-01-01T01:00:00+02:00,2024-01-01 00:00:00.123456789,9999-12-31 00:00:00\n";
    read("t.csv", content).prints(concat!(
        r#"{"a":"2023-12-31T23:00:00Z","b":"2024-01-01T00:00:00.123456789","c":"9999-12-31T00:00:00"}"#,
        "\n"
    ));
}

#[test]
fn the_last_row_counts_towards_the_type() {
    let numbers = "1,1\n".repeat(20_000);
    let folder = Folder::new();
    folder.file("t.csv", format!("a,b\n{numbers}0.5,007\n"));
    folder
        .sql("SELECT sum(a) AS a, min(b::TEXT) AS b FROM 't.csv'")
        .warns("'007'", "a,b\n20000.5,007\n");
}

#[test]
fn totals_and_empty_rows_come_with_a_warning() {
    read("t.csv", "a,b\nTotal,3\n").warns("a total", "{\"a\":\"Total\",\"b\":3}\n");
    read("t.csv", "a,b\n,\n").warns("rows of NULLs", "{\"a\":null,\"b\":null}\n");
}

#[test]
fn unnamed_and_repeated_columns_get_names() {
    read("t.csv", ",a,a\n0,1,2\n").prints("{\"column_1\":0,\"a\":1,\"a_2\":2}\n");
}

#[test]
fn faults_are_named_with_their_line() {
    read("t.csv", "a,b\r\n1,2\r\n3")
        .fails("t.csv: line 3: the header has 2 fields but this row has 1");
    read("t.csv", "a,b\n1,\"x\n2,y\n").fails("t.csv: line 2: a quote is never closed");
    read("t.csv", b"a,b\n1,x\n2,\xe9\n").fails("t.csv: line 3: the text is not UTF-8");
    read("t.csv", b"a\0\n\0").fails("encoding => 'utf-16'");
    read("t.csv", "").fails("t.csv: the file is empty");
}

#[test]
fn a_large_file_is_split_between_rows_and_not_within_them() {
    let text = format!("{}\n0,x\n", "y".repeat(10_000));
    let rows: String = (1..=1000).map(|n| format!("{n},\"{text}\"\r\n")).collect();
    Folder::new()
        .file("t.csv", format!("n,text\r\n{rows}"))
        .sql("SELECT count(*) AS rows, sum(n) AS n, count(DISTINCT text) AS texts FROM 't.csv'")
        .prints("rows,n,texts\n1000,500500,1\n");
}

#[test]
fn no_row_is_lost_or_garbled_without_an_error() {
    for (content, message, options, rows) in [
        ("1,x\n2,y\n", "header => false", "header => false", "1,x\n2,y\n"),
        (
            "03.02.2026;A;1,5\n04.02.2026;B;2\n",
            "looks like data",
            "header => false",
            "2026-02-03,A,1.5\n2026-02-04,B,2.0\n",
        ),
        (
            "al@a.org,Al\nbo@b.org,Bo\n",
            "looks like data",
            "header => false",
            "al@a.org,Al\nbo@b.org,Bo\n",
        ),
        ("name,,\nal,x,p\nbo,y,q\n", "skip => 1", "header => true", "al,x,p\nbo,y,q\n"),
        (
            "Account;12;\r\nday;what;sum\r\n2024-01-31;a;1\r\n2024-02-01;b;2\r\n",
            "skip => 1",
            "skip => 1",
            "2024-01-31,a,1\n2024-02-01,b,2\n",
        ),
        ("a,b\n1,\"x \\\"y\\\"\"\n", "escape => '\\'", "escape => '\\'", "1,\"x \"\"y\"\"\"\n"),
        ("a\tb\n1\t\"Big\" sale\n", "quote => ''", "quote => ''", "1,\"\"\"Big\"\" sale\"\n"),
        (
            "a,b\n1,\"x\n2,y\n3,5\"\n",
            "lines that look like rows",
            "quote => ''",
            "1,\"\"\"x\"\n2,y\n3,\"5\"\"\"\n",
        ),
        ("a,b;c\nx,y;z\n", "could be split at", "delimiter => ';'", "\"x,y\",z\n"),
        (
            "a,b\n1,x\na,b\n2,y\n3,z\n",
            "line 3: the header comes again",
            "header => true, all_text => true",
            "1,x\na,b\n2,y\n3,z\n",
        ),
    ] {
        let folder = Folder::new();
        folder.file("t.csv", content).sql("SELECT * FROM 't.csv'").fails(message);
        let run = folder.sql(&format!("SELECT * FROM read_csv('t.csv', {options})"));
        assert_eq!(
            run.out.split_once('\n').map(|(_, rows)| rows),
            Some(rows),
            "{content}{}",
            run.err
        );
    }
}

#[test]
fn a_header_is_told_from_titles_and_data() {
    read("t.csv", "name,,\nal,1,2\n").prints("{\"name\":\"al\",\"column_2\":1,\"column_3\":2}\n");
    read("t.csv", "land,2023,2024\nDE,1,2\n").prints("{\"land\":\"DE\",\"2023\":1,\"2024\":2}\n");
    read("t.csv", "name, first;sum\nA, B;1\n").prints("{\"name, first\":\"A, B\",\"sum\":1}\n");
    read("t.csv", "a,b\n1,\"x\ny, z\"\n").prints("{\"a\":1,\"b\":\"x\\ny, z\"}\n");
}

#[test]
fn a_mark_or_the_option_names_the_encoding() {
    let text = "id,name\n1,a b\n2,é\n";
    let marked = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    read("t.csv", marked().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).prints(ROWS);
    read("t.txt", marked().flat_map(u16::to_be_bytes).collect::<Vec<_>>()).prints(ROWS);
    let folder = Folder::new();
    folder
        .file("t.csv", b"id,name\n1,a b\n2,\xe9\n")
        .sql("SELECT * FROM 't.csv'")
        .fails("encoding => ");
    folder.sql("SELECT * FROM read_csv('t.csv', encoding => 'latin-1')").prints(text);
}
