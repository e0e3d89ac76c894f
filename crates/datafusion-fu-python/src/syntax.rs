//! Python's names and values as nodes of a syntax tree, so that none is ever read as SQL.

use datafusion::sql::sqlparser::ast::{
    Array, CastKind, DictionaryField, Expr, Ident, Interval, UnaryOperator, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_fu_session::Session;
use pyo3::FromPyObject;

use crate::error::{Error, Result};

/// `Node` of `_values.py`, which lists the kinds.
#[derive(Debug, Clone, FromPyObject)]
pub struct Node {
    kind: String,
    pub text: String,
    pub items: Vec<Node>,
}

impl Node {
    /// The name that it is, if it is no more than that.
    pub fn name(&self) -> Option<&str> {
        (self.kind == "name").then_some(&self.text)
    }

    pub fn to_sql(&self, session: &Session) -> Result<Expr> {
        let text = self.text.clone();
        let items = || self.items.iter().map(|item| item.to_sql(session)).collect::<Result<_>>();
        let quoted = |text| Box::new(Expr::value(Value::SingleQuotedString(text)));
        Ok(match self.kind.as_str() {
            "null" => Expr::value(Value::Null),
            "boolean" => Expr::value(Value::Boolean(text == "true")),
            "integer" => {
                let digits = Expr::value(Value::Number(text.replace('-', ""), false));
                match text.starts_with('-') {
                    true => Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(digits) },
                    false => digits,
                }
            }
            "text" => *quoted(text),
            "bytes" => Expr::value(Value::HexStringLiteral(text)),
            "interval" => Expr::Interval(Interval {
                value: quoted(text),
                leading_field: None,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            }),
            "name" => Expr::Identifier(Ident::with_quote('"', text)),
            "sql" => Expr::Nested(Box::new(parse(&text, session)?)),
            "list" => Expr::Array(Array { elem: items()?, named: false }),
            "tuple" => Expr::Tuple(items()?),
            "struct" => {
                let field = |field: &Self| {
                    let key = Ident::with_quote('"', &field.text);
                    Ok(DictionaryField { key, value: Box::new(field.items[0].to_sql(session)?) })
                };
                Expr::Dictionary(self.items.iter().map(field).collect::<Result<_>>()?)
            }
            data_type => Expr::Cast {
                kind: CastKind::Cast,
                expr: quoted(text),
                data_type: Parser::new(&GenericDialect)
                    .try_with_sql(data_type)
                    .and_then(|mut parser| parser.parse_data_type())
                    .map_err(|error| Error::query(error.to_string()))?,
                array: false,
                format: None,
            },
        })
    }
}

fn parse(sql: &str, session: &Session) -> Result<Expr> {
    session.check_length(sql)?;
    // As a parameter's value, it could otherwise stand for itself.
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    if let Some(name) = tokens.iter().find(|token| matches!(token, Token::Placeholder(_))) {
        return Err(Error::query(format!("expr takes no parameter, got {name}; use it in sql()")));
    }
    Ok(datafusion_fu::dialect::parse_expr(&session.context().state(), sql)?)
}
