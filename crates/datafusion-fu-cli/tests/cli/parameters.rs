use crate::support::{Folder, Run};

const ORDERS: &str = "id,zip,day,n,price,paid\n\
    7,007,2026-01-01,9,1.5,true\n8,7,2026-01-02,10,2.5,false\n9,AB1,2026-01-03,100,3.5,true\n";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.file("t.csv", ORDERS);
    folder
}

fn run(folder: &Folder, parameters: &[&str], arguments: &[&str]) -> Run {
    let parameters = parameters.iter().flat_map(|parameter| ["--param", parameter]);
    let common = parameters.chain(["--format=csv", "--table=t=t.csv"]);
    folder.run(&common.chain(arguments.iter().copied()).collect::<Vec<_>>())
}

#[test]
fn a_value_takes_the_type_of_what_it_is_compared_with() {
    let folder = folder();
    for (test, value, ids) in [
        ("day >= $v", "2026-01-02", "8 9"),
        ("day >= $v", "20260103", "9"),
        ("day = $v - INTERVAL '1 day'", "2026-01-02", "7"),
        ("day < DATE $v", "2026-01-02", "7"),
        ("day = DATE '2026-01-01' + INTERVAL $v DAY", "2", "9"),
        ("n > $v", "9", "8 9"),
        ("n > $v", "9.5", "8 9"),
        ("n >= $v", "1e2", "9"),
        ("-n > $v", "-10", "7"),
        ("price * $v > 7", "02.5", "9"),
        ("id = $v", "007", "7"),
        ("zip = $v", "007", "7"),
        ("zip = $v", "7", "8"),
        ("$V = zip", "7", "8"),
        ("zip IN ($v, 'AB1')", "7", "8 9"),
        ("zip = ANY([$v, 'AB1'])", "7", "8 9"),
        ("$v IN (zip, 'x')", "7", "8"),
        ("zip IS DISTINCT FROM $v", "7", "7 9"),
        ("(zip, id) = ($v, 8)", "7", "8"),
        ("CASE zip WHEN $v THEN true END", "7", "8"),
        ("zip = coalesce($v, zip)", "7", "8"),
        ("nullif(zip, $v) IS NULL", "7", "8"),
        ("greatest(n, $v) = n", "10", "8 9"),
        ("ifnull(n, $v) > 9 AND zip = coalesce(nullif($v, ''), zip)", "7", "8"),
        ("zip LIKE '%' || $v", "7", "7 8"),
        ("zip = $v OR id = $v", "7", "7 8"),
        ("starts_with(zip, $v::TEXT)", "0", "7"),
        ("id IN (SELECT max(id) FROM t GROUP BY zip HAVING zip = $v)", "7", "8"),
        ("paid = $v", "FALSE", "8"),
        ("$v AND paid", "true", "7 9"),
        ("zip <> $v", "true", "7 8 9"),
        ("$v = '' OR zip = $v", "", "7 8 9"),
        ("zip = $v", "7' OR '1' = '1", ""),
    ] {
        let sql = format!("SELECT id FROM t WHERE {test} ORDER BY id");
        let run = run(&folder, &[&format!("v={value}")], &["-c", &sql]);
        let found = run.out.lines().skip(1).collect::<Vec<_>>().join(" ");
        assert_eq!((found.as_str(), run.err.as_str()), (ids, ""), "{test} with {value}");
    }
}

#[test]
fn a_value_on_its_own_is_typed_by_its_spelling() {
    let folder = folder();
    for (value, json) in [
        ("12", "12"),
        ("-0.5", "-0.5"),
        ("true", "true"),
        ("007", "\"007\""),
        ("+47", "\"+47\""),
        ("12e34", "\"12e34\""),
        ("NULL", "\"NULL\""),
        ("a=b'); DROP TABLE t; -- $v \\", "\"a=b'); DROP TABLE t; -- $v \\\\\""),
    ] {
        let arguments = ["--format=ndjson", "--param", &format!("v={value}")];
        let run = folder.pipe(&arguments, "SELECT $v AS v, '$v' AS s -- $w");
        run.prints(&format!("{{\"v\":{json},\"s\":\"$v\"}}\n"));
    }
}

#[test]
fn parameters_work_in_every_kind_of_statement() {
    let folder = folder();
    folder.file("it's.csv", "7\n007\n").file(
        "job.sql",
        "CREATE VIEW v AS SELECT * FROM t WHERE zip <> $zip;
         SELECT id FROM v ORDER BY id LIMIT $n;
         SELECT id FROM dedup((SELECT * FROM t WHERE zip <> $zip), key => paid, latest => n, n => $n);
         SELECT count(*) AS n FROM read_csv($path, header = $no) r(a) WHERE a = $zip;
         COPY (SELECT id FROM t WHERE zip = $zip) TO $out;
         CREATE EXTERNAL TABLE e STORED AS CSV LOCATION $out;
         CREATE TABLE m AS SELECT id, zip FROM t;
         DELETE FROM m WHERE zip = $zip;
         INSERT INTO m SELECT id * 10, $zip FROM e;
         PREPARE p(BIGINT) AS SELECT id FROM m WHERE id > $1 AND zip = $zip;
         EXECUTE p($n);",
    );
    let parameters = ["zip=0", "zip=7", "n=1", "path=it's.csv", "no=false", "out=o'ut.csv"];
    run(&folder, &parameters, &["-f", "job.sql"]).prints("id\n7\nid\n9\nn\n1\nid\n80\n");
    assert_eq!(std::fs::read_to_string(folder.path("o'ut.csv")).unwrap(), "id\n8\n");
}

#[test]
fn subcommands_take_parameters() {
    let folder = folder();
    folder.file("a.slt", "query I\nSELECT id FROM t WHERE zip = $zip\n----\n8\n");
    run(&folder, &[], &["test", "a.slt", "--param=zip=7"]).prints("ok a.slt\n1 passed, 0 failed\n");
    let why = run(&folder, &["zip=7"], &["why", "--verify", "SELECT id FROM t WHERE zip = $zip"]);
    assert!(why.status == 0 && why.out.contains("zip = '7',3,2,1"), "{}{}", why.out, why.err);
    let sides = ["diff", "SELECT id FROM t WHERE zip = $zip", "SELECT $id AS id"];
    for (id, status) in [("id=8", 0), ("id=7", 1)] {
        assert_eq!(run(&folder, &["zip=7", id], &sides).status, status);
    }
}

#[test]
fn mistakes_are_named() {
    let folder = folder();
    let sql = |sql| run(&folder, &["strat=1"], &["-c", sql]);
    let missing =
        "the parameter $start has no value (there are values for $strat); add --param start=";
    sql("CREATE VIEW v AS SELECT * FROM t WHERE n > $start").fails(missing);
    sql("COPY t TO $start").fails(missing);
    sql("SELECT * FROM t ORDER BY $strat").fails("ORDER BY takes columns, but $strat is one value");
    sql("SELECT zip, count(*) FROM t GROUP BY $strat").fails("GROUP BY takes columns");
    run(&folder, &["min=ten"], &["-c", "SELECT * FROM t WHERE n > $min"]).fails("'ten'");
    for parameter in ["start", "1=a", "$start=a", "=a"] {
        let run = run(&folder, &[parameter], &["-c", "SELECT 1"]);
        assert!(run.status == 2 && run.err.contains("write NAME=VALUE"), "{}", run.err);
    }
}
