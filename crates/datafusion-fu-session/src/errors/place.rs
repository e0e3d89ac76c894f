//! Finds a place in a statement, and draws a caret under it.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use unicode_width::UnicodeWidthStr;

use crate::printable::printable;

/// How much of a long line is shown before the place, and in all.
const BEFORE: usize = 40;
const MOST: usize = 64;

/// Lines and columns count from 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    line: usize,
    column: usize,
    length: usize,
}

impl From<Span> for Place {
    fn from(Span { start, end }: Span) -> Self {
        let length =
            if start.line == end.line { end.column.saturating_sub(start.column) } else { 1 };
        Self { line: start.line as usize, column: start.column as usize, length: length as usize }
    }
}

pub struct Source<'a> {
    sql: &'a str,
    /// With no white space.
    pub tokens: Vec<TokenWithSpan>,
}

impl<'a> Source<'a> {
    pub fn new(sql: &'a str, state: &SessionState) -> Self {
        let mut tokens = datafusion_fu::dialect::tokenize(state, sql).unwrap_or_default();
        tokens.retain(|own| !matches!(own.token, Token::Whitespace(_)));
        Self { sql, tokens }
    }

    /// Whether token `at` is this name, keyword or mark, in any letter case.
    pub fn is(&self, at: usize, text: &str) -> bool {
        self.tokens.get(at).is_some_and(|own| match &own.token {
            Token::Word(word) => word.value.to_lowercase() == text.to_lowercase(),
            other => other.to_string() == text,
        })
    }

    pub fn follows(&self, at: usize, text: &str) -> bool {
        at > 0 && self.is(at - 1, text)
    }

    /// The first token that is `text` and passes `test`.
    pub fn find(&self, text: &str, test: impl Fn(usize) -> bool) -> Option<usize> {
        (0..self.tokens.len()).find(|at| self.is(*at, text) && test(*at))
    }

    pub fn place(&self, at: usize) -> Place {
        self.tokens[at].span.into()
    }

    /// The token that starts at `place`, or else the number of tokens.
    pub fn index_of(&self, place: Place) -> usize {
        let start = |own: Place| (own.line, own.column);
        self.tokens.partition_point(|own| start(own.span.into()) < start(place))
    }

    pub fn call_of(&self, function: &str) -> Option<Place> {
        self.find(function, |at| self.is(at + 1, "(")).map(|at| self.place(at))
    }

    /// The function, column, type or operator that a message is about.
    pub fn subject_of(&self, message: &str) -> Option<Place> {
        let after = |mark: &str| message.split_once(mark).map(|(_, rest)| rest);
        let only = |text: &str| {
            let at = self.find(text, |_| true)?;
            self.find(text, |other| other > at).is_none().then(|| self.place(at))
        };
        if let Some(column) = after("column \"").and_then(|rest| rest.split('"').next()) {
            let name = column.rsplit('.').next()?;
            return self.find(name, |at| !self.follows(at, "(")).map(|at| self.place(at));
        }
        if let Some(name) = after("Unsupported SQL type ") {
            return only(name);
        }
        if let Some(operation) = after(" expression ").or(after(" operation ")) {
            return operation
                .split(' ')
                .filter(|word| !word.contains(char::is_alphanumeric))
                .find_map(only);
        }
        let name = after("Function '").or(after("argument types '")).unwrap_or(message);
        self.call_of(name.split(['\'', ':', '(']).next()?)
    }

    /// A parser's message without its `at Line: 1, Column: 2`, and that place. With none, the end.
    pub fn place_in_message<'m>(&self, message: &'m str) -> (&'m str, Place) {
        let stated = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((
                message,
                Place { line: line.parse().ok()?, column: column.parse().ok()?, length: 1 },
            ))
        });
        let Some((message, place)) = stated else {
            let end = self.tokens.last().map(|last| Span::new(last.span.end, last.span.end).into());
            return (message, end.unwrap_or(Place { line: 1, column: 1, length: 1 }));
        };
        (message, self.tokens.get(self.index_of(place)).map_or(place, |own| own.span.into()))
    }

    /// The line of `place` and a caret under it, each after a line break.
    pub fn excerpt(&self, place: Place, first_line: usize) -> String {
        let line = self.sql.split('\n').nth(place.line.saturating_sub(1)).unwrap_or_default();
        let line: Vec<_> =
            line.trim_end().chars().map(|own| if own == '\t' { ' ' } else { own }).collect();
        let at = place.column.saturating_sub(1).min(line.len());
        let start = if line.len() > MOST { at.saturating_sub(BEFORE) } else { 0 };
        let end = line.len().min(start + MOST);
        let shown =
            |from: usize, to: usize| printable(&String::from_iter(&line[from..to])).into_owned();
        let dots = |is_cut: bool| if is_cut { "..." } else { "" };
        let number = first_line + place.line.saturating_sub(1);
        let before = format!("LINE {number}: {}{}", dots(start > 0), shown(start, at));
        let carets = "^".repeat(shown(at, end.min(at + place.length)).width().max(1));
        let indent = " ".repeat(before.width());
        format!("\n{before}{}{}\n{indent}{carets}", shown(at, end), dots(end < line.len()))
    }
}
