//! A bundle's one metadata value: its ledgers and checkpoints.
//!
//! Every change reads the manifest afresh and applies its intent to that, so a write whose reply
//! was lost does no harm. Ledgers and blobs are deleted only after a manifest that releases them
//! is stored.

use std::collections::BTreeSet;

use swarmlog_model::BundleId;
use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{
    BUNDLE_KEYS, BlobId, BlobKind, Generation, LedgerId, MetadataStore, StoreError, Version,
};

use crate::job::Stores;
use crate::tier::HotStart;

const VERSION: u8 = 1;
const CHECKPOINTS_KEPT: usize = 2;
/// More than any ledger has, so that every replay finds its end missing.
pub(crate) const FRAMES_UNKNOWN: u64 = u64::MAX - 1;

#[derive(Clone)]
pub(crate) struct Ledger {
    pub id: LedgerId,
    /// Known once the ledger has ended.
    pub frames: Option<u64>,
    /// The index blobs whose last rows lie in it, and which go with it.
    pub indexes: Vec<Generation>,
}

pub(crate) struct Manifest {
    bundle: BundleId,
    version: Option<Version>,
    /// Names the next checkpoint. A failed attempt's blobs are overwritten by the next attempt.
    pub next: Generation,
    pub ledgers: Vec<Ledger>,
    /// Oldest first, each with the ledger in which its replay starts.
    pub checkpoints: Vec<(Generation, LedgerId)>,
    /// Whether the log has lost its beginning, so that only a checkpoint can start a replay.
    pub is_trimmed: bool,
    released: Vec<BlobId>,
    released_ledgers: Vec<LedgerId>,
    /// Since it was loaded.
    added: Option<LedgerId>,
}

fn key_of(bundle: BundleId) -> String {
    format!("{BUNDLE_KEYS}{bundle}")
}

/// The bundles that have ever been opened.
pub fn used_bundles(metadata: &dyn MetadataStore) -> Result<Vec<BundleId>, StoreError> {
    let id_in = |(key, _): (String, _)| key[BUNDLE_KEYS.len()..].parse().ok().map(BundleId);
    Ok(metadata.list(BUNDLE_KEYS)?.into_iter().filter_map(id_in).collect())
}

/// Of all bundles, with those whose deletion is not known to be done.
pub fn listed_ledgers(metadata: &dyn MetadataStore) -> Result<BTreeSet<LedgerId>, StoreError> {
    let mut listed = BTreeSet::new();
    for bundle in used_bundles(metadata)? {
        let Manifest { ledgers, released_ledgers, .. } = Manifest::load(bundle, metadata)?;
        listed.extend(ledgers.iter().map(|ledger| ledger.id).chain(released_ledgers));
    }
    Ok(listed)
}

/// Records that each ledger which is still open may have lost its end, so that no bundle opens
/// before it has been salvaged.
pub fn doubt_open_ledgers(metadata: &dyn MetadataStore) -> Result<(), StoreError> {
    used_bundles(metadata)?.into_iter().try_for_each(|bundle| {
        let mut manifest = Manifest::load(bundle, metadata)?;
        manifest.ledgers.iter_mut().for_each(|one| _ = one.frames.get_or_insert(FRAMES_UNKNOWN));
        metadata.put(&key_of(bundle), &manifest.encode(), manifest.version)
    })
}

impl Manifest {
    pub fn load(bundle: BundleId, metadata: &dyn MetadataStore) -> Result<Self, StoreError> {
        let mut manifest = Self {
            bundle,
            version: None,
            next: Generation { epoch: 0, serial: 0 },
            ledgers: Vec::new(),
            checkpoints: Vec::new(),
            is_trimmed: false,
            released: Vec::new(),
            released_ledgers: Vec::new(),
            added: None,
        };
        if let Some((bytes, version)) = metadata.get(&key_of(bundle))? {
            manifest.version = Some(version);
            let place = format_args!("the manifest of bundle {bundle}");
            manifest.decode(&bytes).map_err(|fault| fault.within(place))?;
        }
        Ok(manifest)
    }

    /// Stores the manifest unless another has changed it, then deletes what it releases.
    pub fn store(&mut self, stores: &Stores) -> Result<(), StoreError> {
        let stored = stores.metadata.put(&key_of(self.bundle), &self.encode(), self.version);
        // After any other error it may be listed.
        if let (Err(StoreError::Conflict(_) | StoreError::Denied(_)), Some(unlisted)) =
            (&stored, self.added)
        {
            drop(stores.ledgers.delete_ledgers(&[unlisted]));
        }
        stored?;
        self.delete_released(stores);
        Ok(())
    }

    /// Whether something that it has released could not be deleted.
    pub fn has_leftovers(&self) -> bool {
        !self.released.is_empty() || !self.released_ledgers.is_empty()
    }

    /// Carries out the releases of a stored manifest, and drops those that are done.
    pub fn delete_released(&mut self, stores: &Stores) {
        let has_failed = |deleted: Result<(), StoreError>| {
            deleted.inspect_err(|error| tracing::warn!(%error, "cannot delete yet")).is_err()
        };
        self.released.retain(|&blob| has_failed(stores.ledgers.delete_blob(blob)));
        if !self.released_ledgers.is_empty()
            && !has_failed(stores.ledgers.delete_ledgers(&self.released_ledgers))
        {
            self.released_ledgers.clear();
        }
    }

    pub fn add_ledger(&mut self, stores: &Stores) -> Result<LedgerId, StoreError> {
        let id = stores.ledgers.create_ledger()?;
        self.added = Some(id);
        self.ledgers.push(Ledger { id, frames: None, indexes: Vec::new() });
        Ok(id)
    }

    /// There is at least one ledger.
    pub fn hot_start(&self) -> HotStart {
        let index = self.ledgers.iter().flat_map(|ledger| &ledger.indexes).min();
        HotStart { ledger: self.ledgers[0].id, index: index.copied().unwrap_or(self.next) }
    }

    /// Releases the ledgers before `end`, as far as the older checkpoint does not need them.
    pub fn trim(&mut self, end: LedgerId) {
        let [(_, needed), _] = self.checkpoints[..] else { return };
        self.release_ledgers_before(end.min(needed));
    }

    /// Releases every checkpoint, and the ledgers before `end`.
    pub fn release_all_before(&mut self, end: LedgerId) {
        (0..self.checkpoints.len()).rev().for_each(|index| self.release_checkpoint(index));
        self.release_ledgers_before(end);
    }

    fn release_ledgers_before(&mut self, end: LedgerId) {
        let count = self.ledgers.partition_point(|ledger| ledger.id < end);
        for ledger in self.ledgers.drain(..count).collect::<Vec<_>>() {
            self.is_trimmed = true;
            self.released_ledgers.push(ledger.id);
            let blobs = ledger.indexes.into_iter().map(|index| self.blob(index, BlobKind::Index));
            self.released.extend(blobs.collect::<Vec<_>>());
        }
    }

    /// Forgets all, so that a restore that was cut short can start again.
    pub fn reset(&mut self, epoch: u32) -> Owner {
        self.next = Generation { epoch, serial: 0 };
        (self.ledgers, self.checkpoints, self.is_trimmed) = (Vec::new(), Vec::new(), true);
        Owner { bundle: self.bundle, epoch }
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
    pub fn add_checkpoint(&mut self, ledger: LedgerId) {
        self.checkpoints.push((self.next, ledger));
        self.next.serial += 1;
        if self.checkpoints.len() > CHECKPOINTS_KEPT {
            self.release_checkpoint(0);
        }
    }

    pub fn release_checkpoint(&mut self, index: usize) {
        let (generation, _) = self.checkpoints.remove(index);
        self.released.push(self.blob(generation, BlobKind::Checkpoint));
    }

    fn encode(&self) -> Vec<u8> {
        block(VERSION, |out| {
            self.next.encode(out);
            out.put_count(self.ledgers.len());
            for ledger in &self.ledgers {
                out.put_number(ledger.id.0);
                out.put_number(ledger.frames.map_or(0, |frames| frames + 1));
                out.put_count(ledger.indexes.len());
                ledger.indexes.iter().for_each(|index| index.encode(out));
            }
            out.put_count(self.checkpoints.len());
            for (generation, ledger) in &self.checkpoints {
                generation.encode(out);
                out.put_number(ledger.0);
            }
            out.put_number(self.is_trimmed);
            out.put_count(self.released.len());
            for blob in &self.released {
                blob.generation.encode(out);
                out.put_number(blob.kind == BlobKind::Index);
            }
            out.put_count(self.released_ledgers.len());
            self.released_ledgers.iter().for_each(|ledger| out.put_number(ledger.0));
        })
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let mut reader = Reader::of_block(bytes, VERSION)?;
        self.next = Generation::decode(&mut reader)?;
        self.ledgers = reader.list(|reader| {
            let (id, frames) = (LedgerId(reader.number()?), reader.number::<u64>()?.checked_sub(1));
            Ok(Ledger { id, frames, indexes: reader.list(Generation::decode)? })
        })?;
        self.checkpoints =
            reader.list(|reader| Ok((Generation::decode(reader)?, LedgerId(reader.number()?))))?;
        self.is_trimmed = reader.byte()? == 1;
        self.released = reader.list(|reader| {
            let generation = Generation::decode(reader)?;
            let kind = if reader.byte()? == 1 { BlobKind::Index } else { BlobKind::Checkpoint };
            Ok(self.blob(generation, kind))
        })?;
        self.released_ledgers = reader.list(|reader| reader.number().map(LedgerId))?;
        Ok(())
    }
}

/// The right to change a bundle's manifest, until the bundle is opened again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    pub bundle: BundleId,
    pub epoch: u32,
}

impl Owner {
    pub(super) fn load_manifest(self, stores: &Stores) -> Result<Manifest, StoreError> {
        let mut manifest = Manifest::load(self.bundle, &*stores.metadata)?;
        if manifest.next.epoch != self.epoch {
            return Err(StoreError::Conflict(key_of(self.bundle)));
        }
        manifest.delete_released(stores);
        Ok(manifest)
    }

    /// Lists a new ledger, while the old one is still being written.
    pub fn add_ledger(self, stores: &Stores) -> Result<LedgerId, StoreError> {
        let mut manifest = self.load_manifest(stores)?;
        let id = manifest.add_ledger(stores)?;
        manifest.store(stores).map(|()| id)
    }
}
