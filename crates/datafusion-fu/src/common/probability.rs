//! Turns a probability into a rank, with no rounding error.

/// A fraction from 0 to 1.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Probability {
    numerator: u64,
    denominator: u128,
}

impl Probability {
    pub const HALF: Self = Self { numerator: 1, denominator: 2 };

    /// The shortest decimal that reads back as `p`, if it is from 0 to 1.
    pub fn new(p: f64) -> Option<Self> {
        if !(0.0..=1.0).contains(&p) {
            return None;
        }
        let text = format!("{:e}", p.abs());
        let (digits, exponent) = text.split_once('e')?;
        let digits = digits.replace('.', "");
        let places = digits.len() as i32 - 1 - exponent.parse::<i32>().ok()?;
        // 17 digits times any count stay under 10^38, so further places cannot change a rank.
        let denominator = 10_u128.pow(places.clamp(0, 38) as u32);
        Some(Self { numerator: digits.parse().ok()?, denominator })
    }

    pub fn ratio(numerator: u64, denominator: u64) -> Self {
        Self { numerator, denominator: denominator.into() }
    }

    pub fn as_double(self) -> f64 {
        self.numerator as f64 / self.denominator as f64
    }

    /// `max(1, ceil(count * p))`.
    #[inline]
    pub fn rank(self, count: u64) -> u64 {
        self.share_of(count).max(1)
    }

    /// `min(count, floor(count * p) + 1)`.
    pub fn rank_above(self, count: u64) -> u64 {
        count.min((u128::from(count) * u128::from(self.numerator) / self.denominator) as u64 + 1)
    }

    /// `ceil(count * p)`.
    #[inline]
    pub fn share_of(self, count: u64) -> u64 {
        match (count.checked_mul(self.numerator), u64::try_from(self.denominator)) {
            // Much cheaper than the wide division, which shows when groups are tiny.
            (Some(product), Ok(denominator)) => product.div_ceil(denominator),
            _ => (u128::from(count) * u128::from(self.numerator)).div_ceil(self.denominator) as u64,
        }
    }
}
