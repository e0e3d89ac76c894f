//! Names an option in a report as its reader would write it.

use itertools::Itertools;

/// How the reader of a report gives options.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// `--ignore-case name`
    Flags,
    /// `ignore_case="name"`
    Python,
}

impl Spelling {
    /// `option` is in snake case.
    pub(super) fn name(self, option: &str) -> String {
        match self {
            Self::Flags => format!("--{}", option.replace('_', "-")),
            Self::Python => format!("{option}="),
        }
    }

    pub(super) fn switch(self, option: &str) -> String {
        self.name(option) + if self == Self::Python { "True" } else { "" }
    }

    /// Each of `options`, set for `column`.
    pub(super) fn for_column(self, options: &[&str], column: &str) -> String {
        let names = options.iter().map(|option| self.name(option));
        match self {
            Self::Flags => names.map(|name| format!("{name} {}", shell_word(column))).join(" "),
            Self::Python => names.map(|name| name + &python_text(column)).join(", "),
        }
    }

    /// `amount` is a number, or a duration such as `1s`.
    pub(super) fn with_amount(self, option: &str, column: &str, amount: &str) -> String {
        let name = self.name(option);
        match self {
            Self::Flags => format!("{name} {}={amount}", shell_word(column)),
            Self::Python => {
                let amount = amount.parse::<f64>().map_or(python_text(amount), |_| amount.into());
                format!("{name}{{{}: {amount}}}", python_text(column))
            }
        }
    }
}

fn shell_word(text: &str) -> String {
    match text.chars().all(|c| c.is_alphanumeric() || "_.".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn python_text(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}
