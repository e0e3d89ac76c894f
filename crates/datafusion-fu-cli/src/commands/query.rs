//! Where a subcommand's one query comes from.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use datafusion_fu_session::Failure;

// A doc comment here would replace the description of the subcommand.
#[derive(clap::Args)]
pub struct QuerySource {
    /// The query; without it or -f, it is read from standard input
    #[arg(allow_hyphen_values = true)]
    sql: Option<String>,
    /// Read the query from this file; - is standard input
    #[arg(short, long, conflicts_with = "sql")]
    file: Option<PathBuf>,
}

impl QuerySource {
    /// If so, the query cannot read rows from there.
    pub fn is_standard_input(&self) -> bool {
        match (&self.sql, &self.file) {
            (Some(sql), _) => sql == "-",
            (_, Some(file)) => file == Path::new("-"),
            _ => true,
        }
    }

    pub fn read(&self) -> Result<String, Failure> {
        match (&self.sql, &self.file) {
            (None, None) if std::io::stdin().is_terminal() => Err(Failure::Error(
                "no query was given; pass it as an argument, with -f FILE or on standard input"
                    .to_owned(),
            )),
            (Some(sql), _) if !self.is_standard_input() => as_sql(Ok(sql.clone())),
            (_, Some(file)) if !self.is_standard_input() => read_file(file),
            _ => as_sql(std::io::read_to_string(std::io::stdin()))
                .map_err(|failure| failure.at("standard input")),
        }
    }
}

pub fn read_file(path: &Path) -> Result<String, Failure> {
    as_sql(std::fs::read_to_string(path)).map_err(|failure| failure.at(path.display()))
}

fn as_sql(text: std::io::Result<String>) -> Result<String, Failure> {
    match text {
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) if error.kind() != std::io::ErrorKind::InvalidData => Err(error.into()),
        _ => Err(crate::script::not_text()),
    }
}
