//! From a column of text to its type.

use std::fmt::Write;

use datafusion::arrow::array::{Array, ArrayRef, StringViewArray, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::Rules;
use super::date::{Moment, Readings};
use super::number::{self, Number};

/// How a column's values are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Spelling {
    /// As Arrow reads them.
    #[default]
    Standard,
    DecimalMark(u8),
    /// Or else the month comes first, where that is open.
    DayFirst(bool),
    /// By the user's `date_format`.
    Format,
}

impl Spelling {
    /// Puts `text` into `out` as Arrow reads it.
    fn standardize(
        self,
        text: &str,
        wanted: &DataType,
        rules: &Rules,
        out: &mut String,
    ) -> Option<()> {
        let moment = match self {
            Self::Standard => return None,
            Self::DecimalMark(mark) => {
                number::standardize(text, mark, out)?;
                if wanted.is_decimal() && out.contains(['e', 'E']) {
                    Number::parse(&std::mem::take(out))?.write_in_full(out);
                }
                return Some(());
            }
            Self::DayFirst(true) => Readings::of(text)?.day_first?,
            Self::DayFirst(false) => Readings::of(text)?.month_first?,
            Self::Format => Moment::with_format(text, rules.date_format.as_deref()?)?,
        };
        out.clear();
        write!(out, "{moment}").ok()
    }
}

/// Fails with what is wrong with the first value that is no `wanted`.
pub fn convert(
    given: &StringViewArray,
    wanted: &DataType,
    spelling: Spelling,
    rules: &Rules,
) -> Result<ArrayRef, String> {
    let mut standard = given.clone();
    if spelling != Spelling::Standard {
        let (mut all, mut out) = (StringViewBuilder::with_capacity(given.len()), String::new());
        for text in given {
            match text.map(|text| (text, spelling.standardize(text, wanted, rules, &mut out))) {
                None => all.append_null(),
                Some((_, Some(()))) => all.append_value(&out),
                // It would be read with the other decimal mark.
                Some((text, None))
                    if spelling == Spelling::DecimalMark(b',') && text.contains('.') =>
                {
                    return Err(misfit(text, wanted));
                }
                Some((text, None)) => all.append_value(text),
            }
        }
        standard = all.finish();
    }
    let values = cast(&standard, wanted).map_err(|error| error.to_string())?;
    if values.logical_null_count() == given.null_count() {
        return Ok(values);
    }
    let nulls = values.logical_nulls();
    let is_lost =
        |row: &usize| given.is_valid(*row) && nulls.as_ref().is_some_and(|all| all.is_null(*row));
    Err(misfit((0..given.len()).find(is_lost).map_or("", |row| given.value(row)), wanted))
}

fn misfit(text: &str, wanted: &DataType) -> String {
    let text: String = text.chars().take(60).collect();
    format!(
        "'{text}' is no {wanted}; give the column another type, or set nulls, decimal or date_format"
    )
}
