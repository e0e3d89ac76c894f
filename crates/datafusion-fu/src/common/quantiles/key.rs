//! Values as ordered integers, and the buckets that those fall into.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitXor, Mul, Shl, Shr, Sub};

use datafusion::arrow::datatypes::{ArrowNativeType, i256};

/// A signed integer that stands for a value, or numbers a bucket.
pub(crate) trait Key:
    ArrowNativeType
    + Ord
    + From<i64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
    + Shl<u8, Output = Self>
    + Shr<u8, Output = Self>
{
    const MIN: Self;
    const MAX: Self;
    const TOP_BIT: u8 = (size_of::<Self>() * 8 - 1) as u8;

    /// The place of the highest set bit of a key that is not negative, or 0.
    fn highest_bit(self) -> u8;
    fn low_bits(self) -> u64;
    /// `self - origin`, if it fits.
    fn distance_from(self, origin: Self) -> Option<i64>;
    /// Appends `keys` to `bytes`, little-endian.
    fn write(keys: &[Self], bytes: &mut Vec<u8>);
    /// Appends to `keys` what [`Key::write`] wrote.
    fn read(bytes: &[u8], keys: &mut Vec<Self>);
}

macro_rules! impl_key {
    ($type:ty, $to_i128:expr, $low_bits:expr) => {
        impl Key for $type {
            const MIN: Self = <$type>::MIN;
            const MAX: Self = <$type>::MAX;

            #[inline]
            fn highest_bit(self) -> u8 {
                Self::TOP_BIT - (self | Self::from(1_i64)).leading_zeros() as u8
            }

            #[inline]
            fn low_bits(self) -> u64 {
                $low_bits(self) as u64
            }

            #[inline]
            fn distance_from(self, origin: Self) -> Option<i64> {
                $to_i128(self.checked_sub(origin)?)?.try_into().ok()
            }

            fn write(keys: &[Self], bytes: &mut Vec<u8>) {
                bytes.extend(keys.iter().flat_map(|key| key.to_le_bytes()));
            }

            fn read(bytes: &[u8], keys: &mut Vec<Self>) {
                keys.extend(bytes.as_chunks().0.iter().map(|key| Self::from_le_bytes(*key)));
            }
        }
    };
}
impl_key!(i64, |key| Some(i128::from(key)), i128::from);
impl_key!(i128, Some, std::convert::identity);
impl_key!(i256, i256::to_i128, i256::as_i128);

/// A log-linear way to cut keys into buckets. Each bit dropped joins whole buckets, and with none
/// dropped every key has its own.
pub(crate) trait Scale: Debug + Send + Sync + 'static {
    type Key: Key;
    /// Enough dropped bits to bring any keys within the limit on buckets.
    const MAX_DROPPED: u8;
    /// Keys that are counted outside the buckets: the first lies below them all, the rest above.
    const APART: &[Self::Key];

    /// Whether some value has this key.
    fn is_key(_: Self::Key) -> bool {
        true
    }

    fn bucket(key: Self::Key, dropped: u8) -> Self::Key;
    /// The least and the greatest key of `bucket`.
    fn range(bucket: Self::Key, dropped: u8) -> (Self::Key, Self::Key);
}

/// Floats, whose bits are log-linear as they stand.
#[derive(Debug)]
pub(crate) struct Floats;

impl Floats {
    const INFINITY: i64 = f64::INFINITY.to_bits() as i64;
    const NAN: i64 = 0x7ff8 << 48;

    /// The magnitude's bits with the value's sign, which gives both zeros one key.
    #[inline]
    pub fn key(value: f64) -> i64 {
        let bits = value.to_bits() as i64;
        let sign = bits >> 63;
        if value.is_nan() { Self::NAN } else { ((bits & i64::MAX) ^ sign) - sign }
    }

    pub fn value(key: i64) -> f64 {
        f64::from_bits(key.unsigned_abs() | (key & i64::MIN) as u64)
    }
}

impl Scale for Floats {
    type Key = i64;
    const MAX_DROPPED: u8 = 54;
    const APART: &[i64] = &[-Self::INFINITY, Self::INFINITY, Self::NAN];

    fn is_key(key: i64) -> bool {
        (-Self::INFINITY..=Self::INFINITY).contains(&key) || key == Self::NAN
    }

    // Zero is common and should come back as zero, so it has a bucket to itself.
    #[inline]
    fn bucket(key: i64, dropped: u8) -> i64 {
        (key >> dropped) + i64::from(key > 0)
    }

    #[inline]
    fn range(bucket: i64, dropped: u8) -> (i64, i64) {
        let first = (bucket - i64::from(bucket > 0)) << dropped;
        let last = first | ((1 << dropped) - 1);
        match bucket {
            0 => (0, 0),
            1 => (1, last),
            _ => (first, last),
        }
    }
}

/// Integers, cut as if they were floats: a bucket is an exponent and the leading bits.
///
/// A negative key mirrors its complement, which spares the least key an overflow.
#[derive(Debug)]
pub(crate) struct Integers<K>(PhantomData<K>);

impl<K: Key> Scale for Integers<K> {
    type Key = K;
    const MAX_DROPPED: u8 = K::TOP_BIT - 1;
    const APART: &[K] = &[];

    #[inline]
    fn bucket(key: K, dropped: u8) -> K {
        let kept = Self::MAX_DROPPED - dropped;
        let sign = key >> K::TOP_BIT;
        let magnitude = key ^ sign;
        let exponent = magnitude.highest_bit().saturating_sub(kept);
        ((K::from(exponent.into()) << kept) + (magnitude >> exponent)) ^ sign
    }

    #[inline]
    fn range(bucket: K, dropped: u8) -> (K, K) {
        let kept = Self::MAX_DROPPED - dropped;
        let sign = bucket >> K::TOP_BIT;
        let magnitude = bucket ^ sign;
        let exponent = ((magnitude >> kept).low_bits() as u8).saturating_sub(1);
        let near = (magnitude - (K::from(exponent.into()) << kept)) << exponent;
        let far = near + ((K::from(1) << exponent) - K::from(1));
        if sign == K::from(0) { (near, far) } else { (far ^ sign, near ^ sign) }
    }
}
