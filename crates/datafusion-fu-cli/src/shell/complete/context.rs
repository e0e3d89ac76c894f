//! Works out what may stand at the cursor, by walking into the brackets that hold it.

use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_fu::reference::{ArgumentKind, table_signatures};
use datafusion_fu_files::readers;

use super::clauses::{self, Cte, Source};
use super::tokens::{Item, items};

pub const KEYWORDS: &str = "ALL ANALYZE AND AS ASC ASOF BETWEEN BY CASE CAST COPY CREATE CROSS DELETE \
    DESC DESCRIBE DISTINCT DROP ELSE END EXCEPT EXISTS EXPLAIN EXTERNAL FALSE FILTER FROM FULL GROUP \
    HAVING ILIKE IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN LEFT LIKE LIMIT LOCATION NOT NULL \
    OFFSET ON OR ORDER OVER PARTITION PARTITIONED QUALIFY REPLACE RIGHT SELECT SET SHOW STORED \
    SUMMARIZE TABLE TABLES THEN TIMESTAMP TO TRUE UNION UPDATE USING VALUES VIEW WHEN WHERE WITH";
/// The keywords that an expression follows.
const BEFORE_OPERAND: &str = "ALL AND BETWEEN BY CASE DISTINCT ELSE FROM HAVING ILIKE LIKE NOT ON OR QUALIFY SELECT SET THEN WHEN WHERE";
/// In their brackets, `FROM` is followed by no table.
const FUNCTIONS_WITH_FROM: &str = "EXTRACT OVERLAY SUBSTRING TRIM";
/// Each level takes a pass over its tokens.
const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub enum Expected {
    #[default]
    Keyword,
    Table,
    Path,
    /// One of these, or one more table if the function takes that.
    Argument {
        names: Vec<&'static str>,
        or_table: bool,
    },
    Operand,
    /// What follows an operand, which is mostly a keyword.
    Operator,
}

#[derive(Default)]
pub struct Context {
    pub expected: Expected,
    /// The `a` and `b` of `a.b.`, before the cursor.
    pub qualifiers: Vec<String>,
    /// The tables whose columns are in scope, the innermost last.
    pub sources: Vec<Source>,
    pub ctes: Vec<Cte>,
    pub aliases: Vec<String>,
}

/// What a table function takes.
struct Parameters {
    /// What its first arguments are, and how many.
    leading: (Expected, usize),
    takes_more_tables: bool,
    named: Vec<(&'static str, ArgumentKind)>,
}

impl Parameters {
    fn of(function: Item) -> Option<Self> {
        let ours = table_signatures().find(|own| function.is(own.name)).map(|own| Self {
            leading: (Expected::Table, own.tables.len()),
            takes_more_tables: own.takes_more_tables,
            named: own.arguments.iter().map(|argument| (argument.name, argument.kind)).collect(),
        });
        ours.or_else(|| {
            let (_, options) = readers().find(|(name, _)| function.is(name))?;
            let named = options.into_iter().map(|name| (name, ArgumentKind::Constant)).collect();
            Some(Self { leading: (Expected::Path, 1), takes_more_tables: false, named })
        })
    }
}

impl Context {
    pub fn of(statement: &[Token]) -> Self {
        let mut context = Self::default();
        // The items within the current brackets, the item before those, and what they are a call of.
        let (mut level, mut opener, mut call) = (items(statement), None::<Item>, None);
        for _ in 0..MAX_DEPTH {
            let Some(at) = level.iter().position(|item| item.has_cursor()) else { break };
            let holder = level[at];
            let previous = at.checked_sub(1).map(|at| level[at]);
            let function = previous.filter(|_| holder.is_group()).and_then(Parameters::of);
            // A call begins at its name, and a qualified name at its first part.
            let mut start = at - usize::from(function.is_some());
            context.qualifiers.clear();
            while let [.., name, period] = &level[..start]
                && *period.token() == Token::Period
                && let Some(name) = name.name()
            {
                context.qualifiers.insert(0, name);
                start -= 2;
            }
            match call.take() {
                Some(parameters) => context.enter_call(&level, start, parameters),
                None => context.enter_query(&level, start, opener),
            }
            if !holder.is_group() {
                break;
            }
            let is_table = matches!(
                context.expected,
                Expected::Table | Expected::Argument { or_table: true, .. }
            );
            let is_lateral = previous.is_some_and(|item| item.is("LATERAL"));
            if is_table && !is_lateral || previous.is_some_and(|item| item.is("AS MATERIALIZED")) {
                context.sources.clear();
                context.aliases.clear();
            }
            call = function.filter(|_| is_table);
            (level, opener) = (holder.inside(), previous);
        }
        context
    }

    /// `opener` is the item before the brackets around `level`.
    fn enter_query(&mut self, level: &[Item], start: usize, opener: Option<Item>) {
        let before = &level[..start];
        let has_tables = !opener.is_some_and(|name| name.is(FUNCTIONS_WITH_FROM));
        if has_tables {
            self.sources.extend(clauses::sources(clauses::branch(level)));
        }
        self.ctes.extend(clauses::ctes(before));
        if clauses::is_in_clause(before, "GROUP HAVING QUALIFY ORDER") {
            self.aliases.extend(clauses::aliases(before));
        }
        self.expected = match before {
            _ if has_tables && clauses::expects_table(before) => Expected::Table,
            [] if self.sources.is_empty() => Expected::Keyword,
            _ => in_expression(before),
        };
    }

    fn enter_call(&mut self, level: &[Item], start: usize, parameters: Parameters) {
        let is_comma = |item: &Item| *item.token() == Token::Comma;
        let arguments: Vec<_> = level.split(is_comma).collect();
        let index = level[..start].iter().filter(|item| is_comma(item)).count();
        let own = level[..start].rsplit(is_comma).next().unwrap_or_default();
        let is_named = |argument: &[Item]| {
            argument.get(1).is_some_and(|sign| matches!(sign.token(), Token::RArrow | Token::Eq))
        };
        let gives = |argument: &[Item], name| is_named(argument) && argument[0].is(name);
        let Parameters { leading: (leading, count), takes_more_tables, named } = parameters;
        self.expected = match named.iter().find(|(name, _)| gives(own, name)) {
            Some((_, ArgumentKind::Constant)) => Expected::Keyword,
            Some(_) => {
                let tables = arguments.iter().take_while(|argument| !is_named(argument));
                self.sources.extend(tables.filter_map(|table| clauses::source(table)));
                in_expression(own)
            }
            None if !own.is_empty() => Expected::Keyword,
            None if index < count => leading,
            None => {
                let is_given = |name| arguments.iter().any(|argument| gives(argument, name));
                let follows_named = arguments[..index].iter().any(|argument| is_named(argument));
                Expected::Argument {
                    names: named.iter().map(|own| own.0).filter(|name| !is_given(name)).collect(),
                    or_table: takes_more_tables && !follows_named,
                }
            }
        };
    }
}

fn in_expression(before: &[Item]) -> Expected {
    let [earlier @ .., last] = before else { return Expected::Operand };
    let is_operand = match last.token() {
        Token::Word(_) if last.is("AS") => return Expected::Keyword,
        Token::Word(_) => !last.is(BEFORE_OPERAND),
        // The star of `SELECT *`, and not that of a product.
        Token::Mul => earlier.last().is_some_and(|item| {
            item.is("SELECT DISTINCT") || matches!(item.token(), Token::Comma | Token::Period)
        }),
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => true,
        _ => last.is_group(),
    };
    if is_operand { Expected::Operator } else { Expected::Operand }
}
