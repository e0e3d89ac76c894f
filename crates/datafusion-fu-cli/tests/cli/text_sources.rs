//! Day folders of CSV and JSON in `dfu incremental`.

use crate::support::{Folder, Run};

fn put(folder: &Folder, day: u32, name: &str, content: impl AsRef<[u8]>) {
    folder.file(&format!("events/day=2026-01-{day:02}/{name}"), content);
}

fn run(folder: &Folder, sql: &str, flags: &[&str]) -> Run {
    folder.run(&[&["incremental", "run", sql, "--state=state", "--format=csv"], flags].concat())
}

#[test]
fn only_new_and_changed_days_are_opened() {
    let sql = "SELECT k, sum(x) AS x FROM 'events/' GROUP BY k ORDER BY k";
    for (name, row) in [("a.csv", "k;x\nK;X\n"), ("a.json", "{\"k\": \"K\", \"x\": X}\n")] {
        let folder = Folder::new();
        let add = |day, k, x| put(&folder, day, name, row.replace('K', k).replace('X', x));
        let run = || run(&folder, sql, &["--window=last 2 days"]);
        add(1, "a", "1");
        add(2, "b", "2");
        run().ends(0, "k,x\na,1\nb,2\n", "0 days reused, 2 days read");
        run().ends(0, "k,x\na,1\nb,2\n", "2 days reused, 0 days read (0 B)");
        add(3, "b", "4");
        // Once for its types, and once for its rows.
        run().ends(0, "k,x\nb,6\n", &format!("1 day reused, 1 day read ({} B)", 2 * row.len()));
        add(2, "c", "2");
        put(&folder, 3, &format!("empty-{name}"), "");
        run().ends(0, "k,x\nb,4\nc,2\n", "the file is empty");
    }
}

#[test]
fn types_are_those_of_the_whole_window() {
    let folder = Folder::new();
    let sql = "SELECT code, sum(x) AS x FROM 'events/' GROUP BY code ORDER BY code";
    let run = || run(&folder, sql, &["--window=last 2 days"]);
    put(&folder, 1, "a.csv", "code,x,other\n7,1,1\n");
    put(&folder, 2, "a.csv", "x,code\n2,10\n,10\n");
    run().ends(0, "code,x\n7,1\n10,2\n", "2 days read");
    put(&folder, 3, "a.csv", "code,x\n010,0.5\n");
    run().ends(0, "code,x\n010,0.5\n10,2.0\n", "0 days reused, 2 days read");
    put(&folder, 4, "a.csv", "code,X,other\n10,3,text\n");
    run().ends(0, "code,x\n010,0.5\n10,3.0\n", "1 day reused, 1 day read");
}

#[test]
fn a_day_is_read_again_when_its_neighbours_change_what_it_means() {
    let folder = Folder::new();
    let sql = "SELECT due, count(*) AS n FROM 'events/' GROUP BY due ORDER BY due";
    let run = |window| run(&folder, sql, &["--window", window]);
    put(&folder, 1, "a.csv", "k,due\na,31/01/2026\n");
    put(&folder, 2, "a.csv", "k,due\na,03/04/2026\n");
    put(&folder, 3, "a.csv", "k,due\na,01/30/2026\n");
    run("2026-01-01..2026-01-02").ends(0, "due,n\n2026-01-31,1\n2026-04-03,1\n", "");
    run("2026-01-02..2026-01-03").ends(0, "due,n\n2026-01-30,1\n2026-03-04,1\n", "0 days reused");
    run("2026-01-02..2026-01-02").ends(2, "", "could have the day first or the month first");
}

#[test]
fn options_of_a_reader_hold_for_its_days() {
    let folder = Folder::new();
    put(&folder, 1, "a.txt", b"k|x\n\xe9|1\n\xe9|-\n");
    put(&folder, 2, "a.txt", b"k|x\n\xe9|2\n\xe9|9\n");
    let sql = "SELECT k, sum(x) AS x, max(day) AS day FROM read_csv($feed, delimiter => '|', \
        encoding => 'latin1', nulls => ['-', $none], types => {x: 'DOUBLE'}) GROUP BY k";
    let run = |none| run(&folder, sql, &["--param=feed=events", "--param", none]);
    run("none=-1").ends(0, "k,x,day\né,12.0,2026-01-02\n", "2 days read");
    run("none=9").ends(0, "k,x,day\né,3.0,2026-01-02\n", "2 days read");
    std::fs::remove_dir_all(folder.path("events/day=2026-01-01")).unwrap();
    run("none=9").ends(0, "k,x,day\né,2.0,2026-01-02\n", "1 day reused, 0 days read (0 B)");
}

#[test]
fn an_external_table_and_compressed_nested_json_are_sources() {
    let folder = Folder::new();
    let copy =
        |day, fields| format!("COPY (SELECT {fields} AS u) TO 'events/2026/01/0{day}/a.json.gz';");
    folder.sql(&(copy(1, "{n: 1}") + &copy(2, "{n: 2.5, s: 'x'}"))).prints("");
    let sql = "SELECT day, sum(u.n) AS n, count(u.s) AS s FROM 'events/' GROUP BY day ORDER BY day";
    let answer = "day,n,s\n2026-01-01,1.0,0\n2026-01-02,2.5,1\n";
    run(&folder, sql, &[]).ends(0, answer, "2 days read");
    // This one reads the files by what is cached of them.
    run(&folder, &sql.replace("count(u.s)", "count(u.s || '')"), &[]).ends(
        0,
        answer,
        "2 days read",
    );

    folder
        .file("plain/day=2026-01-01/a.csv", "007,1\n")
        .file("plain/day=2026-01-02/a.csv", "7,2\n");
    folder
        .sql(
            "CREATE EXTERNAL TABLE t (k INT, x INT, day DATE) STORED AS CSV PARTITIONED BY (day)
                 LOCATION 'plain/' OPTIONS (has_header false);
             CREATE EXTERNAL TABLE m STORED AS INCREMENTAL LOCATION 'state/'
                 OPTIONS ('fu.query' 'SELECT k, sum(x) AS x FROM t GROUP BY k');
             SELECT * FROM m",
        )
        .prints("k,x\n7,3\n");
}

#[test]
fn faults_are_named() {
    let folder = Folder::new();
    let count = |from: &str| run(&folder, &format!("SELECT count(*) AS n FROM {from}"), &[]);
    put(&folder, 1, "a.csv", "k,x\na,1\n");
    count("read_csv('events/', filename => true)").ends(2, "", "filename does not work day by day");
    put(&folder, 2, "a.csv", "k,x\na,1\nb,2,3\n");
    count("'events/'").ends(2, "", "day=2026-01-02/a.csv: line 3");
    put(&folder, 2, "b.json", "{}");
    count("'events/'").ends(2, "", "b.json is not named so");
}
