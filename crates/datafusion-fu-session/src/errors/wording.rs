//! DataFusion's messages in SQL's words, with none of Rust's.

use std::sync::LazyLock;

use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion_fu::dialect::type_name;
use regex::{Captures, Regex};

use super::place::{Place, Source};

const STATEMENTS: [&str; 10] = [
    "SELECT",
    "CREATE",
    "INSERT",
    "UPDATE",
    "DELETE",
    "DESCRIBE",
    "EXPLAIN",
    "SUMMARIZE",
    "WITH",
    "COPY",
];

/// A pattern for the whole of a message, and what to say in its place. `${t1}` and so on are types.
const REWORDED: &[(&str, &str)] = &[
    (
        r"Cannot cast string '(?<a>.*)' to value of (?<t1>.*) type",
        "cannot read '${a}' as ${t1}; TRY_CAST gives NULL for such values",
    ),
    (
        r"Can't cast value (?<a>.*) to type (?<t1>.*)",
        "${a} does not fit ${t1}; cast it to a wider type, or use TRY_CAST",
    ),
    (
        r"Cannot (coerce arithmetic expression|infer common argument type for \w+( boolean)? operation|get result type for \w+ operation) (?<t1>.*?) (?<a>[^\w ,]+|AND|OR|IS[A-Z ]*FROM) (?<t2>.*?)( to valid types.*|: .*)?",
        "there is no operator ${t1} ${a} ${t2}; cast one side, as in x::BIGINT",
    ),
    (
        r".*No function matches the given name and argument types '(?<a>\w+)\((?<t1>.*?)\)'\..*Candidate functions:\s*(?<t2>[^\n]*).*",
        "${a} does not take (${t1}); write ${t2}, or cast the arguments",
    ),
    (
        r"Function '(?<a>\w+)' does not take these arguments: .* but received \w+ \(DataType: (?<t1>.*)\);.*",
        "${a} does not take ${t1}; cast the argument, as in x::DOUBLE",
    ),
    (
        r#"Column in (?<b>[A-Z ]+) must be in GROUP BY .*column "([^"]*\.)?(?<a>[^"]*)" must appear.*"#,
        "${a} in ${b} must be in GROUP BY or in an aggregate; add it there, or write any_value(${a})",
    ),
    (
        r"Projections require unique expression names .*",
        "two columns of a SELECT have one name; give one an alias, or use * EXCLUDE or * REPLACE",
    ),
    (
        r"Unsupported SQL type (?<a>.*)",
        "there is no type ${a}; write one such as BIGINT, DOUBLE, DECIMAL(18, 2), VARCHAR, DATE or TIMESTAMP",
    ),
    (
        r"Unsupported CAST from (?<t1>.*) to (?:Large)?Utf8(?:View)?",
        "${t1} cannot be cast to VARCHAR; write to_json(x) for its text",
    ),
    (
        r"Unsupported CAST from (?<t1>.*) to (?<t2>.*)",
        "${t1} cannot be cast to ${t2}; try a cast to VARCHAR first",
    ),
    (
        r"Unsupported SQL statement: (?<a>\w+( [A-Z]+\b)?).*",
        "${a} is not supported; dfu has queries, COPY, and CREATE, INSERT, UPDATE, DELETE and DROP for tables",
    ),
    (
        r"Unsupported ast node (in sqltorel: )?(?<a>\w+).*",
        "this syntax (${a}) is not supported; docs/sql.md says what is",
    ),
    (r"Divide by zero( error)?", "division by zero; write x / nullif(y, 0) for NULL"),
];

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    REWORDED.iter().map(|(pattern, _)| compiled(&format!("(?s)^{pattern}$"))).collect()
});
static TYPE: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"\b[A-Z]\w+(\([^()]*(\([^()]*\)[^()]*)*\))?"));
/// Where a value in Rust's debug notation starts, as in `Ident { value: "x"`.
static DUMP: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"[,:]? (got:? )?\[?(\w+\(\[?)*[A-Z]\w+ \{ \w+: "));

fn with_sql_types(text: &str) -> String {
    let name = |found: &Captures| {
        found[0].parse::<DataType>().map_or(found[0].to_owned(), |own| type_name(&own))
    };
    TYPE.replace_all(text, name).replace("String", "VARCHAR")
}

fn reworded(message: &str) -> Option<String> {
    let mut rules = PATTERNS.iter().zip(REWORDED);
    let (found, wording) =
        rules.find_map(|(pattern, (_, wording))| Some((pattern.captures(message)?, wording)))?;
    let part = |name: &str| {
        let text = found.name(name).map_or("", |part| part.as_str());
        if name.starts_with('t') { with_sql_types(text) } else { text.to_owned() }
    };
    // In one pass, since a part may be the user's text.
    let mut pieces = wording.split("${");
    let first = pieces.next()?.to_owned();
    let rest = pieces.filter_map(|piece| piece.split_once('}'));
    Some(rest.fold(first, |all, (name, after)| all + &part(name) + after))
}

/// The message of `error`, if that is one of DataFusion's kinds that are about the query.
pub fn tidy(error: &DataFusionError) -> Option<String> {
    let (message, end) = match error {
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => {
            (message.clone(), "")
        }
        DataFusionError::NotImplemented(message) => (message.clone(), " (not supported)"),
        DataFusionError::Internal(message) => {
            (format!("internal error, please report it: {message}"), "")
        }
        DataFusionError::ArrowError(cause, _) => match cause.as_ref() {
            ArrowError::CastError(message) | ArrowError::ParseError(message) => {
                (message.clone(), "")
            }
            other => (other.to_string(), ""),
        },
        _ => return None,
    };
    Some(reworded(&message).unwrap_or_else(|| {
        let message = DUMP.find(&message).map_or(message.as_str(), |dump| &message[..dump.start()]);
        let says_so = message.to_lowercase().contains("support");
        format!("{message}{}", if says_so { "" } else { end })
    }))
}

pub fn of_syntax(message: &str, source: &Source, place: Place) -> String {
    let (at, found) = (source.index_of(place), message.replace("found: EOF", "found: the end"));
    let message = found.replacen("Expected: ", "expected ", 1).replacen(", found: ", ", found ", 1);
    let message = DUMP.find(&message).map_or(message.as_str(), |dump| &message[..dump.start()]);
    let first =
        source.tokens.first().filter(|_| at == 0).map(|word| word.to_string().to_uppercase());
    let near =
        first.and_then(|word| STATEMENTS.iter().find(|own| strsim::osa_distance(own, &word) == 1));
    near.map_or(message.to_owned(), |word| format!("{message}; did you mean {word}?"))
}
