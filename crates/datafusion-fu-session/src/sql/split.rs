//! Cuts arriving text into statements, with the SQL tokenizer deciding which semicolons count.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

/// A statement, or a backslash command.
#[derive(Debug)]
pub struct Piece {
    /// As it was written.
    pub text: String,
    /// The line on which it starts, from 1.
    pub line: usize,
}

/// Cuts a script into pieces as it arrives.
#[derive(Debug, Default)]
pub struct Splitter {
    pending: String,
    lines_taken: usize,
    /// `pending` is whole tokens up to here.
    tokenized: usize,
    /// No statement ends before here.
    searched: usize,
    /// The character that must arrive before the open string or comment can end.
    awaited: Option<char>,
    /// Whether `pending` holds more than spaces and comments.
    has_sql: bool,
}

impl Splitter {
    /// Takes more of the script.
    pub fn push(&mut self, text: &str) {
        // Joining scripts with `cat` leaves byte-order marks between statements too.
        let text = if self.pending.is_empty() { text.trim_start_matches('\u{feff}') } else { text };
        self.pending.push_str(text);
    }

    /// Whether a statement or comment has begun and not ended.
    pub fn is_midway(&self) -> bool {
        !self.pending.trim().is_empty()
    }

    /// The next whole piece. Once the input has `ended`, the last needs no semicolon.
    pub fn next_piece(&mut self, ended: bool) -> Option<Piece> {
        loop {
            if !self.has_sql && self.pending.trim_start_matches([' ', '\t']).starts_with('\\') {
                let line_end = self.pending.find('\n').map(|end| end + 1);
                return line_end.or(ended.then_some(self.pending.len())).map(|end| self.take(end));
            }
            let end = match self.next_candidate() {
                Some(end) => end,
                None if ended && !self.pending.is_empty() => self.pending.len(),
                None => return None,
            };
            let is_last = ended && end == self.pending.len();
            let is_statement = self.tokenize_to(end);
            let is_open = self.tokenized < end;
            if is_statement || is_last || !(self.has_sql || is_open) {
                let has_sql = self.has_sql || (is_open && self.awaited != Some('\n'));
                let piece = self.take(end);
                if has_sql {
                    return Some(piece);
                }
            }
        }
    }

    /// The place after the next semicolon or line break that might be outside any token.
    fn next_candidate(&mut self) -> Option<usize> {
        if let Some(awaited) = self.awaited {
            let found = self.pending[self.searched..].find(awaited);
            self.searched = found.map_or(self.pending.len(), |at| self.searched + at);
            found?;
            self.awaited = None;
        }
        self.searched += self.pending[self.searched..].find([';', '\n'])? + 1;
        Some(self.searched)
    }

    /// Returns whether a statement ends at `end`.
    fn tokenize_to(&mut self, end: usize) -> bool {
        let text = &self.pending[self.tokenized..end];
        let mut tokens = Vec::new();
        let outcome =
            Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens);
        self.has_sql |=
            tokens.iter().any(|t| !matches!(t.token, Token::Whitespace(_) | Token::SemiColon));
        match (outcome, tokens.last()) {
            (Ok(()), Some(last)) if last.token != Token::SemiColon && text.ends_with(';') => {
                // The semicolon is in a `--` comment.
                self.tokenized += offset(text, last.span.start);
                self.awaited = Some('\n');
                false
            }
            (Ok(()), last) => {
                self.tokenized = end;
                last.is_some_and(|last| last.token == Token::SemiColon)
            }
            (Err(error), last)
                if error.message.contains("Unterminated") || error.message.contains("EOF") =>
            {
                let open = last.map_or(0, |last| offset(text, last.span.end));
                self.awaited = text[open..].chars().find(|c| "'\"`$/".contains(*c));
                self.tokenized += open;
                false
            }
            (Err(_), _) => {
                // No more text can mend it, so let the parser report it.
                self.has_sql = true;
                true
            }
        }
    }

    fn take(&mut self, end: usize) -> Piece {
        let rest = self.pending.split_off(end);
        let line = self.lines_taken + 1;
        let lines_taken = self.lines_taken + self.pending.matches('\n').count();
        let taken = std::mem::replace(self, Self { pending: rest, lines_taken, ..Self::default() });
        Piece { text: taken.pending, line }
    }
}

/// The byte offset of a location, whose line and column count characters from 1.
fn offset(text: &str, at: Location) -> usize {
    let line: usize = text.split_inclusive('\n').take(at.line as usize - 1).map(str::len).sum();
    line + text[line..].chars().take(at.column as usize - 1).map(char::len_utf8).sum::<usize>()
}
