//! What outlives the process besides the log: the manifest and checkpoints, and starting from them.

mod checkpoint;
mod manifest;
mod recovery;
mod upkeep;

pub(crate) use self::checkpoint::{Checkpointed, WriteCheckpoint};
pub(crate) use self::manifest::Owner;
pub(crate) use self::recovery::recover;
pub(crate) use self::upkeep::Upkeep;
