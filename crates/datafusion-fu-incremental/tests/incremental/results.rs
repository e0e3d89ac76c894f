//! Publishing and collecting.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::prelude::SessionContext;
use datafusion_fu_incremental::{Gc, Incremental, published};
use futures::future::ready;
use object_store::Error;
use tokio::sync::Notify;

use crate::support::{RESULTS, STATE, SUMS, World, job, lines, parquet, window};

async fn newest(world: &World) -> datafusion::error::Result<Vec<String>> {
    lines(published(&world.context(), RESULTS).await?).await
}

#[tokio::test]
async fn a_result_of_format_1_opens() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/published-v1");
    let rows = lines(published(&SessionContext::new(), folder).await.unwrap()).await.unwrap();
    assert_eq!(rows, ["home 3", "search 1"]);
}

#[tokio::test]
async fn the_job_that_published_format_1_goes_on_and_no_other() {
    let world = World::new(1);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/published-v1");
    let commit = "commits/000000000002.json";
    world
        .put(&format!("out/{commit}"), std::fs::read(format!("{fixture}/{commit}")).unwrap())
        .await;
    let pages: ArrayRef = Arc::new(StringArray::from(vec!["home"]));
    let rows = parquet(&RecordBatch::try_from_iter([("column1", pages)]).unwrap());
    let views = job("SELECT column1 AS page, count(*) AS views FROM events GROUP BY page");
    let views = views.publish(RESULTS);
    world.put("events/day=2026-01-01/a.parquet", rows.clone()).await;
    world.refuses(views.clone(), "a result up to 2026-01-02").await;
    world.put("events/day=2026-01-02/a.parquet", rows).await;
    world.refuses(job("SELECT count(*) FROM events").publish(RESULTS), "another query").await;
    assert_eq!(world.answer(&views).await.unwrap().1.commit(), Some(3));
    assert_eq!(newest(&world).await.unwrap(), ["home 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_from_older_files_never_supersedes_a_newer_one() {
    let mut world = World::new(1).with_days(0..2, 5).await;
    let (is_waiting, may_go) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let mut gate = Some((Arc::clone(&is_waiting), Arc::clone(&may_go)));
    world.store.before_each_call(move |verb, _| {
        let gate = gate.take_if(|_| verb == "create");
        async move {
            if let Some((is_waiting, may_go)) = gate {
                is_waiting.notify_one();
                may_go.notified().await;
            }
            Ok(())
        }
    });
    let ctx = world.context();
    let slow = tokio::spawn(async move { job(SUMS).publish(RESULTS).run(&ctx).await });
    is_waiting.notified().await;
    let gc = Gc::new(RESULTS).grace(Duration::ZERO);
    assert_eq!(gc.run(&world.context()).await.unwrap().files, 0, "it may yet commit");
    world.add(1, "late", 5).await;
    assert_eq!(world.answer(&job(SUMS).publish(RESULTS)).await.unwrap().1.commit(), Some(1));
    may_go.notify_one();
    assert_eq!(slow.await.unwrap().unwrap().commit(), Some(2));
    assert_eq!(newest(&world).await.unwrap(), world.expected(SUMS, 0..=1).await);
    assert_eq!(gc.run(&world.context()).await.unwrap().files, 1, "the first try of the slow run");
}

#[tokio::test]
async fn a_conflict_is_tried_again_and_a_store_that_overwrites_is_refused() {
    let world = World::new(2).with_days(0..2, 5).await;
    let objects = Arc::clone(&world.store.inner);
    world.store.before_each_call(move |verb, path| {
        let (objects, overwritten) =
            (Arc::clone(&objects), (verb == "create").then(|| path.into()));
        async move {
            let Some(path) = overwritten else { return Ok(()) };
            object_store::ObjectStoreExt::delete(objects.as_ref(), &path).await
        }
    });
    world.refuses(job(SUMS).publish(RESULTS), "publishing needs a conditional put").await;
    assert!(newest(&world).await.unwrap_err().to_string().contains("nothing is published"));

    let mut conflicts = 0..3;
    world.store.before_each_call(move |verb, path| {
        let is_busy = verb == "create" && path.contains("commits") && conflicts.next().is_some();
        let conflict = Error::AlreadyExists { path: path.into(), source: "409".into() };
        ready(if is_busy { Err(conflict) } else { Ok(()) })
    });
    assert_eq!(world.answer(&job(SUMS).publish(RESULTS)).await.unwrap().1.commit(), Some(1));
    assert_eq!(newest(&world).await.unwrap(), world.expected(SUMS, 0..=1).await);
}

#[tokio::test]
async fn publishing_is_whole_or_refused() {
    let world = World::new(2).with_days(0..2, 5).await;
    let capped = job(SUMS).publish(RESULTS).max_days_per_run(1);
    assert_eq!(capped.run(&world.context()).await.unwrap().commit(), None);
    world.store.before_each_call(|verb, _| {
        let lacking = Error::NotImplemented { operation: verb.into(), implementer: "test".into() };
        ready(if verb == "create" { Err(lacking) } else { Ok(()) })
    });
    world.refuses(capped.clone(), "publishing needs a conditional put").await;
    assert_eq!(world.check(SUMS, 0..=1).await, (2, 0));
    assert!(newest(&world).await.unwrap_err().to_string().contains("nothing is published"));

    world.store.heal();
    for (record, message) in [("{\"format\": 2}", "has format 2"), ("{\"form", "is damaged")] {
        world.put("out/commits/000000000001.json", record).await;
        assert!(newest(&world).await.unwrap_err().to_string().contains(message));
    }
    capped.run(&world.context()).await.unwrap();
    Gc::new(RESULTS).grace(Duration::ZERO).run(&world.context()).await.unwrap();
    assert_eq!(newest(&world).await.unwrap(), world.expected(SUMS, 0..=1).await);
}

#[tokio::test]
async fn the_collector_keeps_what_is_in_use_and_what_is_not_ours() {
    let mut world = World::new(3).with_days(0..8, 5).await;
    let ctx = world.context();
    for start in 0..5 {
        job(SUMS).window(window(start..=start + 3)).publish(STATE).run(&ctx).await.unwrap();
    }
    let namespace = world.paths("state", ".state").await[0].rsplit_once('/').unwrap().0.to_owned();
    let foreign =
        ["state/notes.txt", "state/results/mine/result.parquet", &format!("{namespace}/my.state")];
    for path in foreign {
        world.put(path, "keep").await;
    }
    let gc = Gc::new(STATE).keep_results(2);
    assert_eq!(gc.clone().keep_used_within(Duration::ZERO).run(&ctx).await.unwrap().files, 0);
    let gc = gc.grace(Duration::ZERO);
    assert_eq!(gc.run(&ctx).await.unwrap().files, 3, "old results");
    assert_eq!(world.paths("state/commits", "").await.len(), 5);

    gc.clone().keep_used_within(Duration::ZERO).run(&ctx).await.unwrap();
    // Days 4 to 7, their three blocks, and the foreign file.
    assert_eq!(world.paths("state", ".state").await.len(), 8);
    assert_eq!(world.check(SUMS, 3..=7).await, (4, 1));
    assert_eq!(
        lines(published(&ctx, STATE).await.unwrap()).await.unwrap(),
        world.expected(SUMS, 4..=7).await
    );
    for path in foreign {
        assert_eq!(world.get(path).await, b"keep");
    }
    world.remove("state/_fu_incremental").await;
    assert!(gc.run(&ctx).await.unwrap_err().to_string().contains("nothing in it is deleted"));
}

#[tokio::test]
async fn the_collector_leaves_nothing_of_a_source_that_is_no_longer_read() {
    let mut world = World::new(4).with_days(0..2, 5).await;
    world.add_at(&format!("old/day={}/a.parquet", crate::support::date(0)), 0, 5).await;
    let ctx = world.context();
    let old = Incremental::new(SUMS).source("events", "mem://bucket/old").state(STATE);
    old.run(&ctx).await.unwrap();
    let of_old = world.paths("state/cache", "").await;
    assert!(of_old.iter().any(|path| path.contains("columns-")));
    job(SUMS).run(&ctx).await.unwrap();
    let mut of_new = world.paths("state/cache", "").await;
    of_new.retain(|path| !of_old.contains(path));

    Gc::new(STATE).keep_used_within(Duration::ZERO).grace(Duration::ZERO).run(&ctx).await.unwrap();
    assert_eq!(world.paths("state/cache", "").await, of_new);
}
