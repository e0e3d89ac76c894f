//! A key of a joined table that can fail. No input row owns the failure, so it is raised, as in the
//! query itself, unless a test of that table alone rules its row out.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit, when};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::Rewriter;
use super::links::is_within;
use crate::functions::enrich::try_eval::{can_fail, try_eval, value_of};

#[derive(Debug)]
pub(super) struct JoinedKey {
    pub key: Expr,
    pub table: DFSchemaRef,
    /// The other terms of its join.
    pub terms: Vec<Expr>,
    pub is_inner: bool,
}

impl JoinedKey {
    /// What stands in the plan until all tests are known: NULL where the key fails.
    pub fn lenient(&self) -> Expr {
        value_of(try_eval(self.key.clone()))
    }

    fn strict(&self, later_tests: &[Expr]) -> Result<Expr> {
        // A test that a missing row passes does not excuse a row that is there.
        let rejects_missing = |test: &&Expr| {
            let nulls = |part: Expr| match &part {
                Expr::Column(_) => {
                    Ok(Transformed::yes(lit(ScalarValue::try_from(part.get_type(&self.table)?)?)))
                }
                _ => Ok(Transformed::no(part)),
            };
            let test = (*test).clone().transform_up(nulls).data().ok();
            let value = test.and_then(|test| {
                ExprSimplifier::new(SimplifyContext::default()).simplify(test).ok()
            });
            matches!(value, Some(Expr::Literal(value, _)) if value != ScalarValue::from(true))
        };
        let is_own = |test: &&Expr| {
            test.any_column_refs() && is_within(test, &self.table) && !test.is_volatile()
        };
        let tests = self.terms.iter().filter(is_own).chain(
            later_tests.iter().filter(is_own).filter(|test| self.is_inner || rejects_missing(test)),
        );
        let safe = |test: &Expr| match can_fail(test, &self.table) {
            true => value_of(try_eval(test.clone())),
            false => test.clone(),
        };
        match conjunction(tests.map(safe)) {
            Some(is_wanted) => when(is_wanted, self.key.clone()).otherwise(self.lenient()),
            None => Ok(self.key.clone()),
        }
    }
}

impl Rewriter {
    pub(super) fn raise_failures_of_joined_keys(&mut self) -> Result<()> {
        for key in &self.joined_keys {
            let (lenient, strict) = (key.lenient(), key.strict(&self.row_tests)?);
            let replace = |part: Expr| match part == lenient {
                true => Ok(Transformed::yes(strict.clone())),
                false => Ok(Transformed::no(part)),
            };
            let in_joins = |node: LogicalPlan| match node {
                LogicalPlan::Join(_) => node.map_expressions(|term| term.transform_up(replace)),
                _ => Ok(Transformed::no(node)),
            };
            self.plan = std::mem::take(&mut self.plan).transform_up(in_joins).data()?;
        }
        Ok(())
    }
}
