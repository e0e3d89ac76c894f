//! `FROM $path`, `COPY ... TO $path` and `LOCATION $path`, where the parser takes only a quoted text.

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_fu::dialect;
use datafusion_fu_files::Parameters;

/// Parses `sql` with one token of text for each such parameter. `None` if it has none.
pub fn parse(state: &SessionState, sql: &str) -> Result<Option<Statement>> {
    let mut tokens = dialect::tokenize(state, sql)?;
    let parameters = Parameters::of(state.config());
    let (mut last, mut has_any) = ([Keyword::NoKeyword; 2], false);
    for token in tokens.iter_mut().map(|spanned| &mut spanned.token) {
        let is_location = match last {
            [Keyword::DISTINCT, Keyword::FROM] => false,
            [_, word] => {
                matches!(word, Keyword::TO | Keyword::LOCATION | Keyword::FROM | Keyword::JOIN)
            }
        };
        if is_location
            && let Token::Placeholder(name) = token
            && let Some(path) = parameters.value(name)?
        {
            (*token, has_any) = (Token::SingleQuotedString(path.to_owned()), true);
        }
        last = match token {
            Token::Whitespace(_) => last,
            Token::Word(word) => [last[1], word.keyword],
            _ => [last[1], Keyword::NoKeyword],
        };
    }
    has_any.then(|| dialect::parse_tokens(state, tokens)).transpose()
}
