//! The local store, as owners share it that can fence each other. Some planted bugs live here.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use swarmlog_disk::LocalStore;
use swarmlog_model::BundleId;
use swarmlog_model::encoding::{Reader, checksum};
use swarmlog_model::store::{
    Appended, BlobId, BlobKind, FileRange, Frame, FrameAddress, FrameVisitor, LedgerId,
    LedgerStore, RemnantVisitor, Slice, StoreError, StoredFrame,
};

use crate::Plant;

/// Both checkpoints lie in these, so the planted trim takes nothing that a replay needs.
const LEDGERS_LEFT_BY_PLANT: usize = 4;
const ACKNOWLEDGED: u8 = 5;

pub struct SharedLedgers {
    local: Arc<LocalStore>,
    plant: Plant,
    sealed: Mutex<BTreeSet<LedgerId>>,
    written: Mutex<BTreeMap<BundleId, BTreeSet<LedgerId>>>,
}

impl SharedLedgers {
    pub fn new(local: Arc<LocalStore>, plant: Plant) -> Self {
        Self { local, plant, sealed: Mutex::default(), written: Mutex::default() }
    }

    pub fn note_writer(&self, bundle: BundleId, ledger: LedgerId) {
        self.written.lock().entry(bundle).or_default().insert(ledger);
    }
}

/// Makes each acknowledgement in a frame begin one offset early.
fn close_ack_holes(content: &mut [u8]) -> Option<()> {
    let ([_version, 0], mut records) = content.split_first_chunk_mut()? else { return None };
    while let Some((prefix, rest)) = records.split_first_chunk_mut::<8>() {
        let fields;
        (fields, records) =
            rest.split_at_mut_checked(Reader::new(prefix).u32_le().ok()? as usize)?;
        let mut reader = Reader::new(fields);
        let (kind, _subscription) = (reader.byte().ok()?, reader.number::<u64>().ok()?);
        if kind != ACKNOWLEDGED || reader.number::<u64>().ok()? == 0 {
            continue;
        }
        let start_at = fields.len() - reader.rest().len();
        reader.number::<u64>().ok()?;
        let length_at = fields.len() - reader.rest().len();
        if fields[start_at] & 0x7f > 0 && fields[length_at] < 0x7f {
            fields[start_at] -= 1;
            fields[length_at] += 1;
            prefix[4..].copy_from_slice(&checksum(fields).to_le_bytes());
        }
    }
    Some(())
}

impl LedgerStore for SharedLedgers {
    fn create_ledger(&self) -> Result<LedgerId, StoreError> {
        self.local.create_ledger()
    }

    fn append(&self, frame: Frame, done: Appended) {
        match self.sealed.lock().contains(&frame.ledger) {
            true => done(Err(StoreError::Conflict(format!("ledger {}", frame.ledger)))),
            false => self.local.append(frame, done),
        }
    }

    fn seal(&self, ledger: LedgerId) -> Result<(), StoreError> {
        self.sealed.lock().extend((self.plant != Plant::UnsealedTakeover).then_some(ledger));
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.local.is_full()
    }

    fn scan(
        &self,
        ledger: LedgerId,
        from: Option<FrameAddress>,
        visit: &mut FrameVisitor<'_>,
    ) -> Result<(), StoreError> {
        if self.plant != Plant::DroppedAckHole {
            return self.local.scan(ledger, from, visit);
        }
        self.local.scan(ledger, from, &mut |frame| {
            let mut content = frame.content.to_vec();
            close_ack_holes(&mut content);
            visit(StoredFrame { content: &content, ..frame })
        })
    }

    fn scan_past_damage(
        &self,
        ledger: LedgerId,
        visit: &mut RemnantVisitor<'_>,
    ) -> Result<(), StoreError> {
        self.local.scan_past_damage(ledger, visit)
    }

    fn read(&self, slices: &[Slice]) -> Result<Vec<Bytes>, StoreError> {
        self.local.read(slices)
    }

    fn load_files(&self, _: &[Slice], _: usize) -> Result<Vec<(Vec<u8>, FileRange)>, StoreError> {
        Ok(Vec::new())
    }

    fn delete_ledgers(&self, ledgers: &[LedgerId]) -> Result<(), StoreError> {
        self.local.delete_ledgers(ledgers)
    }

    fn sync(&self) -> Result<(), StoreError> {
        self.local.sync()
    }

    fn put_blob(&self, id: BlobId, content: &[u8]) -> Result<(), StoreError> {
        if self.plant == Plant::TrimBeforeUpload && id.kind == BlobKind::Checkpoint {
            let written = self.written.lock().get(&id.bundle).cloned().unwrap_or_default();
            self.delete_ledgers(&Vec::from_iter(
                written.into_iter().rev().skip(LEDGERS_LEFT_BY_PLANT),
            ))?;
        }
        self.local.put_blob(id, content)
    }

    fn read_blob(&self, id: BlobId, range: Option<Range<u64>>) -> Result<Vec<u8>, StoreError> {
        self.local.read_blob(id, range)
    }

    fn delete_blob(&self, id: BlobId) -> Result<(), StoreError> {
        self.local.delete_blob(id)
    }
}
