//! The node that stands for a plan that runs on the cluster.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion_fu_files::{is_unread, unproven_bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, stream};

use super::encode::Paths;
use super::job::{Job, Scheduler};
use super::{Plan, analyze, encode};
use crate::workarounds::joins;

#[derive(Debug, Clone)]
pub struct ClusterExec {
    scheduler: Scheduler,
    plan: Plan,
    paths: Paths,
    /// Whether it gives the stages' metrics in place of the rows.
    analyzes: bool,
    properties: Arc<PlanProperties>,
}

fn properties(schema: SchemaRef) -> Arc<PlanProperties> {
    let (rows, one) = (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
    Arc::new(PlanProperties::new(rows, one, EmissionType::Final, Boundedness::Bounded))
}

impl ClusterExec {
    pub fn new(scheduler: Scheduler, plan: Plan, paths: Paths) -> Result<Self> {
        encode::check(&plan)?;
        Ok(Self { scheduler, properties: properties(plan.schema()), plan, paths, analyzes: false })
    }

    pub fn analyzed(self, schema: SchemaRef) -> Self {
        Self { analyzes: true, properties: properties(schema), ..self }
    }

    async fn finished_job(&self, context: &Arc<TaskContext>) -> Result<Job> {
        let memory = MemoryConsumer::new(self.name()).register(context.memory_pool());
        let broadcasts = joins::needs_broadcasts(&self.plan)?;
        let (mut plan, mut paths) = (Arc::clone(&self.plan), self.paths);
        loop {
            plan = encode::with_inlined_tables(&plan, paths, context, &memory).await?;
            let bytes = encode::to_bytes(Arc::clone(&plan), paths, context.session_config())?;
            memory.try_grow(bytes.len())?;
            let may_inline =
                paths == Paths::Tried && plan.exists(|node| Ok(unproven_bytes(node).is_some()))?;
            match self.scheduler.run(bytes, broadcasts, context).await {
                Err(error) if may_inline && is_unread(&error) => paths = Paths::Inlined,
                outcome => return outcome,
            }
        }
    }

    async fn run(
        self,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut job = self.finished_job(&context).await?;
        if !self.analyzes {
            return Ok(job.rows(self.schema()));
        }
        let report = analyze::report(job.metrics().await?, self.schema());
        job.clean_up().await;
        Ok(stream::iter([report]).boxed())
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ClusterExec: scheduler={}", self.scheduler)
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.clone().run(context).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
