//! A blob is a ledger of its own, and a node in ZooKeeper that bears its name.
//!
//! The node lists attempts, each a ledger with the length that it should reach. The newest that
//! was closed at that length is the blob. A ledger is created in one transaction with its line in
//! the list, and deleted before that line goes, so no crash leaves a ledger without a name.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use parking_lot::Mutex;
use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{BlobId, Frame, LedgerId, StoreError};
use zookeeper_client::{Client, Error};

use super::cache::Cache;
use super::cluster::Cluster;
use super::ledgers::Companion;
use super::reads::Reads;
use super::writing::{View, Writing, stopped};
use crate::quorum::{End, Versioned};

const VERSION: u8 = 1;
/// Small, since pages of an index are read one by one.
const ENTRY_BYTES: u64 = 64 << 10;
const ENTRIES_IN_FLIGHT_MAX: usize = 128;
/// Longer ranges pass the cache by.
const CACHED_RANGE_BYTES_MAX: u64 = 1 << 20;
const RESERVED_BYTES_MAX: u64 = 64 << 20;
const CACHED_NAMES_MAX: usize = 1 << 14;
const DELETIONS_TRIED_MAX: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Attempt {
    ledger: LedgerId,
    bytes: u64,
}

#[derive(Default)]
struct Name {
    /// Newest first.
    attempts: Vec<Attempt>,
    version: Option<i32>,
}

pub struct Blobs {
    cluster: Arc<Cluster>,
    reads: Arc<Reads>,
    /// By the node's path.
    complete: Mutex<Cache<String, Attempt>>,
}

impl Blobs {
    pub fn new(cluster: Arc<Cluster>, reads: Arc<Reads>) -> Self {
        Self { cluster, reads, complete: Mutex::new(Cache::new(CACHED_NAMES_MAX)) }
    }

    fn path_of(&self, id: BlobId) -> String {
        format!("{}/blobs/{id}", self.cluster.options.own_root.trim_end_matches('/'))
    }

    pub fn put(&self, id: BlobId, content: &[u8]) -> Result<(), StoreError> {
        let Cluster { keeper, ledgers, known, options, .. } = &*self.cluster;
        let (path, quorums) = (self.path_of(id), options.quorums);
        self.complete.lock().remove(&path);
        let bookies = keeper.block_on(known.choose_ensemble(quorums.ensemble))?;
        let (name, ledger) = keeper
            .block_on(async { tokio::try_join!(self.load_name(&path), ledgers.draw_id()) })?;
        let earlier = self.find_complete(&name)?;
        self.delete_ledgers(name.attempts.iter().filter(|&&attempt| Some(attempt) != earlier))?;

        let attempt = Attempt { ledger, bytes: content.len() as u64 };
        let attempts: Vec<_> = [attempt].into_iter().chain(earlier).collect();
        let companion = Companion { path: &path, data: &encode(&attempts), expected: name.version };
        let properties = [("component", "blob"), ("blob", &id.to_string())];
        let created = ledgers.create(ledger, quorums, bookies, &properties, Some(&companion));
        let closed = self.write(ledger, keeper.block_on(created)?, content);
        // Even a fence says nothing about who owns the bundle, so it is no conflict.
        let closed =
            closed.map_err(|error| StoreError::Io(format!("cannot write blob {id}: {error}")))?;
        self.reads.learn(ledger, &closed);
        self.complete.lock().insert(path, attempt, 1);
        self.delete_ledgers(earlier.iter())
    }

    fn write(
        &self,
        ledger: LedgerId,
        stored: Versioned,
        content: &[u8],
    ) -> Result<Versioned, StoreError> {
        let writing = Writing::start(&self.cluster, ledger, stored);
        let mut in_flight = std::collections::VecDeque::new();
        let wait = |appended: mpsc::Receiver<_>| {
            appended.recv().unwrap_or_else(|_| Err(stopped())).map(drop)
        };
        for (piece, sequence) in content.chunks(ENTRY_BYTES as usize).zip(0..) {
            if in_flight.len() == ENTRIES_IN_FLIGHT_MAX {
                in_flight.pop_front().into_iter().try_for_each(wait)?;
            }
            let (done, appended) = mpsc::sync_channel(1);
            let frame = Frame { ledger, sequence, chunks: vec![Bytes::copy_from_slice(piece)] };
            writing.append(frame, Box::new(move |result| drop(done.send(result))));
            in_flight.push_back(appended);
        }
        in_flight.into_iter().try_for_each(wait)?;
        writing
            .close()?
            .ok_or_else(|| StoreError::Io(format!("ledger {ledger} could not be closed")))
    }

    pub fn read(&self, id: BlobId, range: Option<Range<u64>>) -> Result<Vec<u8>, StoreError> {
        let path = self.path_of(id);
        let cached = self.complete.lock().get(&path);
        match cached.map(|attempt| self.read_attempt(id, attempt, range.clone())) {
            // Another store may have replaced it.
            Some(Err(StoreError::Damaged(_))) | None => self.complete.lock().remove(&path),
            Some(read) => return read,
        }
        let name = self.cluster.keeper.block_on(self.load_name(&path))?;
        let attempt = self.find_complete(&name)?;
        let attempt =
            attempt.ok_or_else(|| StoreError::Damaged(format!("blob {id} is missing")))?;
        self.complete.lock().insert(path, attempt, 1);
        self.read_attempt(id, attempt, range)
    }

    fn read_attempt(
        &self,
        id: BlobId,
        attempt: Attempt,
        range: Option<Range<u64>>,
    ) -> Result<Vec<u8>, StoreError> {
        let Attempt { ledger, bytes } = attempt;
        let Range { start, end } = range.unwrap_or(0..bytes);
        let cut_short = || StoreError::Damaged(format!("blob {id} is shorter than expected"));
        if end > bytes {
            return Err(cut_short());
        }
        if start >= end {
            return Ok(Vec::new());
        }
        let mut content = Vec::with_capacity((end - start).min(RESERVED_BYTES_MAX) as usize);
        let mut take = |entry: u64, payload: &Bytes| {
            let base = entry * ENTRY_BYTES;
            let part = start.saturating_sub(base) as usize..(end - base).min(ENTRY_BYTES) as usize;
            content.extend_from_slice(payload.get(part).ok_or_else(cut_short)?);
            Ok(())
        };
        let (view, wanted) =
            (self.reads.view(ledger)?, start / ENTRY_BYTES..end.div_ceil(ENTRY_BYTES));
        match end - start <= CACHED_RANGE_BYTES_MAX {
            true => self.reads.fetch(ledger, &view, wanted, &mut take),
            false => self.reads.stream(ledger, &view, wanted, &mut |entry, payload| {
                take(entry, &payload).map(ControlFlow::Continue)
            }),
        }?;
        Ok(content)
    }

    pub fn delete(&self, id: BlobId) -> Result<(), StoreError> {
        let (keeper, path) = (&self.cluster.keeper, &self.path_of(id));
        self.complete.lock().remove(path);
        for _ in 0..DELETIONS_TRIED_MAX {
            let name = keeper.block_on(self.load_name(path))?;
            let Some(version) = name.version else { return Ok(()) };
            self.delete_ledgers(name.attempts.iter())?;
            let delete = |client: Client| async move {
                match client.delete(path, Some(version)).await {
                    Err(Error::BadVersion) => Ok(false),
                    Err(Error::NoNode) => Ok(true),
                    deleted => deleted.map(|()| true),
                }
            };
            if keeper.block_on(keeper.call(path, delete))? {
                return Ok(());
            }
        }
        Err(StoreError::Io(format!("blob {id} keeps being written")))
    }

    fn delete_ledgers<'a>(
        &self,
        attempts: impl Iterator<Item = &'a Attempt>,
    ) -> Result<(), StoreError> {
        let ledgers: Vec<_> = attempts.map(|attempt| attempt.ledger).collect();
        ledgers.iter().for_each(|&ledger| self.reads.forget(ledger));
        self.cluster.keeper.block_on(self.cluster.ledgers.delete(&ledgers))
    }

    async fn load_name(&self, path: &str) -> Result<Name, StoreError> {
        let Some(node) = self.cluster.keeper.read(path).await? else { return Ok(Name::default()) };
        let attempts = decode(&node.data).map_err(|fault| fault.within(path))?;
        Ok(Name { attempts, version: Some(node.version) })
    }

    fn find_complete(&self, name: &Name) -> Result<Option<Attempt>, StoreError> {
        for &attempt in &name.attempts {
            let whole = End { entries: attempt.bytes.div_ceil(ENTRY_BYTES), bytes: attempt.bytes };
            let view = self.reads.load(attempt.ledger)?.and_then(View::of_closed);
            if view.is_some_and(|view| view.stored.metadata.end() == Some(whole)) {
                return Ok(Some(attempt));
            }
        }
        Ok(None)
    }
}

fn encode(attempts: &[Attempt]) -> Vec<u8> {
    block(VERSION, |out| {
        out.put_count(attempts.len());
        for attempt in attempts {
            out.put_number(attempt.ledger.0);
            out.put_number(attempt.bytes);
        }
    })
}

fn decode(bytes: &[u8]) -> Result<Vec<Attempt>, Malformed> {
    Reader::of_block(bytes, VERSION)?
        .list(|reader| Ok(Attempt { ledger: LedgerId(reader.number()?), bytes: reader.number()? }))
}

#[test]
fn attempts_of_version_1_open() {
    let attempts = decode(&block(1, |out| out.extend([2, 9, 0x80, 1, 7, 5]))).unwrap();
    let pairs = Vec::from_iter(attempts.iter().map(|attempt| (attempt.ledger.0, attempt.bytes)));
    assert_eq!(pairs, [(9, 128), (7, 5)]);
}
