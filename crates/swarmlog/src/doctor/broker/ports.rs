//! Whether each port is free, or else held by the broker itself.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::Path;

use swarmlog_disk::Directory;
use swarmlog_server::{Config, Door};
use tokio::net::TcpSocket;

use crate::doctor::probe::{Protocol, identify};
use crate::doctor::report::{Problem, Report};
use crate::node;

struct Listener {
    setting: &'static str,
    protocol: Protocol,
    address: SocketAddr,
    state: State,
}

enum State {
    Free,
    /// By something that speaks this.
    Taken(Option<Protocol>),
    Unusable(io::Error),
}

pub async fn check(config: &Config, data_dir: &Path, report: &mut Report) {
    let mut listeners: Vec<Listener> = Vec::new();
    for (scheme, port, setting) in config.ports() {
        let protocol = match scheme.door {
            _ if scheme.has_tls => Protocol::Tls,
            Door::Pulsar => Protocol::Pulsar,
            Door::Http | Door::OtlpGrpc | Door::OtlpHttp => Protocol::Http,
            Door::Kafka => Protocol::Kafka,
        };
        let address = SocketAddr::new(config.bind_address, port);
        match listeners.iter().find(|other| other.address == address && port != 0) {
            Some(other) => {
                let cause = format!("{port} is {} too", other.setting);
                report.fail(setting, Problem::new(cause, "give each a port of its own"));
            }
            None => {
                let state = state_of(address, protocol).await;
                listeners.push(Listener { setting, protocol, address, state });
            }
        }
    }
    // Without the data directory to tell, only a broker would hold all its ports as a broker does.
    let is_running = Directory::is_in_use(data_dir) == Some(true);
    let is_optional = |listener: &Listener| config.optional_ports.contains(&listener.setting);
    let needed = Vec::from_iter(listeners.iter().filter(|listener| !is_optional(listener)));
    let seems_running = needed.len() > 1 && needed.iter().all(|listener| listener.is_served());
    for listener in &listeners {
        let Listener { setting, address, .. } = listener;
        match &listener.state {
            State::Free if address.port() == 0 => report.pass(setting, "any free port will do"),
            State::Free => report.pass(setting, format!("{address} is free")),
            _ if listener.is_served() && is_running => {
                report.pass(setting, format!("the running broker serves {address}"));
            }
            State::Taken(_) if is_optional(listener) && !seems_running => {
                report.warn(setting, format!("{address} is taken, so the broker goes without it"));
            }
            _ if seems_running => report.warn(
                setting,
                format!("a broker serves {address}; if it is this one, give its --data-dir"),
            ),
            State::Taken(found) => {
                let speaks = found.map(|found| format!(", which speaks {found}"));
                let cause =
                    format!("{address} is taken by another program{}", speaks.unwrap_or_default());
                report.fail(setting, Problem::new(cause, format!("stop it, or change {setting}")));
            }
            State::Unusable(error) => {
                let remedy = match error.kind() {
                    ErrorKind::PermissionDenied => "choose a port above 1023",
                    _ => "set bindAddress to an address of this machine",
                };
                report
                    .fail(setting, Problem::new(format!("cannot bind {address}: {error}"), remedy));
            }
        }
    }
}

impl Listener {
    fn is_served(&self) -> bool {
        matches!(self.state, State::Taken(Some(found)) if found == self.protocol)
    }
}

async fn state_of(address: SocketAddr, protocol: Protocol) -> State {
    match bind_without_listening(address) {
        Ok(()) => State::Free,
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            let address = node::reachable(address).to_string();
            State::Taken(identify(&address, protocol).await.ok().flatten())
        }
        Err(error) => State::Unusable(error),
    }
}

fn bind_without_listening(address: SocketAddr) -> io::Result<()> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // As the broker does, so that the closed connections of an earlier one are not in the way.
    socket.set_reuseaddr(true)?;
    socket.bind(address)
}
