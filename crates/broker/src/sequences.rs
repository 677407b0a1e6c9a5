//! What idempotent and deduplicated producers have written last, to tell a retry from a new entry.
//! A chunked message that is not yet whole has a history too, which leads to its latest chunk.

use std::collections::BTreeMap;
use std::time::Duration;

use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::limits::BUNDLE_SEQUENCES_MAX;
use swarmlog_model::{Chunk, Offset, Refusal, RefusalKind, Sequence, Span, TopicId, UnixMillis};

/// As many as a producer may have in flight.
const ENTRIES_KEPT: usize = 5;
const SEQUENCE_MASK: u32 = u32::MAX >> 1;
/// The ids of idempotent producers lack this bit.
const NAMED: u64 = 1 << 63;
const IDLE_TIME_MAX: Duration = Duration::from_secs(24 * 3600);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) type Key = (TopicId, u64);

/// How an entry is numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stamp {
    Idempotent(Sequence),
    /// By a [hash](producer_named) of its producer's name, and its highest sequence id.
    Named {
        producer: u64,
        id: u64,
    },
}

impl Stamp {
    /// Under the message, and with the chunk's index.
    pub fn of_chunk(chunk: &Chunk) -> Self {
        Self::Named { producer: chunk.message | NAMED, id: chunk.index.into() }
    }

    pub fn producer(self) -> u64 {
        let (Self::Idempotent(Sequence { producer, .. }) | Self::Named { producer, .. }) = self;
        producer
    }
}

/// Stored data depends on this function.
pub(crate) fn producer_named(name: &str) -> u64 {
    let hash = blake3::hash(name.as_bytes());
    u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("it has 32 bytes")) | NAMED
}

#[derive(Clone, Copy, Default)]
struct Written {
    first: u32,
    count: u32,
    offset: Offset,
}

/// One producer on one topic.
#[derive(Clone, Copy, Default)]
pub(crate) struct History {
    epoch: u16,
    at: UnixMillis,
    /// Of a named producer's last entry.
    pub last_id: u64,
    /// Newest first. Those not in use have no messages.
    entries: [Written; ENTRIES_KEPT],
}

impl History {
    pub fn empty(epoch: u16) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// Of a producer that has written nothing, and must go on with this.
    pub fn expecting(next: Sequence) -> Self {
        let mut history = Self::empty(next.epoch);
        history.entries[0].first = next.first;
        history
    }

    pub fn is_empty(&self) -> bool {
        self.entries[0].count == 0
    }

    /// Returns the original offset if the entry is a retry.
    pub fn check(&self, sequence: Sequence, count: u32) -> Result<Option<Offset>, Refusal> {
        let Sequence { epoch, first, .. } = sequence;
        if epoch < self.epoch {
            let reason = format!("the producer is at epoch {}, not {epoch}", self.epoch);
            return Err(RefusalKind::Fenced.because(reason));
        }
        let entries = if epoch == self.epoch { &self.entries[..] } else { &[] };
        if let Some(same) = entries.iter().find(|old| (old.first, old.count) == (first, count)) {
            return Ok(Some(same.offset));
        }
        match entries.first().map_or(0, |last| last.first.wrapping_add(last.count) & SEQUENCE_MASK)
        {
            next if next == first => Ok(None),
            next => {
                let reason = format!("the producer's next sequence is {next}, not {first}");
                Err(RefusalKind::OutOfSequence.because(reason))
            }
        }
    }

    pub fn add(&mut self, stamp: Stamp, span: Span, at: UnixMillis) {
        let sequence = match stamp {
            Stamp::Idempotent(sequence) => sequence,
            Stamp::Named { producer, id } => {
                *self = Self { last_id: id, ..Self::default() };
                Sequence { producer, epoch: 0, first: 0 }
            }
        };
        if sequence.epoch != self.epoch {
            *self = Self::empty(sequence.epoch);
        }
        self.entries.rotate_right(1);
        self.entries[0] =
            Written { first: sequence.first, count: span.count(), offset: span.start };
        self.at = at;
    }

    pub fn last_offset(&self) -> Offset {
        self.entries[0].offset
    }
}

/// By the committed records.
#[derive(Clone, Default)]
pub(crate) struct Sequences {
    histories: BTreeMap<Key, History>,
    next_pruning: UnixMillis,
}

impl Sequences {
    pub fn get(&self, key: &Key) -> Option<&History> {
        self.histories.get(key)
    }

    pub fn add(&mut self, topic: TopicId, stamp: Stamp, span: Span, at: UnixMillis) {
        if self.next_pruning <= at || self.histories.len() >= BUNDLE_SEQUENCES_MAX {
            self.prune(at);
        }
        self.histories.entry((topic, stamp.producer())).or_default().add(stamp, span, at);
    }

    pub fn add_chunk(&mut self, topic: TopicId, chunk: &Chunk, span: Span, at: UnixMillis) {
        let stamp = Stamp::of_chunk(chunk);
        match chunk.is_last() {
            true => _ = self.histories.remove(&(topic, stamp.producer())),
            false => self.add(topic, stamp, span, at),
        }
    }

    /// At the limit a quarter goes, so that this is rare.
    fn prune(&mut self, now: UnixMillis) {
        let mut through = now - IDLE_TIME_MAX;
        if self.histories.len() >= BUNDLE_SEQUENCES_MAX {
            let mut times: Vec<_> = self.histories.values().map(|history| history.at).collect();
            through = through.max(*times.select_nth_unstable(BUNDLE_SEQUENCES_MAX / 4).1);
        }
        self.histories.retain(|_, history| history.at > through);
        self.next_pruning = now + PRUNE_INTERVAL;
    }

    pub fn remove_topic(&mut self, topic: TopicId) {
        self.histories.extract_if((topic, 0)..=(topic, u64::MAX), |_, _| true).for_each(drop);
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_count(self.histories.len());
        for (&(topic, producer), history) in &self.histories {
            for number in [topic.0, producer, history.epoch.into(), history.at.0, history.last_id] {
                out.put_number(number);
            }
            for Written { first, count, offset } in history.entries {
                [first.into(), count.into(), offset.0].into_iter().for_each(|n| out.put_number(n));
            }
        }
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let histories = reader.list(|reader| {
            let key = (TopicId(reader.number()?), reader.number()?);
            let mut history = History::empty(reader.number()?);
            (history.at, history.last_id) = (UnixMillis(reader.number()?), reader.number()?);
            for entry in &mut history.entries {
                let (first, count) = (reader.number()?, reader.number()?);
                *entry = Written { first, count, offset: Offset(reader.number()?) };
            }
            Ok((key, history))
        })?;
        Ok(Self { histories: histories.into_iter().collect(), next_pruning: UnixMillis(0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = (TopicId(1), 7);

    fn sequence(epoch: u16, first: u32) -> Sequence {
        Sequence { producer: KEY.1, epoch, first }
    }

    #[test]
    fn numbers_wrap_and_five_entries_are_remembered() {
        let (mut history, start) = (History::empty(3), SEQUENCE_MASK - 24);
        for index in 0..6 {
            let first = (start + 10 * index) & SEQUENCE_MASK;
            history.add(
                Stamp::Idempotent(sequence(3, first)),
                Span::new(Offset(index.into()), 10),
                UnixMillis(1),
            );
        }
        let check = |epoch, first| history.check(sequence(epoch, first), 10).map_err(|no| no.kind);
        assert_eq!([check(3, 35), check(4, 0)], [Ok(None); 2]);
        assert_eq!(check(3, start + 10), Ok(Some(Offset(1))));
        let gaps = [check(3, start), check(3, 36), check(4, 35)];
        assert_eq!(gaps, [Err(RefusalKind::OutOfSequence); 3]);
        assert_eq!(check(2, 35), Err(RefusalKind::Fenced));
    }

    #[test]
    fn a_producer_is_forgotten_after_a_day() {
        let (mut sequences, span, then) =
            (Sequences::default(), Span::new(Offset(0), 1), UnixMillis(5));
        sequences.add(KEY.0, Stamp::Idempotent(sequence(0, 0)), span, then);
        sequences.add(
            TopicId(2),
            Stamp::Idempotent(sequence(0, 0)),
            span,
            then + IDLE_TIME_MAX - PRUNE_INTERVAL,
        );
        assert!(sequences.get(&KEY).is_some());
        sequences.add(TopicId(2), Stamp::Idempotent(sequence(0, 1)), span, then + IDLE_TIME_MAX);
        assert!(sequences.get(&KEY).is_none());
    }

    #[test]
    fn at_the_limit_the_oldest_producers_are_forgotten() {
        let (mut sequences, limit) = (Sequences::default(), BUNDLE_SEQUENCES_MAX as u64);
        let stamp =
            |message| Stamp::of_chunk(&Chunk { message, index: 0, count: 2, previous: None });
        for number in 0..=limit {
            let at = UnixMillis(1 << 40) + Duration::from_millis(number / 100);
            sequences.add(TopicId(1), stamp(number), Span::new(Offset(number), 1), at);
        }
        let is_known = |number| sequences.get(&(TopicId(1), stamp(number).producer())).is_some();
        assert_eq!([0, limit / 2, limit].map(is_known), [false, true, true]);
        assert!(sequences.histories.len() < BUNDLE_SEQUENCES_MAX);
    }
}
