//! How records lie in frames.
//!
//! A frame holds whole records, or one piece of a record that is larger than a frame.

use std::collections::VecDeque;

use bytes::{BufMut, Bytes, BytesMut};
use swarmlog_model::encoding::{Malformed, Reader};
use swarmlog_model::store::{FRAME_BYTES_MAX, FrameAddress, LedgerId, Slice, StoredFrame};

use super::Record;

const VERSION: u8 = 1;
const HEADER_BYTES: usize = 2;
const ROOM_BYTES: usize = FRAME_BYTES_MAX - HEADER_BYTES;
/// Below this, copying a body costs less than one more chunk.
const SHARED_BODY_BYTES_MIN: usize = 2 << 10;

/// Copied bytes go into buffers as large as the frame so far, within these bounds.
const BUFFER_BYTES_MIN: usize = 1 << 10;
const BUFFER_BYTES_MAX: usize = 32 << 10;

const WHOLE: u8 = 0;
const FIRST: u8 = 1;
const MIDDLE: u8 = 2;
const LAST: u8 = 3;

/// Whether the record at `place` goes on in the frames that follow.
pub(super) fn spans_frames(place: Slice) -> bool {
    place.length as usize > ROOM_BYTES
}

/// Where a record went. Frames are numbered as they are closed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spot {
    pub last_frame: u64,
    pub skip: u32,
    pub length: u32,
}

#[derive(Default)]
pub(super) struct Framer {
    head: Vec<u8>,
    /// The open frame is `chunks` followed by `copied`.
    chunks: Vec<Bytes>,
    copied: BytesMut,
    size: usize,
    closed_count: u64,
    pub closed: VecDeque<ClosedFrame>,
}

pub(super) struct ClosedFrame {
    pub chunks: Vec<Bytes>,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub starts_record: bool,
    pub ends_record: bool,
    pub size: usize,
}

impl Framer {
    pub fn push(&mut self, record: &Record) -> Spot {
        self.head.clear();
        let body = record.encode(&mut self.head);
        let length = self.head.len() + body.map_or(0, Bytes::len);
        if self.size + length > FRAME_BYTES_MAX {
            self.close();
        }
        if length > ROOM_BYTES {
            return self.push_in_pieces(body.cloned().unwrap_or_default());
        }
        let shared = body.filter(|body| body.len() >= SHARED_BODY_BYTES_MIN);
        self.make_room(HEADER_BYTES + length - shared.map_or(0, Bytes::len));
        if self.size == 0 {
            self.copied.put_slice(&[VERSION, WHOLE]);
            self.size = HEADER_BYTES;
        }
        let skip = self.size as u32;
        self.size += length;
        self.copied.put_slice(&self.head);
        match shared {
            Some(body) => self.chunks.extend([self.copied.split().freeze(), body.clone()]),
            None => self.copied.put_slice(body.map_or(&[], |body| body)),
        }
        Spot { last_frame: self.closed_count, skip, length: length as u32 }
    }

    /// A full buffer becomes a chunk, since growing it would copy all that it holds.
    fn make_room(&mut self, bytes: usize) {
        if self.copied.capacity() - self.copied.len() < bytes {
            let size = self.size.next_power_of_two().clamp(BUFFER_BYTES_MIN, BUFFER_BYTES_MAX);
            let full =
                std::mem::replace(&mut self.copied, BytesMut::with_capacity(size.max(bytes)));
            self.chunks.extend(Some(full.freeze()).filter(|chunk| !chunk.is_empty()));
        }
    }

    fn push_in_pieces(&mut self, body: Bytes) -> Spot {
        let mut parts = [Bytes::from(std::mem::take(&mut self.head)), body];
        let length = parts[0].len() + parts[1].len();
        let pieces = length.div_ceil(ROOM_BYTES);
        for piece in 0..pieces {
            let (starts_record, ends_record) = (piece == 0, piece + 1 == pieces);
            let mut chunks = vec![Bytes::from_static(match (starts_record, ends_record) {
                (true, _) => &[VERSION, FIRST],
                (_, true) => &[VERSION, LAST],
                _ => &[VERSION, MIDDLE],
            })];
            let mut size = HEADER_BYTES;
            for part in &mut parts {
                let taken = part.len().min(FRAME_BYTES_MAX - size);
                chunks.push(part.split_to(taken));
                size += taken;
            }
            self.add_closed(chunks, Shape { starts_record, ends_record, size });
        }
        Spot { last_frame: self.closed_count - 1, skip: HEADER_BYTES as u32, length: length as u32 }
    }

    pub fn close(&mut self) {
        if self.size > 0 {
            let size = std::mem::take(&mut self.size);
            let mut chunks = std::mem::take(&mut self.chunks);
            chunks.push(self.copied.split().freeze());
            self.add_closed(chunks, Shape { starts_record: true, ends_record: true, size });
        }
    }

    fn add_closed(&mut self, chunks: Vec<Bytes>, shape: Shape) {
        self.closed.push_back(ClosedFrame { chunks, shape });
        self.closed_count += 1;
    }
}

/// Reads the records of one ledger back. Pieces that are left over at its end are never seen.
pub(crate) struct Deframer {
    ledger: LedgerId,
    pieces: Option<(FrameAddress, Vec<u8>)>,
}

impl Deframer {
    pub fn new(ledger: LedgerId) -> Self {
        Self { ledger, pieces: None }
    }

    pub fn is_within_record(&self) -> bool {
        self.pieces.is_some()
    }

    /// Visits the bytes and place of each record that ends in `frame`.
    pub fn feed(
        &mut self,
        frame: &StoredFrame,
        mut visit: impl FnMut(&[u8], Slice) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let ledger = self.ledger;
        let place = |frame, skip: usize, length: usize| Slice {
            ledger,
            frame,
            skip: skip as u32,
            length: length as u32,
        };
        let mut reader = Reader::new(frame.content);
        reader.expect_version(VERSION)?;
        match (reader.byte()?, self.pieces.take()) {
            (WHOLE, None) => {
                while !reader.rest().is_empty() {
                    let skip = frame.content.len() - reader.rest().len();
                    let record = Record::split_off(&mut reader)?;
                    visit(record, place(frame.address, skip, record.len()))?;
                }
            }
            (FIRST, None) => self.pieces = Some((frame.address, reader.rest().to_vec())),
            (kind @ (MIDDLE | LAST), Some((first, mut record))) => {
                record.extend_from_slice(reader.rest());
                if kind == LAST {
                    visit(&record, place(first, HEADER_BYTES, record.len()))?;
                } else {
                    self.pieces = Some((first, record));
                }
            }
            (WHOLE..=LAST, _) => return Err(Malformed::invalid("a record in it lacks a piece")),
            (kind, _) => return Err(Malformed::Unknown { what: "frame kind", value: kind.into() }),
        }
        Ok(())
    }
}
