//! Which entries are delayed, and until when. It holds no payloads, and all the subscriptions of a
//! topic share it.
//!
//! That a timer has run out is not logged: after a restart it runs out again.

mod timers;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use swarmlog_model::encoding::{Malformed, Reader};
use swarmlog_model::limits::BUNDLE_TIMERS_MAX;
use swarmlog_model::{Offset, Span, TopicId, UnixMillis};

use self::timers::{Timer, Timers};
use crate::offset_set::OffsetSet;

#[derive(Clone, Default)]
pub(crate) struct TopicDelays {
    waiting: Timers,
    /// Those that have come due, for as long as TTL must spare them.
    recent: Timers,
}

impl TopicDelays {
    pub fn waiting(&self) -> &OffsetSet {
        self.waiting.offsets()
    }

    /// TTL counts from the time at which an entry is due.
    pub fn spared_by_ttl(&self) -> [&OffsetSet; 2] {
        [self.waiting.offsets(), self.recent.offsets()]
    }

    pub fn encode(delays: Option<&Self>, out: &mut Vec<u8>) {
        let none = Self::default();
        let Self { waiting, recent } = delays.unwrap_or(&none);
        waiting.encode(out);
        recent.encode(out);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self { waiting: Timers::decode(reader)?, recent: Timers::decode(reader)? })
    }

    fn next_due(&self) -> Option<UnixMillis> {
        self.waiting.first().map(Timer::due)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Delays {
    by_topic: FxHashMap<TopicId, TopicDelays>,
    /// Each topic's first timer.
    next: BTreeSet<(UnixMillis, TopicId)>,
    waiting: usize,
    recent: usize,
    /// How far the wall clock, which due times go by, is ahead of the bundle's.
    pub skew_millis: i64,
}

impl Delays {
    pub fn of(&self, topic: TopicId) -> Option<&TopicDelays> {
        self.by_topic.get(&topic)
    }

    /// Whether the topic must take no more for now.
    pub fn is_full_for(&self, topic: TopicId, limit: usize) -> bool {
        self.waiting >= limit && self.of(topic).is_some_and(|own| own.waiting.len() > 0)
    }

    pub fn next_due(&self) -> Option<UnixMillis> {
        self.next.first().map(|(due, _)| UnixMillis(due.0.saturating_sub_signed(self.skew_millis)))
    }

    fn on_the_wall(&self, time: UnixMillis) -> UnixMillis {
        UnixMillis(time.0.saturating_add_signed(self.skew_millis))
    }

    pub fn add(&mut self, topic: TopicId, due: UnixMillis, span: Span) {
        self.change(topic, |delays| delays.waiting.push(Timer::new(due, span)));
    }

    /// Adds the timers of `other` that are not waiting here.
    pub fn merge(&mut self, topic: TopicId, mut other: TopicDelays) {
        self.change(topic, |delays| {
            while let Some(timer) = other.waiting.pop_due(UnixMillis(u64::MAX)) {
                if !delays.waiting().contains(timer.span().start) {
                    delays.waiting.push(timer);
                }
            }
        });
    }

    pub fn replace(&mut self, topic: TopicId, new: TopicDelays) {
        self.change(topic, |delays| *delays = new);
    }

    pub fn pop_due(&mut self, now: UnixMillis) -> Option<(TopicId, Span)> {
        let (now, has_room) = (self.on_the_wall(now), self.recent < BUNDLE_TIMERS_MAX);
        let &(_, topic) = self.next.first().filter(|(due, _)| *due <= now)?;
        self.change(topic, |delays| {
            let timer = delays.waiting.pop_due(now)?;
            if has_room {
                delays.recent.push(timer);
            }
            Some((topic, timer.span()))
        })
    }

    /// Forgets up to `count_max` of those that were due by `time`, and says whether more are left.
    pub fn forget_due_by(&mut self, topic: TopicId, time: UnixMillis, count_max: usize) -> bool {
        let time = self.on_the_wall(time);
        self.change(topic, |delays| (0..count_max).all(|_| delays.recent.pop_due(time).is_some()))
    }

    /// TTL has nothing to spare of what every subscription has finished with.
    pub fn forget_recent_before(&mut self, topic: TopicId, floor: Offset) {
        self.change(topic, |delays| delays.recent.forget_before(floor));
    }

    pub fn forget_before(&mut self, topic: TopicId, start: Offset) {
        if self.by_topic.contains_key(&topic) {
            self.change(topic, |delays| {
                delays.waiting.forget_before(start);
                delays.recent.forget_before(start);
            });
        }
    }

    fn change<T>(&mut self, topic: TopicId, change: impl FnOnce(&mut TopicDelays) -> T) -> T {
        let delays = self.by_topic.entry(topic).or_default();
        let (waiting, recent, old_due) =
            (delays.waiting.len(), delays.recent.len(), delays.next_due());
        let result = change(delays);
        self.waiting = self.waiting + delays.waiting.len() - waiting;
        self.recent = self.recent + delays.recent.len() - recent;
        if delays.next_due() != old_due {
            old_due.map(|due| self.next.remove(&(due, topic)));
            self.next.extend(delays.next_due().map(|due| (due, topic)));
        }
        if delays.waiting.len() + delays.recent.len() == 0 {
            self.by_topic.remove(&topic);
        }
        result
    }
}
