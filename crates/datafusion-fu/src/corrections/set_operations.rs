//! `EXCEPT ALL` and `INTERSECT ALL` are planned as an anti join and a semi join, which do not count
//! copies. <https://github.com/apache/datafusion/issues/12956>,
//! <https://github.com/apache/datafusion/issues/12955>
//!
//! So the copies of each row are numbered, and the number is joined on too.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, Join, JoinType, LogicalPlan, LogicalPlanBuilder, ident,
};
use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier, TableFactor};

use super::walk::{Syntax, fresh_name, template, with_only};
use crate::planner::rule::Rewritten;
use crate::planner::table_function::all_columns;

/// The alias that marks the right side, since other joins can look just like these.
const MARK: &str = "__fu_all";

pub(super) const SYNTAX: Syntax = Syntax::Query(|query| mark(&mut query.body));

#[recursive::recursive]
fn mark(body: &mut SetExpr) -> Result<()> {
    let SetExpr::SetOperation { left, op, set_quantifier, right } = body else { return Ok(()) };
    mark(left)?;
    mark(right)?;
    if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
        let mut marked = template("SELECT * FROM (SELECT 1) AS __fu_all")?.parse_query()?.body;
        if let SetExpr::Select(select) = marked.as_mut()
            && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
        {
            std::mem::swap(&mut subquery.body, right);
        }
        *right = marked;
    }
    Ok(())
}

fn is_marked(side: &LogicalPlan) -> bool {
    match side {
        LogicalPlan::SubqueryAlias(alias) => is_marked(&alias.input),
        LogicalPlan::Projection(all) => {
            matches!(all.input.as_ref(), LogicalPlan::SubqueryAlias(own) if own.alias.table() == MARK)
        }
        _ => false,
    }
}

pub(super) fn with_copies_numbered(node: LogicalPlan) -> Rewritten {
    let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
    let is_set_operation = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull;
    if !is_set_operation || !is_marked(&join.right) {
        return Ok(Transformed::no(node));
    }
    let numbered = |side: &LogicalPlan, keys: Vec<Expr>| {
        let name = fresh_name();
        let number = row_number().partition_by(keys).build()?.alias(&name);
        Result::<_>::Ok((
            Arc::new(LogicalPlanBuilder::from(side.clone()).window([number])?.build()?),
            ident(name),
        ))
    };
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    let ((left, left_number), (right, right_number)) =
        (numbered(&join.left, left_keys)?, numbered(&join.right, right_keys)?);
    let on = join.on.iter().cloned().chain([(left_number, right_number)]).collect();
    let counted = Join::try_new(
        left,
        right,
        on,
        None,
        join.join_type,
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    with_only(LogicalPlan::Join(counted), all_columns(&node)).map(Transformed::yes)
}
