//! The four pieces of text around a mark from which its features are made.
//!
//! Their bounds have oddities that models were trained on, and so must be kept.

use super::marks::Marks;
use crate::chars::{is_space, trim};

/// How much of a run of whitespace counts, where whitespace is itself a mark. Each of a run's marks
/// would otherwise read all of it.
const MAX_RUN: usize = 32;

pub(super) struct Context<'t> {
    /// The word before `prefix`.
    pub previous: &'t str,
    /// The mark's word up to the mark, from the mark before it if the word has one.
    pub prefix: &'t str,
    /// The rest of the mark's word. The last UTF-16 unit of the text is never part of it.
    pub suffix: &'t str,
    /// The unit that ends `suffix`, where the text ends in a surrogate pair.
    pub half: Option<u16>,
    /// The word after `suffix`.
    pub next: &'t str,
}

impl<'t> Context<'t> {
    pub fn new(before: &'t str, mark: char, after: &'t str, marks: &Marks) -> Self {
        let run = if is_space(mark) { MAX_RUN } else { usize::MAX };
        let (earlier, prefix) = before.split_at(word_start(before, usize::MAX, |c| marks.has(c)));
        let previous = trim(&earlier[word_start(earlier, run, |_| false)..]);
        let prefix = trim(prefix);

        let (suffix, later) = after.split_at(word_end(after, usize::MAX, |c| marks.has(c)));
        let (suffix, half, later) = match suffix.chars().next_back().filter(|_| later.is_empty()) {
            None => (trim(suffix), None, later),
            Some(last) => {
                match (&suffix[..suffix.len() - last.len_utf8()], last.encode_utf16(&mut [0; 2])) {
                    (rest, [high, _]) => {
                        (rest.trim_start_matches(|c| c <= ' '), Some(*high), later)
                    }
                    (rest, _) => (trim(rest), None, later),
                }
            }
        };
        // One character parts the suffix from the next word, whose own first never ends it.
        let mut rest = later.chars();
        rest.next();
        let later = rest.as_str();
        let first = rest.next().map_or(0, char::len_utf8);
        let next = trim(&later[..first + word_end(rest.as_str(), run, |_| false)]);
        Self { previous, prefix, suffix, half, next }
    }
}

/// Where the last run of whitespace in `text` starts, or the last `stop` if that is later.
fn word_start(text: &str, run: usize, stop: impl Fn(char) -> bool) -> usize {
    let (mut start, mut spaces) = (0, 0);
    for (offset, c) in text.char_indices().rev() {
        if spaces > 0 && (spaces == run || !is_space(c)) {
            break;
        } else if stop(c) {
            return offset;
        } else if is_space(c) {
            (start, spaces) = (offset, spaces + 1);
        }
    }
    start
}

/// Where the first run of whitespace in `text` has its last character, or the first `stop` if that
/// is earlier.
fn word_end(text: &str, run: usize, stop: impl Fn(char) -> bool) -> usize {
    let (mut end, mut spaces) = (text.len(), 0);
    for (offset, c) in text.char_indices() {
        if spaces > 0 && (spaces == run || !is_space(c)) {
            break;
        } else if stop(c) {
            return offset;
        } else if is_space(c) {
            (end, spaces) = (offset, spaces + 1);
        }
    }
    end
}
