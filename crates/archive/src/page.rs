//! Rows, and the pages and trailers that hold them.
//!
//! Every piece of an object ends with its checksum, and whatever points to the piece repeats it.
//! So an object that is sound, but not the one that was written, is found out too.

use bytes::{BufMut, Bytes};
use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::Generation;
use swarmlog_model::{BundleId, Extent, Mark, Offset, Reach, TopicId};

use crate::keys::ObjectId;

pub(crate) const VERSION: u8 = 1;
/// Smaller pieces are joined, so that an upload is not made of many tiny writes.
const CHUNK_BYTES_MIN: usize = 256 << 10;

/// Where a piece lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub object: ObjectId,
    pub start: u64,
    pub length: u32,
    pub checksum: u32,
}

impl Place {
    pub fn end(self) -> u64 {
        self.start.saturating_add(self.length.into())
    }

    /// The piece's bytes, out of those of its whole object.
    pub fn within(self, object: &Bytes) -> Result<Bytes, Malformed> {
        let fits = self.end() <= object.len() as u64;
        fits.then(|| object.slice(self.start as usize..self.end() as usize))
            .ok_or(Malformed::Truncated)
    }

    /// Checks that `piece` is the one that was put here, and reads its content.
    pub fn open(self, piece: &[u8]) -> Result<Reader<'_>, Malformed> {
        if checksum_of(piece) != self.checksum {
            return Err(Malformed::Checksum);
        }
        Reader::of_block(piece, VERSION)
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        self.object.encode(out);
        out.put_number(self.start);
        out.put_number(self.length);
        out.put_u32_le(self.checksum);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let (object, start, length) =
            (ObjectId::decode(reader)?, reader.number()?, reader.number()?);
        if length == 0 {
            return Err(Malformed::invalid("it points to an empty piece"));
        }
        Ok(Self { object, start, length, checksum: reader.u32_le()? })
    }

    pub fn encode_optional(place: Option<Self>, out: &mut Vec<u8>) {
        out.put_count(place.iter().len());
        place.into_iter().for_each(|place| place.encode(out));
    }

    pub fn decode_optional(reader: &mut Reader) -> Result<Option<Self>, Malformed> {
        Ok(reader.list(Self::decode)?.pop())
    }
}

fn checksum_of(piece: &[u8]) -> u32 {
    piece.last_chunk().copied().map_or(0, u32::from_le_bytes)
}

/// Some entries of one topic, and the block that holds them or the page that leads to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub extent: Extent,
    pub is_block: bool,
    pub place: Place,
}

impl Row {
    /// Points to the page at `place`, which holds `rows`. There is at least one.
    pub fn over(rows: &[Self], place: Place) -> Self {
        let extent =
            Extent { start: rows[0].extent.start, reach: rows[rows.len() - 1].extent.reach };
        Self { extent, is_block: false, place }
    }
}

/// Each topic with its rows, both in order.
pub(crate) type Table = Vec<(TopicId, Vec<Row>)>;

pub(crate) fn encode_table(table: &[(TopicId, Vec<Row>)], out: &mut Vec<u8>) {
    out.put_count(table.len());
    for (topic, rows) in table {
        out.put_number(topic.0);
        out.put_count(rows.len());
        let mut earlier = Reach::default();
        for Row { extent: Extent { start, reach }, is_block, place } in rows {
            out.put_number(start.offset.0.wrapping_sub(earlier.end.0));
            out.put_number(start.bytes.wrapping_sub(earlier.bytes));
            reach.encode(std::mem::replace(&mut earlier, *reach), out);
            out.put_number(*is_block);
            place.encode(out);
        }
    }
}

/// Insists on the order, so that no row can hide another from a reader.
pub(crate) fn decode_table(reader: &mut Reader) -> Result<Table, Malformed> {
    let table = reader.list(|reader| {
        let (topic, mut reach) = (TopicId(reader.number()?), Reach::default());
        let rows = reader.list(|reader| {
            let offset = Offset(reach.end.0.wrapping_add(reader.number()?));
            let start = Mark { offset, bytes: reach.bytes.wrapping_add(reader.number()?) };
            reach = Reach::decode(reach, reader)?;
            let is_block = reader.byte()? == 1;
            Ok(Row { extent: Extent { start, reach }, is_block, place: Place::decode(reader)? })
        })?;
        Ok((topic, rows))
    })?;
    let ascends = |rows: &[Row]| {
        rows.iter().all(|row| row.extent.start.offset < row.extent.reach.end)
            && rows.is_sorted_by(|row, next| row.extent.reach.end <= next.extent.start.offset)
    };
    let is_ordered = table.is_sorted_by(|one, next| one.0 < next.0)
        && table.iter().all(|(_, rows)| !rows.is_empty() && ascends(rows));
    is_ordered.then_some(table).ok_or_else(|| Malformed::invalid("its rows are out of order"))
}

/// An object being put together: pieces, then a trailer, then the trailer's length.
pub(crate) struct Assembly {
    id: ObjectId,
    chunks: Vec<Bytes>,
    joined: Vec<u8>,
    size: u64,
}

pub(crate) struct Assembled {
    pub trailer: Place,
    pub chunks: Vec<Bytes>,
}

impl Assembly {
    pub fn new(id: ObjectId) -> Self {
        Self { id, chunks: Vec::new(), joined: Vec::new(), size: 0 }
    }

    pub fn add(&mut self, piece: impl Into<Bytes>) -> Place {
        let piece = piece.into();
        let (start, length, checksum) = (self.size, piece.len() as u32, checksum_of(&piece));
        self.size += u64::from(length);
        let is_large = piece.len() >= CHUNK_BYTES_MIN;
        if !self.joined.is_empty() && (is_large || self.joined.len() >= CHUNK_BYTES_MIN) {
            self.chunks.push(std::mem::take(&mut self.joined).into());
        }
        match is_large {
            true => self.chunks.push(piece),
            false => self.joined.extend_from_slice(&piece),
        }
        Place { object: self.id, start, length, checksum }
    }

    pub fn add_page(&mut self, table: &[(TopicId, Vec<Row>)]) -> Place {
        self.add(block(VERSION, |out| encode_table(table, out)))
    }

    pub fn finish(mut self, bundle: BundleId, fill: impl FnOnce(&mut Vec<u8>)) -> Assembled {
        let id = self.id;
        let trailer = self.add(block(VERSION, |out| {
            out.put_number(bundle.0);
            id.generation.encode(out);
            fill(out);
        }));
        self.joined.put_u32_le(trailer.length);
        self.chunks.push(self.joined.into());
        Assembled { trailer, chunks: self.chunks }
    }
}

/// The size of the object whose trailer lies at `trailer`.
pub(crate) fn size_by(trailer: Place) -> u64 {
    trailer.end().saturating_add(4)
}

/// Finds the trailer of a whole object by the object's last bytes.
pub(crate) fn find_trailer(id: ObjectId, object: &[u8]) -> Result<Place, Malformed> {
    let (pieces, length) = object.split_last_chunk().ok_or(Malformed::Truncated)?;
    let length = u32::from_le_bytes(*length);
    let start = pieces.len().checked_sub(length as usize).ok_or(Malformed::Truncated)?;
    Ok(Place { object: id, start: start as u64, length, checksum: checksum_of(pieces) })
}

/// Checks a whole object's end and name, and reads what follows them in its trailer.
pub(crate) fn open_trailer(
    bundle: BundleId,
    trailer: Place,
    object: &[u8],
) -> Result<Reader<'_>, Malformed> {
    if find_trailer(trailer.object, object)? != trailer {
        return Err(Malformed::Checksum);
    }
    let mut reader = trailer.open(&object[trailer.start as usize..trailer.end() as usize])?;
    let name = (BundleId(reader.number()?), Generation::decode(&mut reader)?);
    if name != (bundle, trailer.object.generation) {
        return Err(Malformed::invalid("it was written under another name"));
    }
    Ok(reader)
}
