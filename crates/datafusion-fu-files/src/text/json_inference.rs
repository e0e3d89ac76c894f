//! Checks a JSON file and finds the shape of its rows, without holding any of them.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::shape::{InferredType, Members, Shape};
use super::{BUFFER_BYTES, ByteRanges, Inference, Input, MAX_COLUMNS, NOT_UTF8, Syntax};
use crate::encode::NON_FINITE;

pub fn infer(input: &Input, head: &[u8]) -> io::Result<Inference> {
    let start = if head.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let cursor = Cursor { offset: Cell::new(start), ..Cursor::default() };
    let bytes = BufReader::with_capacity(BUFFER_BYTES, input.read_from(start)?);
    let mut parser =
        serde_json::Deserializer::from_reader(Tracked { bytes: bytes.bytes(), cursor: &cursor });
    let mut rows = Rows {
        cursor: &cursor,
        columns: Members::default(),
        ranges: ByteRanges::from(start),
        in_array: false,
        has_array: false,
    };
    loop {
        match parser.end() {
            Ok(()) => break,
            Err(error) if error.is_io() => return Err(error.into()),
            Err(_) => parser.deserialize_any(&mut rows).map_err(explain)?,
        }
    }
    let Rows { columns, ranges, has_array, .. } = rows;
    for name in columns.partly_numbers() {
        input.warn(format!("column \"{name}\" is read as text, as no one type holds its numbers and its other values; convert it with TRY_CAST"));
    }
    Ok(Inference { syntax: Syntax::Json { has_array }, columns, ranges })
}

fn explain(error: serde_json::Error) -> io::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let problem = match () {
        () if error.is_io() => return error.into(),
        () if error.is_eof() => "the file is truncated: it ends within a value".to_owned(),
        () if cause.contains("invalid unicode") => NOT_UTF8.to_owned(),
        () if cause.contains("recursion limit") => {
            "values are nested more than 127 deep".to_owned()
        }
        () if error.is_syntax() => {
            format!("not valid JSON: {cause}; JSON has no comments, NaN or single quotes")
        }
        () => cause.to_owned(),
    };
    io::Error::other(format!("line {}, column {}: {problem}", error.line(), error.column()))
}

#[derive(Default)]
struct Cursor {
    offset: Cell<u64>,
    /// Just past the last `.` or `e`. The parser reports an overlong integer as a float, and
    /// this tells the two apart.
    fraction_mark: Cell<u64>,
    /// Just past the last backslash. An escape in `"NaN"` says that it is text.
    escape_mark: Cell<u64>,
    fields: Cell<usize>,
}

struct Tracked<'a, R> {
    bytes: io::Bytes<BufReader<R>>,
    cursor: &'a Cursor,
}

impl<R: Read> Read for Tracked<'_, R> {
    /// One byte at a time, as the parser asks for them.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(slot) = buffer.first_mut() else { return Ok(0) };
        let Some(byte) = self.bytes.next().transpose()? else { return Ok(0) };
        *slot = byte;
        self.cursor.offset.set(self.cursor.offset.get() + 1);
        match byte {
            b'.' | b'e' | b'E' => self.cursor.fraction_mark.set(self.cursor.offset.get()),
            b'\\' => self.cursor.escape_mark.set(self.cursor.offset.get()),
            _ => {}
        }
        Ok(1)
    }
}

/// Takes a row, or an array of rows.
struct Rows<'a> {
    cursor: &'a Cursor,
    columns: Members,
    ranges: ByteRanges,
    in_array: bool,
    has_array: bool,
}

impl<'de> DeserializeSeed<'de> for &mut Rows<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object for each row, one after another or in one array")
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        see_object(&mut self.columns, object, self.cursor)?;
        self.ranges.row_ends_at(self.cursor.offset.get());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        if self.in_array {
            return Err(Error::invalid_type(serde::de::Unexpected::Other("array"), &self));
        }
        (self.in_array, self.has_array) = (true, true);
        while rows.next_element_seed(&mut *self)?.is_some() {}
        self.in_array = false;
        Ok(())
    }
}

fn see_object<'de, A: MapAccess<'de>>(
    members: &mut Members,
    mut object: A,
    cursor: &Cursor,
) -> Result<(), A::Error> {
    let (known, mut expected) = (members.len(), 0);
    while let Some(position) = object.next_key_seed(Key { members, expected })? {
        if position >= known && cursor.fields.replace(cursor.fields.get() + 1) >= MAX_COLUMNS {
            return Err(Error::custom(format!(
                "there are more than {MAX_COLUMNS} different keys; if keys are data, write them as \
                 values in a list"
            )));
        }
        let (name, shape) = members.member(position);
        object.next_value_seed(Value { name, shape, cursor, start: cursor.offset.get() })?;
        expected = position + 1;
    }
    Ok(())
}

struct Key<'a> {
    members: &'a mut Members,
    expected: usize,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<usize, D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, name: &str) -> Result<usize, E> {
        Ok(self.members.find_or_add(name, self.expected))
    }
}

struct Value<'a> {
    name: &'a str,
    shape: &'a mut Shape,
    cursor: &'a Cursor,
    start: u64,
}

impl Value<'_> {
    fn see<E: Error>(self, value: InferredType) -> Result<(), E> {
        let Shape::Scalar(seen) = self.shape else { return Err(self.conflict("a plain value")) };
        seen.add(value);
        Ok(())
    }

    fn conflict<E: Error>(&self, found: &str) -> E {
        let before = match self.shape {
            Shape::Scalar(_) => "a plain value",
            Shape::List(_) => "an array",
            Shape::Object(_) => "an object",
        };
        E::custom(format!(
            "\"{}\" holds {found} here but {before} earlier; a column has one type, so make them \
             alike or write null",
            self.name
        ))
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        self.see(InferredType::BOOLEAN)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.see(InferredType::integer(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.see(i64::try_from(value).map_or(InferredType::CODE, InferredType::integer))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        let is_overlong_integer = value != 0.0 && self.cursor.fraction_mark.get() <= self.start;
        self.see(if is_overlong_integer { InferredType::CODE } else { InferredType::FLOAT })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if NON_FINITE.contains(&text) && self.cursor.escape_mark.get() <= self.start {
            return self.see(InferredType::NON_FINITE);
        }
        let is_text = matches!(self.shape, Shape::Scalar(seen) if seen.has(InferredType::TEXT));
        self.see(if is_text {
            InferredType::TEXT
        } else {
            InferredType::of_time(text).unwrap_or(InferredType::TEXT)
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if self.shape.is_unknown() {
            *self.shape = Shape::List(Box::default());
        }
        let Shape::List(shape) = self.shape else { return Err(self.conflict("an array")) };
        let (name, cursor) = (self.name, self.cursor);
        while items
            .next_element_seed(Value { name, shape, cursor, start: cursor.offset.get() })?
            .is_some()
        {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        if self.shape.is_unknown() {
            *self.shape = Shape::Object(Members::default());
        }
        let Shape::Object(members) = self.shape else { return Err(self.conflict("an object")) };
        see_object(members, object, self.cursor)
    }
}
