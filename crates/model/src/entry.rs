//! An entry is one batch, kept as its producer sent it.

use bytes::Bytes;

use crate::{Offset, Span, UnixMillis};

/// The protocol whose bytes an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pulsar = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One message.
    Single = 0,
    /// One or more messages, whose keys are known only by opening the body.
    Batch = 1,
}

/// The bytes of a batch, and what the door learnt from its header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub format: Format,
    pub layout: Layout,
    /// The number of messages; at least 1.
    pub count: u32,
    pub key_hash: u32,
    /// By the producer's clock.
    pub publish_time: UnixMillis,
    /// The CRC32C of `body`.
    pub checksum: u32,
    pub body: Bytes,
}

impl Entry {
    /// The memory that holding this entry costs, for budgets.
    pub fn weight(&self) -> usize {
        self.body.len() + 128
    }
}

/// What is delivered in one piece: an entry, or a message cut out of one, with its first offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parcel {
    pub offset: Offset,
    pub entry: Entry,
}

impl Parcel {
    pub fn span(&self) -> Span {
        Span::new(self.offset, self.entry.count)
    }
}

/// Opens batches for Key_Shared subscriptions. The core knows no format, so doors provide this.
pub trait Cutter: Send + Sync {
    /// Returns parcels that cover the same offsets in order, each with one key. The same batch
    /// must always be cut in the same way. One that cannot be opened is returned whole.
    fn cut_by_key(&self, batch: Parcel) -> Vec<Parcel>;
}
