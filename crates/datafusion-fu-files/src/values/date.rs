//! Dates and times as people write them.

use std::fmt::{self, Display};

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{FixedOffset, Month, NaiveDate, NaiveTime, Timelike, Weekday};

/// A time of day, and its offset from UTC if it has one.
pub type Time = (NaiveTime, Option<FixedOffset>);

/// It prints as ISO 8601.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub date: NaiveDate,
    pub time: Option<Time>,
}

impl Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.date)?;
        let Some((time, offset)) = self.time else { return Ok(()) };
        write!(f, "T{time}")?;
        offset.iter().try_for_each(|offset| write!(f, "{offset}"))
    }
}

impl Moment {
    pub fn has_nanoseconds(&self) -> bool {
        self.time.is_some_and(|(time, _)| time.nanosecond() % 1000 != 0)
    }

    /// By a `strftime` format. A time may follow a date whose format has none.
    pub fn with_format(text: &str, format: &str) -> Option<Self> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        // chrono would take `24` for the year 24.
        let is_year = |digits: &[u8]| digits.iter().all(u8::is_ascii_digit);
        if format.contains("%Y") && !text.as_bytes().windows(4).any(is_year) {
            return None;
        }
        if parsed.hour_mod_12().is_some() || parsed.timestamp().is_some() {
            if parsed.minute().is_none() && parsed.timestamp().is_none() {
                parsed.set_minute(0).ok()?;
            }
            let both = parsed.to_naive_datetime_with_offset(parsed.offset().unwrap_or(0)).ok()?;
            let time = Some((both.time(), parsed.to_fixed_offset().ok()));
            return rest.is_empty().then_some(Self { date: both.date(), time });
        }
        if parsed.day().is_none() && parsed.month().is_some() {
            parsed.set_day(1).ok()?;
        }
        Some(Self { date: parsed.to_naive_date().ok()?, time: time_after_date(rest)? })
    }
}

/// What a date such as `31/01/2024`, `2024.01.31` or `Jan 31, 2024 5:00 PM` can mean. At least one
/// reading is there, and they are equal unless the order of day and month is open.
#[derive(Debug, Clone, Copy)]
pub struct Readings {
    pub day_first: Option<Moment>,
    pub month_first: Option<Moment>,
    /// Those who write dots put the day first.
    pub has_dots: bool,
}

/// The three parts of a date, the mark after the first, and what follows them.
fn parts(text: &str) -> Option<([&str; 3], &str, &str)> {
    fn part(text: &str) -> Option<(&str, &str)> {
        let is_number = text.as_bytes().first()?.is_ascii_digit();
        let is_other = |byte: u8| match is_number {
            true => !byte.is_ascii_digit(),
            false => !byte.is_ascii_alphabetic(),
        };
        let length = text.bytes().position(is_other).unwrap_or(text.len());
        (length > 0).then(|| text.split_at(length))
    }
    fn mark(text: &str) -> Option<(&str, &str)> {
        let length = text.bytes().take(2).take_while(|byte| b"/.-, ".contains(byte)).count();
        (length > 0).then(|| text.split_at(length))
    }
    let (mut first, mut rest) = part(text)?;
    if first.len() > 2 && first.parse::<Weekday>().is_ok() {
        (first, rest) = part(mark(rest)?.1)?;
    }
    let (first_mark, rest) = mark(rest)?;
    let (second, rest) = part(rest)?;
    let (second_mark, rest) = mark(rest)?;
    let (third, rest) = part(rest)?;
    let has_name = month_named(first).or(month_named(second)).is_some();
    let is_even = first_mark == second_mark && ["/", "-", ".", ". "].contains(&first_mark);
    (has_name || is_even).then_some(([first, second, third], first_mark, rest))
}

fn month_named(name: &str) -> Option<u32> {
    let name = if name.eq_ignore_ascii_case("sept") { "sep" } else { name };
    name.parse::<Month>().ok().filter(|_| name.len() > 2).map(|month| month.number_from_month())
}

fn small(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|_| digits.len() <= 2 && !digits.starts_with('+'))
}

impl Readings {
    pub fn of(text: &str) -> Option<Self> {
        let ([first, second, third], mark, rest) = parts(text)?;
        let time = time_after_date(rest)?;
        let moment = |year: &str, month: Option<u32>, day: &str| {
            let year = year.parse().ok().filter(|_| year.len() == 4)?;
            Some(Moment { date: NaiveDate::from_ymd_opt(year, month?, small(day)?)?, time })
        };
        // `2024.1.15` is more likely a version.
        let is_version = mark == "." && (second.len() < 2 || third.len() < 2);
        let sure = moment(first, small(second).or(month_named(second)), third)
            .filter(|_| !is_version)
            .or_else(|| moment(third, month_named(second), first))
            .or_else(|| moment(third, month_named(first), second));
        let day_first = sure.or_else(|| moment(third, small(second), first));
        let month_first = sure.or_else(|| moment(third, small(first), second));
        day_first.or(month_first)?;
        Some(Self { day_first, month_first, has_dots: mark.starts_with('.') })
    }
}

/// `None` if `rest` is neither empty nor a time.
fn time_after_date(rest: &str) -> Option<Option<Time>> {
    if rest.is_empty() {
        return Some(None);
    }
    time(rest.strip_prefix(['T', ' ', ','])?.trim_start()).map(Some)
}

fn time(text: &str) -> Option<Time> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len());
    let (clock, rest) = (&text[..end], text[end..].trim_start());
    let (clock, decimals) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let mut numbers = clock.split(':');
    let two = |digits: &str| small(digits).filter(|_| digits.len() == 2);
    let (mut hour, minute) = (small(numbers.next()?)?, two(numbers.next()?)?);
    let second = numbers.next().map_or((decimals == "0").then_some(0), two)?;
    let scale = 10_u32.pow(9_u32.checked_sub(decimals.len() as u32)?);
    let half = rest
        .get(..2)
        .and_then(|word| ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half)));
    if let Some(half) = half {
        hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?;
    }
    let offset = match rest[half.map_or(0, |_| 2)..].trim_start() {
        "" => None,
        "Z" | "UTC" | "GMT" => FixedOffset::east_opt(0),
        hours if hours.len() == 3 => Some(format!("{hours}:00").parse().ok()?),
        other if other.len() <= 6 => Some(other.parse().ok()?),
        _ => return None,
    };
    let time =
        NaiveTime::from_hms_nano_opt(hour, minute, second, decimals.parse::<u32>().ok()? * scale)?;
    numbers.next().is_none().then_some((time, offset))
}

/// Such as `1/31/24`, `31-Jan-24` or `Jan 2024`, which need a format to be read.
pub fn lacks_a_part(text: &str) -> bool {
    if let Some(([first, second, year], mark, rest)) = parts(text) {
        let is_pair = |month: &str, day: &str| {
            month_named(month).or(small(month)).is_some_and(|month| (1..=12).contains(&month))
                && small(day).is_some_and(|day| (1..=31).contains(&day))
        };
        // `1.2.24` is more likely a version.
        let is_version = mark == "." && (first.len() < 2 || second.len() < 2);
        return year.len() == 2
            && !is_version
            && (is_pair(first, second) || is_pair(second, first))
            && time_after_date(rest).is_some();
    }
    text.split_once([' ', '-', '/']).is_some_and(|(month, year)| {
        let is_number = text.contains('/') && small(month).is_some_and(|n| (1..=12).contains(&n));
        (is_number || month_named(month).is_some())
            && year.parse().is_ok_and(|year: u32| (1900..2200).contains(&year))
    })
}

/// Such as `31JAN2024`, `January 31st, 2024`, `Wed Jan 31 10:00:00 2024` or `31/01/2024 10.30 CET`.
pub fn is_unusual(text: &str) -> bool {
    const LONGEST: usize = 48;
    let runs = |is_part: fn(&char) -> bool| {
        text.split(move |c| !is_part(&c)).filter(|run| !run.is_empty())
    };
    let is_year = |digits: &str| digits.len() == 4 && ["19", "20"].contains(&&digits[..2]);
    // A zone, AM, PM or the ending of an ordinal.
    let is_tag = |word: &str| {
        word.len() <= 2 || (word.len() <= 4 && word.bytes().all(|byte| byte.is_ascii_uppercase()))
    };
    let (numbers, words) = (|| runs(char::is_ascii_digit), || runs(char::is_ascii_alphabetic));
    if text.len() > LONGEST
        || !text.is_ascii()
        || !words().all(|word| {
            is_tag(word) || month_named(word).is_some() || word.parse::<Weekday>().is_ok()
        })
    {
        return false;
    }
    match words().any(|word| month_named(word).is_some()) {
        true => {
            numbers().count() >= 2
                && numbers()
                    .all(|digits| digits.len() <= 2 || is_year(digits) || text.contains([':', '.']))
        }
        false => parts(text).is_some_and(|([first, second, year], _, rest)| {
            small(first).and(small(second)).is_some() && is_year(year) && rest.starts_with(' ')
        }),
    }
}

/// For a time of day alone: whether its text sorts as it does, which that of `9:30` does not.
pub fn clock_sorts_as_text(text: &str) -> Option<bool> {
    let is_clock = text.as_bytes().get(1..3)?.contains(&b':') && time(text).is_some();
    is_clock.then(|| text.as_bytes()[2] == b':' && !text.ends_with(['m', 'M']))
}
