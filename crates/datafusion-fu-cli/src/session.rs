//! A DataFusion session as the flags describe it, with the pack and the path resolver.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider};
use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion_fu::SessionStateBuilderExt;
use datafusion_fu_incremental::Host;
use futures::{StreamExt, TryStreamExt};

use crate::args::Options;
use crate::files::{FileSchema, Resolver, check_has_files, expand_home, looks_like_path};
use crate::s3::Stores;
use crate::{console, secrets};

/// Runs a session's queries elsewhere.
#[derive(Debug, Clone)]
pub struct Engine {
    pub address: String,
    pub connect: fn(&SessionContext, &str) -> Result<()>,
    /// Per query, unless `--threads` says otherwise.
    pub partitions: usize,
}

pub struct Session {
    ctx: SessionContext,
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
            .with_information_schema(true);
        // A cached listing would hide files that were written during the session.
        let mut runtime = RuntimeEnvBuilder::new()
            .with_object_list_cache_limit(0)
            .with_object_store_registry(Arc::new(Stores::default()));
        if let Some(limit) = options.memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
            // Each partition of a sort sets this much aside, which alone can exceed a small limit.
            let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
            *reserve = (*reserve).min(limit / options.threads() / 4);
        }
        let names = config.options().catalog.clone();
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_default_features()
            .with_fu()
            .build();
        let ctx = SessionContext::new_with_state(state);
        if let Some(engine) = &options.engine {
            (engine.connect)(&ctx, &engine.address)?;
        }

        let schema = Arc::new(FileSchema::new(Resolver::new(&ctx), &options.tables)?);
        add_incremental(&ctx, Arc::clone(&schema));
        let catalog = MemoryCatalogProvider::new();
        catalog.register_schema(&names.default_schema, schema)?;
        ctx.register_catalog(names.default_catalog, Arc::new(catalog));
        Ok(Self { ctx })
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
        let mut statement: Statement = crate::sql::parse(&state, sql, line)?;
        secrets::refuse_in(&statement)?;
        datafusion_fu::expand_table_arguments(&mut statement);
        let is_table =
            |name: &str| self.ctx.table_exist(TableReference::bare(name)).unwrap_or(false);
        crate::sql::mark_paths(&mut statement, &is_table);
        state.statement_to_plan(statement).await
    }
}

fn add_incremental(ctx: &SessionContext, tables: Arc<FileSchema>) {
    let names = Arc::clone(&tables);
    let host = Host {
        prepare: Box::new(move |query| {
            crate::sql::mark_paths(query, &|name| names.table_exist(name))
        }),
        build: include_str!("../../../Cargo.lock"),
        path_of: Box::new(move |name| {
            Some(expand_home(&tables.location(name)?).to_str()?.to_owned())
        }),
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
