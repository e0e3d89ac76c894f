//! What a report says, apart from how it is drawn.

mod page;
mod text;

use indicatif::HumanCount;

use crate::output::{Format, Markup};

/// A title, and then headings, paragraphs and tables.
#[derive(Debug)]
pub struct Report {
    title: String,
    blocks: Vec<Block>,
}

#[derive(Debug)]
enum Block {
    Heading(String),
    Paragraph(String),
    Table(Table),
}

/// Rows under a header. A row may have fewer cells than the header.
#[derive(Debug)]
pub(crate) struct Table {
    header: Vec<String>,
    rows: Vec<Vec<Cell>>,
    shows_header_in_text: bool,
    is_excerpt: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Cell {
    /// Our own words.
    Text(String),
    /// A value, a name or SQL.
    Code(String),
    Count(u64),
    /// Any other figure, such as a ratio. It is aligned as a count is.
    Number(String),
    Bar {
        count: u64,
        full: u64,
    },
    /// Upright bars, side by side.
    Histogram(Vec<u64>),
}

impl Report {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), blocks: Vec::new() }
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    /// Adds a paragraph at the end.
    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    pub(crate) fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table));
    }

    /// Adds `table` under a heading, unless it has no rows.
    pub(crate) fn section(&mut self, heading: impl Into<String>, table: Table) {
        if !table.rows.is_empty() {
            self.heading(heading);
            self.table(table);
        }
    }

    /// As Markdown, as a whole HTML page, or for any other format as text for a terminal.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Markdown => page::render(self, Markup::Markdown),
            Format::Html => page::render(self, Markup::Html),
            _ => text::render(self),
        }
    }
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let header = header.into_iter().map(Into::into).collect();
        Self { header, rows: Vec::new(), shows_header_in_text: true, is_excerpt: false }
    }

    /// For a table that explains itself. Markdown cannot do without a header.
    pub fn without_header_in_text(self) -> Self {
        Self { shows_header_in_text: false, ..self }
    }

    /// For rows of data, which a terminal shows only as far as they fit a line.
    pub fn excerpt(self) -> Self {
        Self { is_excerpt: true, ..self }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        self.rows.push(row.into_iter().collect());
    }

    fn numeric(&self) -> Vec<bool> {
        let is_figure = |cell: &Cell| matches!(cell, Cell::Count(_) | Cell::Number(_));
        let cells = |column: usize| self.rows.iter().filter_map(move |row| row.get(column));
        (0..self.header.len()).map(|column| cells(column).any(is_figure)).collect()
    }
}

impl Cell {
    pub const EMPTY: Self = Self::Text(String::new());

    fn text(&self) -> String {
        match self {
            Self::Text(text) | Self::Code(text) | Self::Number(text) => text.clone(),
            Self::Count(count) => HumanCount(*count).to_string(),
            Self::Bar { count, full } => {
                let eighths = Self::length(*count, *full, 8 * 30);
                "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
            }
            Self::Histogram(counts) => {
                let bars = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
                Self::heights(counts, 8).map(|eighths| bars[eighths]).collect()
            }
        }
    }

    fn heights(counts: &[u64], highest: u16) -> impl Iterator<Item = usize> {
        let full = counts.iter().copied().max().unwrap_or(0);
        counts.iter().map(move |count| Self::length(*count, full, highest))
    }

    /// Of a bar that is `longest` when it is full. Any count above zero shows.
    fn length(count: u64, full: u64, longest: u16) -> usize {
        (u128::from(count.min(full)) * u128::from(longest)).div_ceil(full.max(1).into()) as usize
    }
}
