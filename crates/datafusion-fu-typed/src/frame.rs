//! A `DataFrame` whose rows are known to be a Rust type.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{DataFrame, Expr, SessionContext};
use datafusion_fu::{DataFrameExt, Dedup};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::parquet;
use crate::{Pred, Proj, Row, bind, decode, lower, rust_filter};

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::DataFrame {}
    impl Sealed for super::SessionContext {}
}

/// Adds [`read_typed`](Self::read_typed) to `SessionContext`.
pub trait ReadTyped: sealed::Sealed {
    /// Reads the Parquet file, folder or glob at `url` as rows of `T`. Only the footers are read
    /// here; if they do not fit `T`, the error lists every mismatch.
    fn read_typed<T: Row>(
        &self,
        url: impl AsRef<str>,
    ) -> impl Future<Output = Result<TypedFrame<T>>> + Send;
}

impl ReadTyped for SessionContext {
    fn read_typed<T: Row>(
        &self,
        url: impl AsRef<str>,
    ) -> impl Future<Output = Result<TypedFrame<T>>> + Send {
        let url = url.as_ref().to_owned();
        async move {
            let (table, hides_nulls) = parquet::open(self.state(), &url, T::SHAPE).await?;
            Ok(TypedFrame { hides_nulls, ..self.read_table(Arc::new(table))?.typed()? })
        }
    }
}

/// Adds [`typed`](Self::typed) to `DataFrame`.
pub trait IntoTyped: sealed::Sealed {
    /// Binds the columns to a struct by name, or to a tuple or a single value by position. If they
    /// do not fit, the error lists every mismatch.
    fn typed<T: Row>(self) -> Result<TypedFrame<T>>;
}

impl IntoTyped for DataFrame {
    fn typed<T: Row>(self) -> Result<TypedFrame<T>> {
        let columns = bind::columns(self.schema(), T::SHAPE)?;
        Ok(TypedFrame { frame: self.select(columns)?, hides_nulls: true, row: PhantomData })
    }
}

/// A query whose rows are values of `T`. Nothing runs until it is collected, streamed or counted.
pub struct TypedFrame<T> {
    /// Has exactly the columns of `T`, in order.
    frame: DataFrame,
    /// Whether a field of a NULL struct may look like a value. Testing that reads the whole struct.
    hides_nulls: bool,
    row: PhantomData<fn() -> T>,
}

impl<T: Row> TypedFrame<T> {
    /// Keeps the rows that the closure accepts. The engine does the test, and skips what it can.
    pub fn filter(self, pred: Pred<'_, T>) -> Result<Self> {
        let mut filter = pred.expr();
        if self.frame.task_ctx().session_config().options().execution.parquet.pushdown_filters {
            filter = filter.clone().and(kept_above_the_scan(filter));
        }
        Ok(Self { frame: self.frame.filter(filter)?, ..self })
    }

    /// Keeps the rows that any closure accepts, at the price of decoding every row and field.
    pub fn filter_rust(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Result<Self> {
        Ok(Self { frame: rust_filter::filter(self.frame, keep)?, ..self })
    }

    /// Computes a `U` from each row. Fields that it does not use are not read.
    pub fn select<U: Row>(self, proj: Proj<T, U>) -> Result<TypedFrame<U>> {
        let schema = self.frame.schema();
        let column = |(expr, (name, _)): (Expr, (&str, _))| {
            let expr = lower::widen_branches(expr, schema)?;
            let expr = if self.hides_nulls { lower::null_under_null(expr, schema)? } else { expr };
            Ok(expr.alias(name))
        };
        let columns = proj.columns.into_iter().zip(U::SHAPE.columns()).map(column);
        let columns = columns.collect::<Result<Vec<_>>>()?;
        self.frame.select(columns)?.typed()
    }

    /// Keeps the latest or earliest rows of each key. [`Proj::exprs`] gives checked keys.
    pub fn dedup(self, dedup: Dedup) -> Result<Self> {
        self.transform(|frame| frame.dedup(dedup))
    }

    /// Applies any `DataFrame` methods, such as `sort`, `limit` or the pack's `sessionize`, and
    /// binds the result to `U`.
    pub fn transform<U: Row>(
        self,
        steps: impl FnOnce(DataFrame) -> Result<DataFrame>,
    ) -> Result<TypedFrame<U>> {
        steps(self.frame)?.typed()
    }

    /// The query without its type, as for `explain`, or for `into_view` to use it in SQL.
    pub fn into_frame(self) -> DataFrame {
        self.frame
    }

    /// Counts the rows, without decoding them.
    pub async fn count(self) -> Result<usize> {
        self.frame.count().await
    }

    /// Runs the query, and gives all its rows.
    pub async fn collect(self) -> Result<Vec<T>> {
        decode::map_batches(self.frame, |batch| decode::rows(&batch)).await?.try_concat().await
    }

    /// Starts the query. It holds a batch of rows per thread, and stops if the stream is dropped.
    pub async fn stream(self) -> Result<BoxStream<'static, Result<T>>> {
        let batches = decode::map_batches(self.frame, |batch| decode::rows::<T>(&batch)).await?;
        Ok(batches.map_ok(|rows| futures::stream::iter(rows).map(Ok)).try_flatten().boxed())
    }
}

/// Parquet's decoder can accept a filter and then drop it for a file with another schema
/// (apache/datafusion#25268). A volatile copy is never pushed down.
fn kept_above_the_scan(filter: Expr) -> Expr {
    let same = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
    create_udf("fu_recheck", vec![DataType::Boolean], DataType::Boolean, Volatility::Volatile, same)
        .call(vec![filter])
}

impl<T> Clone for TypedFrame<T> {
    fn clone(&self) -> Self {
        Self { frame: self.frame.clone(), ..*self }
    }
}

impl<T: Row> fmt::Debug for TypedFrame<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TypedFrame<{}>({})", T::SHAPE, self.frame.logical_plan())
    }
}
