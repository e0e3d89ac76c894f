//! What the three kinds of process must agree on.

use std::sync::Arc;

use ballista_core::ConfigProducer;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_config_producer;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionConfig;
use datafusion_fu::SessionStateBuilderExt;

/// Starts the name of each job from our client, which runs a lost job again.
pub const JOB_PREFIX: &str = "fu:";
/// Names the job whose client is still there.
pub const LEASE_HEADER: &str = "fu-job";
/// The scheduler's words for the two failures after which the client tries again.
pub const WORK_LOST: &str = "an executor was lost with part of the query's work";
pub const NO_EXECUTORS: &str = "the cluster has no executors";

/// Metrics that the executors add to each stage's writer.
pub const SHUFFLE_ROWS: &str = "shuffle_rows";
pub const SHUFFLE_BYTES: &str = "shuffle_bytes";

/// The most that a query may carry of tables that only the client can read.
pub const INLINED_BYTES: usize = 128 << 20;
/// The most that one call may carry.
pub const MESSAGE_BYTES: u32 = 256 << 20;

/// Settings travel as text, and a process drops those that it does not know.
pub fn with_ours(config: SessionConfig) -> SessionConfig {
    let size = config.ballista_grpc_client_max_message_size().max(MESSAGE_BYTES as usize);
    let config = config.with_ballista_grpc_client_max_message_size(size);
    SessionStateBuilder::new().with_config(config).with_fu().config().take().unwrap_or_default()
}

pub fn produced(hosts: Option<&ConfigProducer>) -> SessionConfig {
    with_ours(hosts.map_or_else(default_config_producer, |produce| produce()))
}

pub fn producer(config: SessionConfig) -> Option<ConfigProducer> {
    Some(Arc::new(move || config.clone()))
}

pub fn job_name(config: &SessionConfig) -> String {
    config.ballista_config().settings().get(BALLISTA_JOB_NAME).cloned().unwrap_or_default()
}
