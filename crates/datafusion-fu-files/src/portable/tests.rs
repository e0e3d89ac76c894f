use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;

use super::*;
use crate::{FileSchema, is_unread, sql};

#[tokio::test]
async fn a_copy_of_a_path_is_not_taken_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let [path, copy] = ["a.csv", "b.csv"].map(|name| folder.path().join(name));
    std::fs::write(&path, "x\n1\n").unwrap();
    std::fs::write(&copy, "x\n2\n").unwrap();
    let ctx = SessionContext::new();
    FileSchema::register(&ctx, &[]).unwrap();
    let rows = sql(&ctx, &format!("SELECT * FROM '{}'", path.display())).await.unwrap();
    let plan = rows.create_physical_plan().await.unwrap();
    let sent = stand_in(&scan_for_executors(&plan, true).unwrap()).unwrap();
    let read = || collect(scan_on_arrival(&sent).unwrap(), ctx.task_ctx());
    assert_eq!(read().await.unwrap()[0].num_rows(), 1);
    std::fs::rename(copy, &path).unwrap();
    assert!(is_unread(&read().await.unwrap_err()));
    std::fs::remove_file(path).unwrap();
    assert!(is_unread(&read().await.unwrap_err()));
}
