use chrono::{Days, Months, NaiveDate, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use rand::seq::SliceRandom;

use super::{cases, line, numbers};

const STEPS: usize = 90;

/// The type of the time, its `every`, and the ticks of its grid.
fn grids() -> Vec<(DataType, &'static str, Vec<i64>)> {
    let day = |year, month, day| NaiveDate::from_ymd_opt(year, month, day).unwrap();
    let zoned = |zone: &str, every, days: &dyn Fn(u32) -> NaiveDate| {
        let midnight =
            |day: NaiveDate| zone.parse::<Tz>().unwrap().from_local_datetime(&day.into()).unwrap();
        let ticks = (0..STEPS as u32).map(|step| midnight(days(step)).timestamp()).collect();
        (DataType::Timestamp(TimeUnit::Second, Some(zone.into())), every, ticks)
    };
    let even = |first: i64, step: i64| (0..STEPS as i64).map(|at| first + at * step).collect();
    vec![
        (DataType::Int16, "3", even(-50, 3)),
        (DataType::Date32, "'1 week'", even(-20, 7)),
        (
            DataType::Timestamp(TimeUnit::Millisecond, None),
            "INTERVAL '1 day 1 hour'",
            even(5, 90_000_000),
        ),
        zoned("Europe/Berlin", "'1 day'", &|step| day(2026, 2, 20) + Days::new(step.into())),
        zoned("America/New_York", "'2 weeks'", &|step| {
            day(2025, 6, 2) + Days::new(14 * u64::from(step))
        }),
        zoned("Europe/Paris", "'1 month'", &|step| day(2020, 1, 28) + Months::new(step)),
    ]
}

#[tokio::test]
async fn fills_each_step_that_has_no_row() {
    for mut case in cases() {
        let (time_type, every, grid) = case.pick(&grids());
        let mut times = case.values(1, 0.1);
        for rows in case.groups() {
            let mut free = grid[..STEPS.min(2 * rows.len() + 5)].to_vec();
            free.shuffle(&mut case.rng);
            rows.iter().zip(free).for_each(|(row, time)| times[*row] = times[*row].and(Some(time)));
        }
        let null_share = case.pick(&[0.0, 0.3, 0.9]);
        let values = case.values(1000, null_share);
        let (first, last) = (
            case.pick(&[None, Some(grid[0]), Some(grid[4])]),
            case.pick(&[None, Some(grid[9] + 1)]),
        );
        let columns = ["p", "n", "l", "c"].map(|name| (name, numbers(&values)));
        case.register(&times, &time_type, &columns);

        let mut expected = Vec::new();
        for rows in case.groups() {
            let own: Vec<_> = rows.iter().filter_map(|row| times[*row]).collect();
            let given = |row: &usize| {
                line([times[*row], values[*row], values[*row], values[*row], values[*row], Some(0)])
            };
            expected.extend(rows.iter().map(given));
            let (from, to) =
                (first.or(own.iter().copied().min()), last.or(own.iter().copied().max()));
            let is_missing = |time: &&i64| {
                from.is_some_and(|from| from <= **time) && Some(**time) <= to && !own.contains(time)
            };
            for time in grid.iter().filter(is_missing) {
                let known = rows.iter().filter_map(|row| times[*row].zip(values[*row]));
                let before = known.clone().filter(|(at, _)| at < time).max();
                let after = known.filter(|(at, _)| at > time).min();
                let linear = before.zip(after).map(|((t0, v0), (t1, v1))| {
                    ((v0 * (t1 - time) + v1 * (time - t0)) as f64 / (t1 - t0) as f64).round() as i64
                });
                let [before, after] = [before, after].map(|own| own.map(|(_, value)| value));
                expected.push(line([Some(*time), before, after, linear, Some(-1), Some(1)]));
            }
        }
        let end = |name, tick: Option<i64>| {
            tick.map_or(String::new(), |tick| {
                format!(", {name} => arrow_cast({tick}, '{time_type}')")
            })
        };
        let sql = format!(
            "SELECT ts::BIGINT, p, n, l, c, filled::INT FROM fill_gaps(t, key => k, time => ts, every => {every}, \
             fill => {{p: 'previous', n: 'next', l: 'linear', c: -1}}{}{})",
            end("first", first),
            end("last", last)
        );
        case.check(&sql, expected).await;
    }
}
