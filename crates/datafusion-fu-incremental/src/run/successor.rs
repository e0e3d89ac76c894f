//! Whether a run's answer may take the place of a published result.

use chrono::NaiveDate;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_fu_files::Parameters;
use serde_json::{Map, Value};

use crate::run::plan::RunPlan;
use crate::window::parse_date;

/// The values of the parameters that the run's query names.
pub(super) fn parameters(run_plan: &RunPlan) -> Result<Map<String, Value>> {
    let (given, mut used) = (Parameters::of(run_plan.state.config()), Map::new());
    for token in tokens(&run_plan.job.sql) {
        if let Token::Placeholder(name) = token
            && let Some(value) = given.value(&name)?
        {
            used.insert(name[1..].to_owned(), value.into());
        }
    }
    Ok(used)
}

/// `record` is the newest commit in `location`. A field that it lacks, because it is damaged or
/// older than the field, is no reason to refuse.
pub(super) fn check(run_plan: &RunPlan, record: &Value, location: &str) -> Result<()> {
    let (job, parameters) = (&run_plan.job, parameters(run_plan)?);
    let other_value =
        record["parameters"].as_object().into_iter().flatten().find_map(|(name, old)| {
            parameters.get(name).filter(|new| *new != old).map(|new| (name, old, new))
        });
    let last_day: Option<NaiveDate> = record["last_day"].as_str().and_then(parse_date);
    let end = run_plan.window.end();
    let holds = if record["query"].as_str().is_some_and(|query| tokens(query) != tokens(&job.sql)) {
        "the result of another query".to_owned()
    } else if let Some((name, old, new)) = other_value {
        format!("the result for ${name} = {old}, and this run has {new}")
    } else if let Some(old) = record["per_day"].as_bool().filter(|old| *old != job.per_day) {
        format!("a result {} per_day", if old { "with" } else { "without" })
    } else if let Some(last_day) = last_day.filter(|last_day| last_day > end) {
        format!("a result up to {last_day}, and this window ends on {end}")
    } else {
        return Ok(());
    };
    plan_err!(
        "incremental: {location} holds {holds}; publish to another folder, or replace it with --force"
    )
}

/// Layout, comments and the letter case of unquoted words make no other query.
fn tokens(sql: &str) -> Vec<Token> {
    let sql = sql.trim_start_matches('\u{feff}');
    let Ok(tokens) = Tokenizer::new(&GenericDialect, sql).tokenize() else {
        return vec![Token::SingleQuotedString(sql.to_owned())];
    };
    let plain = |token| match token {
        Token::Whitespace(_) | Token::SemiColon => None,
        Token::Word(word) if word.quote_style.is_none() => {
            Some(Token::make_word(&word.value.to_lowercase(), None))
        }
        Token::Placeholder(name) => Some(Token::Placeholder(name.to_lowercase())),
        token => Some(token),
    };
    tokens.into_iter().filter_map(plain).collect()
}
