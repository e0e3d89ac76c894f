use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use crate::support::Folder;

const ENDLESS: &str = "SELECT value AS n FROM range(1000000000000000)";

fn start(arguments: &[&str]) -> (Child, impl Iterator<Item = String> + use<>) {
    let folder = Folder::new();
    let mut command = folder.command(&[&["--format", "csv"], arguments].concat());
    let mut child = command.current_dir(env!("CARGO_TARGET_TMPDIR")).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines)
}

fn status_and_errors(child: Child) -> (Option<i32>, String) {
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn piped_statements_are_answered_as_they_arrive() {
    let (mut child, mut lines) = start(&[]);
    for (n, end) in [(1, "\n"), (2, "")] {
        write!(child.stdin.as_mut().unwrap(), "SELECT {n} AS a;{end}").unwrap();
        assert_eq!(lines.by_ref().take(2).collect::<Vec<_>>(), ["a", &n.to_string()]);
    }
    assert_eq!(status_and_errors(child), (Some(0), String::new()));
}

#[test]
fn results_stream_and_a_closed_pipe_is_quiet() {
    for format in ["table", "csv", "json", "ndjson"] {
        let (child, lines) = start(&["-c", &format!("\\format {format}\n{ENDLESS}")]);
        assert_eq!(lines.take(5).count(), 5);
        assert_eq!(status_and_errors(child), (Some(141), String::new()));
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_script_with_130() {
    let busy = format!("SELECT 1; SELECT max(n % 7) FROM ({ENDLESS})");
    // Busy computing, blocked on a full pipe, and waiting for input.
    for script in [busy.as_str(), ENDLESS, "SELECT 1"] {
        let (mut child, mut lines) = start(&["--threads", "1"]);
        let mut input = child.stdin.take().unwrap();
        writeln!(input, "{script};").unwrap();
        lines.nth(1).unwrap();
        crate::shell::interrupt(&child);
        assert_eq!(status_and_errors(child), (Some(130), String::new()));
    }
}
