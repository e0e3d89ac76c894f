//! An argument of the wrong type is reported as an internal error, with a request to file a bug.

use datafusion::common::DataFusionError;

/// `error`, or the error of the user's that it stands for.
pub fn explain(error: DataFusionError) -> DataFusionError {
    let (DataFusionError::Internal(message) | DataFusionError::Plan(message)) = error.find_root()
    else {
        return error;
    };
    let Some((function, causes)) = message.split_once(" failed to match any signature, errors: ")
    else {
        return error;
    };
    let function = function.trim_start_matches("Internal error: ");
    let cause =
        causes.split("Error during planning: ").find(|cause| !cause.is_empty()).unwrap_or(causes);
    let cause = cause.lines().next().unwrap_or_default().trim_end_matches([',', '.']);
    DataFusionError::Plan(format!(
        "{function} does not take these arguments: {cause}; CAST them to types that it takes"
    ))
}
