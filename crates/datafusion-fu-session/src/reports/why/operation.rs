//! The nodes that change rows in some other way than a check does.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::logical_expr::utils::{conjunction, grouping_set_to_exprlist};
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, Join, LogicalPlan, LogicalPlanBuilder, Unnest, lit,
};
use datafusion_fu::ordered_by;
use itertools::Itertools;

use super::analysis::Kind;
use super::names::Tables;
use super::runner::numbered;

/// A node that is a step of its own.
pub struct Operation {
    pub kind: Kind,
    pub description: String,
    /// The rows that it works on.
    pub input: LogicalPlan,
    /// Those of them that it drops, if the counts before and after it do not tell.
    pub dropped: Option<LogicalPlan>,
    pub choice: Option<Choice>,
}

/// The columns by which an operation chooses among rows.
pub struct Choice {
    pub names: Vec<String>,
    pub before: LogicalPlan,
    pub after: LogicalPlan,
}

/// Whether `enrich` looks inside `node`.
pub fn is_row_by_row(node: &LogicalPlan) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi};
    use LogicalPlan::{Filter, Join, Projection, Repartition, Sort, SubqueryAlias};
    match node {
        Filter(_) | Projection(_) | Repartition(_) | SubqueryAlias(_) => true,
        Sort(sort) => sort.fetch.is_none(),
        Join(join) => {
            matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti)
                && !join.null_aware
                && set_operation(join).is_none()
        }
        _ => false,
    }
}

/// Whether the rows of `node` are followed no further back.
pub fn is_source(node: &LogicalPlan) -> bool {
    node.inputs().is_empty()
        || matches!(node, LogicalPlan::RecursiveQuery(_))
        || matches!(
            function_of(node),
            Some("enrich" | "asof_join" | "funnel_summary" | "retention")
        )
        || unnests(node, "__fu_steps")
}

/// Whether `node` only adds columns, for which it needs all rows.
pub fn is_window(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Window(_)) || function_of(node) == Some("sessionize")
}

/// The table function that `node` calls.
pub fn function_of(node: &LogicalPlan) -> Option<&str> {
    match node {
        LogicalPlan::Extension(own) => Some(own.node.name()),
        _ => None,
    }
}

/// `enrich_summary` and `TABLESAMPLE` are planned as an aggregate, whose list is then unnested.
fn unnests(node: &LogicalPlan, list: &str) -> bool {
    matches!(node, LogicalPlan::Unnest(own) if own.exec_columns.iter().any(|c| c.name == list))
}

fn set_operation(join: &Join) -> Option<&'static str> {
    match (join.join_type, join.null_equality) {
        (JoinType::LeftSemi, NullEquality::NullEqualsNull) => Some("INTERSECT"),
        (JoinType::LeftAnti, NullEquality::NullEqualsNull) => Some("EXCEPT"),
        _ => None,
    }
}

impl Operation {
    /// `node` is none of the other three sorts.
    pub fn of(node: &LogicalPlan, tables: &Tables) -> Result<Self> {
        let input = node.inputs()[0];
        let names = tables.over(&[input])?;
        let others = node.inputs()[1..].iter().map(|other| tables.name(other)).join(", ");
        let plain = |kind, description: String| {
            let input = input.clone();
            Self { kind, description, input, dropped: None, choice: None }
        };
        let choice = |columns: &[Expr], after: LogicalPlan| -> Result<_> {
            Ok(Some(Choice {
                names: columns.iter().map(|column| names.sql(column)).try_collect()?,
                before: select(input, columns)?,
                after,
            }))
        };
        Ok(match node {
            LogicalPlan::Aggregate(own) if own.group_expr.is_empty() => {
                plain(Kind::GroupBy, "aggregate of all rows".to_owned())
            }
            LogicalPlan::Aggregate(own) => {
                let keys = grouping_set_to_exprlist(&own.group_expr)?.into_iter().cloned();
                let has_sets = matches!(own.group_expr[0], Expr::GroupingSet(_));
                let sets = if has_sets { "sets of " } else { "" };
                plain(Kind::GroupBy, format!("GROUP BY {sets}{}", names.list(&keys.collect_vec())?))
            }
            LogicalPlan::Distinct(Distinct::All(_)) => {
                let columns = input.schema().columns().into_iter().map(Expr::from).collect_vec();
                let is_union = matches!(input, LogicalPlan::Union(_));
                let description = if is_union { "DISTINCT of UNION" } else { "DISTINCT" };
                let choice = choice(&columns, select(node, &columns)?)?;
                Self { choice, ..plain(Kind::Distinct, description.to_owned()) }
            }
            LogicalPlan::Distinct(Distinct::On(own)) => {
                let order = own.sort_expr.iter().flatten().map(|sort| &sort.expr);
                let columns = own.on_expr.iter().chain(order).unique().cloned().collect_vec();
                let after = DistinctOn::try_new(
                    own.on_expr.clone(),
                    numbered("column", columns.clone()).0,
                    own.sort_expr.clone(),
                    Arc::clone(&own.input),
                )?;
                let choice = choice(&columns, LogicalPlan::Distinct(Distinct::On(after)))?;
                let description = format!("DISTINCT ON ({})", names.list(&own.on_expr)?);
                Self { choice, ..plain(Kind::Dedup, description) }
            }
            LogicalPlan::Limit(own) => {
                let parts = [("LIMIT", &own.fetch), ("OFFSET", &own.skip)].into_iter();
                let parts = parts.filter_map(|(word, count)| {
                    Some(names.sql(count.as_deref()?).map(|count| format!("{word} {count}")))
                });
                plain(Kind::Limit, parts.collect::<Result<Vec<_>>>()?.join(" "))
            }
            LogicalPlan::Sort(own) => {
                plain(Kind::Limit, format!("LIMIT {}", own.fetch.unwrap_or(0)))
            }
            LogicalPlan::Union(_) => plain(Kind::UnionAll, format!("UNION ALL {others}")),
            LogicalPlan::Unnest(_) if unnests(node, "__fu_sample") => {
                let input = input.inputs().first().copied().unwrap_or(input).clone();
                Self { input, ..plain(Kind::Subset, "TABLESAMPLE".to_owned()) }
            }
            LogicalPlan::Unnest(own) => {
                Self { dropped: empty_lists(own)?, ..plain(Kind::Unnest, "UNNEST".to_owned()) }
            }
            LogicalPlan::Join(join) => match (set_operation(join), join.join_type) {
                (Some(word), _) => plain(Kind::Subset, format!("{word} {others}")),
                (_, JoinType::Right | JoinType::Full) => {
                    let description = format!("rows of {others} that match none");
                    Self { input: without_unmatched(join)?, ..plain(Kind::OuterJoin, description) }
                }
                (_, kind) => plain(Kind::Other, format!("{kind} join {others}")),
            },
            _ => match function_of(node) {
                Some("dedup") => {
                    // Its arguments are the key, the order and `n`.
                    let mut columns = node.expressions();
                    columns.pop();
                    let key = names.list(&columns[..columns.len() - ordered_by(node).len()])?;
                    let choice = choice(&columns, select(node, &columns)?)?;
                    Self { choice, ..plain(Kind::Dedup, format!("dedup per {key}")) }
                }
                Some(name @ "sample_exact") => plain(Kind::Subset, name.to_owned()),
                Some(name) => plain(Kind::Other, name.to_owned()),
                None => plain(Kind::Other, node.display().to_string()),
            },
        })
    }
}

fn select(rows: &LogicalPlan, columns: &[Expr]) -> Result<LogicalPlan> {
    LogicalPlanBuilder::from(rows.clone()).project(numbered("column", columns.to_vec()).0)?.build()
}

/// A right or full join without the rows that only its right side has, which `enrich` can explain.
fn without_unmatched(join: &Join) -> Result<LogicalPlan> {
    let kind = if join.join_type == JoinType::Full { JoinType::Left } else { JoinType::Inner };
    let Join { left, right, on, filter, join_constraint, null_equality, .. } = join.clone();
    Join::try_new(left, right, on, filter, kind, join_constraint, null_equality, false)
        .map(LogicalPlan::Join)
}

/// The rows that have nothing to unnest.
fn empty_lists(unnest: &Unnest) -> Result<Option<LogicalPlan>> {
    let options = &unnest.options;
    let is_empty = |(place, _): &(usize, _)| {
        let length = array_length(Expr::from(unnest.input.schema().qualified_field(*place)));
        let length = if options.preserve_nulls() { length } else { coalesce(vec![length, lit(0)]) };
        length.eq(lit(0))
    };
    let all_empty = conjunction(unnest.list_type_columns.iter().map(is_empty));
    let rows = LogicalPlanBuilder::from(Arc::clone(&unnest.input));
    let all_empty = all_empty.filter(|_| !options.expand_empty_as_null());
    all_empty.map(|test| rows.filter(test)?.build()).transpose()
}
