//! The metadata store of a cluster.
//!
//! A bundle's manifest is a node by itself. Every other key is part of the catalog, of which each
//! broker keeps a copy. A write of the catalog also names its key in one node of recent changes, so
//! one read shows whether a copy is current, and which keys it lacks.

mod copy;

use std::sync::Arc;

use parking_lot::Mutex;
use swarmlog_model::encoding::{Reader, Writer, block};
use swarmlog_model::store::{BUNDLE_KEYS, CLUSTER_KEYS, MetadataStore, Pairs, StoreError, Version};
use tokio::sync::{MutexGuard, watch};
use zookeeper_client::{Client, Error, SessionId};

pub use self::copy::Changes;
use self::copy::{CHANGES, Copy, read_all};
use crate::keeper::PERSISTENT;
use crate::{Keeper, Presence, ROOT, Watched};

const VERSION: u8 = 1;
/// ZooKeeper answers a request of over 1 MiB by closing the connection.
pub const VALUE_BYTES_MAX: usize = 960_000;
const ATTEMPTS_MAX: usize = 64;
const CATALOG: &str = "/swarmlog/catalog";
const LOCK: &str = "/swarmlog/lock";

pub struct ZooMetadata {
    keeper: Arc<Keeper>,
    copy: tokio::sync::Mutex<Copy>,
    lock: Presence,
    /// In which the lock was taken. Once that has ended, another broker may have it.
    lock_session: Mutex<Option<SessionId>>,
}

impl ZooMetadata {
    pub fn open(keeper: Arc<Keeper>) -> Result<Self, StoreError> {
        keeper.block_on(keeper.call(CATALOG, |client| async move {
            client.mkdir(CATALOG, &PERSISTENT).await?;
            client.mkdir(CHANGES, &PERSISTENT).await
        }))?;
        let lock = Presence::new(keeper.clone(), LOCK.into());
        Ok(Self { keeper, copy: Default::default(), lock, lock_session: Mutex::new(None) })
    }

    pub fn keeper(&self) -> &Arc<Keeper> {
        &self.keeper
    }

    /// The keys of the catalog that have changed since the last call.
    pub async fn take_changes(&self) -> Result<Changes, StoreError> {
        Ok(self.current().await?.take_changes())
    }

    pub fn watch_changes(&self) -> watch::Receiver<()> {
        self.keeper.watch(CHANGES.into(), Watched::Data)
    }

    /// Waits until no other broker has the lock. One caller of a process at a time.
    pub async fn lock(&self) -> Result<(), StoreError> {
        let mut changes = None;
        loop {
            if let Some(session) = self.lock.claim_session().await? {
                *self.lock_session.lock() = Some(session);
                return Ok(());
            }
            _ = changes
                .get_or_insert_with(|| self.keeper.watch(LOCK.into(), Watched::Data))
                .changed()
                .await;
        }
    }

    /// Also for a lock that may or may not have been taken.
    pub async fn unlock(&self) -> Result<(), StoreError> {
        *self.lock_session.lock() = None;
        self.lock.give_up().await
    }

    async fn current(&self) -> Result<MutexGuard<'_, Copy>, StoreError> {
        // Read first, so that callers do not wait in line for a ZooKeeper that is away.
        let changes = self.keeper.read(CHANGES).await?;
        let mut copy = self.copy.lock().await;
        copy.catch_up(
            &self.keeper,
            changes.ok_or_else(|| StoreError::Damaged(format!("{CHANGES} is missing")))?,
        )
        .await?;
        Ok(copy)
    }

    /// With no `value` it deletes, whatever is `expected`.
    async fn change(
        &self,
        key: &str,
        value: Option<&[u8]>,
        expected: Option<Version>,
    ) -> Result<(), StoreError> {
        let (path, lock_session) = (&path_of(key), *self.lock_session.lock());
        for _ in 0..ATTEMPTS_MAX {
            let copy = self.current().await?;
            let version = copy.pairs.get(key).map(|(_, version)| *version);
            match value {
                None if version.is_none() => return Ok(()),
                Some(_) if version != expected => return Err(StoreError::Conflict(key.into())),
                _ => {}
            }
            let (changes, changes_version) = copy.changes_with(key);
            drop(copy);
            let (changes, version) = (&changes, version.map(|version| version.0 as i32));
            let write = |client: Client| async move {
                if lock_session.is_some_and(|session| session != client.session_id()) {
                    return Err(Error::UnexpectedError("the lock on the catalog was lost".into()));
                }
                let mut both = client.new_multi_writer();
                both.add_set_data(CHANGES, changes, Some(changes_version))?;
                match (value, version) {
                    (Some(value), None) => both.add_create(path, value, &PERSISTENT)?,
                    (Some(value), _) => both.add_set_data(path, value, version)?,
                    (None, _) => both.add_delete(path, version)?,
                }
                both.commit().await.map(drop).map_err(Error::from)
            };
            let (witness, data) = value.map_or((CHANGES, &changes[..]), |value| (path, value));
            match self.keeper.settle(witness, data, write).await {
                Err(StoreError::Conflict(_)) => {}
                written => return written,
            }
        }
        Err(StoreError::Io("other brokers keep changing the catalog".into()))
    }

    async fn manifests(&self) -> Result<Pairs, StoreError> {
        let names = self.keeper.children(path_of(BUNDLE_KEYS).trim_end_matches('/')).await?;
        let keys = Vec::from_iter(names.iter().map(|name| format!("{BUNDLE_KEYS}{name}")));
        let found = read_all(&self.keeper, &keys).await?;
        Ok(keys.into_iter().zip(found).filter_map(|(key, found)| Some((key, found?.0))).collect())
    }
}

impl MetadataStore for ZooMetadata {
    fn get(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, StoreError> {
        self.keeper.block_on(async {
            if !key.starts_with(BUNDLE_KEYS) {
                return Ok(self.current().await?.pairs.get(key).cloned());
            }
            let node = self.keeper.read(&path_of(key)).await?;
            node.map(|node| unwrap(key, &node.data, node.version)).transpose()
        })
    }

    fn put(&self, key: &str, value: &[u8], expected: Option<Version>) -> Result<(), StoreError> {
        if value.len() > VALUE_BYTES_MAX {
            let size = value.len();
            return Err(StoreError::Denied(format!(
                "ZooKeeper holds values of up to {VALUE_BYTES_MAX} bytes, not {size}"
            )));
        }
        // The number tells this write from any other when it is read back.
        let data = &block(VERSION, |out| {
            out.put_number(fastrand::u64(..));
            out.put_counted(value);
        });
        self.keeper.block_on(async {
            match key.starts_with(BUNDLE_KEYS) {
                true => {
                    self.keeper
                        .write(&path_of(key), data, expected.map(|version| version.0 as i32))
                        .await
                }
                false => self.change(key, Some(data), expected).await,
            }
        })
    }

    fn delete(&self, key: &str) -> Result<(), StoreError> {
        match key.starts_with(BUNDLE_KEYS) {
            true => self.keeper.block_on(self.keeper.delete(&path_of(key))),
            false => self.keeper.block_on(self.change(key, None, None)),
        }
    }

    fn list(&self, prefix: &str) -> Result<Pairs, StoreError> {
        self.keeper.block_on(async {
            let mut pairs = self.current().await?.select(|key| key.starts_with(prefix));
            if BUNDLE_KEYS.starts_with(prefix) || prefix.starts_with(BUNDLE_KEYS) {
                pairs.extend(
                    self.manifests().await?.into_iter().filter(|(key, _)| key.starts_with(prefix)),
                );
                pairs.sort_unstable();
            }
            Ok(pairs)
        })
    }

    fn settings(&self) -> Result<Pairs, StoreError> {
        Ok(self.keeper.block_on(self.current())?.select(|key| !key.starts_with(CLUSTER_KEYS)))
    }
}

fn path_of(key: &str) -> String {
    match key.starts_with(BUNDLE_KEYS) {
        true => format!("{ROOT}/{key}"),
        false => format!("{CATALOG}/{}", key.replace('/', ":")),
    }
}

fn unwrap(key: &str, data: &[u8], version: i32) -> Result<(Vec<u8>, Version), StoreError> {
    let value = Reader::of_block(data, VERSION).and_then(|mut reader| {
        let _write = reader.number::<u64>()?;
        reader.counted()
    });
    let value = value.map_err(|fault| fault.within(format_args!("metadata key {key}")))?;
    Ok((value.into(), Version(version.cast_unsigned().into())))
}

#[test]
fn a_value_of_version_1_opens() {
    let stored = block(1, |out| out.extend(b"\x81\x01\x05value"));
    assert_eq!(unwrap("key", &stored, 3).unwrap(), (b"value".into(), Version(3)));
}
