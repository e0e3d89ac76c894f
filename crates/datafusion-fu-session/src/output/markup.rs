//! Markdown and HTML, in which users' text stays text.

use std::fmt::Write;

use super::printable;

const STYLE: &str = include_str!("page.css");
const PAGE_STYLE: &str = "html { color-scheme: light dark; }\n\
    .dfu { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }\n";
/// Starts what styles nothing around it. Users' text cannot hold this, as it is escaped.
const CONTENT: &str = "<style class=\"dfu-content\">";

/// The part of a page in [`Format::Html`](super::Format::Html) that can stand within another page.
pub fn html_fragment(page: &str) -> &str {
    page[page.find(CONTENT).unwrap_or(0)..].trim_end_matches("</html>\n")
}

/// A language for pages. Each method gives a piece of one.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Markup {
    Markdown,
    Html,
}

impl Markup {
    /// Prose.
    pub fn text(self, text: &str) -> String {
        let text = printable(text);
        match self {
            Self::Html => html_escape::encode_safe(&text).into_owned(),
            Self::Markdown => {
                let acts = |c: &char| r"\`*_[]<>|&~#$".contains(*c);
                text.chars().flat_map(|c| acts(&c).then_some('\\').into_iter().chain([c])).collect()
            }
        }
    }

    /// A value or a name. As code it keeps its spaces, and `@name` notifies nobody.
    pub fn code(self, text: &str) -> String {
        match self {
            _ if text.is_empty() => String::new(),
            Self::Markdown if !text.contains(['`', '|']) => format!("`{}`", printable(text)),
            _ => format!("<code>{}</code>", self.text(text)),
        }
    }

    pub fn start(self, title: &str) -> String {
        match self {
            Self::Markdown => String::new(),
            Self::Html => format!(
                "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
                 <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
                 <title>{}</title>\n<style>\n{PAGE_STYLE}</style>\n\
                 {CONTENT}\n{STYLE}</style>\n<main class=\"dfu\">\n",
                self.text(title)
            ),
        }
    }

    pub fn end(self) -> &'static str {
        match self {
            Self::Markdown => "",
            Self::Html => "</main>\n</html>\n",
        }
    }

    /// `level` is 1 for a title. Markdown's are smaller, to suit a comment.
    pub fn heading(self, level: usize, text: &str) -> String {
        match self {
            Self::Markdown => format!("{} {}\n\n", "#".repeat(level + 2), self.text(text)),
            Self::Html => format!("<h{level}>{}</h{level}>\n", self.text(text)),
        }
    }

    pub fn paragraph(self, text: &str) -> String {
        match self {
            Self::Markdown => format!("{}\n\n", self.text(text)),
            Self::Html => format!("<p>{}</p>\n", self.text(text)),
        }
    }

    /// `numeric` says of each column whether it is aligned to the right.
    pub fn table_start(self, header: &[String], numeric: &[bool]) -> String {
        let names = self.cells("th", header.iter().map(|name| self.text(name)), numeric);
        match self {
            Self::Markdown => {
                let rule = numeric.iter().map(|right| if *right { "--:|" } else { "---|" });
                format!("{names}|{}\n", rule.collect::<String>())
            }
            Self::Html => format!("<div><table>\n{names}"),
        }
    }

    /// The `cells` are markup already.
    pub fn row(self, cells: impl Iterator<Item = String>, numeric: &[bool]) -> String {
        self.cells("td", cells, numeric)
    }

    pub fn table_end(self) -> &'static str {
        match self {
            Self::Markdown => "\n",
            Self::Html => "</table></div>\n",
        }
    }

    fn cells(self, tag: &str, mut cells: impl Iterator<Item = String>, numeric: &[bool]) -> String {
        let mut row = String::new();
        for right in numeric {
            let cell = cells.next().unwrap_or_default();
            match self {
                Self::Markdown => write!(row, " {cell} |"),
                Self::Html if *right => write!(row, "<{tag} class=\"number\">{cell}</{tag}>"),
                Self::Html => write!(row, "<{tag}>{cell}</{tag}>"),
            }
            .ok();
        }
        match self {
            Self::Markdown => format!("|{row}\n"),
            Self::Html => format!("<tr>{row}</tr>\n"),
        }
    }
}
