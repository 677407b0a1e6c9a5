use bytes::Bytes;

/// A message that is given back, because it was not delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub(crate) key: Option<Bytes>,
    pub(crate) payload: Bytes,
}

impl Message {
    /// As it was sent.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// As it was sent.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// About what it takes in memory.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Self>() + self.key().map_or(0, <[u8]>::len) + self.payload.len()
    }
}
