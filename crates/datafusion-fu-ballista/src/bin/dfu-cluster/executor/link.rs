//! What an executor tells its scheduler.

use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorStatus, ExecutorStoppedParams, HeartBeatParams,
    RegisterExecutorParams, TaskStatus, UpdateTaskStatusParams, executor_status,
};
use datafusion_fu_ballista::Secret;
use datafusion_fu_ballista::serving::{MESSAGE_BYTES, refusal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};
use tonic::Status;
use tonic::transport::Channel;

use crate::{Outcome, access};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// For each answer of the scheduler's.
const DEADLINE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Link {
    address: String,
    has_secret: bool,
    client: SchedulerGrpcClient<Channel>,
}

impl Link {
    pub fn to(address: &str, secret: Option<&Secret>) -> Outcome<Self> {
        let channel = access::channel(address, secret, DEADLINE)?;
        let client =
            SchedulerGrpcClient::new(channel).max_encoding_message_size(MESSAGE_BYTES as usize);
        Ok(Self { address: address.to_owned(), has_secret: secret.is_some(), client })
    }

    fn explained(&self, status: &Status) -> String {
        refusal(&self.address, self.has_secret, status)
    }

    /// Waits for the scheduler to listen, until `deadline` if there is one.
    pub async fn wait(&self, deadline: Option<Instant>) -> Outcome {
        while let Err(error) = tokio::net::TcpStream::connect(&self.address).await {
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                let address = &self.address;
                let problem =
                    format!("the scheduler at {address} does not answer ({error}); start it first");
                return Err(problem.into());
            }
            sleep(RETRY).await;
        }
        Ok(())
    }

    pub async fn register(mut self, own: &ExecutorRegistration) -> Outcome {
        let request = RegisterExecutorParams { metadata: Some(own.clone()) };
        self.client.register_executor(request).await.map_err(|status| self.explained(&status))?;
        Ok(())
    }

    /// Ends at the first that fails: the scheduler may be a new one, which knows none of the tasks.
    pub async fn send_heartbeats(mut self, own: &ExecutorRegistration) -> String {
        let active = executor_status::Status::Active(String::new());
        let beat = HeartBeatParams {
            executor_id: own.id.clone(),
            status: Some(ExecutorStatus { status: Some(active) }),
            metadata: Some(own.clone()),
            metrics: Vec::new(),
        };
        loop {
            sleep(HEARTBEAT).await;
            if let Err(status) = self.client.heart_beat_from_executor(beat.clone()).await {
                return self.explained(&status);
            }
        }
    }

    /// Ends at the first that fails. It may have arrived, and a second copy would count its rows twice.
    pub async fn send_reports(
        mut self,
        id: &str,
        mut reports: UnboundedReceiver<TaskStatus>,
    ) -> String {
        loop {
            let mut task_status = Vec::new();
            reports.recv_many(&mut task_status, usize::MAX).await;
            let request = UpdateTaskStatusParams { executor_id: id.to_owned(), task_status };
            if let Err(status) = self.client.update_task_status(request).await {
                return self.explained(&status);
            }
        }
    }

    /// So that the scheduler need not wait for its timeout to run the executor's queries again.
    pub async fn leave(mut self, id: &str) {
        let request =
            ExecutorStoppedParams { executor_id: id.to_owned(), reason: "it left".to_owned() };
        self.client.executor_stopped(request).await.ok();
    }
}
