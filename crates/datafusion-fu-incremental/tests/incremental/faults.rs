//! Failing stores, damaged state and races give an error or the right answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, Volatility, create_udaf};
use datafusion_fu_incremental::{Gc, published};
use futures::future::{join_all, ready};
use object_store::ObjectStoreExt;
use rand::Rng;

use crate::support::store::broken;
use crate::support::{RESULTS, STATE, SUMS, World, date, job, lines, parquet, window};

fn eager_gc(folder: &str) -> Gc {
    Gc::new(folder).keep_used_within(Duration::ZERO).keep_results(1).grace(Duration::ZERO)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_store_call_may_fail() {
    // One call fails, or every call from there on, as when the process dies.
    for stays_broken in [false, true] {
        for failing in 0.. {
            let mut world = World::new(1).with_days(0..2, 5).await;
            let job = job(SUMS).publish(RESULTS);
            let (old, _) = world.answer(&job).await.unwrap();
            world.add(1, "late", 5).await;
            world.add(2, "a", 5).await;
            let new = world.expected(SUMS, 0..=2).await;

            let calls = Arc::new(AtomicUsize::new(0));
            let counted = Arc::clone(&calls);
            world.store.before_each_call(move |_, _| {
                let call = counted.fetch_add(1, SeqCst);
                ready(if call == failing || (stays_broken && call > failing) {
                    Err(broken())
                } else {
                    Ok(())
                })
            });
            let outcome = world.answer(&job).await.map(|(answer, _)| answer);
            for folder in [STATE, RESULTS] {
                eager_gc(folder).run(&world.context()).await.ok();
            }
            world.store.heal();
            let result = lines(published(&world.context(), RESULTS).await.unwrap()).await.unwrap();
            match outcome {
                Ok(answer) => assert_eq!([&answer, &result], [&new; 2], "call {failing}"),
                Err(error) => {
                    assert!(error.to_string().contains("no space left"), "call {failing}: {error}");
                    assert!(result == old || result == new, "call {failing}");
                }
            }
            assert_eq!(world.answer(&job).await.unwrap().0, new, "call {failing}");
            if calls.load(SeqCst) <= failing {
                assert!(failing > 40, "only {failing} calls");
                break;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn damaged_state_is_rebuilt() {
    let mut world = World::new(2).with_days(0..7, 10).await;
    world.check(SUMS, 0..=6).await;
    for round in 0..24 {
        let paths = world.paths("state", "").await;
        for path in &paths {
            let mut bytes = world.get(path).await;
            let at = world.rng.random_range(0..bytes.len().max(1));
            // The first rounds do one kind of damage to everything.
            match if round < 6 { round } else { world.rng.random_range(0..9) } {
                0 => bytes.truncate(at),
                1 => bytes.truncate(bytes.len().saturating_sub(24)),
                2 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 4),
                3 => bytes.iter_mut().take(8).for_each(|byte| *byte = 0xff),
                4 => {
                    bytes = world.get(paths.iter().rfind(|p| p.ends_with(".state")).unwrap()).await
                }
                5 => bytes.clear(),
                _ => continue,
            }
            world.put(path, bytes).await;
        }
        let (_, read) = world.check(SUMS, 0..=6).await;
        assert!(round >= 6 || read >= 6, "round {round} read {read} days");
        assert_eq!(world.check(SUMS, 0..=6).await, (7, 0));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn state_that_is_collected_before_the_merge_is_rebuilt() {
    let mut world = World::new(3).with_days(0..4, 10).await;
    let outcome = job(SUMS).run(&world.context()).await.unwrap();
    for path in world.paths("state", "").await {
        world.remove(&path).await;
    }
    assert_eq!(lines(outcome.answer().unwrap()).await.unwrap(), world.expected(SUMS, 0..=3).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_replaced_at_any_read_is_read_again() {
    for replaced_at in 0.. {
        let mut world = World::new(4).with_days(0..2, 10).await;
        let (path, rows) = (format!("events/day={}/a.parquet", date(1)), world.rows(10));
        let (store, bytes, own) = (Arc::clone(&world.store.inner), parquet(&rows), path.clone());
        let reads = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&reads);
        world.store.before_each_call(move |_, read| {
            let is_due = read == own && counted.fetch_add(1, SeqCst) == replaced_at;
            let (store, bytes, path) = (Arc::clone(&store), bytes.clone(), own.as_str().into());
            async move { if is_due { store.put(&path, bytes.into()).await.map(drop) } else { Ok(()) } }
        });
        let (answer, _) = world.answer(&job(SUMS)).await.unwrap();
        if reads.load(SeqCst) <= replaced_at {
            assert!(replaced_at >= 3);
            break;
        }
        world.files.insert(path, (1, rows));
        assert_eq!(answer, world.expected(SUMS, 0..=1).await, "read {replaced_at}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_day_of_csv_that_is_replaced_at_any_read_is_read_again() {
    const PATH: &str = "events/day=2026-01-02/a.csv";
    for replaced_at in 0.. {
        let world = World::new(11);
        world.put("events/day=2026-01-01/a.csv", "k,x\na,1\n").await;
        world.put(PATH, "k,x\na,2\n").await;
        let (store, reads) = (Arc::clone(&world.store.inner), Arc::new(AtomicUsize::new(0)));
        let counted = Arc::clone(&reads);
        world.store.before_each_call(move |_, read| {
            let is_due = read == PATH && counted.fetch_add(1, SeqCst) == replaced_at;
            let store = Arc::clone(&store);
            async move {
                if is_due {
                    store.put(&PATH.into(), "x,k\n0.5,a\n".into()).await?;
                }
                Ok(())
            }
        });
        let (answer, _) = world.answer(&job(SUMS)).await.unwrap();
        if reads.load(SeqCst) <= replaced_at {
            assert!(replaced_at >= 2);
            assert_eq!(answer, ["a 2 3"]);
            break;
        }
        assert_eq!(answer, ["a 2 1.5"], "read {replaced_at}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_race_each_other_and_the_collector() {
    let world = Arc::new(World::new(5).with_days(0..12, 10).await);
    world.store.before_each_call(|_, _| async {
        tokio::task::yield_now().await;
        Ok(())
    });
    let is_done = Arc::new(AtomicBool::new(false));
    let (ctx, stop) = (world.context(), Arc::clone(&is_done));
    let collector = tokio::spawn(async move {
        while !stop.load(SeqCst) {
            for folder in [STATE, RESULTS] {
                eager_gc(folder).run(&ctx).await.ok();
            }
        }
    });
    let runs = (0..3).map(|start| {
        let world = Arc::clone(&world);
        tokio::spawn(async move {
            let days = start * 2..=start * 2 + 6;
            let (answer, outcome) = match world
                .answer(&job(SUMS).window(window(days.clone())).publish(RESULTS).force(true))
                .await
            {
                Ok(done) => done,
                Err(error) => return assert!(error.to_string().contains("run again"), "{error}"),
            };
            assert_eq!(answer, world.expected(SUMS, days).await);
            assert!(outcome.commit().is_some());
        })
    });
    join_all(runs).await.into_iter().for_each(|run| run.unwrap());
    is_done.store(true, SeqCst);
    collector.await.unwrap();
    let result = lines(published(&world.context(), RESULTS).await.unwrap()).await.unwrap();
    let expected = join_all([0..=6, 2..=8, 4..=10].map(|days| world.expected(SUMS, days))).await;
    assert!(expected.contains(&result));
}

/// A sum whose state is scaled by a number that its version tag does not show.
#[derive(Debug)]
struct Scaled {
    scale: i64,
    total: i64,
}

impl Accumulator for Scaled {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.total +=
            values[0].as_primitive::<Int64Type>().iter().flatten().sum::<i64>() * self.scale;
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.total += states[0].as_primitive::<Int64Type>().iter().flatten().sum::<i64>();
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.total.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok((self.total / self.scale).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_that_changes_the_meaning_of_state_is_noticed() {
    static SCALE: AtomicI64 = AtomicI64::new(1);
    let world = World::new(6).with_days(0..3, 10).await;
    let ctx = world.context();
    ctx.register_udaf(create_udaf(
        "scaled",
        vec![DataType::Int64],
        Arc::new(DataType::Int64),
        Volatility::Immutable,
        Arc::new(|_| Ok(Box::new(Scaled { scale: SCALE.load(SeqCst), total: 0 }))),
        Arc::new(vec![DataType::Int64]),
    ));
    let job = job("SELECT scaled(x) FROM events").function_version("1");
    for (scale, read) in [(1, 3), (1, 0), (10, 3), (10, 0)] {
        SCALE.store(scale, SeqCst);
        let outcome = job.run(&ctx).await.unwrap();
        let answer = lines(outcome.answer().unwrap()).await.unwrap();
        assert_eq!(answer, world.expected("SELECT sum(x) FROM events", 0..=2).await);
        assert_eq!(outcome.report().days_read(), read);
    }
}
