//! A job runs only for as long as its client asks how it is going.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_fu_ballista::serving::{JOB_PREFIX, LEASE_HEADER};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use parking_lot::Mutex;
use tonic::service::Interceptor;
use tonic::{Request, Status};

/// When each job's client was last heard.
#[derive(Clone, Default)]
pub struct Leases(Arc<Mutex<HashMap<String, Instant>>>);

impl Interceptor for Leases {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(Ok(job)) = request.metadata().get(LEASE_HEADER).map(|job| job.to_str()) {
            self.0.lock().insert(job.to_owned(), Instant::now());
        }
        Ok(request)
    }
}

impl Leases {
    /// Never ends. Ballista's own clients renew no lease, and their jobs are left alone.
    pub async fn enforce(
        self,
        scheduler: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
        term: Duration,
    ) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            for (id, job) in scheduler.state.task_manager.get_running_job_cache().iter() {
                let heard = *self.0.lock().entry(id.to_string()).or_insert_with(Instant::now);
                if heard.elapsed() > term
                    && job.execution_graph.read().await.job_name().starts_with(JOB_PREFIX)
                {
                    log::warn!("job {id} is cancelled, since its client is silent");
                    scheduler.cancel_job(id.clone()).await.ok();
                }
            }
            self.0.lock().retain(|_, heard| heard.elapsed() < 2 * term);
        }
    }
}
