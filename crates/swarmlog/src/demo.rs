//! `swarmlog demo`: a broker with simulated agents, so that the console has something to show.

mod consumers;
mod run;
mod tasks;
mod traffic;

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use swarmlog_server::{Door, Scheme, Server};
use tokio::signal::unix::{SignalKind, signal};

use crate::node::{self, Setup};
use crate::serve;

pub const DATA_DIR_HELP: &str = "Where the broker keeps its data [default: a temporary directory]";
const TRACES: &str = "traces";
const TOKENS: &str = "tokens";
const TOOL_CALLS: &str = "tool-calls";
/// A broker left to itself would archive nothing for minutes.
const FIRST_FLUSH: Duration = Duration::from_secs(2);
const FLUSH_INTERVAL: Duration = Duration::from_secs(60);

pub fn run(mut setup: Setup) -> anyhow::Result<()> {
    let settings = setup.quiet_settings()?;
    ensure!(!settings.cluster.is_on(), "the demo joins no cluster; unset metadataStoreUrl");
    ensure!(
        !settings.server.security.authenticates,
        "the demo's agents have no login; set authenticationEnabled=false"
    );
    let archives_elsewhere =
        settings.archive.remote.is_some() || settings.archive.directory.is_some();
    ensure!(
        setup.data_dir.is_some() || !archives_elsewhere,
        "an archive outside the data directory would outlive a temporary one; give --data-dir"
    );
    let make = || tempfile::Builder::new().prefix("swarmlog-demo-").tempdir();
    let temporary = setup.data_dir.is_none().then(make).transpose();
    let temporary = temporary.context("cannot make a temporary directory; give --data-dir")?;
    setup.data_dir = setup.data_dir.or(temporary.as_ref().map(|it| it.path().into()));
    let fate = if temporary.is_some() { "is removed at exit" } else { "stays" };
    let farewell = format!("Ctrl-C stops it. The data in {} {fate}.", setup.data_dir().display());
    serve::run_beside(&setup, async |server| simulate(server, &farewell).await)
}

async fn simulate(server: &Server, farewell: &str) -> anyhow::Result<()> {
    let address = server.http_address().context("the demo needs a webServicePort")?;
    let url = node::admin_url(address);
    let pulsar = Scheme { door: Door::Pulsar, has_tls: false };
    let door = server.addresses().iter().find(|(scheme, _)| *scheme == pulsar);
    let door = node::reachable(door.context("the demo needs a brokerServicePort")?.1);
    // A closed terminal must not leave the directory behind.
    let mut hangup = signal(SignalKind::hangup())?;
    drop(writeln!(std::io::stdout(), "{}\n{farewell}", welcome(&url, door)));
    let ended = tokio::select! {
        ended = traffic::produce(&url) => ended,
        ended = consumers::consume(door) => ended,
        ended = archive_often(server) => ended,
        _ = hangup.recv() => Ok(()),
    };
    ended.context("the simulated agents cannot go on")
}

async fn archive_often(server: &Server) -> anyhow::Result<()> {
    tokio::time::sleep(FIRST_FLUSH).await;
    loop {
        server.flush().await?;
        tokio::time::sleep(FLUSH_INTERVAL).await;
    }
}

fn welcome(url: &str, door: SocketAddr) -> String {
    format!(
        "
The agents of this demo are simulated: no model or tool is called, and all text is scripted.

  Console                 {url}/

  Open a run              {url}/#/traces
  Find the slow consumer  {url}/#/topics/public/default/{TOOL_CALLS}
  List runs in a shell    swarmlog trace --admin-url {url}
  Follow the tokens       curl -NH 'Accept: text/event-stream' \
'{url}/api/v1/topics/public/default/{TOKENS}/messages?last=0'
  Read with a client      swarmlog consume {TOOL_CALLS} --from latest --url pulsar://{door}
"
    )
}
