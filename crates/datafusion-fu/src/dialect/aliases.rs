//! Other engines' names for functions, and what each stands for.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Value,
};
use itertools::Itertools;

use super::nodes::{call, change_parts, fill, name_of, nested, unnamed, unnested};
use crate::corrections::walk::template;
use crate::planner::syntax::visit_expressions_mut;

/// A function of the dialect. One name may have several, for different numbers of arguments.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Alias {
    /// How it is called, as in `year(x)`.
    pub syntax: &'static str,
    /// What it gives, in one sentence of Markdown.
    pub description: &'static str,
    /// Each parameter stands in it once, so that a call is computed once and nested calls stay small.
    expansion: &'static str,
}

impl Alias {
    /// The name in SQL.
    pub fn name(&self) -> &'static str {
        self.syntax.split('(').next().unwrap_or_default()
    }

    fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.syntax.split(['(', ',', ' ', ')']).skip(1).filter(|name| !name.is_empty())
    }
}

macro_rules! table {
    ($($syntax:literal => $expansion:literal, $description:literal;)*) => {
        &[$(Alias { syntax: $syntax, description: $description, expansion: $expansion }),*]
    };
}

/// Every function of the dialect.
pub fn aliases() -> &'static [Alias] {
    table! {
        "year(x)" => "date_part('year', x)::BIGINT", "The year of a date or timestamp.";
        "quarter(x)" => "date_part('quarter', x)::BIGINT", "The quarter, from 1.";
        "month(x)" => "date_part('month', x)::BIGINT", "The month, from 1.";
        "week(x)" => "date_part('week', x)::BIGINT", "The ISO week.";
        "day(x)" => "date_part('day', x)::BIGINT", "The day of the month.";
        "dayofmonth(x)" => "date_part('day', x)::BIGINT", "The same as `day`.";
        "dayofweek(x)" => "date_part('dow', x)::BIGINT", "The day of the week, from 0 for Sunday.";
        "isodow(x)" => "date_part('isodow', x)::BIGINT", "The day of the week, from 1 for Monday.";
        "dayofyear(x)" => "date_part('doy', x)::BIGINT", "The day of the year, from 1.";
        "hour(x)" => "date_part('hour', x)::BIGINT", "The hour.";
        "minute(x)" => "date_part('minute', x)::BIGINT", "The minute.";
        "second(x)" => "date_part('second', x)::BIGINT", "The whole second.";
        "dayname(x)" => "fu_strftime(x, '%A')", "The English name of the day.";
        "monthname(x)" => "fu_strftime(x, '%B')", "The English name of the month.";
        "last_day(x)" => "fu_last_day(x::DATE)", "The last date of the month.";
        "date_add(x, span)" => "x + span", "`x` plus an interval, or a date plus days.";
        "date_diff(part, start, stop)" => "fu_date_diff(part, start, stop)",
            "How many boundaries of `part`, such as `'day'`, lie between two times. Weeks are spans of seven days.";
        "datediff(part, start, stop)" => "fu_date_diff(part, start, stop)", "The same as `date_diff`.";
        "epoch(x)" => "fu_epoch(x)", "The seconds since 1970, or the length of an interval, as a `DOUBLE`.";
        "epoch_ms(x)" => "fu_epoch_ms(x)",
            "The milliseconds since 1970, rounded. For an integer, the timestamp that it stands for.";
        "strftime(x, format)" => "fu_strftime(x, format)",
            "A time as text, by a constant format such as `'%Y-%m-%d'`. `%g`, `%f` and `%n` give 3, 6 and 9 places of the second.";
        "strptime(s, format)" => "fu_strptime(s, format)",
            "Text as a timestamp, by a format or a list of them. With `%z` it is an instant. Text that does not fit is an error.";
        "try_strptime(s, format)" => "fu_try_strptime(s, format)", "As `strptime`, but NULL for text that does not fit.";
        "time_bucket(width, x)" => "fu_time_bucket(width, x)",
            "The start of the bucket that holds `x`. Buckets start from Monday 2000-01-03, or for months from 2000-01-01, in UTC.";
        "time_bucket(width, x, origin)" => "fu_time_bucket(width, x, origin)",
            "The same, with buckets that start from a time, or are moved by an interval.";

        "json_extract(j, path)" => "fu_json_extract(fu_as_json(j), path)", "The same as `j -> path`.";
        "json_extract_string(j, path)" => "fu_json_extract_string(fu_as_json(j), path)", "The same as `j ->> path`.";
        "json_get_str(j, path)" => "fu_json_get_str(fu_as_json(j), path)", "The text at `path`, or NULL for any other value.";
        "json_get_int(j, path)" => "fu_json_get_int(fu_as_json(j), path)", "The whole number at `path`, or NULL.";
        "json_get_float(j, path)" => "fu_json_get_float(fu_as_json(j), path)", "The number at `path` as a `DOUBLE`, or NULL.";
        "json_get_bool(j, path)" => "fu_json_get_bool(fu_as_json(j), path)", "The boolean at `path`, or NULL.";
        "json_get_array(j, path)" => "fu_json_get_array(fu_as_json(j), path)", "The items of the array at `path`, as a list of JSON, which `unnest` takes.";
        "json_exists(j, path)" => "fu_json_exists(fu_as_json(j), path)", "Whether there is a value at `path`, be it `null`.";
        "json_keys(j)" => "fu_json_keys(fu_as_json(j), '$')", "The keys of an object.";
        "json_keys(j, path)" => "fu_json_keys(fu_as_json(j), path)", "The keys of the object at `path`.";
        "json_array_length(j)" => "fu_json_array_length(fu_as_json(j), '$')", "The length of an array, or 0 for any other value.";
        "json_array_length(j, path)" => "fu_json_array_length(fu_as_json(j), path)", "The length of the array at `path`.";
        "json(j)" => "fu_json(fu_as_json(j))", "The same as `j::JSON`: text as it is, or an error if it is not JSON.";
        "try_json(j)" => "fu_try_json(fu_as_json(j))", "The same as `TRY_CAST(j AS JSON)`, which is NULL for text that is not JSON.";
        "json_valid(s)" => "fu_json_valid(s)", "Whether text is JSON.";
        "to_json(x)" => "fu_to_json(x)", "Any value as JSON, as `--format json` writes it.";

        "arg_max(x, y)" => "max_by(x, y)", "The same as `max_by`.";
        "arg_max(x, y, n)" => "max_by(x, y, n)", "The same as `max_by`.";
        "arg_max_null(x, y)" => "max_by(x, y)", "The same as `max_by`.";
        "arg_min(x, y)" => "min_by(x, y)", "The same as `min_by`.";
        "arg_min(x, y, n)" => "min_by(x, y, n)", "The same as `min_by`.";
        "arg_min_null(x, y)" => "min_by(x, y)", "The same as `min_by`.";
        "count_if(test)" => "sum(test::BOOLEAN::BIGINT)", "How many rows pass `test`. NULL if it is NULL for all.";
        "mode(x)" => "fu_mode(x)", "The most common value. The least wins a tie.";
        "quantile_disc(x, p)" => "fu_quantile_disc(x, p, false)",
            "The value at rank `max(1, ceil(N * p))`, exactly, in any type. `p` may be a list.";
        "percentile_disc(x, p)" => "fu_quantile_disc(x, p, false)",
            "The same, and also written `percentile_disc(p) WITHIN GROUP (ORDER BY x)`.";
        "quantile_cont(x, p)" => "fu_quantile_cont(x, p, false)",
            "DataFusion's function, which interpolates, but `p` may be a list.";
        "approx_count_distinct(x)" => "approx_distinct(fu_countable(x))::BIGINT", "An estimate of the number of distinct values.";
        "list(x)" => "array_agg(x)", "The same as `array_agg`.";
        "first(x)" => "first_value(x)", "The same as `first_value`.";
        "last(x)" => "last_value(x)", "The same as `last_value`.";

        "if(test, a, b)" => "CASE WHEN test THEN a ELSE b END", "`a` if `test` is true, else `b`.";
        "len(x)" => "length(x)::BIGINT", "The characters of text, or the items of a list.";
        "mod(a, b)" => "a % b", "The remainder.";
        "regexp_extract(s, pattern)" => "fu_regexp_extract(s, pattern)", "The first match, or empty text.";
        "regexp_extract(s, pattern, n)" => "fu_regexp_extract(s, pattern, n)", "Its group `n`, or empty text.";
        "regexp_extract(s, pattern, n, flags)" => "fu_regexp_extract(s, pattern, n, flags)", "The same, where `'i'` ignores case and `'s'` lets `.` match a line break.";
        "regexp_matches(s, pattern)" => "regexp_like(s, pattern)", "Whether `pattern` matches anywhere in `s`.";
        "string_split(s, separator)" => "fu_string_split(s, separator)", "The parts of `s`. An empty separator gives its characters.";
        "str_split(s, separator)" => "fu_string_split(s, separator)", "The same as `string_split`.";
        "split(s, separator)" => "fu_string_split(s, separator)", "The same as `string_split`.";
        "typeof(x)" => "fu_typeof(x)", "The name of the type, as `DESCRIBE` shows it.";
    }
}

static BY_NAME: LazyLock<HashMap<&str, Vec<&Alias>>> =
    LazyLock::new(|| aliases().iter().into_group_map_by(|alias| alias.name()));

fn has_function(state: &SessionState, name: &str) -> bool {
    state.scalar_functions().contains_key(name)
        || state.aggregate_functions().contains_key(name)
        || state.window_functions().contains_key(name)
        || state.higher_order_functions().contains_key(name)
}

/// Replaces a call of an alias, unless the session has a function of that name.
pub(super) fn expand(expr: &mut Expr, state: &SessionState) -> Result<()> {
    let Expr::Function(written) = expr else { return Ok(()) };
    let (Some(name), FunctionArguments::List(list)) = (name_of(written), &written.args) else {
        return Ok(());
    };
    let is_list = |argument: &FunctionArg| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Expr(own)) if matches!(unnested(own), Expr::Array(_)));
    let is_continuous = ["quantile_cont", "percentile_cont"].contains(&name.as_str())
        && list.args.iter().any(is_list);
    let forms = BY_NAME.get(if is_continuous { "quantile_cont" } else { &name });
    let Some(forms) = forms.filter(|_| is_continuous || !has_function(state, &name)) else {
        return Ok(());
    };
    let usage = || forms.iter().map(|form| form.syntax).join(" or ");
    let mut arguments = Vec::new();
    let is_ordered_set =
        ["mode", "quantile_disc", "percentile_disc", "quantile_cont"].contains(&forms[0].name());
    let order = written.within_group.pop_if(|_| is_ordered_set);
    arguments.extend(order.as_ref().map(|order| order.expr.clone()));
    let FunctionArguments::List(list) = &mut written.args else { return Ok(()) };
    for argument in std::mem::take(&mut list.args) {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else {
            return plan_err!("{name}: takes plain values, got {argument}; write {}", usage());
        };
        arguments.push(argument);
    }
    let Some(form) = forms.iter().find(|form| form.parameters().count() == arguments.len()) else {
        return plan_err!("{name}: got {} argument(s); write {}", arguments.len(), usage());
    };
    if name == "to_json" && gives_json(&arguments[0]) {
        *expr = arguments.remove(0);
        return Ok(());
    }
    let mut expansion = template(form.expansion)?.parse_expr()?;
    let is_descending = order.is_some_and(|order| order.options.asc == Some(false));
    if !with_clauses(&mut expansion, written, is_descending, state) {
        return plan_err!(
            "{name} is no aggregate, so it takes no DISTINCT, FILTER, ORDER BY or OVER; leave that out"
        );
    }
    without_absent_helpers(&mut expansion, state);
    // In parentheses, since the corrections go by how operators are written.
    let is_operand = !form.expansion.ends_with(')');
    let mut values: HashMap<_, _> = form.parameters().zip(arguments).collect();
    let spread = values.remove("format").map(|formats| match formats {
        Expr::Array(formats) if name.ends_with("strptime") => formats.elem,
        one => vec![one],
    });
    fill(&mut expansion, |name| {
        values.remove(name).map(|own| if is_operand { nested(own) } else { own })
    });
    if let (Some(formats), Expr::Function(Function { args: FunctionArguments::List(list), .. })) =
        (spread, &mut expansion)
    {
        list.args.splice(1.., formats.into_iter().map(unnamed));
    }
    *expr = if is_operand { nested(expansion) } else { expansion };
    Ok(())
}

/// JSON has no type of its own, so only its source tells it from other text.
fn gives_json(expr: &Expr) -> bool {
    let sources = ["fu_json_extract", "fu_json", "fu_try_json", "fu_to_json"];
    matches!(unnested(expr), Expr::Function(own) if name_of(own).is_some_and(|name| sources.contains(&name.as_str())))
}

/// Gives the aggregate in `expansion` the clauses of the `written` call. False if some are left over.
fn with_clauses(
    expansion: &mut Expr,
    written: &Function,
    is_descending: bool,
    state: &SessionState,
) -> bool {
    let FunctionArguments::List(given) = &written.args else { return true };
    let found = visit_expressions_mut(expansion, |part| {
        if let Expr::Function(own) = part
            && name_of(own).is_some_and(|name| state.aggregate_functions().contains_key(&name))
            && let FunctionArguments::List(list) = &mut own.args
        {
            let mut args = std::mem::take(&mut list.args);
            if let Some(direction) = args.get_mut(2).filter(|_| is_descending) {
                *direction = unnamed(Expr::value(Value::Boolean(true)));
            }
            let args = FunctionArguments::List(FunctionArgumentList { args, ..given.clone() });
            *own = Function { name: own.name.clone(), args, ..written.clone() };
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    found.is_break()
        || Expr::Function(Function { name: vec!["f".into()].into(), ..written.clone() })
            == call("f", [])
}

/// `fu_as_json` comes with the writer of files. Without it, only text is JSON.
fn without_absent_helpers(expansion: &mut Expr, state: &SessionState) {
    change_parts(expansion, |part| {
        if matches!(part, Expr::Function(own) if name_of(own).is_some_and(|name| name == "fu_as_json" && !has_function(state, &name)))
        {
            *part = Expr::Identifier("j".into());
        }
    });
}
