//! Messages that travel together, in one buffer.

use bytes::Bytes;

use crate::Message;

/// More than any back end adds to a message within a batch.
const FRAMING_BYTES: usize = 64;

#[derive(Clone, Copy)]
struct Part {
    /// The event's id in its ring.
    id: u64,
    key_length: usize,
    payload_length: usize,
}

/// No batch that a back end gets is empty.
#[derive(Default)]
pub struct Batch {
    /// Each message's key, and then its payload.
    bytes: Vec<u8>,
    parts: Vec<Part>,
}

impl Batch {
    /// `write` appends the key and then the payload, and returns the key's length. An empty key is
    /// none. If it gives `None`, there is no message.
    pub fn push(&mut self, id: u64, write: impl FnOnce(&mut Vec<u8>) -> Option<usize>) {
        let start = self.bytes.len();
        if let Some(key_length) = write(&mut self.bytes) {
            let payload_length = self.bytes.len() - start - key_length;
            self.parts.push(Part { id, key_length, payload_length });
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.parts.clear();
    }

    pub fn count(&self) -> usize {
        self.parts.len()
    }

    pub fn first_id(&self) -> Option<u64> {
        self.parts.first().map(|part| part.id)
    }

    /// The keys and payloads, with the framing of all messages but one.
    pub fn size(&self) -> usize {
        self.bytes.len() + FRAMING_BYTES * self.count().saturating_sub(1)
    }

    /// Each one's key and payload.
    pub fn messages(&self) -> impl ExactSizeIterator<Item = (Option<&[u8]>, &[u8])> + Clone {
        let mut rest = &self.bytes[..];
        self.parts.iter().map(move |part| {
            let (key, payload);
            (key, rest) = rest.split_at(part.key_length);
            (payload, rest) = rest.split_at(part.payload_length);
            (Some(key).filter(|key| !key.is_empty()), payload)
        })
    }

    /// They share one copy of the buffer.
    pub fn to_messages(&self) -> impl Iterator<Item = Message> {
        let mut rest = Bytes::copy_from_slice(&self.bytes);
        self.parts.iter().map(move |part| Message {
            key: Some(rest.split_to(part.key_length)).filter(|key| !key.is_empty()),
            payload: rest.split_to(part.payload_length),
        })
    }

    /// Returns the later half.
    pub fn halve(&mut self) -> Self {
        let parts = self.parts.split_off(self.count() / 2);
        let length: usize = parts.iter().map(|part| part.key_length + part.payload_length).sum();
        Self { bytes: self.bytes.split_off(self.bytes.len() - length), parts }
    }
}
