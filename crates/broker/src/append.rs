//! Stages entries, each only once if it is numbered.

use std::collections::BTreeMap;

use swarmlog_model::limits::BUNDLE_SEQUENCES_MAX;
use swarmlog_model::{
    Answer, Appended, Chunk, Entry, Offset, Parcel, Refusal, RefusalKind, Sequence, Span, TopicId,
};

use crate::log::Record;
use crate::meter::Amount;
use crate::sequences::{History, Key, Stamp};
use crate::turn::Turn;

#[derive(Default)]
pub(crate) struct Appends {
    /// The histories that are ahead of the committed ones.
    staged: BTreeMap<Key, History>,
    /// Set while nothing more may be stored.
    pub pause: Option<Refusal>,
}

impl Appends {
    /// Whether the topic, which exists, takes an entry now.
    pub fn admit(&self, turn: &mut Turn, topic: TopicId) -> Answer {
        let limit = turn.capacity.timers;
        if turn.state.delays.is_full_for(topic, limit) {
            let reason = format!("the bundle has its limit of {limit} delayed messages");
            return Err(RefusalKind::OverQuota.because(reason));
        }
        let topic = turn.state.topics.get_mut(&topic).expect("it exists");
        if topic.is_terminating || topic.is_terminated {
            return Err(RefusalKind::Terminated.because("the topic is terminated"));
        }
        self.pause.clone().or_else(|| topic.live(turn.policies).refusal()).map_or(Ok(()), Err)
    }

    pub fn history(&self, turn: &Turn, key: Key) -> Option<History> {
        self.staged.get(&key).or_else(|| turn.state.sequences.get(&key)).copied()
    }

    /// The index and offset of the latest chunk of a message that has begun and not ended.
    pub fn latest_chunk(&self, turn: &Turn, topic: TopicId, of: &Chunk) -> Option<(u32, Offset)> {
        let history = self.history(turn, (topic, Stamp::of_chunk(of).producer()))?;
        let latest = Chunk { index: history.last_id as u32, ..*of };
        (!latest.is_last()).then_some((latest.index, history.last_offset()))
    }

    /// For an entry without a producer. The answer must wait behind the log, since an entry that
    /// it names may only be staged.
    pub fn append(
        &mut self,
        turn: &mut Turn,
        topic: TopicId,
        sequence: Option<Sequence>,
        entry: Entry,
    ) -> Answer<Appended> {
        let topic_start = turn.live_topic(topic)?.kept().start;
        let known = sequence.and_then(|sequence| self.history(turn, (topic, sequence.producer)));
        // One that is not known may have been forgotten, and so may be anywhere, unless the topic
        // never held anything.
        let is_new = turn.live_topic(topic)?.staged_end == Offset(0);
        let expected = known.or(sequence.filter(|_| is_new).map(|it| History::empty(it.epoch)));
        if let Some((expected, sequence)) = expected.zip(sequence)
            && let Some(offset) = expected.check(sequence, entry.count)?
        {
            return Ok(Appended { offset, topic_start });
        }
        if let Err(refusal) = self.admit(turn, topic) {
            // Its next entry is on the way, and must not overtake this one if there is room then.
            if let Some(sequence) = sequence.filter(|_| known.is_none()) {
                if self.staged.len() >= BUNDLE_SEQUENCES_MAX {
                    self.staged.retain(|_, history| !history.is_empty());
                }
                self.staged.insert((topic, sequence.producer), History::expecting(sequence));
            }
            return Err(refusal);
        }
        let offset = self.stage(turn, topic, entry, sequence.map(Stamp::Idempotent));
        Ok(Appended { offset, topic_start })
    }

    /// Gives an entry that was admitted its offset.
    pub fn stage(
        &mut self,
        turn: &mut Turn,
        id: TopicId,
        mut entry: Entry,
        stamp: Option<Stamp>,
    ) -> Offset {
        if let Some(chunk) = entry.chunk.as_mut().filter(|chunk| chunk.index > 0) {
            chunk.previous = self.latest_chunk(turn, id, chunk).map(|(_, offset)| offset);
        }
        let (topic, now) = (turn.state.topics.get_mut(&id).expect("it exists"), turn.now);
        let (span, amount) =
            (Span::new(topic.staged_end, entry.count), Amount::of(entry.count, entry.body.len()));
        topic.staged_end = span.end;
        turn.received(id, amount);
        for stamp in stamps(&entry, stamp) {
            let mut history = self.history(turn, (id, stamp.producer())).unwrap_or_default();
            history.add(stamp, span, now);
            self.staged.insert((id, stamp.producer()), history);
        }
        let parcel = Parcel { offset: span.start, entry };
        turn.log.stage(Record::Entry { topic: id, parcel, broker_time: now, stamp }, now);
        span.start
    }

    pub fn committed(&mut self, record: &Record) {
        let Record::Entry { topic, parcel, stamp, .. } = record else { return };
        for key in stamps(&parcel.entry, *stamp).map(|stamp| (*topic, stamp.producer())) {
            if self.staged.get(&key).is_some_and(|history| history.last_offset() == parcel.offset) {
                self.staged.remove(&key);
            }
        }
    }
}

fn stamps(entry: &Entry, of_producer: Option<Stamp>) -> impl Iterator<Item = Stamp> + use<> {
    of_producer.into_iter().chain(entry.chunk.as_deref().map(Stamp::of_chunk))
}
