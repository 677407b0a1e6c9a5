//! A swarmlog in this process, with no ports. `swarmlog serve` opens the same directory.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use swarmlog_archive::{Archive, ArchiveOptions};
use swarmlog_broker::Stores;
use swarmlog_bucket::DirectoryBucket;
use swarmlog_disk::{ARCHIVE_FOLDER, Directory, JournalOptions, LocalMetadata, LocalStore};
use swarmlog_model::store::{MetadataStore, StoreError};
use swarmlog_pulsar::client::Client;
use swarmlog_server::retention::{FOR_EVER, minutes_of, note_minutes, noted_minutes};
use swarmlog_server::{Pool, Server, Translator};
use tokio::time::{sleep, timeout};

use super::{ANSWER_TIME_MAX, Backend, pulsar};
use crate::inbox::Inbox;
use crate::outbox::Outbox;
use crate::{Config, Error};

const READ_AHEAD_THREADS_MAX: usize = 4;

pub struct Embedded {
    node: Mutex<Option<Node>>,
    compresses: bool,
}

struct Node {
    server: Server,
    journal: Journal,
    directory: Arc<Directory>,
    metadata: Arc<LocalMetadata>,
}

/// Dropping it ends its thread.
struct Journal {
    ledgers: Arc<LocalStore>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.ledgers.close();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Embedded {
    pub fn open(config: &Config) -> Result<Self, Error> {
        let (path, shown) = (&config.address, config.shown_address());
        if path.is_empty() || path.contains("://") {
            return Err(Error::invalid(format!("{shown:?} is no directory, which embedded needs")));
        }
        let node = Node::open(Path::new(path), config.retention).map_err(|cause| {
            let cause = cause.to_string().replace(path, &shown);
            Error::unavailable(format!("cannot open {shown:?}: {cause}"))
        })?;
        Ok(Self { node: Mutex::new(Some(node)), compresses: config.compresses })
    }

    async fn connect(&self) -> Result<Client, Error> {
        let socket = self.node.lock().as_ref().map(|node| node.server.connect());
        let socket = socket.ok_or_else(|| Error::unavailable("the bus is closed"))?;
        Client::over(socket).await.map_err(pulsar::failed)
    }
}

impl Node {
    fn open(path: &Path, retention: Option<Duration>) -> Result<Self, Box<dyn std::error::Error>> {
        let directory = Arc::new(Directory::open(path)?);
        let metadata = Arc::new(LocalMetadata::open(&directory)?);
        let options = JournalOptions::for_disk(&*directory)?;
        let bucket = DirectoryBucket::new(&path.join(ARCHIVE_FOLDER), options.reserve_bytes / 2)?;
        let pool = Pool::new("read-ahead", READ_AHEAD_THREADS_MAX);
        let run = Box::new(move |work| pool.run(work));
        let mut archiving = ArchiveOptions::default();
        archiving.suit_a_directory();
        let archive = Arc::new(Archive::new(Arc::new(bucket), archiving, run));
        archive.claim(&*metadata, fastrand::u64(..))?;

        let mut config = swarmlog_server::Config::default();
        config.close_ports();
        config.upload_to_a_directory();
        let age = &mut config.bundle.retention.age;
        *age = settle_retention(&*metadata, retention, *age)?;

        let (ledgers, writer) = LocalStore::open(directory.clone(), options)?;
        let thread = std::thread::Builder::new().name("journal".into()).spawn(move || {
            if let Err(error) = writer.run() {
                tracing::error!(
                    "the log cannot be written; mend the disk, and start again: {error}"
                );
            }
        })?;
        let journal = Journal { ledgers: ledgers.clone(), thread: Some(thread) };
        let converter = Arc::new(Translator::new(config.message_bytes_max));
        let stores = Stores { ledgers, metadata: metadata.clone(), archive, converter };
        Ok(Self { server: Server::start(config, stores)?, journal, directory, metadata })
    }
}

/// In whole minutes, rounded up. `None` is for ever.
fn settle_retention(
    metadata: &dyn MetadataStore,
    wanted: Option<Duration>,
    default: Option<Duration>,
) -> Result<Option<Duration>, StoreError> {
    let minutes = match wanted {
        Some(wanted) => minutes_of(wanted.checked_add(Duration::from_millis(59_999))),
        None => noted_minutes(metadata)?.unwrap_or(minutes_of(default)),
    };
    // Beyond this, a time in milliseconds would overflow.
    let minutes = if minutes > u64::from(u32::MAX) { FOR_EVER } else { minutes };
    note_minutes(metadata, minutes)?;
    Ok((minutes != FOR_EVER).then(|| Duration::from_secs(minutes * 60)))
}

#[async_trait]
impl Backend for Embedded {
    async fn produce(&self, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error> {
        pulsar::produce(self.connect(), topic, self.compresses, outbox).await
    }

    async fn consume(&self, topic: &str, group: &str, inbox: &mut Inbox) -> Result<(), Error> {
        pulsar::consume(self.connect(), topic, group, inbox).await
    }

    async fn close(&self) {
        let Some(Node { server, journal, directory, metadata }) = self.node.lock().take() else {
            return;
        };
        server.stop().await;
        _ = tokio::task::spawn_blocking(|| drop(journal)).await;
        // The broker's last jobs hold the directory's locks, and it may be opened again at once.
        let released = async {
            while Arc::strong_count(&directory) + Arc::strong_count(&metadata) > 2 {
                sleep(Duration::from_millis(1)).await;
            }
        };
        if timeout(ANSWER_TIME_MAX, released).await.is_err() {
            tracing::warn!("the data directory is still in use after the bus has closed");
        }
    }
}
