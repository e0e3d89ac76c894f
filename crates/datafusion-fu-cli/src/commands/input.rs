//! Opens a table that a subcommand is given.

use std::path::Path;

use datafusion::prelude::DataFrame;
use datafusion_fu_session::{Failure, Session};

use super::query::read_file;

const QUERY_STARTS: [&str; 5] = ["select", "with", "values", "from", "table"];

pub struct Input {
    /// What the report calls it.
    pub name: String,
    pub rows: DataFrame,
}

/// `given` is a table's name, a path, a query or a `.sql` file, and a query is called `query_name`.
pub async fn open(session: &Session, given: &str, query_name: &str) -> Result<Input, Failure> {
    let (name, sql) = match () {
        () if is_query(given) => (query_name.to_owned(), given.to_owned()),
        () if given.to_lowercase().ends_with(".sql") => {
            (given.to_owned(), read_file(given.as_ref())?)
        }
        () => return Ok(Input { name: given.to_owned(), rows: session.table(given).await? }),
    };
    let rows = session.query(&sql).await.map_err(|error| Failure::from(error).at(&name))?;
    Ok(Input { name, rows })
}

fn is_query(given: &str) -> bool {
    let text = given.trim_start_matches(|c: char| c.is_whitespace() || c == '(');
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(0));
    let starts_like_one = QUERY_STARTS.iter().any(|start| word.eq_ignore_ascii_case(start))
        && rest.starts_with(|c: char| c.is_whitespace() || "(*'\"".contains(c));
    let starts_with_comment =
        text.starts_with("--") || (text.starts_with("/*") && text.contains(char::is_whitespace));
    (starts_like_one || starts_with_comment) && !Path::new(given).exists()
}
