//! Frames: a size, a command, and for some commands an entry.
//!
//! ```text
//! size  command size  command  [0x0e02 size broker metadata]  [0x0e01 CRC32C]  body
//! ```
//!
//! The body is what the checksum covers: the metadata's size, the metadata, and the payload.

mod brief;
mod inbox;
mod outbox;

use bytes::{Buf, Bytes};
use swarmlog_model::Refusal;

pub use self::inbox::Inbox;
pub use self::outbox::Outbox;
use crate::proto::Body;

/// Clients allow a frame to pass the largest message by this much.
pub const FRAME_PADDING_BYTES: usize = 10 << 10;
const CHECKSUM_MAGIC: [u8; 2] = [0x0e, 0x01];
const BROKER_METADATA_MAGIC: [u8; 2] = [0x0e, 0x02];

/// After this, the connection cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the other side speaks HTTP, but Pulsar's binary protocol belongs on this port")]
    Http,
    #[error("the other side speaks TLS, but this port has none")]
    Tls,
    #[error("a frame of {size} bytes is over the limit of {limit}")]
    Oversized { size: usize, limit: usize },
    #[error("malformed frame: {0}")]
    Malformed(String),
    #[error("{0}")]
    Unexpected(String),
    #[error(transparent)]
    Refused(Refusal),
}

#[derive(Debug)]
pub struct Frame {
    pub kind: i32,
    /// `None` for a command that is not known here.
    pub command: Option<Body>,
    /// All that follows the command.
    pub rest: Bytes,
}

/// Takes the body out of what follows a command, and returns it with its CRC32C. Fails if the
/// frame claims another checksum.
pub fn verified_body(mut rest: Bytes) -> Result<(Bytes, u32), ChecksumMismatch> {
    if rest.starts_with(&BROKER_METADATA_MAGIC) {
        rest.advance(2);
        let size = rest.try_get_u32().unwrap_or(0) as usize;
        rest.advance(size.min(rest.len()));
    }
    let claimed = rest.starts_with(&CHECKSUM_MAGIC).then(|| {
        rest.advance(2);
        rest.try_get_u32()
    });
    let checksum = swarmlog_model::encoding::checksum(&rest);
    match claimed {
        Some(claimed) if claimed != Ok(checksum) => Err(ChecksumMismatch),
        _ => Ok((rest, checksum)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message's checksum does not match its bytes")]
pub struct ChecksumMismatch;

#[cfg(test)]
mod tests;
