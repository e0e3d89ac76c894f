//! The table on the right of a join.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::driving_table::leftmost_path;
use super::walk::is_inlined;
use super::{Rewriter, Scope};
use crate::functions::enrich::try_eval::can_fail;
use crate::planner::table_function::reads_other_rows;

impl Rewriter {
    /// `table` with fresh names and the column `matched`, and the table's own columns over those.
    ///
    /// If the SELECT items of a view or subquery can fail, they wait until after the join, where
    /// it is known which rows are dropped.
    pub(super) fn joined_table(
        &mut self,
        table: &LogicalPlan,
        matched: &str,
    ) -> Result<(LogicalPlan, Scope)> {
        let can_wait = |node: &&LogicalPlan| match node {
            LogicalPlan::Projection(select) => !select.expr.iter().any(reads_other_rows),
            _ => matches!(node, LogicalPlan::SubqueryAlias(_)),
        };
        let selects: Vec<_> = leftmost_path(table).take_while(can_wait).collect();
        let fails = |node: &&LogicalPlan| {
            node.expressions().iter().any(|item| can_fail(item, node.inputs()[0].schema()))
        };
        let flag = Some(lit(true).alias(matched));
        if let Some(lowest) = selects.iter().rposition(fails) {
            let (rows, scope) = self.renamed(selects[lowest].inputs()[0], flag.clone())?;
            if let Some(scope) = self.inlined(&selects[..=lowest], scope)? {
                return Ok((rows, scope));
            }
        }
        self.renamed(table, flag)
    }

    /// The columns of the first of `selects`, from those below the last.
    fn inlined(&mut self, selects: &[&LogicalPlan], mut scope: Scope) -> Result<Option<Scope>> {
        for node in selects.iter().rev() {
            if let LogicalPlan::Projection(select) = node {
                let flat = |item: &Expr| self.flat(item.clone().unalias(), &scope);
                scope.exprs = select.expr.iter().map(flat).collect::<Result<_>>()?;
            }
            if !scope.exprs.iter().all(is_inlined) {
                return Ok(None);
            }
            scope.schema = Arc::clone(node.schema());
        }
        Ok(Some(scope))
    }
}
