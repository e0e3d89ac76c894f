//! Spellings that the parser lacks, turned into ones that it has by moving tokens.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use itertools::Itertools;

use crate::dialect::syntax::GROUP_BY;

type Tokens = Vec<TokenWithSpan>;

const QUERY_STARTS: [&str; 5] = ["SELECT", "FROM", "WITH", "VALUES", "TABLE"];
const QUERY_ENDS: [&str; 7] = ["ORDER", "LIMIT", "OFFSET", "FETCH", "UNION", "EXCEPT", "INTERSECT"];

fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(own) if own.quote_style.is_none() && own.value.eq_ignore_ascii_case(word))
}

/// Whether `tokens` start with these words and marks.
fn starts_with(tokens: &[TokenWithSpan], words: &[&str]) -> bool {
    let is = |(token, word): (&TokenWithSpan, &&str)| match *word {
        "(" => token.token == Token::LParen,
        word => is_word(token, word),
    };
    tokens.len() >= words.len() && tokens.iter().zip(words).all(is)
}

/// `template`, with one of `parts` in the place of each `?`.
fn spliced(template: &'static str, parts: &[&[TokenWithSpan]]) -> Tokens {
    let mut parts = parts.iter();
    let tokens = Tokenizer::new(&GenericDialect, template).tokenize().unwrap_or_default();
    let fill = |token| match token {
        Token::Whitespace(_) => Vec::new(),
        Token::Placeholder(_) => parts.next().map(|part| part.to_vec()).unwrap_or_default(),
        other => vec![TokenWithSpan::wrap(other)],
    };
    tokens.into_iter().flat_map(fill).collect()
}

/// `tokens` up to the first that passes `ends` outside brackets, or that ends the query; then the rest.
fn split(
    tokens: &[TokenWithSpan],
    ends: impl Fn(&TokenWithSpan) -> bool,
) -> (&[TokenWithSpan], &[TokenWithSpan]) {
    let mut depth = 0;
    let is_end = |token: &TokenWithSpan| {
        let is_outside = depth == 0;
        depth += match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => 1,
            Token::RParen | Token::RBracket | Token::RBrace => -1,
            _ => 0,
        };
        depth < 0 || (is_outside && (token.token == Token::SemiColon || ends(token)))
    };
    tokens.split_at(tokens.iter().position(is_end).unwrap_or(tokens.len()))
}

/// Takes the clause that starts with `words` off `tokens`. It ends at one of `next`.
fn clause<'a>(
    tokens: &mut &'a [TokenWithSpan],
    words: &[&str],
    next: &[&str],
) -> Option<&'a [TokenWithSpan]> {
    let body = tokens.get(words.len()..).filter(|_| starts_with(tokens, words))?;
    // Its first token may be a name such as `value`.
    let first = usize::from(matches!(body.first()?.token, Token::Word(_)));
    let is_next = |token: &_| next.iter().chain(&QUERY_ENDS).any(|word| is_word(token, word));
    let own;
    (own, *tokens) = body.split_at(first + split(&body[first..], is_next).0.len());
    Some(own)
}

/// Takes one table off `tokens`: a name, a path, a call or something in parentheses.
fn table<'a>(tokens: &mut &'a [TokenWithSpan]) -> Option<&'a [TokenWithSpan]> {
    let is = |at: usize, wanted: Token| tokens.get(at).is_some_and(|own| own.token == wanted);
    let mut end = match tokens.first()?.token {
        Token::Word(_) | Token::SingleQuotedString(_) => 1,
        Token::LParen => 0,
        _ => return None,
    };
    while end > 0 && is(end, Token::Period) {
        end += 2;
    }
    if is(end, Token::LParen) {
        end += split(&tokens[end + 1..], |_| false).0.len() + 2;
    }
    tokens.split_off(..end)
}

pub(super) fn in_plain_sql(written: Tokens) -> Result<Tokens> {
    let is_shown = |own: &&TokenWithSpan| !matches!(own.token, Token::Whitespace(_));
    let mut tokens: Tokens = written.iter().filter(is_shown).cloned().collect();
    let (mut at, mut has_changed) = (0, false);
    while at < tokens.len() {
        let (earlier, mut rest) = tokens.split_at(at);
        let new = match lacks_select(earlier, rest) {
            true => Some(spliced("SELECT *", &[])),
            false => replacement(earlier.last(), &mut rest)?,
        };
        if let Some(new) = new {
            let end = tokens.len() - rest.len();
            tokens.splice(at..end, new);
            has_changed = true;
        }
        at += 1;
    }
    Ok(if has_changed { tokens } else { written })
}

/// Whether `rest` starts a query such as `FROM t WHERE x > 1`.
fn lacks_select(earlier: &[TokenWithSpan], rest: &[TokenWithSpan]) -> bool {
    let is_any =
        |token: &TokenWithSpan, words: &[&str]| words.iter().any(|own| is_word(token, own));
    // It ends a `WITH` query, unless it ends a call in a select list.
    let ends_with_query = || {
        let mut depth = 0;
        let opening = earlier.iter().rposition(|own| {
            depth += i32::from(own.token == Token::RParen) - i32::from(own.token == Token::LParen);
            depth == 0
        });
        matches!(&earlier[..opening.unwrap_or(0)], [.., word] if is_word(word, "AS"))
    };
    let starts_query = || match earlier.last() {
        Some(last) if last.token == Token::RParen => ends_with_query(),
        Some(last) => last.token == Token::LParen || is_any(last, &["AS", "EXPLAIN", "ANALYZE"]),
        None => true,
    };
    let next_clause = || split(rest, |own| is_any(own, &["SELECT", "WHERE", "QUALIFY"])).1.first();
    is_word(&rest[0], "FROM")
        && starts_query()
        && next_clause().is_some_and(|own| is_any(own, &["WHERE", "QUALIFY"]))
}

/// What stands for the start of `tokens`, which is then taken off them.
fn replacement(
    before: Option<&TokenWithSpan>,
    tokens: &mut &[TokenWithSpan],
) -> Result<Option<Tokens>> {
    let follows = |words: &[&str]| before.is_some_and(|own| words.iter().any(|w| is_word(own, w)));
    // DataFusion decides for itself what to compute once.
    for (words, count, new) in [
        (&["AS", "MATERIALIZED", "("][..], 2, "AS"),
        (&["AS", "NOT", "MATERIALIZED", "("], 3, "AS"),
        (&["LATERAL", "UNNEST", "("], 2, "UNNEST"),
    ] {
        if starts_with(tokens, words) {
            *tokens = &tokens[count..];
            return Ok(Some(spliced(new, &[])));
        }
    }
    if starts_with(tokens, &["MATERIALIZED", "VIEW"]) && follows(&["CREATE", "REPLACE", "DROP"]) {
        *tokens = &tokens[2..];
        return Ok(Some(spliced("TABLE", &[])));
    }
    if starts_with(tokens, &["SET", "TIME", "ZONE"]) && before.is_none() {
        *tokens = &tokens[3..];
        return Ok(Some(spliced("SET TimeZone =", &[])));
    }
    let may_start_query = follows(&["AS", "EXPLAIN", "ANALYZE", "VERBOSE", "DESCRIBE"])
        || before.is_none_or(|own| matches!(own.token, Token::LParen | Token::RParen));
    let (first, mut rest) = (&tokens[0], &tokens[1..]);
    let new = match () {
        () if !may_start_query => None,
        () if is_word(first, "SUMMARIZE") && !follows(&["AS"]) => summarize(&mut rest),
        () if is_word(first, "PIVOT") => pivot(&mut rest)?,
        () if is_word(first, "UNPIVOT") => unpivot(&mut rest),
        () => None,
    };
    if new.is_some() {
        *tokens = rest;
    }
    Ok(new)
}

fn summarize(tokens: &mut &[TokenWithSpan]) -> Option<Tokens> {
    if starts_with(tokens, &["TABLE"]) {
        *tokens = &tokens[1..];
    }
    let (mut all, rest) = split(tokens, |_| false);
    *tokens = rest;
    if QUERY_STARTS.iter().any(|word| starts_with(all, &[word])) {
        return Some(spliced("SELECT * FROM profile((?)) ORDER BY position", &[all]));
    }
    let table = table(&mut all).filter(|_| all.is_empty())?;
    Some(spliced("SELECT * FROM profile((SELECT * FROM ?)) ORDER BY position", &[table]))
}

/// `PIVOT t ON k IN (...) [, ...] [USING aggregates] [GROUP BY keys]`
fn pivot(tokens: &mut &[TokenWithSpan]) -> Result<Option<Tokens>> {
    let parts = table(tokens).zip(clause(tokens, &["ON"], &["USING", "GROUP"]));
    let Some((table, on)) = parts else { return Ok(None) };
    let count = spliced("count(*)", &[]);
    let using = clause(tokens, &["USING"], &["GROUP"]).unwrap_or(&count);
    let (mut columns, mut lists) = (Vec::new(), Vec::new());
    for item in listed(on) {
        let (column, list) = split(item, |token| is_word(token, "IN"));
        let ([_, _, values @ .., _], true) = (list, starts_with(list, &["IN", "("])) else {
            let column = column.iter().join("");
            return plan_err!(
                "PIVOT takes a list of the values that become columns; write ON {column} IN ('a', 'b')"
            );
        };
        columns.push(column.to_vec());
        lists.push(values);
    }
    let values = match &lists[..] {
        [only] => only.to_vec(),
        _ => {
            let values = lists.iter().map(|list| listed(list).into_iter().map(<[_]>::to_vec));
            let tuple = |values| spliced("(?)", &[&joined(values)]);
            joined(values.multi_cartesian_product().map(tuple).collect())
        }
    };
    // The parser has no place for the keys, so they go as a call where a default would.
    let keys = clause(tokens, &["GROUP", "BY"], &[])
        .map(|keys| spliced("DEFAULT ON NULL (? (?))", &[&spliced(GROUP_BY, &[]), keys]));
    let parts = [table, using, &joined(columns), &values, &keys.unwrap_or_default()];
    Ok(Some(spliced("SELECT * FROM ? PIVOT (? FOR (?) IN (?) ?)", &parts)))
}

/// `UNPIVOT t ON columns [INTO NAME n VALUE v [, ...]]`
fn unpivot(tokens: &mut &[TokenWithSpan]) -> Option<Tokens> {
    let (table, on) = (table(tokens)?, clause(tokens, &["ON"], &["INTO"])?);
    let defaults = spliced("name value", &[]);
    let name = clause(tokens, &["INTO", "NAME"], &["VALUE", "VALUES"]).unwrap_or(&defaults[..1]);
    let values = clause(tokens, &["VALUE"], &[]).or_else(|| clause(tokens, &["VALUES"], &[]));
    let parts = [table, values.unwrap_or(&defaults[1..]), name, on];
    Some(spliced("SELECT * FROM ? UNPIVOT ((?) FOR ? IN (?))", &parts))
}

fn listed(mut tokens: &[TokenWithSpan]) -> Vec<&[TokenWithSpan]> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let (item, rest) = split(tokens, |token| token.token == Token::Comma);
        items.push(item);
        tokens = rest.get(1..).unwrap_or_default();
    }
    items
}

fn joined(items: Vec<Tokens>) -> Tokens {
    items.join(&TokenWithSpan::wrap(Token::Comma))
}
