//! A table for people. Columns are measured a page at a time, and the header is repeated when
//! a later page needs them wider.

use std::borrow::Cow;
use std::io::{self, Write};

use datafusion::arrow::array::RecordBatch;
use unicode_width::UnicodeWidthStr;

use super::fit::{Need, Slot, fit};
use super::records::Records;
use super::{Printer, Writer, for_each_row, lines, printable, printable_lines};
use crate::failure::Failure;

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// With no terminal, a longer cell sticks out of its column, so that the other rows need not be
/// padded to match.
const MAX_WIDTH: usize = 200;

pub struct Table {
    names: Vec<String>,
    printer: Printer,
    /// Of each column, over all pages so far.
    needs: Vec<Need>,
    /// Of the header printed last; empty when no table is open.
    slots: Vec<Slot>,
    page: Vec<Vec<String>>,
    page_bytes: usize,
    rows_written: usize,
    most_hidden: usize,
    has_cut: bool,
}

impl Table {
    pub fn new(names: Vec<String>, printer: Printer) -> Self {
        Self {
            needs: vec![Need::default(); names.len()],
            names: names.iter().map(|name| printable(name).into_owned()).collect(),
            printer,
            slots: Vec::new(),
            page: Vec::new(),
            page_bytes: 0,
            rows_written: 0,
            most_hidden: 0,
            has_cut: false,
        }
    }

    fn room(&self) -> Option<usize> {
        self.printer.terminal.map(|terminal| (terminal.width)().max(1))
    }

    fn measure(&self) -> fn(&str) -> usize {
        if self.printer.terminal.is_some() { lines::width } else { str::width }
    }

    /// `None` if the rows are to be shown as records.
    fn lay_out(&mut self, page: &[Vec<String>], room: Option<usize>) -> Option<Vec<Slot>> {
        if self.printer.is_expanded {
            return None;
        }
        let measure = self.measure();
        for row in page.iter().chain([&self.names]) {
            for (need, cell) in self.needs.iter_mut().zip(row) {
                cell.lines().for_each(|line| need.add(line, measure(line)));
            }
        }
        let Some(room) = room else {
            let slot = |(index, need): (_, &Need)| Slot::of(index, need.whole.min(MAX_WIDTH));
            return Some(self.needs.iter().enumerate().map(slot).collect());
        };
        let slots = fit(&self.needs, room)?;
        let shown = || slots.iter().filter_map(|slot| Some((slot.column?, slot.width)));
        let hidden = self.names.len() - shown().count();
        if self.printer.keeps_line_breaks {
            return (hidden == 0).then_some(slots);
        }
        self.most_hidden = self.most_hidden.max(hidden);
        self.has_cut |= shown().any(|(column, width)| width < self.needs[column].whole);
        Some(slots)
    }

    fn write_page(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let (page, room) = (std::mem::take(&mut self.page), self.room());
        let first = self.rows_written + 1;
        self.rows_written += page.len();
        self.page_bytes = 0;
        let Some(slots) = self.lay_out(&page, room) else {
            self.slots.clear();
            return Records::new(&self.names, &page, room).write(first, out);
        };
        if slots != self.slots {
            self.slots = slots;
            self.write_rule(out)?;
            self.write_row(&self.names, out)?;
            self.write_rule(out)?;
        }
        page.iter().try_for_each(|row| self.write_row(row, out))
    }

    fn write_rule(&self, out: &mut dyn Write) -> io::Result<()> {
        let dashes: Vec<_> = self.slots.iter().map(|slot| "-".repeat(slot.width + 2)).collect();
        writeln!(out, "+{}+", dashes.join("+"))
    }

    fn cell_lines<'a>(&self, row: &'a [String], slot: &Slot) -> Vec<Cow<'a, str>> {
        let Some(cell) = slot.column.map(|column| &row[column]) else {
            return vec![lines::CUT.into()];
        };
        match self.printer.terminal {
            None => cell.lines().map(Cow::from).collect(),
            Some(_) if self.printer.keeps_line_breaks => lines::wrap(cell, slot.width),
            Some(_) => vec![lines::cut(cell, slot.width)],
        }
    }

    fn write_row(&self, row: &[String], out: &mut dyn Write) -> io::Result<()> {
        let cells: Vec<_> = self.slots.iter().map(|slot| self.cell_lines(row, slot)).collect();
        let measure = self.measure();
        for at in 0..cells.iter().map(Vec::len).max().unwrap_or(0).max(1) {
            for (lines, slot) in cells.iter().zip(&self.slots) {
                let line = lines.get(at).map_or("", AsRef::as_ref);
                write!(out, "| {line}{:1$} ", "", slot.width.saturating_sub(measure(line)))?;
            }
            out.write_all(b"|\n")?;
        }
        Ok(())
    }

    fn write_footer(&self, out: &mut dyn Write) -> io::Result<()> {
        let (Some(terminal), Some(room)) = (self.printer.terminal, self.room()) else {
            return Ok(());
        };
        let hidden = format!("{} of {} columns hidden", self.most_hidden, self.names.len());
        let loss = match (self.most_hidden, self.has_cut) {
            (0, false) => return Ok(()),
            (0, true) => format!("text cut at {}", lines::CUT),
            (_, false) => hidden,
            (_, true) => format!("{hidden}, text cut at {}", lines::CUT),
        };
        let footer = format!("{loss}; {} shows everything", terminal.remedy);
        lines::wrap(&footer, room).iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}

impl Writer for Table {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        for_each_row(batch, |values| {
            if self.page.len() >= PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
                self.write_page(out)?;
            }
            self.page_bytes += values.iter().map(String::len).sum::<usize>();
            let cells = values.iter().map(|value| match self.printer.keeps_line_breaks {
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
        if has_rows && !self.slots.is_empty() {
            self.write_rule(out)?;
        }
        Ok(self.write_footer(out)?)
    }
}
