//! Why a run ended early, and how that is told.

use std::any::Any;
use std::io;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion_fu_files::FileError;

/// An error as the user is told of it, or another reason to stop.
#[derive(Debug)]
pub enum Failure {
    /// The whole message.
    Error(String),
    /// The user cancelled it.
    Interrupted,
    /// The reader of the output has gone.
    ClosedPipe,
}

impl Failure {
    /// From what a thread has panicked with.
    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Self::Error(format!("internal error, please report it: {message}"))
    }

    /// Says where an error arose.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Error(message) => Self::Error(format!("{place}: {message}")),
            other => other,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Error(error.to_string()),
        }
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Error(error.to_string())
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Error(match error.find_root() {
            DataFusionError::External(cause) if cause.is::<FileError>() => cause.to_string(),
            DataFusionError::SQL(cause, _) => match cause.as_ref() {
                ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
                    format!("syntax: {message}")
                }
                ParserError::RecursionLimitExceeded => "the statement is nested too deeply; \
                    flatten it with WITH, or raise datafusion.sql_parser.recursion_limit with SET"
                    .to_owned(),
            },
            DataFusionError::ResourcesExhausted(message) => {
                format!("out of memory; raise --memory-limit or lower --threads\n{message}")
            }
            root => crate::errors::tidy(root).unwrap_or_else(|| root.strip_backtrace()),
        })
    }
}
