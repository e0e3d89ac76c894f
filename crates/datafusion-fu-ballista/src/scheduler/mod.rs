//! The pack on a scheduler.

mod failing;
mod state;

use std::sync::Arc;

use ballista_core::error::{BallistaError, Result};
use ballista_core::utils::default_session_builder;
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::SchedulerConfig;
use datafusion::common::exec_err;
use datafusion::execution::FunctionRegistry;
use datafusion::prelude::{SessionConfig, SessionContext};
use state::Executors;

use crate::settings::{self, JOB_PREFIX, MESSAGE_BYTES, NO_EXECUTORS};
use crate::workarounds::windows;

/// Gives a scheduler the pack's functions and settings, and makes the cluster to start it with,
/// in place of `BallistaCluster::new_from_config`. Call it after setting your own overrides.
pub async fn prepare_scheduler(config: &mut SchedulerConfig) -> Result<BallistaCluster> {
    if !config.is_push_staged_scheduling() {
        return Err(BallistaError::Configuration(
            "prepare_scheduler: a lost executor could give wrong answers under pull scheduling; \
             keep the default, TaskSchedulingPolicy::PushStaged"
                .to_owned(),
        ));
    }
    let executors = Arc::new(Executors::default());
    let known = Arc::clone(&executors);
    let hosts =
        config.override_session_builder.take().unwrap_or_else(|| Arc::new(default_session_builder));
    config.override_session_builder = Some(Arc::new(move |session: SessionConfig| {
        // Ballista would hold the job for ever.
        if known.executor_heartbeats().is_empty()
            && settings::job_name(&session).starts_with(JOB_PREFIX)
        {
            return exec_err!("{NO_EXECUTORS}");
        }
        let ctx = SessionContext::new_with_state(hosts(session)?);
        datafusion_fu::register_all(&ctx)?;
        let mut state = ctx.state();
        for function in datafusion_fu_files::functions() {
            state.register_udf(function)?;
        }
        let variants: Vec<_> =
            state.window_functions().values().flat_map(windows::variants_of).collect();
        for variant in variants {
            state.register_udwf(variant)?;
        }
        Ok(state)
    }));
    config.override_config_producer =
        settings::producer(settings::produced(config.override_config_producer.as_ref()));
    config.override_physical_codec =
        Some(crate::codec::with_ours(config.override_physical_codec.take()));
    for limit in [
        &mut config.grpc_server_max_decoding_message_size,
        &mut config.grpc_server_max_encoding_message_size,
        &mut config.grpc_client_max_message_size,
    ] {
        *limit = MESSAGE_BYTES.max(*limit);
    }
    Ok(BallistaCluster::new(executors, BallistaCluster::new_from_config(config).await?.job_state()))
}
