//! Ledgers, blobs and metadata on local files. `docs/formats.md` draws the formats.
//!
//! All ledgers append to one segment file, so one sync commits the frames of every bundle. All
//! file access except the metadata's goes through [`FileSystem`], which the simulator replaces.

mod aligned;
mod contents;
mod directory;
mod file_system;
mod journal;
mod mending;
mod metadata;
mod page_cache;
mod reclaim;
mod recovery;
mod released;
mod segment;
mod segment_writer;
mod segments;
mod store;
mod window;
mod writer;

pub use directory::Directory;
pub use file_system::{Access, File, FileSystem, Space};
pub use journal::JournalOptions;
pub use mending::{find_journal_faults, mend_journal};
pub use metadata::LocalMetadata;
pub use store::LocalStore;
pub use writer::Writer;

/// Within the data directory, for a node whose settings name no other place.
pub const ARCHIVE_FOLDER: &str = "archive";
