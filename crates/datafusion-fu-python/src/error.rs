//! From the engine's errors to the package's exceptions.

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion_fu_session::{Failure, Secrets};
use pyo3::{PyErr, import_exception};

import_exception!(datafusion_fu._errors, ExecutionError);
import_exception!(datafusion_fu._errors, FileError);
import_exception!(datafusion_fu._errors, MemoryLimitError);
import_exception!(datafusion_fu._errors, QueryError);

/// Where a message names a flag of `dfu`, and what Python has for it.
const FLAGS: [(&str, &str); 6] = [
    ("raise --memory-limit or lower --threads", "raise memory_limit or lower threads in connect()"),
    ("; add --param ", "; add it to params, as "),
    ("replace it with --force", "replace it with force=True"),
    ("--as-text takes", "as_text takes"),
    ("print the result with --format", "read the result with arrow()"),
    ("=VALUE", ""),
];

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Error {
    kind: Kind,
    failure: Failure,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Query,
    File,
    Memory,
    Execution,
}

impl Error {
    /// The caller has asked for something that cannot be planned.
    pub fn query(message: impl Into<String>) -> Self {
        Self { kind: Kind::Query, failure: Failure::Error(message.into()) }
    }

    pub fn execution(message: impl Into<String>) -> Self {
        Failure::Error(message.into()).into()
    }

    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { failure: self.failure.at(place), ..self }
    }

    /// It holds no NUL, on which Arrow's C stream would abort.
    pub fn message(&self, secrets: &Secrets) -> String {
        let Failure::Error(message) = &self.failure else { return "it was cancelled".to_owned() };
        let flags = FLAGS.iter().filter(|_| message.contains("--"));
        secrets
            .fit_to_show(&flags.fold(message.clone(), |text, (flag, own)| text.replace(flag, own)))
    }

    pub fn raised(&self, secrets: &Secrets) -> PyErr {
        let message = self.message(secrets);
        match self.kind {
            Kind::Query => QueryError::new_err(message),
            Kind::File => FileError::new_err(message),
            Kind::Memory => MemoryLimitError::new_err(message),
            Kind::Execution => ExecutionError::new_err(message),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError::*;
        let kind = match error.find_root() {
            External(cause) if cause.is::<datafusion_fu_files::FileError>() => Kind::File,
            IoError(_) | ObjectStore(_) | ParquetError(_) => Kind::File,
            SQL(..) | Plan(_) | SchemaError(..) | NotImplemented(_) | Configuration(_) => {
                Kind::Query
            }
            ResourcesExhausted(_) => Kind::Memory,
            _ => Kind::Execution,
        };
        Self { kind, failure: error.into() }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { kind: Kind::Execution, failure }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Failure::from(error).into()
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.raised(&Secrets::default())
    }
}
