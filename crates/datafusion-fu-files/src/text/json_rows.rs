//! Reads the rows of a JSON file whose types are inferred.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringViewArray, StructArray,
};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::arrow::json::ReaderBuilder;

use super::BUFFER_BYTES;
use super::piece::Spellings;
use crate::conform::{Batches, conform, items_of, with_items};
use crate::values::convert;

pub fn read(
    bytes: Box<dyn Read + Send>,
    has_array: bool,
    spellings: Arc<Spellings>,
    wanted: SchemaRef,
    batch_size: usize,
) -> io::Result<Batches> {
    let bytes = match has_array {
        true => Box::new(Unwrapped { bytes, depth: 0, in_string: false, is_escaped: false }),
        false => bytes,
    };
    let decoded = Arc::new(Schema::new(decoded_fields(wanted.fields(), &[], &spellings)));
    let reader =
        ReaderBuilder::new(decoded).with_batch_size(batch_size).with_coerce_primitive(true);
    let batches =
        reader.build(BufReader::with_capacity(BUFFER_BYTES, bytes)).map_err(io::Error::other)?;
    Ok(Box::new(batches.map(move |batch| {
        let batch = batch.map_err(io::Error::other)?;
        let columns = converted_fields(batch.columns(), wanted.fields(), &[], &spellings)?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(&wanted), columns, &options)
            .map_err(io::Error::other)
    })))
}

/// `wanted`, with text for each value that has a spelling.
fn decoded_fields(wanted: &Fields, path: &[&str], spellings: &Spellings) -> Fields {
    wanted
        .iter()
        .map(|field| decoded(field, &[path, &[field.name()]].concat(), spellings))
        .collect()
}

fn decoded(field: &Field, path: &[&str], spellings: &Spellings) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(decoded_fields(fields, path, spellings)),
        DataType::List(item) => DataType::List(Arc::new(decoded(item, path, spellings))),
        _ if spellings.of(path).is_some() => DataType::Utf8View,
        other => other.clone(),
    })
}

fn converted_fields(
    columns: &[ArrayRef],
    wanted: &Fields,
    path: &[&str],
    spellings: &Spellings,
) -> io::Result<Vec<ArrayRef>> {
    let column = |(column, field): (_, &FieldRef)| {
        converted(column, field.data_type(), &[path, &[field.name()]].concat(), spellings)
    };
    columns.iter().zip(wanted).map(column).collect()
}

fn converted(
    array: &ArrayRef,
    wanted: &DataType,
    path: &[&str],
    spellings: &Spellings,
) -> io::Result<ArrayRef> {
    let rules = &spellings.rules;
    match (wanted, spellings.of(path)) {
        _ if array.data_type() == wanted && rules.nulls.is_none() => Ok(Arc::clone(array)),
        (DataType::Struct(fields), _) => {
            let children = converted_fields(array.as_struct().columns(), fields, path, spellings)?;
            let record = StructArray::try_new_with_length(
                fields.clone(),
                children,
                array.nulls().cloned(),
                array.len(),
            );
            Ok(Arc::new(record.map_err(io::Error::other)?))
        }
        (DataType::List(item), _) => {
            let list =
                with_items(array, converted(&items_of(array), item.data_type(), path, spellings)?);
            list.and_then(|list| conform(&list, wanted)).map_err(io::Error::other)
        }
        (_, None) => Ok(Arc::clone(array)),
        (_, Some(spelling)) => {
            let is_value = |text: &&str| {
                !rules.is_null(text, true) && (wanted.is_string() || !text.is_empty())
            };
            let text: StringViewArray =
                array.as_string_view().iter().map(|text| text.filter(is_value)).collect();
            convert(&text, wanted, spelling, rules).map_err(|problem| {
                io::Error::other(format!("column \"{}\": {problem}", path.join(".")))
            })
        }
    }
}

/// Blanks the brackets and commas between rows. It can start at any row, so that one large array
/// is read in parallel.
struct Unwrapped<R> {
    bytes: R,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl<R: Read> Read for Unwrapped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        for byte in &mut buffer[..length] {
            match *byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.is_escaped = *byte == b'\\',
                b'{' => self.depth += 1,
                b'}' => self.depth = self.depth.saturating_sub(1),
                b'[' | b',' | b']' if self.depth == 0 => *byte = b' ',
                _ => {}
            }
        }
        Ok(length)
    }
}
