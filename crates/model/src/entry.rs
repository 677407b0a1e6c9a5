//! An entry is one batch, kept as its producer sent it.

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

use crate::encoding::{Malformed, Reader, Writer};
use crate::{Offset, Span, TermHash, TopicId, UnixMillis};

const BATCH: u8 = 1;
const COMPRESSED: u8 = 2;
const DELAYED: u8 = 4;
const CHUNK: u8 = 8;

const CACHE_LINE_BYTES: usize = 64;
/// Beyond these, the processor reads ahead by itself.
const PREFETCHED_LINES: usize = 8;

/// The protocol whose bytes an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    Pulsar = 1,
    Kafka = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One message. It has several offsets if it stands for a batch that cannot be converted.
    Single,
    /// One or more messages, whose keys are known only by opening the body.
    Batch,
}

/// The bytes of a batch, and what the door learnt from its header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub format: Format,
    pub layout: Layout,
    /// By its producer, so that the archive need not try.
    pub is_compressed: bool,
    /// The number of messages; at least 1.
    pub count: u32,
    pub key_hash: u32,
    /// By the producer's clock.
    pub publish_time: UnixMillis,
    /// Shared subscriptions do not get it before this. 0 is at once.
    pub due: UnixMillis,
    pub chunk: Option<Box<Chunk>>,
    /// The CRC32C of `body`.
    pub checksum: u32,
    pub body: Bytes,
}

/// Says that an entry is a piece of a larger message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// A hash of the id that the pieces share.
    pub message: u64,
    pub index: u32,
    pub count: u32,
    /// Where the message's chunk before this one was stored. The bundle sets it.
    pub previous: Option<Offset>,
}

impl Chunk {
    pub fn is_last(&self) -> bool {
        self.index >= self.count.saturating_sub(1)
    }
}

impl Entry {
    /// The memory that holding this entry costs, for budgets.
    pub fn weight(&self) -> usize {
        self.body.len() + 128
    }

    /// Brings the body's beginning into the processor's cache. Called for many entries in a row,
    /// their waits for memory overlap, which they do not when each is copied in its turn.
    #[inline]
    pub fn prefetch(&self) {
        let lines = self.body.iter().step_by(CACHE_LINE_BYTES).take(PREFETCHED_LINES);
        std::hint::black_box(lines.fold(0, |sum, byte| sum ^ byte));
    }
}

/// What is delivered in one piece: an entry, or a message cut out of one, with its first offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parcel {
    pub offset: Offset,
    pub entry: Entry,
}

impl Parcel {
    pub fn span(&self) -> Span {
        Span::new(self.offset, self.entry.count)
    }

    /// Writes all but the body and its checksum.
    pub fn encode_head(&self, out: &mut Vec<u8>) {
        let entry = &self.entry;
        out.put_number(self.offset.0);
        out.put_number(entry.count);
        out.put_u8(entry.format as u8);
        let flag = |bit, is_set| if is_set { bit } else { 0 };
        out.put_u8(
            flag(BATCH, entry.layout == Layout::Batch)
                | flag(COMPRESSED, entry.is_compressed)
                | flag(DELAYED, entry.due.0 > 0)
                | flag(CHUNK, entry.chunk.is_some()),
        );
        out.put_u32_le(entry.key_hash);
        out.put_number(entry.publish_time.0);
        if entry.due.0 > 0 {
            out.put_number(entry.due.0);
        }
        if let Some(chunk) = &entry.chunk {
            out.put_u64_le(chunk.message);
            out.put_number(chunk.index);
            out.put_number(chunk.count);
            out.put_number(chunk.previous.map_or(0, |previous| self.offset.0 - previous.0));
        }
    }

    /// Leaves the body empty.
    pub fn decode_head(fields: &mut Reader) -> Result<Self, Malformed> {
        let unknown = |what, value: u8| Err(Malformed::Unknown { what, value: value.into() });
        let (offset, count) = (Offset(fields.number()?), fields.number()?);
        let format = match fields.byte()? {
            1 => Format::Pulsar,
            2 => Format::Kafka,
            other => return unknown("entry format", other),
        };
        let flags = fields.byte()?;
        let layout = match flags & !(COMPRESSED | DELAYED | CHUNK) {
            0 => Layout::Single,
            BATCH => Layout::Batch,
            _ => return unknown("entry layout", flags),
        };
        let chunk = |fields: &mut Reader| -> Result<_, Malformed> {
            let (message, index, count) = (fields.u64_le()?, fields.number()?, fields.number()?);
            let distance = Some(fields.number::<u64>()?).filter(|distance| *distance > 0);
            let previous = distance.and_then(|distance| offset.0.checked_sub(distance)).map(Offset);
            Ok(Box::new(Chunk { message, index, count, previous }))
        };
        let entry = Entry {
            format,
            layout,
            is_compressed: flags & COMPRESSED != 0,
            count,
            key_hash: fields.u32_le()?,
            publish_time: UnixMillis(fields.number()?),
            due: UnixMillis(if flags & DELAYED != 0 { fields.number()? } else { 0 }),
            chunk: (flags & CHUNK != 0).then(|| chunk(fields)).transpose()?,
            checksum: 0,
            body: Bytes::new(),
        };
        Ok(Self { offset, entry })
    }
}

/// Opens entries for readers. The core knows no format, so doors provide this.
pub trait Converter: Send + Sync {
    /// Returns parcels in the other format that cover the same offsets in order, and always the
    /// same ones. A chunk that is not the last becomes a batch without messages.
    fn convert(&self, topic: TopicId, entry: Parcel, to: Format) -> Vec<Parcel>;

    /// Makes one entry of all the chunks of a message, which are in order.
    fn join(&self, chunks: &[Entry]) -> Option<Entry>;

    /// Returns parcels that cover the same offsets in order, each with one key. The same batch
    /// must always be cut in the same way. One that cannot be opened is returned whole.
    fn cut_by_key(&self, batch: Parcel) -> Vec<Parcel>;

    /// Visits the terms of the entry's messages, as far as it can be opened. Its body lies apart.
    fn visit_terms(&self, entry: &Entry, body: &[u8], visit: &mut dyn FnMut(TermHash));
}
