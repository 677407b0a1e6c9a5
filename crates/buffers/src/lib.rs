//! Bounds what all connections together hold of frames that are half read or not yet written.
//!
//! A connection that makes fair progress is only ever slowed down. One that all but stands still is
//! closed, and only while others need its room.

mod arrival;
mod backlog;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use self::arrival::Pool;
pub use self::arrival::{Arrival, LARGE_FRAME_BYTES};
pub use self::backlog::Backlog;

pub struct Buffers {
    /// Newcomers have room of their own, so that a flood of them leaves the others theirs.
    for_newcomers: Pool,
    for_proven: Pool,
    unwritten: AtomicUsize,
    share_bytes: usize,
}

impl Buffers {
    /// Each of the three uses gets `share_bytes`.
    pub fn new(share_bytes: usize) -> Arc<Self> {
        let [for_newcomers, for_proven] = [(); 2].map(|()| Pool::new(share_bytes));
        Arc::new(Self { for_newcomers, for_proven, unwritten: AtomicUsize::new(0), share_bytes })
    }
}

#[cfg(test)]
mod tests;
