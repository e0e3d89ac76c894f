//! What one execution of an operator gets from the engine.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics, Time,
};

use super::memory::{Reservation, SharedReservation};

#[derive(Debug)]
pub(crate) struct OperatorContext {
    pub name: &'static str,
    pub context: Arc<TaskContext>,
    /// Of what the operator gives.
    pub schema: SchemaRef,
    pub compute: Time,
    pub(super) budget: SharedReservation,
    pub(super) spills: SpillMetrics,
}

impl OperatorContext {
    pub(super) fn new(
        name: &'static str,
        can_spill: bool,
        schema: SchemaRef,
        metrics: &ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name,
            schema,
            compute: MetricBuilder::new(metrics).elapsed_compute(0),
            budget: SharedReservation::new(name, can_spill, context.memory_pool()),
            spills: SpillMetrics::new(metrics, 0),
            context: Arc::clone(context),
        })
    }

    pub fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }

    /// How many rows a thread stages at a time, if each of two threads would stage `rows`. Every
    /// thread holds its own, twice, so with more threads each stages fewer.
    pub(super) fn rows_per_thread(&self, rows: usize) -> usize {
        rows / self.staging_divisor()
    }

    pub(super) fn staging_divisor(&self) -> usize {
        (self.context.session_config().target_partitions() / 2).clamp(1, 4)
    }

    pub fn claim(&self) -> Reservation {
        self.budget.claim()
    }

    /// Grows `claim` for `what`, which cannot spill.
    pub fn require(&self, claim: &mut Reservation, bytes: usize, what: &str) -> Result<()> {
        match claim.try_resize_into_headroom(bytes) {
            true => Ok(()),
            false => Err(DataFusionError::ResourcesExhausted(format!(
                "{} must hold {what} in memory, and was refused {bytes} bytes for it; raise the \
                 memory limit",
                self.name
            ))),
        }
    }
}
