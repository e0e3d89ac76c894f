//! Where each call enters.

use std::sync::Arc;

use datafusion_fu_session::{MAX_THREADS, SessionOptions, Splitter, parse_size};
use pyo3::prelude::*;

use crate::diff::{self, Diff};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::import::Table;
use crate::incremental::{self, Job, Outcome, Retention, RunOptions};
use crate::jobs;
use crate::query::Query;
use crate::scope::Scope;
use crate::syntax::Node;
use crate::task::wait;
use crate::why::{self, Why};

#[pyclass(frozen, module = "datafusion_fu._native")]
#[derive(Debug)]
pub struct Connection(Arc<Engine>);

#[pymethods]
impl Connection {
    #[new]
    fn new(threads: Option<i64>, memory_limit: Option<&str>) -> Result<Self> {
        let mut options = SessionOptions::default();
        if let Some(threads) = threads {
            if !(1..=MAX_THREADS.into()).contains(&threads) {
                let rule = format!("threads must be from 1 to {MAX_THREADS}");
                return Err(Error::query(format!("connect: {rule}, got {threads}")));
            }
            options.threads = threads as usize;
        }
        if let Some(size) = memory_limit {
            let refuse = |rule| Error::query(format!("connect: got memory_limit {size:?}; {rule}"));
            options.memory_limit = Some(parse_size(size).map_err(refuse)?);
        }
        Ok(Self(Arc::new(Engine::new(options)?)))
    }

    /// Reads all of an Arrow stream. Rows that nothing else holds count against the memory limit.
    fn collect(&self, name: String, stream: &Bound<'_, PyAny>, is_held: bool) -> PyResult<Table> {
        Table::collect(&self.0, name, stream, is_held)
    }

    /// Runs every statement but a last query, which is only planned.
    fn sql(&self, py: Python<'_>, script: String, scope: Scope) -> PyResult<Query> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |writes| {
            let mut splitter = Splitter::default();
            splitter.push(&script);
            let pieces: Vec<_> = std::iter::from_fn(|| splitter.next_piece(true)).collect();
            let mut last: Option<Query> = None;
            for (index, piece) in pieces.iter().enumerate() {
                let run = async {
                    let session = scope.session(&engine).await?;
                    let plan = session.plan(&piece.text, piece.line).await?;
                    let query = Query::of_statement(&engine, plan, &writes).await?;
                    if index + 1 < pieces.len() {
                        query.run_for_errors().await?;
                    }
                    Result::<_>::Ok(query)
                };
                last = Some(run.await.map_err(|error| match pieces.len() {
                    1 => error,
                    _ => error.at(format_args!("line {}", piece.line)),
                })?);
            }
            last.ok_or_else(|| Error::query("sql: the text holds no statement; pass a query"))
        })
    }

    /// A table function on the tables of `scope`.
    fn call(
        &self,
        py: Python<'_>,
        function: String,
        scope: Scope,
        arguments: Vec<(String, Node)>,
    ) -> PyResult<Query> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |writes| {
            let session = scope.session(&engine).await?;
            let argument = |(name, value): (String, Node)| {
                let at = |error: Error| error.at(format_args!("{function}: in {name}"));
                value.to_sql(&session).map_err(at).map(|value| (name, value))
            };
            let arguments = arguments.into_iter().map(argument).collect::<Result<_>>()?;
            let plan = session.plan_parsed(jobs::call(&function, scope.names(), arguments)).await?;
            Query::of_statement(&engine, plan, &writes).await
        })
    }

    fn diff(&self, py: Python<'_>, scope: Scope, options: diff::Options) -> PyResult<Diff> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |_| Diff::new(engine, &scope, &options).await)
    }

    /// `sql` is `None` for the one table of `scope`, which is a query.
    fn why(
        &self,
        py: Python<'_>,
        sql: Option<String>,
        scope: Scope,
        examples: u16,
        verifies: bool,
    ) -> PyResult<Why> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |_| {
            let session = scope.session(&engine).await?;
            let query = match sql {
                Some(sql) => session.query(&sql).await?,
                None => session.table(scope.names().next().unwrap_or_default()).await?,
            };
            why::explain(&engine, &query, examples, verifies).await
        })
    }

    fn refresh(
        &self,
        py: Python<'_>,
        job: Job,
        scope: Scope,
        options: RunOptions,
    ) -> PyResult<Outcome> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |writes| job.run(engine, &scope, options, writes).await)
    }

    fn status(&self, py: Python<'_>, job: Job, scope: Scope) -> PyResult<Query> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |_| job.status(&engine, &scope).await)
    }

    fn published(&self, py: Python<'_>, folder: String) -> PyResult<Query> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |_| incremental::published(&engine, &folder).await)
    }

    /// Gives how many files and bytes it has deleted.
    fn gc(&self, py: Python<'_>, folder: String, keep: Retention) -> PyResult<(usize, u64)> {
        let engine = Arc::clone(&self.0);
        wait(py, &self.0, async move |_| keep.collect(&engine, folder).await)
    }
}
