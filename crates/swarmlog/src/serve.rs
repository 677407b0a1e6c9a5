//! `swarmlog serve`: one node on a local directory.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use swarmlog_disk::{Directory, JournalOptions, LocalMetadata, LocalStore};
use swarmlog_model::store::StoreError;
use swarmlog_server::{Config, Server};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::settings::Settings;

/// For reads from the log, checkpoints and opening bundles.
const JOB_THREADS_MAX: usize = 16;
/// Cached segments, two files for each job thread, and the runtime's own, with room to spare.
const STORE_FILES_MAX: usize = 128;
const LOG_FAILED: &str = "the broker stops, because its log cannot be written; what it \
    acknowledged is safe, so mend the disk and start it again";

#[derive(clap::Args)]
pub struct Arguments {
    /// A settings file in the format of Pulsar's broker.conf
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to keep the data
    #[arg(long, value_name = "DIR", default_value = "data")]
    data_dir: PathBuf,
    /// A setting, which wins over the file and the environment
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    let mut settings =
        Settings::load(arguments.config.as_deref(), &environment, &arguments.overrides)?;
    settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    fit_connections_to_file_limit(&mut settings.server);

    // The journal's thread and the kernel's work for it need a core too.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(settings.io_threads.unwrap_or(cores.max(2) - 1))
        .max_blocking_threads(JOB_THREADS_MAX)
        .enable_all()
        .build()?;
    let _entered = runtime.enter();
    let stop_signal = stop_signal()?;

    let directory = Arc::new(Directory::open(&arguments.data_dir)?);
    let opening = || format!("cannot open {}", arguments.data_dir.display());
    let metadata = Arc::new(LocalMetadata::open(&directory).with_context(opening)?);
    let mut options = JournalOptions::for_disk(&*directory)?;
    options.sync = settings.syncs_journal;
    options.reserve_bytes = settings.disk_reserve_bytes.unwrap_or(options.reserve_bytes);
    let (store, writer) = LocalStore::open(directory, options).with_context(opening)?;
    let (ended, journal_end) = oneshot::channel();
    std::thread::Builder::new().name("journal".into()).spawn(move || ended.send(writer.run()))?;
    runtime.block_on(serve(settings.server, store, metadata, journal_end, stop_signal))
}

async fn serve(
    config: Config,
    store: Arc<LocalStore>,
    metadata: Arc<LocalMetadata>,
    mut journal_end: oneshot::Receiver<Result<(), StoreError>>,
    stop_signal: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let server = Server::start(config, store.clone(), metadata)?;
    for (scheme, address) in [("pulsar", server.pulsar_address()), ("http", server.http_address())]
    {
        // A closed standard output is no reason not to serve.
        address.map(|address| writeln!(std::io::stdout(), "{scheme}: {scheme}://{address}"));
    }
    tokio::select! {
        () = stop_signal => tracing::info!("stopping"),
        error = server.failure() => return Err(error).context(LOG_FAILED),
        ended = &mut journal_end => return ended?.context(LOG_FAILED),
    }
    server.stop().await;
    store.close();
    journal_end.await?.context(LOG_FAILED)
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
    let for_pulsar = for_sockets - config.http_connections_max;
    config.pulsar_connections_max = config.pulsar_connections_max.min(for_pulsar);
}
