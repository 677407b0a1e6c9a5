//! Buffers and positions as direct I/O needs them.

use std::ops::{Deref, DerefMut};

pub(crate) const BLOCK_BYTES: usize = 4096;

pub(crate) fn block_start(position: usize) -> usize {
    position - position % BLOCK_BYTES
}

pub(crate) fn block_end(position: usize) -> usize {
    position.next_multiple_of(BLOCK_BYTES)
}

/// Whole blocks, zeroed at first, that start at a block boundary in memory.
#[derive(Default)]
pub(crate) struct AlignedBuffer {
    storage: Vec<u8>,
    skip: usize,
    length: usize,
}

impl AlignedBuffer {
    pub fn new(length: usize) -> Self {
        let length = block_end(length);
        let storage = vec![0; length + BLOCK_BYTES];
        let address = storage.as_ptr().addr();
        Self { storage, skip: block_end(address) - address, length }
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.skip..][..self.length]
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.skip..][..self.length]
    }
}
