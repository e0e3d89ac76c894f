//! Tab completion, of whatever may stand at the cursor.

mod clauses;
mod columns;
mod context;
mod paths;
mod tokens;

use clap::ValueEnum;
use context::{Context, Expected, KEYWORDS};
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::TableReference;
use datafusion::common::utils::quote_identifier;
use datafusion::sql::sqlparser::keywords::RESERVED_FOR_COLUMN_ALIAS;
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_fu_session::Session;
use datafusion_fu_session::output::{Format, printable};
use rustyline::completion::Completer;
use tokens::{Partial, is_in_word};
use tokio::runtime::Handle;

use crate::help;

/// The line editor cannot list more.
const MAX_CANDIDATES: usize = u16::MAX as usize;

pub struct Completion {
    session: Session,
    runtime: Handle,
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        buffer: &str,
        at: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (typed, rest) = buffer.split_at(at);
        let line = typed.rsplit('\n').next().unwrap_or_default().trim_start();
        let (replaced, mut candidates) = match line.split_once(' ') {
            Some(("\\d", table)) => self.in_sql(&format!("DESCRIBE {table}"), rest),
            _ if line.starts_with('\\') => self.in_command(line),
            _ => self.in_sql(typed, rest),
        };
        candidates.retain(|candidate| printable(candidate) == *candidate);
        candidates.sort();
        candidates.dedup();
        if candidates.len() > MAX_CANDIDATES {
            // The first and the last stay, and so does what all have in common.
            candidates.drain(MAX_CANDIDATES - 1..candidates.len() - 1);
        }
        Ok((at - replaced, candidates))
    }
}

impl Completion {
    pub fn new(session: Session, runtime: Handle) -> Self {
        Self { session, runtime }
    }

    /// How many bytes before the cursor to replace, and with what.
    fn in_command(&self, line: &str) -> (usize, Vec<String>) {
        let (command, prefix) = line.split_once(' ').unwrap_or(("", line));
        let formats = Format::value_variants().iter().filter_map(Format::to_possible_value);
        let words: Vec<String> = match command {
            "" => help::command_names().map(String::from).collect(),
            "\\h" | "\\help" => help::function_names(self.session.context()).into_iter().collect(),
            "\\format" => formats.map(|format| format.get_name().to_owned()).collect(),
            "\\rows" => vec!["all".into()],
            "\\x" => vec!["on".into(), "off".into()],
            _ => Vec::new(),
        };
        let prefix = prefix.trim_start();
        (prefix.len(), matching(words, prefix).collect())
    }

    /// As [`in_command`](Self::in_command).
    fn in_sql(&self, typed: &str, rest: &str) -> (usize, Vec<String>) {
        let Some(Partial { quote, text }) = Partial::at_end_of(typed) else {
            return (0, Vec::new());
        };
        if quote == Some('\'') {
            let (folder, prefix) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
            let is_open =
                rest.chars().next().is_none_or(|c| c.is_whitespace() || ",;)]".contains(c));
            return (prefix.len(), paths::entries(folder, prefix, if is_open { "'" } else { "" }));
        }
        let replaced = text.len() + usize::from(quote.is_some());
        let after = rest.trim_start_matches(is_in_word);
        let closed = quote.and_then(|quote| after.strip_prefix(quote));
        let statement =
            tokens::statement(&typed[..typed.len() - replaced], closed.unwrap_or(after));
        let context = Context::of(&statement);
        if quote.is_none() {
            return (replaced, self.unquoted(&context, text));
        }
        let closing = if closed.is_some() { "" } else { "\"" };
        let quoted = |name: String| format!("\"{}{closing}", name.replace('"', "\"\""));
        (
            replaced,
            matching(self.names(&context), &text.replace("\"\"", "\"")).map(quoted).collect(),
        )
    }

    /// Offers only the likeliest kind of word that begins with `prefix`.
    fn unquoted(&self, context: &Context, prefix: &str) -> Vec<String> {
        let ctx = self.session.context();
        let names = || matching(self.names(context), prefix).map(spelled).collect::<Vec<_>>();
        let keywords = || {
            let shouts = prefix.starts_with(char::is_uppercase);
            let all = KEYWORDS.split(' ').filter(|_| !prefix.is_empty());
            let all = all.map(|word| if shouts { word.to_owned() } else { word.to_lowercase() });
            matching(all, prefix).collect::<Vec<_>>()
        };
        let paths = || {
            paths::entries("", prefix, "'")
                .iter()
                .map(|path| format!("'{path}"))
                .collect::<Vec<_>>()
        };
        let or = |first: Vec<String>, second: &dyn Fn() -> Vec<String>| {
            if first.is_empty() { second() } else { first }
        };
        let tables = || {
            let calls = matching(help::table_function_names(ctx), prefix).map(|name| name + "(");
            or(names().into_iter().chain(calls).collect(), &paths)
        };
        match &context.expected {
            _ if !context.qualifiers.is_empty() => names(),
            Expected::Keyword => keywords(),
            Expected::Path => paths(),
            Expected::Table => or(tables(), &keywords),
            Expected::Argument { names, or_table } => {
                let names = matching(names.iter().map(|name| format!("{name} => ")), prefix);
                names.chain(if *or_table { tables() } else { Vec::new() }).collect()
            }
            Expected::Operator | Expected::Operand if prefix.is_empty() => names(),
            Expected::Operator => or(keywords(), &names),
            Expected::Operand => or(names(), &|| {
                matching(help::expression_function_names(ctx), prefix).chain(keywords()).collect()
            }),
        }
    }

    /// The tables or the columns that may stand at the cursor.
    fn names(&self, context: &Context) -> Vec<String> {
        match context.expected {
            Expected::Table | Expected::Argument { or_table: true, .. } => self.tables(context),
            Expected::Operand | Expected::Operator => self.columns(context),
            _ => Vec::new(),
        }
    }

    fn tables(&self, context: &Context) -> Vec<String> {
        let any_table = match &context.qualifiers[..] {
            [] => TableReference::bare(""),
            [schema] => TableReference::partial(schema.as_str(), ""),
            [.., catalog, schema] => TableReference::full(catalog.as_str(), schema.as_str(), ""),
        };
        let schema = self.session.context().state().schema_for_ref(any_table);
        let ctes = context.ctes.iter().filter(|_| context.qualifiers.is_empty());
        let tables = schema.into_iter().flat_map(|schema| schema.table_names());
        tables.chain(ctes.map(|cte| cte.name.clone())).collect()
    }

    fn columns(&self, context: &Context) -> Vec<String> {
        let Context { qualifiers, sources, ctes, aliases, .. } = context;
        let table = qualifiers
            .first()
            .and_then(|first| sources.iter().rfind(|source| source.name.as_ref() == Some(first)));
        let (sources, path) = match table {
            Some(table) => (vec![table], &qualifiers[1..]),
            None => (sources.iter().collect(), &qualifiers[..]),
        };
        let tables = columns::of(&sources, ctes, &self.session, &self.runtime);
        let fields =
            tables.iter().filter_map(|columns| path.iter().try_fold(columns, struct_fields));
        let names = fields.flatten().map(|field| field.name());
        names.chain(aliases.iter().filter(|_| qualifiers.is_empty())).cloned().collect()
    }
}

fn struct_fields(fields: &Fields, name: impl AsRef<str>) -> Option<&Fields> {
    fields.iter().find_map(|field| match field.data_type() {
        DataType::Struct(inner) if field.name().eq_ignore_ascii_case(name.as_ref()) => Some(inner),
        _ => None,
    })
}

fn matching(words: impl IntoIterator<Item = String>, prefix: &str) -> impl Iterator<Item = String> {
    let prefix = prefix.to_lowercase();
    words.into_iter().filter(move |word| word.to_lowercase().starts_with(&prefix))
}

/// Quotes a name that SQL would otherwise read differently.
fn spelled(name: String) -> String {
    match Token::make_keyword(&name) {
        Token::Word(word) if RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword) => {
            format!("\"{name}\"")
        }
        _ => quote_identifier(&name).into_owned(),
    }
}
