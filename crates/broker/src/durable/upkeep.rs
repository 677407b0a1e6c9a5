//! Decides when to write a checkpoint and when to start a new ledger, one job at a time. Each
//! checkpoint also trims the ledgers that may go.

use std::sync::atomic::Ordering;
use std::time::Duration;

use swarmlog_model::UnixMillis;
use swarmlog_model::store::{LedgerId, StoreError};

use super::recovery::Recovered;
use super::{Checkpointed, Owner, WriteCheckpoint};
use crate::BundleOptions;
use crate::job::Work;
use crate::log::LogPosition;
use crate::state::State;
use crate::turn::Turn;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Each checkpoint deletes what earlier ones could not, and an idle bundle writes one for that.
const DELETE_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// Index rows pile up in memory without checkpoints, so publishing stops at this much log.
const BACKLOG_BYTES_MAX: u64 = 1 << 30;
/// On a full store, ledgers are sealed this soon, so that they can be archived and go.
const FULL_LEDGER_AGE_MAX: Duration = Duration::from_secs(5);
/// So that a small hot tier does not make for tiny ledgers.
const PINNED_BYTES_MIN: u64 = 2 << 30;
const REPORT_STEP_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
struct Beginning {
    at: UnixMillis,
    /// By all bundles, until then.
    bytes_logged: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Idle,
    /// After a failure.
    Resting {
        until: UnixMillis,
    },
    AddingLedger,
    Checkpointing {
        applied_bytes: u64,
    },
    Closed,
}

pub(crate) struct Upkeep {
    owner: Owner,
    options: BundleOptions,
    activity: Activity,
    pub is_closing: bool,
    pub is_store_full: bool,
    /// This ledger is to be sealed now, however small and young.
    pub seal: Option<LedgerId>,
    /// The ledgers before this one may go.
    pub trim_end: LedgerId,
    checkpoint_bytes: u64,
    /// [`State::applied_bytes`] at the last checkpoint.
    checkpointed_bytes: u64,
    /// With the ledger's first frame, so an idle bundle does nothing.
    ledger_began: Option<Beginning>,
    /// How much of the ledger the inventory knows of.
    reported_bytes: u64,
    /// Ledgers whose end the next checkpoint must record.
    ledger_ends: Vec<LogPosition>,
    /// From before the bundle was opened, when there was no time to count from.
    has_leftovers: bool,
    deletes_again_at: Option<UnixMillis>,
}

impl Upkeep {
    pub fn new(recovered: &Recovered, options: BundleOptions) -> Self {
        let Recovered { owner, checkpoint_bytes, has_leftovers, .. } = *recovered;
        Self {
            owner,
            options,
            activity: Activity::Idle,
            is_closing: false,
            is_store_full: false,
            seal: None,
            trim_end: LedgerId(0),
            checkpoint_bytes,
            checkpointed_bytes: 0,
            ledger_began: None,
            reported_bytes: 0,
            ledger_ends: Vec::new(),
            has_leftovers,
            deletes_again_at: None,
        }
    }

    pub fn settle(&mut self, turn: &mut Turn) {
        let (logged, bytes) = (&self.options.hot.inventory.bytes_logged, turn.log.ledger_bytes());
        if bytes < self.reported_bytes || bytes >= self.reported_bytes + REPORT_STEP_BYTES {
            logged.fetch_add(bytes.saturating_sub(self.reported_bytes), Ordering::Relaxed);
            self.reported_bytes = bytes;
        }
        if self.ledger_began.is_none() && bytes > 0 && !turn.log.is_changing_ledger() {
            let bytes_logged = logged.load(Ordering::Relaxed);
            self.ledger_began = Some(Beginning { at: turn.now, bytes_logged });
        }
        if std::mem::take(&mut self.has_leftovers) {
            self.deletes_again_at = Some(turn.now + DELETE_AGAIN_AFTER);
        }
        match self.activity {
            Activity::Resting { until } if until <= turn.now || self.is_closing => {}
            Activity::Idle => {}
            _ => return,
        }
        self.activity = Activity::Idle;
        let backlog = self.backlog(turn.state);
        if self.is_closing {
            if turn.log.departed() < turn.log.entered() {
                return;
            }
            self.activity = Activity::Closed;
            if backlog > 0 && !self.is_store_full {
                self.start_checkpoint(turn);
            }
        } else if turn.log.is_changing_ledger() {
            // The checkpoint that follows the change will do.
        } else if !self.ledger_ends.is_empty() && !self.is_store_full {
            self.start_checkpoint(turn);
        } else if self.is_ledger_due(turn) {
            self.activity = Activity::AddingLedger;
            turn.run(Work::AddLedger(self.owner));
        // On a full store, only what leads to room is worth its bytes.
        } else if self.has_trimming_left(turn.state)
            || self.deletes_again_at.is_some_and(|due| due <= turn.now)
            || (backlog >= self.checkpoint_interval() && !self.is_store_full)
        {
            self.start_checkpoint(turn);
        }
    }

    fn is_ledger_due(&self, turn: &Turn) -> bool {
        let Some(began) = self.ledger_began else { return false };
        let (options, hot) = (&self.options, &self.options.hot);
        // However little it holds, it keeps the files that it shares with all that was logged since.
        let pinned = hot.inventory.bytes_logged.load(Ordering::Relaxed) - began.bytes_logged;
        let pinned_max = hot.bytes.map(|limit| (limit / 2).max(PINNED_BYTES_MIN));
        turn.log.ledger_bytes() >= options.ledger_bytes_max
            || self.ledger_expires().is_some_and(|expires| expires <= turn.now)
            || self.seal == Some(turn.log.applied().ledger)
            || pinned_max.is_some_and(|limit| pinned > limit)
    }

    fn ledger_expires(&self) -> Option<UnixMillis> {
        let limit = if self.is_store_full { FULL_LEDGER_AGE_MAX } else { Duration::MAX };
        self.ledger_began.map(|began| began.at + self.options.ledger_age_max.min(limit))
    }

    pub fn has_trimming_left(&self, state: &State) -> bool {
        state.tiers.hot_start.ledger < self.trim_end
    }

    fn backlog(&self, state: &State) -> u64 {
        state.applied_bytes - self.checkpointed_bytes
    }

    fn checkpoint_interval(&self) -> u64 {
        self.options.checkpoint_after_bytes.max(4 * self.checkpoint_bytes)
    }

    pub fn is_far_behind(&self, state: &State) -> bool {
        self.backlog(state) > self.checkpoint_interval() + BACKLOG_BYTES_MAX
    }

    fn start_checkpoint(&mut self, turn: &mut Turn) {
        self.activity = Activity::Checkpointing { applied_bytes: turn.state.applied_bytes };
        let (position, ends) = (turn.log.applied(), self.ledger_ends.clone());
        let job = WriteCheckpoint::new(self.owner, turn.state, position, ends, self.trim_end);
        turn.run(Work::Checkpoint(job));
    }

    pub fn checkpointed(&mut self, turn: &mut Turn, result: Result<Checkpointed, StoreError>) {
        let Activity::Checkpointing { applied_bytes } = self.activity else {
            unreachable!("only a checkpoint that was started can finish")
        };
        let Some(checkpointed) = self.conclude(turn, "write a checkpoint", result) else { return };
        self.checkpoint_bytes = checkpointed.bytes;
        self.checkpointed_bytes = applied_bytes;
        self.ledger_ends.clear();
        self.deletes_again_at = checkpointed.has_leftovers.then(|| turn.now + DELETE_AGAIN_AFTER);
        for (topic, roots) in checkpointed.new_roots {
            if let Some(topic) = turn.state.topics.get_mut(&topic) {
                topic.index.replace_roots(roots);
            }
        }
        turn.state.tiers.trimmed_to(checkpointed.hot_start);
    }

    pub fn ledger_added(&mut self, turn: &mut Turn, result: Result<LedgerId, StoreError>) {
        if let Some(ledger) = self.conclude(turn, "start a new ledger", result) {
            self.ledger_began = None;
            // No checkpoint can start during the change, and one follows it.
            self.deletes_again_at = None;
            turn.log.continue_in(ledger);
        }
    }

    pub fn ledger_ended(&mut self, end: LogPosition) {
        self.ledger_ends.push(end);
    }

    /// A failure loses nothing: the log goes on in its ledger, and replay would only be longer.
    fn conclude<T>(&mut self, turn: &Turn, task: &str, result: Result<T, StoreError>) -> Option<T> {
        if let Err(error) = &result {
            tracing::error!(bundle = %self.owner.bundle, %error, "cannot {task}");
        }
        self.activity = match result {
            Ok(_) => Activity::Idle,
            Err(_) if self.is_closing => Activity::Closed,
            Err(_) => Activity::Resting { until: turn.now + RETRY_AFTER },
        };
        result.ok()
    }

    pub fn deadline(&self) -> Option<UnixMillis> {
        match self.activity {
            Activity::Resting { until } => Some(until),
            Activity::Idle if !self.is_closing => {
                self.ledger_expires().into_iter().chain(self.deletes_again_at).min()
            }
            _ => None,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.activity == Activity::Closed
    }
}
