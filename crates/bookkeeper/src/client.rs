//! The store that the broker uses: the quorum logic with sockets, ZooKeeper and a clock.

mod blobs;
mod cache;
mod cluster;
mod errand;
mod format;
pub mod fuzzing;
mod layout;
mod ledgers;
mod link;
mod outbox;
mod reads;
mod registry;
mod roster;
mod store;
#[cfg(test)]
mod tests;
mod wire;
mod writers;
mod writing;

pub use self::cluster::{BookieOptions, Counters};
pub use self::registry::{Bookie, bookies};
pub use self::store::BookieStore;
