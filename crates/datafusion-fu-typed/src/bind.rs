//! Whether columns fit a Rust type, with every way in which they do not.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{
    Column, DFSchema, DataFusionError, Result, plan_datafusion_err, plan_err,
};
use datafusion::prelude::Expr;

use crate::shape::{Scalar, Shape, map_parts};

const NAMES_SHOWN: usize = 12;

#[derive(Debug)]
pub struct Mismatch {
    pub problem: String,
    pub way_out: String,
    /// A column that an `Option` could do without, as it must in older files of a table.
    pub is_absent_option: bool,
}

#[derive(Debug, Default)]
pub struct Fit {
    pub mismatches: Vec<Mismatch>,
    /// Whether a struct that is no `Option` may be NULL while a field of it cannot. Parquet's
    /// reader makes up a value for that field.
    pub hides_nulls: bool,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.problem, self.way_out)
    }
}

pub fn misfit(function: &str, what: &str, shape: &Shape, lines: &[String]) -> DataFusionError {
    plan_datafusion_err!("{function}: {what} does not fit {shape}:\n  {}", lines.join("\n  "))
}

/// The columns of `schema` that make a row of `shape`: by name for a struct, else by position.
pub fn columns(schema: &DFSchema, shape: &'static Shape) -> Result<Vec<Expr>> {
    let (wanted, found) = (shape.columns(), schema.fields());
    let by_name = matches!(shape, Shape::Record(name, _) if !name.is_empty());
    if !by_name && wanted.len() != found.len() {
        return plan_err!(
            "typed: {shape} takes {} columns by position, but the query has {}: {}; select those \
             that you need",
            wanted.len(),
            found.len(),
            names(found)
        );
    }
    let mut fit = Fit::default();
    if by_name {
        fit.members(&wanted, found, "");
    } else {
        for ((_, shape), field) in wanted.iter().zip(found) {
            fit.value(shape, field.data_type(), field.name());
        }
    }
    if !fit.mismatches.is_empty() {
        let lines: Vec<_> = fit.mismatches.iter().map(Mismatch::to_string).collect();
        return Err(misfit("typed", "the query", shape, &lines));
    }
    let column = |(position, (name, _)): (usize, &(&str, _))| {
        let index = found.find(name).filter(|_| by_name).map_or(position, |(index, _)| index);
        let column = Expr::Column(Column::from(schema.qualified_field(index)));
        if found[index].name() == name { column } else { column.alias(*name) }
    };
    Ok(wanted.iter().enumerate().map(column).collect())
}

impl Fit {
    /// The fields that are wanted, each without what its shape leaves out.
    pub fn members(&mut self, wanted: &[(&str, &Shape)], found: &Fields, parent: &str) -> Fields {
        let mut fields = Vec::new();
        for (name, shape) in wanted {
            let path =
                if parent.is_empty() { name.to_string() } else { format!("{parent}.{name}") };
            match found.iter().filter(|field| field.name() == name).collect::<Vec<_>>()[..] {
                [field] => fields.push(self.field(shape, field, &path)),
                [] => self.mismatches.push(Mismatch {
                    problem: format!("{path}: expected {shape}, found no such column"),
                    way_out: hint(name, found),
                    is_absent_option: matches!(shape, Shape::Optional(_)),
                }),
                _ => self.refuse(
                    format!("{path}: several columns have this name"),
                    "rename all but one",
                ),
            }
        }
        fields.into()
    }

    fn field(&mut self, shape: &Shape, found: &Field, path: &str) -> FieldRef {
        if let (Shape::Record(..), DataType::Struct(fields)) = (shape, found.data_type()) {
            self.hides_nulls |= found.is_nullable() && fields.iter().any(|f| !f.is_nullable());
        }
        Arc::new(Field::new(found.name(), self.value(shape, found.data_type(), path), true))
    }

    fn value(&mut self, shape: &Shape, found: &DataType, path: &str) -> DataType {
        use DataType::*;
        let items = format!("{path}[]");
        match (shape, found) {
            (Shape::Optional(Shape::Optional(_)), _) => {
                self.refuse(
                    format!("{path}: a NULL cannot tell the two Nones of {shape} apart"),
                    "use one Option",
                );
            }
            (_, Null) => {}
            (Shape::Optional(inner), _) => return self.value(inner, found, path),
            // Parquet's ENUM arrives as binary. As text, it can join the files that have text.
            (Shape::Scalar(_, Scalar::Enum(_)), Binary | LargeBinary | BinaryView) => {
                return Utf8View;
            }
            (Shape::Scalar(_, scalar), _) if holds(*scalar, found) => {}
            (Shape::List(item), _) if item.is_byte() && found.is_binary() => {}
            (Shape::List(item), List(field)) => return List(self.field(item, field, &items)),
            (Shape::List(item), LargeList(field)) => {
                return LargeList(self.field(item, field, &items));
            }
            (Shape::List(item), FixedSizeList(field, length)) => {
                return FixedSizeList(self.field(item, field, &items), *length);
            }
            (Shape::Map { key, value, .. }, Map(..)) => self.entries([key, value], found, path),
            (Shape::Record(_, members), Struct(fields)) => {
                let wanted: Vec<_> = members.iter().map(|m| (m.column, m.shape)).collect();
                let kept = self.members(&wanted, fields, path);
                if kept.is_empty() {
                    // Parquet tells a NULL struct from its fields, so one must be read.
                    self.refuse(
                        format!("{path}: it has none of the fields of {shape}"),
                        "add one that it has",
                    );
                }
                return Struct(kept);
            }
            _ => self
                .refuse(format!("{path}: expected {shape}, found {found}"), way_out(shape, found)),
        }
        found.clone()
    }

    /// The scan can neither leave out a field inside a map nor add one, so its type is kept whole.
    fn entries(&mut self, shapes: [&Shape; 2], found: &DataType, path: &str) {
        let before = self.mismatches.len();
        let fields = map_parts(found).into_iter().flatten();
        for ((shape, field), part) in shapes.into_iter().zip(fields).zip(["key", "value"]) {
            self.field(shape, field, &format!("{path}[{part}]"));
        }
        self.mismatches[before..].iter_mut().for_each(|misfit| misfit.is_absent_option = false);
    }

    pub fn refuse(&mut self, problem: String, way_out: &str) {
        self.mismatches.push(Mismatch {
            problem,
            way_out: way_out.into(),
            is_absent_option: false,
        });
    }
}

/// Whether `scalar` holds every value of `found` exactly. For a decimal or an enum only the values
/// can tell, so they are checked as they are decoded.
fn holds(scalar: Scalar, found: &DataType) -> bool {
    let found_bits = found.primitive_width().unwrap_or(0) * 8;
    match (scalar, found) {
        (_, DataType::Dictionary(_, values)) => holds(scalar, values),
        (Scalar::Bool, DataType::Boolean) | (Scalar::Date, DataType::Date32 | DataType::Date64) => {
            true
        }
        (Scalar::Enum(_), DataType::Binary | DataType::LargeBinary | DataType::BinaryView) => true,
        (Scalar::Text | Scalar::Enum(_), _) => found.is_string(),
        (Scalar::Decimal, _) => found.is_decimal() || found.is_integer(),
        (Scalar::Timestamp { zoned }, DataType::Timestamp(_, zone)) => zoned == zone.is_some(),
        (Scalar::Integer { bits, signed }, _) if found.is_signed_integer() => {
            signed && found_bits <= bits
        }
        (Scalar::Integer { bits, signed }, _) if found.is_unsigned_integer() => {
            found_bits + usize::from(signed) <= bits
        }
        (Scalar::Float { bits }, _) if found.is_floating() => found_bits <= bits,
        (Scalar::Float { bits }, _) if found.is_integer() => found_bits <= bits / 2,
        _ => false,
    }
}

fn way_out(shape: &Shape, found: &DataType) -> &'static str {
    match (shape.scalar(), found) {
        (Some(Scalar::Timestamp { .. }), DataType::Timestamp(_, None)) => {
            "a timestamp without a zone is a NaiveDateTime"
        }
        (Some(Scalar::Timestamp { .. }), DataType::Timestamp(..)) => {
            "a timestamp with a zone is a DateTime<Utc>"
        }
        (Some(Scalar::Integer { .. } | Scalar::Float { .. }), _) if found.is_decimal() => {
            "that could lose values, so read it as a Decimal, or CAST the column in SQL"
        }
        (Some(Scalar::Integer { .. } | Scalar::Float { .. }), _) if found.is_numeric() => {
            "that could lose values, so widen the field, or CAST the column in SQL"
        }
        _ => "change the field's type, or CAST the column in SQL",
    }
}

fn hint(name: &str, found: &Fields) -> String {
    let plain = |name: &str| name.to_lowercase().replace('_', "");
    let is_close = |field: &&FieldRef| {
        strsim::osa_distance(&plain(field.name()), &plain(name)) <= name.len() / 4
    };
    match found.iter().find(is_close) {
        Some(close) => format!("if it is {:?}, use #[serde(rename)]", close.name()),
        None => format!("the columns there are {}", names(found)),
    }
}

fn names(fields: &Fields) -> String {
    let mut names: Vec<_> =
        fields.iter().take(NAMES_SHOWN).map(|f| format!("{:?}", f.name())).collect();
    if fields.len() > NAMES_SHOWN {
        names.push(format!("and {} more", fields.len() - NAMES_SHOWN));
    }
    names.join(", ")
}
