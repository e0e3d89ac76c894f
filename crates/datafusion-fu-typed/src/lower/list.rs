//! The methods of `Vec`.

use datafusion::common::Column;
use datafusion::functions_nested::expr_fn::{array_has, array_length};
use datafusion::logical_expr::{BinaryExpr, Operator};
use datafusion::prelude::{Expr, lit};

use super::any_item::{Answer, any_item};
use super::compare::Comparable;
use super::logic::Test;
use super::{Col, Term, compare, not};
use crate::shape::Row;

impl<T: Row> Col<Vec<T>> {
    pub fn len(self) -> Col<usize> {
        self.term.spread(&|list| Term::Sql(array_length(list))).into()
    }

    pub fn is_empty(self) -> Col<bool> {
        Test::of(self.len().sql().eq(lit(0u64))).into()
    }

    pub fn contains(self, value: Col<T>) -> Col<bool>
    where
        T: Comparable,
    {
        self.any(0, |item| compare(item, Operator::Eq, value))
    }

    /// `depth` differs from that of any `any` or `all` around this one, and is not 0 there.
    pub fn any(self, depth: usize, test: impl FnOnce(Col<T>) -> Col<bool>) -> Col<bool> {
        let (item, test) = Self::item_test(depth, test);
        let search = |list| match &test {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                if left.try_as_col() == Some(&item) && right.as_literal().is_some() =>
            {
                array_has(list, Expr::clone(right))
            }
            _ => any_item(list, &item, test.clone(), Answer::Whether),
        };
        self.term.spread(&|list| Term::Sql(search(list))).test().into()
    }

    /// Counts from 1, and is NULL if the list lacks the value.
    pub(super) fn position_of(self, value: Col<T>) -> Expr
    where
        T: Comparable,
    {
        let (item, test) = Self::item_test(0, |item| compare(item, Operator::Eq, value));
        any_item(self.sql(), &item, test, Answer::Position)
    }

    /// The column that stands for an item, and the test on it.
    fn item_test(depth: usize, test: impl FnOnce(Col<T>) -> Col<bool>) -> (Column, Expr) {
        let item = Column::new_unqualified(format!("fu_item_{depth}"));
        let test = test(Term::read(Expr::Column(item.clone()), T::SHAPE).into());
        (item, test.into_filter())
    }

    pub fn all(self, depth: usize, test: impl FnOnce(Col<T>) -> Col<bool>) -> Col<bool> {
        not(self.any(depth, |item| not(test(item))))
    }
}
