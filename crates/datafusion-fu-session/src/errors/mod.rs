//! Turns DataFusion's errors about a statement into a line or two, with a caret under the place.

mod names;
mod place;
mod unsupported;
mod wording;

use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::parser::ParserError;
pub use names::function_hint;
use place::{Place, Source};
pub use wording::tidy;

use crate::secrets::Secrets;

/// `error`, which parsing or planning `sql` gave. That starts on `line` of its script.
pub fn explain(
    error: DataFusionError,
    sql: &str,
    line: usize,
    state: &SessionState,
) -> DataFusionError {
    let source = Source::new(sql, state);
    let root = error.find_root();
    let is_syntax = matches!(root, DataFusionError::SQL(..));
    let Some((message, place)) = diagnosis(root, &source, state) else { return error };
    // A line that is cut could show a part of a key, which nothing would then know to hide.
    let excerpt = place.filter(|_| !Secrets::are_in(sql)).map(|place| source.excerpt(place, line));
    let message = message + &excerpt.unwrap_or_default();
    if is_syntax {
        ParserError::ParserError(message).into()
    } else {
        DataFusionError::Plan(message)
    }
}

fn diagnosis(
    error: &DataFusionError,
    source: &Source,
    state: &SessionState,
) -> Option<(String, Option<Place>)> {
    match error {
        DataFusionError::SQL(cause, _) => {
            let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) =
                cause.as_ref()
            else {
                return None;
            };
            let (message, place) = source.place_in_message(message);
            let known = unsupported::near(source, place);
            Some(known.unwrap_or_else(|| (wording::of_syntax(message, source, place), Some(place))))
        }
        DataFusionError::NotImplemented(message) => {
            let known = unsupported::anywhere(source);
            Some(
                known.unwrap_or_else(|| {
                    (tidy(error).unwrap_or_default(), source.subject_of(message))
                }),
            )
        }
        DataFusionError::SchemaError(cause, _) => names::of_column(cause, source),
        DataFusionError::Plan(message) => names::of_function(message, source, state)
            .or_else(|| names::of_table(message, source, state))
            .or_else(|| Some((tidy(error)?, source.subject_of(message)))),
        _ => None,
    }
}
