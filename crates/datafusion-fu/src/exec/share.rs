//! One stream shared among threads, each of which takes a batch when it is ready for one.
//!
//! DataFusion deals batches out in turn, and goes on while any thread is waiting, so those of a
//! slower thread pile up for as long as the input lasts.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties,
};
use futures::future::ready;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};

use super::once::{SharedOnce, in_parallel};
use super::{PartitionedExec, Plan};

const BATCHES_PER_THREAD: usize = 4;

/// Acts only below a [`PartitionedExec`], which drains all partitions at once and in any order. If
/// that can stream its input as it was before it was dealt out, it does so instead. The rule comes
/// last, so no other changes that order.
#[derive(Debug)]
pub(crate) struct ShareInputs;

impl PhysicalOptimizerRule for ShareInputs {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let swap = |node: Plan| {
            let Some(ours) = node.downcast_ref::<PartitionedExec>() else {
                return Ok(Transformed::no(node));
            };
            let undealt = redealt(Arc::clone(ours.children()[0]), |input, _| Arc::clone(input))?;
            match ours.operator().streamed(&undealt.data, node.schema())? {
                Some(streamed) => Ok(Transformed::yes(streamed)),
                None => node.map_children(|input| redealt(input, ShareExec::plan)),
            }
        };
        plan.transform_up(swap).data()
    }

    fn name(&self) -> &str {
        "fu_share_inputs"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// `plan`, with what `deal` makes of the input of its round-robin in place of that.
fn redealt(plan: Plan, deal: fn(&Plan, &Arc<PlanProperties>) -> Plan) -> Result<Transformed<Plan>> {
    if plan.is::<ProjectionExec>() || plan.is::<FilterExec>() {
        return plan.map_children(|input| redealt(input, deal));
    }
    if let Some(dealer) = plan.downcast_ref::<RepartitionExec>()
        && matches!(dealer.partitioning(), Partitioning::RoundRobinBatch(_))
        && dealer.input().output_partitioning().partition_count() == 1
    {
        return Ok(Transformed::yes(deal(dealer.input(), plan.properties())));
    }
    Ok(Transformed::no(plan))
}

/// The input is read for as long as a partition holds this.
struct Queue {
    batches: async_channel::Receiver<Result<RecordBatch>>,
    _reader: SpawnedTask<()>,
}

struct ShareExec {
    input: Plan,
    properties: Arc<PlanProperties>,
    shared: SharedOnce<Arc<Queue>>,
}

impl ShareExec {
    fn plan(input: &Plan, properties: &Arc<PlanProperties>) -> Plan {
        let (input, properties) = (Arc::clone(input), Arc::clone(properties));
        Arc::new(Self { input, properties, shared: SharedOnce::default() })
    }
}

fn queue(mut input: SendableRecordBatchStream, length: usize) -> Queue {
    let (sender, batches) = async_channel::bounded(length);
    let errors = sender.clone();
    let read = async move {
        while let Some(batch) = input.next().await {
            if sender.send(Ok(batch?)).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    // On a task of its own, so that a panic is an error and not the end of the input.
    let reader = SpawnedTask::spawn(async move {
        if let Err(error) = in_parallel([read]).await {
            errors.send(Err(error)).await.ok();
        }
    });
    Queue { batches, _reader: reader }
}

impl fmt::Debug for ShareExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.input).finish()
    }
}

impl DisplayAs for ShareExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let partitions = self.properties.partitioning.partition_count();
        match format {
            DisplayFormatType::TreeRender => write!(f, "partitions={partitions}"),
            _ => write!(f, "{}: partitions={partitions}", self.name()),
        }
    }
}

impl ExecutionPlan for ShareExec {
    fn name(&self) -> &str {
        "FuShareExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition])
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(&inputs[0], &self.properties))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        let queue = self.shared.join(partition, partitions, || {
            let queue = queue(self.input.execute(0, context)?, partitions * BATCHES_PER_THREAD);
            Ok(ready(Ok(Arc::new(queue))).boxed())
        })?;
        let next = async |queue: Arc<Queue>| {
            // The queue is no resource of tokio's, so taking from it would never yield.
            tokio::task::consume_budget().await;
            Some((queue.batches.recv().await.ok()?, queue))
        };
        let batches = queue.map_ok(move |queue| stream::unfold(queue, next)).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
