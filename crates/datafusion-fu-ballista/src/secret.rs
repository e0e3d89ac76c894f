//! The cluster's secret: one certificate and its key. Both ends of each connection show it, in TLS.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ballista_core::extension::{EndpointOverrideFn, SessionConfigExt};
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::prelude::SessionConfig;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, ServerTlsConfig};

use crate::workarounds::connections::with_pings;

/// Every server has this name, so one certificate serves any host.
const NAME: &str = "dfu-cluster";
const MOST_BYTES: u64 = 64 << 10;

/// What lets a process into a cluster of `dfu-cluster`, and encrypts its traffic.
#[derive(Clone)]
pub struct Secret {
    pem: Arc<[u8]>,
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

impl Secret {
    /// `dfu/cluster-secret.pem` in `XDG_CONFIG_HOME`, or else in `~/.config`.
    pub fn default_path() -> Result<PathBuf> {
        let given = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let home = || Some(std::env::home_dir()?.join(".config"));
        match given.filter(|folder| folder.is_absolute()).or_else(home) {
            Some(folder) => Ok(folder.join("dfu/cluster-secret.pem")),
            None => exec_err!("there is no home folder for the cluster's secret; name its file"),
        }
    }

    /// Reads a secret's file, which other users must not be able to read.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unusable = |cause: &dyn std::fmt::Display| {
            exec_datafusion_err!(
                "{} cannot be read as the cluster's secret ({cause}); copy that file from the \
                 scheduler's machine, where `dfu-cluster secret` names it",
                path.display()
            )
        };
        let file = File::open(path).map_err(|cause| unusable(&cause))?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o007 != 0 {
            let path = path.display();
            return exec_err!("the secret {path} is open to every user; run chmod 600 on it");
        }
        let mut pem = Vec::new();
        file.take(MOST_BYTES).read_to_end(&mut pem).map_err(|cause| unusable(&cause))?;
        let secret = Self { pem: pem.into() };
        match tonic::transport::Server::builder().tls_config(secret.for_server()) {
            Ok(_) => Ok(secret),
            Err(_) => Err(unusable(&"it holds no certificate with its key")),
        }
    }

    /// As [`Self::read`], but it first makes a new secret if there is no such file.
    pub fn read_or_make(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !path.exists() {
            make(path).map_err(|cause| {
                let path = path.display();
                exec_datafusion_err!("cannot write the secret {path} ({cause}); name another file")
            })?;
        }
        Self::read(path)
    }

    /// For a server that admits only those who have the secret.
    pub fn for_server(&self) -> ServerTlsConfig {
        let own = Identity::from_pem(&self.pem, &self.pem);
        ServerTlsConfig::new().identity(own).client_ca_root(Certificate::from_pem(&self.pem))
    }

    /// For Ballista's `override_create_grpc_client_endpoint`.
    pub fn for_endpoints(&self) -> EndpointOverrideFn {
        let tls = ClientTlsConfig::new()
            .domain_name(NAME)
            .ca_certificate(Certificate::from_pem(&self.pem))
            .identity(Identity::from_pem(&self.pem, &self.pem));
        Arc::new(move |given: Endpoint| {
            // Ballista's scheduler always asks for `http`, on which tonic skips TLS.
            let endpoint = match given.uri().authority() {
                Some(address) if given.uri().scheme_str() != Some("https") => {
                    let usual = GrpcClientConfig::default();
                    with_pings(create_grpc_client_endpoint(
                        format!("https://{address}"),
                        Some(&usual),
                    )?)
                }
                _ => given,
            };
            Ok(endpoint.tls_config(tls.clone())?)
        })
    }

    /// `config`, whose connections to the cluster then show the secret.
    pub fn added_to(&self, config: SessionConfig) -> SessionConfig {
        config
            .with_ballista_use_tls(true)
            .with_ballista_override_create_grpc_client_endpoint(self.for_endpoints())
    }
}

/// If two processes do this at once, both end up with the first one's.
fn make(path: &Path) -> io::Result<()> {
    let made = rcgen::generate_simple_self_signed([NAME.to_owned()]).map_err(io::Error::other)?;
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    // Only its owner can read such a file.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    write!(file, "{}{}", made.cert.pem(), made.signing_key.serialize_pem())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(&path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
