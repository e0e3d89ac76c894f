//! `hash_hex`, which spells digests as DataFu's `Hasher` does.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use sha2::Digest;
use siphasher::sip::SipHasher24;

use crate::common::kernels::unpacked;
use crate::udf::{Call, Constant, Doc, FunctionSpec, Row, Scalar};

pub(super) static HASH_HEX: Scalar = Scalar::new(
    FunctionSpec {
        name: "hash_hex",
        usage: "hash_hex(name, 'murmur3-32', '0000002a')",
        parameters: &[Row("s"), Constant("algorithm"), Constant("seed")],
        counts: 1..=3,
        doc: Some(Doc {
            syntax: "hash_hex(s [, algorithm [, seed]])",
            description: "Gives the digest of text (as UTF-8) or bytes in lowercase hex. \
                `algorithm` is `'murmur3-32'` (the default), `'murmur3-128'`, `'sip24'`, `'crc32'`, \
                `'adler32'`, `'md5'`, `'sha1'`, `'sha256'`, `'sha384'` or `'sha512'`. The first five \
                are written little-endian, as DataFu writes them. `seed` is 8 hex digits for murmur \
                and 32 for sip24. Needs the `hashes` feature.",
            example: "SELECT hash_hex('abc', 'sha1') AS digest",
            result: "digest\na9993e364706816aba3e25717850c26c9cd0d89d",
        }),
    },
    |call| {
        call.expect(0, "text or bytes", |t| t.is_string() || t.is_binary())?;
        Ok(DataType::Utf8View)
    },
    run,
);

#[derive(Clone, Copy)]
enum Algorithm {
    Murmur32,
    Murmur128,
    Sip24,
    Unseeded(fn(&BinaryViewArray) -> ArrayRef),
}

const ALGORITHMS: [(&str, Algorithm); 10] = [
    ("murmur3-32", Algorithm::Murmur32),
    ("murmur3-128", Algorithm::Murmur128),
    ("sip24", Algorithm::Sip24),
    ("crc32", Algorithm::Unseeded(|all| hex(all, |s| crc32fast::hash(s).to_le_bytes()))),
    ("adler32", Algorithm::Unseeded(|all| hex(all, |s| adler2::adler32_slice(s).to_le_bytes()))),
    ("md5", Algorithm::Unseeded(digests::<md5::Md5>)),
    ("sha1", Algorithm::Unseeded(digests::<sha1::Sha1>)),
    ("sha256", Algorithm::Unseeded(digests::<sha2::Sha256>)),
    ("sha384", Algorithm::Unseeded(digests::<sha2::Sha384>)),
    ("sha512", Algorithm::Unseeded(digests::<sha2::Sha512>)),
];

const DEFAULT_SIP_KEYS: u128 = 0x0706_0504_0302_0100_0f0e_0d0c_0b0a_0908;

fn run(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let values = match unpacked(&arguments[0])? {
        text if text.data_type().is_string() => cast(&text, &DataType::Utf8View)?,
        bytes => bytes,
    };
    let values = cast(&values, &DataType::BinaryView)?;
    let values = values.as_binary_view();
    Ok(match call.choice(1, &ALGORITHMS)? {
        Algorithm::Murmur32 => {
            let seed = seed(call)?.map_or(0, u32::from_be_bytes);
            hex(values, |s| murmur3::murmur3_32_of_slice(s, seed).to_le_bytes())
        }
        Algorithm::Murmur128 => {
            let seed = i64::from(seed(call)?.map_or(0, i32::from_be_bytes)).cast_unsigned();
            hex(values, |s| fastmurmur3::murmur3_x64_128(s, seed).to_le_bytes())
        }
        Algorithm::Sip24 => {
            let keys = seed(call)?.map_or(DEFAULT_SIP_KEYS, u128::from_be_bytes);
            let hasher = SipHasher24::new_with_keys((keys >> 64) as u64, keys as u64);
            hex(values, |s| hasher.hash(s).to_le_bytes())
        }
        Algorithm::Unseeded(digests) => {
            call.constant(2, "be left out for this algorithm", |_| None::<()>)?;
            digests(values)
        }
    })
}

fn seed<const BYTES: usize>(call: &Call) -> Result<Option<[u8; BYTES]>> {
    let rule = format!("be text of {} hex digits", 2 * BYTES);
    call.constant(2, &rule, |seed| hex::decode(seed.try_as_str()??).ok()?.try_into().ok())
}

fn digests<D: Digest>(values: &BinaryViewArray) -> ArrayRef {
    hex(values, |bytes| D::digest(bytes))
}

fn hex<T: AsRef<[u8]>>(values: &BinaryViewArray, digest: impl Fn(&[u8]) -> T) -> ArrayRef {
    let mut digests = StringViewBuilder::with_capacity(values.len());
    digests.extend(values.iter().map(|value| Some(hex::encode(digest(value?)))));
    Arc::new(digests.finish())
}
