//! The pack on an executor.

mod configured;
mod task;
mod written;

use std::sync::Arc;
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::client_pool::BallistaClientPool;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use ballista_executor::executor_process::ExecutorProcessConfig;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_fu::SessionStateBuilderExt;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use task::Task;
use written::Written;

use crate::Plan;
use crate::settings::{self, MESSAGE_BYTES};
use crate::shuffle::{self, BlockWriter, Folder};
use crate::workarounds::connections::Connections;
use crate::workarounds::{range_joins, windows};

/// Gives an executor the pack's functions and settings. Call it after setting your own overrides:
/// they stay, and a function of yours wins over ours of the same name.
pub fn prepare_executor(config: &mut ExecutorProcessConfig) {
    let Parts { functions, config: session, engine, codec } = Parts::new(config);
    config.override_function_registry = Some(functions);
    config.override_config_producer = settings::producer(session);
    config.override_execution_engine = Some(engine);
    config.override_physical_codec = Some(codec);
    for limit in
        [&mut config.grpc_max_decoding_message_size, &mut config.grpc_max_encoding_message_size]
    {
        *limit = MESSAGE_BYTES.max(*limit);
    }
}

/// What runs tasks: the host's own, with ours added.
#[expect(missing_debug_implementations, reason = "an engine has none")]
pub struct Parts {
    /// Those that plans may name.
    pub functions: Arc<BallistaFunctionRegistry>,
    /// Before a query's own settings.
    pub config: SessionConfig,
    /// Runs a stage.
    pub engine: Arc<dyn ExecutionEngine>,
    /// Reads a plan.
    pub codec: Arc<dyn PhysicalExtensionCodec>,
}

impl Parts {
    /// From the overrides in `hosts`.
    pub fn new(hosts: &ExecutorProcessConfig) -> Self {
        let engine = match hosts.override_execution_engine.clone() {
            Some(hosts) => Engine::Hosts(hosts),
            None => {
                Engine::Own(Arc::new(Connections::kept_for(Duration::from_secs(hosts.client_ttl))))
            }
        };
        Self {
            functions: functions(&hosts.override_function_registry.clone().unwrap_or_default()),
            config: settings::produced(hosts.override_config_producer.as_ref()),
            engine: Arc::new(engine),
            codec: crate::codec::with_ours(hosts.override_physical_codec.clone()),
        }
    }
}

fn functions(hosts: &BallistaFunctionRegistry) -> Arc<BallistaFunctionRegistry> {
    let mut functions = BallistaFunctionRegistry::from(
        &SessionStateBuilder::new_with_default_features().with_fu().build(),
    );
    let readers = datafusion_fu_files::functions().map(|own| (own.name().to_owned(), own));
    functions.scalar_functions.extend(readers);
    functions.scalar_functions.extend(hosts.scalar_functions.clone());
    functions.aggregate_functions.extend(hosts.aggregate_functions.clone());
    functions.window_functions.extend(hosts.window_functions.clone());
    functions.higher_order_functions.extend(hosts.higher_order_functions.clone());
    for function in functions.scalar_functions.values_mut() {
        *function = configured::following_each_query(function);
    }
    let variants: Vec<_> =
        functions.window_functions.values().flat_map(windows::variants_of).collect();
    functions.window_functions.extend(variants.into_iter().map(|f| (f.name().to_owned(), f)));
    Arc::new(functions)
}

/// Makes tasks of ours.
enum Engine {
    /// Around those of the host's engine, which then writes and reads the shuffles.
    Hosts(Arc<dyn ExecutionEngine>),
    Own(Arc<dyn BallistaClientPool>),
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let plan = plan.transform_up(|node| range_joins::with_ours(node, config.options()))?.data;
        let folder = Folder { work_dir: work_dir.to_owned(), job: job.clone(), stage };
        let written = Written::new(folder.clone());
        let inner = |plan: Plan| {
            let by = |engine: &dyn ExecutionEngine, plan| {
                engine.create_query_stage_exec(job, stage, task, partitions, plan, work_dir, config)
            };
            let pool = match self {
                Self::Hosts(engine) => {
                    plan.exists(|node| {
                        node.downcast_ref()
                            .map_or(Ok(false), |own| shuffle::reads_blocks(own, false))
                    })?;
                    return by(engine.as_ref(), plan);
                }
                Self::Own(pool) => pool,
            };
            let plan = plan.transform_up(|node| shuffle::connected(node, work_dir, pool))?.data;
            match shuffle::writing_blocks(&plan, config) {
                Some(writer) => Ok(Arc::new(BlockWriter::replacing(writer, folder)) as _),
                None => by(&DefaultExecutionEngine::with_client_pool(Arc::clone(pool)), plan),
            }
        };
        Ok(Arc::new(Task::new(plan, written, inner)?))
    }
}
