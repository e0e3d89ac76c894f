//! Every port needs the cluster's secret.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::support::{Cluster, assert_fails, command, outcome, secret_path};

const SUM: &str = "SELECT sum(value) AS n FROM range(5)";

fn new_secret(folder: &Path) -> String {
    let mut make = command(&["secret"]);
    outcome(make.env("XDG_CONFIG_HOME", folder)).unwrap().trim_end().to_owned()
}

/// Whether any call gets as far as the service, which then says that it has no such method.
async fn is_admitted(address: &str, tls: Option<ClientTlsConfig>) -> bool {
    let endpoint = match tls {
        Some(tls) => Endpoint::new(format!("https://{address}")).unwrap().tls_config(tls).unwrap(),
        None => Endpoint::new(format!("http://{address}")).unwrap(),
    };
    let Ok(channel) = endpoint.connect().await else { return false };
    let mut client = arrow_flight::flight_service_client::FlightServiceClient::new(channel);
    let answer = client.get_schema(arrow_flight::FlightDescriptor::default()).await;
    answer.is_err_and(|status| status.code() == tonic::Code::Unimplemented)
}

#[tokio::test]
async fn each_port_admits_only_the_secret() {
    let mut cluster = Cluster::new(0);
    let task_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let flags =
        ["--scheduler", &cluster.address.clone(), "--task-port", &task_port.port().to_string()];
    cluster.add_executor_with(&flags);
    let ours = std::fs::read(secret_path()).unwrap();
    let other = std::fs::read(new_secret(cluster.folder.path())).unwrap();
    // It trusts the server in every case, so that the server is the one to refuse.
    let trusting = ClientTlsConfig::new()
        .domain_name("dfu-cluster")
        .ca_certificate(Certificate::from_pem(&ours));
    let showing = |pem: &[u8]| Some(trusting.clone().identity(Identity::from_pem(pem, pem)));
    for port in [&cluster.address, &cluster.executors[0].address, &task_port.to_string()] {
        assert!(is_admitted(port, showing(&ours)).await, "{port}");
        for tls in [showing(&other), Some(trusting.clone()), None] {
            assert!(!is_admitted(port, tls).await, "{port}");
        }
    }
}

#[test]
fn a_wrong_or_missing_secret_is_explained() {
    let cluster = Cluster::new(1);
    let other = new_secret(cluster.folder.path());
    let client = |flag: &str| outcome(&mut cluster.client(&[flag, "-c", SUM]));
    assert_eq!(client(&format!("--secret={}", secret_path().display())).unwrap(), "n\n10\n");
    assert_fails(client(&format!("--secret={other}")), "has another secret");
    assert_fails(client("--open"), "needs its secret");
    assert_fails(client("--secret=none.pem"), "none.pem cannot be read as the cluster's secret");
    let executor = ["executor", "--scheduler", &cluster.address, "--secret", &other];
    assert_fails(outcome(&mut command(&executor)), "has another secret");

    std::fs::write(&other, "hunter2").unwrap();
    assert_fails(client(&format!("--secret={other}")), "no certificate with its key");
    std::fs::set_permissions(&other, PermissionsExt::from_mode(0o644)).unwrap();
    assert_fails(client(&format!("--secret={other}")), "run chmod 600");
}

#[test]
fn a_secret_is_private_and_is_made_once() {
    let folder = TempDir::new().unwrap();
    let path = new_secret(folder.path());
    assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(std::fs::read(&path).unwrap(), std::fs::read(new_secret(folder.path())).unwrap());
}

#[test]
fn an_open_cluster_takes_a_flag_on_every_process() {
    let mut cluster = Cluster::with(0, &["--open"], Vec::new());
    cluster.add_executor_with(&["--open", "--scheduler", &cluster.address.clone()]);
    assert_eq!(outcome(&mut cluster.client(&["--open", "-c", SUM])).unwrap(), "n\n10\n");
    let secret = new_secret(cluster.folder.path());
    assert_fails(outcome(&mut cluster.client(&["--secret", &secret, "-c", SUM])), "pass --open");
}
