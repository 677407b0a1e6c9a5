//! A broker's stores: the data directory or the cluster's, and the archive that its settings name.

mod cluster;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use swarmlog_archive::{Archive, ArchiveOptions};
use swarmlog_broker::Stores;
use swarmlog_bucket::{DirectoryBucket, NoBucket, RemoteBucket};
use swarmlog_disk::{ARCHIVE_FOLDER, Directory, JournalOptions, LocalMetadata, LocalStore};
use swarmlog_model::store::{Bucket, StoreError};
use swarmlog_server::{Pool, Translator, lower_priority};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub use self::cluster::{Link, connect_to};
use swarmlog_settings::Settings;

const DATA_DIR: &str = "data";
const ADMIN_URL_FILE: &str = "admin-url";
const READ_AHEAD_THREADS_MAX: usize = 16;

#[derive(clap::Args)]
pub struct Setup {
    /// A settings file in the format of Pulsar's broker.conf
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the broker keeps its data [default: data]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// A setting, which wins over the file and the environment
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub overrides: Vec<String>,
}

impl Setup {
    pub fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new(DATA_DIR))
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
        self.quiet_settings().inspect(Settings::warn)
    }

    /// Leaves its warnings unsaid.
    pub fn quiet_settings(&self) -> anyhow::Result<Settings> {
        Settings::load(self.config.as_deref(), &environment(), &self.overrides)
    }

    /// For reading. It leaves the data directory alone, so a broker may be running.
    pub fn existing_archive(&self, settings: &Settings) -> anyhow::Result<Archive> {
        let archive = self.archive(settings, 0)?;
        anyhow::ensure!(
            !archive.is_unclaimed()? || !archive.bundles()?.is_empty(),
            "there is no archive in {archive}; give the broker's --config, --set or --data-dir"
        );
        Ok(archive)
    }

    pub fn archive(&self, settings: &Settings, reserve_bytes: u64) -> Result<Archive, StoreError> {
        let bucket: Arc<dyn Bucket> = match &settings.archive.remote {
            Some(remote) => Arc::new(RemoteBucket::new(remote.clone(), lower_priority)?),
            None if !settings.server.bundle.archives => Arc::new(NoBucket),
            None => {
                let path = settings.archive.directory.clone();
                let path = path.unwrap_or(self.data_dir().join(ARCHIVE_FOLDER));
                Arc::new(DirectoryBucket::new(&path, reserve_bytes)?)
            }
        };
        Ok(archive_on(bucket, settings.archive.options.clone()))
    }

    /// Tells commands on this machine where the directory's broker is. They can do without.
    pub fn note_admin_address(&self, address: Option<SocketAddr>) {
        let url = address.map_or(String::new(), admin_url);
        if let Err(error) = std::fs::write(self.data_dir().join(ADMIN_URL_FILE), url) {
            tracing::warn!(%error, "cannot write {ADMIN_URL_FILE}");
        }
    }

    pub fn noted_admin_url(&self) -> Option<String> {
        let url = swarmlog_settings::conf::read_text(&self.data_dir().join(ADMIN_URL_FILE)).ok();
        url.filter(|url| !url.is_empty())
    }
}

pub fn environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

pub fn admin_url(address: SocketAddr) -> String {
    format!("http://{}", reachable(address))
}

/// How this machine reaches a listener.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

fn archive_on(bucket: Arc<dyn Bucket>, options: ArchiveOptions) -> Archive {
    let pool = Pool::new("read-ahead", READ_AHEAD_THREADS_MAX);
    Archive::new(bucket, options, Box::new(move |work| pool.run(work)))
}

pub fn log_to_stderr(level: tracing::Level) {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level);
    log.with_target(false).log_internal_errors(false).init();
}

pub struct Node {
    pub stores: Stores,
    backing: Backing,
}

enum Backing {
    Disk {
        ledgers: Arc<LocalStore>,
        /// Before [`Node::close`], this means that the log has failed.
        journal_end: oneshot::Receiver<Result<(), StoreError>>,
    },
    Cluster(Link),
}

impl Node {
    /// A cluster's sockets run on `runtime`.
    pub fn open(setup: &Setup, settings: &Settings, runtime: &Handle) -> anyhow::Result<Self> {
        let converter = Arc::new(Translator::new(settings.server.message_bytes_max));
        if let Some(link) = Link::connect(&settings.cluster)? {
            let (ledgers, metadata) =
                (link.ledgers(&settings.cluster, runtime)?, link.metadata.clone());
            let archive = Arc::new(setup.archive(settings, 0)?);
            return Ok(Self {
                stores: Stores { ledgers, metadata, archive, converter },
                backing: Backing::Cluster(link),
            });
        }
        let directory = Arc::new(Directory::open(setup.data_dir())?);
        let opening = || format!("cannot open {}", setup.data_dir().display());
        let metadata = Arc::new(LocalMetadata::open(&directory).with_context(opening)?);
        let mut options = JournalOptions::for_disk(&*directory)?;
        options.sync = settings.syncs_journal;
        options.reserve_bytes = settings.disk_reserve_bytes.unwrap_or(options.reserve_bytes);
        // Half of the reserve lets a full disk archive, and so trim.
        let archive = Arc::new(setup.archive(settings, options.reserve_bytes / 2)?);
        let (ledgers, writer) = match LocalStore::open(directory, options) {
            Err(error @ StoreError::Damaged(_)) => {
                anyhow::bail!("{}: {error}; `swarmlog salvage` shows what can be saved", opening())
            }
            opened => opened.with_context(opening)?,
        };
        let (ended, journal_end) = oneshot::channel();
        std::thread::Builder::new()
            .name("journal".into())
            .spawn(move || ended.send(writer.run()))?;
        let stores = Stores { ledgers: ledgers.clone(), metadata, archive, converter };
        Ok(Self { stores, backing: Backing::Disk { ledgers, journal_end } })
    }

    pub fn cluster(&self) -> Option<&Link> {
        if let Backing::Cluster(link) = &self.backing { Some(link) } else { None }
    }

    /// Meanwhile no other broker of the cluster starts, or changes its settings.
    pub fn alone<T>(&self, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
        let Some(Link { metadata, .. }) = self.cluster() else { return work() };
        metadata.keeper().block_on(metadata.lock())?;
        let done = work();
        let unlocked = metadata.keeper().block_on(metadata.unlock());
        done.and_then(|done| Ok(unlocked.map(|()| done)?))
    }

    /// An archive in the data directory moves along when another, empty place is first set.
    pub fn claim_archive(&self, setup: &Setup, settings: &Settings) -> anyhow::Result<()> {
        let (Stores { archive, metadata, .. }, folder) =
            (&self.stores, setup.data_dir().join(ARCHIVE_FOLDER));
        if !settings.server.bundle.archives {
            anyhow::ensure!(
                !Archive::is_claimed_by(&**metadata)?,
                "this cluster has an archive, and this broker names no bucket; give it the \
                 managedLedgerOffloadDriver and the bucket of the others"
            );
            return Ok(());
        }
        let mut claimed = archive.claim(&**metadata, fastrand::u64(..));
        if self.cluster().is_none()
            && matches!(claimed, Err(StoreError::Denied(_)))
            && archive.is_unclaimed() == Ok(true)
        {
            let bucket = Arc::new(DirectoryBucket::new(&folder, 0)?);
            let mut places = [settings.archive.options.clone(), ArchiveOptions::default()]
                .into_iter()
                .map(|options| archive_on(bucket.clone(), options));
            if let Some(old) = places.find(|old| {
                old.is_unclaimed() == Ok(false) && old.check_servable(&**metadata).is_ok()
            }) {
                tracing::info!("moving the archive from {old} to {archive}");
                archive.move_from(&old, &**metadata).context("cannot move the archive")?;
                tracing::info!("the archive has moved; what is left in {old} may be deleted");
                claimed = archive.claim(&**metadata, fastrand::u64(..));
            }
        }
        claimed.context("cannot use the archive")
    }

    /// Waits until the local log can no longer be written.
    pub async fn failure(&mut self) -> anyhow::Result<()> {
        match &mut self.backing {
            Backing::Disk { journal_end, .. } => Ok(journal_end.await??),
            Backing::Cluster(_) => std::future::pending().await,
        }
    }

    pub async fn close(self) -> anyhow::Result<()> {
        let Backing::Disk { ledgers, journal_end } = self.backing else { return Ok(()) };
        ledgers.close();
        Ok(journal_end.await??)
    }
}
