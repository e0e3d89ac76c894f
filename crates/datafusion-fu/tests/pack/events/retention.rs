use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, Days, Months, NaiveDate};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::{argument, cases, line, numbers};

/// The first day of the period that `day` is in, and of the next.
fn period_of(period: &str, day: NaiveDate) -> [NaiveDate; 2] {
    let months = |count| {
        let first =
            NaiveDate::from_ymd_opt(day.year(), day.month0() / count * count + 1, 1).unwrap();
        [first, first + Months::new(count)]
    };
    match period {
        "day" => [day, day + Days::new(1)],
        "week" => [0, 7].map(|days| day.week(chrono::Weekday::Mon).first_day() + Days::new(days)),
        "month" => months(1),
        "quarter" => months(3),
        _ => months(12),
    }
}

#[tokio::test]
async fn counts_as_a_naive_model_does() {
    for mut case in cases() {
        let (period, span) = case.pick(&[
            ("day", 9),
            ("day", 100),
            ("week", 40),
            ("month", 150),
            ("quarter", 500),
            ("year", 900),
        ]);
        let zone = case.pick(&[
            "UTC",
            "Europe/Berlin",
            "America/Sao_Paulo",
            "Australia/Lord_Howe",
            "-03:30",
        ]);
        // Around 1970, and around the days on which these zones changed their clocks in 2018.
        let start = case.pick(&[-400_000, 1_521_600_000, 1_540_900_000]);
        let step = case.pick(&[1800, span * 8640]);
        let times: Vec<_> = (case.values(span * 86_400 / step, 0.1).iter())
            .map(|own| own.map(|own| start + own * step))
            .collect();
        let (starts, actives) = (case.values(3, 0.1), case.values(3, 0.1));
        let (has_start, has_active) = (case.pick(&[true, false]), case.pick(&[true, false]));
        let periods = case.pick(&[None, None, Some(1), Some(3)]);
        let (own_zone, asked) =
            case.pick(&[(zone, String::new()), ("UTC", format!(", zone => '{zone}'"))]);
        let time_type = DataType::Timestamp(TimeUnit::Second, Some(own_zone.into()));
        case.register(&times, &time_type, &[("s", numbers(&starts)), ("a", numbers(&actives))]);

        let day_of = |time| {
            DateTime::from_timestamp(time, 0)
                .unwrap()
                .with_timezone(&zone.parse::<Tz>().unwrap())
                .date_naive()
        };
        let mut cohorts = BTreeMap::<_, Vec<Vec<NaiveDate>>>::new();
        for rows in case.groups() {
            let started = rows.iter().filter(|row| !has_start || starts[**row] == Some(0));
            let Some(first) = started.filter_map(|row| times[*row]).min() else { continue };
            let active = rows.iter().filter(|row| !has_active || actives[**row] > Some(0));
            let days =
                active.filter_map(|row| times[*row]).filter(|time| *time >= first).map(day_of);
            cohorts.entry(period_of(period, day_of(first))[0]).or_default().push(days.collect());
        }
        let mut expected = Vec::new();
        for (cohort, keys) in cohorts {
            let last = day_of(times.iter().flatten().copied().max().unwrap());
            let later = std::iter::successors(Some(cohort), |day| Some(period_of(period, *day)[1]));
            for (first, number) in
                later.take_while(|day| *day <= last).zip(0..periods.unwrap_or(i64::MAX))
            {
                let is_in = |day: &NaiveDate| period_of(period, *day)[0] == first;
                let retained = keys.iter().filter(|days| days.iter().any(is_in)).count();
                let counts = line([number as usize, keys.len(), retained].map(Some));
                expected.push(format!("{cohort} | true | {counts}"));
            }
        }
        let sql = format!(
            "SELECT to_char(cohort, '%F'), to_char(cohort, '%F') <> to_char(cohort - INTERVAL '1 second', '%F'), \
             period_number, cohort_size, retained \
             FROM retention(t, key => k, time => ts, period => '{period}'{asked}{}{}{})",
            if has_start { ", start => s = 0" } else { "" },
            if has_active { ", active => a > 0" } else { "" },
            argument("periods", periods, "")
        );
        case.check(&sql, expected).await;
    }
}
