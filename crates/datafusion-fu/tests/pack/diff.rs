//! `table_diff` and `diff_summary` against a naive model.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::prelude::{col, lit};
use datafusion_fu::{DataFrameExt, Diff};
use itertools::{EitherOrBoth, Itertools};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, explain, lines, sorted_rows, sorted_rows_and_spills};

/// In the order in which rows sort, with NULL as the greatest rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    k: (usize, usize),
    a: usize,
    b: i32,
    id: usize,
}

impl Row {
    fn content(&self) -> ((usize, usize), usize, i32) {
        (self.k, self.a, self.b)
    }
}

fn table(rng: &mut StdRng, [k, a]: [&Ranked; 2], spread: usize) -> (RecordBatch, Vec<Row>) {
    let count = *[0, 3, 40, 40].choose(rng).unwrap();
    let (k, a) = (k.draw(rng, count), a.draw(rng, count));
    let row = |id: usize| Row {
        k: (k.ranks[id].unwrap_or(usize::MAX), rng.random_range(0..spread)),
        a: a.ranks[id].unwrap_or(usize::MAX),
        b: rng.random_range(0..3),
        id,
    };
    let rows: Vec<_> = (0..count).map(row).collect();
    let ints =
        |get: fn(&Row) -> i32| Arc::new(rows.iter().map(get).collect::<Int32Array>()) as ArrayRef;
    let (j, b) = (ints(|row| row.k.1 as i32), ints(|row| row.b));
    (with_ids(&[("k", &k.values), ("j", &j), ("a", &a.values), ("b", &b)]), rows)
}

/// Most rows of `table` once, some twice and some not at all.
fn near_copy(rng: &mut StdRng, table: &RecordBatch, rows: &[Row]) -> (RecordBatch, Vec<Row>) {
    let copies = |row| std::iter::repeat_n(row, *[0, 1, 1, 1, 1, 1, 2].choose(rng).unwrap());
    let rows = rows.iter().flat_map(copies).collect_vec();
    let places = Int32Array::from_iter_values(rows.iter().map(|row| row.id as i32));
    let columns =
        ["k", "j", "a", "b"].map(|name| (name, take(&table[name], &places, None).unwrap()));
    let rows = rows.into_iter().enumerate().map(|(id, row)| Row { id, ..*row }).collect();
    (with_ids(&columns.each_ref().map(|(name, column)| (*name, column))), rows)
}

/// The pairs that are left once equal rows have cancelled.
fn model(old: &[Row], new: &[Row], is_keyed: bool) -> Vec<EitherOrBoth<Row>> {
    let (mut old_left, mut new_left) = (Vec::new(), new.iter().copied().sorted().collect_vec());
    for row in old.iter().sorted() {
        match new_left.iter().position(|other| other.content() == row.content()) {
            Some(twin) => drop(new_left.remove(twin)),
            None => old_left.push(*row),
        }
    }
    let mut by_key: BTreeMap<_, [Vec<Row>; 2]> = BTreeMap::new();
    for (side, rows) in [old_left, new_left].into_iter().enumerate() {
        for row in rows {
            by_key.entry((row.k, (!is_keyed).then_some(side))).or_default()[side].push(row);
        }
    }
    by_key.into_values().flat_map(|[old, new]| old.into_iter().zip_longest(new)).collect()
}

#[tokio::test]
async fn matches_a_naive_model() {
    let pools = pools();
    for seed in 0..80 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let columns = [&pools[seed as usize % pools.len()], pools.choose(rng).unwrap()];
        let spread = *[1, 8].choose(rng).unwrap();
        let (old_table, old) = table(rng, columns, spread);
        let (new_table, new) = match rng.random() {
            true => table(rng, columns, spread),
            false => near_copy(rng, &old_table, &old),
        };
        let setup = Setup::random(rng);
        let ctx = setup.context();
        setup.register(&ctx, "before", &old_table);
        setup.register(&ctx, "after", &new_table);
        let (is_keyed, tolerance) = (rng.random_bool(0.8), rng.random_range(0..2));
        let key = if spread == 1 { "k" } else { "(k, j)" };
        let arguments = match is_keyed {
            true => format!(
                "before, after, ignore => id, key => {key}, tolerance => {{b: {tolerance}}}"
            ),
            false => "before, after, ignore => id".to_owned(),
        };

        let (mut expected, mut counts) = (Vec::new(), BTreeMap::<String, usize>::new());
        let mut count = |name: &str, by: usize| *counts.entry(name.to_owned()).or_default() += by;
        for pair in model(&old, &new, is_keyed) {
            let (change, fields) = match pair {
                EitherOrBoth::Left(_) => ("missing", vec![]),
                EitherOrBoth::Right(_) => ("added", vec![]),
                EitherOrBoth::Both(old, new) => {
                    let differs = [("a", old.a != new.a), ("b", (old.b - new.b).abs() > tolerance)];
                    (
                        "changed",
                        differs
                            .iter()
                            .filter(|(_, differs)| *differs)
                            .map(|(name, _)| *name)
                            .collect(),
                    )
                }
            };
            if !pair.is_both() || !fields.is_empty() {
                let id = |row: Option<Row>| row.map_or("NULL".to_owned(), |row| row.id.to_string());
                let (old, new) = pair.left_and_right();
                expected.push(format!(
                    "{} | {} | {change} | [{}]",
                    id(old),
                    id(new),
                    fields.join(", ")
                ));
                count(change, 1);
                fields.iter().for_each(|field| count(field, 1));
            }
        }
        let differing_old = expected.iter().filter(|row| !row.starts_with("NULL")).count();
        count("unchanged", old.len() - differing_old);
        let repeated =
            [&old, &new].into_iter().flat_map(|rows| rows.iter().map(|row| row.k).duplicates());
        count("duplicate_key", if is_keyed { repeated.unique().count() } else { 0 });
        expected.sort();

        let context = format!("seed {seed}: {setup:?} {arguments} {}", old_table.schema());
        let sql = format!("SELECT old.id, new.id, change, fields FROM table_diff({arguments})");
        let got =
            sorted_rows(&ctx, &sql).await.iter().map(|row| row.replace("a.s", "a")).collect_vec();
        assert_eq!(got, expected, "{context}");
        // With every column compared, the old table is held and the new one streams.
        let [before, after] =
            ["before", "after"].map(|name| format!("(SELECT * EXCLUDE id FROM {name})"));
        let sides = arguments.replace("before, after, ignore => id", &format!("{before}, {after}"));
        let contents = "SELECT change, old.k, old.j, old.a, old.b, new.k, new.j, new.a, new.b";
        let [held, stored] =
            [sides, arguments.clone()].map(|own| format!("{contents} FROM table_diff({own})"));
        let unsigned = |rows: Vec<String>| {
            rows.iter().map(|row| row.replace("-0.0", "0.0")).sorted().collect_vec()
        };
        assert_eq!(
            unsigned(sorted_rows(&ctx, &held).await),
            unsigned(sorted_rows(&ctx, &stored).await),
            "{context}"
        );
        let sql = format!(
            "SELECT split_part(coalesce(field, change), '.', 1), sum(count) FROM diff_summary({arguments}) \
             WHERE count > 0 GROUP BY 1"
        );
        let counts =
            counts.iter().filter(|(_, n)| **n > 0).map(|(name, n)| format!("{name} | {n}"));
        assert_eq!(sorted_rows(&ctx, &sql).await, counts.sorted().collect_vec(), "{context}");

        if tolerance == 0 || !is_keyed {
            let ids = |side: usize| {
                got.iter().filter_map(move |row| row.split(" | ").nth(side)?.parse().ok())
            };
            let kept = old.iter().filter(|row| !ids(0).contains(&row.id));
            let patched = kept.chain(ids(1).map(|id: usize| &new[id])).map(Row::content).sorted();
            assert!(patched.eq(new.iter().map(Row::content).sorted()), "{context}");
        }
    }
}

#[tokio::test]
async fn overlooked_differences_match_a_naive_model() {
    const TEXTS: [Option<&str>; 8] =
        [None, Some(""), Some(" "), Some("a"), Some("A"), Some(" a\t"), Some("É "), Some("é")];
    let dictionary = DataType::Dictionary(DataType::Int16.into(), DataType::Utf8.into());
    let encodings = [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View, dictionary];
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (setup, [trim, case, empty]) = (Setup::random(rng), rng.random::<[bool; 3]>());
        let fold = |text: Option<&str>| {
            let text = text.map(|text| if trim { text.trim() } else { text });
            let text = text.filter(|text| !(empty && text.is_empty()));
            text.map(|text| if case { text.to_lowercase() } else { text.to_owned() })
        };
        let (ctx, mut encoding) = (setup.context(), encodings.choose(rng).unwrap());
        let mut balances = BTreeMap::<_, BTreeMap<_, i64>>::new();
        for (name, sign) in [("before", 1), ("after", -1)] {
            let [k, v] =
                [(); 2].map(|()| (0..12).map(|_| *TEXTS.choose(rng).unwrap()).collect_vec());
            for (k, v) in k.iter().zip(&v) {
                *balances.entry(fold(*k)).or_default().entry(fold(*v)).or_default() += sign;
            }
            let column = |texts| cast(&StringArray::from(texts), encoding).unwrap();
            let table = RecordBatch::try_from_iter_with_nullable([
                ("k", column(k), true),
                ("v", column(v), true),
            ]);
            setup.register(&ctx, name, &table.unwrap());
            if rng.random() {
                encoding = encodings.choose(rng).unwrap();
            }
        }
        let [mut added, mut changed, mut missing] = [0; 3];
        for balances in balances.values() {
            let left =
                |sign: i64| balances.values().map(|count| (count * sign).max(0)).sum::<i64>();
            changed += left(1).min(left(-1));
            missing += (left(1) - left(-1)).max(0);
            added += (left(-1) - left(1)).max(0);
        }
        let sql = format!(
            "SELECT change, count FROM diff_summary(before, after, key => k, trim => {trim}, \
             ignore_case => {case}, empty_as_null => {empty}) \
             WHERE field IS NULL AND change IN ('added', 'changed', 'missing')"
        );
        let expected = [
            format!("added | {added}"),
            format!("changed | {changed}"),
            format!("missing | {missing}"),
        ];
        assert_eq!(sorted_rows(&ctx, &sql).await, expected, "seed {seed}: {setup:?} {sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn small_pools_change_no_answer() {
    for key in ["value", "value % 1000", "1"] {
        let side = |rows: usize, step: usize| {
            format!(
                "(SELECT {key} AS k, value * {step} % 9973 AS v, \
                 arrow_cast('a note with the number ' || (value % 3), 'Utf8View') AS note FROM range({rows}))"
            )
        };
        let tables = format!("{}, {}, key => k", side(30_000, 1), side(29_000, 2));
        for sql in [
            format!("SELECT * FROM diff_summary({tables})"),
            format!(
                "SELECT change, count(*), sum(old.v * coalesce(new.v, 1)), max(new.note) FROM table_diff({tables}) GROUP BY 1"
            ),
        ] {
            let stock = Setup { operators: false, ..Setup::default() }.context();
            let tight = Setup::tight(4_000_000);
            let (rows, spilled) = sorted_rows_and_spills(&tight, &sql).await;
            assert_eq!(rows, sorted_rows(&stock, &sql).await, "{sql}");
            assert!(spilled > 0, "{sql}");
        }
    }
}

#[tokio::test]
async fn unread_columns_and_key_filters_reach_the_scans() {
    let ctx = Setup::default().context();
    for table in ["a", "b"] {
        ctx.sql(&format!("CREATE TABLE {table}(k INT, v INT, {table}_only INT, skipped INT)"))
            .await
            .unwrap();
    }
    let plan = explain(
        &ctx,
        "SELECT change FROM table_diff(a, b, key => k, ignore => skipped) WHERE k = 7",
    )
    .await;
    for table in ["a", "b"] {
        assert!(plan.contains(&format!("Filter: {table}.k = Int32(7)")), "{plan}");
        assert!(plan.contains(&format!("TableScan: {table} projection=[k, v]")), "{plan}");
    }
    assert!(plan.contains("FuDiffExec") && !plan.contains("UnnestExec"), "{plan}");
}

#[tokio::test]
async fn frames_are_compared_without_sql() {
    let old = datafusion::dataframe!("id" => [1, 2, 3], "x" => [1.0, 2.0, 3.0], "at" => [1, 1, 1])
        .unwrap();
    let new = datafusion::dataframe!("id" => [1, 2], "x" => [1.05, 2.5], "at" => [2, 2]).unwrap();
    let diff = Diff::by_key([col("id")]).with_ignored(["at"]).with_tolerance(lit(0.1));
    let rows = old.clone().table_diff(new.clone(), diff.clone()).unwrap();
    let rows = rows.select_columns(&["id", "change"]).unwrap().sort_by(vec![col("id")]).unwrap();
    assert_eq!(lines(&rows.collect().await.unwrap()), ["2 | changed", "3 | missing"]);
    let summary = old.diff_summary(new, diff).unwrap().collect().await.unwrap();
    assert_eq!(lines(&summary)[0], "unchanged | NULL | 1");
}

/// Held rows leave out the zeros that end an integer.
#[tokio::test]
async fn integers_of_every_length_are_told_apart_and_come_back_whole() {
    let edges = (0..64).step_by(4).flat_map(|bits| [1_i64 << bits, (1 << bits) - 1, -1 << bits]);
    let values = edges.chain([i64::MIN, i64::MAX]).map(Some).chain([None]).collect_vec();
    let pairs = values.iter().cartesian_product(&values).collect_vec();
    let ctx = Setup::default().context();
    for (name, is_old) in [("a", true), ("b", false)] {
        let own = pairs.iter().map(|(old, new)| if is_old { **old } else { **new });
        let k: ArrayRef = Arc::new(Int64Array::from_iter_values(0..pairs.len() as i64));
        let v: ArrayRef = Arc::new(Int64Array::from_iter(own));
        let columns = [("k", k, true), ("v", Arc::clone(&v), true), ("w", v, true)];
        ctx.register_batch(name, RecordBatch::try_from_iter_with_nullable(columns).unwrap())
            .unwrap();
    }
    let shown = |value: &Option<i64>| value.map_or("NULL".to_owned(), |own| own.to_string());
    let changed = pairs.iter().filter(|(old, new)| old != new);
    let expected = changed.map(|(old, new)| [old, old, new].map(|own| shown(own)).join(" | "));
    let sql = "SELECT old.v, old.w, new.w FROM table_diff(a, b, key => k)";
    assert_eq!(sorted_rows(&ctx, sql).await, expected.sorted().collect_vec());
}

/// A short text is packed in one move, which must leave its neighbours as they are.
#[tokio::test]
async fn texts_of_every_length_are_told_apart_and_come_back_whole() {
    let lengths = (0..18).chain([32, 33, 253, 254, 255]);
    let texts = lengths.flat_map(|n| ["a".repeat(n), "a".repeat(n) + "b"]).collect_vec();
    let pairs = texts.iter().cartesian_product(&texts).collect_vec();
    let ctx = Setup::default().context();
    for (name, is_old) in [("a", true), ("b", false)] {
        let own = pairs.iter().map(|(old, new)| if is_old { old } else { new });
        let texts = cast(&StringArray::from_iter_values(own), &DataType::Utf8View).unwrap();
        Setup::default().register(&ctx, name, &with_ids(&[("x", &texts), ("y", &texts)]));
    }
    let changed = pairs.iter().filter(|(old, new)| old != new);
    let expected = changed.map(|(old, new)| format!("<{old}> | <{new}>")).sorted().collect_vec();
    let sql = "SELECT '<' || old.x || '>', '<' || new.y || '>' FROM table_diff(a, b, key => id)";
    assert_eq!(sorted_rows(&ctx, sql).await, expected);
}
