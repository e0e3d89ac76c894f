//! Which days a query covers.

use std::ops::RangeInclusive;
use std::str::FromStr;

use chrono::{Days, NaiveDate};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};

/// 273 years.
const MAX_DAYS: i64 = 100_000;

/// A span of days. It ends at the newest day present, unless told otherwise. The default starts at
/// the oldest.
///
/// As text it is `last 30 days`, `since 2026-01-01` or `2026-01-01..2026-01-31`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Window {
    start: Start,
    end: Option<NaiveDate>,
    days_ago: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Start {
    #[default]
    Oldest,
    Since(NaiveDate),
    Last(u32),
}

impl Window {
    /// A window of `days` days that slides.
    pub fn last_days(days: u32) -> Self {
        Self { start: Start::Last(days), ..Self::default() }
    }

    /// A window that starts on `first` and grows.
    pub fn since(first: NaiveDate) -> Self {
        Self { start: Start::Since(first), ..Self::default() }
    }

    /// Makes `last` the last day.
    #[must_use]
    pub fn end(self, last: NaiveDate) -> Self {
        Self { end: Some(last), ..self }
    }

    /// Moves the end back by `days`, from the newest day present or from [`end`](Self::end).
    #[must_use]
    pub fn days_ago(self, days: u32) -> Self {
        Self { days_ago: days, ..self }
    }

    pub(crate) fn over(
        self,
        oldest: NaiveDate,
        newest: NaiveDate,
    ) -> Result<RangeInclusive<NaiveDate>> {
        let too_long = |days: i64| {
            plan_datafusion_err!(
                "incremental: a window spans 1 to {MAX_DAYS} days, got {days}; change the window"
            )
        };
        let back = |day: NaiveDate, days: u32| match i64::from(days) {
            0..=MAX_DAYS => day.checked_sub_days(Days::new(days.into())),
            _ => None,
        };
        let Some(last) = back(self.end.unwrap_or(newest), self.days_ago) else {
            let days = self.days_ago;
            return plan_err!("incremental: days_ago is at most {MAX_DAYS}, got {days}; lower it");
        };
        let first = match self.start {
            Start::Oldest => oldest,
            Start::Since(first) => first,
            Start::Last(days) => (days.checked_sub(1).and_then(|days| back(last, days)))
                .ok_or_else(|| too_long(days.into()))?,
        };
        match (last - first).num_days() + 1 {
            1..=MAX_DAYS => Ok(first..=last),
            ..=0 => plan_err!(
                "incremental: the window would start on {first}, after its end on {last}; \
                 start it earlier or set a later end"
            ),
            days => Err(too_long(days)),
        }
    }
}

impl FromStr for Window {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_lowercase().replace("..", " .. ");
        let window = match lower.split_whitespace().collect::<Vec<_>>()[..] {
            ["last", days, "day" | "days"] => days.parse().ok().map(Self::last_days),
            ["since", first] => parse_date(first).map(Self::since),
            [first, "..", last] => (parse_date(first).zip(parse_date(last)))
                .map(|(first, last)| Self::since(first).end(last)),
            _ => None,
        };
        window.ok_or_else(|| {
            plan_datafusion_err!(
                "incremental: cannot read the window {text:?}; write 'last 30 days', \
                 'since 2026-01-01' or '2026-01-01..2026-01-31'"
            )
        })
    }
}

/// Only `YYYY-MM-DD`: chrono alone would take `26-1-5` for the year 26.
pub(crate) fn parse_date(text: &str) -> Option<NaiveDate> {
    text.parse().ok().filter(|day: &NaiveDate| text.len() == 10 && day.to_string() == text)
}
