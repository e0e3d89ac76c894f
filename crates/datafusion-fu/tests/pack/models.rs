//! How a session gets at OpenNLP's models. What they answer is tested in their own crate.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::SessionContext;
use datafusion_fu::{Models, allow_models};

use crate::support::{Setup, lines, query, repository};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("examples/data").join(name)).unwrap()
}

fn first_tag(path: &str) -> String {
    format!("SELECT pos_tags([w], '{path}')[1]['tag'] FROM (VALUES ('The')) t(w)")
}

async fn error(ctx: &SessionContext, sql: &str) -> String {
    async { ctx.sql(sql).await?.collect().await }.await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_host_must_allow_models_and_may_allow_only_some() {
    let ctx = Setup::default().context();
    let sql = first_tag(repository().join("examples/data/tagger.bin").to_str().unwrap());
    assert!(error(&ctx, &sql).await.contains("may not read models"));
    let models = Models::new(ctx.runtime_env()).with_paths(|_, _| plan_err!("not here"));
    models.functions().into_iter().for_each(|own| ctx.register_udf(own.as_ref().clone()));
    assert!(error(&ctx, &sql).await.contains("not here"));
    assert!(error(&ctx, &first_tag("xxh3=0 file:///a.bin")).await.contains("not here"));
    allow_models(&ctx);
    assert_eq!(lines(&query(&ctx, &sql).await), ["DT"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_model_is_read_once_from_the_sessions_store_and_counts_as_memory() {
    let (ctx, store) = (Setup::tight(64 << 20), Arc::new(InMemory::new()));
    let bucket = datafusion::execution::object_store::ObjectStoreUrl::parse("mem://b").unwrap();
    ctx.register_object_store(bucket.as_ref(), Arc::clone(&store) as _);
    allow_models(&ctx);
    store.put(&"en/a b.bin".into(), fixture("tagger.bin").into()).await.unwrap();
    let sql = first_tag("mem://b/en/a b.bin");
    assert_eq!(lines(&query(&ctx, &sql).await), ["DT"]);
    assert!(ctx.runtime_env().memory_pool.reserved() > 50_000);
    store.delete(&"en/a b.bin".into()).await.unwrap();
    assert_eq!(lines(&query(&ctx, &sql).await), ["DT"]);
}

#[tokio::test]
async fn another_process_refuses_a_model_that_differs_from_the_planned_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.bin");
    std::fs::write(&path, fixture("tagger.bin")).unwrap();
    let [client, executor] = [(); 2].map(|()| Setup::default().context());
    [&client, &executor].into_iter().for_each(allow_models);
    let plan = client.sql(&first_tag(path.to_str().unwrap())).await.unwrap();
    let plan = plan.into_optimized_plan().unwrap().to_string();
    let pinned = plan.split('"').find(|text| text.starts_with("xxh3=")).unwrap();
    std::fs::write(&path, fixture("tokenizer.bin")).unwrap();
    let message = error(&executor, &first_tag(pinned)).await;
    assert!(message.contains("not the file that the client read"), "{message}");
}
