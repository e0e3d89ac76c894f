use crate::support::Folder;

const PASSES: &str = "statement ok\nCREATE TABLE made AS SELECT * FROM t, u, 'a.csv' v(c) WHERE false\n\n\
    query I\nSELECT t.a + u.b FROM t, u\n----\n3\n";

#[test]
fn each_file_gets_a_fresh_session_with_the_tables() {
    Folder::new()
        .file("a.csv", "a\n1\n")
        .file("b.csv", "b\n2\n")
        .file("suite/1.slt", PASSES)
        .file("suite/2.slt", format!("\u{feff}{}", PASSES.replace('\n', "\r\n")))
        .run(&["--table", "t=a.csv", "test", "--table", "u=b.csv", "suite"])
        .prints("ok suite/1.slt\nok suite/2.slt\n2 passed, 0 failed\n");
}

#[test]
fn every_failure_is_reported() {
    let folder = Folder::new();
    folder
        .file("wrong.slt", "\nquery I\nSELECT 1\n----\n2\n")
        .file("empty.slt", "")
        .file("bad.slt", "querry I\n");
    folder.file("right.slt", "query I\nSELECT 1\n----\n1\n");
    let run = folder.run(&["test", "wrong.slt", "empty.slt", "bad.slt", "gone.slt", "right.slt"]);
    run.fails("wrong.slt:2")
        .fails("empty.slt: the file has no")
        .fails("bad.slt:1")
        .fails("gone.slt: ");
    assert!(
        run.out.ends_with("FAILED gone.slt\nok right.slt\n1 passed, 4 failed\n"),
        "{}",
        run.out
    );
}

#[test]
fn a_file_goes_on_after_a_failure() {
    let script = "query I\nSELECT 1\n----\n2\n\nstatement ok\nSELECT nothing\n\n\
        query I\nSELECT 3\n----\n3\n\nquery error\nSELECT 4\n\nhalt\n\nquery I\nSELECT 5\n----\n6\n";
    let run = Folder::new().file("a.slt", script).run(&["test", "a.slt"]);
    let places: Vec<_> = run.err.lines().filter(|line| line.starts_with("at ")).collect();
    assert_eq!(places, ["at a.slt:1", "at a.slt:6", "at a.slt:14"]);
    assert_eq!((run.status, run.out.as_str()), (1, "FAILED a.slt\n0 passed, 1 failed\n"));
}

#[test]
fn an_update_changes_only_the_results() {
    let script = |count: &str, types: &str, rows: &str, last: &str| {
        format!(
            "# A comment.  \nstatement ok\nCREATE TABLE t (x INT)\n\n\n\
             statement count {count}\nINSERT INTO t VALUES (2), (1)\n\n\
             # Right as it is.\nquery  II\nSELECT 1, 2\n----\n1    2\n\n\
             query {types} rowsort\nSELECT x, -- why\n  'a' || chr(10) || 'b' FROM t\n----\n{rows}\n\
             query I\nSELECT max(x) FROM t{last}"
        )
    };
    let old = script("9", "I", "5\n6\n7\n", "");
    let new = script("2", "IT", "1 a b\n2 a b\n", "\n----\n2\n");
    for saved in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let folder = Folder::new();
        let update = || folder.run(&["test", "--update", "a.slt"]);
        folder.file("a.slt", saved(&old));
        update().prints("updated a.slt\n0 passed, 1 updated, 0 failed\n");
        assert_eq!(std::fs::read_to_string(folder.path("a.slt")).unwrap(), saved(&new));
        update().prints("ok a.slt\n1 passed, 0 updated, 0 failed\n");
        assert_eq!(folder.files(), ["a.slt"]);
    }
}

#[test]
fn an_update_writes_no_error_and_loses_no_text() {
    const STALE: &str = "query I\nSELECT 1\n----\n2\n";
    let folder = Folder::new();
    folder.file("part.slt", STALE);
    for (script, message) in [
        (format!("statement ok\nSELECT nothing\n\n{STALE}"), "because a statement failed"),
        ("query I\nSELECT nothing\n----\n1\n".to_owned(), "query failed"),
        ("query error\nSELECT 1\n".to_owned(), "expected to fail"),
        (format!("{STALE}# Why.\n"), "end them with an empty line"),
        (format!("{STALE} \n{STALE}"), "end them with an empty line"),
        ("query T\nSELECT ' '\n----\nx\n".to_owned(), "all spaces"),
        ("include part.slt\n".to_owned(), "part.slt:1"),
    ] {
        folder.file("a.slt", &script).run(&["test", "--update", "a.slt"]).fails(message);
        assert_eq!(std::fs::read_to_string(folder.path("a.slt")).unwrap(), script);
    }
    assert_eq!(std::fs::read_to_string(folder.path("part.slt")).unwrap(), STALE);
}

#[cfg(unix)]
#[test]
fn an_update_that_cannot_be_written_leaves_the_file() {
    let folder = Folder::new();
    let script = "query I\nSELECT * FROM range(9999)\n";
    folder.file("a.slt", script);
    let mut full_disk = folder.after("trap '' XFSZ; ulimit -f 1", &["test", "--update", "a.slt"]);
    crate::support::Run::of(full_disk.spawn().unwrap()).fails("the file is not updated");
    assert_eq!(std::fs::read_to_string(folder.path("a.slt")).unwrap(), script);
    assert_eq!(folder.files(), ["a.slt"]);
}
