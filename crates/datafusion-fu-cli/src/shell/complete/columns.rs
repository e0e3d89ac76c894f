//! Learns the columns of a statement's tables by planning a query on each, within a deadline.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::Fields;
use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_fu_files::{FileSchema, Parameters, local_path};
use datafusion_fu_session::{Session, Stacks};
use tokio::runtime::Handle;

use super::clauses::{Cte, Source};

/// A table that takes longer to open offers no columns.
const PATIENCE: Duration = Duration::from_secs(1);

/// The columns of each of `sources`; none for one that is slow, a pipe or a mistake.
pub fn of(sources: &[&Source], ctes: &[Cte], session: &Session, runtime: &Handle) -> Vec<Fields> {
    let deadline = Instant::now() + PATIENCE;
    let (sender, answers) = channel();
    for (index, source) in sources.iter().enumerate() {
        let sql = query(source, ctes);
        let (session, runtime, sender) = (session.clone(), runtime.clone(), sender.clone());
        let plan = move || {
            if may_read_pipe(&sql, &session.context().state()) {
                return;
            }
            let frame =
                async { tokio::time::timeout_at(deadline.into(), session.query(&sql)).await };
            if let Ok(Ok(frame)) = runtime.block_on(frame) {
                sender.send((index, frame.schema().fields().clone())).ok();
            }
        };
        // A thread, because no timeout interrupts a call to a slow disk.
        std::thread::Builder::new().stack_size(Stacks::for_threads(1).planner).spawn(plan).ok();
    }
    drop(sender);
    let mut columns = vec![Fields::empty(); sources.len()];
    while let Ok((index, fields)) =
        answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        columns[index] = fields;
    }
    columns
}

/// It has only the CTEs that `source` may need, so that a mistake in another does no harm.
fn query(source: &Source, ctes: &[Cte]) -> String {
    let select = format!("SELECT * FROM {}", source.sql);
    let mut needed: Vec<&Cte> = Vec::new();
    for cte in ctes.iter().rev() {
        let mut users = needed.iter().map(|user| &user.sql).chain([&source.sql]);
        if users.any(|sql| sql.to_lowercase().contains(&cte.name.to_lowercase())) {
            needed.insert(0, cte);
        }
    }
    let list: Vec<_> = needed.iter().map(|cte| cte.sql.as_str()).collect();
    match needed.iter().any(|cte| cte.is_recursive) {
        _ if needed.is_empty() => select,
        true => format!("WITH RECURSIVE {} {select}", list.join(", ")),
        false => format!("WITH {} {select}", list.join(", ")),
    }
}

/// Whether a word or a string in `sql` is a pipe or a device, or a table's name for one. To open a
/// pipe is to consume it.
fn may_read_pipe(sql: &str, state: &SessionState) -> bool {
    any_name(sql, state, |name| {
        let mut spellings = [name.to_owned(), name.to_lowercase()].into_iter();
        let path =
            spellings.find_map(|name| FileSchema::path_in(state, &TableReference::bare(name)));
        // A table's path may be a call of `read_csv`.
        is_special(name)
            || path.is_some_and(|path| {
                is_special(&path) || path.ends_with(')') && any_name(&path, state, is_special)
            })
    })
}

/// True too if `sql` has a string of an unusual kind.
fn any_name(sql: &str, state: &SessionState, test: impl Fn(&str) -> bool) -> bool {
    let Ok(tokens) = Tokenizer::new(&GenericDialect, sql).tokenize() else { return true };
    tokens.iter().any(|token| match token {
        Token::Word(word) => test(&word.value),
        Token::SingleQuotedString(text) => test(text),
        Token::Placeholder(name) => {
            matches!(Parameters::of(state.config()).value(name), Ok(Some(value)) if test(value))
        }
        other => other.to_string().contains(['\'', '"', '$']),
    })
}

fn is_special(path: &str) -> bool {
    let metadata = local_path(path).and_then(|path| path.metadata().ok());
    metadata.is_some_and(|own| !own.is_file() && !own.is_dir())
}
