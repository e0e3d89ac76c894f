//! DataFusion's default grammar, with lambdas, `ORDER BY ALL`, and JSON's arrows binding tightly.

use std::any::TypeId;
use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{
    Expr, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::dialect::nodes::call;

#[derive(Debug)]
pub(super) struct Grammar {
    /// The functions that take lambdas. Anywhere else, `a -> b` reads JSON.
    higher_order: HashSet<String>,
}

impl Grammar {
    pub fn new(higher_order: HashSet<String>) -> Self {
        Self { higher_order }
    }
}

macro_rules! as_generic {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            GenericDialect.$feature()
        }
    )*};
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        GenericDialect.is_delimited_identifier_start(ch)
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        GenericDialect.is_identifier_start(ch)
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        GenericDialect.is_identifier_part(ch)
    }

    fn supports_order_by_all(&self) -> bool {
        true
    }

    // Otherwise `j->>'a' = 'x'` is `j->>('a' = 'x')`, and `'day ' || n + 1` adds 1 to text.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let just_below = match parser.peek_token_ref().token {
            Token::Arrow | Token::LongArrow => Precedence::DoubleColon,
            Token::StringConcat => Precedence::PlusMinus,
            _ => return None,
        };
        Some(Ok(self.prec_value(just_below) - 1))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let Token::Word(name) = &parser.peek_token_ref().token else { return None };
        let takes_lambdas = parser.peek_nth_token_ref(1).token == Token::LParen
            && self.higher_order.contains(&name.value.to_lowercase());
        takes_lambdas.then(|| call_with_lambdas(parser))
    }

    // Each method that `GenericDialect` has of its own.
    as_generic! {
        supports_unicode_string_literal supports_partition_by_after_order_by
        supports_array_join_syntax supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_connect_by supports_match_recognize
        supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom
        allow_extract_single_quotes supports_extract_comma_syntax
        supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause
        supports_explain_with_utility_options supports_limit_comma supports_update_order_by
        supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert supports_bitwise_shift_operators
        supports_comment_on supports_load_extension supports_named_fn_args_with_assignment_operator
        supports_struct_literal supports_empty_projections supports_nested_comments
        supports_multiline_comment_hints supports_user_host_grantee supports_string_escape_constant
        supports_array_typedef_with_brackets supports_match_against supports_set_names
        supports_comma_separated_set_assignments supports_filter_during_aggregation
        supports_select_wildcard_exclude supports_data_type_signed_suffix supports_interval_options
        supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_optimize_table
        supports_install supports_detach supports_prewhere supports_with_fill supports_limit_by
        supports_interpolate supports_settings supports_select_format
        supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }
}

/// The first argument is the list, so an arrow there is JSON's.
fn call_with_lambdas(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = parser.parse_identifier()?;
    parser.expect_token(&Token::LParen)?;
    let mut arguments = vec![parser.parse_expr()?];
    while parser.consume_token(&Token::Comma) {
        let parameters = parser.maybe_parse(parameters)?;
        let body = parser.parse_expr()?;
        arguments.push(match parameters {
            Some(params) => {
                let (body, syntax) = (Box::new(body), LambdaSyntax::Arrow);
                Expr::Lambda(LambdaFunction { params, body, syntax })
            }
            None => body,
        });
    }
    parser.expect_token(&Token::RParen)?;
    Ok(call(name, arguments))
}

/// `x ->`, `(x, y) ->` or `lambda x, y:`.
fn parameters(
    parser: &mut Parser,
) -> Result<OneOrManyWithParens<LambdaFunctionParameter>, ParserError> {
    let one = |parser: &mut Parser| match parser.peek_token_ref().token {
        Token::Word(_) => {
            Ok(LambdaFunctionParameter { name: parser.parse_identifier()?, data_type: None })
        }
        _ => parser.expected_ref("a name", parser.peek_token_ref()),
    };
    let (mut names, end) = if parser.parse_keyword(Keyword::LAMBDA) {
        (parser.parse_comma_separated(one)?, Token::Colon)
    } else if parser.consume_token(&Token::LParen) {
        let names = parser.parse_comma_separated(one)?;
        parser.expect_token(&Token::RParen)?;
        (names, Token::Arrow)
    } else {
        (vec![one(parser)?], Token::Arrow)
    };
    parser.expect_token(&end)?;
    Ok(match names.len() {
        1 => OneOrManyWithParens::One(names.remove(0)),
        _ => OneOrManyWithParens::Many(names),
    })
}
