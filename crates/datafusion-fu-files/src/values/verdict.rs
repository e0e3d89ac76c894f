//! From what has been seen of a column to its type and spelling, or to why it has none.

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

use super::Spelling;
use super::seen::Seen;
use super::seen::fact::*;

const KINDS: u64 = BOOLEAN | NUMBER | DATE | TIMESTAMP | INSTANT | CODE | TEXT;
/// A column with more than one code, such as `007`, in this many numbers is meant as text.
const NUMBERS_PER_STRAY_CODE: u64 = 100;

impl Seen {
    fn has_only(&self, kinds: u64) -> bool {
        self.has(kinds) && !self.has(KINDS & !kinds)
    }

    fn follows_format(&self) -> bool {
        self.has(FITS_FORMAT) && !self.has(MISFITS_FORMAT)
    }

    /// The type that holds every value seen without loss. Text always does.
    pub fn data_type(&self) -> DataType {
        self.typed().unwrap_or(DataType::Utf8View)
    }

    /// The type of values that need no rules of spelling: ISO times, and plain numbers.
    pub fn standard_type(&self) -> Option<DataType> {
        self.typed().filter(|_| !self.has(LOCAL))
    }

    fn typed(&self) -> Option<DataType> {
        let timestamp = |has_offset: bool| {
            let unit =
                if self.has(NANOSECONDS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            let fits = !(self.has(NANOSECONDS) && self.has(DISTANT));
            fits.then(|| DataType::Timestamp(unit, has_offset.then(|| "+00:00".into())))
        };
        match () {
            () if self.follows_format() && self.has(FORMAT_TIME) => {
                timestamp(self.has(FORMAT_OFFSET))
            }
            () if self.follows_format() => Some(DataType::Date32),
            () if self.has_only(BOOLEAN) => Some(DataType::Boolean),
            () if self.has_only(NUMBER) => {
                self.number_type().filter(|_| !self.has(QUOTED) || self.has(UNQUOTED))
            }
            () if self.has(FITS_FORMAT) || self.is_day_first().is_none() => None,
            () if self.has_only(DATE) => Some(DataType::Date32),
            () if self.has_only(DATE | TIMESTAMP) => timestamp(false),
            () if self.has_only(INSTANT) => timestamp(true),
            () => None,
        }
    }

    fn number_type(&self) -> Option<DataType> {
        let mark = if self.decimal_mark()? == b'.' { POINT } else { COMMA };
        let has_fraction = self.has(mark | EXPONENT | NON_FINITE);
        let could_be_phones = self.has(SPACED) || (self.has(PLUS) && !self.has(NEGATIVE));
        if (could_be_phones && !has_fraction) || self.are_addresses() {
            return None;
        }
        let (before, after) = (self.places.0, if has_fraction { self.places.1 } else { 0 });
        match () {
            () if !has_fraction && !self.has(BEYOND_BIGINT) => Some(DataType::Int64),
            () if !self.has(LONG) => Some(DataType::Float64),
            () if self.has(NON_FINITE) || before + after > DECIMAL128_MAX_PRECISION.into() => None,
            () => Some(DataType::Decimal128(DECIMAL128_MAX_PRECISION, after as i8)),
        }
    }

    fn are_addresses(&self) -> bool {
        self.has(ADDRESS) && !self.has(NO_ADDRESS | COMMA)
    }

    /// `None` if the values fit neither mark, or both with different results.
    pub(super) fn decimal_mark(&self) -> Option<u8> {
        let (points, commas) = (self.has(AMONG_DECIMAL_POINTS), self.has(AMONG_DECIMAL_COMMAS));
        match (self.has(NO_DECIMAL_POINT), self.has(NO_DECIMAL_COMMA)) {
            (true, true) => None,
            (true, false) => (!self.has(OPEN_MARK)).then_some(b','),
            (false, true) => Some(b'.'),
            (false, false) => match (self.has(POINT), self.has(COMMA)) {
                (false, false) => Some(b'.'),
                (true, false) => (!commas && !self.has(AMONG_SEMICOLONS)).then_some(b'.'),
                (false, true) if points != commas => Some(if points { b'.' } else { b',' }),
                _ => None,
            },
        }
    }

    /// `None` if the values fit neither order, or both with different results.
    fn is_day_first(&self) -> Option<bool> {
        match (self.has(NOT_DAY_FIRST), self.has(NOT_MONTH_FIRST)) {
            (true, true) => None,
            (false, false) => (!self.has(TWO_DATES)).then_some(true),
            (true, false) if self.has(TWO_DOTTED_DATES) => None,
            (not_day_first, _) => Some(!not_day_first),
        }
    }

    /// How the values are to be read as `wanted`. It fails with the reason why that is open.
    pub fn spelling(&self, wanted: &DataType) -> Result<Spelling, String> {
        if wanted.is_numeric() {
            let mark = self.decimal_mark().ok_or_else(|| self.about_marks())?;
            let is_standard =
                mark == b'.' && !self.has(LOCAL) && (wanted.is_floating() || !self.has(EXPONENT));
            return Ok(if is_standard { Spelling::Standard } else { Spelling::DecimalMark(mark) });
        }
        match wanted.is_temporal() {
            true if self.has(FITS_FORMAT) => Ok(Spelling::Format),
            true if self.has(LOCAL) => {
                self.is_day_first().map(Spelling::DayFirst).ok_or_else(|| self.about_order())
            }
            _ => Ok(Spelling::Standard),
        }
    }

    fn about_marks(&self) -> String {
        let problem = match self.has(NO_DECIMAL_POINT) {
            true => "has another decimal mark than the values before it",
            false => "is one number with a decimal point and another with a decimal comma",
        };
        format!("'{}' {problem}; set decimal => '.' or decimal => ','", self.example)
    }

    fn about_order(&self) -> String {
        let problem = match self.has(NOT_DAY_FIRST) {
            true => "has day and month in another order than the values before it",
            false => "could have the day first or the month first",
        };
        let mark = self.example.chars().find(|c| "/-.".contains(*c)).unwrap_or('/');
        format!(
            "'{}' {problem}; set date_format => '%d{mark}%m{mark}%Y' or '%m{mark}%d{mark}%Y'",
            self.example
        )
    }

    /// Why a column that people would take for numbers or dates is text, and the option to set.
    pub fn doubt(&self) -> Option<String> {
        // Digits of one length sort alike as text and as numbers.
        let is_ids = self.has(QUOTED) && !self.has(UNQUOTED | UNEVEN | POINT | COMMA | NEGATIVE);
        let has_figures = self.has(KINDS & !(BOOLEAN | CODE | TEXT) | ALMOST_NUMBER | ALMOST_DATE);
        if self.typed().is_some()
            || !has_figures
            || is_ids
            || self.are_addresses()
            || self.figures <= self.words
            || self.figures <= self.codes * NUMBERS_PER_STRAY_CODE
        {
            return None;
        }
        let value = self.stray.as_ref().unwrap_or(&self.example);
        Some(match () {
            () if self.words > 0 => format!(
                "'{value}' is no number or date; set nulls => ['{value}'] if it stands for no value"
            ),
            () if self.has(FITS_FORMAT) && !self.has(NUMBER) => {
                format!(
                    "'{}' does not go with the other values under date_format; correct that option",
                    self.example
                )
            }
            () if self.has(ALMOST_DATE) => format!(
                "'{value}' does not say enough about its order, century or hour; set date_format, \
                 as in date_format => '%d/%m/%y'"
            ),
            () if self.has(ALMOST_NUMBER) => format!(
                "'{value}' is no plain number; check the option decimal, or remove what surrounds \
                 the digits with replace"
            ),
            () if self.has_only(NUMBER) && self.decimal_mark().is_none() => self.about_marks(),
            () if self.is_day_first().is_none() => self.about_order(),
            () if self.has_only(NUMBER) && self.has(QUOTED) => format!(
                "'{value}' is a JSON string; set decimal => '.' or decimal => ',' to read such \
                 strings as numbers"
            ),
            () => format!(
                "no one type holds '{value}' and the other values unchanged; set types => {{name: 'TYPE'}}"
            ),
        })
    }
}
