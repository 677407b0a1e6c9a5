//! The jobs that change a bundle's archive.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;
use swarmlog_archive::{
    Collection, Commit, Head, LoggedEntry, ObjectId, SavedCursor, SavedTopic, Snapshot, Transaction,
};
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{BundleId, TopicId, UnixMillis};

use super::state::HotLedger;
use crate::delays::{Delays, TopicDelays};
use crate::groups::Groups;
use crate::job::Stores;
use crate::log::{Deframer, Record};
use crate::state::{State, Subscription};

pub(super) enum Task {
    /// With no ledgers, it only saves the topics and cursors. All entries that arrived before the
    /// time have expired.
    Ingest(Vec<HotLedger>, UnixMillis),
    Tidy {
        purges_all: bool,
    },
}

pub(crate) struct Upload {
    bundle: BundleId,
    head: Option<Arc<Head>>,
    next: Generation,
    snapshot: Snapshot,
    /// These four join the snapshot off the bundle's task.
    topics: Vec<(TopicId, SavedTopic)>,
    subscriptions: Vec<Subscription>,
    delays: Delays,
    groups: Groups,
    task: Task,
}

pub(crate) struct Uploaded {
    /// No earlier name may be used again, whatever the result.
    pub(super) next: Generation,
    pub(super) result: Result<Commit, StoreError>,
}

impl Upload {
    pub(super) fn new(state: &State, now: UnixMillis, next: Generation, task: Task) -> Self {
        let topics = state.topics.iter().map(|(&id, topic)| {
            let (name, gaps) = (topic.name.clone(), topic.gaps.to_vec());
            (
                id,
                SavedTopic {
                    name,
                    start: topic.start,
                    cut: topic.cut,
                    is_terminated: topic.is_terminated,
                    epoch: topic.epoch,
                    timers: Vec::new(),
                    formats: topic.formats,
                    end: topic.end(),
                    gaps,
                },
            )
        });
        let (topics, last_topic_serial) = (topics.collect(), state.last_topic_serial);
        let snapshot = Snapshot { taken_at: now, last_topic_serial, ..Snapshot::default() };
        let subscriptions =
            state.subscriptions.values().filter(|one| one.durable).cloned().collect();
        let (bundle, head) = (state.bundle, state.tiers.head.clone());
        Self {
            bundle,
            head,
            next,
            snapshot,
            topics,
            subscriptions,
            delays: state.delays.clone(),
            groups: state.groups.clone(),
            task,
        }
    }

    pub(super) fn run(self, stores: &Stores) -> Uploaded {
        let Self {
            bundle,
            head,
            mut next,
            mut snapshot,
            topics,
            subscriptions,
            delays,
            groups,
            task,
        } = self;
        groups.encode(&mut snapshot.groups);
        snapshot.topics = topics.into_iter().collect();
        for (id, saved) in snapshot.topics.iter_mut().filter(|(id, _)| delays.of(**id).is_some()) {
            TopicDelays::encode(delays.of(*id), &mut saved.timers);
        }
        // The copy keeps timers alive that run out during the upload.
        drop(delays);
        for Subscription { topic, name: subscription, cursor: live, .. } in subscriptions {
            let mut cursor = Vec::new();
            live.encode(&mut cursor);
            snapshot.cursors.push(SavedCursor { topic, subscription, cursor });
        }
        let result = stores.archive.save_settings(&*stores.metadata).and_then(|()| {
            let mut transaction =
                Transaction::begin(&stores.archive, bundle, head.as_deref(), &mut next, snapshot)?;
            match task {
                Task::Ingest(ledgers, dead_before) => {
                    for ledger in ledgers {
                        match ingest(stores, &ledger, &mut transaction) {
                            Err(StoreError::Damaged(error)) if ledger.last_at < dead_before => {
                                tracing::warn!(error, "passing over a ledger that has expired");
                            }
                            ingested => ingested?,
                        }
                    }
                }
                Task::Tidy { purges_all } => transaction.tidy(purges_all)?,
            }
            transaction.finish()
        });
        Uploaded { next, result }
    }
}

/// Fails unless it finds every entry that was applied from the ledger.
fn ingest(
    stores: &Stores,
    ledger: &HotLedger,
    transaction: &mut Transaction,
) -> Result<(), StoreError> {
    let (mut deframer, mut entries_left) = (Deframer::new(ledger.id), ledger.entries);
    let blame = |fault: Malformed| fault.within(format_args!("ledger {}", ledger.id));
    stores.ledgers.scan(ledger.id, None, &mut |frame| {
        let mut added = Ok(());
        let fed = deframer.feed(&frame, |bytes, place| {
            let mut body = &[][..];
            let record = Record::decode(bytes, |found| {
                body = found;
                Bytes::new()
            })?;
            if let (Record::Entry { topic, parcel, broker_time, .. }, Ok(())) = (record, &added) {
                let entry = LoggedEntry { parcel, body, broker_time, log_bytes: place.length };
                added = transaction.add(topic, &entry, |visit| {
                    stores.converter.visit_terms(&entry.parcel.entry, body, visit)
                });
                entries_left = entries_left.saturating_sub(1);
            }
            Ok(())
        });
        fed.map_err(blame).and(added)?;
        Ok(if entries_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    (entries_left == 0).then_some(()).ok_or_else(|| blame(Malformed::Truncated))
}

pub(crate) struct Collect {
    pub(super) bundle: BundleId,
    pub(super) head: Option<Arc<Head>>,
    pub(super) doomed: Vec<ObjectId>,
    pub(super) sweep: Option<Range<Generation>>,
}

impl Collect {
    pub(super) fn run(self, stores: &Stores) -> Result<Collection, StoreError> {
        // The commit that released them must not be one that a power loss can undo.
        stores.ledgers.sync()?;
        stores.archive.check_owner(&*stores.metadata)?;
        stores.archive.collect(self.bundle, self.head.as_deref(), self.doomed, self.sweep)
    }
}
