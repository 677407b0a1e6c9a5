//! Finding and reading one topic's entries below a head: one request for each level of the tree,
//! and one for the block.

use std::time::Duration;

use bytes::Bytes;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::StoreError;
use swarmlog_model::{Extent, Parcel, Reach, Target, TopicId, UnixMillis};

use crate::archive::Archive;
use crate::block::{BLOCK_BYTES, Block, Stop};
use crate::catalog::Head;
use crate::page::{Place, Row, decode_table};

/// Large enough that a request's own cost no longer matters.
const REQUEST_BYTES_MAX: u64 = 16 << 20;
/// A small block counts as this much, since it needs a request to itself.
const BLOCK_BYTES_MIN: u64 = 1 << 20;
/// A smaller body is copied, so that a slow consumer cannot pin many blocks with few bytes.
const SHARED_BODY_BYTES_MIN: usize = BLOCK_BYTES / 32;
const STREAK_MAX: u32 = 8;
const STREAK_PAUSE_MAX: Duration = Duration::from_millis(500);
/// Deeper than any tree that we write.
const DEPTH_MAX: usize = 32;

/// Counts a reader's reads in a row. One that takes its time has no use for much read-ahead.
#[derive(Clone, Copy, Default)]
pub struct Streak {
    reads: u32,
    last_at: UnixMillis,
}

impl Streak {
    /// Notes a read, which `follows` the last one or not, and returns the streak for it.
    pub fn next(&mut self, follows: bool, now: UnixMillis) -> u32 {
        let is_prompt = now < std::mem::replace(&mut self.last_at, now) + STREAK_PAUSE_MAX;
        self.reads = match follows {
            true if is_prompt => STREAK_MAX.min(self.reads + 1),
            true => 1.max(self.reads / 2),
            false => 0,
        };
        self.reads
    }
}

pub struct TopicReader<'a> {
    pub archive: &'a Archive,
    pub head: &'a Head,
    pub topic: TopicId,
}

/// The blocks ahead of a reader, being gathered into requests.
struct Ahead {
    request_bytes: u64,
    bytes_left: u64,
    request: Vec<Place>,
}

impl TopicReader<'_> {
    /// The entry that `target` asks for and the rest of its block; none if it is beyond what is
    /// archived. The longer the `streak` of reads in a row, the more is read ahead.
    pub fn read(&self, target: Target, streak: u32) -> Result<Vec<(Extent, Parcel)>, StoreError> {
        if let Some(page) = self.head.page_of(self.topic).filter(|_| streak > 0) {
            let request_bytes = REQUEST_BYTES_MAX.min(u64::from(streak) * 2 * BLOCK_BYTES_MIN);
            let ahead = &mut Ahead {
                request_bytes,
                bytes_left: request_bytes / 2 * 5,
                request: Vec::new(),
            };
            self.read_ahead(page, target, ahead, 0);
        }
        let mut entries = Vec::new();
        let place = self.visit_block(target, |block, Stop { entry, extent, .. }| {
            let mut parcel = entry.parcel;
            parcel.entry.body = match entry.body.len() < SHARED_BODY_BYTES_MIN {
                true => Bytes::copy_from_slice(entry.body),
                false => block.plain.slice_ref(entry.body),
            };
            entries.push((extent, parcel));
        })?;
        // Its memory is then used again while the processor still has it.
        if let Some(place) = place.filter(|_| streak > 0) {
            self.archive.cache.forget(self.head.bundle, place);
        }
        Ok(entries)
    }

    /// How far the topic is archived.
    pub fn reach(&self) -> Result<Reach, StoreError> {
        let Some(page) = self.head.page_of(self.topic) else { return Ok(Reach::default()) };
        let rows = self.decode(page, |piece| self.rows_in(page, piece))?;
        Ok(rows.last().map(|row| row.extent.reach).unwrap_or_default())
    }

    /// Visits the target's entry and the rest of its block.
    fn visit_block(
        &self,
        target: Target,
        mut visit: impl FnMut(&Block, Stop),
    ) -> Result<Option<Place>, StoreError> {
        let Some(mut page) = self.head.page_of(self.topic) else { return Ok(None) };
        for depth in 0..DEPTH_MAX {
            let row = self.decode(page, |piece| {
                let mut rows = self.rows_in(page, piece)?.into_iter();
                match rows.find(|row| !target.is_beyond(row.extent.reach)) {
                    None if depth > 0 => Err(Malformed::invalid("a page in it ends early")),
                    row => Ok(row),
                }
            })?;
            let Some(row) = row else { return Ok(None) };
            if row.is_block {
                return self.decode(row.place, |piece| {
                    let block = Block::open(self.topic, &row, piece)?;
                    block.visit(|stop| {
                        if !target.is_beyond(stop.extent.reach) {
                            visit(&block, stop);
                        }
                    })?;
                    Ok(Some(row.place))
                });
            }
            page = row.place;
        }
        let blame = self.archive.shelf.blame(self.head.bundle, page.object);
        Err(blame(Malformed::invalid("its pages lead to no block")))
    }

    pub(crate) fn decode<T>(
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
            if !joins_next || size + BLOCK_BYTES_MIN > ahead.request_bytes {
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
