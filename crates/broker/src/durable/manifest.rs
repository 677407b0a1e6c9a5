//! A bundle's one metadata value: its ledgers and checkpoints.
//!
//! Every change reads the manifest afresh and applies its intent to that, so a write whose reply
//! was lost does no harm. Blobs are deleted only after a manifest that releases them is stored.

use swarmlog_model::BundleId;
use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{BlobId, BlobKind, Generation, LedgerId, StoreError, Version};

use crate::job::Stores;

const VERSION: u8 = 1;
const CHECKPOINTS_KEPT: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Ledger {
    pub id: LedgerId,
    /// Known once the ledger has ended.
    pub frames: Option<u64>,
}

pub(super) struct Manifest {
    bundle: BundleId,
    version: Option<Version>,
    /// Names the next checkpoint. A failed attempt's blobs are overwritten by the next attempt.
    pub next: Generation,
    pub ledgers: Vec<Ledger>,
    /// Oldest first.
    pub checkpoints: Vec<Generation>,
    released: Vec<BlobId>,
}

fn key_of(bundle: BundleId) -> String {
    format!("bundles/{bundle}")
}

impl Manifest {
    pub fn load(bundle: BundleId, stores: &Stores) -> Result<Self, StoreError> {
        let mut manifest = Self {
            bundle,
            version: None,
            next: Generation { epoch: 0, serial: 0 },
            ledgers: Vec::new(),
            checkpoints: Vec::new(),
            released: Vec::new(),
        };
        if let Some((bytes, version)) = stores.metadata.get(&key_of(bundle))? {
            manifest.version = Some(version);
            let place = format_args!("the manifest of bundle {bundle}");
            manifest.decode(&bytes).map_err(|fault| fault.within(place))?;
        }
        Ok(manifest)
    }

    /// Stores the manifest unless another has changed it, then deletes what it releases.
    pub fn store(self, stores: &Stores) -> Result<(), StoreError> {
        stores.metadata.put(&key_of(self.bundle), &self.encode(), self.version)?;
        for &blob in &self.released {
            if let Err(error) = stores.ledgers.delete_blob(blob) {
                tracing::warn!(%blob, %error, "cannot delete a released blob yet");
            }
        }
        Ok(())
    }

    /// Drops the releases of a stored manifest that are carried out.
    pub fn forget_deleted(&mut self, stores: &Stores) {
        self.released.retain(|&blob| stores.ledgers.delete_blob(blob).is_err());
    }

    pub fn blob(&self, generation: Generation, kind: BlobKind) -> BlobId {
        BlobId { bundle: self.bundle, generation, kind }
    }

    /// Begins a new owner's epoch, and releases what the last owner may have left half written.
    pub fn take_over(&mut self) -> Owner {
        let unfinished = [BlobKind::Checkpoint, BlobKind::Index];
        self.released.extend(unfinished.map(|kind| self.blob(self.next, kind)));
        self.next = Generation { epoch: self.next.epoch + 1, serial: 0 };
        Owner { bundle: self.bundle, epoch: self.next.epoch }
    }

    /// Adds the checkpoint that [`Self::next`] names.
    pub fn add_checkpoint(&mut self) {
        self.checkpoints.push(self.next);
        self.next.serial += 1;
        if self.checkpoints.len() > CHECKPOINTS_KEPT {
            self.release_checkpoint(0);
        }
    }

    pub fn release_checkpoint(&mut self, index: usize) {
        let generation = self.checkpoints.remove(index);
        self.released.push(self.blob(generation, BlobKind::Checkpoint));
    }

    fn encode(&self) -> Vec<u8> {
        let put_generation = |out: &mut Vec<u8>, generation: Generation| {
            out.put_number(generation.epoch);
            out.put_number(generation.serial);
        };
        block(VERSION, |out| {
            put_generation(out, self.next);
            out.put_count(self.ledgers.len());
            for ledger in &self.ledgers {
                out.put_number(ledger.id.0);
                out.put_number(ledger.frames.map_or(0, |frames| frames + 1));
            }
            out.put_count(self.checkpoints.len());
            self.checkpoints.iter().for_each(|&generation| put_generation(out, generation));
            out.put_count(self.released.len());
            for blob in &self.released {
                put_generation(out, blob.generation);
                out.put_number(blob.kind == BlobKind::Index);
            }
        })
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let generation = |reader: &mut Reader| {
            Ok::<_, Malformed>(Generation { epoch: reader.number()?, serial: reader.number()? })
        };
        let mut reader = Reader::of_block(bytes, VERSION)?;
        self.next = generation(&mut reader)?;
        self.ledgers = reader.list(|reader| {
            let id = LedgerId(reader.number()?);
            Ok(Ledger { id, frames: reader.number::<u64>()?.checked_sub(1) })
        })?;
        self.checkpoints = reader.list(generation)?;
        self.released = reader.list(|reader| {
            let generation = generation(reader)?;
            let kind = if reader.byte()? == 1 { BlobKind::Index } else { BlobKind::Checkpoint };
            Ok(self.blob(generation, kind))
        })?;
        Ok(())
    }
}

/// The right to change a bundle's manifest, until the bundle is opened again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    pub bundle: BundleId,
    epoch: u32,
}

impl Owner {
    pub(super) fn load_manifest(self, stores: &Stores) -> Result<Manifest, StoreError> {
        let mut manifest = Manifest::load(self.bundle, stores)?;
        if manifest.next.epoch != self.epoch {
            return Err(StoreError::Conflict(key_of(self.bundle)));
        }
        manifest.forget_deleted(stores);
        Ok(manifest)
    }

    /// Lists a new ledger, while the old one is still being written.
    pub fn add_ledger(self, stores: &Stores) -> Result<LedgerId, StoreError> {
        let mut manifest = self.load_manifest(stores)?;
        let id = stores.ledgers.create_ledger()?;
        manifest.ledgers.push(Ledger { id, frames: None });
        manifest.store(stores).map(|()| id)
    }
}
