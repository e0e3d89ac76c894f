//! The counts on the small tables are reckoned by hand, and those on `examples/data` by DuckDB.

use crate::support::Folder;

const QUERY: &str = "SELECT t.id, t.amount, a.id FROM 't.csv' t JOIN 'a.csv' a ON a.id = t.account \
    WHERE check('active', a.active) AND t.amount > 10;";

const MODEL: &str = "
    WITH stg_orders AS (
        SELECT * FROM 'raw/orders.csv' WHERE status <> 'test'
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY loaded DESC) = 1
    ), stg_customers AS (
        SELECT id AS customer_id, name FROM 'raw/customers.csv' WHERE NOT deleted AND country <> 'xx'
    )
    SELECT c.name, count(*) FROM stg_orders o
    JOIN stg_customers c ON c.customer_id = o.customer
    LEFT JOIN 'raw/tags.csv' t ON t.customer = o.customer
    WHERE o.amount > 10 GROUP BY c.name";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.file("t.csv", "id,account,amount\n1,1,50\n2,1,5\n3,2,5\n4,9,70\n5,,80\n6,1,\n");
    folder.file("a.csv", "id,active\n1,true\n2,false\n");
    folder.file(
        "raw/orders.csv",
        "id,customer,status,amount,loaded\n1,1,paid,50,1\n1,1,paid,55,2\n2,1,test,10,1\n\
         3,2,paid,5,1\n4,3,paid,70,1\n5,,paid,80,1\n6,9,paid,60,1\n7,1,,40,1\n8,2,paid,,1\n\
         9,2,paid,30,1\n10,4,paid,20,1\n",
    );
    folder.file(
        "raw/customers.csv",
        "id,name,deleted,country\n1,ann,false,de\n2,bob,false,fr\n3,cy,true,de\n4,di,false,xx\n",
    );
    folder.file("raw/tags.csv", "customer,tag\n1,a\n1,b\n1,c\n2,a\n");
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/data");
    std::os::unix::fs::symlink(data, folder.path("data")).unwrap();
    folder
}

/// Asserts a line for each step: its description, rows in, dropped and out, and its details.
#[track_caller]
fn assert_steps(sql: &str, expected: &[&str]) {
    let folder = folder();
    let run = folder.run(&["why", sql, "--format", "ndjson", "--verify"]);
    assert_eq!(run.status, 0, "{}", run.err);
    folder.file("steps.ndjson", run.out);
    let lines = folder.sql(
        "SELECT concat_ws(' | ', description, concat_ws(' ', rows_in, dropped, rows_out), details) \
         FROM 'steps.ndjson'",
    );
    let lines: Vec<_> = lines.out.lines().skip(1).map(|line| line.trim_matches('"')).collect();
    assert_eq!(lines, expected);
    let report = folder.run(&["why", sql]);
    assert_eq!((report.status, report.err.as_str()), (0, ""));
}

fn report(sql: &str) -> String {
    let run = folder().run(&["why", sql]);
    assert_eq!((run.status, run.err.as_str()), (0, ""));
    run.out
}

#[test]
fn the_funnel_has_a_bar_a_count_and_examples_for_each_check() {
    folder().run(&["why", QUERY, "--verify"]).prints(
        "\
1 of 6 input rows are kept

     step           dropped  only here  left
     FROM t                                6  ██████████████████████████████
  1  join a               2          2     4  ████████████████████
  2  active               1          0     3  ███████████████
  3  t.amount > 10        2          2     1  █████

Dropped at 1: join a
  1  NULL key for a
  1  no match in a

  id  t.account
  4   9
  5   NULL

Dropped at 2: active
  1  false

  id  a.active
  3   false

Dropped at 3: t.amount > 10
  1  false
  1  NULL

  id  t.amount
  2   5
  6   NULL

Verified: the kept rows are exactly the query's rows.
",
    );
}

#[test]
fn a_model_is_followed_from_its_source_table_to_its_result() {
    folder().pipe(&["why", "--verify"], MODEL).prints(
        "\
2 of 11 input rows are kept before fan-out; the query returns 2 rows

     stage       step                             dropped  only here  left
                 FROM orders                                            11  ██████████████████████████████
  1  stg_orders  status <> 'test'                       2          2     9  ████████████████████████▋
  2              QUALIFY row_number() = 1 per id        1          1     8  █████████████████████▉
  3  (result)    join stg_customers                     4          4     4  ███████████
  4              stg_orders.amount > 10                 2          2     2  █████▌
                 fan-out of left join tags                               4  ███████████
  5              GROUP BY stg_customers.name                             2  █████▌

Dropped at 1: status <> 'test'
  1  false
  1  NULL

  id  status
  2   test
  7   NULL

Dropped at 2: QUALIFY row_number() = 1 per id
  1  false

  id  loaded  row_number()
  1   1       2

Dropped at 3: join stg_customers
  1  NULL key for stg_customers
  1  no match in customers
  1  no match: stg_customers drops the key at 6, NOT deleted
  1  no match: stg_customers drops the key at 7, country <> 'xx'

  id  stg_orders.customer
  4   3
  5   NULL
  6   9

Dropped at 4: stg_orders.amount > 10
  1  false
  1  NULL

  id  stg_orders.amount
  3   5
  8   NULL

Fan-out adds 2 rows
  join            multiplies  into  most matches  example key
  left join tags           1     3             3  stg_orders.customer = 1

Inside stg_customers
     step             dropped  only here  left
     FROM customers                          4  ██████████████████████████████
  6  NOT deleted            1          1     3  ██████████████████████▌
  7  country <> 'xx'        1          1     2  ███████████████

Dropped at 6: NOT deleted
  1  false

  id  deleted
  3   true

Dropped at 7: country <> 'xx'
  1  false

  id  country
  4   xx

Verified: the kept rows are exactly the query's rows.
",
    );
}

#[test]
fn other_formats_start_with_the_columns_of_enrich_summary() {
    folder().run(&["why", QUERY, "--format", "csv"]).prints(
        "step,label,rows_in,dropped,rows_out,failed,failed_only_here,\
         dropped_false,dropped_null,dropped_no_match,kind,inside,source,stage,description,details\n\
         1,join a,6,2,4,2,2,0,1,1,join,,t,,join a,1 NULL key for a; 1 no match in a\n\
         2,active,4,1,3,1,0,1,0,0,where,,t,,active,1 false\n\
         3,t.amount > 10,3,2,1,3,2,1,1,0,where,,t,,t.amount > 10,1 false; 1 NULL\n",
    );
}

#[test]
fn a_model_in_a_file_gives_markdown_and_html() {
    let folder = folder();
    folder.file("model.sql", MODEL);
    let markdown = folder.run(&["why", "-f", "model.sql", "--format", "markdown"]).out;
    assert!(markdown.contains("# 2 of 11 input rows are kept"), "{markdown}");
    assert!(markdown.contains("`status <> 'test'`"), "{markdown}");
    let html = folder.run(&["why", "-f", "model.sql", "--format", "html"]).out;
    assert!(html.contains("status &lt;&gt; ") && !html.contains("<>"), "{html}");
}

#[test]
fn a_mart_of_flights_has_duckdbs_counts() {
    assert_steps(
        "WITH flown AS (SELECT * FROM 'data/flights.parquet' WHERE dep_delay IS NOT NULL),
           latest AS (SELECT * FROM flown
             QUALIFY row_number() OVER (PARTITION BY carrier, flight ORDER BY sched_ts DESC, id) = 1),
           newer AS (SELECT * FROM 'data/planes.parquet' WHERE year >= 2000)
         SELECT manufacturer, avg(air_time) FROM latest JOIN newer USING (tailnum)
         WHERE arr_delay <= 15 GROUP BY 1 ORDER BY 2 LIMIT 4",
        &[
            "dep_delay IS NOT NULL | 27004 521 26483 | 521 false",
            "QUALIFY row_number() = 1 per carrier, flight | 26483 24511 1972 | 24511 false",
            "join newer | 1972 817 1155 | 160 no match in planes; \
             657 no match: newer drops the key at 7, year >= 2000",
            "latest.arr_delay <= 15 | 1155 428 727 | 423 false; 5 NULL",
            "GROUP BY newer.manufacturer | 727 0 6",
            "LIMIT 4 | 6 2 4",
            "year >= 2000 | 3322 1297 2025 | 1227 false; 70 NULL",
        ],
    );
}

#[test]
fn a_join_to_groups_has_duckdbs_counts() {
    assert_steps(
        "WITH bases AS (SELECT tailnum, origin FROM 'data/flights.parquet' WHERE tailnum IS NOT NULL
           GROUP BY ALL HAVING count(*) >= 5)
         SELECT DISTINCT manufacturer, origin
         FROM (SELECT * FROM 'data/planes.parquet' WHERE seats > 100) p JOIN bases USING (tailnum)",
        &[
            "seats > 100 | 3322 820 2502 | 820 false",
            "join bases | 2502 1602 900 | 576 no match in flights; \
             1026 no match: bases drops the key at 6, HAVING count(*) >= 5",
            "fan-out of join bases | 900 0 1010 | \
             join bases multiplies 87 into 197, most matches 3 (planes.tailnum = N326NB)",
            "DISTINCT | 1010 997 13",
            "tailnum IS NOT NULL | 27004 155 26849 | 155 false",
            "GROUP BY tailnum, origin | 26849 0 4825",
            "HAVING count(*) >= 5 | 4825 3073 1752 | 3073 false",
        ],
    );
}

#[test]
fn the_title_says_where_rows_stop_being_input_rows() {
    for (end, title) in [
        ("", "3 of 6 input rows are kept"),
        (
            "GROUP BY account",
            "3 of 6 input rows are kept before GROUP BY; the query returns 3 rows",
        ),
        ("LIMIT 1", "3 of 6 input rows are kept before LIMIT; the query returns 1 row"),
        (
            "QUALIFY rank() OVER (ORDER BY amount) <= 2",
            "3 of 6 input rows are kept before QUALIFY; the query returns 2 rows",
        ),
    ] {
        let report = report(&format!("SELECT account FROM 't.csv' WHERE amount > 10 {end}"));
        assert_eq!(report.lines().next(), Some(title));
    }
    assert!(report("SELECT * FROM 't.csv'").contains("drops no row"));
}

#[test]
fn dedup_and_distinct_drop_rows_and_show_which() {
    let dedup = "SELECT amount FROM dedup((SELECT * FROM 'raw/orders.csv' WHERE amount > 10), \
        key => customer, latest => (loaded, id)) WHERE status = 'paid'";
    let first = "amount > 10 | 11 3 8 | 2 false; 1 NULL";
    assert_steps(dedup, &[first, "dedup per customer | 8 2 6", "status = 'paid' | 6 0 6"]);
    let examples = "  customer  loaded  id\n  1         1       1\n  1         1       7\n";
    assert!(report(dedup).contains(examples), "{}", report(dedup));

    let on = "SELECT DISTINCT ON (customer) amount FROM 'raw/orders.csv' WHERE amount > 10 \
        ORDER BY customer, loaded DESC, id DESC";
    assert_steps(on, &[first, "DISTINCT ON (customer) | 8 2 6"]);
    assert!(report(on).contains(examples), "{}", report(on));
    assert_steps("SELECT DISTINCT status FROM 'raw/orders.csv'", &["DISTINCT | 11 8 3"]);
}

#[test]
fn every_branch_of_a_union_is_shown_and_searched() {
    assert_steps(
        "WITH ids AS (SELECT id FROM 'a.csv' WHERE active
           UNION ALL SELECT id FROM 'raw/customers.csv' WHERE id > 3)
         SELECT * FROM 'raw/orders.csv' o JOIN ids ON ids.id = o.customer",
        &[
            "join ids | 11 6 5 | 1 NULL key for ids; 1 no match in ids; \
             4 no match: ids drops the key at 4, id > 3",
            "active | 2 1 1 | 1 false",
            "UNION ALL customers | 1 0 2",
            "id > 3 | 4 3 1 | 3 false",
        ],
    );
    assert_steps(
        "SELECT account FROM 't.csv' UNION SELECT id FROM 'a.csv' EXCEPT SELECT customer FROM 'raw/tags.csv'",
        &[
            "UNION ALL a | 6 0 8",
            "DISTINCT of UNION | 8 4 4",
            "DISTINCT | 4 0 4",
            "EXCEPT tags | 4 2 2",
        ],
    );
}

#[test]
fn a_filter_on_a_left_join_tells_no_match_from_null() {
    assert_steps(
        "WITH live AS (SELECT * FROM 'raw/customers.csv' WHERE NOT deleted)
         SELECT * FROM 'raw/orders.csv' o LEFT JOIN live ON live.id = o.customer
         WHERE nullif(live.country, 'xx') = 'de'",
        &[
            "nullif(live.country, 'xx') = 'de' | 11 7 4 | 1 NULL key for live; \
             1 no match in customers; 1 no match: live drops the key at 2, NOT deleted; 3 false; 1 NULL",
            "NOT deleted | 4 1 3 | 1 false",
        ],
    );
}

#[test]
fn in_and_exists_name_the_filter_behind_a_miss() {
    for test in [
        "account IN (SELECT id FROM live)",
        "EXISTS (SELECT 1 FROM live WHERE live.id = t.account)",
    ] {
        let report = report(&format!(
            "WITH live AS (SELECT * FROM 'a.csv' WHERE active) SELECT * FROM 't.csv' t WHERE {test}"
        ));
        for line in ["3 of 6 input", "1  NULL key for", "1  no match in a\n", "key at 2, active\n"]
        {
            assert!(report.contains(line), "{line}\n{report}");
        }
    }
}

#[test]
fn a_key_that_is_found_is_told_from_one_that_is_not() {
    assert_steps(
        "SELECT * FROM 't.csv' t JOIN 'a.csv' a ON a.id = t.account AND a.active",
        &["join a | 6 3 3 | 1 NULL key for a; 1 no match in a; \
           1 no match: a has the key, but the rest of the condition fails"],
    );
}

#[test]
fn fan_out_counts_the_rows_that_reach_each_join() {
    // Orders 1, 1, 2 and 7 have three tags each, and 3, 8 and 9 have one.
    let sql = "SELECT o.id FROM 'raw/orders.csv' o, 'raw/tags.csv' t, 'raw/tags.csv' u \
        WHERE t.customer = o.customer AND u.tag = t.tag AND u.customer = 2";
    assert_steps(
        sql,
        &[
            "join tags | 11 4 7 | 1 NULL key for tags; 3 no match in tags",
            "join tags u | 7 0 7",
            "u.customer = 2 | 7 0 7",
            "fan-out of join tags, join tags u | 7 0 7 | \
             join tags multiplies 4 into 12, most matches 3 (orders.customer = 1); \
             join tags u multiplies 7 into 14, most matches 2 (t.tag = a)",
        ],
    );
    assert!(report(sql).contains("Fan-out adds 15 rows, but later checks leave no extra row"));
}

#[test]
fn right_joins_and_unnest_say_what_they_drop_and_add() {
    assert_steps(
        "SELECT * FROM 't.csv' t RIGHT JOIN 'raw/customers.csv' c ON c.id = t.account",
        &[
            "join customers | 6 2 4 | 1 NULL key for customers; 1 no match in customers",
            "rows of customers that match none | 4 0 6",
        ],
    );
    assert_steps(
        "SELECT unnest(range(account - 1)) FROM 't.csv' WHERE id > 1",
        &["id > 1 | 6 1 5 | 1 false", "UNNEST | 5 3 9"],
    );
}

#[test]
fn an_expression_that_fails_on_a_dropped_row_is_no_error() {
    let folder = folder();
    folder.file("codes.csv", "kind,code\nnumber,1\nword,9999999999\nnumber,2\nnumber,7\n");
    let sql =
        "WITH numbers AS (SELECT CAST(code AS INT) AS id FROM 'codes.csv' WHERE kind = 'number')
        SELECT * FROM 'codes.csv' c JOIN 'raw/tags.csv' t ON t.customer = CAST(c.code AS INT)
        JOIN numbers ON numbers.id = t.customer + 1 WHERE c.kind = 'number'";
    let run = folder.run(&["why", sql]);
    assert_eq!((run.status, run.err.as_str()), (0, ""));
    assert!(run.out.starts_with("1 of 4 input rows are kept before fan-out; the query returns 3"));
}

#[test]
fn tables_of_one_name_keep_their_paths() {
    let folder = folder();
    folder.file("old/a.csv", "id\n1\n");
    let run = folder.run(&["why", "SELECT * FROM read_csv('a.csv') JOIN 'old/a.csv' USING (id)"]);
    assert!(run.out.contains("FROM a.csv") && run.out.contains("join old/a.csv"), "{}", run.out);
}

#[test]
fn a_column_that_a_subquery_makes_is_not_called_the_tables() {
    let report = report(
        "SELECT * FROM 'a.csv' x JOIN (SELECT account, count(*) AS n FROM 't.csv' GROUP BY 1) g \
         ON g.account = x.id WHERE g.n > g.account",
    );
    assert!(report.contains("1  join t ") && report.contains("2  g.n > t.account "), "{report}");
}

#[test]
fn a_cast_to_the_day_stays_in_the_label() {
    let report =
        report("SELECT id FROM 'data/flights.parquet' WHERE sched_ts::DATE = '2013-01-02'");
    assert!(report.contains("1  CAST(sched_ts AS DATE) = '2013-01-02' "), "{report}");
}

#[test]
fn counts_that_differ_between_passes_are_pointed_out() {
    // All 24 checks would have to drop as many rows in two passes, which is too unlikely to see.
    let checks: Vec<_> = (0..24).map(|at| format!("random() < 0.9{at}")).collect();
    let random = format!("SELECT * FROM range(100000) WHERE {}", checks.join(" AND "));
    assert!(report(&random).contains("These counts do not add up"));
}

#[test]
fn verify_fails_when_the_rows_differ() {
    let run = folder().run(&["why", "SELECT uuid() FROM 't.csv' WHERE id < 3", "--verify"]);
    assert_eq!(run.status, 1);
    assert!(run.out.contains("Not verified: 4 rows"), "{}", run.out);
}

#[test]
fn a_statement_that_is_no_query_is_refused() {
    let run = folder().run(&["why", "COPY (SELECT 1) TO 'out.csv'"]);
    assert_eq!(run.status, 2);
    assert!(run.err.contains("takes a query"), "{}", run.err);
}
