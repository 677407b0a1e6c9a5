//! What the broker has promised so far, against which all that it says later is checked.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use swarmlog_broker::Retention;
use swarmlog_model::{Offset, Parcel, Span, TopicId, TopicName, UnixMillis};

use crate::payload::{Message, messages_of};
use crate::{Violation, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub message: Message,
    pub publish_time: UnixMillis,
}

/// An entry takes at most this much more log than its body.
const RECORD_HEAD_BYTES_MAX: u64 = 72;

/// An entry that reached its bundle, whatever became of it.
struct Sent {
    ids: Range<u64>,
    at: UnixMillis,
    /// No less than the log that it and all before it take.
    bytes: u64,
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
    /// For the messages that are delayed.
    pub dues: BTreeMap<u64, UnixMillis>,
    sent: Vec<Sent>,
    /// Its deletion was asked for, so nothing more is promised of it.
    pub is_retired: bool,
    /// What salvages have given up, or jumped over.
    pub lost: OffsetSet,
    /// Those of them that had not expired, and so must get no receipt when they are sent again.
    pub given_up: OffsetSet,
    pub is_salvaged: bool,
}

impl TopicHistory {
    pub fn new(name: TopicName, bundle: usize) -> Self {
        let (stored, entries, seen, refused) = Default::default();
        Self {
            name,
            bundle,
            id: None,
            stored,
            entries,
            seen,
            refused,
            dues: BTreeMap::new(),
            sent: Vec::new(),
            is_retired: false,
            lost: OffsetSet::default(),
            given_up: OffsetSet::default(),
            is_salvaged: false,
        }
    }

    pub fn note_sent(&mut self, ids: Range<u64>, at: UnixMillis, body_bytes: usize) {
        // After the clock has gone back, what came before is given the benefit of the doubt.
        self.sent.iter_mut().rev().take_while(|sent| sent.at > at).for_each(|sent| sent.at = at);
        let earlier = self.sent.last().map_or(0, |last| last.bytes);
        self.sent.push(Sent {
            ids,
            at,
            bytes: earlier + RECORD_HEAD_BYTES_MAX + body_bytes as u64,
        });
    }

    /// Messages with lower ids are as old as `age`, or are followed by `bytes`.
    pub fn first_kept(&self, now: UnixMillis, age: Option<Duration>, bytes: Option<u64>) -> u64 {
        let total = self.sent.last().map_or(0, |last| last.bytes);
        let due = self.sent.partition_point(|sent| {
            age.is_some_and(|age| sent.at + age <= now)
                || bytes.is_some_and(|bytes| total - sent.bytes >= bytes)
        });
        self.sent[..due].last().map_or(0, |last| last.ids.end)
    }

    /// Whatever a receipt or a delivery has shown must stay as it is, for ever.
    pub fn witness(&mut self, id: TopicId, parcel: &Parcel) -> Result<(), Violation> {
        let (name, entry) = (&self.name, &parcel.entry);
        require!(*self.id.get_or_insert(id) == id, "{name} has changed its id");
        require!(crc32c::crc32c(&entry.body) == entry.checksum, "{name} gave a damaged entry");
        require!(!self.given_up.contains(parcel.offset.0), "{name} has used a lost offset again");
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

    pub fn skip_lost(&self, from: Offset) -> Offset {
        Offset((from.0..).find(|offset| !self.lost.contains(*offset)).expect("the set ends"))
    }

    pub fn due_at(&self, offset: u64) -> Option<UnixMillis> {
        self.dues.get(&self.stored.get(offset as usize).copied()??.message.id).copied()
    }

    /// Where a seek to `time` must land, if enough is known to say.
    pub fn first_at(&self, time: UnixMillis) -> Option<Offset> {
        // A salvage forgets the times of what it does not copy.
        let mut known = self.stored.iter().map_while(|stored| stored.filter(|_| !self.is_salvaged));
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
    /// Whether it is known to stand where it was last put, so that retention cannot pass it.
    pub is_pinned: bool,
    pub is_seeking: bool,
    /// Messages with lower ids may have expired.
    excused_end: u64,
}

impl CursorHistory {
    pub fn ack_sent(&mut self, offsets: &[u64]) {
        self.maybe_acked.set(offsets.iter().copied(), true);
        self.acked_since_seek.set(offsets.iter().copied(), true);
    }

    /// Until the answer comes, the cursor may be the old one or the new.
    pub fn seek_sent(&mut self, floor: Offset) {
        self.seeks += 1;
        (self.is_pinned, self.is_seeking) = (false, true);
        self.maybe_acked.set(0..floor.0, true);
        self.surely_acked = OffsetSet::default();
        self.acked_since_seek = OffsetSet::default();
    }

    /// Excuses what may have expired by now.
    pub fn age(&mut self, topic: &TopicHistory, rules: Retention, now: UnixMillis) {
        self.excused_end = self.excused_end.max(topic.first_kept(now, rules.ttl, None));
        if !self.is_pinned {
            self.excused_end =
                self.excused_end.max(topic.first_kept(now, rules.age, rules.topic_bytes));
        }
    }

    pub fn may_skip(&self, topic: &TopicHistory, offset: u64) -> bool {
        // A message that nobody has seen is excused if anything is.
        let id = topic.stored[offset as usize].map_or(0, |stored| stored.message.id);
        id < self.excused_end || self.maybe_acked.contains(offset) || topic.lost.contains(offset)
    }

    /// Any of its changes may have been lost, of those up to `end`.
    pub fn doubt(&mut self, end: u64) {
        (self.is_pinned, self.surely_acked) = (false, OffsetSet::default());
        self.maybe_acked.set(0..end, true);
    }

    pub fn seek_done(&mut self, floor: Offset) {
        self.is_seeking = false;
        self.maybe_acked = self.acked_since_seek.clone();
        self.maybe_acked.set(0..floor.0, true);
        self.surely_acked.set(0..floor.0, true);
    }
}
