//! Reads values as another type, where that loses nothing.

use std::fmt::Write;
use std::sync::Arc;

use chrono::{TimeZone, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, StringViewArray,
    StringViewBuilder, StructArray, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::compute::{cast, is_not_null, is_null};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use crate::conform::{item_of, items_of, with_items};
use crate::encode;
use crate::options::find_in_any_case;
use crate::values::{Number, is_missing};

/// `value` as a `wanted`, or NULL where it does not [fit](fits). Anything can be read as text.
pub fn read_as(value: Expr, wanted: &DataType) -> Result<Expr> {
    Ok(Lossless::udf(false).call(vec![value, lit(ScalarValue::try_from(wanted)?)]))
}

/// Whether `value` is a `wanted` with nothing lost: `007` is no number, and `10:00` on some day is
/// no date. As in a CSV column that is not text, blanks and words such as `NA` are NULL.
pub fn fits(value: Expr, wanted: &DataType) -> Result<Expr> {
    Ok(Lossless::udf(true).call(vec![value, lit(ScalarValue::try_from(wanted)?)]))
}

/// Those behind [`read_as`] and [`fits`].
pub(crate) fn functions() -> [Arc<ScalarUDF>; 2] {
    [false, true].map(|is_test| Arc::new(Lossless::udf(is_test)))
}

/// `own`, with `leaf(own, other)` for each flat type in it that has a flat peer in `other`. Fields
/// pair by name, in any letter case.
pub fn with_leaves(
    own: &DataType,
    other: &DataType,
    leaf: &dyn Fn(&DataType, &DataType) -> DataType,
) -> DataType {
    use DataType::{Dictionary, FixedSizeList, LargeList, List, Struct};
    let inner = |own: &Field, other: &DataType| -> FieldRef {
        let data_type = with_leaves(own.data_type(), other, leaf);
        Arc::new(own.clone().with_data_type(data_type).with_nullable(true))
    };
    match (own, other, item_of(other).map(|item| item.data_type())) {
        (_, Dictionary(_, other), _) => with_leaves(own, other, leaf),
        (Struct(own), Struct(others), _) => {
            let names = others.iter().map(|other| other.name().as_str());
            let field = |own: &FieldRef| match find_in_any_case(names.clone(), own.name()) {
                Some(place) => inner(own, others[place].data_type()),
                None => Arc::clone(own),
            };
            Struct(own.iter().map(field).collect())
        }
        (List(own), _, Some(other)) => List(inner(own, other)),
        (LargeList(own), _, Some(other)) => LargeList(inner(own, other)),
        (FixedSizeList(own, size), _, Some(other)) => FixedSizeList(inner(own, other), *size),
        _ if own.is_nested() || other.is_nested() => own.clone(),
        _ => leaf(own, other),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Lossless {
    is_test: bool,
    signature: Signature,
}

impl Lossless {
    fn udf(is_test: bool) -> ScalarUDF {
        Self { is_test, signature: Signature::any(2, Volatility::Immutable) }.into()
    }
}

impl ScalarUDFImpl for Lossless {
    fn name(&self) -> &str {
        if self.is_test { "fu_fits" } else { "fu_read_as" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(if self.is_test { DataType::Boolean } else { types[1].clone() })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let given = call.args[0].to_array(call.number_rows)?;
        let (values, lost) = convert(&given, &call.args[1].data_type())?;
        let fits = || Arc::new(BooleanArray::from(!&lost)) as ArrayRef;
        Ok(ColumnarValue::Array(if self.is_test { fits() } else { values }))
    }
}

/// The values, and the rows in which something is lost.
fn convert(given: &ArrayRef, wanted: &DataType) -> Result<(ArrayRef, BooleanBuffer)> {
    let mut lost = BooleanBuffer::new_unset(given.len());
    let values = match (given.data_type(), wanted, item_of(wanted)) {
        (own, ..) if own == wanted => Arc::clone(given),
        (own, ..) if own.is_string() && wanted.is_string() => cast(given, wanted)?,
        _ if wanted.is_string() => cast(&printed(given)?, wanted)?,
        (DataType::Struct(_), DataType::Struct(fields), _) => {
            let mut children = Vec::new();
            for (child, field) in given.as_struct().columns().iter().zip(fields) {
                let (child, own) = convert(child, field.data_type())?;
                lost = &lost | &(&own & is_not_null(given)?.values());
                children.push(child);
            }
            let nulls = given.nulls().cloned();
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, lost.len())?)
        }
        (own, _, Some(item)) if item_of(own).is_some() => {
            let (items, own) = convert(&items_of(given), item.data_type())?;
            if own.count_set_bits() > 0 {
                let marks = with_items(given, Arc::new(BooleanArray::from(own)))?;
                let marks = cast(&marks, &DataType::new_large_list(DataType::Boolean, true))?;
                let has_loss = |row: Option<ArrayRef>| {
                    row.is_some_and(|row| row.as_boolean().true_count() > 0)
                };
                lost = marks.as_list::<i64>().iter().map(has_loss).collect();
            }
            cast(&with_items(given, items)?, wanted)?
        }
        (own, ..) if own.is_integer() && wanted.is_integer() => {
            let values = cast(given, wanted)?;
            lost = is_not_null(given)?.values() & is_null(&values)?.values();
            values
        }
        _ => {
            let texts = printed(given)?;
            let texts: Vec<_> = texts
                .iter()
                .map(|text| {
                    Some(text?.trim_ascii()).filter(|text| !text.is_empty() && !is_missing(text))
                })
                .collect();
            let values = parsed(&texts, wanted)?;
            let is_given = BooleanBuffer::collect_bool(texts.len(), |row| texts[row].is_some());
            lost = &is_given & is_null(&values)?.values();
            values
        }
    };
    if values.data_type() != wanted {
        return internal_err!("cannot read {} as {wanted}", given.data_type());
    }
    Ok((values, lost))
}

fn printed(values: &ArrayRef) -> Result<StringViewArray> {
    if values.data_type().is_string() {
        return Ok(cast(values, &DataType::Utf8View)?.as_string_view().clone());
    }
    let (nulls, encode) = (values.logical_nulls(), encode::text(values)?);
    let (mut texts, mut text) = (StringViewBuilder::with_capacity(values.len()), String::new());
    for row in 0..values.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else {
            text.clear();
            encode(row, &mut text)?;
            texts.append_value(&text);
        }
    }
    Ok(texts.finish())
}

/// NULL for each text that does not fit.
fn parsed(texts: &[Option<&str>], wanted: &DataType) -> Result<ArrayRef> {
    if wanted == &DataType::FixedSizeBinary(16) {
        let uuids = texts
            .iter()
            .map(|text| uuid::Uuid::try_parse((*text)?).ok().map(uuid::Uuid::into_bytes));
        return Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?));
    }
    let zone = match wanted {
        DataType::Timestamp(_, Some(zone)) => Some(zone.parse::<Tz>()?),
        _ => None,
    };
    let (mut exact, mut out) = (StringViewBuilder::with_capacity(texts.len()), String::new());
    for text in texts {
        out.clear();
        let fits = text.and_then(|text| standardize(text, wanted, zone.as_ref(), &mut out));
        exact.append_option(fits.map(|()| &out));
    }
    let exact = exact.finish();
    match exact.null_count() == exact.len() {
        true => Ok(new_null_array(wanted, exact.len())),
        false => Ok(cast(&exact, wanted)?),
    }
}

/// Puts `text` into `out` as Arrow reads it, unless Arrow would round or cut it.
fn standardize(text: &str, wanted: &DataType, zone: Option<&Tz>, out: &mut String) -> Option<()> {
    use DataType::*;
    let fits = match wanted {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            return fixed_point(text, usize::try_from(*scale).ok()?, out);
        }
        _ if wanted.is_integer() => return fixed_point(text, 0, out),
        _ if wanted.is_floating() => match Number::parse(text) {
            None => text.parse::<f64>().is_ok_and(|special| !special.is_finite()),
            Some(number) if is_code(text, &number) => false,
            Some(number) => match wanted {
                Float64 => number.fits_double() || number.is_written_by(text.parse::<f64>().ok()?),
                Float32 => number.is_written_by(text.parse::<f32>().ok()?),
                _ => false,
            },
        },
        Date32 | Date64 => {
            let (date, time) = text.split_at_checked(10)?;
            let moment = string_to_datetime(&Utc, text).ok()?.to_rfc3339();
            let is_midnight = time.is_empty() || moment.strip_prefix(date)? == "T00:00:00+00:00";
            return is_midnight.then(|| out.push_str(date));
        }
        Timestamp(unit, _) if !has_unit(text, unit) => false,
        Timestamp(..) => match zone.filter(|zone| string_to_datetime(*zone, text).is_err()) {
            None => true,
            // Of an hour that a clock change doubles, SQL takes the second.
            Some(zone) => {
                let clock = string_to_datetime(&Utc, text).ok()?.naive_utc();
                return write!(out, "{}", zone.from_local_datetime(&clock).latest()?.to_rfc3339())
                    .ok();
            }
        },
        Time32(unit) | Time64(unit) => text.contains(':') && has_unit(text, unit),
        // Arrow takes a bare number for months.
        Interval(IntervalUnit::MonthDayNano) if Number::parse(text).is_none() => {
            return interval(text, out);
        }
        Boolean => true,
        _ => false,
    };
    fits.then(|| out.push_str(text))
}

fn is_code(text: &str, number: &Number) -> bool {
    number.is_padded() || text.starts_with('+')
}

/// Writes a number that has at most this many `places`.
fn fixed_point(text: &str, places: usize, out: &mut String) -> Option<()> {
    let number = Number::parse(text).filter(|number| !is_code(text, number))?;
    match number.exponent {
        Some(_) => number.write_in_full(out),
        None => out.push_str(text),
    }
    let Some(point) = out.find('.') else { return Some(()) };
    let own = out[point + 1..].trim_end_matches('0').len();
    out.truncate(if own == 0 { point } else { point + 1 + own });
    (own <= places).then_some(())
}

/// PostgreSQL and DuckDB end an interval with a clock, as in `3 days -04:05:06.5`.
fn interval(text: &str, out: &mut String) -> Option<()> {
    let (words, clock) = text.split_at(text.rfind(' ').map_or(0, |space| space + 1));
    let (sign, clock) = clock.split_at(usize::from(clock.starts_with(['-', '+'])));
    match clock.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => {
            write!(
                out,
                "{words}{sign}{hours} hours {sign}{minutes} minutes {sign}{seconds} seconds"
            )
        }
        _ => out.write_str(text),
    }
    .ok()
}

/// Whether the seconds in `text` have no finer part than `unit`.
fn has_unit(text: &str, unit: &TimeUnit) -> bool {
    let places = match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(places).all(|digit| digit == b'0')
}
