//! The session functions against a naive model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, with_ids};
use crate::support::{Setup, sorted_rows};

#[tokio::test]
async fn cut_where_a_naive_model_cuts() {
    // Each with the unit in which its gap is written.
    let time_types = [
        (DataType::Int64, ""),
        (DataType::UInt8, ""),
        (DataType::Float32, ""),
        (DataType::Decimal128(10, 2), ""),
        (DataType::Decimal128(38, 20), ""),
        (DataType::Date32, "days"),
        (DataType::Timestamp(TimeUnit::Second, Some("+05:30".into())), "seconds"),
        (DataType::Timestamp(TimeUnit::Nanosecond, None), "ns"),
    ];
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[0, 1, 30, 120].choose(rng).unwrap();
        let key = Ranked::random(rng, count);
        let times: Vec<_> =
            (0..count).map(|_| rng.random_bool(0.9).then(|| rng.random_range(0..200))).collect();
        let gap = *[0, 3, 10, 40].choose(rng).unwrap();
        let (time_type, unit) = time_types.choose(rng).unwrap();
        let ticks: ArrayRef = Arc::new(Int64Array::from(times.clone()));
        let table = with_ids(&[("k", &key.values), ("ts", &cast(&ticks, time_type).unwrap())]);

        // An event starts a session if its key has none in the gap before it.
        let mut starts = BTreeMap::<_, BTreeSet<i64>>::new();
        let events = || key.ranks.iter().zip(&times);
        for (key, time) in events() {
            let is_before = |time: i64, other: i64| other < time && time - other <= gap;
            let follows =
                |time| events().any(|(k, t)| k == key && t.is_some_and(|t| is_before(time, t)));
            starts.entry(key).or_default().extend(time.filter(|time| !follows(*time)));
        }
        let (mut per_event, mut sessions) = (Vec::new(), BTreeMap::<_, Vec<i64>>::new());
        for (id, (key, time)) in events().enumerate() {
            let Some(time) = *time else {
                per_event.push(format!("{id} | NULL | NULL"));
                continue;
            };
            let begun = starts[key].range(..=time);
            let (number, start) = (begun.clone().count(), *begun.last().unwrap());
            per_event.push(format!("{id} | {number} | {start}"));
            sessions.entry((key, number, start)).or_default().push(time);
        }
        let session = |((_, number, start), times): (&(_, _, _), &Vec<i64>)| {
            format!("{number} | {start} | {} | {}", times.iter().max().unwrap(), times.len())
        };
        let mut per_session: Vec<_> = sessions.iter().map(session).collect();
        let mut per_key: Vec<_> = starts.values().map(|starts| starts.len().to_string()).collect();
        per_event.sort();
        per_session.sort();
        per_key.sort();

        let setup = Setup::random(rng);
        let ctx = setup.context();
        setup.register(&ctx, "t", &table);
        let gap = if unit.is_empty() { gap.to_string() } else { format!("'{gap} {unit}'") };
        let call = format!("(t, key => k, time => ts, gap => {gap})");
        for (sql, expected) in [
            (
                format!("SELECT id, session_number, session_start::BIGINT FROM sessionize{call}"),
                per_event,
            ),
            (
                format!(
                    "SELECT session_number, session_start::BIGINT, session_end::BIGINT, events FROM sessions{call}"
                ),
                per_session,
            ),
            (
                format!(
                    "SELECT count(DISTINCT session_id) FROM sessionize{call} GROUP BY fu_canonical(k)"
                ),
                per_key.clone(),
            ),
            (format!("SELECT session_count(ts, {gap}) FROM t GROUP BY fu_canonical(k)"), per_key),
        ] {
            assert_eq!(
                sorted_rows(&ctx, &sql).await,
                expected,
                "seed {seed}: {setup:?} {sql} {}",
                table.schema()
            );
        }
    }
}
