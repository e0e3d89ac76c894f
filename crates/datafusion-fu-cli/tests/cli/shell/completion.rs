use std::time::{Duration, Instant};

use super::Terminal;
use crate::support::Folder;

/// In each case, Tab is pressed at the `|`, and the word before it becomes the second text.
#[track_caller]
fn completes(terminal: &mut Terminal, cases: &[(&str, &str)]) {
    for (typed, word) in cases {
        let (before, after) = typed.split_once('|').unwrap();
        let back = "\x02".repeat(after.chars().count());
        // Ctrl-L clears the screen and draws the buffer again.
        terminal.enter(&format!("\x1b[200~{before}{after}\x1b[201~{back}\t#\x0c"), "\x1b[H");
        terminal.wait_for("dfu> ");
        let kept = before.trim_end_matches(|c: char| c.is_alphanumeric() || "_'\"\\".contains(c));
        assert_eq!(terminal.wait_for("#").replace('\r', ""), format!("{kept}{word}"), "{typed}");
        terminal.press("\x03");
    }
}

fn shell(folder: &Folder) -> Terminal {
    folder.file("towns.csv", "population,Postal code,order\n4200,a,1\n");
    folder.file("logs/a.json", r#"{"port": 1, "client": {"address": {"zip": 7}}}"#);
    let arguments = ["--table", "places=towns.csv", "--param", "path=towns.csv"];
    let mut terminal = Terminal::open(folder, 200, &arguments);
    terminal.enter("CREATE VIEW visits AS SELECT * FROM 'logs/';\r", "done");
    terminal
}

#[test]
fn tables_complete_where_one_may_stand() {
    let cases = [
        ("SELECT * FROM pl|", "places"),
        ("SELECT * FROM places p JOIN v|", "visits"),
        ("SELECT * FROM places p JOIN visits v ON true, pl|", "places"),
        ("WITH recent AS (SELECT 1) SELECT * FROM rec|", "recent"),
        ("SELECT * FROM dedu|", "dedup("),
        ("SELECT * FROM dedup(pl|", "places"),
        ("SELECT * FROM table_diff(places, v|)", "visits"),
        ("SELECT * FROM read_csv(to|", "'towns.csv'"),
        ("SELECT * FROM information_schema.col|", "columns"),
        ("DESCRIBE lo|", "'logs/"),
        ("SUMMARIZE v|", "visits"),
        ("\\d pl|", "places"),
        ("\\h read_p|", "read_parquet"),
        ("\\ec|", "\\echo"),
        ("SELECT * FROM places WHER|", "WHERE"),
        ("SELECT * FROM places -- FROM pl|", "pl"),
    ];
    completes(&mut shell(&Folder::new()), &cases);
}

#[test]
fn columns_complete_from_the_statements_own_tables() {
    let cases = [
        ("SELECT por| FROM visits", "port"),
        ("SELECT por| FROM places", "por"),
        ("SELECT sum(pop|\nFROM 'towns.csv'", "population"),
        ("SELECT pop| FROM read_csv($path)", "population"),
        ("SELECT v.p| FROM places p, visits AS v", "port"),
        ("SELECT v.client.address.| FROM visits v", "zip"),
        ("SELECT client.a| FROM visits", "address"),
        ("SELECT pos| FROM places", "\"Postal code\""),
        ("SELECT \"Pos| FROM places", "\"Postal code\""),
        ("SELECT or| FROM places", "\"order\""),
        ("SELECT 1 FROM places WHERE population > 1 OR population < 0 ord|", "order"),
        ("SELECT extract(year FROM pop|) FROM places", "population"),
        ("SELECT 1 FROM places WHERE 1 IS DISTINCT FROM pop|", "population"),
        ("SELECT 1 FROM places; SELECT po| FROM visits UNION SELECT 1 FROM places", "port"),
        (
            "SELECT 1 FROM places WHERE EXISTS (SELECT 1 FROM visits WHERE port = pop|)",
            "population",
        ),
        (
            "WITH a AS (SELECT 1 AS xylem), b AS (oops), c AS (SELECT * FROM a) SELECT xy| FROM c",
            "xylem",
        ),
        ("SELECT count(*) AS total FROM places ORDER BY tot|", "total"),
        ("SELECT streaming_med| FROM places", "streaming_median"),
    ];
    completes(&mut shell(&Folder::new()), &cases);
}

#[test]
fn named_arguments_complete_once_and_take_their_tables_columns() {
    let cases = [
        ("SELECT * FROM dedup(places, k|", "key => "),
        ("SELECT * FROM dedup(places, k|, key => population)", "k"),
        ("SELECT * FROM visits, dedup(places, key => (1, por|", "por"),
        ("SELECT * FROM places, dedup('logs/', key => po|", "port"),
        ("SELECT * FROM dedup((SELECT 1 AS xylem), key => (x|", "xylem"),
        ("SELECT * FROM dedup(read_csv('towns.csv', del|", "delimiter => "),
        ("SELECT * FROM read_parquet('a', del|", "del"),
    ];
    completes(&mut shell(&Folder::new()), &cases);
}

#[test]
fn completion_leaves_a_pipe_unread() {
    let folder = Folder::new();
    assert!(folder.program("mkfifo", &["rows.csv"]).status().unwrap().success());
    let path = folder.path("rows.csv");
    let writer = std::thread::spawn(move || std::fs::write(path, "xylem\n4200\n"));
    let mut terminal = Terminal::open(&folder, 200, &["--table", "piped=rows.csv"]);
    let cases = [
        ("SELECT xy| FROM piped", "xy"),
        ("SELECT xy| FROM read_csv('rows.csv')", "xy"),
        ("SELECT xy| FROM '/dev/stdin'", "xy"),
    ];
    completes(&mut terminal, &cases);
    assert!(!writer.is_finished());
    terminal.enter("SELECT * FROM piped;\r", "| 4200 ");
}

#[test]
fn completion_gives_up_on_a_server_that_never_answers() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = Folder::new()
        .with("AWS_ENDPOINT_URL", &format!("http://{}", server.local_addr().unwrap()))
        .with("AWS_SKIP_SIGNATURE", "true");
    let (mut terminal, started) = (shell(&folder), Instant::now());
    completes(&mut terminal, &[("SELECT pop| FROM 's3://lake/a.csv', places", "population")]);
    assert!(started.elapsed() < Duration::from_secs(10));
}
