//! What outlives the process besides the log: the manifest and checkpoints, and starting from them.

mod checkpoint;
mod manifest;
mod recovery;
mod upkeep;

pub(crate) use self::checkpoint::{Checkpointed, WriteCheckpoint, load_checkpoint};
pub(crate) use self::manifest::{FRAMES_UNKNOWN, Ledger, Manifest, Owner};
pub use self::manifest::{doubt_open_ledgers, listed_ledgers, used_bundles};
pub(crate) use self::recovery::{install, recover, start_afresh};
pub(crate) use self::upkeep::Upkeep;
