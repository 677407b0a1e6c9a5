//! Moves a bundle's data on: from the log to the archive, off the hot tier, and out of both.
//!
//! All of it is driven by the committed state and a timer, never by traffic, so it resumes by
//! itself after any failure or restart. The order is: upload, verify, commit in the log, trim.

mod archivist;
mod expiry;
mod flush;
mod inventory;
mod restore;
mod snapshot;
mod state;
mod upload;

use std::cell::LazyCell;
use std::time::Duration;

use swarmlog_archive::Collection;
use swarmlog_model::store::{LedgerId, StoreError};
use swarmlog_model::{BundleId, RequestId, SessionId, UnixMillis};

use self::archivist::Archivist;
use self::expiry::{Expiry, Probe};
use self::flush::Flushes;
pub use self::inventory::{Inventory, Stocktake};
pub(crate) use self::restore::{OFFSET_JUMP, resume};
pub use self::restore::{Restored, restore};
pub(crate) use self::snapshot::SnapshotDraft;
use self::state::HotLedger;
pub(crate) use self::state::{Archived, Collected, HotStart, Tiers};
use self::upload::{Collect, Upload, Uploaded};
use crate::durable::{Owner, Upkeep};
use crate::job::{Finished, Lane, Stores, Work};
use crate::log::Record;
use crate::turn::Turn;
use crate::{BundleOptions, HotLimits};

/// While a bundle has hot entries, what other bundles write can push them out.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) enum TierWork {
    Upload(Box<Upload>),
    Collect(Collect),
    Probe(Probe),
}

pub(crate) enum TierDone {
    Upload(Uploaded),
    Collect(Result<Collection, StoreError>),
    Probe(Probe),
}

impl TierWork {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Upload(_) | Self::Collect(_) => Lane::Upload,
            Self::Probe(probe) => probe.lane(),
        }
    }

    pub fn run(self, stores: &Stores) -> Finished {
        Finished::Tiering(match self {
            Self::Upload(upload) => TierDone::Upload(upload.run(stores)),
            Self::Collect(collect) => TierDone::Collect(collect.run(stores)),
            Self::Probe(mut probe) => match probe.search(stores) {
                true => TierDone::Probe(probe),
                false => return Finished::Continue(Work::Tiering(Self::Probe(probe))),
            },
        })
    }
}

pub(crate) struct Tiering {
    archives: bool,
    limits: HotLimits,
    archivist: Archivist,
    expiry: Expiry,
    flushes: Flushes,
    /// Nothing is to be done before this, unless [`Self::wake`] is called.
    next_review: Option<UnixMillis>,
}

impl Tiering {
    pub fn new(owner: Owner, options: &BundleOptions) -> Self {
        Self {
            archives: options.archives,
            limits: options.hot.clone(),
            archivist: Archivist::new(owner, options.ledger_bytes_max),
            expiry: Expiry::new(options),
            flushes: Flushes::default(),
            next_review: Some(UnixMillis(0)),
        }
    }

    /// For a bundle that leaves this broker.
    pub fn forget(&self, bundle: BundleId) {
        self.limits.inventory.forget(bundle);
    }

    pub fn wake(&mut self) {
        self.next_review = Some(UnixMillis(0));
    }

    pub fn deadline(&self) -> Option<UnixMillis> {
        self.next_review
    }

    pub fn review(&mut self) {
        self.expiry.request_pass();
        self.wake();
    }

    pub fn flush(&mut self, session: SessionId, request: RequestId) {
        self.flushes.add(session, request);
        self.wake();
    }

    pub fn committed(&mut self, record: &Record) {
        match record {
            Record::Archived(_) | Record::Collected(_) => {
                self.archivist.committed();
                self.wake();
            }
            Record::TopicDeleted { .. } => self.wake(),
            // The first entries start the reviews, which report them.
            Record::Entry { broker_time, .. } => {
                let review = Some(*broker_time + REVIEW_INTERVAL);
                self.next_review = self.next_review.or(review).min(review);
            }
            _ => {}
        }
    }

    pub fn upkeep_finished(&mut self, turn: &mut Turn, failure: Option<&StoreError>) {
        failure.inspect(|failure| self.flushes.fail(turn, failure));
        self.wake();
    }

    pub fn finished(&mut self, turn: &mut Turn, done: TierDone) {
        let result = match done {
            TierDone::Upload(uploaded) => self.archivist.uploaded(turn, uploaded),
            TierDone::Collect(collected) => self.archivist.collected(turn, collected),
            TierDone::Probe(probe) => self.expiry.probed(turn, probe),
        };
        if let Err(failure) = result {
            self.flushes.fail(turn, &failure);
        }
        self.wake();
    }

    pub fn settle(&mut self, turn: &mut Turn, upkeep: &mut Upkeep) {
        if upkeep.is_closing {
            return self.flushes.abandon(turn);
        }
        if self.next_review.is_none_or(|review| turn.now < review) && !self.expiry.has_waited(turn)
        {
            return;
        }
        let Self { limits, archivist, expiry, flushes, .. } = self;
        if !self.archives {
            expiry.settle(turn);
            let kept =
                turn.state.tiers.ledgers.iter().find(|one| one.last_at >= expiry.dead_before());
            upkeep.trim_end = kept.map_or(turn.log.applied().ledger, |ledger| ledger.id);
            self.next_review = expiry.deadline(turn);
            return;
        }
        limits.inventory.report(turn.state.bundle, &turn.state.tiers);
        loop {
            expiry.settle(turn);
            archivist.settle(turn, expiry);
            upkeep.trim_end = trim_end(limits, turn, expiry.dead_before(), upkeep.is_store_full);
            if !flushes.advance(turn, expiry, archivist, upkeep) {
                break;
            }
        }
        let review = (!turn.state.tiers.ledgers.is_empty()).then(|| turn.now + REVIEW_INTERVAL);
        let deadlines = [review, expiry.deadline(turn), archivist.deadline(turn)];
        self.next_review = deadlines.into_iter().flatten().min();
    }
}

/// The first ledger that must stay in the hot tier.
fn trim_end(limits: &HotLimits, turn: &Turn, dead_before: UnixMillis, is_full: bool) -> LedgerId {
    let crowded_until = LazyCell::new(|| limits.inventory.crowded_until(limits.bytes?, turn.now));
    let may_go = |ledger: &HotLedger| {
        let has_waited = ledger.archived_at.is_some_and(|at| at + limits.deletion_lag <= turn.now);
        has_waited
            && (limits.age.is_some_and(|age| ledger.last_at + age <= turn.now)
                || ledger.last_at < dead_before
                || is_full
                || Some(ledger.last_at) <= *crowded_until)
    };
    let stays = turn.state.tiers.ledgers.iter().find(|ledger| !may_go(ledger));
    stays.map_or(turn.log.applied().ledger, |ledger| ledger.id)
}
