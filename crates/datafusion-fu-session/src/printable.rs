//! Text that a terminal shows and does not act on.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `text` with control characters and changes of direction spelled out, as in `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// As [`printable`], but line breaks stay.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// `text`, made printable and cut to about `width` columns.
pub fn clipped(text: &str, width: usize) -> String {
    let (text, mut used) = (printable(text), 0);
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    if text.width() <= width {
        text.into_owned()
    } else {
        text.chars().take_while(fits).chain(['…']).collect()
    }
}
