//! Random queries on random tables, against the interpreter and against the query itself.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::model::{Outcome, Query, Row, Verdict};
use crate::support::{Setup, lines, query, sorted_rows};

fn table(rng: &mut StdRng, sizes: &[usize]) -> Vec<Row> {
    let (count, nulls) =
        (sizes[rng.random_range(0..sizes.len())], [0.0, 0.2][rng.random_range(0..2)]);
    let is_unique = rng.random_bool(0.3);
    let row = |index: usize| {
        let key = if is_unique { index as i64 } else { rng.random_range(0..4) };
        [key, rng.random_range(0..4), rng.random_range(-1..4)]
            .map(|value| (!rng.random_bool(nulls)).then_some(value))
    };
    (0..count).map(row).collect()
}

fn batch(rows: &[Row]) -> RecordBatch {
    let numbers = |at: usize| Arc::new(Int64Array::from_iter(rows.iter().map(|row| row[at])));
    let text = |s: i64| if s < 0 { "bad".to_owned() } else { s.to_string() };
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64))),
        ("k", numbers(0)),
        ("x", numbers(1)),
        ("s", Arc::new(StringArray::from_iter(rows.iter().map(|row| row[2].map(text))))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn text(value: Option<impl ToString>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

fn first_stop(verdict: &Verdict) -> Option<usize> {
    verdict.outcomes.iter().position(|outcome| *outcome != Outcome::Passed)
}

/// The columns `id`, `item` if kept, `dropped_by` and `checks`.
fn expected_rows(verdicts: &[Verdict]) -> Vec<String> {
    let rows = verdicts.iter().enumerate().flat_map(|(id, verdict)| {
        let check = |(outcome, step): (&Outcome, usize)| {
            format!("{{step: {step}, label: c{step}, outcome: {outcome:?}}}").to_lowercase()
        };
        let checks = verdict.outcomes.iter().zip(1..).map(check).join(", ");
        let reason = text(first_stop(verdict).map(|stop| format!("c{}", stop + 1)));
        let items = if verdict.items.is_empty() { vec![None] } else { verdict.items.clone() };
        items.into_iter().map(move |item| format!("{id} | {} | {reason} | [{checks}]", text(item)))
    });
    rows.sorted().collect()
}

fn expected_summary(verdicts: &[Verdict], checks: usize) -> Vec<String> {
    let count = |test: &dyn Fn(&Verdict) -> bool| verdicts.iter().filter(|v| test(v)).count();
    let fails = |outcome: &&Outcome| matches!(outcome, Outcome::Failed | Outcome::Unknown);
    let row = |check: usize| {
        let counts = [
            count(&|v| first_stop(v).is_none_or(|stop| stop >= check)),
            count(&|v| first_stop(v) == Some(check)),
            count(&|v| first_stop(v).is_none_or(|stop| stop > check)),
            count(&|v| fails(&&v.outcomes[check])),
            count(&|v| fails(&&v.outcomes[check]) && v.outcomes.iter().filter(fails).count() == 1),
        ];
        format!("{0} | c{0} | {1}", check + 1, counts.iter().join(" | "))
    };
    (0..checks).map(row).collect()
}

async fn attempt(ctx: &SessionContext, sql: &str) -> datafusion::error::Result<Vec<String>> {
    Ok(lines(&ctx.sql(sql).await?.collect().await?).into_iter().sorted().collect())
}

#[tokio::test]
async fn each_row_gets_the_reason_that_a_naive_interpreter_gives() {
    let cases = std::env::var("CASES").map_or(100, |cases| cases.parse().unwrap());
    let (mut failing, mut with_kept_rows) = (0, 0);
    for seed in 0..cases {
        let mut rng = StdRng::seed_from_u64(seed);
        let (setup, model) = (Setup::random(&mut rng), Query::random(&mut rng));
        let input = table(&mut rng, &[0, 1, 12, 12, 25, 25, 25, 25]);
        let others: Vec<_> = (0..4).map(|_| table(&mut rng, &[0, 2, 4, 4, 7, 7, 7, 9])).collect();
        let ctx = setup.context();
        for (name, rows) in
            ["t0", "t1", "t2", "t3", "u"].into_iter().zip([&input].into_iter().chain(&others))
        {
            setup.register(&ctx, name, &batch(rows));
        }
        let sql = model.sql();
        let case = format!("seed {seed}, {setup:?}: {sql}");
        let rows = format!("SELECT id, item, kept, dropped_by, checks FROM enrich(({sql}))");
        let rows = ctx.sql(&rows).await.expect(&case).cache().await;
        let verdicts = input.iter().map(|row| model.verdict(*row, &others, &others[3]));
        let Some(verdicts) = verdicts.collect::<Option<Vec<_>>>() else {
            let error = rows.expect_err(&case).to_string();
            assert!(error.contains("Divide by zero") || error.contains("'bad'"), "{case}\n{error}");
            failing += 1;
            continue;
        };
        ctx.register_table("result", rows.expect(&case).into_view()).unwrap();

        let all = "SELECT id, CASE WHEN kept THEN item END, dropped_by, checks FROM result";
        assert_eq!(sorted_rows(&ctx, all).await, expected_rows(&verdicts), "{case}");
        let summary = lines(&query(&ctx, &format!("SELECT * FROM enrich_summary(({sql}))")).await);
        assert_eq!(summary, expected_summary(&verdicts, model.check_count()), "{case}");
        // DataFusion may compute a guarded expression before its guard.
        if let Ok(own) = attempt(&ctx, &sql).await {
            assert_eq!(
                sorted_rows(&ctx, "SELECT id, item FROM result WHERE kept").await,
                own,
                "{case}"
            );
            with_kept_rows += usize::from(!own.is_empty());
        }
    }
    assert!(failing > 0 && with_kept_rows as u64 > cases / 5, "{failing}, {with_kept_rows}");
}
