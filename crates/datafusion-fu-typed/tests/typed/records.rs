//! Generated records that are rich in edge cases, and their files.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta, Utc};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion_fu_typed::Row;
use rand::prelude::*;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

#[derive(Row, Serialize, Deserialize, Debug, Clone, PartialEq)]
pub struct Record {
    pub id: i64,
    pub tiny: i8,
    pub big: u64,
    pub n: i64,
    pub maybe: Option<i64>,
    pub x: f64,
    pub y: Option<f32>,
    pub flag: bool,
    pub vote: Option<bool>,
    #[serde(rename = "Page.Title")]
    pub title: String,
    pub note: Option<String>,
    pub day: NaiveDate,
    pub at: DateTime<Utc>,
    pub local: Option<NaiveDateTime>,
    pub user: User,
    pub tags: Vec<String>,
    pub counts: Option<Vec<Option<i64>>>,
    pub weights: Vec<f64>,
    pub items: Vec<Item>,
    pub price: Decimal,
    pub cost: Option<Decimal>,
    pub rate: Decimal,
    pub kind: Kind,
    pub was: Option<Kind>,
    pub stock: BTreeMap<String, i64>,
    pub fees: BTreeMap<Kind, Option<Decimal>>,
    pub shelves: Option<BTreeMap<i64, Item>>,
}

/// Some are written under an alias, or a name that no variant has.
#[derive(Row, Serialize, Deserialize, Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    StudioAlbum,
    #[serde(rename = "45")]
    Single,
    #[serde(alias = "concert", rename(serialize = "concert"))]
    Live,
    #[serde(other, rename(serialize = "podcast"))]
    Unknown,
}

#[derive(Row, Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub user_id: i64,
    pub name: String,
    pub score: f64,
    pub is_new: bool,
    pub seen: DateTime<Utc>,
    pub age: Option<u8>,
    pub address: Option<Address>,
}

#[derive(Row, Serialize, Deserialize, Debug, Clone, PartialEq)]
pub struct Address {
    pub zip: i32,
    pub city: Option<String>,
    pub geo: Option<Geo>,
}

#[derive(Row, Serialize, Deserialize, Debug, Clone, PartialEq)]
pub struct Geo {
    pub lat: Option<f64>,
}

#[derive(Row, Serialize, Deserialize, Debug, Clone, PartialEq)]
pub struct Item {
    pub sku: String,
    pub quantity: i32,
    pub marks: Vec<i64>,
    pub price: Decimal,
    pub kind: Kind,
}

const TEXTS: [&str; 14] = [
    "",
    "a",
    "ab",
    "a%",
    "a_",
    "a\\",
    "%",
    "b",
    "B",
    "é",
    "İß",
    "\u{d7ff}",
    "a\u{10ffff}",
    "a longer text than a view holds",
];
const FLOATS: [f64; 10] =
    [f64::NAN, -f64::NAN, 0.0, -0.0, 1.5, -1.5, 3.0, 16777216.0, f64::INFINITY, f64::NEG_INFINITY];

/// Draws values. An `old` file has narrower types, and lacks some optional fields.
pub struct Draw {
    pub rng: StdRng,
    pub old: bool,
}

impl Draw {
    pub fn one<T: Copy>(&mut self, values: &[T]) -> T {
        *values.choose(&mut self.rng).unwrap()
    }

    pub fn flag(&mut self) -> bool {
        self.rng.random()
    }

    pub fn maybe<T>(&mut self, value: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.rng.random_bool(0.7).then(|| value(self))
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.one(&[0, 1, 2, 5])).map(|_| item(self)).collect()
    }

    pub fn small(&mut self) -> i32 {
        self.one(&[i32::MIN, -3, -1, 0, 1, 2, 3, 16777217, i32::MAX])
    }

    pub fn integer(&mut self) -> i64 {
        match !self.old && self.rng.random_bool(0.2) {
            true => self.one(&[i64::MIN, i64::MAX, 1 << 40]),
            false => self.small().into(),
        }
    }

    pub fn float(&mut self) -> f64 {
        if !self.old && self.rng.random_bool(0.1) {
            self.one(&[0.1, 5e-324])
        } else {
            self.one(&FLOATS)
        }
    }

    pub fn text(&mut self) -> String {
        self.one(&TEXTS).to_owned()
    }

    pub fn day(&mut self) -> NaiveDate {
        NaiveDate::from_epoch_days(self.one(&[-800_000, -1, 0, 1, 19_782, 2_932_896])).unwrap()
    }

    pub fn time(&mut self) -> DateTime<Utc> {
        let millis =
            self.one(&[-86_400_001, -1, 0, 1, 86_399_999, 1_709_251_199_999, 253_402_214_400_000]);
        let micros = if self.old { 0 } else { self.one(&[0, 0, 1, 999]) };
        DateTime::from_timestamp_millis(millis).unwrap() + TimeDelta::microseconds(micros)
    }

    /// Also one that no column could hold.
    pub fn any_time(&mut self) -> DateTime<Utc> {
        let (near, off) = (self.time(), TimeDelta::nanoseconds(self.one(&[-1, 1])));
        self.one(&[
            near,
            near,
            near,
            near + off,
            near + off,
            DateTime::<Utc>::MAX_UTC,
            DateTime::<Utc>::MIN_UTC,
        ])
    }

    /// One that a column with so many digits before and after the point holds.
    fn decimal(&mut self, whole: u32, places: u32) -> Decimal {
        let digits = whole + places;
        let most = (10i128.pow(digits.min(29)) - 1).min(Decimal::MAX.mantissa());
        let most = Decimal::from_i128_with_scale(most, 29u32.saturating_sub(whole).min(places));
        let half = Decimal::new(15, 1).trunc_with_scale(places.min(1));
        let size = self.one(&[Decimal::ZERO, Decimal::ONE, half, Decimal::new(1, places), most]);
        if self.flag() || size.is_zero() { size } else { -size }
    }

    /// Also one that falls between the values of a column, or beyond them.
    pub fn any_decimal(&mut self) -> Decimal {
        let (whole, places) = self.one(&[(29, 9), (7, 2), (16, 4), (9, 0), (1, 28)]);
        self.decimal(whole, places)
    }

    pub fn kind(&mut self) -> Kind {
        self.one(&[Kind::StudioAlbum, Kind::Single, Kind::Live, Kind::Unknown])
    }

    fn map<K: Ord, V>(&mut self, entry: impl FnMut(&mut Self) -> (K, V)) -> BTreeMap<K, V> {
        self.list(entry).into_iter().collect()
    }

    fn item(&mut self) -> Item {
        Item {
            sku: self.text(),
            quantity: self.small(),
            marks: self.list(Self::integer),
            price: self.decimal(7, 2),
            kind: self.kind(),
        }
    }

    fn record(&mut self) -> Record {
        let is_new = !self.old;
        Record {
            id: 0,
            tiny: self.one(&[i8::MIN, -1, 0, 1, 100, i8::MAX]),
            big: self.one(&[0, 1, 1 << 63, u64::MAX]),
            n: self.integer(),
            maybe: self.maybe(Self::integer),
            x: self.float(),
            y: self.maybe(|draw| draw.float() as f32),
            flag: self.flag(),
            vote: self.maybe(Self::flag),
            title: self.text(),
            note: self.maybe(Self::text).filter(|_| is_new),
            day: self.day(),
            at: self.time(),
            local: self.maybe(|draw| draw.time().naive_utc()),
            user: User {
                user_id: self.integer(),
                name: self.text(),
                score: self.float(),
                is_new: self.flag(),
                seen: self.time(),
                age: self.maybe(|draw| draw.one(&[0, 1, 200])).filter(|_| is_new),
                address: self.maybe(|draw| Address {
                    zip: draw.small(),
                    city: draw.maybe(Self::text),
                    geo: draw.maybe(|draw| Geo { lat: draw.maybe(Self::float) }).filter(|_| is_new),
                }),
            },
            tags: self.list(Self::text),
            counts: self.maybe(|draw| draw.list(|draw| draw.maybe(Self::integer))),
            weights: self.list(Self::float),
            items: self.list(Self::item),
            price: if is_new { self.decimal(29, 9) } else { self.decimal(7, 2) },
            cost: self.maybe(|draw| if is_new { draw.decimal(16, 4) } else { draw.decimal(9, 0) }),
            rate: self.decimal(1, 28),
            kind: self.kind(),
            was: self.maybe(Self::kind),
            stock: self.map(|draw| (draw.text(), draw.integer())),
            fees: self.map(|draw| (draw.kind(), draw.maybe(|draw| draw.decimal(7, 2)))),
            shelves: self.maybe(|d| d.map(|d| (d.integer(), d.item()))).filter(|_| is_new),
        }
    }

    /// Neighbours are often alike, so that statistics can rule out their row group.
    pub fn records(&mut self, ids: std::ops::Range<i64>) -> Vec<Record> {
        let mut last = self.record();
        let next = |id| {
            if self.flag() {
                last = self.record();
            }
            Record { id, ..last.clone() }
        };
        ids.map(next).collect()
    }
}

pub fn batch(records: &[Record], old: bool) -> RecordBatch {
    use DataType::*;
    let pick = |new: DataType, before: DataType| if old { before } else { new };
    let (integer, float) = (pick(Int64, Int32), pick(Float64, Float32));
    let unit = if old { TimeUnit::Millisecond } else { TimeUnit::Microsecond };
    let instant = Timestamp(unit, Some("UTC".into()));
    let required = |name: &str, data_type: &DataType| Field::new(name, data_type.clone(), false);
    let optional = |name: &str, data_type: &DataType| Field::new(name, data_type.clone(), true);
    let added = |name: &str, data_type: &DataType| (!old).then(|| optional(name, data_type));
    let list = |item: &DataType| DataType::new_list(item.clone(), true);
    let record = |fields: Vec<Field>| Struct(fields.into());
    let map = |key: &DataType, value: &DataType| {
        let entry = record(vec![required("key", key), optional("value", value)]);
        Map(Arc::new(required(if old { "entries" } else { "key_value" }, &entry)), false)
    };

    let mut address = vec![required("zip", &Int32), optional("city", &Utf8)];
    address.extend(added("geo", &record(vec![optional("lat", &Float64)])));
    let mut user = vec![
        optional("unused", &Int32),
        required("name", &pick(Utf8, LargeUtf8)),
        required("userId", &integer),
        optional("score", &float),
        required("isNew", &Boolean),
        required("seen", &instant),
        optional("address", &record(address)),
    ];
    user.extend(added("age", &UInt8));
    let item = vec![
        required("quantity", &Int32),
        optional("unused", &Utf8),
        required("sku", &Utf8),
        required("marks", &list(&integer)),
        required("price", &pick(Decimal128(18, 3), Decimal128(9, 2))),
        required("kind", &Utf8),
    ];
    let mut fields = vec![
        required("id", &Int64),
        required("tiny", &Int8),
        required("big", &UInt64),
        optional("n", &integer),
        optional("maybe", &integer),
        required("x", &float),
        optional("y", &Float32),
        required("flag", &Boolean),
        optional("vote", &Boolean),
        required("Page.Title", &pick(Utf8, Dictionary(Int32.into(), Utf8.into()))),
        required("day", &Date32),
        required("at", &instant),
        optional("local", &Timestamp(unit, None)),
        optional("user", &record(user)),
        required("tags", &list(&Utf8)),
        optional("counts", &list(&integer)),
        required("weights", &list(&float)),
        required("items", &list(&record(item.clone()))),
        required("price", &Decimal128(38, 9)),
        optional("cost", &Decimal128(20, 4)),
        required("rate", &Decimal128(38, 28)),
        required("kind", &Utf8),
        optional("was", &Utf8),
        required("stock", &map(&Utf8, &integer)),
        required("fees", &map(&Utf8, &pick(Decimal128(38, 18), Decimal128(9, 2)))),
    ];
    fields.extend(added("shelves", &map(&Int64, &record(item))));
    fields.extend(added("note", &Utf8View));
    if old {
        fields.reverse();
    }
    let fields: Vec<FieldRef> = fields.into_iter().map(Arc::new).collect();
    let batch = serde_arrow::to_record_batch(&fields, &records).unwrap();
    // serde_arrow does not write these types.
    let column = |(field, array): (&FieldRef, &ArrayRef)| {
        let stored = match (field.name().as_str(), old) {
            ("price", true) => Decimal32(9, 2),
            ("cost", true) => Int32,
            ("rate", true) => Decimal256(60, 40),
            ("kind", true) => Binary,
            ("was", false) => Dictionary(Int8.into(), Utf8.into()),
            _ => field.data_type().clone(),
        };
        (field.name().clone(), cast(array, &stored).unwrap(), field.is_nullable())
    };
    RecordBatch::try_from_iter_with_nullable(fields.iter().zip(batch.columns()).map(column))
        .unwrap()
}
