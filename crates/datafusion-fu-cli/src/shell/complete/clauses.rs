//! Finds the tables, CTEs and aliases among the items of one query, outside its brackets.

use datafusion::sql::sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::{Item, sql};

const CLAUSES: &str = "SELECT FROM WHERE GROUP HAVING QUALIFY WINDOW ORDER LIMIT SET VALUES";

/// A table as `FROM` or a table function takes it.
pub struct Source {
    /// What its columns are qualified with.
    pub name: Option<String>,
    pub sql: String,
}

pub struct Cte {
    pub name: String,
    /// `name AS (...)`
    pub sql: String,
    pub is_recursive: bool,
}

/// The side of any `UNION` or the like that has the cursor.
pub fn branch<'a, 'b>(items: &'b [Item<'a>]) -> &'b [Item<'a>] {
    let mut follows_star = false;
    let divides = |item: &Item| {
        let excludes = std::mem::replace(&mut follows_star, *item.token() == Token::Mul);
        item.is("UNION INTERSECT EXCEPT") && !excludes
    };
    items.split(divides).find(|side| side.iter().any(|item| item.has_cursor())).unwrap_or(items)
}

/// Whether the clause that is open after `before` is one of `clauses`.
pub fn is_in_clause(before: &[Item], clauses: &str) -> bool {
    let opens = |at: &usize| before[*at].is(CLAUSES) && !is_comparison(&before[..=*at]);
    (0..before.len()).rfind(opens).is_some_and(|at| before[at].is(clauses))
}

/// `IS [NOT] DISTINCT FROM`
fn is_comparison(items: &[Item]) -> bool {
    matches!(items, [.., distinct, from] if distinct.is("DISTINCT") && from.is("FROM"))
}

/// Whether a table comes after `before`.
pub fn expects_table(before: &[Item]) -> bool {
    match before {
        [] => false,
        [only] if only.is("DESC UPDATE") => true,
        [.., last] if *last.token() == Token::Comma => is_in_clause(before, "FROM"),
        [first, .., last] if first.is("DROP") => last.is("TABLE VIEW EXISTS"),
        [.., last] => {
            last.is("FROM JOIN LATERAL INTO DESCRIBE SUMMARIZE COPY") && !is_comparison(before)
        }
    }
}

pub fn sources(items: &[Item]) -> Vec<Source> {
    let starts = (1..items.len()).filter(|at| expects_table(&items[..*at]));
    starts.filter_map(|at| source(&items[at..])).collect()
}

/// The table that `items` begin with, unless the cursor is in it.
pub fn source(items: &[Item]) -> Option<Source> {
    let is_at = |at: usize, test: fn(Item) -> bool| items.get(at).copied().is_some_and(test);
    let mut end = 1;
    while is_at(end, |item| *item.token() == Token::Period) {
        end += 2;
    }
    let mut name = items.get(end - 1)?.name();
    // The brackets of `INSERT INTO t (a, b)` are no part of the table.
    let is_call = name.as_deref().is_some_and(|_| is_at(end, |item| item.is_group()))
        && !is_at(end + 1, |item| item.is("VALUES SELECT"));
    end += usize::from(is_call);
    let alias = end + usize::from(is_at(end, |item| item.is("AS")));
    if is_at(alias, may_be_alias) {
        name = items[alias].name();
        end = alias + 1 + usize::from(is_at(alias + 1, |item| item.is_group()));
    }
    let own = &items[..end];
    (!own.iter().any(|item| item.has_cursor())).then(|| Source { name, sql: sql(own) })
}

fn may_be_alias(item: Item) -> bool {
    matches!(item.token(), Token::Word(word) if !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword))
        && !item.is("ASOF VALUES TO")
}

/// Those that are whole within `before`.
pub fn ctes(before: &[Item]) -> Vec<Cte> {
    let Some(with) = before.iter().position(|item| item.is("WITH")) else { return Vec::new() };
    let is_recursive = before.get(with + 1).is_some_and(|item| item.is("RECURSIVE"));
    let list = &before[with + 1 + usize::from(is_recursive)..];
    let list = list.split(|item| item.is(CLAUSES)).next().unwrap_or_default();
    let cte = |own: &[Item]| match own {
        [name, .., body] if body.is_group() && own.iter().any(|item| item.is("AS")) => {
            Some(Cte { name: name.name()?, sql: sql(own), is_recursive })
        }
        _ => None,
    };
    list.split(|item| *item.token() == Token::Comma).filter_map(cte).collect()
}

/// The names that the `SELECT` list in `before` gives with `AS`.
pub fn aliases(before: &[Item]) -> Vec<String> {
    let places = (1..before.len()).filter(|at| before[at - 1].is("AS"));
    let places = places.filter(|at| is_in_clause(&before[..*at], "SELECT"));
    places.filter_map(|at| before[at].name()).collect()
}
