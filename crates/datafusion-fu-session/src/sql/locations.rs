//! `COPY ... TO $path` and `LOCATION $path`, where the parser takes only a quoted text.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_fu_files::Parameters;

/// Parses `sql` with one token of text for each such parameter. `None` if it has none.
pub fn parse(state: &SessionState, sql: &str) -> Result<Option<Statement>> {
    let options = &state.config_options().sql_parser;
    let Some(dialect) = dialect_from_str(options.dialect) else { return Ok(None) };
    let Ok(mut tokens) = Tokenizer::new(dialect.as_ref(), sql).tokenize_with_location() else {
        return Ok(None);
    };
    let parameters = Parameters::of(state.config());
    let (mut is_location, mut has_any) = (false, false);
    for token in tokens.iter_mut().map(|spanned| &mut spanned.token) {
        if is_location
            && let Token::Placeholder(name) = token
            && let Some(path) = parameters.value(name)?
        {
            (*token, has_any) = (Token::SingleQuotedString(path.to_owned()), true);
        }
        is_location = match token {
            Token::Whitespace(_) => is_location,
            Token::Word(word) => matches!(word.keyword, Keyword::TO | Keyword::LOCATION),
            _ => false,
        };
    }
    if !has_any {
        return Ok(None);
    }
    let parser = DFParserBuilder::new(tokens).with_dialect(dialect.as_ref());
    let mut parser = parser.with_recursion_limit(options.recursion_limit.get()).build()?;
    let mut statements = parser.parse_statements()?;
    match statements.len() {
        1 => Ok(statements.pop_front()),
        count => plan_err!("this takes one statement, got {count}; run them one at a time"),
    }
}
