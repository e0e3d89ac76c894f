//! A DataFusion session as the flags describe it, with the pack and the path resolver.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider};
use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{DiskManager, SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion_fu::SessionStateBuilderExt;
use datafusion_fu_files::{FileSchema, Warnings, check_has_files, looks_like_path};
use datafusion_fu_incremental::Host;
use futures::{StreamExt, TryStreamExt};

use crate::args::Options;
use crate::interrupt::{SPILLS, WRITES};
use crate::memory::{Pool, Stacks, default_limit};
use crate::s3::Stores;
use crate::sql::{FlattenCoalesce, limits, refusals};
use crate::{console, secrets, tables};

/// Runs a session's queries elsewhere.
#[derive(Debug, Clone)]
pub struct Engine {
    pub address: String,
    pub connect: fn(&SessionContext, &str) -> Result<()>,
    /// Per query, unless `--threads` says otherwise.
    pub partitions: usize,
}

#[derive(Clone)]
pub struct Session {
    ctx: SessionContext,
    shrinkage: usize,
}

impl Session {
    pub fn new(options: &Options) -> Result<Self> {
        options.tables.iter().try_for_each(|(_, path)| check_has_files(path))?;
        Self::unchecked(options)
    }

    /// Does not list the tables up front, which for a year of days is a good part of a refresh.
    pub fn unchecked(options: &Options) -> Result<Self> {
        let mut config = SessionConfig::new()
            .with_target_partitions(options.partitions())
            .with_information_schema(true)
            .with_extension(Arc::new(Warnings::new(console::warn)))
            .with_extension(WRITES.clone());
        let limit = options.memory_limit.unwrap_or_else(default_limit);
        // A cached listing would hide files that were written during the session.
        let runtime = RuntimeEnvBuilder::new()
            .with_object_list_cache_limit(0)
            .with_object_store_registry(Arc::new(Stores::default()))
            .with_memory_pool(Arc::new(Pool::new(limit)))
            .with_disk_manager_builder(
                DiskManager::builder().with_temp_file_factory(SPILLS.clone()),
            );
        let execution = &mut config.options_mut().execution;
        // Each partition of a sort sets this much aside, which alone can exceed a small limit.
        execution.sort_spill_reservation_bytes =
            execution.sort_spill_reservation_bytes.min(limit / options.threads() / 4);
        // A repartition that spills can wait for ever on a file that is left open for more batches
        // (apache/datafusion#24883). This closes each file after one.
        config.options_mut().set("datafusion.execution.max_spill_file_size_bytes", "1")?;
        let names = config.options().catalog.clone();
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_default_features()
            .with_analyzer_rule(Arc::new(FlattenCoalesce))
            .with_fu()
            .build();
        let ctx = SessionContext::new_with_state(state);
        if let Some(engine) = &options.engine {
            (engine.connect)(&ctx, &engine.address)?;
        }

        let schema = Arc::new(FileSchema::new(&ctx, &options.tables)?);
        add_incremental(&ctx, Arc::clone(&schema));
        let catalog = MemoryCatalogProvider::new();
        catalog.register_schema(&names.default_schema, schema)?;
        ctx.register_catalog(names.default_catalog, Arc::new(catalog));
        Ok(Self { ctx, shrinkage: Stacks::for_threads(options.threads()).shrinkage() })
    }

    pub fn context(&self) -> &SessionContext {
        &self.ctx
    }

    /// A table that was named with `--table`, or else a path.
    pub async fn table(&self, name: &str) -> Result<DataFrame> {
        let named = TableReference::bare(name.to_lowercase());
        let table = match looks_like_path(name) {
            true => TableReference::bare(name),
            false if self.ctx.table_exist(named.clone())? => named,
            false => TableReference::bare(format!("./{name}")),
        };
        self.ctx.table(table).await
    }

    /// Plans one statement without running it. `line` is where it starts in its script.
    pub async fn plan(&self, sql: &str, line: usize) -> Result<LogicalPlan> {
        let state = self.ctx.state();
        secrets::remember_those_in(sql);
        self.check_length(sql)?;
        let mut statement: Statement = crate::sql::parse(&state, sql, line)?;
        secrets::refuse_in(&statement)?;
        datafusion_fu::expand_table_arguments(&mut statement);
        let is_table =
            |name: &str| self.ctx.table_exist(TableReference::bare(name)).unwrap_or(false);
        refusals::check_names(&statement, &is_table)?;
        crate::sql::mark_paths(&mut statement, &is_table);
        let plan = datafusion_fu_files::statement_to_plan(&state, statement).await?;
        refusals::check_setting(&plan)?;
        tables::plan_changes(plan)
    }

    /// Carries out a statement such as `CREATE` or `SET`. Any other runs when its frame does.
    pub async fn sql(&self, sql: &str, line: usize) -> Result<DataFrame> {
        let plan = match self.plan(sql, line).await? {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => {
                tables::create(&self.ctx, table).await?;
                LogicalPlanBuilder::empty(false).build()?
            }
            plan => plan,
        };
        datafusion_fu_files::prepare_to_run(self.ctx.execute_logical_plan(plan).await?).await
    }

    pub fn check_length(&self, sql: &str) -> Result<()> {
        limits::check(sql, self.shrinkage)
    }
}

fn add_incremental(ctx: &SessionContext, tables: Arc<FileSchema>) {
    let names = Arc::clone(&tables);
    let host = Host {
        prepare: Box::new(move |query| {
            crate::sql::mark_paths(query, &|name| names.table_exist(name))
        }),
        build: include_str!("../../../Cargo.lock"),
        path_of: Box::new(move |name| tables.location(name)),
        on_progress: |report| console::note_progress(report.to_string()),
    };
    ctx.state_ref().write().config_mut().set_extension(Arc::new(host));
    datafusion_fu_incremental::register(ctx);
}

/// Starts a query on the workers, with its progress shown. Dropping the stream cancels it.
pub async fn start(frame: DataFrame) -> Result<SendableRecordBatchStream> {
    let (state, plan) = frame.into_parts();
    let plan = state.create_physical_plan(&plan).await?;
    console::follow(&plan);
    let mut batches = execute_stream(plan, state.task_ctx())?;
    let mut relay = RecordBatchReceiverStream::builder(batches.schema(), 2);
    let sender = relay.tx();
    relay.spawn(async move {
        while let Some(batch) = batches.next().await {
            // An error is sent too: returned, it would overtake the batches before it.
            let is_last = batch.is_err();
            if sender.send(batch).await.is_err() || is_last {
                break;
            }
        }
        Ok(())
    });
    Ok(relay.build())
}

/// The whole of a small result.
pub async fn collect(frame: DataFrame) -> Result<RecordBatch> {
    let batches = start(frame).await?;
    Ok(concat_batches(&batches.schema(), &batches.try_collect::<Vec<_>>().await?)?)
}
