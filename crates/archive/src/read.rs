//! Finding and reading one topic's entries below a head: one request for each level of the tree,
//! and one for the block.

use bytes::Bytes;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::StoreError;
use swarmlog_model::{Extent, Parcel, Target, TopicId};

use crate::archive::Archive;
use crate::block::{Block, Stop};
use crate::catalog::Head;
use crate::page::{Place, Row, decode_table};

/// Large enough that a request's own cost no longer matters.
const REQUEST_BYTES: u64 = 4 << 20;
const AHEAD_REQUESTS_MAX: u32 = 4;
/// A small block counts as this much of a request, since it needs one to itself.
const BLOCK_BYTES_MIN: u64 = REQUEST_BYTES / 8;
/// Deeper than any tree that we write.
const DEPTH_MAX: usize = 32;

pub struct TopicReader<'a> {
    pub archive: &'a Archive,
    pub head: &'a Head,
    pub topic: TopicId,
}

/// The blocks ahead of a reader, being gathered into requests.
struct Ahead {
    bytes_left: u64,
    request: Vec<Place>,
}

impl TopicReader<'_> {
    /// The entry that `target` asks for and the rest of its block; none if it is beyond what is
    /// archived. The longer the `streak` of reads in a row, the more is read ahead.
    pub fn read(&self, target: Target, streak: u32) -> Result<Vec<(Extent, Parcel)>, StoreError> {
        if let Some(page) = self.head.page_of(self.topic).filter(|_| streak > 0) {
            let bytes_left = u64::from(streak.min(AHEAD_REQUESTS_MAX) + 1) * REQUEST_BYTES;
            self.read_ahead(page, target, &mut Ahead { bytes_left, request: Vec::new() }, 0);
        }
        let mut entries = Vec::new();
        self.visit_block(target, |Stop { entry, extent, .. }| {
            let mut parcel = entry.parcel;
            // Copied, so that a slow consumer pins no more than it is charged for.
            parcel.entry.body = Bytes::copy_from_slice(entry.body);
            entries.push((extent, parcel));
        })?;
        Ok(entries)
    }

    /// Visits the target's entry and the rest of its block.
    fn visit_block(&self, target: Target, mut visit: impl FnMut(Stop)) -> Result<(), StoreError> {
        let Some(mut page) = self.head.page_of(self.topic) else { return Ok(()) };
        for depth in 0..DEPTH_MAX {
            let row = self.decode(page, |piece| {
                let mut rows = self.rows_in(page, piece)?.into_iter();
                match rows.find(|row| !target.is_beyond(row.extent.reach)) {
                    None if depth > 0 => Err(Malformed::invalid("a page in it ends early")),
                    row => Ok(row),
                }
            })?;
            let Some(row) = row else { return Ok(()) };
            if row.is_block {
                return self.decode(row.place, |piece| {
                    Block::open(self.topic, &row, piece)?.visit(|stop| {
                        if !target.is_beyond(stop.extent.reach) {
                            visit(stop);
                        }
                    })
                });
            }
            page = row.place;
        }
        let blame = self.archive.shelf.blame(self.head.bundle, page.object);
        Err(blame(Malformed::invalid("its pages lead to no block")))
    }

    fn decode<T>(
        &self,
        place: Place,
        decode: impl FnOnce(&Bytes) -> Result<T, Malformed>,
    ) -> Result<T, StoreError> {
        let (Archive { cache, shelf, .. }, bundle) = (self.archive, self.head.bundle);
        let decoded = decode(&cache.get(bundle, place)?).map_err(shelf.blame(bundle, place.object));
        decoded.inspect_err(|_| cache.forget(bundle, place))
    }

    fn rows_in(&self, page: Place, piece: &[u8]) -> Result<Vec<Row>, Malformed> {
        let mut table = decode_table(&mut page.open(piece)?)?.into_iter();
        Ok(table.find(|(topic, _)| *topic == self.topic).map(|(_, rows)| rows).unwrap_or_default())
    }

    /// Asks for what is not cached yet, and never waits. Returns whether to look further.
    fn read_ahead(&self, page: Place, from: Target, ahead: &mut Ahead, depth: usize) -> bool {
        let (cache, bundle) = (&self.archive.cache, self.head.bundle);
        let Some(piece) = cache.peek(bundle, page).filter(|_| depth < DEPTH_MAX) else {
            cache.read_ahead(bundle, &[page]);
            return false;
        };
        let Ok(rows) = self.rows_in(page, &piece) else { return false };
        for (index, row) in rows.iter().enumerate() {
            if from.is_beyond(row.extent.reach) {
                continue;
            }
            if !row.is_block {
                if !self.read_ahead(row.place, from, ahead, depth + 1) {
                    return false;
                }
                continue;
            }
            if !cache.has(bundle, row.place) {
                ahead.request.push(row.place);
            }
            let joins_next = rows.get(index + 1).is_some_and(|Row { place: next, .. }| {
                (next.object, next.start) == (row.place.object, row.place.end())
                    && !cache.has(bundle, *next)
            });
            let size = ahead.request.first().map_or(0, |first| row.place.end() - first.start);
            if !joins_next || size >= REQUEST_BYTES {
                cache.read_ahead(bundle, &std::mem::take(&mut ahead.request));
            }
            // A request that is only part full waits until the reader has come closer.
            let weight = u64::from(row.place.length).max(BLOCK_BYTES_MIN);
            ahead.bytes_left = ahead.bytes_left.saturating_sub(weight);
            if ahead.bytes_left == 0 {
                return false;
            }
        }
        true
    }
}
