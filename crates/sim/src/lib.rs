//! Runs the real bundle, local store and archive on a simulated disk, bucket, clock and clients.
//!
//! One seed decides everything, so a failure replays exactly. The text scripts in `tests/scripts`
//! drive the same [`Node`] by hand.

mod bucket;
mod consumer;
mod direct;
mod disk;
mod history;
mod ledgers;
mod metadata;
mod node;
pub mod payload;
mod producer;
mod quorum;
mod world;

pub use disk::SimDisk;
pub use node::{Node, NodeOptions};
pub use quorum::{QuorumSummary, simulate_quorums};
pub use world::{Plant, Summary, simulate};

/// A broken promise, in words.
pub type Violation = String;

/// Returns a [`Violation`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($words:tt)*) => {
        if !$condition {
            return Err(format!($($words)*));
        }
    };
}
pub(crate) use require;
