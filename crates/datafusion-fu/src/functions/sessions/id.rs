//! `fu_session_id(start, key, ...)`. This is a stored format, defined in `docs/formats.md`.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::StringBuilder;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;
use uuid::Builder;
use uuid::fmt::Hyphenated;
use xxhash_rust::xxh3::xxh3_128;

use crate::common::key_encoding::encoder;

pub(super) fn udf() -> Arc<ScalarUDF> {
    static UDF: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
        Arc::new(SessionId(Signature::variadic_any(Volatility::Immutable)).into())
    });
    Arc::clone(&UDF)
}

pub(super) fn of(start: Expr, keys: Vec<Expr>) -> Expr {
    udf().call([start].into_iter().chain(keys).collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SessionId(Signature);

impl ScalarUDFImpl for SessionId {
    fn name(&self) -> &str {
        "fu_session_id"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let columns: Vec<_> = call.args.iter().map(|arg| arg.to_array(rows)).try_collect()?;
        let encoders: Vec<_> =
            columns[1..].iter().chain(&columns[..1]).map(encoder).try_collect()?;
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
        Ok(ColumnarValue::Array(Arc::new(ids.finish())))
    }
}
