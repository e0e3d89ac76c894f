/// `TRYBUILD=overwrite` rewrites the snapshots.
#[test]
#[ignore = "the snapshots hold one compiler's wording, and take a second check of DataFusion"]
fn mistakes_are_compile_errors_at_the_users_token() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
