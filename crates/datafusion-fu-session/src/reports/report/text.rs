//! A report for a terminal.

use unicode_width::UnicodeWidthStr;

use super::{Block, Report, Table};
use crate::output::{clipped, printable};

const EXCERPT_WIDTH: usize = 100;

pub fn render(report: &Report) -> String {
    let mut text = format!("{}\n", printable(&report.title));
    let mut is_under_heading = false;
    for block in &report.blocks {
        if !is_under_heading {
            text.push('\n');
        }
        is_under_heading = matches!(block, Block::Heading(_));
        match block {
            Block::Heading(line) | Block::Paragraph(line) => text.extend([&printable(line), "\n"]),
            Block::Table(table) => text += &aligned(table),
        }
    }
    text
}

fn aligned(table: &Table) -> String {
    let numeric = table.numeric();
    let header = table.shows_header_in_text.then(|| table.header.clone());
    let rows = table.rows.iter().map(|row| row.iter().map(|cell| cell.text()).collect());
    let shown = |row: Vec<String>| row.iter().map(|cell| printable(cell).into_owned()).collect();
    let rows: Vec<Vec<String>> = header.into_iter().chain(rows).map(shown).collect();
    let width = |column: usize| {
        // A row's last cell may run on.
        let rows = rows.iter().filter(|row| column + 1 < row.len() || numeric[column]);
        rows.filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..numeric.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let mut line = String::new();
        for ((cell, width), is_numeric) in row.iter().zip(&widths).zip(&numeric) {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            let (left, right) = if *is_numeric { (&padding, cell) } else { (cell, &padding) };
            line.extend(["  ", left, right]);
        }
        clipped(line.trim_end(), if table.is_excerpt { EXCERPT_WIDTH } else { usize::MAX }) + "\n"
    };
    rows.iter().map(line).collect()
}
