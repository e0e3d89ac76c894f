//! Who is let in: those with the cluster's secret, or anyone.

use std::ffi::OsString;
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use ballista_core::utils::{GrpcServerConfig, create_grpc_server};
use datafusion::error::Result;
use datafusion_fu_ballista::Secret;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint};

use crate::Outcome;

#[derive(clap::Args, Clone)]
#[group(id = "access")]
pub struct Flags {
    /// The file with the cluster's secret [default: ~/.config/dfu/cluster-secret.pem]
    #[arg(long, value_name = "FILE", global = true)]
    secret: Option<PathBuf>,
    /// Use no secret and no encryption: whoever reaches a port can read and write as the cluster
    #[arg(long, conflicts_with = "secret", global = true)]
    open: bool,
}

impl Flags {
    pub fn path(&self) -> Result<PathBuf> {
        self.secret.clone().map_or_else(Secret::default_path, Ok)
    }

    /// `None` if the cluster is open.
    pub fn read(&self) -> Result<Option<Secret>> {
        (!self.open).then(|| Secret::read(self.path()?)).transpose()
    }

    /// A file that was named is not made, since its name may be mistyped.
    pub fn read_or_make(&self) -> Result<Option<Secret>> {
        match self.open || self.secret.is_some() {
            true => self.read(),
            false => Secret::read_or_make(self.path()?).map(Some),
        }
    }

    /// The same, for another process.
    pub fn arguments(&self) -> Vec<OsString> {
        let file = self.secret.iter().flat_map(|path| ["--secret".into(), path.into()]);
        file.chain(self.open.then(|| "--open".into())).collect()
    }
}

/// To the server at `address`, which has this long for each answer.
pub fn channel(address: &str, secret: Option<&Secret>, deadline: Duration) -> Outcome<Channel> {
    let mut endpoint = Endpoint::from_shared(format!("http://{address}"))?;
    if let Some(secret) = secret {
        endpoint = secret.for_endpoints()(endpoint).map_err(|error| error.to_string())?;
    }
    Ok(endpoint.connect_timeout(deadline).timeout(deadline).connect_lazy())
}

/// Every port is served here.
pub async fn serve(listener: TcpListener, routes: Routes, secret: Option<&Secret>) -> Outcome {
    listener.set_nonblocking(true)?;
    let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?);
    let mut server = create_grpc_server(&GrpcServerConfig::default());
    if let Some(secret) = secret {
        server = server.tls_config(secret.for_server())?;
    }
    Ok(server.add_routes(routes).serve_with_incoming(incoming.with_nodelay(Some(true))).await?)
}
