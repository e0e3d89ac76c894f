//! Which days a query covers.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::SystemTime;

use chrono::{DateTime, Days, NaiveDate, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;

/// 273 years.
const MAX_DAYS: i64 = 100_000;

/// A span of days. It ends at the newest day present, unless told otherwise. The default starts at
/// the oldest.
///
/// As text it is `last 30 days`, `since 2026-01-01` or `2026-01-01..2026-01-31`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Window {
    start: Start,
    end: Option<LastDay>,
    days_ago: u32,
}

/// Where a [`Window`] ends. As text it is `2026-01-31`, `today` or `yesterday`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LastDay {
    /// This date.
    On(NaiveDate),
    /// The date when a run begins, in the session's time zone or else in UTC.
    Today,
    /// The day before that.
    Yesterday,
}

impl From<NaiveDate> for LastDay {
    fn from(date: NaiveDate) -> Self {
        Self::On(date)
    }
}

impl FromStr for LastDay {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "today" => Ok(Self::Today),
            "yesterday" => Ok(Self::Yesterday),
            date => parse_date(date).map(Self::On).ok_or_else(|| {
                plan_datafusion_err!(
                    "incremental: cannot read the day {text:?}; write 2026-01-31, today or yesterday"
                )
            }),
        }
    }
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
    pub fn end(self, last: impl Into<LastDay>) -> Self {
        Self { end: Some(last.into()), ..self }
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
        today: NaiveDate,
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
        let end = match self.end {
            None => newest,
            Some(LastDay::On(date)) => date,
            Some(LastDay::Today) => today,
            Some(LastDay::Yesterday) => today - Days::new(1),
        };
        let Some(last) = back(end, self.days_ago) else {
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
            [first, "..", last] => (parse_date(first).zip(last.parse::<LastDay>().ok()))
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

/// As `current_date` is.
pub(crate) fn today(state: &SessionState) -> Result<NaiveDate> {
    let now = DateTime::<Utc>::from(SystemTime::now());
    Ok(match &state.config_options().execution.time_zone {
        Some(zone) => now.with_timezone(&zone.parse::<Tz>()?).date_naive(),
        None => now.date_naive(),
    })
}

/// Only `YYYY-MM-DD`: chrono alone would take `26-1-5` for the year 26.
pub(crate) fn parse_date(text: &str) -> Option<NaiveDate> {
    text.parse().ok().filter(|day: &NaiveDate| text.len() == 10 && day.to_string() == text)
}
