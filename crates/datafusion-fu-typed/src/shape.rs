//! What a Rust type needs of its columns.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{BuildHasher, Hash};

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;

/// A type that a row, or a field of one, is read as. Derive it for a struct or an enum, beside
/// `Deserialize`.
///
/// It comes with `bool`, integers, floats, `Decimal`, `String`, chrono's `NaiveDate`,
/// `NaiveDateTime` and `DateTime<Utc>`, and with `Option`, `Vec`, `HashMap`, `BTreeMap` and tuples
/// of such types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a column",
    note = "add #[derive(Row, Deserialize)] to a struct or an enum, or use bool, a number, Decimal, \
            String, NaiveDate, NaiveDateTime, DateTime<Utc>, or an Option, Vec, HashMap, BTreeMap \
            or tuple of those"
)]
pub trait Row: DeserializeOwned + Send + 'static {
    #[doc(hidden)]
    const SHAPE: &'static Shape;
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Scalar(&'static str, Scalar),
    Optional(&'static Shape),
    List(&'static Shape),
    Map {
        name: &'static str,
        key: &'static Shape,
        value: &'static Shape,
    },
    /// A struct under its name, or a tuple under none.
    Record(&'static str, &'static [Member]),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub field: &'static str,
    pub column: &'static str,
    pub shape: &'static Shape,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// Whether it also stands for every name that no variant has.
    pub is_other: bool,
}

impl Variant {
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// The key and the value of a map type.
pub(crate) fn map_parts(of: &DataType) -> Option<&[FieldRef; 2]> {
    let DataType::Map(entries, _) = of else { return None };
    let DataType::Struct(parts) = entries.data_type() else { return None };
    parts[..].try_into().ok()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    Integer { bits: usize, signed: bool },
    Float { bits: usize },
    Decimal,
    Text,
    Enum(&'static [Variant]),
    Date,
    Timestamp { zoned: bool },
}

impl Shape {
    /// The columns of a row of this shape. One that is no record has a single column.
    pub(crate) fn columns(&'static self) -> Vec<(&'static str, &'static Shape)> {
        match self {
            Self::Record(_, members) => members.iter().map(|m| (m.column, m.shape)).collect(),
            _ => vec![("value", self)],
        }
    }

    /// The scalar that this is, or that is in its `Option`s.
    pub(crate) fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Scalar(_, scalar) => Some(*scalar),
            Self::Optional(inner) => inner.scalar(),
            _ => None,
        }
    }

    pub(crate) fn is_byte(&self) -> bool {
        matches!(self, Self::Scalar("u8", _))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Optional(inner) => write!(f, "Option<{inner}>"),
            Self::List(item) => write!(f, "Vec<{item}>"),
            Self::Map { name, key, value } => write!(f, "{name}<{key}, {value}>"),
            Self::Record("", members) => {
                let items: Vec<_> = members.iter().map(|member| member.shape.to_string()).collect();
                write!(f, "({})", items.join(", "))
            }
            Self::Scalar(name, _) | Self::Record(name, _) => f.write_str(name),
        }
    }
}

impl Scalar {
    /// The Arrow type, where one holds exactly this type's values.
    pub(crate) fn data_type(self) -> Option<DataType> {
        use DataType::*;
        Some(match self {
            Self::Bool => Boolean,
            Self::Integer { bits, signed } => {
                let types = [[UInt8, Int8], [UInt16, Int16], [UInt32, Int32], [UInt64, Int64]];
                types[bits.ilog2() as usize - 3][usize::from(signed)].clone()
            }
            Self::Float { bits: 32 } => Float32,
            Self::Float { .. } => Float64,
            Self::Date => Date32,
            Self::Decimal | Self::Text | Self::Enum(_) | Self::Timestamp { .. } => return None,
        })
    }
}

macro_rules! scalars {
    ($($rust:ty => $scalar:expr,)*) => {$(
        impl Row for $rust {
            const SHAPE: &'static Shape = &Shape::Scalar(stringify!($rust), $scalar);
        }
    )*};
}

macro_rules! integers {
    ($($rust:ty),*) => {
        scalars!($($rust => Scalar::Integer { bits: <$rust>::BITS as usize, signed: <$rust>::MIN != 0 },)*);
    };
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64, usize);
scalars! {
    bool => Scalar::Bool,
    f32 => Scalar::Float { bits: 32 },
    f64 => Scalar::Float { bits: 64 },
    Decimal => Scalar::Decimal,
    String => Scalar::Text,
    NaiveDate => Scalar::Date,
    NaiveDateTime => Scalar::Timestamp { zoned: false },
    DateTime<Utc> => Scalar::Timestamp { zoned: true },
}

impl<T: Row> Row for Option<T> {
    const SHAPE: &'static Shape = &Shape::Optional(T::SHAPE);
}

impl<T: Row> Row for Vec<T> {
    const SHAPE: &'static Shape = &Shape::List(T::SHAPE);
}

impl<K: Row + Eq + Hash, V: Row, S: BuildHasher + Default + Send + 'static> Row
    for HashMap<K, V, S>
{
    const SHAPE: &'static Shape = &Shape::Map { name: "HashMap", key: K::SHAPE, value: V::SHAPE };
}

impl<K: Row + Ord, V: Row> Row for BTreeMap<K, V> {
    const SHAPE: &'static Shape = &Shape::Map { name: "BTreeMap", key: K::SHAPE, value: V::SHAPE };
}

/// Calls `$implement` with the types and positions of every tuple that is a [`Row`].
macro_rules! for_tuples {
    ($implement:ident) => {
        for_tuples!($implement [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
    };
    ($implement:ident [$($done:tt)*] $item:ident $position:tt $($rest:tt)*) => {
        $implement!($($done)* $item $position);
        for_tuples!($implement [$($done)* $item $position] $($rest)*);
    };
    ($implement:ident [$($done:tt)*]) => {};
}
pub(crate) use for_tuples;

macro_rules! tuple {
    ($($item:ident $position:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($item: Row),*> Row for ($($item,)*) {
            const SHAPE: &'static Shape = &Shape::Record("", &[$(Member {
                field: stringify!($position),
                column: stringify!($position),
                shape: $item::SHAPE,
            }),*]);
        }
    };
}
for_tuples!(tuple);
