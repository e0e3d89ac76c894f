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
