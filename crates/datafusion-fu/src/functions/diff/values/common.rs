//! Finds the form that two types have in common.

use std::sync::Arc;

use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Fields, IntervalUnit,
    TimeUnit,
};

use super::exact::{self, Float};
use super::folding::Folding;
use super::tolerance::Tolerance;
use crate::common::canonical::canonical_type;
use crate::common::types::{decoded, item_of};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Common {
    Leaf(Leaf, Tolerance),
    List(Box<Common>),
    /// As the sorted list of its entries.
    Map(Box<Common>),
    Struct(Vec<(String, Common)>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Leaf {
    /// A type to which both cast with no loss.
    Cast(DataType),
    /// Instants or durations in different units, as 128-bit nanoseconds.
    Nanos,
    /// Numbers that no one Arrow type holds, and the kind of float that one side is.
    Exact(Option<Float>),
    Text(Folding),
}

/// How the fields of two structs pair up.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pairing<'a> {
    /// Whether a field that one side lacks is compared, as NULL there, or left out.
    pub missing_is_null: bool,
    /// Fields to leave out, nested ones as `a.b`.
    pub ignored: &'a [String],
    /// For [`Folding::at`].
    pub folded: &'a [Vec<String>; 3],
}

#[derive(Debug)]
pub(crate) struct Incomparable {
    pub path: String,
    pub old: DataType,
    pub new: DataType,
}

pub(crate) fn child_path(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}

impl Common {
    pub fn of(old: &DataType, new: &DataType, pairing: Pairing) -> Result<Self, Incomparable> {
        Self::at("", old, new, pairing)
    }

    fn at(
        path: &str,
        old: &DataType,
        new: &DataType,
        pairing: Pairing,
    ) -> Result<Self, Incomparable> {
        use DataType::{Map, Null, Struct};
        let (old, new) = match (decoded(old), decoded(new)) {
            (Null, only) | (only, Null) => (only, only),
            both => both,
        };
        match (old, new, item_of(old), item_of(new)) {
            (Struct(old), Struct(new), ..) => Self::of_fields(path, old, new, pairing),
            (.., Some(old), Some(new)) => {
                Self::at(path, old, new, pairing).map(Box::new).map(Self::List)
            }
            (Map(old_entry, _), Map(new_entry, _), ..) => {
                let parts = |entry: &Field| match entry.data_type() {
                    Struct(parts) => parts.iter().map(|part| part.data_type().clone()).collect(),
                    _ => vec![],
                };
                let pairs =
                    MAP_ENTRY.into_iter().zip(parts(old_entry).into_iter().zip(parts(new_entry)));
                let pairs = pairs.map(|(name, (old, new))| {
                    Ok((name.to_owned(), Self::at(path, &old, &new, pairing)?))
                });
                pairs.collect::<Result<_, _>>().map(Self::Struct).map(Box::new).map(Self::Map)
            }
            _ => match Leaf::of(old, new, Folding::at(path, pairing.folded)) {
                Some(leaf) => Ok(Self::Leaf(leaf, Tolerance::default())),
                None => {
                    Err(Incomparable { path: path.to_owned(), old: old.clone(), new: new.clone() })
                }
            },
        }
    }

    fn of_fields(
        path: &str,
        old: &Fields,
        new: &Fields,
        pairing: Pairing,
    ) -> Result<Self, Incomparable> {
        let type_in = |fields: &Fields, name| fields.find(name).map(|(_, f)| f.data_type().clone());
        let only_new = new.iter().filter(|field| old.find(field.name()).is_none());
        let mut members = Vec::new();
        for name in old.iter().chain(only_new).map(|field| field.name()) {
            let (path, old, new) = (child_path(path, name), type_in(old, name), type_in(new, name));
            let is_paired = pairing.missing_is_null || (old.is_some() && new.is_some());
            if is_paired && !pairing.ignored.contains(&path) {
                let (old, new) = (old.unwrap_or(DataType::Null), new.unwrap_or(DataType::Null));
                members.push((name.clone(), Self::at(&path, &old, &new, pairing)?));
            }
        }
        Ok(Self::Struct(members))
    }

    /// A struct's fields.
    pub fn members(&self) -> &[(String, Self)] {
        match self {
            Self::Struct(members) => members,
            _ => &[],
        }
    }

    /// Whether unequal texts of a flat column can be equal in this form.
    pub fn is_folded(&self) -> bool {
        matches!(self, Self::Leaf(Leaf::Text(_), _))
    }

    /// Every leaf with its field's name, except the keys of maps.
    pub fn leaves_mut(&mut self) -> Vec<(String, &Leaf, &mut Tolerance)> {
        let (mut leaves, mut unvisited) = (Vec::new(), vec![(String::new(), self)]);
        while let Some((path, common)) = unvisited.pop() {
            match common {
                Self::Leaf(leaf, tolerance) => leaves.push((path, &*leaf, tolerance)),
                Self::List(item) => unvisited.push((path, item)),
                Self::Map(entry) => {
                    if let Self::Struct(parts) = entry.as_mut() {
                        unvisited.extend(parts.last_mut().map(|(_, value)| (path, value)));
                    }
                }
                Self::Struct(members) => unvisited.extend(
                    members.iter_mut().map(|(name, member)| (child_path(&path, name), member)),
                ),
            }
        }
        leaves
    }

    /// The type of what [`Common::align`] gives.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Leaf(Leaf::Cast(data_type), _) => data_type.clone(),
            Self::Leaf(Leaf::Nanos, _) => DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0),
            Self::Leaf(Leaf::Exact(_), _) => DataType::Struct(exact::fields()),
            Self::Leaf(Leaf::Text(_), _) => DataType::Utf8View,
            Self::List(item) | Self::Map(item) => {
                DataType::LargeList(Arc::new(Field::new_list_field(item.data_type(), true)))
            }
            Self::Struct(members) => DataType::Struct(member_fields(members)),
        }
    }
}

/// Writers name a map's two parts as they like, so they pair by position.
const MAP_ENTRY: [&str; 2] = ["key", "value"];

pub(super) fn member_fields(members: &[(String, Common)]) -> Fields {
    members.iter().map(|(name, common)| Field::new(name, common.data_type(), true)).collect()
}

impl Leaf {
    fn of(old: &DataType, new: &DataType, folding: Option<Folding>) -> Option<Self> {
        use DataType::*;
        let both = |test: fn(&DataType) -> bool| test(old) && test(new);
        if let Some(folding) = folding.filter(|_| both(DataType::is_string)) {
            return Some(Self::Text(folding));
        }
        let exact = Self::Exact(Float::of(old).or(Float::of(new)));
        Some(match () {
            () if old == new => Self::Cast(canonical_type(old)),
            () if both(DataType::is_numeric) => number(old, new).map_or(exact, Self::Cast),
            () if both(DataType::is_string) => Self::Cast(Utf8View),
            () if both(|t| matches!(t, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))) => {
                Self::Cast(LargeBinary)
            }
            () if both(|t| matches!(t, Timestamp(..) | Date32 | Date64)) => Self::Nanos,
            () if both(|t| matches!(t, Duration(_))) => Self::Nanos,
            () if both(|t| matches!(t, Time32(_) | Time64(_))) => {
                Self::Cast(Time64(TimeUnit::Nanosecond))
            }
            () if both(|t| matches!(t, Interval(_))) => {
                Self::Cast(Interval(IntervalUnit::MonthDayNano))
            }
            () => return None,
        })
    }
}

/// A type that holds every number of both.
fn number(old: &DataType, new: &DataType) -> Option<DataType> {
    // Every such integer is a float of that kind, and its shortest form too.
    let holds = |float: &DataType, other: &DataType| {
        let is_narrower = other.is_integer() && other.primitive_width() < float.primitive_width();
        float.is_floating() && (other.is_floating() || is_narrower)
    };
    let fits_bigint = |t: &DataType| t.is_integer() && t != &DataType::UInt64;
    if fits_bigint(old) && fits_bigint(new) {
        return Some(DataType::Int64);
    }
    if holds(old, new) || holds(new, old) {
        return Some(DataType::Float64);
    }
    let ((old_whole, old_scale), (new_whole, new_scale)) = (digits(old)?, digits(new)?);
    let scale = old_scale.max(new_scale).max(0);
    match u8::try_from(old_whole.max(new_whole).max(0) + i32::from(scale)).ok()? {
        precision @ ..=DECIMAL128_MAX_PRECISION => Some(DataType::Decimal128(precision, scale)),
        precision if precision <= DECIMAL256_MAX_PRECISION => {
            Some(DataType::Decimal256(precision, scale))
        }
        _ => None,
    }
}

/// The digits before and after the point, for integers and decimals.
pub(crate) fn digits(data_type: &DataType) -> Option<(i32, i8)> {
    use DataType::*;
    match data_type {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((i32::from(*p) - i32::from(*s), *s))
        }
        _ => data_type.is_integer().then_some((20, 0)),
    }
}
