//! A block is consecutive entries of one topic, read and checked as one.
//!
//! Each entry extends its topic's chain of hashes. The chain depends on the entries alone, not on
//! blocks or objects, so what an auditor has noted stays true through merges and rewrites.

use std::cell::RefCell;

use bytes::{Buf, BufMut, Bytes};
use ring::digest;
use swarmlog_model::encoding::{Malformed, Reader, Writer, checksum};
use swarmlog_model::limits::MESSAGE_BYTES_MAX;
use swarmlog_model::{Extent, Mark, Parcel, Reach, TopicId, UnixMillis};
use zstd::bulk::{Compressor, Decompressor};

use crate::page::{Row, VERSION};
use crate::spares::Spares;

/// Agent traffic compresses half as well again at this size as at 128 KiB.
pub(crate) const BLOCK_BYTES: usize = 1 << 20;
const PLAIN_BYTES_MAX: usize = 2 * BLOCK_BYTES + MESSAGE_BYTES_MAX;
const HEADER_BYTES_MAX: usize = 128;
/// Its faster settings save a fifth of its time, and cost a twentieth more storage for a year.
const ZSTD_LEVEL: i32 = 3;
/// BLAKE3 is fast only on several KiB at once. Below that, the processor's SHA-256 is faster.
const LONG_ENTRY_BYTES: usize = 4 << 10;

const UNCOMPRESSED: u8 = 0;
const ZSTD: u8 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = Compressor::new(ZSTD_LEVEL).ok().into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The hash of all of a topic's entries so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Chain(pub [u8; 32]);

impl Chain {
    fn after(self, encoded_entry: &[u8]) -> Self {
        if encoded_entry.len() >= LONG_ENTRY_BYTES {
            return Self(blake3::keyed_hash(&self.0, encoded_entry).into());
        }
        let mut hash = digest::Context::new(&digest::SHA256);
        hash.update(&self.0);
        hash.update(encoded_entry);
        Self(hash.finish().as_ref().try_into().expect("it has 32 bytes"))
    }
}

/// An entry as the log had it. Its body lies apart, so that it need not be copied.
#[derive(Clone, Debug)]
pub struct LoggedEntry<'a> {
    pub parcel: Parcel,
    pub body: &'a [u8],
    pub broker_time: UnixMillis,
    pub log_bytes: u32,
}

impl LoggedEntry<'_> {
    fn extent_after(&self, reach: Reach) -> Extent {
        Extent {
            start: Mark { offset: self.parcel.offset, bytes: reach.bytes },
            reach: reach.after(&self.parcel, self.broker_time, self.log_bytes),
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.parcel.encode_head(out);
        out.put_number(self.broker_time.0);
        out.put_number(self.log_bytes);
        out.put_u32_le(self.parcel.entry.checksum);
        out.put_counted(self.body);
    }
}

fn decode_entry<'a>(reader: &mut Reader<'a>) -> Result<LoggedEntry<'a>, Malformed> {
    let mut parcel = Parcel::decode_head(reader)?;
    let (broker_time, log_bytes) = (UnixMillis(reader.number()?), reader.number()?);
    parcel.entry.checksum = reader.u32_le()?;
    Ok(LoggedEntry { parcel, body: reader.counted()?, broker_time, log_bytes })
}

/// Where a topic stands between two entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub reach: Reach,
    pub chain: Chain,
}

impl Standing {
    /// Moves past an entry, which it appends to `out`.
    pub fn pass(&mut self, entry: &LoggedEntry, out: &mut Vec<u8>) {
        let start = out.len();
        entry.encode(out);
        self.chain = self.chain.after(&out[start..]);
        self.reach = entry.extent_after(self.reach).reach;
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        self.reach.encode(Reach::default(), out);
        out.put_slice(&self.chain.0);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self { reach: Reach::decode(Reach::default(), reader)?, chain: Chain(reader.array()?) })
    }
}

/// A block being filled.
pub(crate) struct Draft {
    before: Standing,
    extent: Extent,
    /// The entries, behind room for the header, so that sealing need not copy them.
    buffer: Vec<u8>,
    compressed_by_producers: usize,
}

impl Draft {
    /// `buffer` is empty.
    pub fn new(before: Standing, first: &LoggedEntry, mut buffer: Vec<u8>) -> Self {
        buffer.put_bytes(0, HEADER_BYTES_MAX);
        let extent = first.extent_after(before.reach);
        Self { before, extent, buffer, compressed_by_producers: 0 }
    }

    pub fn size(&self) -> usize {
        self.buffer.len() - HEADER_BYTES_MAX
    }

    /// Adds the entry that follows `standing`, and moves that on.
    pub fn push(&mut self, standing: &mut Standing, entry: &LoggedEntry, spares: &mut Spares) {
        spares.make_room(&mut self.buffer, entry.body.len());
        standing.pass(entry, &mut self.buffer);
        self.extent.reach = standing.reach;
        if entry.parcel.entry.is_compressed {
            self.compressed_by_producers += entry.body.len();
        }
    }

    pub fn seal(self, topic: TopicId, spares: &mut Spares) -> (Extent, Bytes) {
        let (size, compressed) = (self.size(), self.compressed());
        let mut header = Vec::with_capacity(HEADER_BYTES_MAX);
        header.put_u8(VERSION);
        header.put_number(topic.0);
        self.before.encode(&mut header);
        header.put_u8(if compressed.is_some() { ZSTD } else { UNCOMPRESSED });
        header.put_count(size);

        let mut buffer = self.buffer;
        if let Some(compressed) = compressed {
            spares.take_back(buffer.into());
            buffer = Vec::with_capacity(HEADER_BYTES_MAX + compressed.len() + size_of::<u32>());
            buffer.put_bytes(0, HEADER_BYTES_MAX);
            buffer.put_slice(&compressed);
        }
        let start = HEADER_BYTES_MAX - header.len();
        buffer[start..HEADER_BYTES_MAX].copy_from_slice(&header);
        buffer.reserve_exact(size_of::<u32>());
        buffer.put_u32_le(checksum(&buffer[start..]));
        let mut piece = Bytes::from(buffer);
        piece.advance(start);
        (self.extent, piece)
    }

    /// `None` if that gains nothing.
    fn compressed(&self) -> Option<Vec<u8>> {
        let plain = &self.buffer[HEADER_BYTES_MAX..];
        let is_worth_trying = self.compressed_by_producers < plain.len() / 4 * 3;
        let compress = |zstd: &mut Option<Compressor>| zstd.as_mut()?.compress(plain).ok();
        let compressed = is_worth_trying.then(|| COMPRESSOR.with_borrow_mut(compress))??;
        Some(compressed).filter(|compressed| compressed.len() < plain.len())
    }
}

/// A block that has been checked and decompressed.
pub(crate) struct Block {
    pub before: Standing,
    extent: Extent,
    pub plain: Bytes,
}

/// An entry of a block.
pub(crate) struct Stop<'a> {
    pub entry: LoggedEntry<'a>,
    pub extent: Extent,
    /// What the chain hashes.
    encoded: &'a [u8],
}

impl Stop<'_> {
    pub fn standing_after(&self, before: Standing) -> Standing {
        Standing { reach: self.extent.reach, chain: before.chain.after(self.encoded) }
    }
}

impl Block {
    /// Checks the topic too: in a shared object, a wrong index must not leak a neighbour's data.
    pub fn open(topic: TopicId, row: &Row, piece: &Bytes) -> Result<Self, Malformed> {
        let mut reader = row.place.open(piece)?;
        if TopicId(reader.number()?) != topic {
            return Err(Malformed::invalid("a block in it belongs to another topic"));
        }
        let before = Standing::decode(&mut reader)?;
        let (codec, size) = (reader.byte()?, reader.number::<usize>()?.min(PLAIN_BYTES_MAX));
        let plain = match codec {
            UNCOMPRESSED => piece.slice_ref(reader.rest()),
            ZSTD => DECOMPRESSOR
                .with_borrow_mut(|zstd| zstd.decompress(reader.rest(), size))
                .map_err(Malformed::invalid)?
                .into(),
            _ => return Err(Malformed::Unknown { what: "block codec", value: codec.into() }),
        };
        Ok(Self { before, extent: row.extent, plain })
    }

    /// Visits every entry, and fails unless together they are what the block's row says.
    pub fn visit(&self, mut visit: impl FnMut(Stop)) -> Result<(), Malformed> {
        let (mut reader, mut reach, mut start) =
            (Reader::new(&self.plain), self.before.reach, None);
        while !reader.rest().is_empty() {
            let rest = reader.rest();
            let entry = decode_entry(&mut reader)?;
            let extent = entry.extent_after(reach);
            if extent.start.offset < reach.end || extent.reach.end <= extent.start.offset {
                return Err(Malformed::invalid("the entries of a block in it are out of order"));
            }
            (reach, start) = (extent.reach, start.or(Some(extent.start)));
            visit(Stop { entry, extent, encoded: &rest[..rest.len() - reader.rest().len()] });
        }
        if start.map(|start| Extent { start, reach }) != Some(self.extent) {
            return Err(Malformed::invalid("a block in it does not hold what its index says"));
        }
        Ok(())
    }
}

#[test]
fn the_chain_never_changes() {
    let hex = |chain: Chain| blake3::Hash::from(chain.0).to_string();
    let short = Chain::default().after(&[b'a'; 4095]);
    assert_eq!(hex(short), "c4ed2fe580537617e5b0b7d97eb5eb5a1884f6c0e3d8936378c378a9a96fa9ed");
    let long = short.after(&[b'b'; 4096]);
    assert_eq!(hex(long), "f73e1b29df3ac9d98eadf2594772f5693d52b1a9dfb9d1669e6e7efbeb8ad045");
}
