//! A flush does now, and in order, all that the timers would do in the end.

use swarmlog_model::store::{LedgerId, StoreError};
use swarmlog_model::{Event, Refusal, RefusalKind, RequestId, SessionId};

use super::archivist::Archivist;
use super::expiry::Expiry;
use crate::durable::Upkeep;
use crate::turn::Turn;

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Idle,
    /// First, so that nothing that has expired is uploaded.
    Expiring,
    Archiving(LedgerId),
    Purging,
    /// The records of the flush itself would keep the last file of the log.
    Resealing(LedgerId),
    Trimming,
}

#[derive(Default)]
pub(super) struct Flushes {
    phase: Phase,
    served: Vec<(SessionId, RequestId)>,
    /// These came later, and so need a round of their own.
    waiting: Vec<(SessionId, RequestId)>,
}

impl Flushes {
    pub fn add(&mut self, session: SessionId, request: RequestId) {
        self.waiting.push((session, request));
    }

    /// Returns whether it has moved on, so that the others have something new to do.
    pub fn advance(
        &mut self,
        turn: &mut Turn,
        expiry: &mut Expiry,
        archivist: &mut Archivist,
        upkeep: &mut Upkeep,
    ) -> bool {
        let (open, tiers) = (turn.log.applied().ledger, &turn.state.tiers);
        let is_sealed = |ledger| ledger < open || turn.log.ledger_bytes() == 0;
        self.phase = match self.phase {
            Phase::Idle if !self.waiting.is_empty() => {
                self.served = std::mem::take(&mut self.waiting);
                expiry.request_exact_pass();
                archivist.stop_backing_off();
                Phase::Expiring
            }
            Phase::Expiring if !expiry.owes_exact_pass() => {
                upkeep.seal = Some(open).filter(|_| turn.log.ledger_bytes() > 0);
                Phase::Archiving(upkeep.seal.unwrap_or(LedgerId(open.0 - 1)))
            }
            Phase::Archiving(ledger)
                if ledger < open && tiers.unarchived().all(|later| ledger < later.id) =>
            {
                archivist.purge();
                Phase::Purging
            }
            Phase::Purging if !archivist.is_purging() && archivist.is_settled(tiers) => {
                upkeep.seal = Some(open);
                Phase::Resealing(open)
            }
            Phase::Resealing(ledger) if is_sealed(ledger) => {
                upkeep.seal = None;
                Phase::Trimming
            }
            Phase::Trimming if !upkeep.has_trimming_left(turn.state) => {
                self.answer(turn, &Ok(()));
                Phase::Idle
            }
            _ => return false,
        };
        true
    }

    /// What has failed is still tried again, but nobody waits for it.
    pub fn fail(&mut self, turn: &mut Turn, failure: &StoreError) {
        self.answer(turn, &Err(RefusalKind::Storage.because(failure)));
    }

    pub fn abandon(&mut self, turn: &mut Turn) {
        self.served.append(&mut self.waiting);
        self.answer(
            turn,
            &Err(RefusalKind::Interrupted
                .because("the broker is shutting down, or handing the bundle over")),
        );
    }

    fn answer(&mut self, turn: &mut Turn, answer: &Result<(), Refusal>) {
        self.phase = Phase::Idle;
        for (session, request) in self.served.drain(..) {
            turn.send(session, Event::Done { request, answer: answer.clone() });
        }
    }
}
