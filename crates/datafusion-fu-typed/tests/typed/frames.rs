use datafusion::prelude::*;
use datafusion_fu::{DataFrameExt, Sessions};
use datafusion_fu_typed::{Dedup, IntoTyped, Pred, Row, TypedFrame, pred, proj};
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;

use crate::support::{message, sql};

#[derive(Row, Deserialize, Debug, PartialEq)]
struct Login {
    user: User,
    ts: i64,
    r#type: Option<String>,
}

#[derive(Row, Deserialize, Debug, PartialEq)]
struct User {
    name: String,
}

async fn logins() -> TypedFrame<Login> {
    let rows = "('a', 1, 'web'), ('a', 50, NULL), ('b', 7, 'app')";
    let query = format!("SELECT {{name: n}} AS user, ts, type FROM (VALUES {rows}) t(n, ts, type)");
    sql(&query).await.typed().unwrap()
}

async fn times(frame: TypedFrame<Login>) -> Vec<i64> {
    let mut times = frame.select(proj!(|l: &Login| l.ts)).unwrap().collect().await.unwrap();
    times.sort();
    times
}

#[tokio::test]
async fn typed_frames_compose_with_the_pack() {
    let (key, ts) = (proj!(|l: &Login| l.user.name).exprs(), proj!(|l: &Login| l.ts).exprs());
    let latest = logins().await.dedup(Dedup::latest(key.clone(), ts)).unwrap();
    assert_eq!(times(latest.clone()).await, [7, 50]);
    assert_eq!(times(latest.filter(pred!(|l: &Login| l.ts < 10)).unwrap()).await, [7]);

    #[derive(Row, Deserialize)]
    struct Numbered<T> {
        ts: T,
        session_number: i64,
    }
    let sessions = Sessions::new(key, col("ts"), lit(10));
    let numbered = logins().await.transform::<Numbered<i64>>(|f| f.sessionize(sessions)).unwrap();
    let later = numbered.filter(pred!(|n: &Numbered<i64>| n.session_number > 1)).unwrap();
    assert_eq!(later.collect().await.unwrap().iter().map(|n| n.ts).collect::<Vec<_>>(), [50]);
}

#[tokio::test]
async fn a_projection_can_be_filtered_again() {
    let pairs = logins().await.select(proj!(|l: &Login| (l.user, l.ts * 2))).unwrap();
    let doubled = pairs.filter(pred!(|pair: &(User, i64)| pair.0.name == "a")).unwrap();
    let doubled = doubled.select(proj!(|pair: &(User, i64)| pair.1)).unwrap();
    assert_eq!(doubled.filter(pred!(|n: &i64| *n > 2)).unwrap().collect().await.unwrap(), [100]);
}

#[tokio::test]
async fn filter_rust_sees_only_the_rows_that_earlier_filters_keep() {
    let known = logins().await.filter(pred!(|l: &Login| l.r#type.is_some())).unwrap();
    let web = known.filter_rust(|l| l.r#type.as_ref().unwrap().chars().rev().eq("bew".chars()));
    assert_eq!(times(web.unwrap()).await, [1]);
}

#[test]
fn captures_run_once_and_only_behind_their_guards() {
    let calls = std::sync::atomic::AtomicI64::new(0);
    let next = || calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 10;
    assert_eq!(pred!(|l: &Login| next() < l.ts).expr(), col("ts").gt(lit(10i64)));
    assert_eq!(next(), 11);

    let at_least = |least: Option<i64>| -> Pred<'static, Login> {
        pred!(move |l: &Login| l.ts > 0 && least.is_some() && l.ts >= least.unwrap())
    };
    assert_eq!(at_least(None).expr(), lit(false));
    let narrow = 3i32;
    assert_eq!(pred!(|l: &Login| l.ts > narrow.into()).expr(), col("ts").gt(lit(3i64)));
    assert_eq!(
        pred!(|l: &Login| l.ts == 5_000_000_000).expr(),
        col("ts").eq(lit(5_000_000_000i64))
    );
}

#[tokio::test]
async fn a_divisor_of_zero_is_refused_at_planning() {
    for divisor in [0, -1] {
        let frame = logins().await.filter(pred!(|l: &Login| l.ts % divisor == 0));
        let plan = async { frame?.into_frame().create_physical_plan().await };
        assert!(message(plan.await).contains(&format!("divisor must be above 0, got {divisor}")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_keeps_the_order_and_can_be_left_early() {
    let task = tokio::spawn(async {
        let pred = pred!(|n: &i64| n % 2 == 0);
        let endless = sql("SELECT value FROM range(1000000000000)").await.typed::<i64>()?;
        let first = endless.filter(pred)?.stream().await?.take(3).count().await;
        let sorted = sql("SELECT value FROM range(50000) ORDER BY 1 DESC").await.typed::<i64>()?;
        sorted.stream().await?.try_collect::<Vec<_>>().await.map(|all| (first, all))
    });
    assert_eq!(task.await.unwrap().unwrap(), (3, (0..50000).rev().collect()));
}
