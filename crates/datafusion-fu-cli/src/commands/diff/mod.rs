//! `dfu diff OLD NEW`

mod tolerance;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::prelude::{DataFrame, Expr, ident};
use datafusion_fu::Columns;
use datafusion_fu_files::{Location, has_format, local_path, paths_read, would_change, write_file};
use datafusion_fu_session::Failure;
use datafusion_fu_session::Session;
use datafusion_fu_session::reports::diff::{Comparison, Spelling, TypeRules};

use super::input::{self, Input};
use crate::options::Options;

/// What a flag that names no columns is given.
const ALL: &str = "*";

#[derive(clap::Args)]
pub struct Diff {
    /// A file, glob or folder, a name given with --table, a query or a .sql file
    old: String,
    /// The table to compare it with
    new: String,
    /// The columns that identify a row; without them, whole rows are compared
    #[arg(short, long, value_name = "COLUMNS", value_delimiter = ',')]
    key: Vec<String>,
    /// Columns to leave out, nested ones as a.b
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// How far apart values may lie: 0.01 for all numbers, 1s for all times, or price=0.01,seen=1s
    #[arg(long, value_name = "AMOUNTS", value_delimiter = ',', allow_negative_numbers = true)]
    tolerance: Vec<String>,
    /// The same for numbers, as a share of the larger value
    #[arg(long, value_name = "SHARES", value_delimiter = ',', allow_negative_numbers = true)]
    relative_tolerance: Vec<String>,
    /// Pair columns whose names differ by more than letter case
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', value_parser = name_pair)]
    rename: Vec<(String, String)>,
    /// Overlook spaces at the ends of text, in all columns or in these
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', num_args = 0..=1, default_missing_value = ALL)]
    trim: Vec<String>,
    /// Overlook the letter case of text, in all columns or in these
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', num_args = 0..=1, default_missing_value = ALL)]
    ignore_case: Vec<String>,
    /// Take empty text for NULL, in all columns or in these
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', num_args = 0..=1, default_missing_value = ALL)]
    empty_as_null: Vec<String>,
    /// Compare values as they are written, so that 1.10 is not 1.1, in all columns or in these
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', num_args = 0..=1, default_missing_value = ALL)]
    as_text: Vec<String>,
    /// Let a column pass whose type has changed, if its values have not
    #[arg(long)]
    ignore_types: bool,
    /// Write every difference to this .parquet, .csv, .json or .ndjson file
    #[arg(short, long, value_name = "FILE", value_parser = output_file)]
    output: Option<String>,
    /// How many rows to show for each kind of difference
    #[arg(long, value_name = "N", default_value_t = 3)]
    examples: u16,
}

impl Diff {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let session = Session::new(&options.session())?;
        let old = input::open(&session, &self.old, "old query").await?;
        let sides = [old, input::open(&session, &self.new, "new query").await?];
        if let Some(output) = &self.output {
            check_output(output, &sides, &session).await?;
        }
        let (diff, rules) = self.arguments(&sides)?;
        let tables = sides.each_ref().map(|side| side.rows.clone());
        let comparison = Comparison::new(tables, diff, rules).await?;
        let summary = comparison.summary().await?;
        if let Some(output) = &self.output {
            write(comparison.differences()?, output).await?;
        }
        if options.format().is_for_people() {
            let names = sides.each_ref().map(|side| side.name.as_str());
            let report = comparison.report(&summary, names, self.examples, Spelling::Flags).await?;
            super::print_report(&report, options)?;
        } else {
            super::print(session.context().read_batch(summary.to_batch()?)?, options).await?;
        }
        Ok(ExitCode::from(u8::from(!summary.is_equal())))
    }

    fn arguments(&self, sides: &[Input; 2]) -> Result<(datafusion_fu::Diff, TypeRules), Failure> {
        let is_column = |name: &str| {
            let mut fields = sides.iter().flat_map(|side| side.rows.schema().fields());
            fields.any(|field| field.name().eq_ignore_ascii_case(name))
        };
        // Spaces may follow a comma, or be part of a name.
        let name = |given: &String| if is_column(given) { given } else { given.trim() }.to_owned();
        let column = |given: &String| -> Expr {
            let name = name(given);
            match name.split_once('.').filter(|_| !is_column(&name)) {
                Some((outer, fields)) => {
                    fields.split('.').fold(ident(outer), |outer, field| outer.field(field))
                }
                None => ident(name),
            }
        };
        let columns = |given: &[String]| match given.iter().any(|name| name == ALL) {
            true => Columns::All,
            false => Columns::Named(given.iter().map(name).collect()),
        };
        let mut diff = match self.key.is_empty() {
            true => datafusion_fu::Diff::whole_rows(),
            false => datafusion_fu::Diff::by_key(self.key.iter().map(column)),
        };
        if !self.tolerance.is_empty() {
            diff = diff.with_tolerance(tolerance::parse(&self.tolerance)?);
        }
        if !self.relative_tolerance.is_empty() {
            diff = diff.with_relative_tolerance(tolerance::parse(&self.relative_tolerance)?);
        }
        let diff = diff
            .with_ignored(self.ignore.iter().map(name))
            .with_renamed(self.rename.iter().map(|(old, new)| (name(old), name(new))))
            .with_trim(columns(&self.trim))
            .with_ignore_case(columns(&self.ignore_case))
            .with_empty_as_null(columns(&self.empty_as_null));
        Ok((diff, TypeRules { as_text: columns(&self.as_text), ignores_types: self.ignore_types }))
    }
}

/// The output must not replace an input, or join one.
async fn check_output(output: &str, sides: &[Input], session: &Session) -> Result<(), Failure> {
    if let Some(folder) = local_path(output).as_deref().and_then(Path::parent) {
        Path::new(".").join(folder).metadata().map_err(|error| Failure::from(error).at(output))?;
    }
    for side in sides {
        for input in paths_read(side.rows.logical_plan())? {
            if would_change(&session.context().runtime_env(), &input, output).await? {
                return Err(Failure::Error(format!(
                    "--output {output} would change the input {input}; name a file outside it"
                )));
            }
        }
    }
    Ok(())
}

fn name_pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(old, new)| (old.to_owned(), new.to_owned()));
    pair.ok_or("write the old table's name and then the new one's, as in zip=postcode")
}

fn output_file(path: &str) -> Result<String, &'static str> {
    match has_format(path) {
        true => Ok(path.to_owned()),
        false => Err("end the name in .parquet, .csv, .tsv, .json or .ndjson"),
    }
}

async fn write(rows: DataFrame, path: &str) -> Result<(), Failure> {
    let context = Arc::new(rows.task_ctx());
    let is_array = path.to_lowercase().split('.').rev().take(2).any(|ending| ending == "json");
    let options: &[_] = if is_array { &[("newline_delimited", "false")] } else { &[] };
    let location = Location::parse(&context.runtime_env(), path)?;
    write_file(&location, options, datafusion_fu_session::start(rows).await?, &context).await?;
    Ok(())
}
