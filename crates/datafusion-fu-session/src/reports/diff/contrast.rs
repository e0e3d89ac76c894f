//! Two values that differ, shown so that the eye sees it.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::failure::Failure;
use crate::output::{clipped, printable};
use crate::reports::values::{VALUE_WIDTH, value};

/// The values of `row`, which differ.
pub fn contrast(sides: [&ArrayRef; 2], row: usize) -> Result<[String; 2], Failure> {
    let [old, new] = sides.map(|side| side.slice(row, 1));
    let mut texts = [value(&old, 0)?, value(&new, 0)?];
    if texts[0] == texts[1] && old.data_type().is_floating() && new.data_type().is_floating() {
        let double = |side: &ArrayRef| value(&cast(side, &DataType::Float64)?, 0);
        texts = [double(&old)?, double(&new)?];
    }
    let mut texts = with_lookalikes_spelled(texts);
    if printable(&texts[0]) == printable(&texts[1]) {
        texts = texts.map(|text| text.replace('\\', r"\\"));
    }
    let [old_text, new_text] =
        from_first_difference(texts.map(|text| printable(&text).into_owned()));
    if old_text != new_text {
        return Ok([old_text, new_text]);
    }
    let describe = |text: String, side: &ArrayRef| match side.data_type() {
        _ if old.data_type() != new.data_type() => format!("{text} ({})", side.data_type()),
        _ if side.logical_null_count() > 0 => text,
        // Quotes that were added to one of them are part of the other.
        _ => datafusion_fu_files::encode::text(side).map_or(text, |encode| {
            let mut raw = String::new();
            encode(0, &mut raw).ok();
            clipped(&format!("{raw:?}"), VALUE_WIDTH)
        }),
    };
    Ok([describe(old_text, &old), describe(new_text, &new)])
}

/// Where the texts differ, characters that take no room or pass for others become escapes.
fn with_lookalikes_spelled(texts: [String; 2]) -> [String; 2] {
    let [old, new] = texts.map(|text| text.chars().collect::<Vec<_>>());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let shared_end = ends.take_while(|(a, b)| a == b).count();
    let spelled = |own: &[char], other: &[char]| {
        let is_hidden = |(at, c): (usize, char)| {
            // Greek and Cyrillic have many letters that look Latin.
            let is_posing = ('\u{370}'..'\u{530}').contains(&c)
                && own.len() == other.len()
                && other[at].is_ascii_alphabetic();
            (start..own.len() - shared_end).contains(&at)
                && !c.is_ascii()
                && (c.is_whitespace() || c.width().unwrap_or(0) == 0 || is_posing)
        };
        let shown = |(at, c)| {
            if is_hidden((at, c)) { c.escape_unicode().to_string() } else { String::from(c) }
        };
        own.iter().copied().enumerate().map(shown).collect()
    };
    [spelled(&old, &new), spelled(&new, &old)]
}

/// Long values, cut so that their first difference shows.
fn from_first_difference(texts: [String; 2]) -> [String; 2] {
    let shared = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    let is_long = texts.iter().any(|text| text.width() > VALUE_WIDTH);
    texts.map(|text| match shared.checked_sub(VALUE_WIDTH / 3) {
        Some(skipped @ 1..) if is_long => clipped(
            &['…'].into_iter().chain(text.chars().skip(skipped)).collect::<String>(),
            VALUE_WIDTH,
        ),
        _ => clipped(&text, VALUE_WIDTH),
    })
}
