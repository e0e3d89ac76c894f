//! The Parquet and Arrow crates panic at some damaged footers and pages. That is the file's fault.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use datafusion::common::{DataFusionError, Result};
use futures::{FutureExt, StreamExt};

use crate::decode::damaged;
use crate::scanner::Batches;

fn as_error(panic: Box<dyn Any + Send>) -> DataFusionError {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    damaged(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it cannot be decoded")).into()
}

/// The outcome of `reading` a file, with a panic as an error.
pub async fn without_panic<T>(reading: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(reading).catch_unwind().await.map_err(as_error)?
}

pub(crate) fn call<T>(read: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(read)).map_err(as_error)
}

pub(crate) fn stream(batches: Batches) -> Batches {
    AssertUnwindSafe(batches).catch_unwind().map(|batch| batch.map_err(as_error)?).boxed()
}
