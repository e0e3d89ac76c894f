//! The datafusion-fu function pack on a [Ballista](https://datafusion.apache.org/ballista) 55
//! cluster. Each of the three kinds of process takes one call:
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
//! use ballista_scheduler::config::SchedulerConfig;
//! use ballista_scheduler::scheduler_process::start_server;
//! use datafusion::prelude::SessionContext;
//! # type Outcome = Result<(), Box<dyn std::error::Error>>;
//!
//! async fn scheduler() -> Outcome {
//!     let mut config = SchedulerConfig::default();
//!     let cluster = datafusion_fu_ballista::prepare_scheduler(&mut config).await?;
//!     Ok(start_server(cluster, "127.0.0.1:50050".parse()?, Arc::new(config)).await?)
//! }
//!
//! async fn executor() -> Outcome {
//!     let mut config = ExecutorProcessConfig::default();
//!     datafusion_fu_ballista::prepare_executor(&mut config);
//!     Ok(start_executor_process(Arc::new(config)).await?)
//! }
//!
//! async fn client() -> Outcome {
//!     let ctx = SessionContext::new();
//!     datafusion_fu_ballista::connect(&ctx, "127.0.0.1:50050")?;
//!     ctx.sql("SELECT streaming_median(value) FROM range(1000)").await?.show().await?;
//!     Ok(())
//! }
//! ```
//!
//! Ballista's own servers have no authentication: whoever reaches their ports can read and write as
//! their processes. Those of `dfu-cluster` need a [`Secret`], which [`connect_with_secret`] shows.

#![warn(missing_docs)]

mod client;
mod codec;
mod executor;
mod scheduler;
mod secret;
mod settings;
mod shuffle;
mod workarounds;

pub use client::{connect, connect_with_secret};
pub use executor::prepare_executor;
pub use scheduler::prepare_scheduler;
pub use secret::Secret;

/// For a program that serves the ports itself, as `dfu-cluster` does.
pub mod serving {
    pub use crate::client::{DefaultPartitions, FEWEST_PARTITIONS, refusal};
    pub use crate::executor::Parts;
    pub use crate::settings::{JOB_PREFIX, LEASE_HEADER, MESSAGE_BYTES};
}

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
