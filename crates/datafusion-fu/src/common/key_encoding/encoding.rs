//! The bytes that stand for a key in a stored hash. This is a stored format: `docs/formats.md`
//! defines it, and no release may change it.
//!
//! Each value is a tag and a body whose length follows from what came before, so no two keys share
//! their bytes.

use std::fmt::Display;

use datafusion::arrow::datatypes::i256;

pub(crate) const NULL: u8 = b'n';

/// The tags of values that are a number of nanoseconds.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Nanos {
    Instant = b't' as isize,
    TimeOfDay = b'c' as isize,
    Duration = b'e' as isize,
}

/// The tags of values that start with a count of bytes or items.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Counted {
    Decimal = b'd' as isize,
    Text = b's' as isize,
    Binary = b'x' as isize,
    List = b'[' as isize,
    Tuple = b'(' as isize,
    Map = b'{' as isize,
}

pub(crate) const WHOLE_LENGTH: usize = 9;

/// A whole number, in the first [`WHOLE_LENGTH`] bytes.
///
/// They are made as one integer, which the compiler keeps in registers all through the hash.
#[inline(always)]
pub(crate) fn whole_bytes(is_negative: bool, magnitude: u64) -> [u8; 16] {
    let tag = if is_negative { b'-' } else { b'+' };
    (u128::from(magnitude) << 8 | u128::from(tag)).to_le_bytes()
}

pub(crate) fn whole(is_negative: bool, magnitude: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(&whole_bytes(is_negative, magnitude)[..WHOLE_LENGTH]);
}

pub(crate) fn boolean(value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(&[b'b', value.into()]);
}

pub(crate) fn float(value: f64, out: &mut Vec<u8>) {
    if value.fract() != 0.0 {
        let bits = if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() };
        out.push(b'f');
        out.extend_from_slice(&bits.to_le_bytes());
    } else if value.abs() < 2_f64.powi(64) {
        whole(value < 0.0, value.abs() as u64, out);
    } else {
        // With a precision, Rust prints the exact digits instead of the shortest.
        bytes(Counted::Decimal, format!("{value:.0}").as_bytes(), out);
    }
}

/// The number `unscaled / 10^scale`.
pub(crate) fn decimal(unscaled: i256, scale: i8, out: &mut Vec<u8>) {
    let is_negative = unscaled.is_negative();
    let magnitude = unscaled.to_i128().and_then(|n| u64::try_from(n.unsigned_abs()).ok());
    let unit = u32::try_from(scale).ok().and_then(|scale| 10_u64.checked_pow(scale));
    if let (Some(magnitude), Some(unit)) = (magnitude, unit)
        && magnitude.is_multiple_of(unit)
    {
        return whole(is_negative, magnitude / unit, out);
    }

    let text = plain_text(unscaled, scale);
    match text.parse() {
        Ok(magnitude) => whole(is_negative, magnitude, out),
        Err(_) if is_negative => bytes(Counted::Decimal, format!("-{text}").as_bytes(), out),
        Err(_) => bytes(Counted::Decimal, text.as_bytes(), out),
    }
}

/// The magnitude of a decimal, with no exponent and no trailing zeros after the point.
fn plain_text(unscaled: impl Display, scale: i8) -> String {
    let signed = unscaled.to_string();
    let digits = signed.trim_start_matches('-');
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        return format!("{digits}{}", "0".repeat(places));
    }
    let mut text = format!("{digits:0>width$}", width = places + 1);
    text.insert(text.len() - places, '.');
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text
}

pub(crate) fn nanos(kind: Nanos, nanoseconds: i128, out: &mut Vec<u8>) {
    out.push(kind as u8);
    out.extend_from_slice(&nanoseconds.to_le_bytes());
}

pub(crate) fn interval(months: i32, days: i32, nanoseconds: i64, out: &mut Vec<u8>) {
    out.push(b'v');
    out.extend_from_slice(&months.to_le_bytes());
    out.extend_from_slice(&days.to_le_bytes());
    out.extend_from_slice(&nanoseconds.to_le_bytes());
}

#[inline]
pub(crate) fn header(kind: Counted, count: usize, out: &mut Vec<u8>) {
    out.push(kind as u8);
    out.extend_from_slice(&(count as u64).to_le_bytes());
}

#[inline]
pub(crate) fn bytes(kind: Counted, bytes: &[u8], out: &mut Vec<u8>) {
    header(kind, bytes.len(), out);
    out.extend_from_slice(bytes);
}
