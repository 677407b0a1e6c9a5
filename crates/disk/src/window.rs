//! Reads a segment through one buffer.

use std::ops::Range;

use swarmlog_model::encoding::checksum;
use swarmlog_model::store::StoreError;

use crate::aligned::{AlignedBuffer, BLOCK_BYTES, block_end, block_start};
use crate::file_system::Doing;
use crate::segment::{FRAME_HEADER_BYTES, FrameHeader, Segment};

pub(crate) struct Window<'a> {
    segment: &'a Segment,
    read_ahead: usize,
    end: usize,
    buffer: AlignedBuffer,
    start: usize,
    filled: usize,
}

impl<'a> Window<'a> {
    pub fn new(segment: &'a Segment, read_ahead: usize) -> Self {
        Self {
            segment,
            read_ahead,
            end: usize::MAX,
            buffer: AlignedBuffer::default(),
            start: 0,
            filled: 0,
        }
    }

    /// From now on nothing is read ahead beyond `end`.
    pub fn confine(&mut self, end: usize) {
        self.end = end;
    }

    /// Returns fewer than `length` bytes only where the file ends.
    pub fn bytes(&mut self, position: usize, length: usize) -> Result<&[u8], StoreError> {
        if position < self.start || position + length > self.start + self.filled {
            self.start = block_start(position);
            let ahead = self.read_ahead.min(self.end.saturating_sub(position));
            let wanted = block_end(position + length.max(ahead)) - self.start;
            if self.buffer.len() < wanted {
                // Growing at once to what is read ahead spares a series of ever larger buffers.
                let is_growing = !self.buffer.is_empty();
                let size = if is_growing { self.read_ahead + BLOCK_BYTES } else { 0 };
                self.buffer = AlignedBuffer::new(wanted.max(size));
            }
            self.filled = 0;
            let read = self.segment.file.read_at(&mut self.buffer[..wanted], self.start as u64);
            self.filled = read.doing("read", &self.segment.path)?;
        }
        let rest = self.buffer[..self.filled].get(position - self.start..).unwrap_or_default();
        Ok(&rest[..length.min(rest.len())])
    }

    pub fn header(&mut self, position: usize) -> Result<Option<FrameHeader>, StoreError> {
        let segment = self.segment;
        Ok(segment.decode_header(self.bytes(position, FRAME_HEADER_BYTES)?, position))
    }

    /// The position of the first intact header among these.
    pub fn find_header(&mut self, positions: Range<usize>) -> Result<Option<usize>, StoreError> {
        let (segment, end) = (self.segment, positions.end.min(self.segment.size()?));
        for start in (positions.start..end).step_by(BLOCK_BYTES) {
            let bytes = self.bytes(start, BLOCK_BYTES + FRAME_HEADER_BYTES)?;
            let mut skips = 0..bytes.len().min(BLOCK_BYTES).min(end - start);
            let is_header =
                |&skip: &usize| segment.decode_header(&bytes[skip..], start + skip).is_some();
            if let Some(skip) = skips.find(is_header) {
                return Ok(Some(start + skip));
            }
        }
        Ok(None)
    }

    /// What is there of the content of the frame at `position`, and whether that is intact.
    pub fn content(
        &mut self,
        position: usize,
        header: FrameHeader,
    ) -> Result<(&[u8], bool), StoreError> {
        let content = self.bytes(position + FRAME_HEADER_BYTES, header.length as usize)?;
        let is_whole = content.len() == header.length as usize;
        Ok((content, is_whole && checksum(content) == header.content_checksum))
    }

    /// Returns the frame at `position`, if it is intact.
    pub fn frame(&mut self, position: usize) -> Result<Option<(FrameHeader, &[u8])>, StoreError> {
        let Some(header) = self.header(position)? else { return Ok(None) };
        let (content, is_intact) = self.content(position, header)?;
        Ok(is_intact.then_some((header, content)))
    }

    pub fn committed_frame(&mut self, position: usize) -> Result<(FrameHeader, &[u8]), StoreError> {
        let segment = self.segment;
        self.frame(position)?.ok_or_else(|| segment.damage_at(position))
    }
}
