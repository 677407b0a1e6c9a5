//! What the committed records add up to. [`State::apply`] serves both live traffic and replay.

use std::collections::{BTreeMap, HashMap};

use rustc_hash::FxHashMap;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::Slice;
use swarmlog_model::{
    BundleId, LastEntry, Layout, Offset, Parcel, SubscriptionName, TopicId, TopicName, number,
};

use crate::cursor::Cursor;
use crate::index::{StoredIndex, TopicIndex};
use crate::log::Record;

/// An entry counts as at least this much log, which bounds the index rows between checkpoints.
const ENTRY_BYTES_MIN: u64 = 1024;

number!(
    /// Unique within a bundle.
    pub(crate) SubscriptionId(u64)
);

pub(crate) struct Topic {
    pub name: TopicName,
    pub last: Option<LastEntry>,
    /// The offset for the next entry. It runs ahead of [`Self::end`] while entries are staged.
    pub staged_end: Offset,
    pub index: TopicIndex,
    /// By name and durability: a reader's name cannot hide a durable subscription from replay.
    pub subscriptions: BTreeMap<(SubscriptionName, bool), SubscriptionId>,
}

impl Topic {
    pub fn new(name: TopicName, last: Option<LastEntry>, index: TopicIndex) -> Self {
        let staged_end = last.map_or(Offset(0), |last| last.span.end);
        Self { name, last, staged_end, index, subscriptions: BTreeMap::new() }
    }

    /// Where what readers may see ends.
    pub fn end(&self) -> Offset {
        self.last.map_or(Offset(0), |last| last.span.end)
    }
}

#[derive(Clone)]
pub(crate) struct Subscription {
    pub topic: TopicId,
    pub name: SubscriptionName,
    pub durable: bool,
    pub cursor: Cursor,
}

pub(crate) struct State {
    pub bundle: BundleId,
    pub topics: FxHashMap<TopicId, Box<Topic>>,
    pub subscriptions: FxHashMap<SubscriptionId, Subscription>,
    /// With a keyed hash, because clients choose the names.
    topic_ids: HashMap<TopicName, TopicId>,
    pub last_topic_serial: u32,
    pub last_subscription: SubscriptionId,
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
            applied_bytes: 0,
        }
    }

    pub fn topic_named(&self, name: &TopicName) -> Option<TopicId> {
        self.topic_ids.get(name).copied()
    }

    pub fn subscription_named(
        &self,
        topic: TopicId,
        name: &SubscriptionName,
        durable: bool,
    ) -> Option<SubscriptionId> {
        self.topics.get(&topic)?.subscriptions.get(&(name.clone(), durable)).copied()
    }

    pub fn stored_index(&self, topic: TopicId) -> StoredIndex {
        StoredIndex { bundle: self.bundle, topic, roots: self.topics[&topic].index.roots.clone() }
    }

    /// Fails only on a record that this code cannot have staged.
    pub fn apply(&mut self, record: &Record, place: Option<Slice>) -> Result<(), Malformed> {
        self.applied_bytes += place.map_or(0, |place| place.length.into());
        match record {
            Record::Entry { topic, parcel, .. } => {
                self.append(*topic, parcel, place.expect("entries are always written"))?;
            }
            Record::TopicCreated { topic, name } => {
                self.add_topic(*topic, Topic::new(name.clone(), None, TopicIndex::default()));
            }
            Record::SubscriptionCreated { id, topic, name, floor } => {
                let (topic, name, cursor) = (*topic, name.clone(), Cursor::at(*floor));
                self.add_subscription(*id, Subscription { topic, name, durable: true, cursor })?;
            }
            Record::SubscriptionDeleted { id } => self.remove_subscription(*id),
            Record::Acknowledged { id, spans } => self.change_cursor(*id, |cursor| {
                spans.iter().for_each(|span| cursor.acknowledge(*span));
            }),
            Record::Returned { id, spans } => self.change_cursor(*id, |cursor| {
                spans.iter().for_each(|span| cursor.count_return(*span));
            }),
            Record::CursorReset { id, floor } => {
                self.change_cursor(*id, |cursor| *cursor = Cursor::at(*floor));
            }
        }
        Ok(())
    }

    fn append(&mut self, id: TopicId, parcel: &Parcel, place: Slice) -> Result<(), Malformed> {
        let topic = self.topics.get_mut(&id).ok_or_else(|| unknown_topic(id))?;
        let (span, end) = (parcel.span(), topic.end());
        if span.start < end {
            return Err(Malformed::invalid(format!("entry {span} overlaps topic {id} at {end}")));
        }
        topic.last = Some(LastEntry { span, is_batch: parcel.entry.layout == Layout::Batch });
        topic.staged_end = topic.staged_end.max(span.end);
        topic.index.push(span, parcel.entry.publish_time, place);
        self.applied_bytes += ENTRY_BYTES_MIN.saturating_sub(place.length.into());
        Ok(())
    }

    pub fn add_topic(&mut self, id: TopicId, topic: Topic) {
        self.last_topic_serial = self.last_topic_serial.max(id.serial());
        if *self.topic_ids.entry(topic.name.clone()).or_insert(id) == id {
            self.topics.insert(id, Box::new(topic));
        }
    }

    pub fn add_subscription(
        &mut self,
        id: SubscriptionId,
        subscription: Subscription,
    ) -> Result<(), Malformed> {
        self.last_subscription = self.last_subscription.max(id);
        let topic = subscription.topic;
        let topic = self.topics.get_mut(&topic).ok_or_else(|| unknown_topic(topic))?;
        let key = (subscription.name.clone(), subscription.durable);
        if *topic.subscriptions.entry(key).or_insert(id) == id {
            self.subscriptions.insert(id, subscription);
        }
        Ok(())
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

fn unknown_topic(id: TopicId) -> Malformed {
    Malformed::invalid(format!("topic {id} was never created"))
}
