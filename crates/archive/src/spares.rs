//! The buffers of blocks, used again from one object to the next. Fresh ones would cost a tenth of
//! an upload's time in page faults.

use bytes::Bytes;

use crate::block::BLOCK_BYTES;

/// With room for a header, and for a last entry that is somewhat larger than the one before.
const BUFFER_BYTES: usize = BLOCK_BYTES + BLOCK_BYTES / 8;
/// A topic with less may never have much more, so its buffer just grows.
const BUSY_BYTES: usize = BLOCK_BYTES / 4;

#[derive(Default)]
pub(crate) struct Spares(Vec<Vec<u8>>);

impl Spares {
    /// For a block that is expected to have about this size.
    pub fn buffer_for(&mut self, bytes: usize) -> Vec<u8> {
        let mut buffer = Vec::new();
        self.make_room(&mut buffer, bytes);
        if buffer.capacity() == 0 {
            buffer.reserve_exact(bytes + bytes / 4);
        }
        buffer
    }

    pub fn make_room(&mut self, buffer: &mut Vec<u8>, more: usize) {
        if buffer.len() + more > BUSY_BYTES && buffer.capacity() < BUFFER_BYTES {
            let mut full = self.0.pop().unwrap_or_else(|| Vec::with_capacity(BUFFER_BYTES));
            full.extend_from_slice(buffer);
            *buffer = full;
        }
    }

    /// Lets go of those that the object has no room left for.
    pub fn keep_for(&mut self, bytes_left: usize) {
        self.0.truncate(bytes_left.div_ceil(BLOCK_BYTES) + 1);
    }

    /// Only one that was well filled is kept.
    pub fn take_back(&mut self, used: Bytes) {
        if used.len() >= BLOCK_BYTES / 2
            && let Ok(mut own) = used.try_into_mut()
        {
            own.clear();
            self.0.extend(Some(Vec::from(own)).filter(|buffer| buffer.capacity() == BUFFER_BYTES));
        }
    }
}

#[test]
fn a_block_that_was_uploaded_gives_its_buffer_to_the_next() {
    let (mut spares, mut first, mut second) = (Spares::default(), vec![1], vec![2]);
    spares.make_room(&mut first, BLOCK_BYTES);
    first.resize(BLOCK_BYTES, 1);
    let (address, mut piece) = (first.as_ptr(), Bytes::from(first));
    bytes::Buf::advance(&mut piece, 50);
    spares.take_back(piece);
    assert_eq!(spares.0.len(), 1);
    spares.make_room(&mut second, BLOCK_BYTES);
    assert_eq!((second.as_ptr(), &second[..]), (address, &[2][..]));
}
