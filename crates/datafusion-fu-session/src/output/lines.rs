//! Cuts and wraps printable text to a width on the screen.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Stands for what is left out.
pub const CUT: &str = "…";
/// Ends a line in the middle of a word or a number.
const CONTINUED: &str = "↩";

/// The most cells that a terminal gives `text`.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(cells).sum() }
}

/// Some terminals draw the parts of an emoji, such as a hand and its skin tone, side by side.
fn cells(grapheme: &str) -> usize {
    grapheme.width().max(grapheme.chars().filter_map(char::width).sum())
}

/// The longest start of `text` that fits in `room`.
fn start(text: &str, room: usize) -> &str {
    let mut used = 0;
    let overflow = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += cells(grapheme);
        used > room
    });
    overflow.map_or(text, |(at, _)| &text[..at])
}

/// `text`, or a marked start of it. A number within it stays whole or goes altogether.
pub fn cut(text: &str, room: usize) -> Cow<'_, str> {
    if start(text, room).len() == text.len() {
        return text.into();
    }
    let mut kept = start(text, room.saturating_sub(1));
    if text[kept.len()..].starts_with(is_in_number) {
        let before = kept.trim_end_matches(is_in_number);
        // The letter e belongs to a number only after a digit.
        let digit = kept[before.len()..].find(|c: char| c.is_ascii_digit());
        kept = digit.map_or(kept, |at| kept[..before.len() + at].trim_end_matches(['-', '.']));
    }
    format!("{kept}{CUT}").into()
}

pub fn is_in_number(c: char) -> bool {
    c.is_ascii_digit() || ".-+eE".contains(c)
}

/// All of `text`, in lines that fit. What runs over from an indented line is indented further, so
/// that a query plan keeps its shape.
pub fn wrap(text: &str, room: usize) -> Vec<Cow<'_, str>> {
    let mut lines = Vec::new();
    for line in text.lines() {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let indent = if text.len() == line.len() { 0 } else { (indent + 4).min(room / 2) };
        let (first, mut rest) = break_line(line, room);
        lines.push(first);
        while !rest.is_empty() {
            let next;
            (next, rest) = break_line(rest, room - indent);
            lines.push((" ".repeat(indent) + &next).into());
        }
    }
    lines
}

/// One line and the rest, which is shorter than `text` however little room there is.
fn break_line(text: &str, room: usize) -> (Cow<'_, str>, &str) {
    let most = start(text, room);
    if most.len() == text.len() {
        return (text.into(), "");
    }
    if let Some(rest) = text[most.len()..].strip_prefix(' ') {
        return (most.into(), rest);
    }
    let gap = most.grapheme_indices(true).rfind(|(_, grapheme)| matches!(*grapheme, " " | ","));
    let (line, taken) = match (gap, start(text, room.saturating_sub(1))) {
        (Some((at, _)), _) if !most[..at].trim().is_empty() => (most[..=at].into(), at + 1),
        _ if most.is_empty() => (CUT.into(), text.graphemes(true).next().map_or(0, str::len)),
        (_, "") => (most.into(), most.len()),
        (_, part) => (format!("{part}{CONTINUED}").into(), part.len()),
    };
    (line, &text[taken..])
}
