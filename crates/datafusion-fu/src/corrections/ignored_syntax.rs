//! Syntax that is parsed and then ignored, or taken for something else. It is rare, so it is refused.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::Expr as Planned;
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Select,
    SelectItem, TableFactor,
};

use super::walk::{Changed, Context, Syntax};

pub(super) const IN_SELECT: Syntax = Syntax::Select(|select| match ignored(select) {
    Some((what, way_out)) => refuse(what, way_out),
    None => Ok(()),
});

pub(super) const IN_EXPR: Syntax = Syntax::Expr(|expr| {
    let Expr::Function(call) = expr else { return Ok(()) };
    let FunctionArguments::List(list) = &call.args else { return Ok(()) };
    let is_count = call.name.to_string().eq_ignore_ascii_case("count");
    match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_))] if is_count => {
            refuse("count(t.*)", "write count(*), or count a column of t that is never NULL")
        }
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
            if is_count && list.duplicate_treatment == Some(DuplicateTreatment::Distinct) =>
        {
            refuse("count(DISTINCT *)", "count the rows of (SELECT DISTINCT * FROM ...)")
        }
        _ => Ok(()),
    }
});

fn refuse<T>(what: &str, way_out: &str) -> Result<T> {
    plan_err!("{what} is not supported; {way_out}")
}

fn ignored(select: &Select) -> Option<(&'static str, &'static str)> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    let mut tables = select.from.iter().flat_map(|table| {
        std::iter::once(&table.relation).chain(table.joins.iter().map(|join| &join.relation))
    });
    let in_item = |item: &SelectItem| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)
            if options.opt_ilike.is_some() =>
        {
            Some(("* ILIKE", "name the columns, or use * EXCLUDE"))
        }
        // `1_000` is read as 1 with the alias `_000`.
        SelectItem::ExprWithAlias { alias, .. }
            if alias.quote_style.is_none() && is_digit_groups(&alias.value) =>
        {
            Some(("_ in a number", "leave it out, or put the alias in double quotes"))
        }
        _ => None,
    };
    match () {
        () if !modifiers.is_empty() => {
            Some(("GROUP BY ... WITH", "write GROUP BY ROLLUP (...) or CUBE (...)"))
        }
        () if select.prewhere.is_some() => Some(("PREWHERE", "write WHERE")),
        () if !select.connect_by.is_empty() => Some(("CONNECT BY", "write WITH RECURSIVE")),
        () if tables
            .any(|table| matches!(table, TableFactor::Table { with_ordinality: true, .. })) =>
        {
            Some(("WITH ORDINALITY", "number the rows with row_number()"))
        }
        () => select.projection.iter().find_map(in_item),
    }
}

fn is_digit_groups(name: &str) -> bool {
    name.strip_prefix('_').is_some_and(|groups| {
        groups
            .split('_')
            .all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

/// The statistics of two columns count every row.
pub(super) fn distinct_pairs(expr: Planned, _: &Context) -> Changed {
    if let Planned::AggregateFunction(call) = &expr
        && call.params.distinct
        && ["corr", "covar_", "regr_"].iter().any(|start| call.func.name().starts_with(start))
    {
        return refuse(
            &format!("{}(DISTINCT ...)", call.func.name()),
            "aggregate over (SELECT DISTINCT ...)",
        );
    }
    Ok(Transformed::no(expr))
}
