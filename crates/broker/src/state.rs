//! What the committed records add up to. [`State::apply`] serves both live traffic and replay.

use std::collections::HashMap;

use rustc_hash::FxHashMap;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::Slice;
use swarmlog_model::{
    BundleId, Mark, Offset, Reach, Span, SubscriptionName, TopicId, TopicName, UnixMillis, number,
};

use crate::bookmarks::GroupBookmarks;
use crate::cursor::Cursor;
use crate::delays::{Delays, TopicDelays};
use crate::log::Record;
use crate::meter::Meter;
use crate::sequences::Sequences;
use crate::tier::Tiers;
use crate::topic::Topic;

/// An entry counts as at least this much log, which bounds the index rows between checkpoints.
const ENTRY_BYTES_MIN: u64 = 1024;

number!(
    /// Unique within a bundle.
    pub(crate) SubscriptionId(u64)
);

#[derive(Clone)]
pub(crate) struct Subscription {
    pub topic: TopicId,
    pub name: SubscriptionName,
    pub durable: bool,
    pub cursor: Cursor,
    /// Of deliveries, from the first on.
    pub meter: Option<Box<Meter>>,
    /// When a sweep first found it without consumers. It is not stored.
    pub idle_since: Option<UnixMillis>,
}

impl Subscription {
    pub fn new(topic: TopicId, name: SubscriptionName, durable: bool, cursor: Cursor) -> Self {
        Self { topic, name, durable, cursor, meter: None, idle_since: None }
    }
}

pub(crate) struct State {
    pub bundle: BundleId,
    pub topics: FxHashMap<TopicId, Box<Topic>>,
    pub subscriptions: FxHashMap<SubscriptionId, Subscription>,
    /// With a keyed hash, because clients choose the names.
    topic_ids: HashMap<TopicName, TopicId>,
    pub last_topic_serial: u32,
    pub last_subscription: SubscriptionId,
    pub sequences: Sequences,
    pub delays: Delays,
    pub groups: GroupBookmarks,
    pub tiers: Tiers,
    /// Of all topics together.
    pub stored_bytes: u64,
    pub inflow: Meter,
    pub outflow: Meter,
    /// How much log has been applied since the checkpoint that this state was loaded from.
    pub applied_bytes: u64,
}

impl State {
    pub fn new(bundle: BundleId) -> Self {
        Self {
            bundle,
            topics: FxHashMap::default(),
            subscriptions: FxHashMap::default(),
            topic_ids: HashMap::new(),
            last_topic_serial: 0,
            last_subscription: SubscriptionId(0),
            sequences: Sequences::default(),
            delays: Delays::default(),
            groups: GroupBookmarks::default(),
            tiers: Tiers::default(),
            stored_bytes: 0,
            inflow: Meter::default(),
            outflow: Meter::default(),
            applied_bytes: 0,
        }
    }

    /// A topic that was given partitions later is their first, which has its place in the ring.
    pub fn topic_named(&self, name: &TopicName) -> Option<TopicId> {
        let grown = || name.as_partition().filter(|(_, index)| *index == 0);
        self.topic_ids.get(name).or_else(|| self.topic_ids.get(grown()?.0)).copied()
    }

    pub fn subscription_named(
        &self,
        topic: TopicId,
        name: &SubscriptionName,
        durable: bool,
    ) -> Option<SubscriptionId> {
        self.topics.get(&topic)?.subscriptions.get(&(name.clone(), durable)).copied()
    }

    /// The lowest floor among the topic's subscriptions, if it has any.
    pub fn lowest_floor(&self, topic: &Topic, counts_readers: bool) -> Option<Offset> {
        let counted =
            topic.subscriptions.iter().filter(|((_, durable), _)| *durable || counts_readers);
        counted.map(|(_, id)| self.subscriptions[id].cursor.floor()).min()
    }

    /// Fails only on a record that this code cannot have staged.
    pub fn apply(&mut self, record: &Record, place: Option<Slice>) -> Result<(), Malformed> {
        self.applied_bytes += place.map_or(0, |place| place.length.into());
        if let Some(place) = place {
            // After a clock has gone back, a topic's times stay ahead, and its ledger's must too.
            let earlier = match record {
                Record::Entry { topic, .. } => {
                    self.topics.get(topic).map(|topic| topic.index.reach())
                }
                _ => None,
            };
            self.tiers.apply(record, place, earlier.unwrap_or_default().broker_time);
        }
        match record {
            Record::Entry { topic: id, parcel, broker_time, stamp } => {
                let unknown = || Malformed::invalid(format!("topic {id} does not exist"));
                let place = place.expect("entries are always written");
                self.topics.get_mut(id).ok_or_else(unknown)?.append(parcel, *broker_time, place)?;
                self.stored_bytes += u64::from(place.length);
                if let Some(stamp) = stamp {
                    self.sequences.add(*id, *stamp, parcel.span(), *broker_time);
                }
                if let Some(chunk) = &parcel.entry.chunk {
                    self.sequences.add_chunk(*id, chunk, parcel.span(), *broker_time);
                }
                if parcel.entry.due.0 > 0 {
                    self.delays.add(*id, parcel.entry.due, parcel.span());
                }
                self.applied_bytes += ENTRY_BYTES_MIN.saturating_sub(place.length.into());
            }
            Record::TopicCreated { topic, name } => {
                self.add_topic(*topic, Topic::new(name.clone()))
            }
            Record::TopicDeleted { topic } => self.remove_topic(*topic),
            Record::Expired { topic, start, first } => self.expire(*topic, *start, *first),
            Record::Truncated { topic: id, before } => {
                if let Some(topic) = self.topics.get_mut(id) {
                    topic.cut = topic.cut.max(*before);
                    self.pass_cursors(*id, *before);
                }
            }
            Record::Terminated { topic } => {
                self.topics.entry(*topic).and_modify(|topic| topic.is_terminated = true);
            }
            Record::EpochRaised { topic, epoch } => {
                self.topics.entry(*topic).and_modify(|topic| topic.epoch = topic.epoch.max(*epoch));
            }
            Record::GroupChanged { name, change } => self.groups.apply(name, change),
            Record::SubscriptionCreated { id, topic, name, floor } => {
                self.add_subscription(
                    *id,
                    Subscription::new(*topic, name.clone(), true, Cursor::at(*floor)),
                );
            }
            Record::SubscriptionDeleted { id } => self.remove_subscription(*id),
            Record::Acknowledged { id, spans } => self.change_cursor(*id, |cursor| {
                spans.iter().for_each(|span| cursor.acknowledge(*span));
            }),
            Record::Returned { id, spans } => self.change_cursor(*id, |cursor| {
                spans.iter().for_each(|span| cursor.count_return(*span));
            }),
            Record::CursorReset { id, floor } => {
                if let Some(subscription) = self.subscriptions.get_mut(id) {
                    subscription.cursor = self.topics[&subscription.topic].fit(Cursor::at(*floor));
                }
            }
            Record::Archived(_) | Record::Collected(_) => {}
        }
        Ok(())
    }

    fn expire(&mut self, id: TopicId, start: Mark, first: Reach) {
        let may_pass = |topic: &Topic| {
            self.lowest_floor(topic, false).is_none_or(|floor| start.offset <= floor)
        };
        if !self.topics.get(&id).is_some_and(|topic| topic.start < start && may_pass(topic)) {
            return;
        }
        let topic = self.topics.get_mut(&id).expect("it was just found");
        self.stored_bytes -= topic.stored_bytes();
        (topic.start, topic.first) = (start, first);
        self.stored_bytes += topic.stored_bytes();
        // Readers are not in the log, and so cannot hold a record back.
        self.pass_cursors(id, start.offset);
    }

    fn pass_cursors(&mut self, topic: TopicId, end: Offset) {
        self.delays.forget_before(topic, end);
        for id in self.topics[&topic].subscriptions.values() {
            let cursor = &mut self.subscriptions.get_mut(id).expect("it is listed").cursor;
            cursor.acknowledge(Span { start: Offset(0), end });
        }
    }

    fn remove_topic(&mut self, id: TopicId) {
        if let Some(topic) = self.topics.remove(&id) {
            self.topic_ids.remove(&topic.name);
            self.sequences.remove_topic(id);
            self.delays.replace(id, TopicDelays::default());
            self.stored_bytes -= topic.stored_bytes();
            topic.subscriptions.values().for_each(|id| drop(self.subscriptions.remove(id)));
        }
    }

    pub fn add_topic(&mut self, id: TopicId, topic: Topic) {
        self.last_topic_serial = self.last_topic_serial.max(id.serial());
        if *self.topic_ids.entry(topic.name.clone()).or_insert(id) == id {
            self.stored_bytes += topic.stored_bytes();
            self.topics.insert(id, Box::new(topic));
        }
    }

    /// Has no effect if the name is taken, or the topic has been deleted.
    pub fn add_subscription(&mut self, id: SubscriptionId, mut subscription: Subscription) {
        self.last_subscription = self.last_subscription.max(id);
        let Some(topic) = self.topics.get_mut(&subscription.topic) else { return };
        let key = (subscription.name.clone(), subscription.durable);
        if *topic.subscriptions.entry(key).or_insert(id) == id {
            subscription.cursor = topic.fit(subscription.cursor);
            self.subscriptions.insert(id, subscription);
        }
    }

    pub fn remove_subscription(&mut self, id: SubscriptionId) {
        if let Some(removed) = self.subscriptions.remove(&id)
            && let Some(topic) = self.topics.get_mut(&removed.topic)
        {
            topic.subscriptions.remove(&(removed.name, removed.durable));
        }
    }

    /// A record may follow the deletion of its subscription, and then has no effect.
    fn change_cursor(&mut self, id: SubscriptionId, change: impl FnOnce(&mut Cursor)) {
        if let Some(subscription) = self.subscriptions.get_mut(&id) {
            change(&mut subscription.cursor);
        }
    }
}
