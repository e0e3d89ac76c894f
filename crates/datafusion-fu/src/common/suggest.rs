//! Spelling hints for error messages.

/// ` (did you mean x?)` for the candidate nearest to `name`, or nothing if none is near.
pub(crate) fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let likeness = |other: &str| {
        strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase())
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.5.., nearest)) => format!(" (did you mean {nearest}?)"),
        _ => String::new(),
    }
}
