//! Refuses statements whose trees would be too deep for the stack. The parser limits nesting, but
//! not chains such as `1 + 1 + ...` or `... UNION ALL ...`, which are trees as deep as they are
//! long.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

const MAX_CHAIN: usize = 10_000;
const MAX_RELATIONS: usize = 2_000;

/// The text within one pair of brackets.
#[derive(Default)]
struct Level {
    /// Tokens in the current item of a list.
    chain: usize,
    /// The longest chain in brackets within the current item.
    inner: usize,
    /// The longest chain of the earlier items.
    longest: usize,
    in_from: bool,
}

impl Level {
    fn end_item(&mut self) -> usize {
        self.longest = self.longest.max(self.chain + self.inner);
        (self.chain, self.inner) = (0, 0);
        self.longest
    }

    fn close(&mut self, outer: Option<Self>) {
        let inner = self.end_item();
        *self = outer.unwrap_or_default();
        self.inner = self.inner.max(inner);
    }
}

/// The limits fall with the stacks, which are `shrinkage` times smaller than usual.
pub fn check(sql: &str, shrinkage: usize) -> Result<()> {
    let (max_chain, max_relations) = (MAX_CHAIN / shrinkage, MAX_RELATIONS / shrinkage);
    let cause = if shrinkage > 1 { ", or raise ulimit -v" } else { "" };
    if sql.len() <= max_relations {
        return Ok(());
    }
    // What does not tokenize is left for the parser to report.
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    let (mut level, mut outer, mut relations) = (Level::default(), Vec::new(), 0);
    for token in tokens {
        match token {
            Token::Whitespace(_) => continue,
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push(std::mem::take(&mut level))
            }
            Token::RParen | Token::RBracket | Token::RBrace => level.close(outer.pop()),
            Token::Comma => {
                relations += usize::from(level.in_from);
                level.end_item();
            }
            Token::Word(word) => match word.keyword {
                Keyword::SELECT | Keyword::VALUES | Keyword::JOIN => {
                    relations += 1;
                    level.in_from = word.keyword == Keyword::JOIN;
                    level.end_item();
                }
                Keyword::CASE => outer.push(std::mem::take(&mut level)),
                Keyword::WHEN => _ = level.end_item(),
                Keyword::END => level.close(outer.pop()),
                Keyword::FROM => level.in_from = true,
                Keyword::BY | Keyword::WHERE => level.in_from = false,
                _ => {}
            },
            _ => {}
        }
        level.chain += 1;
        if outer.len() + level.chain + level.inner > max_chain {
            return plan_err!(
                "an expression is too long: the limit is {max_chain} words and symbols in one \
                 chain; write IN (...) or a join in place of many ORs{cause}"
            );
        }
        if relations > max_relations {
            return plan_err!(
                "the statement is too long: the limit is {max_relations} SELECTs and joins; read \
                 many files with one glob, or save steps with CREATE TABLE{cause}"
            );
        }
    }
    Ok(())
}
