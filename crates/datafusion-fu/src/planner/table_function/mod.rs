//! Table arguments and named options, for all table functions.
//!
//! A call is planned as an [`OperationNode`], which DataFusion's rules can prune and push key
//! filters through, and which becomes DataFusion's nodes at the end of the optimizer's first pass.

mod arguments;
mod columns;
mod expand;
mod field;
mod narrow;
mod node;
mod planner;
mod rules;
mod signature;
mod tables;

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::ObjectName;

pub(crate) use arguments::{Arguments, reads_other_rows, row_exprs};
pub(crate) use columns::{
    GroupedKey, JoinedNames, keys_beside, named_keys, unqualified, with_added,
};
pub(crate) use expand::{expand_table_arguments, visit_queries};
pub(crate) use field::{field_at, struct_of, udf as field_udf};
pub(crate) use narrow::{udf as fields_udf, with_narrow_rows};
pub use node::ordered_by;
pub(crate) use node::{Call, OperationNode, TableOperation, all_columns};
pub(crate) use planner::TableFunctionPlanner;
pub(crate) use rules::{LOWER_OPERATIONS, PIN_VOLATILE_FILTERS};
pub use signature::{ArgumentKind, NamedArgument, TableSignature};
pub(crate) use tables::lookup_function;

/// Ends the tables of a function that takes any number more.
pub(crate) const MORE_TABLES: &str = "...";

/// A table function's name, parameters and planner.
#[derive(Debug)]
pub(crate) struct TableFunction {
    pub name: &'static str,
    /// The names of the tables that come first.
    pub tables: &'static [&'static str],
    /// The arguments that follow them.
    pub options: &'static [NamedArgument],
    /// A valid call, for error messages.
    pub usage: &'static str,
    pub plan: fn(Vec<LogicalPlan>, &mut Arguments<'_>) -> Result<LogicalPlan>,
}

impl TableFunction {
    pub fn signature(&self) -> TableSignature {
        let fixed = self.tables.strip_suffix(&[MORE_TABLES]);
        TableSignature {
            name: self.name,
            tables: fixed.unwrap_or(self.tables),
            takes_more_tables: fixed.is_some(),
            arguments: self.options,
        }
    }

    fn most_tables(&self) -> usize {
        if self.signature().takes_more_tables { usize::MAX } else { self.tables.len() }
    }

    fn option_names(&self) -> impl Iterator<Item = &'static str> + Clone {
        self.options.iter().map(|option| option.name)
    }

    fn named(all: &'static [Self], name: &ObjectName) -> Option<&'static Self> {
        let [part] = name.0.as_slice() else { return None };
        let name = &part.as_ident()?.value;
        all.iter().find(|function| function.name.eq_ignore_ascii_case(name))
    }
}
