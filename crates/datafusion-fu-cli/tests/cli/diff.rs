use crate::support::Folder;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.file("old.csv", "id,price,name\n1,10.0,same\n2,20.0,Ann\n3,30.0,gone\n4,1.0,x\n").file(
        "new.csv",
        "id,price,name,note\n1,10.0,same,a\n2,25.0,Anne,b\n4,1.001,x,c\n5,50.0,fresh,d\n",
    );
    folder
}

#[test]
fn the_report_shows_totals_schema_columns_and_examples() {
    let run = folder().run(&["diff", "old.csv", "new.csv", "--key", "id"]);
    let expected = "\
old.csv (4 rows) and new.csv (4 rows) differ

  unchanged  1
  changed    2
  added      1
  missing    1

Schema
  added  note  Utf8View

Changed columns
  price  2  ██████████████████████████████
  name   1  ███████████████

Changed rows
  id  column  old   new
  2   price   20.0  25.0
      name    Ann   Anne
  4   price   1.0   1.001

Added rows
  id  price  name   note
  5   50.0   fresh  d

Missing rows
  id  price  name
  3   30.0   gone
";
    assert_eq!((run.status, run.err.as_str(), run.out.as_str()), (1, "", expected));
}

#[test]
fn the_status_gates_a_job() {
    let folder = folder();
    folder.file("near.csv", "id,price,name\n4,1.001,x\n1,10.0,same\n2,20.0,Ann\n3,30.0,gone\n");
    folder.file(
        "wider.csv",
        "id,price,name,more\n1,10.0,same,\n2,20.0,Ann,\n3,30.0,gone,\n4,1.0,x,\n",
    );
    for (arguments, status, message) in [
        ("old.csv", 0, ""),
        ("near.csv", 1, ""),
        ("near.csv --key id --tolerance 0.01", 0, ""),
        ("near.csv --key id,name --tolerance 1s,price=0.0001", 1, ""),
        ("near.csv --key id --relative-tolerance price=0.01", 0, ""),
        ("near.csv --ignore price", 0, ""),
        ("wider.csv --key id", 1, ""),
        ("wider.csv --key id --ignore more", 0, ""),
        ("near.csv --key di", 2, "did you mean id?"),
        ("near.csv --key id --tolerance prise=1", 2, "did you mean price?"),
        ("near.csv --key id --tolerance -1", 2, "must not be negative"),
        ("near.csv --tolerance 1", 2, "needs a key"),
        ("absent.csv", 2, "absent.csv"),
        ("near.csv --output ./near.csv", 2, "would change the input"),
        ("near.csv --output out.xlsx", 2, "end the name in"),
        ("near.csv --output no/folder.csv", 2, "no/folder.csv"),
    ] {
        let run = folder
            .run(&["diff", "old.csv"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>());
        assert_eq!(run.status, status, "{arguments}: {}{}", run.out, run.err);
        assert!(run.err.contains(message), "{arguments}: {}", run.err);
    }
}

#[test]
fn every_difference_is_written() {
    let folder = folder();
    for file in ["out.parquet", "out.csv", "out.json", "out.ndjson"] {
        let run =
            folder.run(&["--format", "csv", "diff", "old.csv", "new.csv", "-k", "id", "-o", file]);
        assert!(
            run.status == 1 && run.out.starts_with("change,field,count\nunchanged,,1\n"),
            "{}",
            run.err
        );
        folder
            .sql(&format!("SELECT id, change FROM '{file}' ORDER BY id"))
            .prints("id,change\n2,changed\n3,missing\n4,changed\n5,added\n");
    }
}

#[test]
fn values_stay_text_on_the_terminal() {
    let folder = Folder::new();
    folder.file("a.csv", "id,s\n1,plain\n").file("b.csv", "id,s\n1,\u{1b}[2J\n2,\u{1b}[2J\n");
    let run = folder.run(&["diff", "a.csv", "b.csv", "--key", "id"]);
    assert!(run.out.contains("plain  \\u{1b}[2J") && !run.out.contains('\u{1b}'), "{}", run.out);
}
