//! Hints for a function, table or column that does not exist. Meaning comes before spelling.

use datafusion::common::{Column, SchemaError};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_fu::dialect::aliases;
use datafusion_fu::reference::{FunctionKind, functions};
use datafusion_fu_files::{has_format, looks_like_path};
use itertools::Itertools;

use super::place::{Place, Source};

const NAMES_SHOWN: usize = 8;

/// Other engines' functions, and ours for the same job.
const BY_MEANING: &[(&str, &str)] = &[
    (
        "dateadd timestampadd adddate add_days add_months date_sub datesub subdate",
        "x + n * INTERVAL '1 day', or date_diff('day', a, b) for a distance",
    ),
    (
        "to_days to_hours to_minutes to_seconds to_weeks to_months to_years make_interval",
        "n * INTERVAL '1 day'",
    ),
    (
        "timestampdiff timestamp_diff months_between age",
        "date_diff('month', start, stop), or stop - start",
    ),
    ("getdate sysdate curdate get_current_timestamp", "now(), or current_date"),
    ("unix_timestamp epoch_us epoch_ns", "epoch(ts), or epoch_ms(ts)"),
    ("str_to_date parse_timestamp parse_date date_parse", "strptime(s, '%d/%m/%Y')"),
    ("format_date format_timestamp format_datetime", "strftime(ts, '%Y-%m-%d')"),
    ("make_timestamp", "make_date(y, m, d) + n * INTERVAL '1 hour'"),
    ("date", "CAST(x AS DATE)"),
    ("weekday", "dayofweek(x)"),
    ("weekofyear", "week(x)"),
    ("timezone convert_timezone from_utc_timestamp", "ts AT TIME ZONE 'Europe/Berlin'"),
    ("group_concat listagg", "string_agg(s, ',' ORDER BY x)"),
    ("collect_list collect_set", "array_agg(x), or array_agg(DISTINCT x)"),
    ("countif", "count_if(test)"),
    ("sumif sum_if", "sum(x) FILTER (WHERE test)"),
    ("argmax argmin", "max_by(x, y), or min_by(x, y)"),
    (
        "quantile percentile approx_quantile percentile_approx",
        "quantile_disc(x, 0.5), or streaming_quantile(x, 0.5)",
    ),
    ("uniq count_distinct", "count(DISTINCT x), or approx_count_distinct(x)"),
    ("histogram", "count_each(x)"),
    ("every", "bool_and(test)"),
    ("variance", "var_samp(x)"),
    ("product", "exp(sum(ln(x)))"),
    ("iif iff", "if(test, a, b)"),
    ("isnull", "coalesce(a, b), or x IS NULL"),
    ("charindex locate", "strpos(s, part)"),
    ("lcase ucase", "lower(s), or upper(s)"),
    ("size strlen array_size", "len(x)"),
    ("format printf", "concat(a, ' ', b)"),
    ("regexp_extract_all", "regexp_extract(s, pattern) for the first match, or regexp_count"),
    (
        "json_type json_typeof jsonb_typeof",
        "left(j->'$.a', 1), which is {, [ or \" for an object, an array or text",
    ),
    ("regexp_substr", "regexp_extract(s, pattern)"),
    (
        "regexp_split_to_array string_split_regex",
        "string_split(regexp_replace(s, pattern, ',', 'g'), ',') to cut at a pattern",
    ),
    ("regexp_full_match rlike", "regexp_like(s, '^(...)$')"),
    ("sign", "signum(x)"),
    ("ceiling", "ceil(x)"),
    ("hash", "md5(s), or sample_by_key(k, 0.01) to sample"),
    ("gen_random_uuid", "uuid()"),
    ("explode", "unnest(l)"),
    ("list_value list_pack", "[a, b]"),
    ("list_apply apply transform", "list_transform(l, x -> x + 1)"),
    ("list_aggregate list_reduce", "list_sum(l), list_avg(l), array_min(l) or array_max(l)"),
    ("struct_pack", "{a: 1, b: 2}"),
    ("struct_extract", "s.a, or s['a']"),
    (
        "get_json_object json_value json_extract_scalar json_extract_path_text jsonb_extract_path_text json_as_text",
        "j->>'$.a.b'",
    ),
    ("json_get json_get_json json_query json_extract_path", "j->'$.a.b'"),
    ("json_each json_array_elements jsonb_array_elements", "unnest(json_get_array(j, '$'))"),
    (
        "json_object json_build_object jsonb_build_object row_to_json to_jsonb json_group_array json_agg",
        "to_json({a: x, b: y}), or to_json(array_agg(x))",
    ),
    ("json_length json_object_keys", "json_array_length(j), or json_keys(j)"),
    ("pg_typeof", "typeof(x)"),
    ("columns", "* EXCLUDE (a, b), or the columns' names"),
    ("read_csv_auto", "read_csv('a.csv')"),
    ("read_json_auto read_ndjson", "read_json('a.json')"),
    ("parquet_scan", "read_parquet('a.parquet')"),
];

/// The one of `names` that is a slip of the fingers away from `name`.
fn nearest<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace(['_', ' '], "");
    let most = (name.chars().count() + 1) / 4;
    let distances =
        names.into_iter().map(|own| (strsim::osa_distance(&plain(name), &plain(own)), own));
    distances.filter(|(distance, _)| *distance <= most).min().map(|(_, own)| own)
}

fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = names.into_iter().unique().collect_vec();
    let rest =
        names.len().checked_sub(NAMES_SHOWN + 1).map(|more| format!("and {} more", more + 1));
    names.iter().take(NAMES_SHOWN).map(|name| spelled(name)).chain(rest).join(", ")
}

fn spelled(name: &str) -> String {
    datafusion::common::utils::quote_identifier(name).into_owned()
}

/// Every function that SQL can call in this session.
fn function_names(state: &SessionState) -> impl Iterator<Item = &str> {
    let built_in = (state.scalar_functions().keys())
        .chain(state.higher_order_functions().keys())
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys())
        .chain(state.table_functions().keys());
    let ours = functions().iter().map(|doc| doc.name).chain(aliases().iter().map(|own| own.name()));
    built_in
        .map(String::as_str)
        .chain(ours.map(|name| name as &str))
        .filter(|name| !name.starts_with("fu_"))
}

/// What to tell someone who has asked for the function `name`, which does not exist.
pub fn function_hint(name: &str, state: &SessionState) -> String {
    let by_meaning = BY_MEANING.iter().find(|(names, _)| names.split(' ').contains(&name));
    match (by_meaning, nearest(name, function_names(state))) {
        (Some((_, ours)), _) => format!("there is no function {name}; write {ours}"),
        (_, Some(other)) => format!("there is no function {name}; did you mean {other}?"),
        _ => format!("there is no function {name}; SHOW FUNCTIONS lists them"),
    }
}

pub fn of_function(
    message: &str,
    source: &Source,
    state: &SessionState,
) -> Option<(String, Option<Place>)> {
    let in_from = message.strip_prefix("table function '");
    let name =
        in_from.or(message.strip_prefix("Invalid function '"))?.split('\'').next()?.to_lowercase();
    let table_function =
        functions().iter().find(|doc| doc.name == name && doc.kind == FunctionKind::Table);
    let is_reader = name.starts_with("read_") && ["csv", "json", "parquet"].contains(&&name[5..]);
    let message = match () {
        () if !function_names(state).contains(&name.as_str()) && !is_reader => {
            function_hint(&name, state)
        }
        () if in_from.is_some() => format!("{name} gives no table; call it after SELECT"),
        () if table_function.is_some() || is_reader => {
            format!("{name} gives a table; write SELECT * FROM {name}(...)")
        }
        () if state.window_functions().contains_key(&name) => {
            format!("{name} is a window function; write {name}(...) OVER (ORDER BY x)")
        }
        () => format!(
            "{name} is no aggregate or window function, so it takes no OVER; leave that out"
        ),
    };
    Some((message, source.call_of(&name)))
}

pub fn of_table(
    message: &str,
    source: &Source,
    state: &SessionState,
) -> Option<(String, Option<Place>)> {
    let full = message.strip_prefix("table '")?.strip_suffix("' not found")?;
    let defaults = &state.config_options().catalog;
    let name = full.strip_prefix(&format!("{}.", defaults.default_catalog)).unwrap_or(full);
    let name = name.strip_prefix(&format!("{}.", defaults.default_schema)).unwrap_or(name);
    let first = name.split('.').next()?;
    let is_table = |at: usize| {
        ["FROM", "JOIN", "INTO", "TABLE", "DESCRIBE", "SUMMARIZE"]
            .iter()
            .any(|word| source.follows(at, word))
    };
    let at =
        source.find(first, is_table).or_else(|| source.find(first, |at| !source.is(at + 1, ".")));
    let schema = state.schema_for_ref(datafusion::common::TableReference::bare(""));
    let mut tables = schema.map(|schema| schema.table_names()).unwrap_or_default();
    tables.retain(|own| !looks_like_path(own));
    let steps =
        (0..source.tokens.len()).filter(|at| source.is(at + 1, "AS") && source.is(at + 2, "("));
    tables.extend(steps.map(|at| source.tokens[at].to_string()).filter(|own| own != name));
    tables.sort();
    let files = ["", ".parquet", ".csv", ".json"].map(|extension| format!("{name}{extension}"));
    let file = files.into_iter().find(|path| std::path::Path::new(path).exists());
    let file = file.or_else(|| has_format(name).then(|| name.to_owned()));
    let names = || tables.iter().map(String::as_str);
    let way_out = match (file, nearest(name, names())) {
        (Some(path), _) => format!("a path takes single quotes, as in '{path}'"),
        (_, Some(other)) => format!("did you mean {}?", spelled(other)),
        _ if tables.is_empty() => {
            "write a path in single quotes, or name one with --table".to_owned()
        }
        _ => format!("the tables are {}", some_of(names())),
    };
    Some((format!("table {name} not found; {way_out}"), at.map(|at| source.place(at))))
}

pub fn of_column(error: &SchemaError, source: &Source) -> Option<(String, Option<Place>)> {
    let mention = |column: &Column| {
        let is_qualified = |at: usize| source.follows(at, ".");
        let fits = |at: usize| match &column.relation {
            Some(table) => is_qualified(at) && source.follows(at - 1, table.table()),
            None => !is_qualified(at) && !source.is(at + 1, ".") && !source.is(at + 1, "=>"),
        };
        source.find(&column.name, |at| {
            fits(at) && !source.follows(at, "AS") && !source.is(at + 1, "(")
        })
    };
    let (column, message) = match error {
        SchemaError::FieldNotFound { field, valid_fields } => {
            let is_quoted = mention(field).is_some_and(|at| {
                matches!(&source.tokens[at].token, Token::Word(word) if word.quote_style == Some('"'))
            });
            (field, missing(field, valid_fields, is_quoted, source))
        }
        SchemaError::AmbiguousReference { field } => {
            let name = spelled(&field.name);
            (
                field,
                format!(
                    "Ambiguous column {name}: more than one has that name; put its table before it, as in t.{name}, or use another alias"
                ),
            )
        }
        _ => return None,
    };
    Some((message, mention(column).map(|at| source.place(at))))
}

fn missing(column: &Column, valid: &[Column], is_quoted: bool, source: &Source) -> String {
    let name = &column.name;
    let valid = valid.iter().filter(|own| !own.name.starts_with("__")).collect_vec();
    let tables = || {
        valid
            .iter()
            .filter_map(|own| Some(own.relation.as_ref()?.table()))
            .filter(|own| !looks_like_path(own))
    };
    if let Some(table) = column.relation.as_ref().filter(|own| !tables().contains(&own.table())) {
        let way_out = match tables().next() {
            Some(_) => format!("its tables are {}", some_of(tables())),
            None => "give the table that alias".to_owned(),
        };
        return format!("there is no table or struct {table} in this part of the query; {way_out}");
    }
    let own = valid.iter().filter(|own| {
        column.relation.is_none()
            || own.relation.as_ref().map(|t| t.table())
                == column.relation.as_ref().map(|t| t.table())
    });
    let names = || own.clone().map(|own| own.name.as_str());
    let is_alias =
        column.relation.is_none() && source.find(name, |at| source.follows(at, "AS")).is_some();
    let way_out = match nearest(name, names()) {
        Some(other) if other.eq_ignore_ascii_case(name) || !is_alias => format!("did you mean {}?", spelled(other)),
        _ if is_alias => "an alias is known only to GROUP BY, HAVING, QUALIFY, ORDER BY and outer queries, so repeat its expression".to_owned(),
        _ if is_quoted => format!("text takes single quotes, as in '{name}', and the columns are {}", some_of(names())),
        _ if names().next().is_none() => "text takes single quotes, and a column needs a table in FROM".to_owned(),
        _ => format!("the columns are {}", some_of(names())),
    };
    format!("there is no column {}; {way_out}", spelled(name))
}
