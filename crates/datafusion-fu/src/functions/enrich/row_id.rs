//! `fu_row_id()`: a number that ties the combinations of one input row together.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, ScalarFunctionArgs, ScalarUDF};

use crate::udf::Internal;

pub(super) fn udf() -> ScalarUDF {
    Internal::udf("fu_row_id", Some(0), |_| Ok(Field::new("", DataType::UInt64, true)), run)
}

pub(super) fn call() -> Expr {
    udf().call(vec![])
}

fn run(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    // A random start keeps the processes of a cluster apart.
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
    let count = call.number_rows as u64;
    let first = NEXT.fetch_add(count, Ordering::Relaxed);
    let ids = UInt64Array::from_iter_values((0..count).map(|row| first.wrapping_add(row)));
    Ok(Arc::new(ids))
}
