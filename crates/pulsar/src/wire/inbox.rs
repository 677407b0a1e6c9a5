//! Cuts the bytes of a connection into frames.
//!
//! Every entry ends up in an allocation of its own size, so that holding one pins nothing else.
//! Small ones are copied out of a shared buffer, and large ones are read straight into theirs.

use bytes::{Buf, Bytes};
use prost::Message as _;
use swarmlog_buffers::LARGE_FRAME_BYTES;

use super::{Fault, Frame};
use crate::proto::BaseCommand;

const SHARED_BYTES_MIN: usize = 2 << 10;
const SHARED_BYTES_MAX: usize = 128 << 10;
/// Read along with a large frame, so that the next one's size comes without a read of its own.
const LOOK_AHEAD_BYTES: usize = 256;
/// Decoding multiplies the size of a command that is full of message ids.
const COMMAND_BYTES_MAX: usize = 2 << 20;

pub struct Inbox {
    /// The largest frame to accept.
    pub frame_bytes_max: usize,
    shared: Vec<u8>,
    consumed: usize,
    /// A large frame under way, and its whole size. It has its room from the next read on.
    large: Option<(Vec<u8>, usize)>,
}

impl Inbox {
    pub fn new(frame_bytes_max: usize) -> Self {
        let shared = Vec::with_capacity(SHARED_BYTES_MIN);
        Self { frame_bytes_max, shared, consumed: 0, large: None }
    }

    /// The buffer to read into, up to its capacity. Call this when [`Self::next_frame`] has none.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        if let Some((frame, size)) = &mut self.large {
            frame.reserve_exact(*size + LOOK_AHEAD_BYTES - frame.len());
            return frame;
        }
        // Only a connection that fills its buffer gets a larger one.
        let was_filled = self.shared.len() == self.shared.capacity();
        self.shared.drain(..std::mem::take(&mut self.consumed));
        if was_filled && self.shared.capacity() < SHARED_BYTES_MAX {
            self.shared.reserve_exact(2 * self.shared.capacity() - self.shared.len());
        }
        &mut self.shared
    }

    /// The size of a large frame that is under way, or else 0.
    pub fn large_frame_bytes(&self) -> usize {
        self.large.as_ref().map_or(0, |(_, size)| *size)
    }

    /// Gives back what a burst has taken.
    pub fn rest(&mut self) {
        self.shared.drain(..std::mem::take(&mut self.consumed));
        self.shared.shrink_to(SHARED_BYTES_MIN);
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame>, Fault> {
        if self.large.is_some() {
            return self.next_large_frame();
        }
        let waiting = &self.shared[self.consumed..];
        let Some(&prefix) = waiting.first_chunk() else { return Ok(None) };
        let size = 4 + self.checked_size(prefix)?;
        if let Some(frame) = waiting.get(4..size) {
            self.consumed += size;
            return decode(frame, Bytes::copy_from_slice).map(Some);
        }
        if size >= LARGE_FRAME_BYTES {
            self.large = Some((waiting.into(), size));
            self.shared.clear();
            self.consumed = 0;
        }
        Ok(None)
    }

    fn next_large_frame(&mut self) -> Result<Option<Frame>, Fault> {
        let Some((frame, size)) = self.large.take_if(|(frame, size)| frame.len() >= *size) else {
            return Ok(None);
        };
        self.shared.extend_from_slice(&frame[size..]);
        let frame = Bytes::from(frame);
        decode(&frame[4..size], |rest| frame.slice_ref(rest)).map(Some)
    }

    fn checked_size(&self, prefix: [u8; 4]) -> Result<usize, Fault> {
        let (size, limit) = (u32::from_be_bytes(prefix) as usize, self.frame_bytes_max);
        match &prefix {
            _ if size <= limit => Ok(size),
            b"GET " | b"HEAD" | b"POST" | b"PUT " | b"DELE" | b"OPTI" | b"PATC" | b"CONN"
            | b"PRI " | b"HTTP" => Err(Fault::Http),
            [0x15 | 0x16, 0x03, ..] => Err(Fault::Tls),
            _ => Err(Fault::Oversized { size, limit }),
        }
    }
}

fn decode(mut frame: &[u8], keep: impl FnOnce(&[u8]) -> Bytes) -> Result<Frame, Fault> {
    let malformed = |fault: &dyn ToString| Fault::Malformed(fault.to_string());
    let size = frame.try_get_u32().map_err(|_| malformed(&"it has no command"))? as usize;
    let (command, rest) =
        frame.split_at_checked(size).ok_or_else(|| malformed(&"its command is longer than it"))?;
    if size > COMMAND_BYTES_MAX {
        return Err(Fault::Oversized { size, limit: COMMAND_BYTES_MAX });
    }
    let BaseCommand { kind, body } = BaseCommand::decode(command).map_err(|e| malformed(&e))?;
    if body.as_ref().is_some_and(|body| body.kind() != kind) {
        return Err(malformed(&"its type and its command differ"));
    }
    Ok(Frame { kind, command: body, rest: keep(rest) })
}
