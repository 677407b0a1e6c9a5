//! The jobs that change a bundle's archive.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use swarmlog_archive::{Collection, Commit, Head, ObjectId, Transaction};
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{BundleId, UnixMillis};

use super::snapshot::SnapshotDraft;
use super::state::HotLedger;
use crate::job::Stores;
use crate::log::{Deframer, Record};
use crate::state::State;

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
    snapshot: SnapshotDraft,
    task: Task,
}

pub(crate) struct Uploaded {
    /// No earlier name may be used again, whatever the result.
    pub(super) next: Generation,
    pub(super) result: Result<Commit, StoreError>,
}

impl Upload {
    pub(super) fn new(state: &State, now: UnixMillis, next: Generation, task: Task) -> Self {
        let (bundle, head) = (state.bundle, state.tiers.head.clone());
        Self { bundle, head, next, snapshot: SnapshotDraft::of(state, now), task }
    }

    pub(super) fn run(self, stores: &Stores) -> Uploaded {
        let Self { bundle, head, mut next, snapshot, task } = self;
        let snapshot = snapshot.finish();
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
        let fed = deframer.feed(&frame, |bytes, _| {
            if let (Some((topic, entry)), Ok(())) = (Record::decode_logged_entry(bytes)?, &added) {
                added = transaction.add(topic, &entry, |visit| {
                    stores.converter.visit_terms(&entry.parcel.entry, entry.body, visit)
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
