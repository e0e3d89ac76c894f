//! The comparison of `dfu diff`.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::prelude::ident;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use datafusion_fu::Columns;
use datafusion_fu_session::reports::diff::{Comparison, Spelling, Summary, TypeRules};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::query::Query;
use crate::report::Rendered;
use crate::scope::Scope;
use crate::syntax::Node;
use crate::task::wait;

/// `Options` of `_diff.py`. In place of some names, `None` stands for all columns.
#[derive(Debug, FromPyObject)]
pub struct Options {
    key: Option<Vec<Node>>,
    ignore: Vec<String>,
    tolerance: Option<Node>,
    relative_tolerance: Option<Node>,
    rename: Vec<(String, String)>,
    trim: Option<Vec<String>>,
    ignore_case: Option<Vec<String>>,
    empty_as_null: Option<Vec<String>>,
    as_text: Option<Vec<String>>,
    ignore_types: bool,
}

#[pyclass(frozen, module = "datafusion_fu._native")]
#[derive(Debug)]
pub struct Diff {
    engine: Arc<Engine>,
    /// `None` only while it is dropped.
    comparison: Option<Arc<Comparison>>,
    summary: Arc<Summary>,
}

impl Drop for Diff {
    fn drop(&mut self) {
        self.engine.discard(self.comparison.take());
    }
}

impl Diff {
    /// `scope` has the tables `old` and `new`.
    pub async fn new(engine: Arc<Engine>, scope: &Scope, options: &Options) -> Result<Self> {
        let session = scope.session(&engine).await?;
        let tables = [session.table("old").await?, session.table("new").await?];
        let mut either = DFSchema::clone(tables[0].schema()).strip_qualifiers();
        either.merge(&DFSchema::clone(tables[1].schema()).strip_qualifiers());
        let state = session.context().state();
        let plan = |argument: &str, node: &Node| {
            let planned = match node.name() {
                Some(name) => Ok(ident(name)),
                None => node.to_sql(&session).and_then(|expr| {
                    let expr = ExprWithAlias { expr, alias: None };
                    Ok(state.create_logical_expr_from_sql_expr(expr, &either)?)
                }),
            };
            planned.map_err(|error: Error| error.at(format_args!("diff: in {argument}")))
        };
        let mut diff = match &options.key {
            None => datafusion_fu::Diff::whole_rows(),
            Some(key) => datafusion_fu::Diff::by_key(
                key.iter().map(|part| plan("key", part)).collect::<Result<Vec<_>>>()?,
            ),
        };
        if let Some(amounts) = &options.tolerance {
            diff = diff.with_tolerance(plan("tolerance", amounts)?);
        }
        if let Some(shares) = &options.relative_tolerance {
            diff = diff.with_relative_tolerance(plan("relative_tolerance", shares)?);
        }
        let columns =
            |names: &Option<Vec<String>>| names.clone().map_or(Columns::All, Columns::Named);
        let diff = diff
            .with_ignored(options.ignore.clone())
            .with_renamed(options.rename.clone())
            .with_trim(columns(&options.trim))
            .with_ignore_case(columns(&options.ignore_case))
            .with_empty_as_null(columns(&options.empty_as_null));
        let rules =
            TypeRules { as_text: columns(&options.as_text), ignores_types: options.ignore_types };
        let comparison = Comparison::new(tables, diff, rules).await?;
        let summary = Arc::new(comparison.summary().await?);
        Ok(Self { engine, comparison: Some(Arc::new(comparison)), summary })
    }

    fn comparison(&self) -> Arc<Comparison> {
        self.comparison.clone().expect("it is not being dropped")
    }
}

#[pymethods]
impl Diff {
    fn matches(&self) -> bool {
        self.summary.is_equal()
    }

    fn total(&self, change: &str) -> u64 {
        self.summary.total(change)
    }

    fn by_field(&self) -> Vec<(&str, &str, u64)> {
        self.summary.by_field().collect()
    }

    fn summary(&self, py: Python<'_>) -> PyResult<Query> {
        let (engine, summary) = (Arc::clone(&self.engine), Arc::clone(&self.summary));
        wait(py, &self.engine, async move |_| Query::of_rows(&engine, summary.to_batch()?))
    }

    fn rows(&self, py: Python<'_>) -> PyResult<Query> {
        let (engine, comparison) = (Arc::clone(&self.engine), self.comparison());
        wait(py, &self.engine, async move |_| Query::new(&engine, comparison.differences()?))
    }

    fn report(&self, py: Python<'_>, names: [String; 2], examples: u16) -> PyResult<Rendered> {
        let (comparison, summary) = (self.comparison(), Arc::clone(&self.summary));
        wait(py, &self.engine, async move |_| {
            let names = names.each_ref().map(String::as_str);
            Ok(comparison.report(&summary, names, examples, Spelling::Python).await?.into())
        })
    }
}
