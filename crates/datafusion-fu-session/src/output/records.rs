//! Rows with one field a line, as in psql's expanded display. Nothing is cut.

use std::io::{self, Write};

use super::lines::{width, wrap};

const DIVIDER: &str = " | ";
/// With less room, a value goes below its name.
const NARROWEST: usize = 20;
const LONGEST_RULE: usize = 200;

pub struct Records<'a> {
    names: &'a [String],
    rows: &'a [Vec<String>],
    room: usize,
    name_width: usize,
    value_width: usize,
}

impl<'a> Records<'a> {
    /// Lines are wrapped only if there is a limit to the `room`.
    pub fn new(names: &'a [String], rows: &'a [Vec<String>], room: Option<usize>) -> Self {
        let room = room.unwrap_or(usize::MAX);
        let widest = |cells: &[String]| cells.iter().flat_map(|cell| cell.lines()).map(width).max();
        let values = rows.iter().filter_map(|row| widest(row)).max().unwrap_or(0);
        let shared = room.saturating_sub(DIVIDER.len());
        let name_width =
            widest(names).unwrap_or(0).min(shared.saturating_sub(values).max(room / 3));
        let value_width = values.min(shared.saturating_sub(name_width));
        Self { names, rows, room, name_width, value_width }
    }

    /// `first` is the number of the first row.
    pub fn write(&self, first: usize, out: &mut dyn Write) -> io::Result<()> {
        if self.rows.is_empty() {
            return self.write_record("NO ROWS", &vec![String::new(); self.names.len()], out);
        }
        let mut rows = self.rows.iter().zip(first..);
        rows.try_for_each(|(row, number)| self.write_record(&format!("RECORD {number}"), row, out))
    }

    fn write_record(&self, title: &str, row: &[String], out: &mut dyn Write) -> io::Result<()> {
        let length = (self.name_width + DIVIDER.len() + self.value_width).min(LONGEST_RULE);
        let rule = format!("{:-<1$}", format!("-[ {title} ]"), length.min(self.room));
        match rule.len() <= self.room {
            true => writeln!(out, "{rule}")?,
            false => writeln!(out, "{}", "-".repeat(self.room))?,
        }
        self.names.iter().zip(row).try_for_each(|(name, value)| self.write_field(name, value, out))
    }

    fn write_field(&self, name: &str, value: &str, out: &mut dyn Write) -> io::Result<()> {
        if self.room < NARROWEST {
            let label = format!("{name}:");
            let mut lines = wrap(&label, self.room).into_iter().chain(wrap(value, self.room));
            return lines.try_for_each(|line| writeln!(out, "{line}"));
        }
        let (names, values) = (wrap(name, self.name_width), wrap(value, self.value_width));
        for at in 0..names.len().max(values.len()).max(1) {
            let [name, value] = [&names, &values].map(|own| own.get(at).map_or("", AsRef::as_ref));
            let padding = " ".repeat(self.name_width.saturating_sub(width(name)));
            let divider = if value.is_empty() { DIVIDER.trim_end() } else { DIVIDER };
            writeln!(out, "{name}{padding}{divider}{value}")?;
        }
        Ok(())
    }
}
