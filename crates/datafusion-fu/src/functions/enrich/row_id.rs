//! `fu_row_id()`: a number that ties the combinations of one input row together.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::UInt64Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub(super) fn udf() -> Arc<ScalarUDF> {
    Arc::new(RowId(Signature::nullary(Volatility::Volatile)).into())
}

pub(super) fn call() -> Expr {
    udf().call(vec![])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct RowId(Signature);

impl ScalarUDFImpl for RowId {
    fn name(&self) -> &str {
        "fu_row_id"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // A random start keeps the processes of a cluster apart.
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
        let count = call.number_rows as u64;
        let first = NEXT.fetch_add(count, Ordering::Relaxed);
        let ids = UInt64Array::from_iter_values((0..count).map(|row| first.wrapping_add(row)));
        Ok(ColumnarValue::Array(Arc::new(ids)))
    }
}
