//! The differences between texts that a diff is told to overlook.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use unicase::UniCase;

/// The arguments, in the order of the fields of [`Folding`].
pub(crate) const FOLDINGS: [&str; 3] = ["trim", "ignore_case", "empty_as_null"];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Folding {
    trim: bool,
    ignore_case: bool,
    empty_as_null: bool,
}

/// Whether `field` is `outer` or is nested in it. The empty name stands for the whole row.
pub(crate) fn is_within(field: &str, outer: &str) -> bool {
    let rest = field.strip_prefix(outer);
    rest.is_some_and(|rest| outer.is_empty() || rest.is_empty() || rest.starts_with('.'))
}

impl Folding {
    /// `columns` has those that each of [`FOLDINGS`] names. `None` if none reaches `path`.
    pub fn at(path: &str, columns: &[Vec<String>; 3]) -> Option<Self> {
        let [trim, ignore_case, empty_as_null] =
            columns.each_ref().map(|names| names.iter().any(|name| is_within(path, name)));
        Some(Self { trim, ignore_case, empty_as_null }).filter(|own| *own != Self::default())
    }

    pub(super) fn apply(self, texts: &ArrayRef) -> Result<ArrayRef> {
        let texts = cast(texts, &DataType::Utf8View)?;
        let (mut folded, mut lower) =
            (StringViewBuilder::with_capacity(texts.len()), String::new());
        for text in texts.as_string_view() {
            match text.map(|text| if self.trim { text.trim() } else { text }) {
                Some("") if self.empty_as_null => folded.append_null(),
                Some(text) if self.ignore_case && text.is_ascii() => {
                    text.clone_into(&mut lower);
                    lower.make_ascii_lowercase();
                    folded.append_value(&lower);
                }
                Some(text) if self.ignore_case => {
                    folded.append_value(UniCase::unicode(text).to_folded_case());
                }
                text => folded.append_option(text),
            }
        }
        Ok(Arc::new(folded.finish()))
    }
}
