//! The seams between the broker and what keeps its data.
//!
//! Only [`LedgerStore::append`] and [`LedgerStore::is_full`] are called on a bundle's task. The
//! other methods block, and are called by jobs.

use std::fmt;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;

use crate::encoding::{Malformed, Reader, Writer};
use crate::{BundleId, number};

pub const FRAME_BYTES_MAX: usize = 1 << 20;
/// Metadata keys that start so tell of ledgers and blobs, and so mean nothing on another node.
pub const BUNDLE_KEYS: &str = "bundles/";
/// And those that start so are what a cluster's brokers tell each other.
pub const CLUSTER_KEYS: &str = "cluster/";

number!(
    /// A piece of a bundle's log with one writer.
    pub LedgerId(u64)
);
number!(
    /// Where a store put a frame. It rises within a ledger; only the store gives it more meaning.
    pub FrameAddress(u64)
);
number!(
    /// Rises with every write of a metadata key.
    pub Version(u64)
);

/// After an error from a write, the write may or may not have happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Io(String),
    #[error("committed data is damaged: {0}")]
    Damaged(String),
    #[error("stored data is from a newer version: {0}")]
    Incompatible(String),
    #[error("another writer has changed {0}")]
    Conflict(String),
    /// Trying again cannot help: a name, a key or a permission is wrong.
    #[error("{0}")]
    Denied(String),
}

/// Adds damage to `faults`, and gives `None` for it. Any other error stays one.
pub fn unless_damaged<T>(
    result: Result<T, StoreError>,
    faults: &mut Vec<String>,
) -> Result<Option<T>, StoreError> {
    let Err(StoreError::Damaged(fault)) = result else { return result.map(Some) };
    faults.push(fault);
    Ok(None)
}

#[derive(Debug)]
pub struct Frame {
    pub ledger: LedgerId,
    /// Counts the ledger's frames from 0.
    pub sequence: u64,
    /// The content, in pieces, so that large entries are not copied to join them.
    pub chunks: Vec<Bytes>,
}

impl Frame {
    pub fn size(&self) -> usize {
        self.chunks.iter().map(Bytes::len).sum()
    }
}

#[derive(Debug)]
pub struct StoredFrame<'a> {
    pub address: FrameAddress,
    pub sequence: u64,
    pub content: &'a [u8],
}

/// Some bytes of one frame's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub ledger: LedgerId,
    pub frame: FrameAddress,
    pub skip: u32,
    pub length: u32,
}

/// Bytes of a local file that no longer change, for a socket to take straight from it.
#[derive(Clone, Debug)]
pub struct FileRange {
    pub file: Arc<std::fs::File>,
    pub bytes: Range<u64>,
}

/// Names something that a bundle writes: a checkpoint with its index, or an archived object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation {
    /// The writer's epoch, so that a deposed owner cannot overwrite its successor's blob.
    pub epoch: u32,
    pub serial: u32,
}

impl Generation {
    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_number(self.epoch);
        out.put_number(self.serial);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self { epoch: reader.number()?, serial: reader.number()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlobKind {
    Checkpoint,
    Index,
}

/// A blob is written whole and read by range. Its content carries its own checksums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlobId {
    pub bundle: BundleId,
    pub generation: Generation,
    pub kind: BlobKind,
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Generation { epoch, serial } = self.generation;
        let kind = match self.kind {
            BlobKind::Checkpoint => "checkpoint",
            BlobKind::Index => "index",
        };
        write!(f, "{}-{epoch}-{serial}.{kind}", self.bundle)
    }
}

pub type Appended = Box<dyn FnOnce(Result<FrameAddress, StoreError>) + Send>;
pub type FrameVisitor<'a> = dyn FnMut(StoredFrame<'_>) -> Result<ControlFlow<()>, StoreError> + 'a;

/// Is also told whether the frame's content is intact.
pub type RemnantVisitor<'a> =
    dyn FnMut(StoredFrame<'_>, bool) -> Result<ControlFlow<()>, StoreError> + 'a;

pub trait LedgerStore: Send + Sync {
    /// Returns an id that is higher than 0 and than those of all earlier calls.
    fn create_ledger(&self) -> Result<LedgerId, StoreError>;

    /// Calls `done` once the frame is durable, in the order of the ledger's frames. After one
    /// failure, every later frame of the ledger fails too; with `Conflict` if it has been sealed.
    fn append(&self, frame: Frame, done: Appended);

    /// Fixes the ledger's end, behind every frame that was reported as appended, to whichever
    /// broker. Only then may a ledger that another has written be read. A store that no other
    /// process can write to has nothing to do.
    fn seal(&self, _ledger: LedgerId) -> Result<(), StoreError> {
        Ok(())
    }

    /// Whether the room that is left must be kept for acknowledgements.
    fn is_full(&self) -> bool;

    /// Visits a ledger's durable frames in order, verified, starting with the one at `from`.
    fn scan(
        &self,
        ledger: LedgerId,
        from: Option<FrameAddress>,
        visit: &mut FrameVisitor<'_>,
    ) -> Result<(), StoreError>;

    /// Visits whatever is left of a ledger's frames, in order. It reports damage only at the end,
    /// if more frames may have followed.
    fn scan_past_damage(
        &self,
        ledger: LedgerId,
        visit: &mut RemnantVisitor<'_>,
    ) -> Result<(), StoreError>;

    /// Reads slices that are given in log order. The caller verifies them.
    fn read(&self, slices: &[Slice]) -> Result<Vec<Bytes>, StoreError>;

    /// Brings such slices into the page cache, and returns the first `head_bytes` and the place of
    /// each. A store without local files returns none.
    fn load_files(
        &self,
        slices: &[Slice],
        head_bytes: usize,
    ) -> Result<Vec<(Vec<u8>, FileRange)>, StoreError>;

    /// Gives up ledgers that are no longer written. Those that are gone already do no harm.
    fn delete_ledgers(&self, ledgers: &[LedgerId]) -> Result<(), StoreError>;

    /// Once this returns, every frame reported as appended is durable, even where appends do not
    /// wait for that.
    fn sync(&self) -> Result<(), StoreError>;

    /// Durably writes the blob, after a [`Self::sync`].
    fn put_blob(&self, id: BlobId, content: &[u8]) -> Result<(), StoreError>;

    /// Reads all of a blob, or exactly `range`. A missing blob is damage.
    fn read_blob(&self, id: BlobId, range: Option<Range<u64>>) -> Result<Vec<u8>, StoreError>;

    /// Succeeds if the blob is gone already.
    fn delete_blob(&self, id: BlobId) -> Result<(), StoreError>;
}

/// Metadata keys with their values.
pub type Pairs = Vec<(String, Vec<u8>)>;

pub trait MetadataStore: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, StoreError>;

    /// Durably sets the key if it still has the `expected` version, where `None` means absent.
    fn put(&self, key: &str, value: &[u8], expected: Option<Version>) -> Result<(), StoreError>;

    /// Durably removes the key. Succeeds if it is gone already.
    fn delete(&self, key: &str) -> Result<(), StoreError>;

    /// Returns the keys that start with `prefix`, in order, with their values.
    fn list(&self, prefix: &str) -> Result<Pairs, StoreError>;

    /// As [`Self::list`], of all that would mean something on another node.
    fn settings(&self) -> Result<Pairs, StoreError> {
        let mut pairs = self.list("")?;
        pairs.retain(|(key, _)| !key.starts_with(BUNDLE_KEYS));
        Ok(pairs)
    }
}

pub type TakePiece = Box<dyn FnMut(Bytes) + Send>;

/// Where the archive lies. A key is `folder/name`, made of `a-z0-9.-/`, and is written once.
///
/// Every call ends within a deadline, and every error names the key. `Display` gives the place.
pub trait Bucket: fmt::Display + Send + Sync {
    /// The object appears whole or not at all, and is durable once this returns.
    fn put(&self, key: &str, content: Vec<Bytes>) -> Result<(), StoreError>;

    /// Reads exactly `range`, which is not empty. A missing or shorter object is damage.
    fn get(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError>;

    /// As [`Self::get`], for pieces that lie end to end from `start`. Each has a buffer of its own,
    /// and is handed on as soon as it has arrived. A remote bucket takes them no faster than the
    /// rate.
    fn get_pieces(
        &self,
        key: &str,
        mut start: u64,
        lengths: Vec<usize>,
        _bytes_per_second: Option<u64>,
        mut take: TakePiece,
    ) -> Result<(), StoreError> {
        for length in lengths {
            let end = start.saturating_add(length as u64);
            take(self.get(key, std::mem::replace(&mut start, end)..end)?);
        }
        Ok(())
    }

    /// Visits the name and size of each object in a folder, in any order. With `after`, only
    /// names that sort behind it. A folder that was never written to is empty.
    fn list(
        &self,
        folder: &str,
        after: Option<&str>,
        visit: &mut dyn FnMut(&str, u64),
    ) -> Result<(), StoreError>;

    /// Tries every key, and returns a result for each. One that is gone already is a success.
    fn delete(&self, keys: &[String]) -> Vec<Result<(), StoreError>>;
}
