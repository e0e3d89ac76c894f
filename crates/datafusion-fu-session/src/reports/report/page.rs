//! A report in Markdown or HTML.

use super::{Block, Cell, Report, Table};
use crate::output::Markup;

const BAR_PIXELS: u16 = 240;
const HISTOGRAM_PIXELS: u16 = 48;

pub fn render(report: &Report, markup: Markup) -> String {
    let mut page = markup.start(&report.title) + &markup.heading(1, &report.title);
    page.extend(report.blocks.iter().map(|block| match block {
        Block::Heading(text) => markup.heading(2, text),
        Block::Paragraph(text) => markup.paragraph(text),
        Block::Table(rows) => table(rows, markup),
    }));
    page + markup.end()
}

fn table(table: &Table, markup: Markup) -> String {
    let cell = |cell: &Cell| match (cell, markup) {
        (Cell::Code(text), _) => markup.code(text),
        (Cell::Bar { count, full }, Markup::Html) => {
            let pixels = Cell::length(*count, *full, BAR_PIXELS);
            format!("<span class=\"bar\" style=\"width: {pixels}px\"></span>")
        }
        (Cell::Histogram(counts), Markup::Html) => {
            let style = "display: inline-block; width: 11px; margin-right: 1px";
            let bar = |pixels| {
                format!("<span class=\"bar\" style=\"{style}; height: {pixels}px\"></span>")
            };
            Cell::heights(counts, HISTOGRAM_PIXELS).map(bar).collect()
        }
        // As code, it keeps the spaces of its empty bins.
        (Cell::Histogram(_), Markup::Markdown) => markup.code(&cell.text()),
        _ => markup.text(&cell.text()),
    };
    let numeric = table.numeric();
    let mut text = markup.table_start(&table.header, &numeric);
    text.extend(table.rows.iter().map(|row| markup.row(row.iter().map(cell), &numeric)));
    text + markup.table_end()
}
