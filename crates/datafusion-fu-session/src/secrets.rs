//! Keeps keys out of messages, plans and the shell's history.

use std::collections::BTreeSet;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion_fu_files::KEYS_GO_IN_VARIABLES;
use parking_lot::Mutex;

use crate::printable::printable_lines;

const VARIABLES: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
/// A variable's value that is shorter is a placeholder, and may be any word.
const SHORTEST: usize = 8;
/// How the names of keys end in DataFusion, DuckDB and Hadoop.
const NAMES: [&str; 6] =
    ["secret_access_key", "session_token", "aws.token", "secret.key", "session.token", "secret"];
/// Errors may quote a whole statement or value.
const MAX_MESSAGE_CHARS: usize = 8000;
const QUOTES: [char; 2] = ['\'', '"'];

/// The keys that statements have held, of which an error may quote any part.
#[derive(Default)]
pub struct Secrets(Mutex<BTreeSet<String>>);

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secrets")
    }
}

fn found_in(text: &str) -> Vec<String> {
    let set = VARIABLES.iter().filter_map(|name| Some(std::env::var(name).ok()?.trim().to_owned()));
    let set = set.filter(|value| value.len() >= SHORTEST && text.contains(value));
    set.chain(in_urls(text).chain(after_names(text)).map(str::to_owned)).collect()
}

/// The password of `s3://id:password@bucket`, which may hold slashes.
fn in_urls(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|url| {
        let url = url.split(|c: char| c.is_whitespace() || QUOTES.contains(&c)).next()?;
        let (user, password) = url.rsplit_once('@')?.0.split_once(':')?;
        Some(password).filter(|password| !password.is_empty() && !user.contains('/'))
    })
}

/// The value in `'aws.secret_access_key' 'value'`, `SET s3_session_token = value` and the like.
fn after_names(text: &str) -> impl Iterator<Item = &str> {
    let lower = text.to_ascii_lowercase();
    let ends = NAMES
        .iter()
        .flat_map(|name| lower.match_indices(name).map(|(at, name)| (name, at + name.len())));
    let value = |(name, end): (&str, usize)| {
        let rest = text[end..].strip_prefix(QUOTES).unwrap_or(&text[end..]).trim_start();
        // A column or a table may well be called `secret`.
        let mut signs = ["=", "TO ", "to "].into_iter().filter(|_| name != "secret");
        let assigned = signs.find_map(|sign| rest.strip_prefix(sign)).map(str::trim_start);
        match assigned.unwrap_or(rest).strip_prefix(QUOTES) {
            Some(quoted) => quoted.split(QUOTES).next(),
            None => assigned?.split(|c: char| c.is_whitespace() || "'\";,&)".contains(c)).next(),
        }
    };
    ends.filter_map(value).filter(|value| !value.is_empty()).collect::<Vec<_>>().into_iter()
}

impl Secrets {
    /// Whether `text` holds a key.
    pub fn are_in(text: &str) -> bool {
        !found_in(text).is_empty()
    }

    pub(crate) fn remember_those_in(&self, sql: &str) {
        self.0.lock().extend(found_in(sql).into_iter().filter(|secret| secret.len() >= SHORTEST));
    }

    /// `message` with no keys and no control characters, and cut short if it is very long.
    pub fn fit_to_show(&self, message: &str) -> String {
        let mut text = printable_lines(&self.hidden(message));
        if let Some((end, _)) = text.char_indices().nth(MAX_MESSAGE_CHARS) {
            text.replace_range(end.., "...");
        }
        text
    }

    /// `message` with `***` in place of each key.
    pub fn hidden(&self, message: &str) -> String {
        let hide = |message: String, secret: &String| message.replace(secret, "***");
        let message = self.0.lock().iter().fold(message.to_owned(), hide);
        let is_word =
            |secret: &String| secret.len() < SHORTEST && !message.contains(&format!(":{secret}@"));
        found_in(&message).iter().filter(|secret| !is_word(secret)).fold(message.clone(), hide)
    }
}

/// Other engines take keys in these statements, and a plan would show them.
pub fn refuse_in(statement: &Statement) -> Result<()> {
    let (urls, options) = match statement {
        Statement::Explain(explain) => return refuse_in(&explain.statement),
        Statement::CopyTo(copy) => (std::slice::from_ref(&copy.target), &copy.options),
        Statement::CreateExternalTable(table) => (&table.locations[..], &table.options),
        Statement::Statement(_) | Statement::Reset(_) => return Ok(()),
    };
    let is_key = |name: &str| NAMES.iter().any(|end| name.to_lowercase().ends_with(end));
    match urls.iter().any(|url| in_urls(url).next().is_some())
        || options.iter().any(|(name, _)| is_key(name))
    {
        true => plan_err!("{KEYS_GO_IN_VARIABLES}"),
        false => Ok(()),
    }
}
