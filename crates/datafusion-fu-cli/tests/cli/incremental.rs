use std::time::{Duration, Instant};

use crate::support::Folder;

const SUMS: &str = "SELECT k, count(*) AS n, sum(x) AS total FROM events GROUP BY k ORDER BY k";

/// Each of January's `days` gets a file `name` with the rows `a, day` and `b, 10 * day`.
fn write(folder: &Folder, days: std::ops::RangeInclusive<u32>, name: &str) {
    let copy = |day| {
        format!(
            "COPY (SELECT * FROM (VALUES ('a', {day}), ('b', {day} * 10)) t(k, x)) \
             TO 'events/day=2026-01-{day:02}/{name}.parquet';"
        )
    };
    folder.sql(&days.map(copy).collect::<String>()).prints("");
}

fn arguments<'a>(action: &'a str, sql: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    let common = ["--format", "csv", "--table", "events=events", "--state", "state"];
    [&["incremental", action, sql], &common[..], flags].concat()
}

#[test]
fn a_daily_job_reads_only_new_and_late_days() {
    let folder = Folder::new();
    let run = |action| folder.run(&arguments(action, SUMS, &["--window", "last 3 days"]));
    write(&folder, 1..=3, "a");
    run("run").ends(0, "k,n,total\na,3,6\nb,3,60\n", "01..2026-01-03: 0 days reused, 3 days read");
    run("run").ends(0, "k,n,total\na,3,6\nb,3,60\n", "3 days reused, 0 days read (0 B)");
    write(&folder, 3..=4, "late");
    let status = run("status").out;
    let days: Vec<_> = status.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(
        days,
        ["day,status,files", "2026-01-02,cached,1", "2026-01-03,changed,2", "2026-01-04,new,1"]
    );
    run("run").ends(0, "k,n,total\na,4,12\nb,4,120\n", "1 day reused, 2 days read");
    run("verify").ends(0, "", "Verified");

    let gc = ["incremental", "gc", "--state", "state", "--keep-days", "0", "--grace-minutes", "0"];
    assert!(!folder.run(&gc).err.starts_with("deleted 0 "));
    run("run").ends(0, "k,n,total\na,4,12\nb,4,120\n", "0 days read");
    folder.run(&["incremental", "gc", "--state", "events"]).ends(2, "", "nothing in it is deleted");
}

#[test]
fn flags_shape_the_window_and_the_status_says_how_it_went() {
    let folder = Folder::new();
    let total = "SELECT sum(x) AS total FROM events";
    let run = |flags: &[&str]| folder.run(&arguments("run", total, flags));
    write(&folder, 1..=1, "a");
    write(&folder, 3..=4, "a");
    run(&[]).ends(2, "", "no folder for 2026-01-02");
    run(&["--on-missing", "skip", "--max-days-per-run", "2"]).ends(
        3,
        "",
        "1 day left, 1 day missing",
    );
    run(&["--on-missing", "skip"]).ends(0, "total\n88\n", "1 day read");
    run(&["-w", "last 2 days", "--per-day"]).ends(
        0,
        "day,total\n2026-01-03,33\n2026-01-04,44\n",
        "",
    );
    run(&["-w", "last 1 day", "--end", "2026-01-04", "--days-ago", "1"]).ends(0, "total\n33\n", "");
    run(&["--require-marker"]).ends(2, "", "_SUCCESS");
    let in_file = ["incremental", "run", "SELECT count(*) FROM 'events'", "--state", "a.csv"];
    folder.file("a.csv", "").run(&in_file).ends(2, "", "state needs a folder");
    run(&["--window", "a month"]).ends(2, "", "write 'last 30 days'");
    run(&["--on-missing", "skip", "--publish", "events/out"]).ends(2, "", "overlaps");
}

#[test]
fn paths_and_text_dimensions_work_in_flags_and_in_sql() {
    let folder = Folder::new();
    write(&folder, 1..=2, "a");
    let sql =
        "SELECT name, sum(x) AS total FROM 'events/' JOIN 'names.csv' USING (k) GROUP BY name";
    let create = format!(
        "CREATE EXTERNAL TABLE m STORED AS INCREMENTAL LOCATION 'state/' OPTIONS ('fu.query' '{}');",
        sql.replace('\'', "''")
    );
    for name in ["first", "other"] {
        folder.file("names.csv", format!("k,name\na,{name}\n"));
        let answer = format!("name,total\n{name},3\n");
        folder.sql(&format!("{create} SELECT * FROM m")).prints(&answer);
        folder.run(&arguments("run", sql, &[])).ends(0, &answer, "2 days reused");
    }
    let table = "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'events/';";
    for from in ["t", "''events''"] {
        let create = format!(
            "CREATE EXTERNAL TABLE m STORED AS INCREMENTAL LOCATION 'state' \
             OPTIONS ('fu.window' 'last 1 day', 'fu.query' 'SELECT sum(x) AS x FROM {from}');"
        );
        folder.sql(&format!("{table} {create} SELECT * FROM m")).prints("x\n22\n");
    }
    let named = arguments("run", "SELECT count(*) AS n FROM t", &["--source", "t=events"]);
    folder.run(&named).ends(0, "n\n4\n", "");
}

#[test]
fn a_rewrite_that_keeps_its_size_and_time_is_noticed() {
    let folder = Folder::new();
    write(&folder, 1..=2, "a");
    let sql =
        "SELECT k, sum(x) AS total, avg(x / 3.0) AS mean FROM events WHERE k = 'a' GROUP BY k";
    let run = |action, flags: &[&str]| folder.run(&arguments(action, sql, flags));
    run("verify", &[]).ends(0, "", "Verified");

    let [first, second] =
        [1, 2].map(|day| folder.path(&format!("events/day=2026-01-0{day}/a.parquet")));
    let time = first.metadata().unwrap().modified().unwrap();
    std::fs::write(&first, std::fs::read(second).unwrap()).unwrap();
    std::fs::File::options().write(true).open(first).unwrap().set_modified(time).unwrap();
    assert!(run("run", &[]).out.starts_with("k,total,mean\na,4,"));
    assert!(run("run", &["--rebuild"]).out.starts_with("k,total,mean\na,4,"));
    run("verify", &[]).ends(0, "", "Verified");
}

#[test]
fn a_kill_at_any_moment_leaves_a_whole_result_and_sound_state() {
    let folder = Folder::new();
    let publish = arguments("run", SUMS, &["--publish", "out"]);
    let shown = || folder.run(&["incremental", "show", "out", "--format", "csv"]).out;
    // Each round adds a copy of every file.
    let answer =
        |copies: u32| format!("k,n,total\na,{0},{1}\nb,{0},{1}0\n", 12 * copies, 78 * copies);
    write(&folder, 1..=12, "0");
    let start = Instant::now();
    folder.run(&publish).ends(0, "", "published result 1");
    let whole_run = start.elapsed();
    for round in 1..=8 {
        write(&folder, 1..=12, &round.to_string());
        // Two at once, which die at different points.
        let children = [(); 2].map(|()| folder.command(&publish).spawn().unwrap());
        for mut child in children {
            std::thread::sleep(whole_run * round / 6 + Duration::from_millis(1));
            child.kill().unwrap();
            child.wait().unwrap();
        }
        let result = shown();
        assert!(result == answer(round) || result == answer(round + 1), "round {round}: {result}");
        folder.run(&publish).ends(0, "", "published result");
        assert_eq!(shown(), answer(round + 1));
    }
    folder
        .file("out/results/000000000001-00000000000000000000000000000000/result.parquet#1", "cut");
    folder.run(&[
        "incremental",
        "gc",
        "--state",
        "out",
        "--keep-results",
        "1",
        "--grace-minutes",
        "0",
    ]);
    assert_eq!(std::fs::read_dir(folder.path("out/results")).unwrap().count(), 1);
    assert_eq!(shown(), answer(9));
}

#[test]
fn partition_columns_are_what_a_path_gives() {
    let folder = Folder::new();
    let rows =
        "SELECT 1 AS x, '1.10' AS code, '01' AS month, true AS flag, DATE '2026-01-05' AS day";
    folder
        .sql(&format!("COPY ({rows}) TO 'events/' PARTITIONED BY (code, month, flag, day)"))
        .prints("");
    let sql = "SELECT code, month, NOT flag AS off, sum(x) AS n FROM events GROUP BY 1, 2, 3";
    let expected = "code,month,off,n\n1.10,01,false,1\n";
    folder.sql(&sql.replace("events", "'events/'")).prints(expected);
    for reused in ["0 days reused", "1 day reused"] {
        folder.run(&arguments("run", sql, &[])).ends(0, expected, reused);
    }
}

#[test]
fn the_query_comes_from_a_file_or_standard_input_with_its_parameters() {
    let folder = Folder::new();
    write(&folder, 1..=2, "a");
    let sql = "-- A report.\nSELECT sum(x) * $scale AS total FROM 'events/' WHERE x > $min;\n";
    folder.file("q.sql", sql);
    let run = |from: &[&str], min, scale| {
        let flags = ["--state=state", "--format=csv", "--param", min, "--param", scale];
        let input = if from.contains(&"q.sql") { "" } else { sql };
        folder.pipe(&[&["incremental", "run"], from, &flags].concat(), input)
    };
    run(&["-f", "q.sql"], "min=1", "scale=1").ends(0, "total\n32\n", "2 days read");
    run(&[], "min=10", "scale=1").ends(0, "total\n20\n", "0 days reused");
    run(&["-f", "-"], "min=1", "scale=2").ends(0, "total\n64\n", "2 days reused");
    run(&[], "max=1", "scale=2").ends(2, "", "the parameter $min has no value");
}

#[test]
fn a_feed_that_has_stopped_fails_a_job_that_ends_yesterday() {
    let folder = Folder::new();
    let day =
        |ago: u32| folder.sql(&format!("SELECT current_date - {ago} AS d")).out[2..12].to_owned();
    let add = |ago| folder.file(&format!("events/day={}/a.csv", day(ago)), format!("x\n{ago}\n"));
    let total = "SELECT sum(x) AS total FROM events";
    let run = |end| folder.run(&arguments("run", total, &["-w", "last 2 days", "--end", end]));
    let today = day(0);
    add(3);
    add(2);
    let (stopped, missing) = (run("yesterday"), day(1));
    add(1);
    let (fed, early) = (run("Yesterday"), run("today"));
    // Unless midnight has passed meanwhile.
    if today == day(0) {
        stopped.ends(2, "", &format!("has no folder for {missing};"));
        fed.ends(0, "total\n3\n", "2 days read");
        early.ends(2, "", &format!("has no folder for {today};"));
    }
}

#[test]
fn a_result_is_replaced_by_another_query_or_an_older_window_only_with_force() {
    let folder = Folder::new();
    write(&folder, 1..=2, "a");
    let sql = "SELECT sum(x) AS total FROM events WHERE k = $k";
    let publish = |sql, flags: &[&str]| {
        folder.run(&arguments("run", sql, &[&["--publish=out", "--param=k=a"], flags].concat()))
    };
    let shown = || folder.run(&["incremental", "show", "out", "--format=csv"]);
    publish(sql, &[]).ends(0, "", "published result 1");
    publish(SUMS, &[]).ends(2, "", "out holds the result of another query; publish to another");
    publish(sql, &["--param=k=b"]).ends(2, "", "for $k = \"a\", and this run has \"b\"");
    publish(sql, &["--per-day"]).ends(2, "", "a result without per_day");
    let older = "up to 2026-01-02, and this window ends on 2026-01-01";
    publish(sql, &["--days-ago=1"]).ends(2, "", older);
    let restyled = "select SUM(x) as total -- of one key\nfrom events where k = $K;";
    publish(restyled, &["--param=unused=1"]).ends(0, "", "published result 2");
    shown().prints("total\n3\n");
    publish(sql, &["--days-ago=1", "--param=k=b", "--force"]).ends(0, "", "published result 3");
    shown().prints("total\n10\n");
}
