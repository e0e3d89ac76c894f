//! Finds each side's interval in a join's filter.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, IsNullExpr, Literal, lit,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use crate::common::types::decoded;
use crate::common::units::nanos_per_tick;

type Expr = Arc<dyn PhysicalExpr>;

/// A row matches only rows of the other side whose `high` reaches its `low`, and the reverse.
#[derive(Debug)]
pub(crate) struct Interval {
    pub low: End,
    pub high: End,
}

#[derive(Debug)]
pub(crate) struct End {
    pub value: Expr,
    /// Where one of these is true, the end is open: it limits nothing.
    pub open_if: Vec<Expr>,
    /// Whether the end that it is compared with can be open, which even a NULL matches.
    pub meets_open: bool,
}

/// An expression on the columns of one input.
type Sided = (Expr, JoinSide);

/// `lesser <= greater` or `lesser < greater`, unless one of `exceptions` is true.
struct Term {
    lesser: Expr,
    greater: Expr,
    lesser_side: JoinSide,
    exceptions: Vec<Sided>,
}

/// The left side's interval and the right's.
pub(crate) fn find(filter: &JoinFilter) -> Option<[Interval; 2]> {
    let terms = Finder(filter).terms(filter.expression());
    let (upward, downward): (Vec<_>, Vec<_>) =
        terms.iter().partition(|term| term.lesser_side == JoinSide::Left);
    let pairs = upward.into_iter().cartesian_product(downward);
    // Of a box's four terms, two that share a point bound it on both ends.
    let same = |a: &Expr, b: &Expr| collect_columns(a) == collect_columns(b);
    let (up, down) = pairs.min_by_key(|(up, down)| {
        let shares_point = same(&up.lesser, &down.greater) || same(&up.greater, &down.lesser);
        (!shares_point, up.exceptions.len() + down.exceptions.len())
    })?;
    let ([left_low, right_high], [right_low, left_high]) = (up.ends(), down.ends());
    Some([
        Interval { low: left_low, high: left_high },
        Interval { low: right_low, high: right_high },
    ])
}

impl Term {
    /// The lesser end and the greater.
    fn ends(&self) -> [End; 2] {
        [(&self.lesser, self.lesser_side), (&self.greater, self.lesser_side.negate())].map(
            |(value, side)| {
                let own = self.exceptions.iter().filter(|(_, own)| *own == side);
                let open_if = own.map(|(test, _)| Arc::clone(test)).collect_vec();
                let meets_open = open_if.len() < self.exceptions.len();
                End { value: Arc::clone(value), open_if, meets_open }
            },
        )
    }
}

struct Finder<'a>(&'a JoinFilter);

impl Finder<'_> {
    /// Terms that hold wherever `test` is true.
    #[recursive::recursive]
    fn terms(&self, test: &Expr) -> Vec<Term> {
        let Some(binary) = test.downcast_ref::<BinaryExpr>() else { return vec![] };
        let (a, b) = (binary.left(), binary.right());
        let is_false = |expr: &Expr| {
            expr.downcast_ref::<Literal>().is_some_and(|b| *b.value() == ScalarValue::from(false))
        };
        match binary.op() {
            Operator::And => [a, b].into_iter().flat_map(|part| self.terms(part)).collect(),
            Operator::Or => [(a, b), (b, a)]
                .into_iter()
                .flat_map(|(one, other)| unless(self.terms(one), || self.exceptions(other)))
                .collect(),
            Operator::IsDistinctFrom if is_false(b) => unless(self.terms(a), || self.nulls_of(a)),
            _ => ordered(test).map_or(vec![], |(lesser, greater)| self.compared(lesser, greater)),
        }
    }

    fn compared(&self, lesser: &Expr, greater: &Expr) -> Vec<Term> {
        if let Some(term) = self.plain_term(lesser, greater) {
            return vec![term];
        }
        // `p <= coalesce(hi, p)` has become a CASE that reads both sides.
        let mut terms = Vec::new();
        for (value, other) in branches(lesser) {
            let term = self.plain_term(value, greater);
            terms.extend(unless(Vec::from_iter(term), || self.exceptions(&other)));
        }
        for (value, other) in branches(greater) {
            let term = self.plain_term(lesser, value);
            terms.extend(unless(Vec::from_iter(term), || self.exceptions(&other)));
        }
        terms
    }

    fn plain_term(&self, lesser: &Expr, greater: &Expr) -> Option<Term> {
        let type_of =
            |expr: &Expr| expr.data_type(self.0.schema()).ok().map(|t| decoded(&t).clone());
        let data_type = type_of(lesser)?;
        let is_ordered = data_type.is_numeric() || nanos_per_tick(&data_type).is_some();
        let is_usable = is_ordered && type_of(greater)? == data_type;
        let ((lesser, lesser_side), (greater, side)) = (self.sided(lesser)?, self.sided(greater)?);
        let term = Term { lesser, greater, lesser_side, exceptions: vec![] };
        (is_usable && lesser_side != side).then_some(term)
    }

    /// Tests of one side each, of which one is true wherever `test` is.
    #[recursive::recursive]
    fn exceptions(&self, test: &Expr) -> Option<Vec<Sided>> {
        if let Some(own) = self.sided(test) {
            return Some(vec![own]);
        }
        if let Some(is_null) = test.downcast_ref::<IsNullExpr>() {
            return self.nulls_of(is_null.arg());
        }
        let binary = test.downcast_ref::<BinaryExpr>()?;
        let (a, b) = (binary.left(), binary.right());
        match binary.op() {
            Operator::And => self.exceptions(a).or_else(|| self.exceptions(b)),
            Operator::Or => Some([self.exceptions(a)?, self.exceptions(b)?].concat()),
            _ => None,
        }
    }

    /// The same for where the inequality `test` is NULL.
    fn nulls_of(&self, test: &Expr) -> Option<Vec<Sided>> {
        let (lesser, greater) = ordered(test)?;
        let Term { lesser, greater, lesser_side: side, .. } = self.plain_term(lesser, greater)?;
        let is_null = |value| Arc::new(IsNullExpr::new(value)) as Expr;
        Some(vec![(is_null(lesser), side), (is_null(greater), side.negate())])
    }

    /// `expr` on the columns of the one input that it reads.
    fn sided(&self, expr: &Expr) -> Option<Sided> {
        let origin = |column: &Column| &self.0.column_indices()[column.index()];
        let columns = collect_columns(expr);
        let side = columns.iter().map(|column| origin(column).side).all_equal_value().ok()?;
        let moved = Arc::clone(expr).transform(|part| {
            let column = part.downcast_ref::<Column>();
            Ok(match column.map(|column| Column::new(column.name(), origin(column).index)) {
                Some(column) => Transformed::yes(Arc::new(column) as _),
                None => Transformed::no(part),
            })
        });
        Some((moved.data().ok()?, side))
    }
}

/// `terms` with more exceptions, or none of them if those are not known.
fn unless(mut terms: Vec<Term>, exceptions: impl FnOnce() -> Option<Vec<Sided>>) -> Vec<Term> {
    let Some(exceptions) = (!terms.is_empty()).then(exceptions).flatten() else { return vec![] };
    terms.iter_mut().for_each(|term| term.exceptions.extend_from_slice(&exceptions));
    terms
}

/// The lesser and the greater operand of an inequality.
fn ordered(test: &Expr) -> Option<(&Expr, &Expr)> {
    let binary = test.downcast_ref::<BinaryExpr>()?;
    match binary.op() {
        Operator::Lt | Operator::LtEq => Some((binary.left(), binary.right())),
        Operator::Gt | Operator::GtEq => Some((binary.right(), binary.left())),
        _ => None,
    }
}

/// The values of a CASE with one WHEN, each with the test of where it gives the other.
fn branches(expr: &Expr) -> Vec<(&Expr, Expr)> {
    let case = expr.downcast_ref::<CaseExpr>().filter(|case| case.expr().is_none());
    let Some(([(test, then)], Some(otherwise))) = case.map(|c| (c.when_then_expr(), c.else_expr()))
    else {
        return vec![];
    };
    let is_not_true = BinaryExpr::new(Arc::clone(test), Operator::IsDistinctFrom, lit(true));
    vec![(then, Arc::new(is_not_true)), (otherwise, Arc::clone(test))]
}
