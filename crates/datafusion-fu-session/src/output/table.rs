//! A table for people. Columns are measured a page at a time, and the header is repeated when
//! a later page needs them wider.

use std::io::{self, Write};

use datafusion::arrow::array::RecordBatch;
use unicode_width::UnicodeWidthStr;

use super::{Writer, for_each_row, printable, printable_lines};
use crate::failure::Failure;

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// A longer cell sticks out of its column, so that the other rows need not be padded to match.
const MAX_WIDTH: usize = 200;

pub struct Table {
    names: Vec<String>,
    keeps_line_breaks: bool,
    /// Of the header printed last; empty before the first.
    widths: Vec<usize>,
    page: Vec<Vec<String>>,
    page_bytes: usize,
}

impl Table {
    pub fn new(names: Vec<String>, keeps_line_breaks: bool) -> Self {
        let names = names.iter().map(|name| printable(name).into_owned()).collect();
        Self { names, keeps_line_breaks, widths: Vec::new(), page: Vec::new(), page_bytes: 0 }
    }

    fn write_page(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let width = |column: usize| {
            let cells = self.page.iter().chain([&self.names]).map(|row| &row[column]);
            let widest = cells.flat_map(|cell| cell.lines()).map(str::width).max().unwrap_or(0);
            widest.min(MAX_WIDTH).max(self.widths.get(column).copied().unwrap_or(0))
        };
        let widths: Vec<_> = (0..self.names.len()).map(width).collect();
        if widths != self.widths {
            self.widths = widths;
            self.write_rule(out)?;
            self.write_row(&self.names, out)?;
            self.write_rule(out)?;
        }
        self.page_bytes = 0;
        std::mem::take(&mut self.page).iter().try_for_each(|row| self.write_row(row, out))
    }

    fn write_rule(&self, out: &mut dyn Write) -> io::Result<()> {
        let dashes: Vec<_> = self.widths.iter().map(|width| "-".repeat(width + 2)).collect();
        writeln!(out, "+{}+", dashes.join("+"))
    }

    fn write_row(&self, cells: &[String], out: &mut dyn Write) -> io::Result<()> {
        let height = cells.iter().map(|cell| cell.lines().count()).max().unwrap_or(0).max(1);
        let mut cells: Vec<_> = cells.iter().map(|cell| cell.lines()).collect();
        for _ in 0..height {
            for (lines, width) in cells.iter_mut().zip(&self.widths) {
                let line = lines.next().unwrap_or("");
                write!(out, "| {line}{:1$} ", "", width.saturating_sub(line.width()))?;
            }
            out.write_all(b"|\n")?;
        }
        Ok(())
    }
}

impl Writer for Table {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        for_each_row(batch, |values| {
            if self.page.len() >= PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
                self.write_page(out)?;
            }
            self.page_bytes += values.iter().map(String::len).sum::<usize>();
            let cells = values.iter().map(|value| match self.keeps_line_breaks {
                true => printable_lines(value),
                false => printable(value).into_owned(),
            });
            self.page.push(cells.collect());
            Ok(())
        })
    }

    fn finish(&mut self, out: &mut dyn Write, _: bool) -> Result<(), Failure> {
        let has_rows = !self.page.is_empty();
        self.write_page(out)?;
        if has_rows { Ok(self.write_rule(out)?) } else { Ok(()) }
    }
}
