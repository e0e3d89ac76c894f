//! From text to a syntax tree.

mod grammar;
mod statements;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{TokenWithSpan, Tokenizer};
use grammar::Grammar;

use super::{is_on, syntax};

/// Ours takes the place of DataFusion's default. Any other that the session has chosen stays.
fn grammar(state: &SessionState) -> Result<Box<dyn Dialect>> {
    let name = &state.config_options().sql_parser.dialect;
    let chosen = dialect_from_str(name).ok_or_else(|| plan_datafusion_err!("no dialect {name}"))?;
    Ok(match is_on(state) && chosen.is::<GenericDialect>() {
        true => Box::new(Grammar::new(state.higher_order_functions().keys().cloned().collect())),
        false => chosen,
    })
}

/// The tokens of `sql`, with its white space.
pub fn tokenize(state: &SessionState, sql: &str) -> Result<Vec<TokenWithSpan>> {
    let grammar = grammar(state)?;
    Ok(Tokenizer::new(grammar.as_ref(), sql).tokenize_with_location().map_err(ParserError::from)?)
}

fn with_parser<T>(
    state: &SessionState,
    tokens: Vec<TokenWithSpan>,
    parse: impl FnOnce(&mut DFParser) -> Result<T>,
) -> Result<T> {
    let (grammar, limit) = (grammar(state)?, state.config_options().sql_parser.recursion_limit);
    let tokens = if is_on(state) { statements::in_plain_sql(tokens)? } else { tokens };
    let builder = DFParserBuilder::new(tokens).with_dialect(grammar.as_ref());
    parse(&mut builder.with_recursion_limit(limit.get()).build()?)
}

/// One statement, in the dialect if that is on, and otherwise as DataFusion parses it.
pub fn parse(state: &SessionState, sql: &str) -> Result<Statement> {
    parse_tokens(state, tokenize(state, sql)?)
}

/// As [`parse`], from what [`tokenize`] gave.
pub fn parse_tokens(state: &SessionState, tokens: Vec<TokenWithSpan>) -> Result<Statement> {
    let mut statements = with_parser(state, tokens, |parser| parser.parse_statements())?;
    let count = statements.len();
    let Some(mut statement) = statements.pop_front().filter(|_| count == 1) else {
        return plan_err!("this takes a single SQL statement, got {count}; run one at a time");
    };
    if is_on(state) {
        syntax::name_columns(&mut statement)?;
    }
    Ok(statement)
}

/// As [`parse`], for one expression with no alias.
pub fn parse_expr(state: &SessionState, sql: &str) -> Result<Expr> {
    match with_parser(state, tokenize(state, sql)?, |parser| parser.parse_into_expr())? {
        parsed if parsed.alias.is_some() => {
            plan_err!("this takes an expression with no alias, got {parsed}; leave the name out")
        }
        parsed => Ok(parsed.expr),
    }
}
