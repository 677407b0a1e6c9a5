//! Starts `swarmlog serve`, with its default settings, on ports of its own choice.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Broker, Server};
use crate::process::Process;

/// Returns once the broker is healthy. Its data and its log go into `directory`.
pub fn start(binary: &Path, directory: &Path) -> Result<Broker> {
    let (output, log) = (directory.join("addresses"), directory.join("log"));
    let process = Process::spawn(
        Command::new(binary)
            .args(["serve", "--data-dir"])
            .arg(directory.join("data"))
            .args(["--set", "brokerServicePort=0", "--set", "webServicePort=0"])
            .stdout(File::create(&output)?)
            .stderr(File::create(&log)?),
    )?;
    let mut server = Server { process, log };
    let (url, http) =
        server.wait_for("swarmlog's addresses", || addresses(&fs::read_to_string(&output)?))?;
    let mut broker = Broker { url, http, server };
    broker.wait_for_route("/admin/v2/brokers/health")?;
    Ok(broker)
}

/// `None` until both lines have been printed whole.
fn addresses(output: &str) -> Result<Option<(String, SocketAddr)>> {
    let after = |prefix| {
        output.split_inclusive('\n').find_map(|line| line.strip_prefix(prefix)?.strip_suffix('\n'))
    };
    let (Some(url), Some(http)) = (after("pulsar: "), after("http: http://")) else {
        return Ok(None);
    };
    Ok(Some((url.to_owned(), http.parse().with_context(|| format!("`{http}` is no address"))?)))
}
