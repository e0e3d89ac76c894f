//! Decides which keys a sample keeps.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Int64Type, UInt64Type};
use datafusion::common::Result;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::common::kernels::pack_bits;
use crate::common::key_encoding::encoder;
use crate::common::key_encoding::encoding::{NULL, WHOLE_LENGTH, whole_bytes};

#[derive(Debug, Clone, Copy)]
pub(super) struct Sampler {
    seed: u64,
    /// Hashes below this are kept. `None` stands for 2^64.
    limit: Option<u64>,
}

impl Sampler {
    /// `rate` is from 0 to 1.
    pub fn new(rate: f64, salt: &str) -> Self {
        // Scaling by a power of two is exact, and so is the comparison with its ceiling.
        let limit = (rate * 2_f64.powi(64)).ceil() as u128;
        Self { seed: xxh3_64(salt.as_bytes()), limit: limit.try_into().ok() }
    }

    /// A bit for each key: whether it is in the sample.
    pub fn keeps(self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let Self { seed, limit: Some(limit) } = self else {
            return Ok(BooleanBuffer::new_set(keys.len()));
        };
        let keeps = |bytes: &[u8]| xxh3_64_with_seed(bytes, seed) < limit;
        // The length is a constant here, which leaves two multiplications of the whole hash.
        let keeps_whole = |is_negative, magnitude| {
            xxh3_64_with_seed(&whole_bytes(is_negative, magnitude)[..WHOLE_LENGTH], seed) < limit
        };
        let kept = match keys.data_type() {
            DataType::UInt64 => {
                pack_bits(keys.as_primitive::<UInt64Type>().values(), |n| keeps_whole(false, n))
            }
            integer if integer.is_integer() => {
                let keys = cast(keys, &DataType::Int64)?;
                let keys = keys.as_primitive::<Int64Type>().values();
                pack_bits(keys, |n| keeps_whole(n < 0, n.unsigned_abs()))
            }
            DataType::Dictionary(..) if keys.as_any_dictionary().values().len() < keys.len() => {
                let dictionary = keys.as_any_dictionary();
                let kept = BooleanArray::new(self.keeps(dictionary.values())?, None);
                take(&kept, dictionary.keys(), None)?.as_boolean().values().clone()
            }
            _ => {
                let (encode, mut bytes) = (encoder(keys)?, Vec::new());
                return Ok(BooleanBuffer::collect_bool(keys.len(), |row| {
                    bytes.clear();
                    encode(row, &mut bytes);
                    keeps(&bytes)
                }));
            }
        };
        Ok(match keys.nulls() {
            None => kept,
            Some(nulls) if keeps(&[NULL]) => &kept | &!nulls.inner(),
            Some(nulls) => &kept & nulls.inner(),
        })
    }
}
