//! An unfinished statement as tokens and bracketed groups, since no parser takes one.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace, Word};

/// Stands among the tokens in place of the word that is being completed.
const CURSOR: Token = Token::EOF;

/// The unfinished word before the cursor.
pub struct Partial<'a> {
    /// The quote that is open, if any.
    pub quote: Option<char>,
    /// As it is typed, without that quote.
    pub text: &'a str,
}

impl<'a> Partial<'a> {
    /// The one at the end of `typed`. There is none in a comment.
    pub fn at_end_of(typed: &'a str) -> Option<Self> {
        if let (tokens, true) = tokenize(typed) {
            let is_in_comment = !typed.ends_with('\n')
                && matches!(
                    tokens.last(),
                    Some(Token::Whitespace(Whitespace::SingleLineComment { .. }))
                );
            let text = &typed[typed.trim_end_matches(is_in_word).len()..];
            return (!is_in_comment).then_some(Self { quote: None, text });
        }
        ['\'', '"'].into_iter().find_map(|quote| {
            let (tokens, true) = tokenize(&format!("{typed}{quote}")) else { return None };
            let (Token::SingleQuotedString(text) | Token::Word(Word { value: text, .. })) =
                tokens.last()?
            else {
                return None;
            };
            let start = typed.strip_suffix(text.as_str()).filter(|s| s.ends_with(quote))?.len();
            Some(Self { quote: Some(quote), text: &typed[start..] })
        })
    }
}

pub fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The tokens up to any error, which print as they were typed, and whether that is all of `text`.
fn tokenize(text: &str) -> (Vec<Token>, bool) {
    let mut tokens = Vec::new();
    let mut tokenizer = Tokenizer::new(&GenericDialect, text).with_unescape(false);
    let is_whole = tokenizer.tokenize_with_location_into_buf(&mut tokens).is_ok();
    (tokens.into_iter().map(|token| token.token).collect(), is_whole)
}

/// The tokens of the statement that the cursor is in, with the cursor among them.
pub fn statement(before: &str, after: &str) -> Vec<Token> {
    let all = [tokenize(before).0, vec![CURSOR], tokenize(after).0].concat();
    let own = all.split(|token| *token == Token::SemiColon).find(|own| own.contains(&CURSOR));
    own.into_iter().flatten().filter(|t| !matches!(t, Token::Whitespace(_))).cloned().collect()
}

/// One token, or a group from its opening bracket to its closing one or the statement's end.
#[derive(Clone, Copy)]
pub struct Item<'a>(pub &'a [Token]);

fn depth_change(token: &Token) -> isize {
    match token {
        Token::LParen | Token::LBracket | Token::LBrace => 1,
        Token::RParen | Token::RBracket | Token::RBrace => -1,
        _ => 0,
    }
}

pub fn items(tokens: &[Token]) -> Vec<Item<'_>> {
    let mut depth = 0;
    let ends_item = |token: &Token| {
        depth = (depth + depth_change(token)).max(0);
        depth == 0
    };
    tokens.split_inclusive(ends_item).map(Item).collect()
}

pub fn sql(items: &[Item]) -> String {
    items.iter().flat_map(|item| item.0).map(Token::to_string).collect::<Vec<_>>().join(" ")
}

impl<'a> Item<'a> {
    pub fn token(self) -> &'a Token {
        &self.0[0]
    }

    pub fn has_cursor(self) -> bool {
        self.0.contains(&CURSOR)
    }

    pub fn is_group(self) -> bool {
        depth_change(self.token()) > 0
    }

    /// What is between a group's brackets.
    pub fn inside(self) -> Vec<Item<'a>> {
        let is_closed = self.0.iter().map(depth_change).sum::<isize>() == 0;
        items(self.0.get(1..self.0.len() - usize::from(is_closed)).unwrap_or_default())
    }

    /// Whether it is one of `keywords`, which are separated by spaces.
    pub fn is(self, keywords: &str) -> bool {
        matches!(self.token(), Token::Word(word) if word.quote_style.is_none()
            && keywords.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(&word.value)))
    }

    /// The name that it spells, as the planner takes it.
    pub fn name(self) -> Option<String> {
        match self.token() {
            Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_lowercase()),
            Token::Word(word) => Some(word.value.replace("\"\"", "\"")),
            _ => None,
        }
    }
}
