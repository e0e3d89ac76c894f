//! The logical node that stands for a call until it is lowered.

use std::any::Any;
use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Extension, LogicalPlan, Projection, UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr_common::physical_expr::{DynEq, DynHash};
use itertools::Itertools;

use crate::common::canonical::needs_normalizing;

/// What one table function does with its [`Call`].
pub(crate) trait TableOperation: Any + Debug + DynEq + DynHash + Send + Sync {
    fn name(&self) -> &'static str;

    /// Checks the call as far as it is known, and gives the result's columns.
    fn schema(&self, call: &Call) -> Result<DFSchemaRef>;

    /// For each table, the columns that the output columns `read` need, besides the arguments'.
    fn needed_columns(&self, call: &Call, read: &[usize]) -> Vec<Vec<usize>>;

    /// Whether a filter on this column of the result may move down to every table.
    fn is_key_column(&self, call: &Call, column: &Expr) -> bool {
        call.exprs("key").contains(column)
    }

    /// The job as DataFusion's nodes, with the columns of [`TableOperation::schema`].
    fn lower(&self, call: &Call) -> Result<LogicalPlan>;
}

/// The parts of a call that the optimizer may rewrite.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub tables: Vec<LogicalPlan>,
    pub arguments: Vec<(&'static str, Vec<Expr>)>,
}

impl Call {
    pub fn exprs(&self, name: &str) -> &[Expr] {
        let argument = self.arguments.iter().find(|(other, _)| *other == name);
        argument.map_or(&[], |(_, exprs)| exprs)
    }

    /// An argument that is always there, with one expression.
    pub fn expr(&self, name: &str) -> &Expr {
        &self.exprs(name)[0]
    }
}

/// An expression for each column of `plan`.
pub(crate) fn all_columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// What `plan` orders rows by, if it is the call of one of the pack's table functions.
pub fn ordered_by(plan: &LogicalPlan) -> Vec<Expr> {
    OperationNode::of(plan)
        .map(|node| [node.call.exprs("order"), node.call.exprs("time")].concat())
        .unwrap_or_default()
}

#[derive(Debug)]
pub(crate) struct OperationNode {
    job: Arc<dyn TableOperation>,
    call: Call,
    schema: DFSchemaRef,
}

impl OperationNode {
    pub fn plan(job: impl TableOperation, mut call: Call) -> Result<LogicalPlan> {
        // Pruning narrows a projection exactly; a filter or join would pass on its own columns too.
        let project = |table| Projection::try_new(all_columns(&table), Arc::new(table));
        call.tables =
            call.tables.into_iter().map(project).map_ok(LogicalPlan::Projection).try_collect()?;
        let node = Self { schema: job.schema(&call)?, job: Arc::new(job), call };
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
    }

    pub(super) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    pub(super) fn lower(&self) -> Result<LogicalPlan> {
        self.job.lower(&self.call)
    }
}

impl UserDefinedLogicalNodeCore for OperationNode {
    fn name(&self) -> &str {
        self.job.name()
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.call.tables.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.call.arguments.iter().flat_map(|(_, exprs)| exprs).cloned().collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        // A filter can tell -0.0 from 0.0, and so could take half of a key.
        let passes = |column: &Expr| {
            self.job.is_key_column(&self.call, column)
                && column.get_type(&self.schema).is_ok_and(|t| !needs_normalizing(&t))
        };
        let columns = self.schema.columns().into_iter();
        columns.filter(|c| !passes(&Expr::Column(c.clone()))).map(|c| c.name).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let show = |(name, exprs): &(_, Vec<Expr>)| format!("{name}=[{}]", exprs.iter().join(", "));
        write!(f, "{}: {}", self.job.name(), self.call.arguments.iter().map(show).join(", "))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, tables: Vec<LogicalPlan>) -> Result<Self> {
        let mut exprs = exprs.into_iter().map(Expr::unalias);
        let arguments = self.call.arguments.iter();
        let arguments =
            arguments.map(|(name, old)| (*name, exprs.by_ref().take(old.len()).collect()));
        let call = Call { tables, arguments: arguments.collect() };
        Ok(Self { schema: self.job.schema(&call)?, job: Arc::clone(&self.job), call })
    }

    fn necessary_children_exprs(&self, read: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(self.job.needed_columns(&self.call, read))
    }
}

impl PartialEq for OperationNode {
    fn eq(&self, other: &Self) -> bool {
        self.job.as_ref().dyn_eq(other.job.as_ref()) && self.call == other.call
    }
}

impl Eq for OperationNode {}

impl PartialOrd for OperationNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for OperationNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.job.as_ref().dyn_hash(state);
        self.call.hash(state);
    }
}
