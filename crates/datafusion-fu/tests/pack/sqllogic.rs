//! Runs every file of `sqllogic/` under each setup. `SLT=dedup` picks files by their path.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

use datafusion_fu::distributed::rebuild;
use datafusion_fu::sqllogictest::{Adapter, Runner};
use datafusion_fu::{corrections, dialect};
use futures::FutureExt;

use crate::support::{Setup, repository};

fn files() -> Vec<PathBuf> {
    let list = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let wanted = std::env::var("SLT").unwrap_or_default();
    let mut files: Vec<_> = list(repository().join("sqllogic"))
        .filter(|path| path.is_dir())
        .flat_map(list)
        .filter(|path| path.extension().is_some_and(|extension| extension == "slt"))
        .filter(|path| path.to_str().unwrap().contains(&wanted))
        .collect();
    files.sort();
    assert!(!files.is_empty(), "no .slt file matches {wanted:?}");
    files
}

fn is_in(file: &Path, folder: &str) -> bool {
    file.parent().is_some_and(|own| own.ends_with(folder))
}

/// `is_as_dfu` turns the corrections and the dialect on for a file that does not need them.
async fn run(file: &Path, setup: Setup, is_corrected: bool, is_as_dfu: bool) -> Result<(), String> {
    let has_dialect = is_as_dfu || is_in(file, "dialect");
    let is_corrected = is_corrected || has_dialect;
    let mut runner = Runner::new(|| async {
        let ctx = setup.context();
        datafusion_fu::allow_models(&ctx);
        if has_dialect {
            let state = rebuild(&ctx.state(), dialect::with_dialect);
            *ctx.state_ref().write() = state;
        } else if is_corrected {
            corrections::register(&ctx).unwrap();
        }
        // A file that expects an operator to decline turns this back on.
        ctx.sql("SET fu.allow_fallback = false").await.unwrap();
        Ok(Adapter::new(ctx))
    });
    runner.add_label(if setup.rewrites { "rewrites" } else { "no-rewrites" });
    runner.add_label(if is_corrected { "corrections" } else { "no-corrections" });
    runner.run_file_async(file).await.map_err(|error| error.display(false).to_string())
}

/// The pack's own functions must be right with or without the corrections.
async fn run_all(setup: Setup, is_as_dfu: bool) {
    let mut failures = Vec::new();
    for file in files() {
        failures.extend(run(&file, setup, is_in(&file, "corrections"), is_as_dfu).await.err());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn every_correction_is_still_needed() {
    let mut needless = Vec::new();
    for file in files().into_iter().filter(|file| is_in(file, "corrections")) {
        let stock = run(&file, Setup { partitions: 2, ..Setup::default() }, false, false);
        // Some of the faults are panics.
        if AssertUnwindSafe(stock).catch_unwind().await.is_ok_and(|outcome| outcome.is_ok()) {
            needless.push(file);
        }
    }
    assert!(
        needless.is_empty(),
        "DataFusion passes these by itself, so delete their corrections: {needless:?}"
    );
}

#[tokio::test]
async fn several_partitions_with_corrections() {
    run_all(Setup { partitions: 4, batch_size: 3, ..Setup::default() }, true).await;
}

#[tokio::test]
async fn one_partition() {
    run_all(Setup::default(), false).await;
}

#[tokio::test]
async fn several_partitions() {
    run_all(Setup { partitions: 4, batch_size: 3, ..Setup::default() }, false).await;
}

#[tokio::test]
async fn one_partition_without_rewrites_or_operators() {
    run_all(Setup { rewrites: false, operators: false, ..Setup::default() }, false).await;
}

#[tokio::test]
async fn several_partitions_without_rewrites_or_operators() {
    run_all(
        Setup { partitions: 4, batch_size: 3, rewrites: false, operators: false, memory: None },
        false,
    )
    .await;
}
