//! Follows a query's nodes from its input to its result.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, try_cast, when};

use super::comma::leading_commas;
use super::label::Label;
use super::{Check, Clause, Rewriter, Scope};
use crate::common::canonical::needs_normalizing;
use crate::functions::enrich::check::unlabelled;

/// Views of views could otherwise double an expression at each level.
const MAX_INLINED_NODES: usize = 200;

/// The two columns that USING joins on.
#[derive(Debug)]
pub(super) struct SharedKey {
    own: Expr,
    joined: Expr,
    /// The value of `joined`, even where no row was found.
    either: Expr,
}

impl Rewriter {
    /// `scope` is that of the first node's input. Gives that of the last node.
    pub(super) fn follow(&mut self, nodes: &[&LogicalPlan], mut scope: Scope) -> Result<Scope> {
        let (mut joined_on, mut rest) = (Vec::new(), nodes);
        while !rest.is_empty() {
            let commas = leading_commas(rest);
            let node = rest[commas.len().max(1) - 1];
            rest = &rest[commas.len().max(1)..];
            let exprs = match node {
                _ if !commas.is_empty() => {
                    self.follow_commas(&commas, rest, scope, &mut joined_on)?
                }
                LogicalPlan::Projection(projection) => self.select(projection, &scope)?,
                LogicalPlan::Join(join) => self.follow_join(join, &[], scope)?,
                LogicalPlan::Filter(filter) => {
                    for term in split_conjunction(&filter.predicate) {
                        if !joined_on.contains(&term) {
                            self.add_test(term, &filter.input, &scope)?;
                        }
                    }
                    joined_on.clear();
                    scope.exprs
                }
                LogicalPlan::SubqueryAlias(alias) => {
                    self.leave_subquery(alias.alias.table());
                    scope.exprs
                }
                _ => scope.exprs,
            };
            scope = Scope { schema: Arc::clone(node.schema()), exprs };
        }
        Ok(scope)
    }

    fn add_test(&mut self, term: &Expr, input: &Arc<LogicalPlan>, scope: &Scope) -> Result<()> {
        let (test, labels) = unlabelled(term.clone())?;
        let label =
            Label::given(labels).map_or_else(|| Label::of_test(&test, &scope.schema), Ok)?;
        let clause = Clause::new(vec![test.clone()], input, scope);
        let test = self.flat_test(test, scope)?;
        self.row_tests.extend(split_conjunction(&test).into_iter().cloned());
        let test = self.guarded(test)?;
        self.checks.push(Check { label, origin: self.origin_of([&test]), test });
        self.note_check(clause);
        Ok(())
    }

    /// Items are inlined, so that one fails only where something reads it.
    fn select(&mut self, projection: &Projection, scope: &Scope) -> Result<Vec<Expr>> {
        let mut items = Vec::new();
        for item in &projection.expr {
            let item = self.flat(unlabelled(item.clone())?.0, scope)?;
            items.push(if is_inlined(&item) { item } else { self.compute(item)? });
        }
        // `*` may take a USING column from the joined table, where a dropped row has none.
        for SharedKey { own, joined, either } in &self.shared_keys {
            if !items.contains(own) {
                items.iter_mut().filter(|item| *item == joined).for_each(|i| *i = either.clone());
            }
        }
        Ok(items)
    }

    /// Notes a key of a USING join.
    pub(super) fn share_key(&mut self, own: &Expr, joined: &Expr, scope: &Scope) -> Result<()> {
        let uncast = |key: &Expr| match key {
            Expr::Cast(cast) => *cast.expr.clone(),
            _ => key.clone(),
        };
        let (own, joined) = (self.flat(uncast(own), scope)?, self.flat(uncast(joined), scope)?);
        let data_type = joined.get_type(self.plan.schema())?;
        let is_same =
            own.get_type(self.plan.schema())? == data_type && !needs_normalizing(&data_type);
        let either = match is_same {
            true => own.clone(),
            false => when(joined.clone().is_not_null(), joined.clone())
                .otherwise(try_cast(own.clone(), data_type))?,
        };
        self.shared_keys.push(SharedKey { own, joined, either });
        Ok(())
    }
}

/// Whether `item` may be computed wherever it is read.
pub(super) fn is_inlined(item: &Expr) -> bool {
    let mut nodes = 0;
    let is_large = item.exists(|_| {
        nodes += 1;
        Ok(nodes > MAX_INLINED_NODES)
    });
    !item.is_volatile() && is_large.is_ok_and(|is_large| !is_large)
}
