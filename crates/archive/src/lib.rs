//! The archive: each bundle's old entries as immutable objects in a bucket.
//!
//! Data objects hold blocks of entries, sorted by topic. A tree of catalog nodes lies over them,
//! and says for each topic which child reaches how far. Its root is the head, which also holds the
//! topics and cursors, so the bucket alone is enough to read or restore. A [`Transaction`] writes a
//! new head and shares the rest of the tree. A broker keeps only the [`Head`] in memory.
//! The head also leads to an index from keys and sessions to offsets.
//!
//! Everything here blocks on the bucket. `docs/formats.md` draws the formats.

mod archive;
mod block;
mod cache;
mod catalog;
mod claim;
mod collect;
mod data;
pub mod digest;
mod index;
mod keys;
mod memory;
mod node;
mod page;
mod read;
mod remains;
mod shelf;
mod snapshot;
mod spares;
mod transaction;
mod verify;

pub use archive::{Archive, ArchiveOptions, Spawn};
pub use block::{Chain, LoggedEntry};
pub use catalog::{ArchivedTopic, Catalog, Head, HeadContent, Tally};
pub use claim::Takeover;
pub use collect::Collection;
pub use keys::ObjectId;
pub use memory::MemoryBucket;
pub use node::Contents;
pub use read::{Streak, TopicReader};
pub use remains::Remnant;
pub use shelf::Traffic;
pub use snapshot::{SavedCursor, SavedTopic, Snapshot};
pub use transaction::{Commit, Transaction};
pub use verify::{Attestation, Verification};
