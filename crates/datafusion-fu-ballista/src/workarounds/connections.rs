//! Connections to other executors. Ballista's own pool is lost to whoever replaces its engine, and
//! with none, each piece of a shuffle would use up a port.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::utils::GrpcClientConfig;
use parking_lot::Mutex;
use tonic::transport::Endpoint;

const PING_EVERY: Duration = Duration::from_secs(2);
/// After this long, a peer is taken to be frozen.
pub const SILENCE: Duration = Duration::from_secs(20);

type Idle = HashMap<(String, u16, GrpcClientConfig), Vec<(BallistaClient, Instant)>>;

pub struct Connections {
    idle: Arc<Mutex<Idle>>,
    keep: Duration,
}

impl Connections {
    pub fn kept_for(keep: Duration) -> Self {
        Self { idle: Arc::default(), keep }
    }
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").finish_non_exhaustive()
    }
}

/// Without them, a read from a frozen process would wait for ever.
pub fn with_pings(bare: Endpoint) -> Endpoint {
    bare.connect_timeout(SILENCE)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_while_idle(true)
        .keep_alive_timeout(SILENCE)
}

pub async fn open(
    host: &str,
    port: u16,
    config: &GrpcClientConfig,
    endpoint: Option<Arc<BallistaConfigGrpcEndpoint>>,
) -> Result<BallistaClient> {
    let pinging = move |bare: Endpoint| match &endpoint {
        Some(hosts) => hosts.configure_endpoint(with_pings(bare)),
        None => Ok(with_pings(bare)),
    };
    BallistaClient::try_new(
        host,
        port,
        config.max_message_size,
        config.use_tls,
        Some(Arc::new(BallistaConfigGrpcEndpoint::new(Arc::new(pinging)))),
        config.io_retries_times,
        config.io_retry_wait_time_ms,
        config.initial_connection_window_size,
        config.initial_stream_window_size,
    )
    .await
}

#[async_trait]
impl BallistaClientPool for Connections {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        config: &GrpcClientConfig,
        endpoint: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> Result<PooledClient> {
        self.evict_idle().await;
        let (idle, peer) = (Arc::clone(&self.idle), (host.to_owned(), port, config.clone()));
        let spare = idle.lock().get_mut(&peer).and_then(Vec::pop);
        let client = match spare {
            Some((client, _)) => client,
            None => open(host, port, config, endpoint).await?,
        };
        let give_back =
            move |client| idle.lock().entry(peer).or_default().push((client, Instant::now()));
        Ok(PooledClient::new(client, Box::new(give_back)))
    }

    async fn evict_idle(&self) {
        self.idle.lock().retain(|_, clients| {
            clients.retain(|(_, since)| since.elapsed() < self.keep);
            !clients.is_empty()
        });
    }
}
