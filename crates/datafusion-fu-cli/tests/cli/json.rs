use crate::support::{Folder, read};

#[test]
fn lines_arrays_and_indented_objects_give_the_same_rows() {
    let [a, b] = [r#"{"z":"],}\"\\","a":[{"k":1}]}"#, r#"{"z":null,"a":[]}"#];
    for content in [
        format!("{a}\n{b}"),
        format!("\u{feff}{a}\r\n\r\n{b}\r\n"),
        format!("[{a},{b}]"),
        format!("\u{feff} [\n  {a},\n  {{\n \"a\": []\n }}\n]\n"),
    ] {
        read("t.json", content).prints(&format!("{a}\n{b}\n"));
    }
}

#[test]
fn the_last_row_counts_towards_the_columns_and_types() {
    let rows = "{\"a\":1}\n".repeat(20_000);
    Folder::new()
        .file("t.jsonl", rows + r#"{"a":0.5,"late":"2024-01-31","none":{}}"#)
        .sql("SELECT sum(a) AS a, max(late) + INTERVAL '1 day' AS b, count(none) AS c FROM 't.jsonl'")
        .prints("a,b,c\n20000.5,2024-02-01,1\n");
}

#[test]
fn no_type_loses_a_value() {
    read(
        "t.json",
        r#"{"a":123456789012345678901234567890,"b":1e30,"c":9007199254740993,"d":"007"}"#,
    )
    .prints(
        "{\"a\":123456789012345678901234567890,\"b\":1e30,\"c\":9007199254740993,\"d\":\"007\"}\n",
    );
    read("t.json", r#"{"a":1} {"a":"x"}"#).prints("{\"a\":\"1\"}\n{\"a\":\"x\"}\n");
    read("t.json", r#"{"a":[12345678901234567.89,1e-2]} {"a":[ -1 ]}"#)
        .prints("{\"a\":[12345678901234567.89,0.01]}\n{\"a\":[-1.00]}\n");
}

#[test]
fn faults_are_named_with_their_line() {
    read("t.json", "{\"a\":1}\n{\"a\":").fails("t.json: line 2").fails("truncated");
    read("t.json", "[{\"a\":1},\n{\"a\":2}").fails("truncated");
    read("t.json", "{\"a\":1}\n{\"a\":[1]}").fails("line 2").fails("\"a\" holds an array here");
    read("t.json", "[1, 2]").fails("an object for each row");
    read("t.json", "[]").fails("t.json: the file is empty");
    read("t.json", "{\"a\":".repeat(100_000)).fails("nested more than 127 deep");
}

#[test]
fn a_large_array_is_split_between_rows() {
    let text = "y},{".repeat(2500);
    let rows: Vec<_> = (1..=1000).map(|n| format!(r#"{{"n":{n},"text":"{text}"}}"#)).collect();
    Folder::new()
        .file("t.json", format!("[{}]", rows.join(",")))
        .sql("SELECT count(*) AS rows, sum(n) AS n FROM 't.json'")
        .prints("rows,n\n1000,500500\n");
}

#[test]
fn strings_that_look_like_dates_or_numbers_are_typed_or_not_ordered() {
    let folder = Folder::new();
    folder.file("t.json", r#"{"o":{"on":"31/01/2024","cost":"9,5"},"id":"11"} {"o":{"on":"02/03/2024","cost":"10,5"},"id":"10"}"#);
    folder
        .sql("SELECT max(o.on) AS last, min(id) AS id FROM 't.json'")
        .warns("\"o.cost\"", "last,id\n2024-03-02,10\n");
    folder
        .sql("SELECT max(o.cost) FROM 't.json'")
        .fails("error: t.json: column \"o.cost\"")
        .fails("decimal =>");
    folder
        .sql("SELECT max(o.cost) AS cost FROM read_json('t.json', decimal => ',')")
        .prints("cost\n10.5\n");
    folder
        .file("n.json", r#"{"n":1.5}"#)
        .sql("SELECT * FROM read_json('n.json', types => {n: 'INT'})")
        .fails("'1.5' is no Int32");
}
