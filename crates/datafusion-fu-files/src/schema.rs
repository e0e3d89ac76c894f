//! One schema for several files.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, Fields, TimeUnit,
};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;

use crate::error::file_error;

/// Every column of both, matched by name and widened where their types differ. Fails with a
/// field of `new`, and the type in `old` that it cannot join.
pub fn merge_columns(old: &Fields, new: &Fields) -> Result<Fields, (FieldRef, DataType)> {
    if old == new {
        return Ok(old.clone());
    }
    let optional = |field: &FieldRef| field.as_ref().clone().with_nullable(true);
    let mut merged: Vec<Field> = old.iter().map(optional).collect();
    for field in new {
        match merged.iter_mut().find(|other| other.name() == field.name()) {
            Some(other) => match widen(other.data_type(), field.data_type()) {
                Some(wider) => other.set_data_type(wider),
                None => return Err((field.clone(), other.data_type().clone())),
            },
            None => merged.push(optional(field)),
        }
    }
    Ok(merged.into())
}

pub(crate) fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => widen(values, other),
        _ if a.is_string() && b.is_string() => Some(Utf8View),
        _ if a.is_binary() && b.is_binary() => Some(BinaryView),
        _ if a.is_floating() || b.is_floating() => {
            (fits_double(a) && fits_double(b)).then_some(Float64)
        }
        _ if a.is_integer() && b.is_integer() => binary_numeric_coercion(a, b),
        _ if a.is_numeric() && b.is_numeric() => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = (places(a)?, places(b)?);
            let scale = scale_a.max(scale_b);
            match u8::try_from(whole_a.max(whole_b) + i16::from(scale)).ok()? {
                digits @ ..=DECIMAL128_MAX_PRECISION => Some(Decimal128(digits, scale)),
                digits @ ..=DECIMAL256_MAX_PRECISION => Some(Decimal256(digits, scale)),
                _ => None,
            }
        }
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => match *a.max(b) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => Some(Time32(unit)),
            unit => Some(Time64(unit)),
        },
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Some(Timestamp(*a.max(b), zone.clone()))
        }
        (Duration(a), Duration(b)) => Some(Duration(*a.max(b))),
        (Date32 | Date64, Date32 | Date64) => Some(Date64),
        (Struct(a), Struct(b)) => merge_columns(a, b).ok().map(Struct),
        (FixedSizeList(x, size), FixedSizeList(y, other)) if size == other => {
            Some(FixedSizeList(widen_item(x, y)?, *size))
        }
        (LargeList(x), List(y) | LargeList(y) | FixedSizeList(y, _)) => {
            widen_item(x, y).map(LargeList)
        }
        (List(x) | FixedSizeList(x, _), List(y) | LargeList(y) | FixedSizeList(y, _)) => {
            widen_item(x, y).map(List)
        }
        // Writers differ in what they call a map's parts.
        (Map(x, _), Map(y, _)) => {
            let (Struct(own), Struct(other)) = (x.data_type(), y.data_type()) else { return None };
            let key =
                Field::clone(&*widen_item(own.first()?, other.first()?)?).with_nullable(false);
            let parts = vec![Arc::new(key), widen_item(own.last()?, other.last()?)?];
            Some(Map(Arc::new(Field::new(x.name(), Struct(parts.into()), false)), false))
        }
        _ => None,
    }
}

fn widen_item(a: &Field, b: &Field) -> Option<FieldRef> {
    Some(Arc::new(Field::new(a.name(), widen(a.data_type(), b.data_type())?, true)))
}

/// Whether a DOUBLE holds every value of the type.
fn fits_double(data_type: &DataType) -> bool {
    data_type.is_floating() || (data_type.is_integer() && data_type.primitive_width() < Some(8))
}

/// The most digits before the point, and after it.
fn places(data_type: &DataType) -> Option<(i16, i8)> {
    use DataType::*;
    Some(match data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => (i16::from(*digits) - i16::from(*scale), *scale),
        _ => return None,
    })
}

/// Every column of every file, matched by name and widened where their types differ. Those that
/// are `chosen` have a type already, so their files need not agree.
pub(crate) fn common_fields(
    files: &[(&Path, &Fields)],
    chosen: impl Fn(&str) -> bool,
) -> datafusion::error::Result<Fields> {
    let Some(((_, first), others)) = files.split_first() else { return Ok(Fields::empty()) };
    let mut fields = Fields::clone(first);
    for (path, own) in others {
        let settled = |field: &FieldRef| {
            Arc::clone(
                chosen(field.name())
                    .then(|| fields.find(field.name()))
                    .flatten()
                    .map_or(field, |(_, old)| old),
            )
        };
        fields = merge_columns(&fields, &own.iter().map(settled).collect()).map_err(|(field, before)| {
            let clashes = |other: &Fields| {
                other.find(field.name()).is_some_and(|(_, old)| widen(old.data_type(), field.data_type()).is_none())
            };
            let earlier = files.iter().find(|(_, other)| clashes(other)).map_or(files[0].0, |(path, _)| path);
            let problem = format!(
                "column \"{}\" is {} here but {before} in {}, and no type holds both unchanged; choose one \
                 with read_parquet('...', types => {{...}}), or read them apart and join them with CAST \
                 and UNION ALL BY NAME",
                field.name(),
                field.data_type(),
                earlier.display()
            );
            file_error(path, problem)
        })?;
    }
    // Each file has a dictionary of its own, and together they may outgrow narrow keys.
    let roomy = |field: &FieldRef| match field.data_type() {
        DataType::Dictionary(keys, values)
            if !others.is_empty() && keys.primitive_width() < Some(4) =>
        {
            let wider = DataType::Dictionary(DataType::Int32.into(), values.clone());
            Arc::new(Field::clone(field).with_data_type(wider))
        }
        _ => Arc::clone(field),
    };
    Ok(fields.iter().map(roomy).collect())
}
