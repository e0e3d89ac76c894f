//! The types of values that arrive as text: CSV fields, JSON and the names of partitions.

use std::collections::HashMap;

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use datafusion::arrow::datatypes::{DataType, Date32Type, Field, Fields, TimeUnit};

/// The kinds of value seen in a column.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct InferredType(u16);

impl InferredType {
    pub const NOTHING: Self = Self(0);
    pub const BOOLEAN: Self = Self(1);
    const INTEGER: Self = Self(1 << 1);
    /// An integer that DOUBLE would round.
    const LONG_INTEGER: Self = Self(1 << 2);
    pub const FLOAT: Self = Self(1 << 3);
    const DATE: Self = Self(1 << 4);
    const TIMESTAMP: Self = Self(1 << 5);
    /// A timestamp with an offset from UTC.
    const INSTANT: Self = Self(1 << 6);
    /// Comes with either of those that has more than six decimals.
    const NANOSECONDS: Self = Self(1 << 7);
    /// Comes with a date outside the years that nanoseconds can count.
    const DISTANT: Self = Self(1 << 8);
    /// A word for a missing value, which means NULL unless the column is text.
    pub const MISSING: Self = Self(1 << 9);
    /// Digits that a number would change: `007`, `+4930`, or too many.
    pub const CODE: Self = Self(1 << 10);
    pub const TEXT: Self = Self(1 << 11);
    /// A JSON string that stands for NaN or an infinity, unless it is among other strings.
    pub const NON_FINITE: Self = Self(1 << 12);

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn has_number(self) -> bool {
        self.has(Self(Self::INTEGER.0 | Self::LONG_INTEGER.0 | Self::FLOAT.0))
    }

    pub fn integer(value: i64) -> Self {
        if value.unsigned_abs() > 1 << 53 { Self::LONG_INTEGER } else { Self::INTEGER }
    }

    pub fn of(text: &str) -> Self {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        match unsigned.as_bytes() {
            [] if text.is_empty() => Self::NOTHING,
            [b'0'..=b'9' | b'.', ..] => {
                Self::of_time(text).unwrap_or_else(|| Self::of_number(text, unsigned))
            }
            _ if is_any(text, &["true", "false"]) => Self::BOOLEAN,
            _ if is_any(unsigned, &["nan", "inf", "infinity"]) => Self::FLOAT,
            _ if is_missing(text) => Self::MISSING,
            _ => Self::TEXT,
        }
    }

    fn of_number(text: &str, unsigned: &str) -> Self {
        let is_padded = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
        if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
            let value = text.parse().ok().filter(|_| !is_padded && !text.starts_with('+'));
            return value.map_or(Self::CODE, Self::integer);
        }
        match text.parse::<f64>() {
            Ok(value) if value.is_finite() && !is_padded => Self::FLOAT,
            Ok(_) => Self::CODE,
            Err(_) => Self::TEXT,
        }
    }

    /// Recognises ISO 8601 only: other spellings of dates are ambiguous.
    pub fn of_time(text: &str) -> Option<Self> {
        let [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] = text.as_bytes() else { return None };
        let is_near = (&b"1678"[..]..&b"2262"[..]).contains(&&text.as_bytes()[..4]);
        let mut seen = if is_near { Self::NOTHING } else { Self::DISTANT };
        if time.is_empty() {
            Date32Type::parse(text)?;
            seen.add(Self::DATE);
            return Some(seen);
        }
        string_to_datetime(&"+00:00".parse::<Tz>().ok()?, text).ok()?;
        let has_zone = time[1..].iter().any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'));
        seen.add(if has_zone { Self::INSTANT } else { Self::TIMESTAMP });
        let decimals = time.iter().skip_while(|byte| **byte != b'.').skip(1);
        if decimals.take_while(|byte| byte.is_ascii_digit()).count() > 6 {
            seen.add(Self::NANOSECONDS);
        }
        Some(seen)
    }

    pub fn is_typed(self) -> bool {
        self.data_type() != DataType::Utf8View
    }

    /// The type that holds every value seen without loss. Text always does.
    pub fn data_type(self) -> DataType {
        let values = self.0 & !(Self::MISSING.0 | Self::NANOSECONDS.0 | Self::DISTANT.0);
        let only = |a: Self, b: Self| values != 0 && values & !(a.0 | b.0) == 0;
        let unit =
            if self.has(Self::NANOSECONDS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match () {
            () if only(Self::BOOLEAN, Self::NOTHING) => DataType::Boolean,
            () if only(Self::INTEGER, Self::LONG_INTEGER) => DataType::Int64,
            () if only(Self::INTEGER, Self(Self::FLOAT.0 | Self::NON_FINITE.0)) => {
                DataType::Float64
            }
            () if only(Self::DATE, Self::NOTHING) => DataType::Date32,
            () if self.has(Self::NANOSECONDS) && self.has(Self::DISTANT) => DataType::Utf8View,
            () if only(Self::DATE, Self::TIMESTAMP) => DataType::Timestamp(unit, None),
            () if only(Self::INSTANT, Self::NOTHING) => {
                DataType::Timestamp(unit, Some("+00:00".into()))
            }
            () => DataType::Utf8View,
        }
    }
}

pub fn is_missing(text: &str) -> bool {
    is_any(text, &["null", "na", "n/a", "#n/a", "none", "\\N"])
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// What has been seen of a value that may be nested.
#[derive(Debug, Clone)]
pub enum Shape {
    Scalar(InferredType),
    List(Box<Shape>),
    Object(Members),
}

impl Default for Shape {
    fn default() -> Self {
        Self::Scalar(InferredType::NOTHING)
    }
}

impl Shape {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Scalar(InferredType::NOTHING))
    }

    fn merge(&mut self, other: &Self) -> bool {
        match (self, other) {
            (_, other) if other.is_unknown() => {}
            (this, other) if this.is_unknown() => *this = other.clone(),
            (Self::Scalar(this), Self::Scalar(other)) => this.add(*other),
            (Self::List(this), Self::List(other)) => return this.merge(other),
            (Self::Object(this), Self::Object(other)) => return this.merge(other).is_ok(),
            _ => return false,
        }
        true
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(seen) => seen.data_type(),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(members) => DataType::Struct(members.fields()),
        }
    }
}

/// Named shapes, in the order of their first appearance.
#[derive(Debug, Clone, Default)]
pub struct Members {
    shapes: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
}

impl Members {
    pub fn len(&self) -> usize {
        self.shapes.len()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The position of `name`, which is added if it is new. It is likely to be `expected`.
    pub fn find_or_add(&mut self, name: &str, expected: usize) -> usize {
        if self.shapes.get(expected).is_some_and(|(other, _)| other == name) {
            return expected;
        }
        self.position(name).unwrap_or_else(|| {
            self.positions.insert(name.to_owned(), self.shapes.len());
            self.shapes.push((name.to_owned(), Shape::default()));
            self.shapes.len() - 1
        })
    }

    pub fn seen(&self, name: &str) -> Option<InferredType> {
        match self.shapes[self.position(name)?].1 {
            Shape::Scalar(seen) => Some(seen),
            _ => None,
        }
    }

    pub fn member(&mut self, position: usize) -> (&str, &mut Shape) {
        let (name, shape) = &mut self.shapes[position];
        (name, shape)
    }

    /// Fails with the name of a member that is nested differently in `other`.
    pub fn merge<'a>(&mut self, other: &'a Self) -> Result<(), &'a str> {
        for (expected, (name, shape)) in other.shapes.iter().enumerate() {
            let position = self.find_or_add(name, expected);
            if !self.shapes[position].1.merge(shape) {
                return Err(name);
            }
        }
        Ok(())
    }

    /// The members that are text although some of their values are numbers.
    pub fn partly_numbers(&self) -> impl Iterator<Item = &str> {
        let is_mixed = |shape: &Shape| matches!(shape, Shape::Scalar(seen) if seen.has_number() && !seen.is_typed());
        self.shapes.iter().filter(move |(_, shape)| is_mixed(shape)).map(|(name, _)| name.as_str())
    }

    pub fn fields(&self) -> Fields {
        self.shapes.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect()
    }
}
