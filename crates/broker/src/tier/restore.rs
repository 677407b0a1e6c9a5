//! Makes a bundle anew from its newest head.
//!
//! The bucket cannot know what was given out after that head, so offsets, topic ids and epochs
//! all jump ahead. The jump is written to the bucket first, and so a second restore jumps again.

use std::sync::Arc;

use swarmlog_archive::{Catalog, HeadContent, SavedTopic, Takeover};
use swarmlog_model::encoding::{Malformed, Reader};
use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{BundleId, Offset, Span, TopicName, UnixMillis};

use super::upload::{Task, Upload};
use crate::bookmarks::GroupBookmarks;
use crate::cursor::Cursor;
use crate::delays::TopicDelays;
use crate::durable;
use crate::index::{Section, TopicIndex};
use crate::job::Stores;
use crate::state::{State, Subscription, SubscriptionId};
use crate::topic::Topic;

/// Twelve days of a million messages a second on one topic.
pub(crate) const OFFSET_JUMP: u64 = 1 << 40;
const TOPIC_SERIAL_JUMP: u32 = 1 << 22;
const EPOCH_JUMP: u64 = 1 << 16;

/// What a restore has brought back, and what it lacks.
#[derive(Debug, Default)]
pub struct Restored {
    pub topics: usize,
    pub subscriptions: usize,
    pub messages: u64,
    /// Nothing from after this is known. `None` if the bundle had archived nothing.
    pub as_of: Option<UnixMillis>,
    /// Offsets that had been given out by then, and were not yet archived.
    pub lost: Vec<(TopicName, Span)>,
}

pub fn restore(
    bundle: BundleId,
    takeover: &Takeover,
    now: UnixMillis,
    stores: &Stores,
) -> Result<Restored, StoreError> {
    let catalog = stores.archive.newest_catalog(bundle)?;
    let epoch = catalog.as_ref().map_or(0, |catalog| catalog.head.generation().epoch);
    // With the term, an attempt that failed has not taken the name of the next one's head.
    let epoch = takeover.term().saturating_add(u64::from(epoch) + EPOCH_JUMP);
    let next = Generation { epoch: epoch.try_into().map_err(|_| worn_out(bundle))?, serial: 0 };
    let (state, restored) = resume(bundle, catalog, OFFSET_JUMP, (next, now), stores)?;
    durable::install(&state, next.epoch, stores).map(|()| restored)
}

/// Makes a state of a head, and writes the next head of that. With a `jump` of 0, nothing may
/// have been given out that the head does not know of.
pub(crate) fn resume(
    bundle: BundleId,
    catalog: Option<Catalog>,
    jump: u64,
    (next, now): (Generation, UnixMillis),
    stores: &Stores,
) -> Result<(State, Restored), StoreError> {
    let (mut state, mut restored) = (State::new(bundle), Restored::default());
    if let Some(Catalog { head, content }) = catalog {
        restored = rebuild(&mut state, &content, jump)
            .map_err(|fault| fault.within(format_args!("the head of bundle {bundle}")))?;
        state.tiers.head = Some(Arc::new(head));
    }
    if jump > 0 {
        let serial = state.last_topic_serial.checked_add(TOPIC_SERIAL_JUMP);
        state.last_topic_serial = serial.ok_or_else(|| worn_out(bundle))?;
    }
    let commit = Upload::new(&state, now, next, Task::Ingest(Vec::new(), now)).run(stores).result?;
    (state.tiers.head, state.tiers.doomed) = (Some(Arc::new(commit.head)), commit.released);
    // Whatever was waiting for its purge.
    state.tiers.tidy_at = Some(now);
    Ok((state, restored))
}

fn worn_out(bundle: BundleId) -> StoreError {
    StoreError::Denied(format!("bundle {bundle} has been restored too often"))
}

fn rebuild(state: &mut State, content: &HeadContent, jump: u64) -> Result<Restored, Malformed> {
    let snapshot = &content.snapshot;
    let mut restored = Restored {
        topics: snapshot.topics.len(),
        subscriptions: snapshot.cursors.len(),
        as_of: Some(snapshot.taken_at),
        ..Restored::default()
    };
    state.last_topic_serial = snapshot.last_topic_serial;
    state.groups = GroupBookmarks::decode(&mut Reader::new(&snapshot.groups))?;
    for (&id, saved) in &snapshot.topics {
        let archived = content.archived.get(&id).copied().unwrap_or_default();
        let reach = archived.reach();
        let lost =
            Span { start: saved.skip_gaps(reach.end.max(saved.start.offset)), end: saved.end };
        restored.lost.extend((lost.start < lost.end).then(|| (saved.name.clone(), lost)));
        restored.messages += saved.messages_between(saved.start.offset.max(saved.cut), reach.end);
        let index =
            TopicIndex::of_roots(Vec::from_iter(archived.last.map(|_| Section::archived(reach))));
        let topic =
            Topic::of_parts(saved.name.clone(), archived.last, gaps(saved, reach.end, jump), index);
        let (start, cut) = (saved.start.min(reach.mark()), saved.cut.min(reach.end));
        state.add_topic(
            id,
            Topic {
                start,
                cut,
                formats: saved.formats,
                is_terminated: saved.is_terminated,
                epoch: saved.epoch.saturating_add(if jump > 0 { EPOCH_JUMP } else { 0 }),
                ..topic
            },
        );
        if !saved.timers.is_empty() {
            state.delays.replace(id, TopicDelays::decode(&mut Reader::new(&saved.timers))?);
        }
    }
    for (saved, id) in snapshot.cursors.iter().zip(1..) {
        let (topic, name) = (saved.topic, saved.subscription.clone());
        let cursor = Cursor::decode(&mut Reader::new(&saved.cursor))?;
        state.add_subscription(SubscriptionId(id), Subscription::new(topic, name, true, cursor));
    }
    Ok(restored)
}

/// The earlier gaps, and a new one from the archive's end to beyond all that was given out.
fn gaps(saved: &SavedTopic, archived_end: Offset, jump: u64) -> Box<[Span]> {
    if !saved.name.is_persistent() {
        return Box::default();
    }
    let given_out = saved.gaps.last().map_or(saved.end, |gap| gap.end.max(saved.end));
    let new = Span { start: archived_end, end: Offset(given_out.0.saturating_add(jump)) };
    let earlier = saved.gaps.iter().copied().filter(|gap| gap.end <= new.start);
    earlier.chain((new.start < new.end).then_some(new)).collect()
}
