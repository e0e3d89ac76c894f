//! A DataFusion session as its options describe it.

use std::sync::Arc;

use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{DiskManager, SessionStateBuilder};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder, ScalarUDF};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion_fu::{Models, SessionStateBuilderExt, corrections, dialect};
use datafusion_fu_files::{
    FileSchema, Location, NamedTable, Parameters, StandardInput, Stores, Warnings, check_has_files,
    looks_like_path,
};

use crate::memory::{Pool, Stacks, default_limit};
use crate::options::SessionOptions;
use crate::secrets::{self, Secrets};
use crate::sql::{FlattenCoalesce, limits, refusals};
use crate::tables;

/// A DataFusion session with the pack and its corrections, paths as tables, safe writes and a limit on memory.
#[derive(Clone)]
pub struct Session {
    ctx: SessionContext,
    /// What `CREATE` and `SET` change. It is `ctx`, unless that is [scoped](Self::scoped).
    lasting: SessionContext,
    secrets: Arc<Secrets>,
    shrinkage: usize,
}

/// The functions that read models, with paths as a session takes them.
pub fn models(runtime: Arc<RuntimeEnv>) -> [Arc<ScalarUDF>; 3] {
    Models::new(runtime)
        .with_paths(|runtime, path| Location::parse(runtime, path)?.url(false))
        .functions()
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Session").field(&self.ctx.session_id()).finish()
    }
}

impl Session {
    /// Fails if one of the named tables is local and has no files.
    pub fn new(options: &SessionOptions) -> Result<Self> {
        options.tables.iter().try_for_each(|(_, path)| check_has_files(path))?;
        Self::unchecked(options)
    }

    /// Does not list the tables up front, which for a year of days is a good part of a refresh.
    pub fn unchecked(options: &SessionOptions) -> Result<Self> {
        let observer = Arc::clone(&options.observer);
        let mut config = SessionConfig::new()
            .with_target_partitions(
                options.remote.as_ref().map_or(options.threads, |remote| remote.partitions),
            )
            .with_information_schema(true)
            .with_extension(Arc::new(Warnings::new(move |message| observer.warn(message))))
            .with_extension(Arc::clone(&options.writes))
            .with_extension(Arc::new(options.parameters.clone()))
            .with_extension(Arc::new(options.clone()));
        if options.reads_standard_input {
            config.set_extension(Arc::new(StandardInput));
        }
        let limit = options.memory_limit.unwrap_or_else(default_limit);
        // A cached listing would hide files that were written during the session.
        let runtime = RuntimeEnvBuilder::new()
            .with_object_list_cache_limit(0)
            .with_object_store_registry(Arc::new(Stores::default()))
            .with_memory_pool(Arc::new(Pool::new(limit)))
            .with_disk_manager_builder(
                DiskManager::builder().with_temp_file_factory(options.spills.clone()),
            );
        let execution = &mut config.options_mut().execution;
        // Each partition of a sort sets this much aside, which alone can exceed a small limit.
        execution.sort_spill_reservation_bytes =
            execution.sort_spill_reservation_bytes.min(limit / options.threads.max(1) / 4);
        // A repartition that spills can wait for ever on a file that is left open for more batches
        // (apache/datafusion#24883). This closes each file after one.
        config.options_mut().set("datafusion.execution.max_spill_file_size_bytes", "1")?;
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_default_features()
            .with_analyzer_rule(Arc::new(FlattenCoalesce))
            .with_fu();
        let ctx = SessionContext::new_with_state(dialect::with_dialect(state).build());
        (models(ctx.runtime_env()).into_iter().chain(datafusion_fu_files::functions()))
            .for_each(|own| ctx.register_udf(own.as_ref().clone()));
        if let Some(remote) = &options.remote {
            (remote.connect)(&ctx)?;
        }
        FileSchema::register(&ctx, &options.tables)?;
        datafusion_fu_incremental::register(&ctx);
        let observer = Arc::clone(&options.observer);
        datafusion_fu_incremental::on_progress(&ctx, move |report| {
            observer.progress(report.to_string())
        });
        let shrinkage = Stacks::for_threads(options.threads).shrinkage();
        Ok(Self { lasting: ctx.clone(), ctx, secrets: Arc::clone(&options.secrets), shrinkage })
    }

    /// The session for one statement, with `tables` and `parameters` that no other sees. What that
    /// statement creates or sets is in `self` afterwards.
    pub async fn scoped(
        &self,
        tables: Vec<(String, NamedTable)>,
        parameters: Parameters,
    ) -> Result<Self> {
        let mut state = self.ctx.state();
        if !tables.is_empty() {
            FileSchema::add_to_state(&mut state, tables).await?;
        }
        state.config_mut().set_extension(Arc::new(parameters));
        Ok(Self { ctx: SessionContext::new_with_state(state), ..self.clone() })
    }

    /// For DataFusion's own calls. SQL that goes this way misses the session's checks and writer.
    pub fn context(&self) -> &SessionContext {
        &self.ctx
    }

    /// A table that was named in the options, or else a path.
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
        self.secrets.remember_those_in(sql);
        self.check_length(sql)?;
        let state = self.ctx.state();
        let plan = async { self.plan_parsed(crate::sql::parse(&state, sql)?).await }.await;
        plan.map_err(|error| crate::errors::explain(error, sql, line, &state))
    }

    /// As [`plan`](Self::plan), for a statement that a program has built.
    pub async fn plan_parsed(&self, statement: Statement) -> Result<LogicalPlan> {
        let state = self.ctx.state();
        secrets::refuse_in(&statement)?;
        let draft = |statement| self.plan_statement(statement);
        let statement = Parameters::of(state.config()).bind(statement, draft).await?;
        if let Some(plan) = crate::sql::show::functions_plan(&state, &statement).await? {
            return Ok(plan);
        }
        let plan = self.plan_statement(statement).await?;
        refusals::check_setting(&plan)?;
        datafusion_fu_files::check_order(&plan, datafusion_fu::ordered_by)?;
        tables::plan_changes(plan)
    }

    async fn plan_statement(&self, mut statement: Statement) -> Result<LogicalPlan> {
        let mut state = self.ctx.state();
        datafusion_fu::expand_table_arguments(&mut statement);
        let is_table =
            |name: &str| self.ctx.table_exist(TableReference::bare(name)).unwrap_or(false);
        refusals::check_names(&statement, &is_table)?;
        dialect::prepare(&mut state, &mut statement)?;
        datafusion_fu_files::statement_to_plan(&state, statement)
            .await
            .map_err(corrections::explain)
    }

    /// Plans a query, and refuses any other statement.
    pub async fn query(&self, sql: &str) -> Result<DataFrame> {
        use LogicalPlan::{Analyze, Copy, Ddl, DescribeTable, Dml, Explain, Statement};
        match self.plan(sql, 1).await? {
            Analyze(_) | Copy(_) | Ddl(_) | DescribeTable(_) | Dml(_) | Explain(_)
            | Statement(_) => {
                plan_err!("this takes a query, got another kind of statement; pass its SELECT")
            }
            plan => Ok(DataFrame::new(self.ctx.state(), plan)),
        }
    }

    /// Carries out a statement such as `CREATE` or `SET`. Any other runs when its frame does.
    pub async fn sql(&self, sql: &str, line: usize) -> Result<DataFrame> {
        self.execute(self.plan(sql, line).await?).await
    }

    /// As [`sql`](Self::sql), for a statement that is planned.
    pub async fn execute(&self, plan: LogicalPlan) -> Result<DataFrame> {
        let plan = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => {
                tables::create(&self.lasting, table).await?;
                LogicalPlanBuilder::empty(false).build()?
            }
            LogicalPlan::DescribeTable(table) => {
                return self.ctx.read_batch(crate::sql::describe::rows(&table)?);
            }
            plan => plan,
        };
        datafusion_fu_files::prepare_to_run(self.lasting.execute_logical_plan(plan).await?).await
    }

    /// Refuses SQL that is too long or too deep to plan.
    pub fn check_length(&self, sql: &str) -> Result<()> {
        limits::check(sql, self.shrinkage)
    }
}
