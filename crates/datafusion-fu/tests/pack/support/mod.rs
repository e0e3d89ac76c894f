//! Sessions, tables and results for tests.

pub mod pools;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::datasource::MemTable;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The manual's paths start at the repository's root.
pub fn with_whole_paths(sql: &str) -> String {
    sql.replace("'examples/", &format!("'{}/examples/", repository().display()))
}

/// The settings that must never change an answer.
#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub partitions: usize,
    pub batch_size: usize,
    pub rewrites: bool,
    pub operators: bool,
    /// The memory pool's size in bytes.
    pub memory: Option<usize>,
}

impl Default for Setup {
    fn default() -> Self {
        Self { partitions: 1, batch_size: 8192, rewrites: true, operators: true, memory: None }
    }
}

impl Setup {
    pub fn random(rng: &mut StdRng) -> Self {
        Self {
            partitions: *[1, 2, 5].choose(rng).unwrap(),
            batch_size: *[1, 7, 64, 8192].choose(rng).unwrap(),
            operators: rng.random(),
            ..Self::default()
        }
    }

    pub fn context(self) -> SessionContext {
        let config = SessionConfig::new()
            .with_target_partitions(self.partitions)
            .with_batch_size(self.batch_size)
            .with_information_schema(true);
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = self.memory {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        let ctx = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
        datafusion_fu::register_all(&ctx).unwrap();
        let state = ctx.state_ref();
        let mut state = state.write();
        let options = state.config_mut().options_mut();
        for entry in options.entries() {
            if entry.key.starts_with("fu.rewrite_") {
                options.set(&entry.key, &self.rewrites.to_string()).unwrap();
            }
        }
        options.set("fu.operators", &self.operators.to_string()).unwrap();
        ctx
    }

    /// A session whose pool has this many bytes.
    pub fn tight(bytes: usize) -> SessionContext {
        Self { partitions: 2, batch_size: 512, memory: Some(bytes), ..Self::default() }.context()
    }

    /// Steers DataFusion aggregation of `t` by `k` down one of its paths: plain, passing rows on as
    /// states, or emitting groups early from sorted input. Gives what to put in FROM.
    pub async fn vary_stock_aggregation(
        self,
        ctx: &SessionContext,
        rng: &mut StdRng,
    ) -> &'static str {
        if rng.random() {
            for threshold in ["rows", "ratio"] {
                let setting = format!(
                    "datafusion.execution.skip_partial_aggregation_probe_{threshold}_threshold"
                );
                query(ctx, &format!("SET {setting} = 0")).await;
            }
        }
        if rng.random_bool(0.3) { "(SELECT * FROM t ORDER BY k LIMIT 1000000)" } else { "t" }
    }

    /// `rows` in slices of the batch size, dealt out to the partitions.
    pub fn dealt(self, rows: &RecordBatch) -> Vec<Vec<RecordBatch>> {
        let mut partitions = vec![Vec::new(); self.partitions];
        for (index, start) in (0..rows.num_rows()).step_by(self.batch_size).enumerate() {
            let length = self.batch_size.min(rows.num_rows() - start);
            partitions[index % self.partitions].push(rows.slice(start, length));
        }
        partitions
    }

    pub fn register(self, ctx: &SessionContext, name: &str, rows: &RecordBatch) {
        let table = MemTable::try_new(rows.schema(), self.dealt(rows)).unwrap();
        ctx.register_table(name, Arc::new(table)).unwrap();
    }
}

/// Each row as text, with cells parted by ` | `.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::default().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let columns = batch.columns().iter();
        let columns: Vec<_> =
            columns.map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
        for row in 0..batch.num_rows() {
            let cells: Vec<_> = columns.iter().map(|c| c.value(row).to_string()).collect();
            lines.push(cells.join(" | "));
        }
    }
    lines
}

pub async fn query(ctx: &SessionContext, sql: &str) -> Vec<RecordBatch> {
    let result = async { ctx.sql(sql).await?.collect().await };
    result.await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

/// The result's [`lines`], sorted.
pub async fn sorted_rows(ctx: &SessionContext, sql: &str) -> Vec<String> {
    let mut rows = lines(&query(ctx, sql).await);
    rows.sort();
    rows
}

/// The optimized logical plan and the physical plan.
pub async fn explain(ctx: &SessionContext, sql: &str) -> String {
    lines(&query(ctx, &format!("EXPLAIN FORMAT INDENT {sql}")).await).join("\n")
}

/// The result's [`sorted_rows`], and how many rows the pack's own operators spilled for it.
pub async fn sorted_rows_and_spills(ctx: &SessionContext, sql: &str) -> (Vec<String>, usize) {
    fn spilled(plan: &Arc<dyn ExecutionPlan>) -> usize {
        let own =
            plan.metrics().filter(|_| plan.name().starts_with("Fu")).and_then(|m| m.spilled_rows());
        own.unwrap_or(0) + plan.children().into_iter().map(spilled).sum::<usize>()
    }
    let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let batches = collect(Arc::clone(&plan), ctx.task_ctx()).await;
    let mut rows = lines(&batches.unwrap_or_else(|error| panic!("{sql}\n{error}")));
    rows.sort();
    assert_eq!(ctx.runtime_env().memory_pool.reserved(), 0, "{sql}");
    (rows, spilled(&plan))
}
