//! How the columns that a table function makes are named.

use std::collections::HashSet;

use datafusion::arrow::datatypes::Field;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, ident};

use itertools::Itertools;

use crate::common::canonical::canonical_type;
use crate::udf::canonical::canonical_expr;

/// Keys as output columns: a column keeps its name, and an expression is named by its position.
pub(crate) fn named_keys(function: &str, keys: Vec<Expr>) -> Result<Vec<Expr>> {
    let mut names = Vec::new();
    let mut named = Vec::new();
    for (index, key) in keys.into_iter().enumerate() {
        let name =
            key.try_as_col().map_or(format!("key_{}", index + 1), |column| column.name.clone());
        if names.contains(&name) {
            return plan_err!(
                "{function}: each key needs a name of its own, got {name:?} twice; \
                 drop one, or rename it in a (SELECT ...)"
            );
        }
        named.push(key.alias(&name));
        names.push(name);
    }
    Ok(named)
}

/// The output names of `keys`, which must differ from the `others` beside them.
pub(crate) fn keys_beside(function: &str, keys: &[Expr], others: &[&str]) -> Result<Vec<String>> {
    let names = named_keys(function, keys.to_vec())?.into_iter().map(|key| key.qualified_name().1);
    let names = names.collect_vec();
    match names.iter().find(|name| others.contains(&name.as_str())) {
        Some(name) => plan_err!(
            "{function}: a key needs another name than the result's own columns, got {name:?}; \
             rename it in a (SELECT ...)"
        ),
        None => Ok(names),
    }
}

/// `table` with no qualifier on its columns, whose names must therefore differ.
pub(crate) fn unqualified(function: &str, table: LogicalPlan) -> Result<LogicalPlan> {
    let columns = table.schema().columns();
    if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
        return plan_err!(
            "{function}: each column of a table needs a name of its own, got {name:?} twice; \
             rename one in a (SELECT ...)"
        );
    }
    if columns.iter().all(|column| column.relation.is_none()) {
        return Ok(table);
    }
    let columns = columns.into_iter().map(|column| Expr::Column(column.clone()).alias(column.name));
    LogicalPlanBuilder::new(table).project(columns)?.build()
}

/// `existing` and then `added`, whose names must be new.
pub(crate) fn with_added(
    function: &str,
    existing: &DFSchema,
    added: Vec<Field>,
) -> Result<DFSchema> {
    if let Some(clash) = added.iter().find(|f| existing.has_column_with_unqualified_name(f.name()))
    {
        return plan_err!(
            "{function}: the added column {:?} is already in the input; rename the added columns \
             with a prefix, as in prefix => 's_'",
            clash.name()
        );
    }
    existing.join(&DFSchema::from_unqualified_fields(added.into(), Default::default())?)
}

/// How to group by a key under the pack's equality, and get it back in its own type.
pub(crate) struct GroupedKey {
    pub group_by: Expr,
    /// Needed where the canonical form has another type than the key.
    pub aggregate: Option<Expr>,
    /// The key, above the aggregation.
    pub output: Expr,
}

impl GroupedKey {
    /// `name` is a free name for the aggregation's columns.
    pub fn new(key: &Expr, name: &str, schema: &DFSchema) -> Result<Self> {
        let data_type = key.get_type(schema)?;
        let group_by = canonical_expr(key.clone(), schema)?;
        if group_by == *key {
            return Ok(Self { group_by, aggregate: None, output: key.clone() });
        }
        let (group_by, original) = (group_by.alias(name), format!("{name}_original"));
        Ok(match data_type {
            _ if canonical_type(&data_type) == data_type => {
                Self { group_by, aggregate: None, output: ident(name) }
            }
            _ if !data_type.is_nested() => {
                Self { group_by, aggregate: None, output: cast(ident(name), data_type) }
            }
            _ => {
                let any = first_value_udaf().call(vec![key.clone()]).alias(&original);
                Self { group_by, aggregate: Some(any), output: ident(original) }
            }
        })
    }
}

/// Names the columns of joined tables. One that is taken gets its table's position, as in `val_2`.
pub(crate) struct JoinedNames {
    /// The names that columns came with, which no renamed column may take.
    original: HashSet<String>,
    claimed: HashSet<String>,
}

impl JoinedNames {
    pub fn new(tables: &[LogicalPlan]) -> Self {
        let fields = tables.iter().flat_map(|table| table.schema().fields());
        Self { original: fields.map(|f| f.name().clone()).collect(), claimed: HashSet::new() }
    }

    pub fn claim(&mut self, wanted: &str, position: usize) -> String {
        let mut name = wanted.to_owned();
        while self.claimed.contains(&name) || (name != wanted && self.original.contains(&name)) {
            name = format!("{name}_{position}");
        }
        self.claimed.insert(name.clone());
        name
    }
}
