//! Runs every file of `sqllogic/` under each setup. `SLT=dedup` picks files by their path.

use std::path::PathBuf;

use datafusion_fu::sqllogictest::{Adapter, Runner};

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

async fn run_all(setup: Setup) {
    let mut failures = Vec::new();
    for file in files() {
        let mut runner = Runner::new(|| async {
            let ctx = setup.context();
            // A file that expects an operator to decline turns this back on.
            ctx.sql("SET fu.allow_fallback = false").await.unwrap();
            Ok(Adapter::new(ctx))
        });
        runner.add_label(if setup.rewrites { "rewrites" } else { "no-rewrites" });
        if let Err(error) = runner.run_file_async(&file).await {
            failures.push(error.display(false).to_string());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn one_partition() {
    run_all(Setup::default()).await;
}

#[tokio::test]
async fn several_partitions() {
    run_all(Setup { partitions: 4, batch_size: 3, ..Setup::default() }).await;
}

#[tokio::test]
async fn one_partition_without_rewrites_or_operators() {
    run_all(Setup { rewrites: false, operators: false, ..Setup::default() }).await;
}

#[tokio::test]
async fn several_partitions_without_rewrites_or_operators() {
    run_all(Setup {
        partitions: 4,
        batch_size: 3,
        rewrites: false,
        operators: false,
        memory: None,
    })
    .await;
}
