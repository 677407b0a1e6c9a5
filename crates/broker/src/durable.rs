//! What outlives the process besides the log: the manifest and checkpoints, and starting from them.

mod checkpoint;
mod manifest;
mod recovery;
mod upkeep;

pub(crate) use self::checkpoint::{Checkpointed, WriteCheckpoint};
pub(crate) use self::manifest::Owner;
pub use self::manifest::used_bundles;
pub(crate) use self::recovery::{install, recover};
pub(crate) use self::upkeep::Upkeep;
