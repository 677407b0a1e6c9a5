//! `swarmlog serve`: one node on a local directory, or a broker of a cluster.

mod retention;

use std::io::Write;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use swarmlog_server::{Config, Server};
use tokio::signal::unix::{SignalKind, signal};

use crate::node::{self, Node, Setup};
use swarmlog_settings::Settings;

/// For checkpoints, opening bundles and converting batches.
const JOB_THREADS_MAX: usize = 16;
/// There they mostly wait for the network, and a takeover opens many bundles at once.
const CLUSTER_JOB_THREADS_MAX: usize = 64;
/// Cached segments, files and connections of the job threads, and the runtimes' own.
const STORE_FILES_MAX: usize = 224;
const LOG_FAILED: &str = "the broker stops, because its log cannot be written; what it \
    acknowledged is safe, so mend the disk and start it again";
const CATALOG_FAILED: &str = "the broker stops, because it cannot read the cluster's settings; if a newer broker wrote them, upgrade this one";

pub fn run(setup: &Setup) -> anyhow::Result<()> {
    run_beside(setup, async |_| std::future::pending().await)
}

/// `companion` starts once the broker listens, and the broker stops when it ends.
pub fn run_beside(
    setup: &Setup,
    companion: impl AsyncFnOnce(&Server) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut settings = setup.quiet_settings()?;
    match settings.logs_json {
        true => tracing_subscriber::fmt()
            .json()
            .flatten_event(true)
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false)
            .init(),
        false => node::log_to_stderr(tracing::Level::INFO),
    }
    settings.warn();
    fit_connections_to_file_limit(&mut settings.server);

    swarmlog_server::shorten_time_slices();
    let is_clustered = settings.cluster.is_on();
    // The journal's thread and the kernel's work for it need a core too.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(settings.io_threads.unwrap_or(cores.max(2) - 1))
        .max_blocking_threads(if is_clustered { CLUSTER_JOB_THREADS_MAX } else { JOB_THREADS_MAX })
        .enable_all()
        .build()?;
    let node = Node::open(setup, &settings, runtime.handle())?;
    node.alone(|| {
        node.claim_archive(setup, &settings)?;
        retention::guard(&*node.stores.metadata, &settings)
    })?;
    // Until now a signal simply ends the process, which may be moving an archive for hours.
    let stop_signal = runtime.block_on(async { stop_signal() })?;
    let served = runtime.block_on(serve(setup, settings, node, stop_signal, companion));
    // A cluster's jobs may be waiting for a ZooKeeper that is away.
    if is_clustered {
        runtime.shutdown_background();
    }
    served
}

async fn serve(
    setup: &Setup,
    settings: Settings,
    mut node: Node,
    stop_signal: impl Future<Output = ()>,
    companion: impl AsyncFnOnce(&Server) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (config, stores) = (settings.server, node.stores.clone());
    let server = match node.cluster() {
        Some(link) => Server::join(config, stores, link.options(&settings.cluster)).await?,
        None => Server::start(config, stores)
            .inspect(|server| setup.note_admin_address(server.http_address()))?,
    };
    for (scheme, address) in server.addresses() {
        // A closed standard output is no reason not to serve.
        drop(writeln!(std::io::stdout(), "{scheme}: {}", scheme.url(*address)));
    }
    let cause = if node.cluster().is_some() { CATALOG_FAILED } else { LOG_FAILED };
    tokio::select! {
        () = stop_signal => tracing::info!("stopping"),
        ended = companion(&server) => ended?,
        error = server.failure() => return Err(error).context(cause),
        ended = node.failure() => return ended.context(LOG_FAILED),
    }
    server.stop().await;
    node.close().await.context(LOG_FAILED)
}

/// Catches the signals from the moment that it is called.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Raises the limit on open files as far as allowed, and leaves the store its share: a journal
/// that cannot open its next segment would stop the broker.
fn fit_connections_to_file_limit(config: &mut Config) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let limit = getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok());
    let for_sockets = limit.unwrap_or(usize::MAX).saturating_sub(STORE_FILES_MAX).max(8);
    config.http_connections_max = config.http_connections_max.min(for_sockets / 8);
    let for_clients = for_sockets - config.http_connections_max;
    config.client_connections_max = config.client_connections_max.min(for_clients);
}
