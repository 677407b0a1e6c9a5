//! Appends frames to one segment, in whole blocks.
//!
//! A write that starts within a block repeats the block's earlier bytes. A torn write leaves each
//! sector old or new, and both versions hold those bytes, so committed frames are not at risk.

use std::sync::Arc;

use swarmlog_model::encoding::checksum_after;
use swarmlog_model::store::{LedgerId, StoreError};

use crate::aligned::{AlignedBuffer, block_end, block_start};
use crate::contents::Contents;
use crate::file_system::Doing;
use crate::segment::{FIRST_FRAME, FrameHeader, OWN_LEDGER, OwnFrame, Segment};
use crate::window::Window;

const BUFFER_BYTES: usize = 2 << 20;
/// Syncing a block that was never written also syncs the file system's journal, which doubles
/// the wait. So small writes clear the way ahead with zeros; large ones would only lose bandwidth.
const SMALL_WRITE_BYTES: usize = 32 << 10;
const ZEROS_AHEAD_BYTES: usize = 256 << 10;

pub(crate) struct SegmentWriter {
    pub segment: Arc<Segment>,
    /// Holds the bytes from `buffer_start` to `end`.
    buffer: AlignedBuffer,
    buffer_start: usize,
    end: usize,
    durable_end: usize,
    marked_end: usize,
    /// Blocks before this have been written, if only with zeros.
    touched_end: usize,
    /// Zeros are written ahead only up to here, so that they never need room of their own.
    allocated: usize,
}

impl SegmentWriter {
    /// Continues a segment that is durable up to `end`.
    pub fn resume(segment: Arc<Segment>, end: usize, capacity: usize) -> Result<Self, StoreError> {
        Self::with_buffer(segment, end, AlignedBuffer::new(BUFFER_BYTES.min(capacity)))
    }

    fn with_buffer(
        segment: Arc<Segment>,
        end: usize,
        mut buffer: AlignedBuffer,
    ) -> Result<Self, StoreError> {
        let buffer_start = block_start(end);
        let allocated = segment.size()?;
        let mut window = Window::new(&segment, 0);
        let kept = window.bytes(buffer_start, end - buffer_start)?;
        buffer[..kept.len()].copy_from_slice(kept);
        Ok(Self {
            segment,
            buffer,
            buffer_start,
            end,
            durable_end: end,
            marked_end: 0,
            touched_end: 0,
            allocated,
        })
    }

    pub fn end(&self) -> usize {
        self.end
    }

    /// Returns the frame's position.
    pub fn push(
        &mut self,
        ledger: LedgerId,
        sequence: u64,
        chunks: &[impl AsRef<[u8]>],
    ) -> Result<usize, StoreError> {
        let chunks = chunks.iter().map(AsRef::as_ref);
        let position = self.end;
        let header = FrameHeader {
            length: chunks.clone().map(<[u8]>::len).sum::<usize>() as u32,
            content_checksum: chunks.clone().fold(0, checksum_after),
            durable_end: self.durable_end as u32,
            ledger,
            sequence,
        };
        self.copy(&self.segment.encode_header(header, position))?;
        for chunk in chunks {
            self.copy(chunk)?;
        }
        Ok(position)
    }

    fn push_own(&mut self, kind: OwnFrame, content: &[u8]) -> Result<usize, StoreError> {
        self.push(OWN_LEDGER, kind as u64, &[content])
    }

    fn copy(&mut self, mut bytes: &[u8]) -> Result<(), StoreError> {
        while !bytes.is_empty() {
            let room = &mut self.buffer[self.end - self.buffer_start..];
            let (now, later) = bytes.split_at(room.len().min(bytes.len()));
            room[..now.len()].copy_from_slice(now);
            self.end += now.len();
            bytes = later;
            if now.len() == room.len() {
                self.write()?;
            }
        }
        Ok(())
    }

    /// Hands everything pushed to the file.
    pub fn write(&mut self) -> Result<(), StoreError> {
        let filled = self.end - self.buffer_start;
        if filled == 0 {
            return Ok(());
        }
        let mut length = block_end(filled);
        if filled <= SMALL_WRITE_BYTES && self.buffer_start + length > self.touched_end {
            let room = block_start(self.allocated.saturating_sub(self.buffer_start))
                .min(self.buffer.len());
            length = length.max(ZEROS_AHEAD_BYTES.min(room));
        }
        self.buffer[filled..length].fill(0);
        self.segment.write_at(&self.buffer[..length], self.buffer_start)?;
        self.touched_end = self.touched_end.max(self.buffer_start + length);
        self.buffer.copy_within(block_start(filled)..filled, 0);
        self.buffer_start = block_start(self.end);
        Ok(())
    }

    /// Makes what was written durable.
    pub fn sync(&mut self) -> Result<(), StoreError> {
        if self.durable_end < self.end {
            self.segment.sync()?;
            self.durable_end = self.end;
        }
        Ok(())
    }

    /// Syncs, and records that, so that damage to the last group is not taken for a torn tail.
    pub fn mark(&mut self, outline: impl FnOnce() -> Contents) -> Result<(), StoreError> {
        self.sync()?;
        if self.marked_end < self.end {
            self.segment.mark(self.end, &outline())?;
            self.marked_end = self.end;
        }
        Ok(())
    }

    /// Ends the file with its table of contents and a trailer.
    pub fn seal(mut self, contents: &[u8]) -> Result<(), StoreError> {
        self.write_end(contents)
    }

    /// Seals the segment, and goes on in a new one with the same buffer.
    pub fn roll(&mut self, contents: &[u8], next: Arc<Segment>) -> Result<(), StoreError> {
        let next = Self::with_buffer(next, FIRST_FRAME, AlignedBuffer::default())?;
        self.write_end(contents)?;
        *self = Self { buffer: std::mem::take(&mut self.buffer), ..next };
        Ok(())
    }

    fn write_end(&mut self, contents: &[u8]) -> Result<(), StoreError> {
        self.allocated = 0;
        let position = self.push_own(OwnFrame::Contents, contents)?;
        self.push_own(OwnFrame::Trailer, &(position as u32).to_le_bytes())?;
        self.write()?;
        self.sync()?;
        let segment = &self.segment;
        segment.file.truncate(self.end as u64).doing("truncate", &segment.path)?;
        segment.sync()
    }
}
