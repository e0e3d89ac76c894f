//! `dfu` on a terminal.

mod completion;
mod terminal;
mod width;

use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use terminal::Terminal;

use crate::support::Folder;

pub fn interrupt(child: &Child) {
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
}

#[test]
fn the_shell_completes_cancels_and_remembers() {
    let folder = Folder::new().with("AWS_SECRET_ACCESS_KEY", "hush-in-a-variable");
    folder.file("towns.csv", "population\n4200\n");
    let mut terminal = Terminal::open(&folder, 200, &["--table", "t=towns.csv"]);

    terminal.enter("SELECT nope FROM t;\r", "error: ");
    terminal.enter("SELECT max(value % 7) FROM range(1000000000000000);\r", "rows read");
    interrupt(&terminal.child);
    terminal.wait_for("cancelled");
    terminal.enter("SELECT * FROM range(1000000000000000);\r", "the first 100 rows");
    terminal.enter("SELE\t population FROM 'tow\t;\r", "| 4200 ");
    terminal.enter("SELECT 'hush-in-a-variable' AS n;\r", "| n ");
    terminal.enter("SELECT * FROM 's3://id:hush-in-a-url@bucket/key';\r", "error: ");
    terminal
        .enter("COPY t TO 'x.csv' OPTIONS ('aws.secret_access_key'\r'hush-typed');\r", "error: ");
    terminal.enter("SET AWS_SECRET_ACCESS_KEY=hush_unquoted;\r", "error: ");
    terminal
        .enter("SELECT 1 AS plain FROM (SELECT 'x' AS secret) WHERE secret = 'x';\r", "| plain ");
    terminal.enter("\\q\r", "\n");
    assert!(terminal.child.wait().unwrap().success());
    let history = std::fs::read_to_string(folder.path("state/dfu/history")).unwrap();
    assert!(history.contains("SELECT population FROM 'towns.csv';\n"), "{history}");
    assert!(history.contains("WHERE secret = 'x';\n"), "{history}");
    assert!(!history.contains("hush"), "{history}");
}

#[test]
fn a_statement_of_several_lines_is_one_buffer() {
    const UP: &str = "\x1b[A";
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, 80, &[]);
    // Ctrl-E goes to the end of a line.
    terminal.enter(&format!("SELECT 40\r+ 2 AS n{UP}\x050\x1b[B\x05;\r"), "| 402 |");
    terminal.enter(&format!("{UP}{UP}\x050\r"), "| 4002 |");
    terminal.enter("SELECT 'dropped\rmidway\x03", "midway");
    terminal.enter("SELECT ';\r' AS n; -- done\r", r"| ;\n |");
    terminal.enter("SELECT 6 AS n;\x1b[D\x1b\rWHERE false\r", "0 rows");

    let pasted = "CREATE TABLE a AS\rSELECT 1;\rSELECT nope;\rDROP TABLE a;";
    terminal.enter(&format!("\x1b[200~{pasted}\x1b[201~\r"), "error: ");
    terminal.enter("SELECT count(*) + 76 AS n FROM a;\r", "| 77 |");
    terminal.enter("quit\r", "\n");
    assert!(terminal.child.wait().unwrap().success());
    let history = std::fs::read_to_string(folder.path("state/dfu/history")).unwrap();
    assert!(!history.contains("dropped"), "{history}");
}
