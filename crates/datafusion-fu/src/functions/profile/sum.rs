//! A sum with no rounding and no overflow, and so the same in any order.

use datafusion::arrow::array::LargeBinaryBuilder;

use super::summary::Parts;
use crate::common::quantiles::key::Key;

/// Enough for 2^64 of the greatest floats, in units of the least.
const DIGITS: usize = 68;
/// The least float is 2 to this power.
pub(super) const FLOAT_UNIT: i32 = -1074;

/// Digits in base 2^32, the lowest first. They are wide so that carries can wait for a batch's end.
#[derive(Debug, Clone)]
pub(super) struct Sum([i128; DIGITS]);

impl Sum {
    pub const ZERO: Self = Self([0; DIGITS]);

    pub fn add_integers<K: Key>(&mut self, keys: &[K]) {
        let words = size_of::<K>() / 8;
        for word in 0..words {
            let bits = keys.iter().map(|key| (*key >> (64 * word as u8)).low_bits());
            self.0[2 * word] += match word + 1 == words {
                true => bits.map(|bits| i128::from(bits.cast_signed())).sum::<i128>(),
                false => bits.map(i128::from).sum(),
            };
        }
        self.carry();
    }

    /// Takes the keys of floats, and counts in [`FLOAT_UNIT`]. The sum means nothing unless all are finite.
    pub fn add_floats(&mut self, keys: impl Iterator<Item = i64>) {
        for key in keys {
            let magnitude = key.unsigned_abs();
            let place = (magnitude >> 52).saturating_sub(1);
            // What stays of the exponent is the leading bit, which subnormal floats lack.
            let significand = (magnitude - (place << 52)).cast_signed() * key.signum();
            self.0[place as usize / 32 % 64] += i128::from(significand) << (place % 32);
        }
        self.carry();
    }

    /// Leaves the sign in the last digit.
    fn carry(&mut self) {
        for index in 0..DIGITS - 1 {
            self.0[index + 1] += self.0[index] >> 32;
            self.0[index] &= 0xffff_ffff;
        }
    }

    /// The sum times `2^unit`, divided by `count`.
    pub fn mean(&self, count: u64, unit: i32) -> f64 {
        if self.0[DIGITS - 1] < 0 {
            let mut negated = Self(self.0.map(|digit| -digit));
            negated.carry();
            return -negated.mean(count, unit);
        }
        let Some(top) = self.0.iter().rposition(|digit| *digit != 0) else { return 0.0 };
        let (low, high) = self.0[..=top].split_at(top.saturating_sub(3));
        let leading = high.iter().rfold(0, |bits, digit| bits << 32 | digit.cast_unsigned());
        let (shift, count) = (leading.leading_zeros(), u128::from(count));
        // Whatever was cut off must still break a tie in rounding.
        let is_cut = !(leading << shift).is_multiple_of(count) || low.iter().any(|d| *d != 0);
        let quotient = ((leading << shift) / count) | u128::from(is_cut);
        libm::scalbn(quotient as f64, unit + 32 * low.len() as i32 - shift as i32)
    }

    pub fn write(&self, parts: &mut LargeBinaryBuilder) {
        let mut bytes = Vec::new();
        Key::write(&self.0, &mut bytes);
        parts.append_value(bytes);
    }

    pub fn merge(&mut self, parts: Parts) -> Option<()> {
        let mut digits = Vec::new();
        i128::read(parts.next()?, &mut digits);
        self.0.iter_mut().zip(digits).for_each(|(digit, other)| *digit += other);
        self.carry();
        Some(())
    }
}
