//! What `pred!` and `proj!` give.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Not;
use std::sync::Arc;

use datafusion::prelude::Expr;

use crate::lower::{self, Col};
use crate::shape::Row;

/// A test of a `T`, both as a closure and as an expression for the engine. [`pred!`](crate::pred)
/// makes one. It borrows what the closure captures, unless that is a `move` closure.
pub struct Pred<'a, T> {
    closure: Arc<dyn Fn(&T) -> bool + Send + Sync + 'a>,
    tree: Col<bool>,
}

impl<'a, T: Row> Pred<'a, T> {
    #[doc(hidden)]
    pub fn new(closure: impl Fn(&T) -> bool + Send + Sync + 'a, tree: Col<bool>) -> Self {
        Self { closure: Arc::new(closure), tree }
    }

    /// Calls the closure.
    pub fn eval(&self, row: &T) -> bool {
        (self.closure)(row)
    }

    /// A filter for any `DataFrame` that has the columns of `T`. It is TRUE exactly where the
    /// closure is true, and may be NULL elsewhere, so negate the closure and not the expression.
    ///
    /// With `pushdown_filters` on, DataFusion 55 can drop a filter for a file whose schema differs
    /// from its table's. [`TypedFrame::filter`](crate::TypedFrame::filter) guards against that.
    pub fn expr(&self) -> Expr {
        self.tree.clone().into_filter()
    }

    /// Both tests, for a filter that is put together at run time. `!` gives the opposite test.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let (first, second) = (self.closure, other.closure);
        Self::new(move |row| first(row) && second(row), lower::and(self.tree, || other.tree))
    }

    /// Either test.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        !(!self).and(!other)
    }
}

impl<T: Row> Not for Pred<'_, T> {
    type Output = Self;

    fn not(self) -> Self {
        let closure = self.closure;
        Self::new(move |row| !closure(row), lower::not(self.tree))
    }
}

impl<T> Clone for Pred<'_, T> {
    fn clone(&self) -> Self {
        Self { closure: Arc::clone(&self.closure), tree: self.tree.clone() }
    }
}

impl<T: Row> fmt::Debug for Pred<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pred({})", self.expr())
    }
}

/// A `U` computed from a `T` by the engine. [`proj!`](crate::proj) makes one.
pub struct Proj<T, U> {
    pub(crate) columns: Vec<Expr>,
    types: PhantomData<fn(&T) -> U>,
}

impl<T: Row, U: Row> Proj<T, U> {
    #[doc(hidden)]
    pub fn new(tree: Col<U>) -> Self {
        Self { columns: tree.into_columns(), types: PhantomData }
    }

    /// One expression per column of `U`, as for the key of a [`Dedup`](datafusion_fu::Dedup).
    pub fn exprs(&self) -> Vec<Expr> {
        self.columns.clone()
    }
}

impl<T, U> Clone for Proj<T, U> {
    fn clone(&self) -> Self {
        Self { columns: self.columns.clone(), types: PhantomData }
    }
}

impl<T, U> fmt::Debug for Proj<T, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Proj").field(&self.columns).finish()
    }
}
