//! The stored form of the repeatable sketch, which docs/formats.md describes. Users keep these
//! bytes, so a change needs a new version, and this one must stay readable.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use xxhash_rust::xxh3::xxh3_64;

use crate::common::quantiles::key::Scale;
use crate::common::quantiles::sketch::Contents;

const MAGIC: &[u8; 4] = b"FUQS";
const VERSION: u8 = 1;
const UNITS: [TimeUnit; 4] =
    [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];

/// The kind of a sketch's values, and their scale or unit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::functions::quantile) struct Tag([u8; 2]);

impl Tag {
    /// Types that differ only in width or time zone share a tag, so that their sketches merge.
    pub fn of(value_type: &DataType) -> Self {
        use DataType::*;
        let unit = |unit| UNITS.iter().position(|other| other == unit).unwrap_or(0) as u8;
        Self(match value_type {
            Float16 | Float32 | Float64 => [0, 0],
            UInt64 => [2, 0],
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
                [2, scale.cast_unsigned()]
            }
            Decimal256(_, scale) => [3, scale.cast_unsigned()],
            Date32 => [4, 0],
            Date64 => [5, 0],
            Time32(of) | Time64(of) => [6, unit(of)],
            Timestamp(of, None) => [7, unit(of)],
            Timestamp(of, Some(_)) => [8, unit(of)],
            Duration(of) => [9, unit(of)],
            _ => [1, 0],
        })
    }

    pub fn value_type(self) -> Option<DataType> {
        use DataType::*;
        let (unit, scale) = (UNITS.get(usize::from(self.0[1])).copied(), self.0[1].cast_signed());
        Some(match self.0 {
            [0, 0] => Float64,
            [1, 0] => Int64,
            [2, _] if scale.unsigned_abs() <= 38 => Decimal128(38, scale),
            [3, _] if scale.unsigned_abs() <= 76 => Decimal256(76, scale),
            [4, 0] => Date32,
            [5, 0] => Date64,
            [6, 0 | 1] => Time32(unit?),
            [6, _] => Time64(unit?),
            [7, _] => Timestamp(unit?, None),
            [8, _] => Timestamp(unit?, Some("+00:00".into())),
            [9, _] => Duration(unit?),
            _ => return None,
        })
    }
}

/// `None` for a sketch of no values.
pub(in crate::functions::quantile) fn write<S: Scale>(
    tag: Tag,
    mut contents: Contents<S>,
) -> Option<Vec<u8>> {
    match &mut contents {
        Contents::Raw([]) => return None,
        Contents::Raw(keys) => keys.sort_unstable(),
        Contents::Counted(_) => {}
    }
    let mut bytes = [MAGIC.as_slice(), &[VERSION], &tag.0].concat();
    contents.write(&mut bytes);
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    Some(bytes)
}

/// The type of the values and the body, or what `bytes` are instead.
pub(super) fn read(bytes: &[u8]) -> Result<(DataType, &[u8]), String> {
    let Some([version, kind, detail, rest @ ..]) = bytes.strip_prefix(MAGIC) else {
        return Err(format!("{} bytes of something else", bytes.len()));
    };
    if *version != VERSION {
        return Err(format!("format version {version}, where this release reads {VERSION}"));
    }
    let is_whole = |(_, checksum): &(&[u8], &[u8; 8])| {
        xxh3_64(&bytes[..bytes.len() - checksum.len()]).to_le_bytes() == **checksum
    };
    let body = rest.split_last_chunk().filter(is_whole).map(|(body, _)| body);
    Tag([*kind, *detail]).value_type().zip(body).ok_or_else(|| "a damaged one".to_owned())
}
