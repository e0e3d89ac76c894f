//! The methods of `Vec`.

use datafusion::common::Column;
use datafusion::functions_nested::expr_fn::{array_has, array_length};
use datafusion::logical_expr::{BinaryExpr, Operator};
use datafusion::prelude::{Expr, lit};

use super::any_item::any_item;
use super::compare::Comparable;
use super::logic::Test;
use super::refusal::refusal;
use super::{Col, Term, compare, not};
use crate::shape::Row;

impl<T: Row> Col<Vec<T>> {
    pub fn len(self) -> Col<usize> {
        array_length(self.sql()).into()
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
        let column = Column::new_unqualified(format!("fu_item_{depth}"));
        let item = Expr::Column(column.clone());
        let found = match test(Term::read(item.clone(), T::SHAPE).into()).into_filter() {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                if *left == item && right.as_literal().is_some() =>
            {
                array_has(self.sql(), *right)
            }
            test => any_item(self.sql(), &column, test).unwrap_or_else(|e| refusal(e.to_string())),
        };
        Test::of(found).into()
    }

    pub fn all(self, depth: usize, test: impl FnOnce(Col<T>) -> Col<bool>) -> Col<bool> {
        not(self.any(depth, |item| not(test(item))))
    }
}
