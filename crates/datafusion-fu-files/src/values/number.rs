//! Numbers as people write them.

use std::fmt::LowerExp;

/// Every decimal of this many digits comes back from a DOUBLE unchanged.
const SAFE_DIGITS: usize = 15;
const CURRENCIES: [&str; 8] = ["USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "INR"];
const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// A number in standard notation, such as `-12.5e3`.
#[derive(Debug, Clone, Copy)]
pub struct Number<'a> {
    text: &'a str,
    pub whole: &'a str,
    pub fraction: Option<&'a str>,
    pub exponent: Option<i32>,
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_signed = matches!(text.as_bytes().first(), Some(b'-' | b'+'));
        let (whole, rest) = digits(&text[usize::from(is_signed)..]);
        let (fraction, rest) = match rest.as_bytes().first() {
            Some(b'.') => Some(digits(&rest[1..])).map(|(own, rest)| (Some(own), rest))?,
            _ => (None, rest),
        };
        let exponent = match rest.as_bytes().first() {
            None => None,
            Some(b'e' | b'E') => Some(i32::from(rest[1..].parse::<i16>().ok()?)),
            Some(_) => return None,
        };
        let has_digits = !whole.is_empty() || fraction.is_some_and(|own| !own.is_empty());
        has_digits.then_some(Self { text, whole, fraction, exponent })
    }

    pub fn is_integer(&self) -> bool {
        self.fraction.is_none() && self.exponent.is_none()
    }

    /// As `007` is.
    pub fn is_padded(&self) -> bool {
        self.whole.len() > 1 && self.whole.starts_with('0')
    }

    /// Whether its point could as well mark thousands, as that of `1.234` could.
    pub fn could_be_grouped(&self) -> bool {
        self.fraction.is_some_and(|own| own.len() == 3)
            && (1..=3).contains(&self.whole.len())
            && !self.whole.starts_with('0')
            && self.exponent.is_none()
    }

    pub fn fits_bigint(&self) -> bool {
        self.whole.len() < 19 || self.text.parse::<i64>().is_ok()
    }

    /// How many digits stand before the point, and after it, once the exponent is applied.
    pub fn places(&self) -> (i32, i32) {
        let shift = self.exponent.unwrap_or(0);
        let count = |digits: &str| digits.len().min(1 << 20) as i32;
        (count(self.whole) + shift, self.fraction.map_or(0, count) - shift)
    }

    /// Whether the nearest DOUBLE, written with as many digits, is this number again.
    pub fn fits_double(&self) -> bool {
        let fraction = self.fraction.unwrap_or("");
        let (before, after) = self.places();
        if self.whole.len() + fraction.len() <= SAFE_DIGITS && before.max(after) < 300 {
            return true;
        }
        let Ok(double) = self.text.parse::<f64>().map(f64::abs) else { return false };
        if self.is_integer() {
            return self.whole.parse::<u64>().is_ok_and(|value| value <= 1 << 53);
        }
        if self.is_surely_near(double) {
            return true;
        }
        self.is_written_by(double)
    }

    /// Whether `float`, in its shortest form or with as many digits, has this number's digits.
    pub fn is_written_by(&self, float: impl LowerExp) -> bool {
        let all = [self.whole, self.fraction.unwrap_or("")].concat();
        let own = all.trim_matches('0');
        let is_same = |written: String| {
            let mantissa = written.split('e').next().unwrap_or_default();
            mantissa.replace(['.', '-'], "").trim_matches('0') == own
        };
        is_same(format!("{float:e}"))
            || is_same(format!("{float:.*e}", own.len().clamp(1, 800) - 1))
    }

    /// A test in integers of the same, for the usual sizes. Formatting is many times slower.
    fn is_surely_near(&self, double: f64) -> bool {
        let distance = || {
            let mut all = self.whole.bytes().chain(self.fraction?.bytes());
            let written = all.try_fold(0_u64, |n, digit| {
                n.checked_mul(10)?.checked_add((digit - b'0').into())
            })?;
            let bits = double.to_bits();
            let mantissa = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
            let unit = 1_u128.checked_shl(1075_u32.checked_sub((bits >> 52) as u32)?)?;
            let stored =
                mantissa.checked_mul(10_u128.checked_pow(self.places().1.try_into().ok()?)?)?;
            Some(stored.abs_diff(u128::from(written).checked_mul(unit)?) <= unit / 2)
        };
        distance() == Some(true)
    }

    /// Appends it with no exponent, which is how Arrow takes a decimal.
    pub fn write_in_full(&self, out: &mut String) {
        let all = [self.whole, self.fraction.unwrap_or("")].concat();
        let (before, after) = self.places();
        let zeros = |count: i32| "0".repeat(count.max(0) as usize);
        let (whole, fraction) = all.split_at((before.max(0) as usize).min(all.len()));
        let sign = if self.text.starts_with('-') { "-" } else { "" };
        out.extend([sign, "0", whole, &zeros(-after), ".", &zeros(-before), fraction, "0"]);
    }
}

/// Puts `text`, whose decimal mark is `mark`, into `out` in standard notation. It gives the mark
/// between its groups of digits, if any.
pub fn standardize(text: &str, mark: u8, out: &mut String) -> Option<Option<char>> {
    out.clear();
    let unsigned = text.strip_prefix(['-', '+', '\u{2212}']).unwrap_or(text);
    if unsigned.len() < text.len() {
        out.push(if text.starts_with('+') { '+' } else { '-' });
    }
    let (whole, fraction) = match unsigned.split_once(char::from(mark)) {
        Some((whole, fraction)) => (whole, Some(fraction)),
        None => (unsigned, None),
    };
    let group_mark = whole.chars().find(|c| GROUP_MARKS.contains(c));
    match group_mark {
        Some(group_mark) if !is_grouped(whole, group_mark) => return None,
        Some(group_mark) => out.extend(whole.split(group_mark)),
        None => out.push_str(whole),
    }
    if let Some(fraction) = fraction {
        // `1,` and `,5` are more likely the ends of lists.
        if mark == b',' && (whole.is_empty() || fraction.is_empty()) {
            return None;
        }
        out.extend([".", fraction]);
    }
    Number::parse(out).map(|_| group_mark)
}

/// In threes, or as in India, in twos before the last three.
fn is_grouped(whole: &str, mark: char) -> bool {
    let mut groups = whole.split(mark);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let are_all = |size| first.len() <= size && groups.clone().all(|group| group.len() == size);
    !first.is_empty()
        && !first.starts_with('0')
        && last.len() == 3
        && whole.split(mark).all(|group| digits(group).1.is_empty())
        && (are_all(3) || (mark == ',' && are_all(2)))
}

/// Such as `$1,200.00`, `12 %`, `(3.50)` or `12-`, which no type holds as they are.
pub fn has_unit(text: &str) -> bool {
    let is_unit = |c: char| c.is_whitespace() || "$€£¥₹%()-\u{2212}".contains(c);
    let bare = CURRENCIES
        .iter()
        .fold(text, |rest, code| rest.trim_start_matches(code).trim_end_matches(code));
    let bare = bare.trim_matches(is_unit);
    bare.len() < text.len()
        && [b'.', b','].iter().any(|mark| standardize(bare, *mark, &mut String::new()).is_some())
}
