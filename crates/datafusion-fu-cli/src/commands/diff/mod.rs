//! `dfu diff OLD NEW`

mod tolerance;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::prelude::{DataFrame, Expr, ident};
use datafusion_fu::DataFrameExt;
use datafusion_fu_files::{Location, has_format, local_path, would_change, write_file};
use datafusion_fu_session::Failure;
use datafusion_fu_session::Session;
use datafusion_fu_session::reports::diff::{Summary, examples};

use crate::options::Options;

#[derive(clap::Args)]
pub struct Diff {
    /// A file, glob or folder, or a name given with --table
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
        if let Some(output) = &self.output {
            self.check_output(output, &session, options).await?;
        }
        let (old, new) = (session.table(&self.old).await?, session.table(&self.new).await?);
        let diff = self.arguments(&old)?;
        let counts = old.clone().diff_summary(new.clone(), diff.clone())?;
        let counts = datafusion_fu_session::collect(counts).await?;
        let summary = Summary::new(&counts);
        let differences = || old.clone().table_diff(new.clone(), diff.clone());
        if let Some(output) = &self.output {
            write(differences()?, output).await?;
        }

        if options.format().is_for_people() {
            let mut report = summary.report(
                [&self.old, &self.new],
                !self.key.is_empty(),
                [old.schema().as_arrow(), new.schema().as_arrow()],
            );
            if self.examples > 0 && summary.differing_rows() > 0 {
                examples(&mut report, differences()?, &self.key, self.examples).await?;
            }
            super::print_report(&report, options)?;
        } else {
            super::print(session.context().read_batch(counts)?, options).await?;
        }
        Ok(ExitCode::from(u8::from(!summary.is_equal())))
    }

    fn arguments(&self, old: &DataFrame) -> Result<datafusion_fu::Diff, Failure> {
        let column = |name: &String| -> Expr {
            match name.trim().split_once('.') {
                Some((outer, fields)) if !old.schema().has_column_with_unqualified_name(name) => {
                    fields.split('.').fold(ident(outer), |outer, field| outer.field(field))
                }
                _ if old.schema().has_column_with_unqualified_name(name) => ident(name),
                _ => ident(name.trim()),
            }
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
        let is_column = |name: &str| old.schema().has_column_with_unqualified_name(name);
        Ok(diff.with_ignored(
            self.ignore.iter().map(|name| if is_column(name) { name } else { name.trim() }),
        ))
    }

    /// The output must not replace an input, or join one.
    async fn check_output(
        &self,
        output: &str,
        session: &Session,
        options: &Options,
    ) -> Result<(), Failure> {
        if let Some(folder) = local_path(output).as_deref().and_then(Path::parent) {
            Path::new(".")
                .join(folder)
                .metadata()
                .map_err(|error| Failure::from(error).at(output))?;
        }
        for table in [&self.old, &self.new] {
            let named = options.tables.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(table));
            let input = named.map_or(table, |(_, path)| path);
            if would_change(&session.context().runtime_env(), input, output).await? {
                return Err(Failure::Error(format!(
                    "--output {output} would change the input {table}; name a file outside it"
                )));
            }
        }
        Ok(())
    }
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
