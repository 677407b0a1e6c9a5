//! What the broker has promised so far, against which all that it says later is checked.

use std::collections::BTreeSet;

use swarmlog_model::{Offset, Parcel, Span, TopicId, TopicName, UnixMillis};

use crate::payload::{Message, messages_of};
use crate::{Violation, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub message: Message,
    pub publish_time: UnixMillis,
}

pub struct TopicHistory {
    pub name: TopicName,
    pub bundle: usize,
    pub id: Option<TopicId>,
    /// By offset. An entry whose receipt was lost is unknown until it is delivered.
    pub stored: Vec<Option<Stored>>,
    /// The entries that got a receipt.
    pub entries: Vec<Span>,
    seen: BTreeSet<u64>,
    pub refused: BTreeSet<u64>,
}

impl TopicHistory {
    pub fn new(name: TopicName, bundle: usize) -> Self {
        let (stored, entries, seen, refused) = Default::default();
        Self { name, bundle, id: None, stored, entries, seen, refused }
    }

    /// Whatever a receipt or a delivery has shown must stay as it is, for ever.
    pub fn witness(&mut self, id: TopicId, parcel: &Parcel) -> Result<(), Violation> {
        let (name, entry) = (&self.name, &parcel.entry);
        require!(*self.id.get_or_insert(id) == id, "{name} has changed its id");
        require!(crc32c::crc32c(&entry.body) == entry.checksum, "{name} gave a damaged entry");
        self.stored.resize(self.stored.len().max(parcel.span().end.0 as usize), None);
        for (message, offset) in messages_of(entry).into_iter().zip(parcel.offset.0 as usize..) {
            let now = Stored { message, publish_time: entry.publish_time };
            require!(!self.refused.contains(&message.id), "{name} stored the refused {message:?}");
            match self.stored[offset].replace(now) {
                Some(old) => require!(old == now, "{name} lost {old:?} at offset {offset}"),
                None => require!(self.seen.insert(message.id), "{name} has {message:?} twice"),
            }
        }
        Ok(())
    }

    /// Where a seek to `time` must land, if enough is known to say.
    pub fn first_at(&self, time: UnixMillis) -> Option<Offset> {
        let mut known = self.stored.iter().map_while(|stored| *stored);
        known.position(|stored| stored.publish_time >= time).map(|offset| Offset(offset as u64))
    }
}

#[derive(Clone, Default)]
pub struct OffsetSet(Vec<bool>);

impl OffsetSet {
    pub fn contains(&self, offset: u64) -> bool {
        self.0.get(offset as usize) == Some(&true)
    }

    pub fn set(&mut self, offsets: impl IntoIterator<Item = u64>, value: bool) {
        for offset in offsets {
            self.0.resize(self.0.len().max(offset as usize + 1), false);
            self.0[offset as usize] = value;
        }
    }
}

#[derive(Default)]
pub struct CursorHistory {
    /// The broker may skip these.
    pub maybe_acked: OffsetSet,
    /// The broker must skip these.
    pub surely_acked: OffsetSet,
    /// Counts seeks. A receipt for an acknowledgement from before a seek promises nothing.
    pub seeks: u64,
    acked_since_seek: OffsetSet,
}

impl CursorHistory {
    pub fn ack_sent(&mut self, offsets: &[u64]) {
        self.maybe_acked.set(offsets.iter().copied(), true);
        self.acked_since_seek.set(offsets.iter().copied(), true);
    }

    /// Until the answer comes, the cursor may be the old one or the new.
    pub fn seek_sent(&mut self, floor: Offset) {
        self.seeks += 1;
        self.maybe_acked.set(0..floor.0, true);
        self.surely_acked = OffsetSet::default();
        self.acked_since_seek = OffsetSet::default();
    }

    pub fn seek_done(&mut self, floor: Offset) {
        self.maybe_acked = self.acked_since_seek.clone();
        self.maybe_acked.set(0..floor.0, true);
        self.surely_acked.set(0..floor.0, true);
    }
}
