use std::fmt::{self, Display};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a model was refused: the rule, what arrived and a way out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(problem: impl Display, way_out: &str) -> Self {
        Self(format!("{problem}; {way_out}"))
    }

    pub(crate) fn damaged(problem: impl Display) -> Self {
        Self::new(format_args!("the model is damaged: {problem}"), "copy or train it again")
    }

    /// Refuses more than `limit` of the things that `what` names.
    pub(crate) fn at_most(limit: usize, what: &str, found: usize) -> Result<()> {
        if found <= limit {
            return Ok(());
        }
        let problem = format!("a model may have at most {limit} {what}, but this has {found}");
        Err(Self::new(problem, "use a smaller model"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Text from a model, made short and printable enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(120).collect();
    let more = if shown.len() < text.len() { "..." } else { "" };
    format!("'{}{more}'", shown.replace(char::is_control, "\u{fffd}"))
}
