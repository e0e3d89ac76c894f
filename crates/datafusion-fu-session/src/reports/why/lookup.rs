//! How a join, `IN` or `EXISTS` searches another table.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion_fu::trace::{Clause, leftmost_path, subquery_of};

use super::outline::uncorrelated;

pub struct Lookup<'a> {
    pub table: &'a LogicalPlan,
    /// The equalities of the condition, or the inequalities if it has nothing else.
    pub key: Vec<Comparison>,
    /// Whether the condition has more than `key`.
    pub has_more: bool,
}

pub struct Comparison {
    /// Reads the clause's input.
    pub own: Expr,
    pub operator: Operator,
    /// Reads the table.
    pub theirs: Expr,
}

impl<'a> Lookup<'a> {
    /// That of a clause which wants a row to be found.
    pub fn of(clause: &'a Clause) -> Option<Self> {
        match (&clause.join, clause.terms.as_slice()) {
            (Some((JoinType::LeftAnti, _)), _) => None,
            (Some((_, table)), terms) => {
                let own = |side: &Expr| reads(side, &clause.scope.schema).then(|| side.clone());
                Some(Self::on(table, terms.iter().collect(), &own))
            }
            (None, [Expr::InSubquery(test)]) if !test.negated => {
                let subquery = test.subquery.subquery.as_ref();
                let table = uncorrelated(subquery)?;
                let has_more =
                    !std::ptr::eq(table, subquery) || !reads(&test.expr, &clause.scope.schema);
                let theirs = Expr::from(subquery.schema().iter().next()?);
                let key = Comparison { own: *test.expr.clone(), operator: Operator::Eq, theirs };
                Some(Self { table, key: if has_more { vec![] } else { vec![key] }, has_more })
            }
            (None, [Expr::Exists(test)]) if !test.negated => {
                let subquery = test.subquery.subquery.as_ref();
                let table = uncorrelated(subquery)?;
                let mut above = leftmost_path(subquery).take_while(|n| !std::ptr::eq(*n, table));
                let terms = match (above.next(), above.next(), above.next()) {
                    (Some(LogicalPlan::Projection(_)), Some(LogicalPlan::Filter(own)), None) => {
                        split_conjunction(&own.predicate)
                    }
                    _ => Vec::new(),
                };
                let own =
                    |side: &Expr| outside(side).filter(|side| reads(side, &clause.scope.schema));
                Some(Self::on(table, terms, &own))
            }
            _ => None,
        }
    }

    /// `own` gives a side of a comparison over the clause's input, if it reads only that.
    fn on(table: &'a LogicalPlan, terms: Vec<&Expr>, own: &dyn Fn(&Expr) -> Option<Expr>) -> Self {
        use Operator::{Eq, IsNotDistinctFrom};
        let compare = |(a, operator, b): (&Expr, Operator, &Expr)| {
            let mut orders = [(a, operator, b), (b, operator.swap()?, a)].into_iter();
            orders.find_map(|(a, operator, b)| {
                let own = own(a).filter(|_| reads(b, table.schema()))?;
                Some(Comparison { own, operator, theirs: b.clone() })
            })
        };
        let all: Vec<_> =
            terms.into_iter().flat_map(comparisons).map(|part| compare(part?)).collect();
        let count = all.len();
        let (equal, ordered): (Vec<_>, Vec<_>) =
            all.into_iter().flatten().partition(|c| matches!(c.operator, Eq | IsNotDistinctFrom));
        // Half of a range would pair most rows with most others.
        let key = if ordered.len() == count { ordered } else { equal };
        Self { table, has_more: key.len() < count, key }
    }
}

/// The parts of `term`, with `None` for one that is no comparison.
fn comparisons(term: &Expr) -> Vec<Option<(&Expr, Operator, &Expr)>> {
    use Operator::{Eq, Gt, GtEq, IsNotDistinctFrom, Lt, LtEq};
    match term {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if matches!(op, Eq | IsNotDistinctFrom | Lt | LtEq | Gt | GtEq) =>
        {
            vec![Some((left.as_ref(), *op, right.as_ref()))]
        }
        Expr::Between(range) if !range.negated => {
            let value = range.expr.as_ref();
            vec![Some((value, GtEq, range.low.as_ref())), Some((value, LtEq, range.high.as_ref()))]
        }
        _ => vec![None],
    }
}

/// Whether `expr` gives the same value whenever it is computed from one row.
pub fn is_plain(expr: &Expr) -> bool {
    let has_subquery = expr.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true);
    !has_subquery && !expr.is_volatile() && !expr.contains_outer()
}

fn reads(expr: &Expr, schema: &DFSchema) -> bool {
    is_plain(expr)
        && expr.any_column_refs()
        && expr.column_refs().iter().all(|column| schema.has_column(column))
}

/// `expr` as the query around its subquery would write it, if it reads only that.
fn outside(expr: &Expr) -> Option<Expr> {
    let replace = |part| match part {
        Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(Expr::Column(column))),
        other => Ok(Transformed::no(other)),
    };
    expr.clone().transform_up(replace).data().ok().filter(|_| !expr.any_column_refs())
}
