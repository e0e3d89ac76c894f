//! The Java regular expression for words that a tokenizer leaves whole.

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};

use crate::error::{Error, Result, quoted};

const MAX_BYTES: usize = 4096;

/// Classes that hold only ASCII in Java, but more in Rust.
const ASCII_CLASSES: [(&str, &str); 12] = [
    (r"\d", "[[:digit:]]"),
    (r"\D", "[[:^digit:]]"),
    (r"\s", "[[:space:]]"),
    (r"\S", "[[:^space:]]"),
    (r"\w", "[[:word:]]"),
    (r"\W", "[[:^word:]]"),
    (r"\p{Alnum}", "[[:alnum:]]"),
    (r"\p{Alpha}", "[[:alpha:]]"),
    (r"\p{Digit}", "[[:digit:]]"),
    (r"\p{Lower}", "[[:lower:]]"),
    (r"\p{Punct}", "[[:punct:]]"),
    (r"\p{Upper}", "[[:upper:]]"),
];

pub(crate) struct Pattern(Regex);

impl Pattern {
    pub fn new(java: &str) -> Result<Self> {
        Error::at_most(MAX_BYTES, "bytes in alphaNumericPattern", java.len())?;
        let compile = |rust: String| {
            let mut builder = Regex::builder();
            builder.configure(Regex::config().nfa_size_limit(Some(1 << 20)));
            builder.build(&format!("^(?:{rust})$")).ok()
        };
        translate(java).and_then(compile).map(Self).ok_or_else(|| {
            let rule = "must be a regular expression without flags, look-around or back-references";
            let problem = format!("alphaNumericPattern {rule}, not {}", quoted(java));
            Error::new(problem, "train the model with a plainer pattern")
        })
    }

    pub fn matches(&self, word: &str) -> bool {
        self.0.is_match(Input::new(word).anchored(Anchored::Yes))
    }

    pub fn size(&self) -> usize {
        self.0.memory_usage()
    }
}

/// `None` for syntax that the two languages read differently.
fn translate(mut java: &str) -> Option<String> {
    let mut rust = String::new();
    while let Some(first) = java.chars().next() {
        if let Some((from, to)) = ASCII_CLASSES.iter().find(|(from, _)| java.starts_with(from)) {
            rust += to;
            java = &java[from.len()..];
            continue;
        }
        let flags = java.starts_with("(?") && !java.starts_with("(?:");
        if flags || ["--", "~~", "[:"].iter().any(|operator| java.starts_with(operator)) {
            return None;
        }
        java = &java[first.len_utf8()..];
        if first != '\\' {
            rust.push(first);
            continue;
        }
        let escaped = java.chars().next()?;
        java = &java[escaped.len_utf8()..];
        match escaped {
            'p' | 'P' | 'u' | 'x' | 't' | 'n' | 'r' | 'f' => rust.extend(['\\', escaped]),
            _ if escaped.is_ascii_alphanumeric() => return None,
            _ => rust += &format!(r"\x{{{:x}}}", u32::from(escaped)),
        }
    }
    Some(rust)
}
