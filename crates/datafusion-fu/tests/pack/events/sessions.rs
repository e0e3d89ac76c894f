//! The session functions against a naive model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{argument, cases, line, numbers};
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
        let known = *[0.9, 1.0].choose(rng).unwrap();
        let times: Vec<_> =
            (0..count).map(|_| rng.random_bool(known).then(|| rng.random_range(0..200))).collect();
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

#[tokio::test]
async fn a_length_a_change_and_an_end_cut_as_a_naive_model_does() {
    for mut case in cases() {
        let span = case.pick(&[6, 30, 150]);
        let (times, ends) = (case.values(span, 0.1), case.values(9, 0.1));
        let rows = case.rows();
        let split = Ranked::random(&mut case.rng, rows);
        let (max_length, gap) = (case.pick(&[None, Some(0), Some(7)]), case.pick(&[2, 40]));
        let (has_split, has_end) = (case.pick(&[true, false]), case.pick(&[true, false]));
        let (time_type, unit) = case.time_type();
        case.register(&times, &time_type, &[("s", split.values), ("e", numbers(&ends))]);

        let (mut per_event, mut per_session) = (Vec::new(), Vec::new());
        for rows in case.groups() {
            let at =
                |time| rows.iter().copied().filter(|row| times[*row] == time).collect::<Vec<_>>();
            let value_at = |time| at(Some(time)).iter().map(|row| split.ranks[*row]).max();
            let mut sessions = Vec::<Vec<i64>>::new();
            for time in rows.iter().filter_map(|row| times[*row]).collect::<BTreeSet<_>>() {
                let continues = |session: &&mut Vec<i64>| {
                    let (start, before) = (session[0], session[session.len() - 1]);
                    time - before <= gap
                        && max_length.is_none_or(|most| time - start <= most)
                        && (!has_split || value_at(before) == value_at(time))
                        && (!has_end || at(Some(before)).iter().all(|row| ends[*row] != Some(0)))
                };
                match sessions.last_mut().filter(continues) {
                    Some(session) => session.push(time),
                    None => sessions.push(vec![time]),
                }
            }
            per_event.extend(at(None).iter().map(|row| line([Some(*row), None, None])));
            for (session, number) in sessions.iter().zip(1..) {
                let own: Vec<_> = session.iter().flat_map(|time| at(Some(*time))).collect();
                per_event.extend(
                    own.iter().map(|row| line([*row as i64, number, session[0]].map(Some))),
                );
                per_session.push(line(
                    [number, session[0], session[session.len() - 1], own.len() as i64].map(Some),
                ));
            }
        }
        let call = format!(
            "(t, key => k, time => ts{}{}{}{})",
            argument("gap", Some(gap), unit),
            argument("max_length", max_length, unit),
            if has_split { ", split_on => s" } else { "" },
            if has_end { ", ends_on => e = 0" } else { "" }
        );
        let columns = "session_number, session_start::BIGINT";
        case.check(&format!("SELECT id, {columns} FROM sessionize{call}"), per_event).await;
        case.check(
            &format!("SELECT {columns}, session_end::BIGINT, events FROM sessions{call}"),
            per_session,
        )
        .await;
    }
}
