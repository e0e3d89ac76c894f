//! Writes results back. Only their lines change, so comments, spacing and line ends stay.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use datafusion_fu_session::Failure;
use sqllogictest::{
    ColumnType, DefaultColumnType, QueryExpect, Record, RecordOutput, StatementExpect,
    default_normalizer, default_validator,
};

use super::error;

const BYTE_ORDER_MARK: char = '\u{feff}';
const RULE: &str = "----";

/// A test file as it was read, and the changes to it.
pub struct Script {
    original: String,
    /// Lines, counted from 0, and those that take their place. They are in the file's order.
    edits: Vec<(Range<usize>, Vec<String>)>,
}

impl Script {
    pub fn read(file: &Path) -> Result<Self, Failure> {
        Ok(Self { original: std::fs::read_to_string(file)?, edits: Vec::new() })
    }

    pub fn text(&self) -> &str {
        self.original.trim_start_matches(BYTE_ORDER_MARK)
    }

    pub fn has_changed(&self) -> bool {
        !self.edits.is_empty()
    }

    /// Has `record` expect `output`, which is no error. `by_value` puts each value on a line.
    pub fn update(
        &mut self,
        record: &Record<DefaultColumnType>,
        output: RecordOutput<DefaultColumnType>,
        by_value: bool,
    ) -> Result<(), &'static str> {
        let (count, types, mut rows) = match output {
            RecordOutput::Query { types, rows, .. } => (rows.len() as u64, types, rows),
            RecordOutput::Statement { count, .. } => (count, Vec::new(), Vec::new()),
            _ => return Ok(()),
        };
        if by_value {
            rows = rows.into_iter().flatten().map(|value| vec![value]).collect();
        }
        match record {
            Record::Statement { loc, expected: StatementExpect::Count(old), .. }
                if *old != count =>
            {
                self.set_word(loc.line() as usize - 1, 2, count.to_string());
            }
            Record::Query {
                loc,
                sql,
                expected: QueryExpect::Results { types: old_types, results: old, .. },
                ..
            } if !default_validator(default_normalizer, &rows, old) => {
                let (header, new) = (loc.line() as usize - 1, lines_of(&rows, old)?);
                if !types.is_empty() && types.len() != old_types.len() {
                    self.set_word(header, 1, types.iter().map(ColumnType::to_char).collect());
                }
                let rule = header + 1 + sql.split('\n').count();
                let has_rule = self.text().lines().nth(rule) == Some(RULE);
                let end = rule + usize::from(has_rule) + old.len();
                self.edits.push((rule..end, [vec![RULE.to_owned()], new].concat()));
            }
            _ => {}
        }
        Ok(())
    }

    fn set_word(&mut self, line: usize, position: usize, word: String) {
        let old = self.text().lines().nth(line).unwrap_or_default();
        let mut words: Vec<_> = old.split_whitespace().collect();
        words.resize(words.len().max(position + 1), "");
        words[position] = &word;
        self.edits.push((line..line + 1, vec![words.join(" ")]));
    }

    fn edited(&self) -> String {
        let line_end = if self.original.contains("\r\n") { "\r\n" } else { "\n" };
        let lines: Vec<_> = self.text().split_inclusive('\n').collect();
        let mut text = self.original[..self.original.len() - self.text().len()].to_owned();
        let mut kept_from = 0;
        for (old, new) in &self.edits {
            let kept = lines[kept_from..old.start].concat();
            text += &kept;
            if !kept.is_empty() && !kept.ends_with('\n') {
                text += line_end;
            }
            new.iter().for_each(|line| text.extend([line.as_str(), line_end]));
            kept_from = old.end;
        }
        text + &lines[kept_from..].concat()
    }

    /// The file is replaced in one step, so a kill or a full disk leaves the old one.
    pub fn write(&self, file: &Path) -> Result<(), Failure> {
        let file = file.canonicalize()?;
        let permissions = file.metadata()?.permissions();
        if permissions.readonly() {
            return Err(error("the file is read-only, so it is not updated; make it writable"));
        }
        if std::fs::read_to_string(&file)? != self.original {
            return Err(error("the file changed while it ran, so it is not updated; run again"));
        }
        let replace = || {
            let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
            draft.write_all(self.edited().as_bytes())?;
            draft.as_file().set_permissions(permissions)?;
            draft.as_file().sync_all()?;
            draft.persist(&file).map(drop).map_err(std::io::Error::from)
        };
        replace().map_err(|cause| Failure::from(cause).at("the file is not updated"))
    }
}

/// `rows` as the lines that take the place of `old`.
fn lines_of(rows: &[Vec<String>], old: &[String]) -> Result<Vec<String>, &'static str> {
    let line = |row: &Vec<String>| row.iter().map(default_normalizer).collect::<Vec<_>>().join(" ");
    let new: Vec<_> = rows.iter().map(line).collect();
    // Up to an empty line, the parser takes everything for expected rows.
    let is_no_row = |line: &String| {
        line == RULE || ["# ", "statement ", "query "].iter().any(|start| line.starts_with(start))
    };
    if old.iter().any(|line| is_no_row(line) && !new.contains(line)) {
        return Err("its rows run on into a comment or a record; end them with an empty line");
    }
    if new.iter().any(String::is_empty) || !default_validator(default_normalizer, rows, &new) {
        return Err("a value is all spaces, which the format cannot hold; select it in quotes");
    }
    Ok(new)
}
