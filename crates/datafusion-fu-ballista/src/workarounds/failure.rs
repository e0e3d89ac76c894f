//! A task's error on its way to the client. Ballista passes it on in Rust's debug form, at times
//! twice over, so the executor adds the message in a form that no quoting changes.

use datafusion::common::{DataFusionError, exec_datafusion_err};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const REJECTED: &str = "was rejected by executor";
const WRAPPERS: [&str; 3] = ["Execution error: ", "External error: ", "DataFusion error: "];
const START: &str = "fu{";
const END: char = '}';
const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\'').add(b'\\').add(b'%').add(END as u8);

/// The error within the scheduler's account of a failed job.
pub fn cause_of(failure: &str) -> DataFusionError {
    if failure.contains(REJECTED) {
        return exec_datafusion_err!(
            "an executor cannot read the plan, and its log says why; it needs the client's functions and version"
        );
    }
    if failure == "Cancelled" {
        return exec_datafusion_err!(
            "the scheduler cancelled the query, as it does if a client is silent for --client-timeout; run it again"
        );
    }
    let marked = failure.split_once(START).and_then(|(_, rest)| rest.split_once(END));
    let message = marked
        .map_or(failure.trim().into(), |(text, _)| percent_decode_str(text).decode_utf8_lossy());
    let mut message = message.as_ref();
    while let Some(rest) = WRAPPERS.iter().find_map(|wrapper| message.strip_prefix(wrapper)) {
        message = rest;
    }
    DataFusionError::Execution(message.to_owned())
}

/// As context, since the error's root decides whether Ballista tries again.
pub fn with_message(error: DataFusionError) -> DataFusionError {
    let message = error.strip_backtrace();
    error.context(format!("{START}{}{END}", utf8_percent_encode(&message, ESCAPED)))
}
