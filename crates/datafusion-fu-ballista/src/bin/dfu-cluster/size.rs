//! How many threads a cluster has. None of Ballista's calls tells a client.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ballista_scheduler::cluster::ClusterState;
use datafusion_fu_ballista::Secret;
use http::{Request, Response};
use tonic::body::Body;
use tonic::service::Routes;
use tower::{ServiceExt, service_fn};

use crate::access;

const PATH: &str = "/threads";
const HEADER: &str = "fu-threads";
const PATIENCE: Duration = Duration::from_secs(2);

/// `routes`, and one that tells the threads of all `executors`.
pub fn told_by(routes: Routes, executors: Arc<dyn ClusterState>) -> Routes {
    let tell = service_fn(move |_| {
        let executors = Arc::clone(&executors);
        async move {
            let all = executors.registered_executor_metadata().await;
            let threads: u32 = all.iter().map(|own| own.specification.vcores).sum();
            let mut answer = Response::new(Body::empty());
            answer.headers_mut().insert(HEADER, threads.into());
            Ok::<_, Infallible>(answer)
        }
    });
    routes.into_axum_router().route_service(PATH, tell).into()
}

/// `None` if there are none, or the scheduler does not say. If it is at fault, a query tells how.
pub fn ask(scheduler: &str, secret: Option<&Secret>) -> Option<usize> {
    let ask = async {
        let channel = access::channel(scheduler, secret, PATIENCE).ok()?;
        let answer = channel.oneshot(Request::get(PATH).body(Body::empty()).ok()?).await.ok()?;
        answer.headers().get(HEADER)?.to_str().ok()?.parse().ok().filter(|threads| *threads > 0)
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    runtime.block_on(async { tokio::time::timeout(PATIENCE, ask).await.ok()? })
}
