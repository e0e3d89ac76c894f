use crate::support::Folder;

/// Runs a script of `examples/` from the repository's root, and gives what it prints.
fn output_of(script: &str) -> String {
    let mut command = Folder::new().command(&["--format", "csv", "-f", script]);
    let output = command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).output();
    let output = output.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_tour_runs() {
    let output = output_of("examples/tour.sql");
    assert!(output.starts_with("dedup: each plane's latest flight\ntailnum,"), "{output}");
    // Counted with DuckDB.
    assert!(output.contains("destinations,planes\n1,798\n2,650\n3,1700\n"), "{output}");
}
