//! The broker's [`LedgerStore`] on bookies. A frame is one entry, and its address is the entry's id.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use swarmlog_model::store::{
    Appended, BlobId, FileRange, Frame, FrameAddress, FrameVisitor, LedgerId, LedgerStore,
    RemnantVisitor, Slice, StoreError, StoredFrame,
};
use swarmlog_zookeeper::Keeper;
use tokio::runtime::Handle;

use super::blobs::Blobs;
use super::cluster::{BookieOptions, Cluster, Counters};
use super::errand::Errand;
use super::reads::Reads;
use super::writers::Writers;
use super::writing::Writing;
use crate::quorum::taken;

pub struct BookieStore {
    cluster: Arc<Cluster>,
    writers: Arc<Writers>,
    reads: Arc<Reads>,
    blobs: Blobs,
}

impl BookieStore {
    /// Sockets and writers run on `runtime`, so no method that blocks may be called on its workers.
    /// This one blocks only for ZooKeeper, and needs no bookie.
    pub fn open(
        keeper: Arc<Keeper>,
        options: BookieOptions,
        runtime: Handle,
    ) -> Result<Arc<Self>, StoreError> {
        let cluster = Arc::new(Cluster::open(keeper, options, runtime)?);
        let writers = Arc::new(Writers::default());
        let reads = Arc::new(Reads::new(cluster.clone(), writers.clone()));
        let blobs = Blobs::new(cluster.clone(), reads.clone());
        Ok(Arc::new(Self { cluster, writers, reads, blobs }))
    }

    pub fn counters(&self) -> Counters {
        *self.cluster.counters.lock()
    }
}

impl LedgerStore for BookieStore {
    fn create_ledger(&self) -> Result<LedgerId, StoreError> {
        let Cluster { keeper, ledgers, known, options, .. } = &*self.cluster;
        self.writers.make_room()?;
        keeper.block_on(async {
            let bookies = known.choose_ensemble(options.quorums.ensemble).await?;
            let (ledger, properties) = (ledgers.draw_id().await?, [("component", "log")]);
            let stored =
                ledgers.create(ledger, options.quorums, bookies, &properties, None).await?;
            self.writers.insert(ledger, Writing::start(&self.cluster, ledger, stored));
            Ok(ledger)
        })
    }

    fn append(&self, frame: Frame, done: Appended) {
        match self.writers.get(frame.ledger) {
            Some(writing) => writing.append(frame, done),
            None => done(Err(taken(frame.ledger))),
        }
    }

    fn seal(&self, ledger: LedgerId) -> Result<(), StoreError> {
        let by_writer = self.writers.get(ledger).map_or(Ok(None), |writing| writing.close())?;
        let known = || self.reads.known_closed(ledger).map(|view| view.stored);
        let closed = match by_writer.or_else(known) {
            Some(closed) => closed,
            None => Errand::recover(&self.cluster, ledger)?,
        };
        self.reads.learn(ledger, &closed);
        Ok(())
    }

    fn is_full(&self) -> bool {
        false
    }

    fn scan(
        &self,
        ledger: LedgerId,
        from: Option<FrameAddress>,
        visit: &mut FrameVisitor<'_>,
    ) -> Result<(), StoreError> {
        let view = self.reads.view(ledger)?;
        let wanted = from.map_or(0, |from| from.0)..view.entries;
        self.reads.stream(ledger, &view, wanted, &mut |sequence, payload| {
            visit(StoredFrame { address: FrameAddress(sequence), sequence, content: &payload })
        })
    }

    fn scan_past_damage(
        &self,
        ledger: LedgerId,
        visit: &mut RemnantVisitor<'_>,
    ) -> Result<(), StoreError> {
        let (entries, mut next) = (self.reads.view(ledger)?.entries, 0);
        loop {
            let scanned = self.scan(ledger, Some(FrameAddress(next)), &mut |frame| {
                next = frame.sequence + 1;
                visit(frame, true)
            });
            match scanned {
                Err(StoreError::Damaged(_)) if next + 1 < entries => next += 1,
                scanned => return scanned,
            }
        }
    }

    fn read(&self, slices: &[Slice]) -> Result<Vec<Bytes>, StoreError> {
        self.reads.slices(slices)
    }

    fn load_files(&self, _: &[Slice], _: usize) -> Result<Vec<(Vec<u8>, FileRange)>, StoreError> {
        Ok(Vec::new())
    }

    fn delete_ledgers(&self, ledgers: &[LedgerId]) -> Result<(), StoreError> {
        for &ledger in ledgers {
            self.writers.remove(ledger);
            self.reads.forget(ledger);
        }
        self.cluster.keeper.block_on(self.cluster.ledgers.delete(ledgers))
    }

    fn sync(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn put_blob(&self, id: BlobId, content: &[u8]) -> Result<(), StoreError> {
        self.blobs.put(id, content)
    }

    fn read_blob(&self, id: BlobId, range: Option<Range<u64>>) -> Result<Vec<u8>, StoreError> {
        self.blobs.read(id, range)
    }

    fn delete_blob(&self, id: BlobId) -> Result<(), StoreError> {
        self.blobs.delete(id)
    }
}
