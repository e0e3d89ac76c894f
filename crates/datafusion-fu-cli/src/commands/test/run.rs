//! Runs the records of one file, to its end whatever fails.

use std::path::Path;

use datafusion_fu::sqllogictest::{Adapter, Runner};
use datafusion_fu_session::{Failure, Session};
use sqllogictest::{
    Control, DefaultColumnType, Location, QueryExpect, RecordOutput, ResultMode, StatementExpect,
};

use super::error;
use super::update::Script;

type Record = sqllogictest::Record<DefaultColumnType>;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Passed,
    Updated,
    Failed,
}

/// Tells `report` of each record that fails. With `updates`, a result that differs is no failure,
/// and is written to the file.
pub async fn run_file(
    session: &Session,
    file: &Path,
    updates: bool,
    report: impl Fn(Failure),
) -> Result<Verdict, Failure> {
    let mut script = Script::read(file)?;
    let name = file.to_string_lossy();
    let adapter = || {
        let session = session.clone();
        Adapter::with_planner(move |sql| {
            let session = session.clone();
            async move { session.sql(&sql, 1).await }
        })
    };
    let mut runner = Runner::new(|| async { Ok(adapter()) });
    let (mut has_failed, mut is_sound, mut by_value) = (false, true, false);
    for record in records(&script, file, session)? {
        match &record {
            Record::Halt { .. } => break,
            Record::Control(Control::ResultMode(mode)) => by_value = *mode == ResultMode::ValueWise,
            _ => {}
        }
        let is_query = matches!(record, Record::Query { .. });
        let outcome = match expects_result(&record).filter(|(at, _)| updates && at.file() == name) {
            Some((at, sql)) => match runner.apply_record(record.clone()).await {
                RecordOutput::Query { error: Some(cause), .. }
                | RecordOutput::Statement { error: Some(cause), .. } => {
                    let kind = if is_query { "query" } else { "statement" };
                    Err(format!("{kind} failed: {cause}\n[SQL] {sql}\nat {at}"))
                }
                output => script.update(&record, output, by_value).map_err(|problem| {
                    format!("the result cannot be updated: {problem}\n[SQL] {sql}\nat {at}")
                }),
            },
            None => {
                let outcome = runner.run_async(record.clone()).await;
                outcome.map(drop).map_err(|failure| failure.display(false).to_string())
            }
        };
        if let Err(message) = outcome {
            report(error(message));
            has_failed = true;
            // The results after it may be those of a table that was never filled.
            is_sound &= is_query;
        }
    }
    match (script.has_changed(), is_sound) {
        (true, true) => script.write(file)?,
        (true, false) => report(error("no result is updated, because a statement failed; mend it")),
        (false, _) => {}
    }
    Ok(match has_failed {
        true => Verdict::Failed,
        false if script.has_changed() => Verdict::Updated,
        false => Verdict::Passed,
    })
}

fn records(script: &Script, file: &Path, session: &Session) -> Result<Vec<Record>, Failure> {
    let mut records: Vec<Record> =
        sqllogictest::parse_with_name(script.text(), file.to_string_lossy()).map_err(error)?;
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
    Ok(records)
}

/// The place and SQL of a record that has rows or a count to update.
fn expects_result(record: &Record) -> Option<(&Location, &str)> {
    match record {
        Record::Query { loc, sql, expected: QueryExpect::Results { .. }, .. }
        | Record::Statement { loc, sql, expected: StatementExpect::Count(_), .. } => {
            Some((loc, sql))
        }
        _ => None,
    }
}
