//! Other engines' syntax that we lack, and what to write for it.

use super::place::{Place, Source};

/// How many tokens after the start of such syntax the parser may give up.
const REACH: usize = 3;

const NO_TRANSACTIONS: &str = "leave it out, since each statement is all or nothing by itself";
const NO_CATALOG: &str = "name a file's path in FROM, as in FROM 'events.parquet'";

/// Its tokens, its name, and the way out.
const KNOWN: &[(&str, &str, &str)] = &[
    ("USING SAMPLE", "USING SAMPLE", "write TABLESAMPLE (100 ROWS) or TABLESAMPLE (10 PERCENT)"),
    ("LATERAL VIEW", "LATERAL VIEW", "write FROM t, unnest(t.l) AS u"),
    (
        "WITH OFFSET",
        "WITH OFFSET",
        "write unnest(l) WITH ORDINALITY AS u(x, n), which counts from 1",
    ),
    ("SELECT TOP", "TOP", "write LIMIT at the end"),
    ("* *", "**", "write power(x, y)"),
    ("//", "//", "write /, which drops the remainder of integers"),
    ("GLOB", "GLOB", "write LIKE with % and _"),
    ("COLLATE", "COLLATE", "text compares by its bytes, so compare lower(s) to ignore case"),
    ("POSITIONAL JOIN", "POSITIONAL JOIN", "join on a row_number() of each table"),
    ("EXCLUDE CURRENT", "EXCLUDE in a frame", "take the row's own value from the result"),
    ("CROSS APPLY", "APPLY", "write CROSS JOIN LATERAL"),
    ("OUTER APPLY", "APPLY", "write LEFT JOIN LATERAL (...) ON true"),
    ("* RENAME", "* RENAME", "write * EXCLUDE (a), a AS b"),
    ("MATCH_RECOGNIZE", "MATCH_RECOGNIZE", "funnel(t, ...) finds steps in order"),
    ("#>", "#>", "write j->'$.a.b'"),
    ("#>>", "#>>", "write j->>'$.a.b'"),
    ("ON CONFLICT", "ON CONFLICT", "insert the rows, and keep each key's latest with dedup"),
    (
        "OR REPLACE INTO",
        "INSERT OR REPLACE",
        "insert the rows, and keep each key's latest with dedup",
    ),
    ("MERGE INTO", "MERGE", "write a new table from apply_changes(...) or dedup(...)"),
    ("RETURNING", "RETURNING", "select the rows in a statement of their own"),
    ("ALTER TABLE", "ALTER TABLE", "write CREATE OR REPLACE TABLE t AS SELECT ... FROM t"),
    (
        "CREATE INDEX",
        "an index",
        "leave it out; a filter skips the files and row groups that it can",
    ),
    ("CREATE MACRO", "a macro", "write CREATE VIEW, or the expression itself"),
    ("CREATE SEQUENCE", "a sequence", "number the rows with row_number() OVER ()"),
    ("CREATE TYPE", "CREATE TYPE", "use VARCHAR for an enum, and STRUCT for a record"),
    (
        "REFRESH MATERIALIZED",
        "REFRESH",
        "write CREATE OR REPLACE MATERIALIZED VIEW, or use dfu incremental",
    ),
];
/// The same for whole statements.
const STATEMENTS: &[(&str, &str)] = &[
    ("BEGIN", NO_TRANSACTIONS),
    ("COMMIT", NO_TRANSACTIONS),
    ("ROLLBACK", NO_TRANSACTIONS),
    ("ATTACH", NO_CATALOG),
    ("USE", NO_CATALOG),
    ("INSTALL", "leave it out, since JSON, Parquet and S3 are built in"),
    ("LOAD", "leave it out, since JSON, Parquet and S3 are built in"),
    ("PRAGMA", "write DESCRIBE t for a table's columns, and SET for a setting"),
    ("VACUUM", "leave it out"),
];

fn advice_at(source: &Source, at: usize) -> Option<(String, Option<Place>)> {
    let is_here =
        |words: &str| words.split(' ').enumerate().all(|(step, word)| source.is(at + step, word));
    let is_next = |step: usize, word: &str| source.is(at + step, word);
    let statements =
        STATEMENTS.iter().filter(|_| at == 0).map(|(word, way_out)| (*word, *word, *way_out));
    let known = KNOWN.iter().copied().chain(statements).find(|(words, ..)| is_here(words));
    let (name, way_out) = match known {
        Some((_, name, way_out)) => (name, way_out),
        None if is_here("LIMIT") && (is_next(2, "%") || is_next(2, "PERCENT")) => {
            ("LIMIT with a percentage", "write TABLESAMPLE (10 PERCENT) after the table")
        }
        None if is_here("FOR")
            && is_next(2, "IN")
            && source.find("PIVOT", |_| true).is_none()
            && source.find("[", |own| own < at).is_some() =>
        {
            (
                "a list comprehension",
                "write list_transform(l, x -> x + 1), and list_filter for its IF",
            )
        }
        None => return None,
    };
    Some((format!("{name} is not supported; {way_out}"), Some(source.place(at))))
}

/// For the parser's error at `place`.
pub fn near(source: &Source, place: Place) -> Option<(String, Option<Place>)> {
    // Other engines spell an as-of join in ways that do not parse, and some of those drop rows.
    if let Some(at) = source.find("ASOF", |_| true) {
        let advice = "an as-of join keeps every left row, and is written asof_join(a, b, key => k, \
            time => ts), or a ASOF JOIN b MATCH_CONDITION (a.ts >= b.ts) ON a.k = b.k";
        return Some((advice.to_owned(), Some(source.place(at))));
    }
    let at = source.index_of(place);
    (at.saturating_sub(REACH)..=at).rev().chain([0]).find_map(|at| advice_at(source, at))
}

/// For what parses, and is then refused.
pub fn anywhere(source: &Source) -> Option<(String, Option<Place>)> {
    (0..source.tokens.len()).find_map(|at| advice_at(source, at))
}
