//! Runs a subquery for all outer rows at once, after Neumann and Kemper, "Unnesting Arbitrary Queries".
//!
//! The *domain* is the distinct values of the outer columns that the subquery reads. It is joined in
//! below the lowest nodes that read them, and every node above keeps its values apart as *keys*.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullEquality, Result, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::logical_plan::builder::unnest_with_options;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, ExprFunctionExt, FetchType, Filter, Join,
    JoinConstraint, JoinType, Limit, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, SortExpr,
    SubqueryAlias, Union, Window, ident, lit, when,
};
use itertools::Itertools;

use crate::corrections::shared::can_be_shared;
use crate::corrections::volatile_ctes::is_unrepeatable;
use crate::corrections::walk::{
    add_column, binary, each_expr, fresh_name, has_node, has_part, project,
};
use crate::planner::table_function::all_columns;

/// The columns of queries around it that `plan` reads.
pub(super) fn outer_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut found = Vec::new();
    let mut note = |part: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = part
            && !found.contains(column)
        {
            found.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    let _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    found
}

/// Whether the values in `rows` may depend on chance, ties, or the order in which floats are added.
pub(super) fn needs_one_run(rows: &LogicalPlan) -> bool {
    let is_steady = |name: &str| ["count", "min", "max", "bool_and", "bool_or"].contains(&name);
    let has_floats = |node: &LogicalPlan| {
        node.schema().fields().iter().any(|field| field.data_type().is_floating())
    };
    let depends_on_order = |node: &LogicalPlan| match node {
        LogicalPlan::Aggregate(_) => has_part(
            node,
            |part| matches!(part, Expr::AggregateFunction(call) if !is_steady(call.func.name()) && (has_floats(node) || !["sum", "avg"].contains(&call.func.name()))),
        ),
        other => matches!(
            other,
            LogicalPlan::Window(_) | LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_))
        ),
    };
    (is_unrepeatable(rows) || has_node(rows, depends_on_order)) && can_be_shared(rows)
}

/// A plan whose rows each belong to one value of the domain. Its keys are its last columns.
#[derive(Clone)]
pub(super) struct Keyed {
    pub plan: LogicalPlan,
    pub keys: Vec<String>,
}

/// A column of a plan's own, by which it is sorted.
type Order = Vec<(String, SortExpr)>;

fn column(plan: &LogicalPlan, name: &str) -> Result<Expr> {
    Ok(Column::from(plan.schema().qualified_field_with_unqualified_name(name)?).into())
}

impl Keyed {
    pub fn key_columns(&self) -> Result<Vec<Expr>> {
        self.keys.iter().map(|name| column(&self.plan, name)).collect()
    }

    /// With new names for its keys, so that it can be joined to a copy.
    pub fn renamed(self) -> Result<Self> {
        let (old, keys) =
            (self.key_columns()?, self.keys.iter().map(|_| fresh_name()).collect_vec());
        let others =
            all_columns(&self.plan).into_iter().filter(|own| !old.contains(own)).collect_vec();
        let columns =
            others.into_iter().chain(old.into_iter().zip(&keys).map(|(key, name)| key.alias(name)));
        Ok(Self { plan: project(self.plan, columns.collect())?, keys })
    }
}

pub(super) struct Domain {
    columns: Vec<Column>,
    values: LogicalPlan,
}

impl Domain {
    /// Of the columns of `outer` that `subquery` reads. It may read those of queries further out too.
    pub fn of(subquery: &LogicalPlan, outer: &LogicalPlan) -> Result<Self> {
        let columns = outer_columns(subquery)
            .into_iter()
            .filter(|column| outer.schema().has_column(column))
            .collect_vec();
        let values = project(outer.clone(), columns.iter().cloned().map(Expr::from).collect())?;
        Ok(Self { columns, values: LogicalPlanBuilder::from(values).distinct()?.build()? })
    }

    /// Joins each of the outer `rows` to those `found` for it, and with one more pair of keys if given.
    pub fn join(
        &self,
        rows: LogicalPlan,
        found: Keyed,
        more: Option<(Expr, Expr)>,
        kind: JoinType,
    ) -> Result<LogicalPlan> {
        let on = self
            .columns
            .iter()
            .cloned()
            .map(Expr::from)
            .zip(found.key_columns()?)
            .chain(more)
            .collect();
        null_safe_join(rows, found.plan, on, kind)
    }

    /// The rows of `subquery` for each value.
    pub fn run(&self, subquery: &LogicalPlan) -> Result<Keyed> {
        if self.columns.is_empty() {
            return Ok(Keyed { plan: subquery.clone(), keys: Vec::new() });
        }
        let Keyed { plan, keys } = self.keyed(subquery)?.0;
        let columns = all_columns(subquery)
            .into_iter()
            .map(Ok)
            .chain(keys.iter().map(|name| column(&plan, name)));
        Ok(Keyed { plan: project(plan.clone(), columns.collect::<Result<_>>()?)?, keys })
    }

    fn copy(&self) -> Result<Keyed> {
        let keys = self.columns.iter().map(|_| fresh_name()).collect_vec();
        let columns =
            self.columns.iter().zip(&keys).map(|(own, name)| Expr::from(own.clone()).alias(name));
        Ok(Keyed { plan: project(self.values.clone(), columns.collect())?, keys })
    }

    fn is_read_by(&self, plan: &LogicalPlan) -> bool {
        outer_columns(plan).iter().any(|column| self.columns.contains(column))
    }

    /// `node`, with the `keys` in place of the outer columns.
    fn bound(&self, node: &LogicalPlan, keys: &[Expr]) -> Result<LogicalPlan> {
        let bind = |part: Expr| {
            let Expr::OuterReferenceColumn(_, outer) = &part else {
                return Ok(Transformed::no(part));
            };
            let position = self.columns.iter().position(|own| own == outer);
            Ok(position
                .map_or(Transformed::no(part), |position| Transformed::yes(keys[position].clone())))
        };
        each_expr(node.clone(), |expr| expr.transform_up(bind)).data()
    }

    /// `node` with its own columns under their names, keys, and the columns of its order.
    #[recursive::recursive]
    fn keyed(&self, node: &LogicalPlan) -> Result<(Keyed, Order)> {
        let unordered = |keyed: Result<Keyed>| Ok((keyed?, Order::new()));
        let input = match (node, &node.inputs()[..]) {
            _ if !self.is_read_by(node) => {
                let Keyed { plan, keys } = self.copy()?;
                return unordered(Ok(Keyed {
                    plan: LogicalPlanBuilder::from(node.clone()).cross_join(plan)?.build()?,
                    keys,
                }));
            }
            (LogicalPlan::Join(join), _) => return unordered(self.joined(join)),
            (LogicalPlan::Union(union), _) => return unordered(self.united(union)),
            (LogicalPlan::Extension(_) | LogicalPlan::RecursiveQuery(_), _) | (_, []) => {
                return refuse(node);
            }
            (_, [input, ..]) => *input,
        };
        let (rows, mut order) = self.keyed(input)?;
        let (key_columns, Keyed { plan: mut rows, keys }) = (rows.key_columns()?, rows);
        let plan = match self.bound(node, &key_columns)? {
            LogicalPlan::Filter(filter) => {
                LogicalPlan::Filter(Filter::try_new(filter.predicate, rows.into())?)
            }
            LogicalPlan::SubqueryAlias(alias) => {
                LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(rows.into(), alias.alias)?)
            }
            LogicalPlan::Unnest(unnest) => {
                unnest_with_options(rows, unnest.exec_columns, unnest.options)?
            }
            LogicalPlan::Projection(projection) => {
                let order =
                    order.iter().map(|(name, _)| column(&rows, name)).collect::<Result<_>>()?;
                project(rows, [projection.expr, key_columns, order].concat())?
            }
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                order.clear();
                for key in sort.expr {
                    let name = add_column(&mut rows, key.expr.clone())?.schema_name().to_string();
                    order.push((name, key));
                }
                rows
            }
            LogicalPlan::Limit(limit) => limited(&limit, rows, key_columns, &order)?,
            LogicalPlan::Window(window) => {
                let apart = |part: Expr| match part {
                    Expr::WindowFunction(mut call) => {
                        call.params.partition_by.splice(0..0, key_columns.iter().cloned());
                        Ok(Transformed::yes(Expr::WindowFunction(call)))
                    }
                    other => Ok(Transformed::no(other)),
                };
                let window =
                    each_expr(LogicalPlan::Window(window), |call| call.transform_up(apart))?.data;
                LogicalPlan::Window(Window::try_new(window.expressions(), rows.into())?)
            }
            LogicalPlan::Distinct(Distinct::All(_)) => {
                let rows = project(rows, [all_columns(node), key_columns].concat())?;
                return unordered(Ok(Keyed {
                    plan: LogicalPlanBuilder::from(rows).distinct()?.build()?,
                    keys,
                }));
            }
            LogicalPlan::Distinct(Distinct::On(own)) => {
                let order = own.sort_expr.map(|order| {
                    key_columns
                        .iter()
                        .map(|key| key.clone().sort(true, false))
                        .chain(order)
                        .collect()
                });
                let own = DistinctOn::try_new(
                    [key_columns.clone(), own.on_expr].concat(),
                    [own.select_expr, key_columns].concat(),
                    order,
                    rows.into(),
                )?;
                return unordered(Ok(Keyed {
                    plan: LogicalPlan::Distinct(Distinct::On(own)),
                    keys,
                }));
            }
            LogicalPlan::Aggregate(groups)
                if !matches!(groups.group_expr[..], [Expr::GroupingSet(_)]) =>
            {
                return unordered(self.aggregated(groups, Keyed { plan: rows, keys }, node));
            }
            _ => return refuse(node),
        };
        Ok((Keyed { plan, keys }, order))
    }

    /// With no GROUP BY, a value of the domain that has no rows gets one all the same.
    fn aggregated(&self, groups: Aggregate, rows: Keyed, node: &LogicalPlan) -> Result<Keyed> {
        let (is_total, keys) = (groups.group_expr.is_empty(), rows.key_columns()?);
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(
            rows.plan.into(),
            [groups.group_expr, keys.clone()].concat(),
            groups.aggr_expr.clone(),
        )?);
        if !is_total {
            return Ok(Keyed { plan, keys: rows.keys });
        }
        let (all, mut found) = (self.copy()?, plan);
        let is_found = add_column(&mut found, lit(true))?.is_not_null();
        let mut columns = Vec::new();
        for ((call, own), field) in
            groups.aggr_expr.into_iter().zip(node.schema().columns()).zip(node.schema().fields())
        {
            let Expr::AggregateFunction(call) = call.unalias_nested().data else {
                return refuse(node);
            };
            let default = call.func.default_value(field.data_type())?;
            let value = if default.is_null() {
                own.clone().into()
            } else {
                when(is_found.clone(), own.clone().into()).otherwise(lit(default))?
            };
            columns.push(value.alias_qualified(own.relation, own.name));
        }
        let own_keys = all.key_columns()?;
        let joined = null_safe_join(
            all.plan,
            found,
            own_keys.iter().cloned().zip(keys).collect(),
            JoinType::Left,
        )?;
        Ok(Keyed { plan: project(joined, [columns, own_keys].concat())?, keys: all.keys })
    }

    fn joined(&self, join: &Join) -> Result<Keyed> {
        use JoinType::*;
        let left = self.keyed(&join.left)?.0;
        let is_led_by_left =
            matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark);
        let right = (!is_led_by_left || self.is_read_by(&join.right))
            .then(|| self.keyed(&join.right))
            .transpose()?
            .map(|(right, _)| right);
        let left_keys = left.key_columns()?;
        let right_keys = right.as_ref().map_or(Ok(Vec::new()), Keyed::key_columns)?;
        let LogicalPlan::Join(mut own) =
            self.bound(&LogicalPlan::Join(join.clone()), &left_keys)?
        else {
            return plan_err!("no join");
        };
        let same = left_keys
            .iter()
            .zip(&right_keys)
            .map(|(a, b)| binary(a.clone(), Operator::IsNotDistinctFrom, b.clone()));
        own.filter = conjunction(own.filter.take().into_iter().chain(same));
        (own.left, own.right) =
            (left.plan.into(), right.map_or(own.right, |right| right.plan.into()));
        let plan = LogicalPlan::Join(own).recompute_schema()?;
        let keys = left_keys.into_iter().enumerate().map(|(at, key)| match join.join_type {
            Full => coalesce(vec![key, right_keys[at].clone()]),
            _ if is_led_by_left => key,
            _ => right_keys[at].clone(),
        });
        let names = left.keys.iter().map(|_| fresh_name()).collect_vec();
        let columns = all_columns(&LogicalPlan::Join(join.clone()))
            .into_iter()
            .chain(keys.zip(&names).map(|(key, name)| key.alias(name)));
        Ok(Keyed { plan: project(plan, columns.collect())?, keys: names })
    }

    fn united(&self, union: &Union) -> Result<Keyed> {
        let keys = self.columns.iter().map(|_| fresh_name()).collect_vec();
        let names = union
            .schema
            .columns()
            .into_iter()
            .chain(keys.iter().map(Column::from_name))
            .collect_vec();
        let part = |input: &Arc<LogicalPlan>| {
            let rows = self.run(input)?.plan;
            let columns =
                all_columns(&rows).into_iter().zip(&names).map(|(own, name)| own.alias(&name.name));
            project(rows.clone(), columns.collect()).map(Arc::new)
        };
        let plan = LogicalPlan::Union(Union::try_new_with_loose_types(
            union.inputs.iter().map(part).collect::<Result<_>>()?,
        )?);
        let columns = all_columns(&plan)
            .into_iter()
            .zip(names)
            .map(|(own, name)| own.alias_qualified(name.relation, name.name));
        Ok(Keyed { plan: project(plan.clone(), columns.collect())?, keys })
    }
}

fn refuse<T>(node: &LogicalPlan) -> Result<T> {
    let text = node.display().to_string();
    plan_err!(
        "a subquery that reads the outer row cannot have this {} around that; join the tables instead",
        text.split(':').next().unwrap_or_default()
    )
}

fn null_safe_join(
    left: LogicalPlan,
    right: LogicalPlan,
    on: Vec<(Expr, Expr)>,
    kind: JoinType,
) -> Result<LogicalPlan> {
    let nulls =
        if on.is_empty() { NullEquality::NullEqualsNothing } else { NullEquality::NullEqualsNull };
    Join::try_new(left.into(), right.into(), on, None, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

fn limited(
    limit: &Limit,
    rows: LogicalPlan,
    keys: Vec<Expr>,
    order: &Order,
) -> Result<LogicalPlan> {
    let count = |count: &Option<Box<Expr>>| {
        count.as_deref().map(|own| {
            if let Expr::Cast(cast) = own { cast.expr.clone() } else { Box::new(own.clone()) }
        })
    };
    let limit = Limit {
        skip: count(&limit.skip),
        fetch: count(&limit.fetch),
        input: Arc::clone(&limit.input),
    };
    let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
        (limit.get_skip_type()?, limit.get_fetch_type()?)
    else {
        return plan_err!(
            "in a subquery that reads the outer row, LIMIT and OFFSET must be plain numbers"
        );
    };
    let order = order
        .iter()
        .map(|(name, key)| Ok(key.with_expr(column(&rows, name)?)))
        .collect::<Result<Vec<_>>>()?;
    let (name, number) = (fresh_name(), row_number().partition_by(keys));
    let number =
        if order.is_empty() { number } else { number.order_by(order) }.build()?.alias(&name);
    let last = fetch.map(|fetch| ident(&name).lt_eq(lit((skip + fetch) as u64)));
    let test = last.into_iter().chain((skip > 0).then(|| ident(&name).gt(lit(skip as u64))));
    LogicalPlanBuilder::from(rows)
        .window([number])?
        .filter(conjunction(test).unwrap_or(lit(true)))?
        .build()
}
