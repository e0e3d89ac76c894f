//! A result that is planned, and runs each time that it is read.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::datasource::{ViewTable, provider_as_source, source_as_provider};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, Expr};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::Value;
use datafusion_fu_files::{NamedTable, Parameters, PendingWrites, TargetTable, keep_order};
use datafusion_fu_session::output::{Format, Printer, html_fragment};
use datafusion_fu_session::{collect, start};
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::export::{self, Batches, Columns, Library};
use crate::jobs::select_all;
use crate::task::wait;

#[pyclass(frozen, module = "datafusion_fu._native")]
#[derive(Debug)]
pub struct Query {
    pub engine: Arc<Engine>,
    /// `None` only while it is dropped. A copy is made only on a thread of ours.
    frame: Option<Arc<DataFrame>>,
    columns: Arc<Columns>,
    is_plan: bool,
}

impl Drop for Query {
    fn drop(&mut self) {
        self.engine.discard(self.frame.take());
    }
}

impl Query {
    pub fn new(engine: &Arc<Engine>, frame: DataFrame) -> Result<Self> {
        let (mut state, plan) = with_distinct_names(frame)?.into_parts();
        // Optimizing settles the columns' types.
        let columns = Arc::new(Columns::new(state.optimize(&plan)?.schema().as_arrow(), &plan)?);
        keep_order(&mut state, &plan);
        let frame = Some(Arc::new(DataFrame::new(state, plan)));
        Ok(Self { engine: Arc::clone(engine), frame, columns, is_plan: false })
    }

    pub fn of_rows(engine: &Arc<Engine>, rows: RecordBatch) -> Result<Self> {
        Self::new(engine, engine.session.context().read_batch(rows)?)
    }

    /// Any statement but a query runs now, and only once.
    pub async fn of_statement(
        engine: &Arc<Engine>,
        plan: LogicalPlan,
        writes: &Arc<PendingWrites>,
    ) -> Result<Self> {
        use LogicalPlan::{Analyze, Copy, DescribeTable, Dml, Explain};
        let frame = engine.session.execute(plan).await?;
        let is_plan = matches!(frame.logical_plan(), Analyze(_) | Explain(_));
        if !is_plan && !matches!(frame.logical_plan(), Copy(_) | DescribeTable(_) | Dml(_)) {
            return Self::new(engine, frame);
        }
        let mut query = Self::of_rows(engine, run_now(frame, writes).await?)?;
        query.is_plan = is_plan;
        Ok(query)
    }

    pub async fn run_for_errors(&self) -> Result<()> {
        Ok(start(DataFrame::clone(self.frame())).await?.try_for_each(async |_| Ok(())).await?)
    }

    pub fn frame(&self) -> &Arc<DataFrame> {
        self.frame.as_ref().expect("it is not being dropped")
    }
}

#[pymethods]
impl Query {
    fn column_names(&self) -> Vec<String> {
        self.columns.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export::schema_capsule(py, self.columns.schema())
    }

    /// The query starts when the first batch is asked for.
    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export::running(py, &self.engine, Arc::clone(self.frame()), Arc::clone(&self.columns))
    }

    /// For the method of `Result` that has this name.
    fn collect(&self, py: Python<'_>, method: &str) -> PyResult<Batches> {
        let library = match method {
            "arrow" => Library::PyArrow,
            "pl" => Library::Polars,
            _ => Library::Python,
        };
        let (frame, columns) = (Arc::clone(self.frame()), Arc::clone(&self.columns));
        wait(py, &self.engine, async move |_| {
            Batches::of(DataFrame::clone(&frame), &columns, library).await
        })
    }

    /// The first rows as a table for people, and whether those are all.
    fn table(
        &self,
        py: Python<'_>,
        max_rows: Option<usize>,
        html: bool,
    ) -> PyResult<(String, bool)> {
        let (frame, is_plan) = (Arc::clone(self.frame()), self.is_plan);
        wait(py, &self.engine, async move |_| {
            let format = if html && !is_plan { Format::Html } else { Format::Table };
            let frame = DataFrame::clone(&frame).limit(0, max_rows.map(|rows| rows + 1))?;
            let (printer, mut bytes) = (
                Printer { max_rows, keeps_line_breaks: is_plan, ..Printer::new(format) },
                Vec::new(),
            );
            let printed = printer.print(start(frame).await?, &mut bytes).await?;
            let text = String::from_utf8_lossy(&bytes);
            let text = if format == Format::Html { html_fragment(&text) } else { &text };
            Ok((text.to_owned(), printed.is_complete))
        })
    }

    /// Whether it is the result of `EXPLAIN`, whose lines only plain text keeps.
    fn is_plan(&self) -> bool {
        self.is_plan
    }

    /// As `COPY`. Gives the number of rows.
    fn write(
        &self,
        py: Python<'_>,
        target: String,
        stored_as: Option<String>,
        partition_by: Vec<String>,
        options: Vec<(String, String)>,
    ) -> PyResult<u64> {
        let (engine, frame) = (Arc::clone(&self.engine), Arc::clone(self.frame()));
        let columns = self.columns.schema().fields().clone();
        let text = |(name, value)| (name, Value::SingleQuotedString(value));
        let copy = Statement::CopyTo(CopyToStatement {
            source: CopyToSource::Query(select_all("result", None)),
            target,
            // The parser leaves the quotes on these names.
            partitioned_by: (partition_by.iter())
                .map(|name| format!("\"{}\"", name.replace('"', "\"\"")))
                .collect(),
            stored_as,
            options: options.into_iter().map(text).collect(),
        });
        wait(py, &self.engine, async move |writes| {
            let tables = vec![("result".to_owned(), as_view(&frame))];
            let session = engine.session.scoped(tables, Parameters::default()).await?;
            let LogicalPlan::Dml(mut insert) = session.plan_parsed(copy).await? else {
                return Err(Error::execution("internal error, please report it: COPY is no write"));
            };
            // Only an outermost ORDER BY is sure to hold.
            insert.input = Arc::new(frame.logical_plan().clone());
            if let Some(table) = source_as_provider(&insert.target)?.downcast_ref::<TargetTable>() {
                insert.target = provider_as_source(Arc::new(table.with_uuids_of(&columns)));
            }
            let write = session.execute(LogicalPlan::Dml(insert)).await?;
            let counts = run_now(write, &writes).await?;
            Ok(counts.column(0).as_primitive::<UInt64Type>().iter().flatten().sum())
        })
    }
}

pub fn as_view(frame: &DataFrame) -> NamedTable {
    NamedTable::Provider(Arc::new(ViewTable::new(frame.logical_plan().clone(), None)))
}

async fn run_now(frame: DataFrame, writes: &Arc<PendingWrites>) -> Result<RecordBatch> {
    let (mut state, plan) = frame.into_parts();
    state.config_mut().set_extension(Arc::clone(writes));
    Ok(collect(DataFrame::new(state, plan)).await?)
}

/// No library of frames takes two columns of one name, so a second `id` becomes `id_1`.
fn with_distinct_names(frame: DataFrame) -> Result<DataFrame> {
    let columns = frame.schema().columns();
    let mut taken: HashSet<_> = columns.iter().map(|column| column.name.clone()).collect();
    if taken.len() == columns.len() {
        return Ok(frame);
    }
    let mut seen = HashSet::new();
    let renamed = columns.into_iter().map(|column| {
        let mut names = (1..).map(|number| format!("{}_{number}", column.name));
        let other = (!seen.insert(column.name.clone()))
            .then(|| names.find(|name| taken.insert(name.clone())))
            .flatten();
        let name = other.unwrap_or_else(|| column.name.clone());
        Expr::Column(column).alias(name)
    });
    Ok(frame.select(renamed.collect::<Vec<_>>())?)
}
