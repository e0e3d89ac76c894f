//! `dfu test FILE...`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use datafusion_fu::sqllogictest::{Adapter, Runner};
use datafusion_fu_session::Failure;
use datafusion_fu_session::Session;
use sqllogictest::{DefaultColumnType, Record};

use crate::console;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Test {
    /// sqllogictest files, or folders to search for .slt files
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
}

impl Test {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let files: Vec<_> = self.paths.iter().map(|path| files(path)).collect::<Result<_, _>>()?;
        let files = files.concat();
        let mut failed = 0;
        for file in &files {
            let session = Session::new(&options.session())?;
            console::begin_progress();
            let outcome = run_file(&session, file).await;
            console::end_progress();
            let verdict = if outcome.is_ok() { "ok" } else { "FAILED" };
            writeln!(
                std::io::stdout(),
                "{verdict} {}",
                datafusion_fu_session::output::printable(&file.to_string_lossy())
            )?;
            if let Err(failure) = outcome {
                console::report(&failure.at(file.display()));
                failed += 1;
            }
        }
        writeln!(std::io::stdout(), "{} passed, {failed} failed", files.len() - failed)?;
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn files(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let pattern = format!("{}/**/*.slt", glob::Pattern::escape(&path.to_string_lossy()));
    let found =
        glob::glob(&pattern).map_err(error)?.collect::<Result<Vec<_>, _>>().map_err(error)?;
    if found.is_empty() {
        return Err(error("the folder has no .slt files").at(path.display()));
    }
    Ok(found)
}

async fn run_file(session: &Session, file: &Path) -> Result<(), Failure> {
    let script = std::fs::read_to_string(file)?;
    let script = script.trim_start_matches('\u{feff}');
    let mut records: Vec<Record<DefaultColumnType>> =
        sqllogictest::parse_with_name(script, file.to_string_lossy()).map_err(error)?;
    if records.iter().any(|record| matches!(record, Record::Include { .. })) {
        records = sqllogictest::parse_file(file).map_err(error)?;
    }
    let statements = records.iter().filter_map(|record| match record {
        Record::Statement { sql, .. } | Record::Query { sql, .. } => Some(sql),
        _ => None,
    });
    if statements.clone().next().is_none() {
        return Err(error("the file has no statement or query to test"));
    }
    for sql in statements {
        session.check_length(sql)?;
    }
    let adapter = || {
        let session = session.clone();
        Adapter::with_planner(move |sql| {
            let session = session.clone();
            async move { session.sql(&sql, 1).await }
        })
    };
    let mut runner = Runner::new(|| async { Ok(adapter()) });
    runner.run_multi_async(records).await.map_err(|failure| error(failure.display(false)))
}

fn error(message: impl ToString) -> Failure {
    Failure::Error(message.to_string())
}
