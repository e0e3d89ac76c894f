//! Checks a JSON file and finds the shape of its rows, without holding any of them.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::input::{Input, NOT_UTF8};
use super::{BUFFER_BYTES, ByteRanges, Inference, MAX_COLUMNS, Syntax};
use crate::encode::NON_FINITE;
use crate::values::{Members, Rules, Seen, Shape};

/// A number with more characters than this has no type in any case.
const RECENT_BYTES: usize = 256;

pub fn infer(input: &Input, start: u64) -> io::Result<Inference> {
    let cursor = Cursor {
        offset: Cell::new(start),
        recent: std::array::from_fn(|_| Cell::new(b' ')),
        escape_mark: Cell::new(0),
        fields: Cell::new(0),
        rules: input.options.rules.clone(),
    };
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

struct Cursor {
    offset: Cell<u64>,
    /// The last bytes, each at its offset modulo the length. The parser rounds a number to a
    /// DOUBLE, and these have its digits.
    recent: [Cell<u8>; RECENT_BYTES],
    /// Just past the last backslash. An escape in `"NaN"` says that it is text.
    escape_mark: Cell<u64>,
    fields: Cell<usize>,
    rules: Rules,
}

impl Cursor {
    /// The number that has just been parsed, of which the parser has read one byte more.
    fn number<'a>(&self, buffer: &'a mut [u8; RECENT_BYTES]) -> &'a str {
        let end = self.offset.get() as usize;
        let backwards =
            (1..=RECENT_BYTES).map(|back| self.recent[end.wrapping_sub(back) % RECENT_BYTES].get());
        let is_part = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
        let own = backwards.skip_while(|byte| !is_part(byte)).take_while(is_part);
        let length = buffer.iter_mut().rev().zip(own).map(|(slot, byte)| *slot = byte).count();
        str::from_utf8(&buffer[RECENT_BYTES - length..]).unwrap_or_default()
    }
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
        let offset = self.cursor.offset.get();
        self.cursor.recent[offset as usize % RECENT_BYTES].set(byte);
        self.cursor.offset.set(offset + 1);
        if byte == b'\\' {
            self.cursor.escape_mark.set(offset + 1);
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
    fn see<E: Error>(self, see: impl FnOnce(&mut Seen, &Rules)) -> Result<(), E> {
        let Shape::Scalar(seen) = self.shape else { return Err(self.conflict("a plain value")) };
        see(seen, &self.cursor.rules);
        Ok(())
    }

    fn see_number<E: Error>(self) -> Result<(), E> {
        let mut buffer = [0; RECENT_BYTES];
        let text = self.cursor.number(&mut buffer);
        self.see(|seen, rules| seen.see_number(text, rules))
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

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.see(|seen, _| seen.see_boolean(value))
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<(), E> {
        self.see_number()
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<(), E> {
        self.see_number()
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        self.see_number()
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        match NON_FINITE.contains(&text) && self.cursor.escape_mark.get() <= self.start {
            true => self.see(|seen, _| seen.see_non_finite(text)),
            false => self.see(|seen, rules| seen.see_string(text, rules)),
        }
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
