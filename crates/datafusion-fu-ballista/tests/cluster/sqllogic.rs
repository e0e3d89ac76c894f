//! Runs every file of `sqllogic/` on two executors. `SLT=dedup` picks files by their path.

use std::path::PathBuf;

use datafusion_fu::distributed::rebuild;
use datafusion_fu::sqllogictest::{Adapter, Runner};

use crate::support::{Cluster, partitions, repository};

fn files() -> Vec<PathBuf> {
    let list = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let wanted = std::env::var("SLT").unwrap_or_default();
    let files = list(repository().join("sqllogic")).flat_map(list);
    let mut files: Vec<_> = files.filter(|path| path.to_str().unwrap().contains(&wanted)).collect();
    files.sort();
    assert!(!files.is_empty(), "no .slt file matches {wanted:?}");
    files
}

#[tokio::test]
async fn the_suite_passes_on_two_executors() {
    let cluster = Cluster::new(2);
    let mut failures = Vec::new();
    for file in files() {
        let context = || {
            let ctx = cluster.context(partitions(4).with_batch_size(3));
            let state = rebuild(&ctx.state(), datafusion_fu::dialect::with_dialect);
            *ctx.state_ref().write() = state;
            datafusion_fu::allow_models(&ctx);
            ctx
        };
        let mut runner = Runner::new(|| async {
            let ctx = context();
            ctx.sql("SET fu.allow_fallback = false").await?;
            Ok(Adapter::new(ctx))
        });
        runner.add_label("rewrites");
        runner.add_label("corrections");
        if let Err(error) = runner.run_file_async(&file).await {
            failures.push(error.display(false).to_string());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
