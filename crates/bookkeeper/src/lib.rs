//! Ledgers and blobs on stock Apache BookKeeper, in its standard formats.
//!
//! [`quorum`] makes every decision on which safety rests, and does no I/O. The client gives it
//! sockets, ZooKeeper and the time.

#[cfg(feature = "client")]
mod client;
pub mod quorum;

#[cfg(feature = "client")]
pub use client::{Bookie, BookieOptions, BookieStore, Counters, bookies, fuzzing};
pub use quorum::Quorums;
