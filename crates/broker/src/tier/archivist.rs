//! Decides what to do next with the archive, one job at a time. Each kind of job backs off by
//! itself, so one that keeps failing does not starve the others.

use std::time::Duration;

use swarmlog_model::UnixMillis;
use swarmlog_model::store::{Generation, LedgerId, StoreError};

use super::TierWork;
use super::expiry::Expiry;
use super::state::{Archived, Collected, Counts, HotLedger, Tiers};
use super::upload::{Collect, Task, Upload, Uploaded};
use crate::durable::Owner;
use crate::job::Work;
use crate::log::Record;
use crate::turn::Turn;

const RETRY_AFTER: Duration = Duration::from_secs(1);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(30);
/// Damage does not pass by itself, and each attempt may upload a ledger in vain.
const DAMAGE_RETRY_AFTER_MAX: Duration = Duration::from_secs(600);
/// An upload that timed out can land after the sweep that was meant for it.
const FULL_SWEEP_INTERVAL: Duration = Duration::from_secs(24 * 3600);
const FIRST_FULL_SWEEP_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Chore {
    Collect = 0,
    Ingest = 1,
    Tidy = 2,
}

/// By their numbers, which is the order in which they take turns.
const CHORES: [Chore; 3] = [Chore::Collect, Chore::Ingest, Chore::Tidy];

#[derive(Clone, Copy, Default)]
struct Backoff {
    failures: u32,
    until: UnixMillis,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sweep {
    /// Since the last one, every upload has been committed.
    Needless,
    Recent,
    Full,
}

#[derive(Clone, Copy)]
enum Activity {
    Idle,
    Uploading {
        chore: Chore,
        through: LedgerId,
        covers: Counts,
        at: UnixMillis,
        is_purge: bool,
    },
    Collecting(Sweep),
    /// Until its record is applied, the state does not show what was done.
    Committing,
}

pub(super) struct Archivist {
    activity: Activity,
    last_chore: Chore,
    backoffs: [Backoff; 3],
    next: Generation,
    ingest_bytes_max: u64,
    /// The ledger being written when last seen, and the changes up to its beginning.
    sealed: (LedgerId, u64),
    sweep: Sweep,
    next_full_sweep: Option<UnixMillis>,
    /// Orphans that are newer than the head can go only behind a newer one.
    wants_head: bool,
    /// For a flush: tidy until nothing dead is left.
    wants_purge: bool,
}

impl Archivist {
    pub fn new(owner: Owner, ingest_bytes_max: u64) -> Self {
        Self {
            activity: Activity::Idle,
            last_chore: Chore::Tidy,
            backoffs: Default::default(),
            next: Generation { epoch: owner.epoch, serial: 0 },
            ingest_bytes_max,
            sealed: (LedgerId(0), 0),
            // The last owner may have died in an upload.
            sweep: Sweep::Recent,
            next_full_sweep: None,
            wants_head: false,
            wants_purge: false,
        }
    }

    pub fn stop_backing_off(&mut self) {
        self.backoffs = Default::default();
    }

    /// Starts on a head without any dead entry, and a sweep of everything.
    pub fn purge(&mut self) {
        (self.wants_purge, self.sweep) = (true, Sweep::Full);
        // A job that is running began too early to count.
        match &mut self.activity {
            Activity::Uploading { is_purge, .. } => *is_purge = false,
            Activity::Collecting(sweep) => *sweep = Sweep::Needless,
            Activity::Idle | Activity::Committing => {}
        }
    }

    pub fn is_purging(&self) -> bool {
        self.wants_purge || self.sweep != Sweep::Needless
    }

    /// Whether all that was released is deleted, and that is committed.
    pub fn is_settled(&self, tiers: &Tiers) -> bool {
        tiers.doomed.is_empty() && !matches!(self.activity, Activity::Committing)
    }

    pub fn settle(&mut self, turn: &mut Turn, expiry: &Expiry) {
        let open = turn.log.applied().ledger;
        if self.sealed.0 != open {
            self.sealed = (open, turn.state.tiers.counts.changes);
        }
        if self.next_full_sweep.is_none_or(|due| due <= turn.now) {
            let (sweep, pause) = match self.next_full_sweep {
                None => (self.sweep, FIRST_FULL_SWEEP_AFTER),
                Some(_) => (Sweep::Full, FULL_SWEEP_INTERVAL),
            };
            (self.sweep, self.next_full_sweep) = (sweep, Some(turn.now + pause));
        }
        let in_turn = CHORES.into_iter().cycle().skip(self.last_chore as usize + 1).take(3);
        let is_due = |chore: &Chore| self.due_at(*chore, turn).is_some_and(|at| at <= turn.now);
        // New data comes first. And a pass of retention is worth one round, not one per record.
        let is_behind = self.sealed_ledgers(turn).nth(1).is_some() && is_due(&Chore::Ingest);
        let may_tidy = self.wants_purge || (expiry.is_idle() && !is_behind);
        let chore = in_turn.filter(|chore| may_tidy || *chore != Chore::Tidy).find(is_due);
        if let Some(chore) = chore.filter(|_| matches!(self.activity, Activity::Idle)) {
            self.last_chore = chore;
            let work = self.start(chore, turn, expiry.dead_before());
            turn.run(Work::Tiering(work));
        }
    }

    pub fn deadline(&self, turn: &Turn) -> Option<UnixMillis> {
        let chores = CHORES.into_iter().filter_map(|chore| self.due_at(chore, turn));
        // What is due and not started waits for something that wakes us.
        chores.chain(self.next_full_sweep).filter(|at| *at > turn.now).min()
    }

    fn due_at(&self, chore: Chore, turn: &Turn) -> Option<UnixMillis> {
        let (tiers, at_once) = (&turn.state.tiers, |is_due: bool| is_due.then_some(UnixMillis(0)));
        let due = match chore {
            Chore::Collect => {
                let may_sweep =
                    self.sweep != Sweep::Needless && !self.wants_head && !self.wants_purge;
                at_once(may_sweep || !tiers.doomed.is_empty())
            }
            Chore::Ingest => at_once(
                self.sealed_ledgers(turn).next().is_some() || tiers.covered.changes < self.sealed.1,
            ),
            Chore::Tidy => {
                let has_losses = tiers.head.is_some() && tiers.covered.losses < tiers.counts.losses;
                at_once(has_losses || self.wants_head || self.wants_purge).or(tiers.tidy_at)
            }
        };
        due.map(|due| due.max(self.backoffs[chore as usize].until))
    }

    fn sealed_ledgers<'a>(&self, turn: &'a Turn) -> impl Iterator<Item = &'a HotLedger> + use<'a> {
        let open = turn.log.applied().ledger;
        turn.state.tiers.unarchived().filter(move |ledger| ledger.id < open)
    }

    fn start(&mut self, chore: Chore, turn: &Turn, dead_before: UnixMillis) -> TierWork {
        let tiers = &turn.state.tiers;
        let (mut through, mut covers) = (LedgerId(0), tiers.counts);
        let task = match chore {
            Chore::Collect => {
                let is_early = self.wants_head || self.wants_purge;
                let sweep = if is_early { Sweep::Needless } else { self.sweep };
                self.activity = Activity::Collecting(sweep);
                let after = if sweep == Sweep::Full { Generation::default() } else { tiers.swept };
                return TierWork::Collect(Collect {
                    bundle: turn.state.bundle,
                    head: tiers.head.clone(),
                    doomed: tiers.doomed.clone(),
                    sweep: (sweep != Sweep::Needless).then_some(after..self.next),
                });
            }
            Chore::Ingest => {
                let mut bytes = 0;
                let has_room = |ledger: &&HotLedger| {
                    let earlier = bytes;
                    bytes += ledger.bytes;
                    // The first head comes before any object, so objects without one mean damage.
                    tiers.head.is_some() && (earlier == 0 || bytes <= self.ingest_bytes_max)
                };
                let ledgers: Vec<_> =
                    self.sealed_ledgers(turn).take_while(has_room).copied().collect();
                through = ledgers.last().map_or(through, |ledger| ledger.id);
                // A first head holds nothing that was dead when it was written.
                covers.losses =
                    if tiers.head.is_some() { tiers.covered.losses } else { covers.losses };
                Task::Ingest(ledgers, dead_before)
            }
            Chore::Tidy => Task::Tidy { purges_all: self.wants_purge },
        };
        let is_purge = chore == Chore::Tidy && self.wants_purge;
        self.activity = Activity::Uploading { chore, through, covers, at: turn.now, is_purge };
        TierWork::Upload(Box::new(Upload::new(turn.state, turn.now, self.next, task)))
    }

    pub fn uploaded(&mut self, turn: &mut Turn, uploaded: Uploaded) -> Result<(), StoreError> {
        let Activity::Uploading { chore, through, covers, at, is_purge } = self.activity else {
            unreachable!("only an upload that was started can finish")
        };
        let has_named = std::mem::replace(&mut self.next, uploaded.next) < uploaded.next;
        if uploaded.result.as_ref().map_or(has_named, |commit| !commit.faults.is_empty()) {
            self.sweep = self.sweep.max(Sweep::Recent);
        }
        self.wants_head = uploaded.result.is_err() && (self.wants_head || has_named);
        let commit = self.conclude(turn, chore, uploaded.result)?;
        let pending = turn.state.tiers.tidy_at.filter(|_| chore == Chore::Ingest);
        let tidy_at = [pending, commit.tidy_at].into_iter().flatten().min();
        self.wants_purge &= !is_purge || tidy_at.is_some_and(|next| next <= at);
        let (head, released, at) = (commit.head.into(), commit.released, turn.now);
        let archived = Archived { head, released, through, at, covers, tidy_at };
        self.commit(turn, Record::Archived(archived.into()));
        for error in &commit.faults {
            tracing::error!(bundle = %turn.state.bundle, %error, "cannot tidy part of the archive");
        }
        commit.faults.into_iter().next().map_or(Ok(()), Err)
    }

    pub fn collected(
        &mut self,
        turn: &mut Turn,
        result: Result<swarmlog_archive::Collection, StoreError>,
    ) -> Result<(), StoreError> {
        let Activity::Collecting(sweep) = self.activity else {
            unreachable!("only a collection that was started can finish")
        };
        let failure = result.as_ref().map_or_else(Some, |ok| ok.failure.as_ref());
        let concluded = self.conclude(turn, Chore::Collect, failure.cloned().map_or(Ok(()), Err));
        let Ok(collected) = result else {
            // A sweep that meets damage must not keep what was released from being deleted.
            if matches!(concluded, Err(StoreError::Damaged(_))) {
                self.sweep = Sweep::Needless;
            }
            return concluded;
        };
        self.wants_head |= collected.has_more;
        if sweep == self.sweep && !collected.has_more {
            self.sweep = Sweep::Needless;
        }
        let tiers = &turn.state.tiers;
        let swept = tiers.head_generation().filter(|_| self.sweep == Sweep::Needless);
        let collected = Collected { left: collected.left, swept: swept.unwrap_or(tiers.swept) };
        if (&collected.left, collected.swept) != (&tiers.doomed, tiers.swept) {
            self.commit(turn, Record::Collected(collected));
        }
        concluded
    }

    pub fn committed(&mut self) {
        self.activity = Activity::Idle;
    }

    fn commit(&mut self, turn: &mut Turn, record: Record) {
        self.activity = Activity::Committing;
        turn.log.stage(record, turn.now);
    }

    /// A failure loses nothing: the hot tier keeps what is not archived.
    fn conclude<T>(
        &mut self,
        turn: &Turn,
        chore: Chore,
        result: Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.activity = Activity::Idle;
        let backoff = &mut self.backoffs[chore as usize];
        let Err(error) = &result else {
            *backoff = Backoff::default();
            return result;
        };
        let is_damage = matches!(error, StoreError::Damaged(_));
        let longest = if is_damage { DAMAGE_RETRY_AFTER_MAX } else { RETRY_AFTER_MAX };
        backoff.until = turn.now + longest.min(RETRY_AFTER * (1 << backoff.failures.min(10)));
        backoff.failures = backoff.failures.saturating_add(1);
        let task = match chore {
            Chore::Collect => "delete from the archive",
            Chore::Ingest => "archive; the data stays in the hot tier",
            Chore::Tidy => "tidy the archive",
        };
        tracing::error!(bundle = %turn.state.bundle, %error, "cannot {task}");
        result
    }
}
