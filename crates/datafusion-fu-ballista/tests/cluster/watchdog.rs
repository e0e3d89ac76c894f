//! A job whose next stage the scheduler cannot start.

use std::fmt;
use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::start_server;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, collect,
};
use datafusion::prelude::SessionContext;
use datafusion_fu::distributed::Connection;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use crate::support::{GIVE_UP, Process, assert_fails, command, partitions};

type Plan = Arc<dyn ExecutionPlan>;

/// It fails when the scheduler gives it the output of an earlier stage.
#[derive(Debug)]
struct Brittle(Plan);

impl DisplayAs for Brittle {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Brittle {
    fn name(&self) -> &str {
        "Brittle"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        match inputs[0].exists(|node| Ok(node.name() == "ShuffleReaderExec"))? {
            true => exec_err!("it broke"),
            false => Ok(Arc::new(Self(inputs.remove(0)))),
        }
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        exec_err!("its stage never starts")
    }
}

#[derive(Debug, Default)]
struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match bytes {
            [] => Ok(Arc::new(Brittle(Arc::clone(&inputs[0])))),
            _ => self.0.try_decode(bytes, inputs, context, converter),
        }
    }

    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if node.is::<Brittle>() { Ok(()) } else { self.0.try_encode(node, bytes, converter) }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_job_fails() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut config = SchedulerConfig {
        external_host: address.ip().to_string(),
        bind_port: address.port(),
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let cluster = datafusion_fu_ballista::prepare_scheduler(&mut config).await.unwrap();
    tokio::spawn(start_server(cluster, address, Arc::new(config)));
    let mut executor =
        Process::start(&mut command(&["executor", "--open", "--scheduler", &address.to_string()]));
    executor.address();

    let config = partitions(2).with_ballista_physical_extension_codec(Arc::new(Codec::default()));
    let ctx = SessionContext::new_with_config(config);
    datafusion_fu_ballista::connect(&ctx, &address.to_string()).unwrap();
    let query = ctx.sql("SELECT value % 3, count(*) FROM range(9) GROUP BY 1").await.unwrap();
    let cluster = Arc::clone(&ctx.copied_config().get_extension::<Connection>().unwrap().0);
    let plan = cluster.plan(&query.into_optimized_plan().unwrap(), &ctx.state()).await.unwrap();
    let run = async |plan| {
        let rows = collect(cluster.job(plan).unwrap(), ctx.task_ctx());
        tokio::time::timeout(GIVE_UP, rows).await.unwrap().map(drop)
    };
    assert_fails(
        run(Arc::new(Brittle(Arc::clone(&plan)))).await,
        "cannot start the query's next stage",
    );
    run(plan).await.unwrap();
}
