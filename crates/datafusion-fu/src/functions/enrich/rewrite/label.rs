//! What checks are called.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, Join, LogicalPlan, Subquery, ident};
use datafusion::sql::unparser::Unparser;
use datafusion::sql::unparser::dialect::CustomDialectBuilder;
use itertools::Itertools;

use super::driving_table::leftmost_path;

#[derive(Debug)]
pub(super) struct Label {
    text: String,
    pub is_users: bool,
}

impl Label {
    /// From the calls of `check` in one term or one ON.
    pub fn given(labels: Vec<String>) -> Option<Self> {
        (!labels.is_empty()).then(|| Self { text: labels.join(", "), is_users: true })
    }

    pub fn of_join(join: &Join) -> Self {
        let qualifiers = join.right.schema().iter().filter_map(|(table, _)| Some(table?.table()));
        let names = qualifiers.unique().join(", ");
        let name = if names.is_empty() { first_table(&join.right) } else { Some(names) };
        Self { text: format!("join {}", name.as_deref().unwrap_or("subquery")), is_users: false }
    }

    pub fn of_test(test: &Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self { text: readable_sql(test, schema, &AsWritten)?, is_users: false })
    }
}

/// What [`readable_sql`] calls things.
pub trait Naming {
    /// A column that the expression reads.
    fn column(&self, column: &Column) -> String;
    /// The first table of a subquery, if it has one.
    fn table(&self, subquery: &LogicalPlan) -> Option<String>;
}

/// The query's own names, without catalogs and schemas.
struct AsWritten;

impl Naming for AsWritten {
    fn column(&self, Column { relation, name, .. }: &Column) -> String {
        relation.as_ref().map_or(name.clone(), |table| format!("{}.{name}", table.table()))
    }

    fn table(&self, subquery: &LogicalPlan) -> Option<String> {
        first_table(subquery)
    }
}

/// `expr`, which reads `schema`, as SQL without the engine's casts and the insides of subqueries.
pub fn readable_sql(expr: &Expr, schema: &DFSchema, naming: &dyn Naming) -> Result<String> {
    let expr = expr.clone().transform_down(|part| Ok(without_cast(part, schema))).data()?;
    Ok(sql_text(&expr.transform_up(|part| shortened(part, naming)).data()?))
}

fn sql_text(expr: &Expr) -> String {
    let unquoted = CustomDialectBuilder::new().build();
    match Unparser::new(&unquoted).with_pretty(true).expr_to_sql(expr) {
        Ok(sql) => sql.to_string(),
        Err(_) => expr.human_display().to_string(),
    }
}

/// The engine added most casts. One that parses a column's text may be why a row is dropped.
fn without_cast(part: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let parses = |cast: &Cast| {
        let is_text = cast.expr.get_type(schema).is_ok_and(|from| from.is_string());
        is_text && cast.expr.any_column_refs() && !cast.field.data_type().is_string()
    };
    match part {
        Expr::Cast(cast) if !parses(&cast) => {
            Transformed::yes(without_cast(*cast.expr, schema).data)
        }
        other => Transformed::no(other),
    }
}

fn shortened(part: Expr, naming: &dyn Naming) -> Result<Transformed<Expr>> {
    let not = |negated: bool| if negated { "NOT " } else { "" };
    let short = |subquery: &Subquery| match naming.table(&subquery.subquery) {
        Some(table) => format!("(SELECT ... FROM {table})"),
        None => "(SELECT ...)".to_owned(),
    };
    Ok(Transformed::yes(match part {
        Expr::Column(column) => ident(naming.column(&column)),
        Expr::Exists(test) => {
            ident(format!("{}EXISTS {}", not(test.negated), short(&test.subquery)))
        }
        Expr::InSubquery(test) => {
            let (value, subquery) = (sql_text(&test.expr), short(&test.subquery));
            ident(format!("{value} {}IN {subquery}", not(test.negated)))
        }
        Expr::SetComparison(test) => {
            let (value, subquery) = (sql_text(&test.expr), short(&test.subquery));
            ident(format!("{value} {} {} {subquery}", test.op, test.quantifier))
        }
        Expr::ScalarSubquery(subquery) => ident(short(&subquery)),
        other => other,
    }))
}

fn first_table(plan: &LogicalPlan) -> Option<String> {
    leftmost_path(plan).find_map(|node| match node {
        LogicalPlan::SubqueryAlias(alias) => Some(alias.alias.table().to_owned()),
        LogicalPlan::TableScan(scan) => Some(scan.table_name.table().to_owned()),
        _ => None,
    })
}

/// Numbers the labels that repeat. The user's come first, since only those are promised to stay.
pub(super) fn distinct(labels: Vec<Label>) -> Vec<String> {
    let mut texts: Vec<_> = labels.iter().map(|label| label.text.clone()).collect();
    let mut taken: HashSet<_> = texts.iter().cloned().collect();
    let mut seen = HashSet::new();
    for (index, label) in labels.iter().enumerate().sorted_by_key(|(_, label)| !label.is_users) {
        let mut number = 1;
        let mut is_free = seen.insert(&label.text);
        while !is_free {
            number += 1;
            texts[index] = format!("{} ({number})", label.text);
            is_free = taken.insert(texts[index].clone());
        }
    }
    texts
}
