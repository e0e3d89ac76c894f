//! `dfu test FILE...`

mod run;
mod update;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use datafusion_fu_session::output::printable;
use datafusion_fu_session::{Failure, Session};

use crate::console;
use crate::options::Options;
use run::{Verdict, run_file};

#[derive(clap::Args)]
pub struct Test {
    /// sqllogictest files, or folders to search for .slt files
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Write the results that differ into the files, as those to expect
    #[arg(long)]
    update: bool,
}

impl Test {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let files: Vec<_> = self.paths.iter().map(|path| files(path)).collect::<Result<_, _>>()?;
        let mut verdicts = Vec::new();
        for file in &files.concat() {
            let session = Session::new(&options.session())?;
            let report = |failure: Failure| console::report(&failure.at(file.display()));
            console::begin_progress();
            let verdict = run_file(&session, file, self.update, report).await;
            console::end_progress();
            let verdict = verdict.map_err(report).unwrap_or(Verdict::Failed);
            let word = match verdict {
                Verdict::Passed => "ok",
                Verdict::Updated => "updated",
                Verdict::Failed => "FAILED",
            };
            writeln!(std::io::stdout(), "{word} {}", printable(&file.to_string_lossy()))?;
            verdicts.push(verdict);
        }
        let [passed, updated, failed] = [Verdict::Passed, Verdict::Updated, Verdict::Failed]
            .map(|wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count());
        let updated = if self.update { format!(", {updated} updated") } else { String::new() };
        writeln!(std::io::stdout(), "{passed} passed{updated}, {failed} failed")?;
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

fn error(message: impl ToString) -> Failure {
    Failure::Error(message.to_string())
}
