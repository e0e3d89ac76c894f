use crate::support::Folder;

const QUERY: &str = "SELECT t.id, t.amount, a.id FROM 't.csv' t JOIN 'a.csv' a ON a.id = t.account \
    WHERE check('active', a.active) AND t.amount > 10;";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.file("t.csv", "id,account,amount\n1,1,50\n2,1,5\n3,2,5\n4,9,70\n5,,80\n6,1,\n");
    folder.file("a.csv", "id,active\n1,true\n2,false\n");
    folder
}

#[test]
fn the_funnel_has_a_bar_a_count_and_examples_for_each_check() {
    let run = folder().run(&["why", QUERY, "--verify"]);
    let expected = "\
1 of 6 input rows are kept

     check          dropped  only here  left
     input                                 6  ██████████████████████████████
  1  join a               2          2     4  ████████████████████
  2  active               1          0     3  ███████████████
  3  t.amount > 10        2          2     1  █████

Dropped at 1: join a
  t.id  amount  a.id
  4     70      NULL
  5     80      NULL

Dropped at 2: active
  t.id  amount  a.id
  3     5       2

Dropped at 3: t.amount > 10
  t.id  amount  a.id
  2     5       1
  6     NULL    1

Verified: the kept rows are exactly the query's rows.
";
    assert_eq!((run.status, run.err.as_str(), run.out.as_str()), (0, "", expected));
}

#[test]
fn other_formats_give_the_summary() {
    let run = folder().run(&["why", QUERY, "--format", "csv"]);
    let expected = "step,label,rows_in,dropped,rows_out,failed,failed_only_here\n\
        1,join a,6,2,4,2,2\n2,active,4,1,3,1,0\n3,t.amount > 10,3,2,1,3,2\n";
    assert_eq!((run.status, run.out.as_str()), (0, expected));
}

#[test]
fn verify_fails_when_the_rows_differ() {
    let run = folder().run(&["why", "SELECT uuid() FROM 't.csv' WHERE id < 3", "--verify"]);
    assert_eq!(run.status, 1);
    assert!(run.out.contains("Not verified: 4 rows"), "{}", run.out);
}

#[test]
fn what_has_no_funnel_is_refused() {
    let folder = folder();
    for (sql, message) in [
        ("SELECT DISTINCT id FROM 't.csv' WHERE id > 1", "got DISTINCT"),
        ("COPY (SELECT 1) TO 'out.csv'", "takes a query"),
    ] {
        let run = folder.run(&["why", sql]);
        assert_eq!(run.status, 2);
        assert!(run.err.contains(message), "{}", run.err);
    }
    assert!(folder.run(&["why", "SELECT * FROM 't.csv'"]).out.contains("drops no row"));
}
