//! Pulsar's binary protocol: the codec, the broker's side of a connection, and a small client.
//!
//! Wire types stop here. A [`Session`] does no I/O, and speaks to bundles in the model's types.

pub mod batcher;
pub mod client;
mod compression;
pub mod convert;
mod cutter;
pub mod message;
pub mod proto;
mod session;
pub mod wire;

pub use cutter::cut_by_key;
pub use session::{COMMANDS, Hub, Session, SessionOptions, TopicFilter};
