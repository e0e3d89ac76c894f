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

#[test]
fn the_rewards_story_gives_a_reason_for_each_transaction() {
    let output = output_of("examples/rewards.sql");
    assert!(output.contains("id,reward\n1,2.4\n6,1.8\n"), "{output}");
    let reasons = "id,dropped_by\n2,rewarded merchant\n3,active account\n4,known account\n\
        5,at least 10\n7,known account\n8,active account\n9,at least 10\n10,known account\n";
    assert!(output.contains(reasons), "{output}");
    assert!(output.contains("2,active account,7,2,5\n3,rewarded merchant,5,1,4\n"), "{output}");
}

#[test]
fn session_statistics_find_the_longest_visit() {
    // The sessions last 4, 2, 18, 0 and 6 minutes.
    let output = output_of("examples/session_statistics.sql");
    assert!(output.contains("mean,deviation,median,p95\n6.0,6.32,4.0,18.0\n"), "{output}");
    assert!(output.ends_with("member,longest\n2,18.0\n"), "{output}");
}

#[test]
fn recommendations_are_counted_per_member_and_item() {
    let output = output_of("examples/recommendations.sql");
    assert!(
        output.contains("1,book,2,1,0\n1,lamp,1,0,1\n2,book,1,0,0\n2,kite,3,2,1\n"),
        "{output}"
    );
}

#[test]
fn the_product_report_has_visits_a_funnel_and_retention() {
    let output = output_of("examples/product_report.sql");
    for part in [
        "2026-03-02,4,7\n2026-03-09,2,3\n2026-03-16,2,2\n",
        "viewed,4,,\ncarted,3,0.75,PT240S\nbought,1,0.33,PT360S\n",
        "2026-03-02,0,3,3\n2026-03-02,1,3,1\n2026-03-02,2,3,1\n2026-03-09,0,1,1\n2026-03-09,1,1,1\n",
    ] {
        assert!(output.contains(part), "{output}");
    }
}
