//! What has been seen of the values of one column.

use chrono::{Datelike, Utc};
use datafusion::arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use datafusion::arrow::datatypes::Date32Type;
use serde::{Deserialize, Serialize};

use super::date::{self, Moment, Readings};
use super::number::{self, Number};
use super::{Rules, is_any};

/// A column with this many words, in at least half of its rows, is plainly text.
const WORDS_OF_PLAIN_TEXT: u64 = 1000;
const EXAMPLE_CHARACTERS: usize = 60;

/// Facts about a value. Those of a column are the union of its values' facts.
pub(super) mod fact {
    macro_rules! bits {
        ($($(#[$doc:meta])* $name:ident)*) => {
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Position { $($name),* }
            $($(#[$doc])* pub const $name: u64 = 1 << Position::$name as u32;)*
        };
    }

    bits! {
        BOOLEAN NUMBER DATE TIMESTAMP
        /// A timestamp with an offset from UTC.
        INSTANT
        /// Digits with a leading zero.
        CODE
        TEXT
        /// With `TEXT`: it would pass for a number, or for a date or time.
        ALMOST_NUMBER ALMOST_DATE
        POINT COMMA EXPONENT NON_FINITE NEGATIVE PLUS
        /// A DOUBLE would change it.
        LONG
        BEYOND_BIGINT
        /// Its decimal mark cannot be a point, or cannot be a comma.
        NO_DECIMAL_POINT NO_DECIMAL_COMMA
        /// Its own file leaves the mark open, and gives no reason to trust another that has commas.
        OPEN_MARK
        /// Its digits are grouped by spaces, as those of a phone number may be.
        SPACED
        /// Such as `192.168.100.200`, and a number with points that is not such.
        ADDRESS NO_ADDRESS
        /// It is not in the notation that Arrow reads.
        LOCAL
        /// A number in a JSON string, and one outside.
        QUOTED UNQUOTED
        /// A number in a JSON string, which is longer or shorter than another.
        UNEVEN
        NOT_DAY_FIRST NOT_MONTH_FIRST
        /// It is a date in both orders, but not the same one, and has dots or has none.
        TWO_DOTTED_DATES TWO_DATES
        NANOSECONDS
        /// Outside the years that nanoseconds can count.
        DISTANT
        /// Whether it fits the user's `date_format`, and what it then has.
        FITS_FORMAT MISFITS_FORMAT FORMAT_TIME FORMAT_OFFSET
        /// What the rest of its file suggests about the decimal mark.
        AMONG_SEMICOLONS AMONG_DECIMAL_POINTS AMONG_DECIMAL_COMMAS
    }
}
use fact::*;

/// What a value is, or most of a column's values are, in broad terms.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Class {
    Nothing,
    Boolean,
    Number,
    Time,
    Word,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    facts: u64,
    /// The most digits before a decimal mark, and after it.
    pub(super) places: (i32, i32),
    /// Values of some type, or that people would take for numbers or dates.
    pub(super) figures: u64,
    pub(super) codes: u64,
    pub(super) words: u64,
    /// The first value that has no type.
    pub(super) stray: Option<String>,
    /// The last value that told something new.
    pub(super) example: String,
}

impl Seen {
    pub fn of(text: &str, rules: &Rules) -> Self {
        let mut seen = Self::default();
        seen.see_field(text, rules);
        seen
    }

    pub(super) fn has(&self, any_of: u64) -> bool {
        self.facts & any_of != 0
    }

    pub fn has_numbers(&self) -> bool {
        self.has(NUMBER)
    }

    pub fn is_empty(&self) -> bool {
        self.class() == Class::Nothing
    }

    pub fn class(&self) -> Class {
        match () {
            () if self.words > 0 && self.words >= self.figures + self.codes => Class::Word,
            () if self.has(DATE | TIMESTAMP | INSTANT | ALMOST_DATE) => Class::Time,
            () if self.has(NUMBER | CODE | ALMOST_NUMBER) => Class::Number,
            () if self.has(BOOLEAN) => Class::Boolean,
            () if self.has(TEXT) => Class::Word,
            () => Class::Nothing,
        }
    }

    fn is_plain_text(&self) -> bool {
        self.words >= WORDS_OF_PLAIN_TEXT && self.words >= self.figures
    }

    /// A CSV field, without the spaces around it.
    pub fn see_field(&mut self, text: &str, rules: &Rules) {
        if text.is_empty() || self.is_plain_text() || rules.is_null(text, false) {
            return;
        }
        let unsigned = || text.strip_prefix(['-', '+']).unwrap_or(text);
        let facts = match self.number(text, rules).or_else(|| time(text)) {
            Some(facts) => facts,
            None if is_any(text, &["true", "false"]) => BOOLEAN,
            None if is_any(unsigned(), &["nan", "inf", "infinity"]) => NUMBER | NON_FINITE,
            None => return self.see_other(text, rules),
        };
        self.add(facts, text, rules);
    }

    /// A JSON string, which is a number only if the user has said how numbers are written.
    pub fn see_string(&mut self, text: &str, rules: &Rules) {
        if self.is_plain_text() || rules.is_null(text, true) {
            return;
        }
        match self.number(text, rules) {
            Some(facts) if rules.decimal.is_none() => {
                let is_uneven = self.has(QUOTED) && self.example.len() != text.len();
                self.add(facts | QUOTED | if is_uneven { UNEVEN } else { 0 }, text, rules);
            }
            facts => match facts.or_else(|| time(text)) {
                Some(facts) => self.add(facts, text, rules),
                None => self.see_other(text, rules),
            },
        }
    }

    /// A JSON number, as it is written.
    pub fn see_number(&mut self, text: &str, rules: &Rules) {
        let facts = Number::parse(text).map_or(TEXT, |number| self.measure(text, number));
        let fraction = if facts & (POINT | EXPONENT) == 0 { 0 } else { NO_DECIMAL_COMMA };
        self.add(facts | fraction | UNQUOTED, text, rules);
    }

    pub fn see_boolean(&mut self, value: bool) {
        self.add(BOOLEAN, if value { "true" } else { "false" }, &Rules::default());
    }

    pub fn see_non_finite(&mut self, text: &str) {
        self.add(NUMBER | NON_FINITE, text, &Rules::default());
    }

    fn see_other(&mut self, text: &str, rules: &Rules) {
        let facts = match date::clock_sorts_as_text(text) {
            Some(true) => return self.facts |= TEXT,
            Some(false) => TEXT | ALMOST_DATE,
            None if date::lacks_a_part(text) || date::is_unusual(text) => TEXT | ALMOST_DATE,
            None if number::has_unit(text) => TEXT | ALMOST_NUMBER,
            // It has another decimal mark than the user's.
            None if rules.decimal.is_some() && self.number(text, &Rules::default()).is_some() => {
                TEXT | ALMOST_NUMBER
            }
            None => TEXT,
        };
        self.add(facts, text, rules);
    }

    fn add(&mut self, mut facts: u64, text: &str, rules: &Rules) {
        match facts {
            TEXT => self.words += 1,
            _ if facts & CODE != 0 || facts & (PLUS | POINT | COMMA) == PLUS => self.codes += 1,
            _ => self.figures += 1,
        }
        if let Some(format) = &rules.date_format {
            facts |= by_format(text, format, facts);
        }
        if facts & !self.facts != 0 {
            self.facts |= facts;
            self.example = text.chars().take(EXAMPLE_CHARACTERS).collect();
        }
        if facts & (TEXT | CODE) != 0 && self.stray.is_none() {
            self.stray = Some(text.chars().take(EXAMPLE_CHARACTERS).collect());
        }
    }

    fn number(&mut self, text: &str, rules: &Rules) -> Option<u64> {
        let standard =
            Number::parse(text).filter(|own| own.fraction.is_none() || rules.decimal.is_none());
        if let Some(number) = standard {
            let is_open = number.fraction.is_none() || number.could_be_grouped();
            return Some(self.measure(text, number) | if is_open { 0 } else { NO_DECIMAL_COMMA });
        }
        let is_numeric = |byte: u8| !byte.is_ascii_alphabetic() || matches!(byte, b'e' | b'E');
        if !text.bytes().all(|byte| is_numeric(byte) && !matches!(byte, b'/' | b':')) {
            return None;
        }
        let (mut facts, mut standard) = (0, String::new());
        for (mark, unfit) in [(b'.', NO_DECIMAL_POINT), (b',', NO_DECIMAL_COMMA)] {
            let is_allowed = rules.decimal.is_none_or(|given| given == mark);
            match is_allowed.then(|| number::standardize(text, mark, &mut standard)).flatten() {
                Some(group_mark) => {
                    facts |=
                        self.measure(&standard, Number::parse(&standard)?) & !(POINT | NO_ADDRESS);
                    facts |= if group_mark == Some(' ') { SPACED } else { 0 };
                }
                None => facts |= unfit,
            }
        }
        let has = |mark: char, fact: u64| if text.contains(mark) { fact } else { 0 };
        let address = if text.parse::<std::net::Ipv4Addr>().is_ok() { ADDRESS } else { NO_ADDRESS };
        let marks = has('.', POINT | address) | has(',', COMMA);
        (facts & (NUMBER | CODE) != 0).then_some(facts | marks | LOCAL)
    }

    fn measure(&mut self, text: &str, number: Number) -> u64 {
        if number.is_padded() {
            return CODE;
        }
        let (before, after) = number.places();
        self.places = (self.places.0.max(before), self.places.1.max(after));
        let when = |is_so: bool, fact: u64| if is_so { fact } else { 0 };
        NUMBER
            | when(number.fraction.is_some(), POINT | NO_ADDRESS)
            | when(number.exponent.is_some(), EXPONENT)
            | when(text.starts_with('-'), NEGATIVE)
            | when(text.starts_with('+'), PLUS)
            | when(!number.fits_double(), LONG)
            | when(number.is_integer() && !number.fits_bigint(), BEYOND_BIGINT)
    }

    pub fn merge(&mut self, other: &Self) {
        if self.has(QUOTED) && other.has(QUOTED) && self.example.len() != other.example.len() {
            self.facts |= UNEVEN;
        }
        if other.facts & !self.facts & !AMONG != 0 {
            self.example.clone_from(&other.example);
        }
        self.facts |= other.facts;
        self.places = (self.places.0.max(other.places.0), self.places.1.max(other.places.1));
        self.figures += other.figures;
        self.codes += other.codes;
        self.words += other.words;
        self.stray = self.stray.take().or_else(|| other.stray.clone());
    }

    /// Tells each of a file's columns what the others, and the delimiter, say about decimal marks.
    pub fn share_marks(columns: &mut [Self], has_semicolons: bool) {
        let any_has = |mark: u64, not_other: u64, not_own: u64| {
            let is_sure = |column: &Self| {
                column.facts & (mark | not_other | not_own | TEXT) == mark | not_other
            };
            columns.iter().any(is_sure)
        };
        let mut shared = if has_semicolons { AMONG_SEMICOLONS } else { 0 };
        if any_has(POINT, NO_DECIMAL_COMMA, NO_DECIMAL_POINT) {
            shared |= AMONG_DECIMAL_POINTS;
        }
        if any_has(COMMA, NO_DECIMAL_POINT, NO_DECIMAL_COMMA) {
            shared |= AMONG_DECIMAL_COMMAS;
        }
        for column in columns {
            column.facts |= shared;
            // What the file would mean by itself, it means beside any other.
            column.facts |= match column.decimal_mark() {
                _ if !column.has(POINT | COMMA) => 0,
                Some(b'.') => NO_DECIMAL_COMMA,
                Some(_) => NO_DECIMAL_POINT,
                None if column.has(POINT) || !has_semicolons => OPEN_MARK,
                None => 0,
            };
        }
    }
}

const AMONG: u64 = AMONG_SEMICOLONS | AMONG_DECIMAL_POINTS | AMONG_DECIMAL_COMMAS;

fn time(text: &str) -> Option<u64> {
    iso_time(text).or_else(|| {
        let readings = Readings::of(text)?;
        let order = match (readings.day_first, readings.month_first) {
            (Some(a), Some(b)) if a.date == b.date => 0,
            (Some(_), Some(_)) if readings.has_dots => TWO_DOTTED_DATES,
            (Some(_), Some(_)) => TWO_DATES,
            (Some(_), None) => NOT_MONTH_FIRST,
            (None, _) => NOT_DAY_FIRST,
        };
        let moment = readings.day_first.or(readings.month_first)?;
        let kind = match moment.time {
            None => DATE,
            Some((_, None)) => TIMESTAMP,
            Some((_, Some(_))) => INSTANT,
        };
        Some(kind | range_of(moment) | order | LOCAL)
    })
}

fn range_of(moment: Moment) -> u64 {
    let distant = if (1678..2262).contains(&moment.date.year()) { 0 } else { DISTANT };
    distant | if moment.has_nanoseconds() { NANOSECONDS } else { 0 }
}

fn iso_time(text: &str) -> Option<u64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] = text.as_bytes() else { return None };
    let is_near = (&b"1678"[..]..&b"2262"[..]).contains(&&text.as_bytes()[..4]);
    let distant = if is_near { 0 } else { DISTANT };
    if time.is_empty() {
        return Date32Type::parse(text).map(|_| DATE | distant);
    }
    string_to_datetime(&Utc, text).ok()?;
    let has_zone = time[1..].iter().any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'));
    let decimals = time.iter().skip_while(|byte| **byte != b'.').skip(1);
    let is_fine = decimals.take_while(|byte| byte.is_ascii_digit()).count() > 6;
    Some(
        if has_zone { INSTANT } else { TIMESTAMP }
            | distant
            | if is_fine { NANOSECONDS } else { 0 },
    )
}

fn by_format(text: &str, format: &str, facts: u64) -> u64 {
    match Moment::with_format(text, format) {
        Some(moment @ Moment { time, .. }) => {
            let has_offset = time.is_some_and(|(_, offset)| offset.is_some());
            FITS_FORMAT
                | range_of(moment)
                | if time.is_some() { FORMAT_TIME } else { 0 }
                | if has_offset { FORMAT_OFFSET } else { 0 }
        }
        // ISO 8601 goes with any format.
        None if facts & (DATE | LOCAL) == DATE => 0,
        None if facts & (TIMESTAMP | LOCAL) == TIMESTAMP => FORMAT_TIME,
        None => MISFITS_FORMAT,
    }
}
