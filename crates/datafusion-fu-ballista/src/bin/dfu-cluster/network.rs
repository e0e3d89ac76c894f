//! The addresses that servers listen on and give out.

use std::net::{IpAddr, TcpListener};

use datafusion_fu_ballista::Secret;

use crate::Outcome;

pub const LOOPBACK: &str = "127.0.0.1";

pub fn listen(host: IpAddr, port: u16) -> Outcome<TcpListener> {
    TcpListener::bind((host, port)).map_err(|error| {
        format!("cannot listen on {host}, port {port} ({error}); choose another port or address")
            .into()
    })
}

pub fn warn_if_exposed(host: IpAddr, secret: Option<&Secret>) {
    if !host.is_loopback() && secret.is_none() {
        eprintln!("warning: the cluster is open; let only trusted machines reach {host}");
    }
}

/// The name under which a process that listens on `bind` asks to be called.
pub fn external_host(bind: IpAddr, given: Option<String>) -> Outcome<String> {
    match given {
        Some(host) => Ok(host),
        None if bind.is_unspecified() => {
            Err(format!("with --bind {bind}, name this machine with --external-host").into())
        }
        None => Ok(in_url(bind)),
    }
}

fn in_url(host: IpAddr) -> String {
    if host.is_ipv6() { format!("[{host}]") } else { host.to_string() }
}
