//! The [`LedgerStore`] of one node.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use swarmlog_model::store::{
    Appended, BlobId, FRAME_BYTES_MAX, FileRange, Frame, FrameAddress, FrameVisitor, LedgerId,
    LedgerStore, RemnantVisitor, Slice, StoreError,
};

use crate::file_system::{Access, BLOB_FOLDER, Doing, FileSystem, open_committed, write_durably};
use crate::journal::{Journal, JournalOptions};
use crate::reclaim::Reclaimer;
use crate::segment::address_of;
use crate::segments::{Met, Segments};
use crate::writer::{Queue, Writer};

pub struct LocalStore {
    segments: Arc<Segments>,
    journal: Arc<Mutex<Journal>>,
    queue: Arc<Queue>,
    reclaimer: Mutex<Reclaimer>,
    syncs_frames: bool,
    ledgers_created: AtomicU32,
}

impl LocalStore {
    /// Recovers what is in `files`. Frames are committed only while the writer is driven.
    pub fn open(
        files: Arc<dyn FileSystem>,
        options: JournalOptions,
    ) -> Result<(Arc<Self>, Writer), StoreError> {
        let journal = Journal::open(files, options)?;
        let segments = journal.segments.clone();
        let (journal, queue) = (Arc::new(Mutex::new(journal)), Arc::new(Queue::default()));
        let store = Self {
            segments,
            journal: journal.clone(),
            queue: queue.clone(),
            reclaimer: Mutex::default(),
            syncs_frames: options.sync,
            ledgers_created: AtomicU32::new(0),
        };
        Ok((Arc::new(store), Writer::new(journal, queue)))
    }

    /// Makes [`Writer::run`] return once it has committed what is waiting.
    pub fn close(&self) {
        self.queue.close();
    }
}

pub(crate) fn first_segment_of(ledger: LedgerId) -> u32 {
    (ledger.0 >> 32) as u32
}

fn blob_path(id: BlobId) -> String {
    format!("{BLOB_FOLDER}/{id}")
}

impl LedgerStore for LocalStore {
    /// The id names the segment in which the ledger starts. Every start begins a new segment, so
    /// ids are unique without being recorded.
    fn create_ledger(&self) -> Result<LedgerId, StoreError> {
        let segment = self.segments.active.lock().segment.number;
        let serial = self.ledgers_created.fetch_add(1, Ordering::Relaxed);
        Ok(LedgerId(u64::from(segment) << 32 | u64::from(serial)))
    }

    fn append(&self, frame: Frame, done: Appended) {
        assert!(frame.size() <= FRAME_BYTES_MAX);
        self.queue.push(frame, done);
    }

    fn is_full(&self) -> bool {
        self.queue.is_full.load(Ordering::Relaxed)
    }

    fn scan(
        &self,
        ledger: LedgerId,
        from: Option<FrameAddress>,
        visit: &mut FrameVisitor<'_>,
    ) -> Result<(), StoreError> {
        // A hole was another ledger's if this one goes on behind it without a frame missing.
        let (mut next, mut hole) = (from.is_none().then_some(0), None);
        let from = from.unwrap_or(address_of(first_segment_of(ledger), 0));
        self.segments.walk(ledger, from, |met| match met {
            Met::Hole(damage) => {
                hole.get_or_insert(damage);
                Ok(ControlFlow::Continue(()))
            }
            Met::Frame(frame, damage) => {
                let is_next = next.replace(frame.sequence.wrapping_add(1)) == Some(frame.sequence);
                hole.take().filter(|_| !is_next).or(damage).map_or_else(|| visit(frame), Err)
            }
        })?;
        hole.map_or(Ok(()), Err)
    }

    fn scan_past_damage(
        &self,
        ledger: LedgerId,
        visit: &mut RemnantVisitor<'_>,
    ) -> Result<(), StoreError> {
        let mut hole = None;
        self.segments.walk(ledger, address_of(first_segment_of(ledger), 0), |met| match met {
            Met::Hole(damage) => {
                hole.get_or_insert(damage);
                Ok(ControlFlow::Continue(()))
            }
            Met::Frame(frame, damage) => {
                hole = None;
                visit(frame, damage.is_none())
            }
        })?;
        hole.map_or(Ok(()), Err)
    }

    fn read(&self, slices: &[Slice]) -> Result<Vec<Bytes>, StoreError> {
        self.segments.read(slices)
    }

    fn load_files(
        &self,
        slices: &[Slice],
        head_bytes: usize,
    ) -> Result<Vec<(Vec<u8>, FileRange)>, StoreError> {
        self.segments.load_files(slices, head_bytes)
    }

    fn delete_ledgers(&self, ledgers: &[LedgerId]) -> Result<(), StoreError> {
        self.reclaimer.lock().release(&self.segments, ledgers, || {
            let mut journal = self.journal.lock();
            // Without a spare, the next segment might find no room.
            if journal.has_spare() { self.queue.guard(|| journal.roll()) } else { Ok(()) }
        })
    }

    fn sync(&self) -> Result<(), StoreError> {
        if !self.syncs_frames {
            let segment = self.segments.active.lock().segment.clone();
            self.queue.guard(|| segment.sync())?;
        }
        Ok(())
    }

    fn put_blob(&self, id: BlobId, content: &[u8]) -> Result<(), StoreError> {
        self.sync()?;
        write_durably(&*self.segments.files, BLOB_FOLDER, &id.to_string(), content)
    }

    fn read_blob(&self, id: BlobId, range: Option<Range<u64>>) -> Result<Vec<u8>, StoreError> {
        let path = blob_path(id);
        let file = open_committed(&*self.segments.files, &path, Access::Cached)?;
        let size = file.size().doing("measure", &path)?;
        let range = range.unwrap_or(0..size);
        if range.end > size {
            return Err(StoreError::Damaged(format!("{path} has lost its end")));
        }
        let mut content = vec![0; range.end.saturating_sub(range.start) as usize];
        file.read_at(&mut content, range.start).doing("read", &path)?;
        Ok(content)
    }

    fn delete_blob(&self, id: BlobId) -> Result<(), StoreError> {
        let (files, path) = (&self.segments.files, blob_path(id));
        match files.remove(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).doing("delete", &path)
            }
            // An earlier attempt may have removed it, and failed to sync.
            _ => files.sync_folder(BLOB_FOLDER).doing("delete", &path),
        }
    }
}
