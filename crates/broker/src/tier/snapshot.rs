//! What a head keeps of the state. It is copied on the bundle's task, and encoded off it.

use swarmlog_archive::{SavedCursor, SavedTopic, Snapshot};
use swarmlog_model::{TopicId, UnixMillis};

use crate::bookmarks::GroupBookmarks;
use crate::delays::{Delays, TopicDelays};
use crate::state::{State, Subscription};
use crate::topic::Topic;

pub(crate) struct SnapshotDraft {
    taken_at: UnixMillis,
    last_topic_serial: u32,
    topics: Vec<(TopicId, SavedTopic)>,
    subscriptions: Vec<Subscription>,
    delays: Delays,
    groups: GroupBookmarks,
}

impl SnapshotDraft {
    pub fn of(state: &State, now: UnixMillis) -> Self {
        let durable = state.subscriptions.values().filter(|one| one.durable);
        Self {
            taken_at: now,
            last_topic_serial: state.last_topic_serial,
            topics: state.topics.iter().map(|(id, topic)| (*id, saved(topic))).collect(),
            subscriptions: durable.cloned().collect(),
            delays: state.delays.clone(),
            groups: state.groups.clone(),
        }
    }

    pub fn finish(self) -> Snapshot {
        let Self { taken_at, last_topic_serial, topics, subscriptions, delays, groups } = self;
        let topics = topics.into_iter().collect();
        let mut snapshot = Snapshot { taken_at, last_topic_serial, topics, ..Snapshot::default() };
        groups.encode(&mut snapshot.groups);
        for (id, saved) in snapshot.topics.iter_mut().filter(|(id, _)| delays.of(**id).is_some()) {
            TopicDelays::encode(delays.of(*id), &mut saved.timers);
        }
        for Subscription { topic, name: subscription, cursor: live, .. } in subscriptions {
            let mut cursor = Vec::new();
            live.encode(&mut cursor);
            snapshot.cursors.push(SavedCursor { topic, subscription, cursor });
        }
        snapshot
    }
}

fn saved(topic: &Topic) -> SavedTopic {
    SavedTopic {
        name: topic.name.clone(),
        start: topic.start,
        cut: topic.cut,
        is_terminated: topic.is_terminated,
        epoch: topic.epoch,
        timers: Vec::new(),
        formats: topic.formats,
        end: topic.end(),
        gaps: topic.gaps.to_vec(),
    }
}
