//! The format of a segment file.

use std::sync::{Arc, OnceLock};

use bytes::BufMut;
use swarmlog_model::encoding::{Malformed, Reader, Writer, block, checksum_after, checksum_before};
use swarmlog_model::store::{FrameAddress, LedgerId, StoreError, unless_damaged};

use crate::aligned::{AlignedBuffer, BLOCK_BYTES};
use crate::contents::Contents;
use crate::file_system::{Access, Doing, File, FileSystem, JOURNAL_FOLDER, open_committed};
use crate::window::Window;

const VERSION: u8 = 1;
const MAGIC: &[u8; 16] = b"swarmlog segment";
const SEGMENT_HEADER_BYTES: usize = 1 + MAGIC.len() + 12;
/// The mark has a block of its own, so that no fault takes it along with the frames it vouches for.
const MARK_POSITION: usize = BLOCK_BYTES;
const MARK_BYTES: usize = 9;
/// The rest of the mark's block outlines whose frames lie where, so that damage has an owner.
const OUTLINE_POSITION: usize = MARK_POSITION + 512;
pub(crate) const FIRST_FRAME: usize = 2 * BLOCK_BYTES;
pub(crate) const FRAME_HEADER_BYTES: usize = 32;
pub(crate) const TRAILER_BYTES: usize = FRAME_HEADER_BYTES + 4;
/// Keeps positions within 32 bits, and bounds a read by a length from the disk.
pub(crate) const SEGMENT_BYTES_MAX: usize = 1 << 30;

/// Frames of this ledger are the store's own; their sequence number is an [`OwnFrame`].
pub(crate) const OWN_LEDGER: LedgerId = LedgerId(0);

#[derive(Clone, Copy)]
pub(crate) enum OwnFrame {
    Contents = 1,
    /// Ends a sealed segment, and holds the position of its contents.
    Trailer = 2,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameHeader {
    pub length: u32,
    pub content_checksum: u32,
    /// Everything before this position had been synced when the frame was written.
    pub durable_end: u32,
    pub ledger: LedgerId,
    pub sequence: u64,
}

impl FrameHeader {
    pub fn is(&self, kind: OwnFrame) -> bool {
        self.ledger == OWN_LEDGER && self.sequence == kind as u64
    }

    pub fn frame_size(&self) -> usize {
        FRAME_HEADER_BYTES + self.length as usize
    }
}

pub(crate) fn path_of(number: u32) -> String {
    format!("{JOURNAL_FOLDER}/{number:010}.segment")
}

pub(crate) fn number_of(file_name: &str) -> Option<u32> {
    file_name.strip_suffix(".segment")?.parse().ok()
}

pub(crate) fn address_of(segment: u32, position: usize) -> FrameAddress {
    FrameAddress(u64::from(segment) << 32 | position as u64)
}

pub(crate) fn place_of(address: FrameAddress) -> (u32, usize) {
    ((address.0 >> 32) as u32, address.0 as u32 as usize)
}

pub(crate) struct Segment {
    pub number: u32,
    pub path: String,
    pub file: Arc<dyn File>,
    /// Enters every header's checksum, so that no payload can pass for a frame.
    salt: u32,
    shared: OnceLock<Option<Arc<std::fs::File>>>,
}

impl Segment {
    /// Durably turns an empty file into a segment. The caller then gives it its name.
    pub fn format(file: Arc<dyn File>, number: u32, salt: u32) -> Result<Self, StoreError> {
        let segment = Self { number, path: path_of(number), file, salt, shared: OnceLock::new() };
        let header = block(VERSION, |out| {
            out.put_slice(MAGIC);
            out.put_u32_le(number);
            out.put_u32_le(salt);
        });
        segment.put_block(0, &header).map(|()| segment)
    }

    pub fn open(files: &dyn FileSystem, number: u32) -> Result<Self, StoreError> {
        let path = path_of(number);
        let file = open_committed(files, &path, Access::Direct)?;
        let mut segment = Self { number, path, file, salt: 0, shared: OnceLock::new() };
        let parse = |header: &[u8]| {
            let mut reader = Reader::of_block(header, VERSION)?;
            if reader.take(MAGIC.len())? != MAGIC || reader.u32_le()? != number {
                return Err(Malformed::invalid("it belongs to another file"));
            }
            reader.u32_le()
        };
        let header = Window::new(&segment, 0).bytes(0, SEGMENT_HEADER_BYTES)?.to_vec();
        let parse_flipped = |bit: usize| {
            let mut mended = header.clone();
            mended[bit / 8] ^= 1 << (bit % 8);
            parse(&mended).ok()
        };
        match parse(&header) {
            Ok(salt) => segment.salt = salt,
            Err(Malformed::Checksum) => {
                // In so few bytes, the checksum tells which bit has flipped.
                match (0..8 * header.len()).find_map(parse_flipped) {
                    Some(salt) => segment.salt = salt,
                    None if segment.infer_salt()? => {}
                    None => return Err(segment.blame_header(Malformed::Checksum)),
                }
                tracing::error!(segment = segment.path, "its header is damaged; going on without");
            }
            Err(fault) => return Err(segment.blame_header(fault)),
        }
        Ok(segment)
    }

    fn blame_header(&self, fault: Malformed) -> StoreError {
        fault.within(format_args!("the header of {}", self.path))
    }

    /// Takes the salt with which the bytes at `position` are a frame's header, and returns them.
    fn assume_header_at(&mut self, position: usize) -> Result<Vec<u8>, StoreError> {
        let header = Window::new(self, 0).bytes(position, FRAME_HEADER_BYTES)?.to_vec();
        if let Some((stored, fields)) = header.split_first_chunk() {
            self.salt = checksum_before(u32::from_le_bytes(*stored), fields) ^ position as u32;
        }
        Ok(header)
    }

    /// Works the salt out from the last frame or the first. Returns whether something else agrees.
    fn infer_salt(&mut self) -> Result<bool, StoreError> {
        self.assume_header_at(self.size()?.saturating_sub(TRAILER_BYTES))?;
        if unless_damaged(self.contents(), &mut Vec::new())?.flatten().is_some() {
            return Ok(true);
        }
        let first = self.assume_header_at(FIRST_FRAME)?;
        let mut window = Window::new(self, 0);
        let Some((header, _)) = window.frame(FIRST_FRAME)? else {
            // Any salt will do for a segment without frames, but a wiped file is not one.
            let header = window.bytes(0, SEGMENT_HEADER_BYTES)?;
            let is_ours = header.get(1..).is_some_and(|rest| rest.starts_with(MAGIC))
                || header
                    .get(1 + MAGIC.len()..)
                    .is_some_and(|rest| rest.starts_with(&self.number.to_le_bytes()));
            return Ok(is_ours
                && first == [0; FRAME_HEADER_BYTES]
                && self.marked_end()? <= Some(FIRST_FRAME));
        };
        let end = FIRST_FRAME + header.frame_size();
        Ok(window.header(end)?.is_some() || self.marked_end()? == Some(end))
    }

    /// See [`FileSystem::open_shared`].
    pub fn shared(&self, files: &dyn FileSystem) -> Result<Option<Arc<std::fs::File>>, StoreError> {
        if self.shared.get().is_none() {
            _ = self.shared.set(files.open_shared(&self.path).doing("open", &self.path)?);
        }
        Ok(self.shared.get().cloned().flatten())
    }

    pub fn write_at(&self, bytes: &[u8], position: usize) -> Result<(), StoreError> {
        self.file.write_at(bytes, position as u64).doing("write", &self.path)
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        self.file.sync().doing("sync", &self.path)
    }

    pub fn size(&self) -> Result<usize, StoreError> {
        let size = self.file.size().doing("measure", &self.path)?;
        Ok(size.min(SEGMENT_BYTES_MAX as u64) as usize)
    }

    pub fn encode_header(&self, header: FrameHeader, position: usize) -> [u8; FRAME_HEADER_BYTES] {
        let mut bytes = [0; FRAME_HEADER_BYTES];
        let mut fields = &mut bytes[4..];
        fields.put_u32_le(header.length);
        fields.put_u32_le(header.content_checksum);
        fields.put_u32_le(header.durable_end);
        fields.put_u64_le(header.ledger.0);
        fields.put_u64_le(header.sequence);
        let checksum = self.header_checksum(&bytes[4..], position);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Returns the header that `bytes` start with, if one was written at `position`.
    pub fn decode_header(&self, bytes: &[u8], position: usize) -> Option<FrameHeader> {
        let mut reader = Reader::new(bytes.get(..FRAME_HEADER_BYTES)?);
        let checksum = reader.u32_le().ok()?;
        let fields = reader.rest();
        let header = FrameHeader {
            length: reader.u32_le().ok()?,
            content_checksum: reader.u32_le().ok()?,
            durable_end: reader.u32_le().ok()?,
            ledger: LedgerId(reader.u64_le().ok()?),
            sequence: reader.u64_le().ok()?,
        };
        let is_plausible = (FIRST_FRAME..=position).contains(&(header.durable_end as usize))
            && position + header.frame_size() <= SEGMENT_BYTES_MAX;
        (is_plausible && checksum == self.header_checksum(fields, position)).then_some(header)
    }

    fn header_checksum(&self, fields: &[u8], position: usize) -> u32 {
        checksum_after(self.salt ^ position as u32, fields)
    }

    /// Durably records that all before `durable_end` has been synced, and what that is.
    pub fn mark(&self, durable_end: usize, outline: &Contents) -> Result<(), StoreError> {
        let mut mark = block(VERSION, |out| out.put_u32_le(durable_end as u32));
        mark.resize(OUTLINE_POSITION - MARK_POSITION, 0);
        mark.put_counted(&block(VERSION, |out| {
            out.put_u32_le(durable_end as u32);
            out.extend(outline.encode());
        }));
        if mark.len() > BLOCK_BYTES {
            mark.truncate(MARK_BYTES);
        }
        self.put_block(MARK_POSITION, &mark)
    }

    /// The end of the frames that the last outline covers, and that outline.
    pub fn outline(&self) -> Result<Option<(usize, Contents)>, StoreError> {
        let mut window = Window::new(self, 0);
        let bytes = window.bytes(OUTLINE_POSITION, FIRST_FRAME - OUTLINE_POSITION)?;
        let decoded = Reader::new(bytes).counted().and_then(|block| {
            let mut reader = Reader::of_block(block, VERSION)?;
            Ok((reader.u32_le()? as usize, Contents::decode(reader.rest())?))
        });
        Ok(decoded.ok().filter(|(end, outline)| (outline.end()..=SEGMENT_BYTES_MAX).contains(end)))
    }

    /// The last mark, unless there is none or it is damaged.
    pub fn marked_end(&self) -> Result<Option<usize>, StoreError> {
        let mut window = Window::new(self, 0);
        let mark = Reader::of_block(window.bytes(MARK_POSITION, MARK_BYTES)?, VERSION);
        Ok(mark.and_then(|mut mark| mark.u32_le()).ok().map(|end| end as usize))
    }

    fn put_block(&self, position: usize, content: &[u8]) -> Result<(), StoreError> {
        let mut padded = AlignedBuffer::new(BLOCK_BYTES);
        padded[..content.len()].copy_from_slice(content);
        self.write_at(&padded, position)?;
        self.sync()
    }

    /// Returns the table of contents, if the segment is sealed.
    pub fn contents(&self) -> Result<Option<Contents>, StoreError> {
        let mut window = Window::new(self, 0);
        let trailer = window.frame(self.size()?.saturating_sub(TRAILER_BYTES))?;
        let Some((_, pointer)) = trailer.filter(|(header, _)| header.is(OwnFrame::Trailer)) else {
            return Ok(None);
        };
        let damaged = |fault: Malformed| fault.within(format_args!("the index of {}", self.path));
        let position = Reader::new(pointer).u32_le().map_err(damaged)?;
        let (_, table) = window.committed_frame(position as usize)?;
        Contents::decode(table).map(Some).map_err(damaged)
    }

    pub fn damage_at(&self, position: usize) -> StoreError {
        StoreError::Damaged(format!("{} has no intact frame at byte {position}", self.path))
    }
}
