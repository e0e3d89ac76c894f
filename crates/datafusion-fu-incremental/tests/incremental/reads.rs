//! Windows, layouts, and how little a run reads.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use datafusion_fu_incremental::{DayStatus, Incremental, Window};
use itertools::Itertools;

use crate::support::{EVENTS, SUMS, World, date, job, lines, parquet, window};

#[tokio::test(flavor = "multi_thread")]
async fn a_slide_or_a_late_file_reads_one_day_and_few_states() {
    let mut world = World::new(1).with_days(3..103, 3).await;
    assert_eq!(world.check(SUMS, 3..=102).await, (0, 100));
    let calls = world.store.record();
    let count = |start: &str, end: &str| {
        calls.lock().iter().filter(|call| call.starts_with(start) && call.ends_with(end)).count()
    };
    assert_eq!(world.check(SUMS, 3..=102).await, (100, 0));
    // Blocks of 1, 4, 8, 16, 32, 32, 4, 2 and 1 days.
    assert_eq!(
        [count("get events", ""), count("put", ".state"), count("get", ".state")],
        [0, 0, 9]
    );

    world.add(103, "a", 3).await;
    assert_eq!(world.check(SUMS, 4..=103).await, (99, 1));
    // The day, and blocks of 2, 4 and 8.
    assert_eq!(count("put", ".state"), 4);
    world.add(40, "late", 3).await;
    assert_eq!(world.check(SUMS, 4..=103).await, (99, 1));
    assert_eq!(count("put", ".state"), 4 + 6);
    assert_eq!([count("put events", ""), count("delete", "")], [0, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn blocks_that_save_nothing_are_not_stored() {
    let world = World::new(2).with_days(0..8, 9000).await;
    let sql = "SELECT k, median(sqrt(id)) FROM events GROUP BY k";
    let calls = world.store.record();
    assert_eq!(world.check(sql, 0..=7).await, (0, 8));
    let mut counts = Vec::new();
    for kind in [".state", ".children", ".flat"] {
        counts.push(world.paths("state", kind).await.len());
    }
    assert_eq!(counts, [8, 4, 3]);
    // One block of 4 is tried, and then the answer reads every day.
    let is_read = |call: &&String| call.starts_with("get") && call.ends_with(".state");
    assert_eq!(calls.lock().iter().filter(is_read).count(), 4 + 8);
    assert_eq!(world.check(sql, 0..=7).await, (8, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_groups_take_few_bytes_and_few_blocks() {
    let mut world = World::new(2);
    world.users = 30_000;
    let world = world.with_days(0..8, 40_000).await;
    let sql = "SELECT count(*), sum(n * n), sum(total), sum(most) FROM \
        (SELECT count(*) AS n, sum(f) AS total, max(x) AS most FROM events GROUP BY u)";
    assert_eq!(world.check(sql, 0..=7).await, (0, 8));
    let states = world.paths("state", ".state").await;
    assert_eq!(states.iter().filter(|path| !path.contains("_1d_")).count(), 2, "{states:?}");
    // A day has about 20,000 groups, of 32 bytes each.
    let day = states.iter().find(|path| path.contains("_1d_")).unwrap();
    assert!(world.get(day).await.len() < 20_000 * 8);
}

#[tokio::test]
async fn state_keeps_every_bit_of_a_number() {
    let mut world = World::new(5).with_days(0..3, 700).await;
    let odd = "['NaN'::DOUBLE, '-inf', '-0.0', '5e-324', '1.7e308']";
    let values = [
        "(x * 3)::TINYINT".to_owned(),
        "(id % 65536)::SMALLINT UNSIGNED".to_owned(),
        "(id * x)::INT".to_owned(),
        "CASE WHEN b THEN 9223372036854775807 - id ELSE -9223372036854775807 + x END".to_owned(),
        "(x / 7.0)::REAL".to_owned(),
        "x / 100.0 + id / 10.0".to_owned(),
        "sqrt(id) * x".to_owned(),
        format!("CASE WHEN id % 97 < 5 THEN {odd}[id % 97 + 1] ELSE f END"),
        "(id * x + 1)::DECIMAL(38, 25)".to_owned(),
        "(id * x + 2)::DECIMAL(70, 55)".to_owned(),
        "ts".to_owned(),
    ];
    let calls = values.iter().enumerate();
    let calls =
        calls.map(|(at, value)| format!("first_value({value} ORDER BY id) AS c{at}")).join(", ");
    for (partitions, batch_size) in [(1, 8192), (2, 131)] {
        (world.partitions, world.batch_size) = (partitions, batch_size);
        let sql = format!("SELECT id + {partitions}, {calls} FROM events GROUP BY 1");
        assert_eq!(world.check(&sql, 0..=2).await, (0, 3));
    }
}

#[tokio::test]
async fn windows_end_at_the_newest_day_unless_told() {
    let world = World::new(3).with_days(0..6, 5).await;
    let parsed = |text: &str| text.parse::<Window>().unwrap();
    for (window, days) in [
        (Window::default(), 0..=5),
        (parsed("Last  3 days"), 3..=5),
        (parsed("last 1 day").days_ago(2), 3..=3),
        (Window::last_days(2).end(date(3)), 2..=3),
        (parsed("since 2026-01-29"), 2..=5),
        (parsed("2026-01-28..2026-01-30"), 1..=3),
    ] {
        let (answer, _) = world.answer(&job(SUMS).window(window)).await.unwrap();
        assert_eq!(answer, world.expected(SUMS, days).await, "{window:?}");
    }
    for text in ["", "30", "last -1 days", "last 3 weeks", "since 26-1-5", "2026-02-30..2026-03-01"]
    {
        assert!(text.parse::<Window>().unwrap_err().to_string().contains("write 'last 30 days'"));
    }
    for (window, message) in [
        (Window::last_days(0), "1 to 100000 days, got 0"),
        (Window::last_days(u32::MAX), "1 to 100000 days, got 4294967295"),
        (Window::default().days_ago(u32::MAX), "days_ago is at most"),
        (Window::since(date(9)), "start on 2026-02-05, after its end on 2026-02-01"),
    ] {
        world.refuses(job(SUMS).window(window), message).await;
    }
}

#[tokio::test]
async fn a_missing_day_is_named_and_one_without_its_marker_is_absent() {
    let world = World::new(4).with_days([0, 2, 3], 5).await;
    world.refuses(job(SUMS), "events has no folder for 2026-01-28; add them").await;
    let marked = job(SUMS).require_marker(true);
    world.refuses(marked.clone(), "no day of events").await;
    for day in [0, 1, 2] {
        world.put(&format!("events/day={}/_SUCCESS", date(day)), "").await;
    }
    assert_eq!(world.answer(&marked).await.unwrap().0, world.expected(SUMS, 0..=2).await);
    world.refuses(marked.window(window(0..=3)), "no folder with _SUCCESS for 2026-01-30").await;
}

#[tokio::test]
async fn a_cap_saves_progress_and_gives_no_short_answer() {
    let world = World::new(5).with_days(0..5, 5).await;
    let capped = job(SUMS).max_days_per_run(2);
    for left in [3, 1] {
        let outcome = capped.run(&world.context()).await.unwrap();
        assert_eq!((outcome.report().days_read(), outcome.report().days_left()), (2, left));
        assert!(
            !outcome.is_complete()
                && outcome.answer().unwrap_err().to_string().contains("run again")
        );
    }
    let (answer, outcome) = world.answer(&capped).await.unwrap();
    assert_eq!((answer, outcome.report().days_read()), (world.expected(SUMS, 0..=4).await, 1));
}

#[tokio::test]
async fn a_plan_writes_nothing_and_refreshes_when_executed() {
    use DayStatus::*;
    let mut world = World::new(6).with_days([0, 1], 5).await;
    world.check(SUMS, 0..=1).await;
    world.add(1, "late", 5).await;
    world.add(3, "a", 5).await;
    let calls = world.store.record();
    let (frame, report) = job(SUMS).skip_missing(true).plan(&world.context()).await.unwrap();
    assert_eq!(
        report.days().map(|(_, status)| status).collect_vec(),
        [Cached, Changed, Missing, New]
    );
    let is_read = |call: &String| ["get", "head", "list"].iter().any(|verb| call.starts_with(verb));
    assert!(calls.lock().iter().all(is_read), "{:?}", calls.lock());
    world.add(4, "a", 5).await;
    assert_eq!(lines(frame).await.unwrap(), world.expected(SUMS, 0..=4).await);
}

#[tokio::test]
async fn every_layout_gives_the_same_days() {
    let by_day = "SELECT day, count(*) FROM events GROUP BY day";
    for (layout, sql) in [
        ("%Y/%m/%d", by_day),
        ("%Y-%m-%d", by_day),
        ("at=%Y-%m-%d 00%%3A00%%3A00", "SELECT left(at, 10), count(*) FROM events GROUP BY 1"),
        ("dt=%Y%m%d", "SELECT to_date(dt::TEXT, '%Y%m%d'), count(*) FROM events GROUP BY dt"),
        (
            "year=%Y/month=%m/day=%d",
            "SELECT date, count(*) FROM events WHERE month IN (1, 2) GROUP BY 1",
        ),
        ("dt=%Y-%m-%d/hour=07", "SELECT dt, count(*) FROM events WHERE hour = '07' GROUP BY dt"),
        (
            "city=S%%C3%%A3o/day=%Y-%m-%d",
            "SELECT day, count(*) FROM events WHERE city = 'São' GROUP BY day",
        ),
        (
            "year=%Y/month=%-m/day=%d",
            "SELECT make_date(year, month, CAST(day AS INT)), count(*) FROM events GROUP BY 1",
        ),
    ] {
        let mut world = World::new(7);
        for day in 3..7 {
            let folder = format!("events/{}", date(day).format(layout));
            world.add_at(&format!("{folder}/000000_0"), day, day as usize).await;
            for stray in [
                "/_SUCCESS",
                "/.000000_0.crc",
                "/1.parquet.tmp",
                "/_temporary/0/a.parquet",
                "_$folder$",
                "",
            ] {
                world.put(&format!("{folder}{stray}"), "").await;
            }
        }
        world.put(&format!("events/{}/.part-0.inprogress.1", date(7).format(layout)), "soon").await;
        world.put("events/README.md", "notes").await;
        world.put("events/day=__HIVE_DEFAULT_PARTITION__/a.parquet", "rows of no day").await;
        let (answer, _) = world.answer(&job(sql).window(Window::last_days(3))).await.unwrap();
        assert_eq!(answer, world.expected(by_day, 4..=6).await, "{layout}");
    }
}

#[tokio::test]
async fn columns_may_come_and_go() {
    let world = World::new(8).with_days(0..2, 5).await;
    let sql = "SELECT sum(x) - 7 * count(k IS NULL AND id IS NULL OR NULL) FROM events";
    world.check(sql, 0..=1).await;
    let file = |x: ArrayRef| {
        let extra = Arc::new(Int32Array::from(vec![1])) as _;
        parquet(&RecordBatch::try_from_iter([("extra", extra), ("x", x)]).unwrap())
    };
    let path = format!("events/day={}/a.parquet", date(2));
    world.put(&path, file(Arc::new(Int32Array::from(vec![7])))).await;
    assert_eq!(world.check(sql, 0..=2).await, (2, 1));
    assert_eq!(world.answer(&job("SELECT sum(extra) FROM events")).await.unwrap().0, ["1"]);
    world.put(&path, file(Arc::new(StringArray::from(vec!["7"])))).await;
    world
        .refuses(job(sql), "column \"x\" of events is Utf8View in a file of 2026-01-29 but Int64")
        .await;
}

#[tokio::test]
async fn a_column_that_every_file_stores_wins_over_its_folder() {
    let mut world = World::new(10).with_days(0..1, 5).await;
    world.add_at("events/day=2026-01-28/k=other/a.parquet", 1, 5).await;
    world.check(SUMS, 0..=1).await;
    let without_k = world.rows(5).project(&[2]).unwrap();
    world.put("events/day=2026-01-28/k=other/b.parquet", parquet(&without_k)).await;
    world
        .refuses(job(SUMS), "column \"k\" of events is in some files and in the folder names")
        .await;
    let by_folder = job("SELECT k, count(*) FROM events GROUP BY k").window(Window::last_days(1));
    assert_eq!(world.answer(&by_folder).await.unwrap().0, ["other 10"]);
}

#[tokio::test]
async fn faults_in_the_source_are_named() {
    let mut world = World::new(9).with_days(0..2, 5).await;
    for (path, bytes, message) in [
        (
            "events/day=2026-01-28/b.parquet",
            "",
            "events/day=2026-01-28/b.parquet: the file is empty",
        ),
        (
            "events/day=2026-01-28/b.csv",
            "k,x\na,1\n",
            "events/day=2026-01-28/b.csv is not named so",
        ),
        ("events/day=2026-1-29/a.parquet", "rows", "events/day=2026-1-29/a.parquet does not"),
        ("events/day=NULL/a.parquet", "rows", "day=NULL/a.parquet has a NULL day"),
        ("events/_delta_log/0.json", "{}", "a Delta table"),
    ] {
        world.put(path, bytes).await;
        world.refuses(job(SUMS), message).await;
        world.remove(path).await;
    }
    world.refuses(job(SUMS).state(format!("{EVENTS}/_state")), "overlaps").await;
    world.refuses(job(SUMS).publish("mem://bucket"), "overlaps").await;
    world
        .refuses(
            job(SUMS).source("other", "mem://bucket/none"),
            "other at mem://bucket/none has none",
        )
        .await;
    world.refuses(Incremental::new(SUMS).source("events", EVENTS), "no folder for state").await;
    assert_eq!(world.paths("", "").await.len(), 2);
}
