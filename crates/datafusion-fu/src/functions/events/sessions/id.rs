//! `fu_session_id(start, key, ...)`. This is a stored format, defined in `docs/formats.md`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, ScalarFunctionArgs, ScalarUDF};
use itertools::Itertools;
use uuid::Builder;
use uuid::fmt::Hyphenated;
use xxhash_rust::xxh3::xxh3_128;

use crate::common::key_encoding::encoder;
use crate::udf::Internal;

pub(super) fn udf() -> ScalarUDF {
    Internal::udf("fu_session_id", None, |_| Ok(Field::new("", DataType::Utf8, true)), run)
}

pub(super) fn of(start: Expr, keys: Vec<Expr>) -> Expr {
    udf().call([start].into_iter().chain(keys).collect())
}

fn run(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let rows = call.number_rows;
    let columns: Vec<_> = call.args.iter().map(|arg| arg.to_array(rows)).try_collect()?;
    let encoders: Vec<_> = columns[1..].iter().chain(&columns[..1]).map(encoder).try_collect()?;
    let no_start = columns[0].logical_nulls();

    let mut ids = StringBuilder::with_capacity(rows, rows * Hyphenated::LENGTH);
    let (mut bytes, mut text) = (Vec::new(), [0; Hyphenated::LENGTH]);
    for row in 0..rows {
        if no_start.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            ids.append_null();
            continue;
        }
        bytes.clear();
        encoders.iter().for_each(|encode| encode(row, &mut bytes));
        let id = Builder::from_custom_bytes(xxh3_128(&bytes).to_be_bytes()).into_uuid();
        ids.append_value(id.hyphenated().encode_lower(&mut text));
    }
    Ok(Arc::new(ids.finish()))
}
