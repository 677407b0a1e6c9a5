//! Hands each input to the machine that it concerns, and applies what the log commits.

use swarmlog_model::store::{FrameAddress, StoreError};
use swarmlog_model::{BundleId, Command, Event, RefusalKind, SessionId, UnixMillis};

use crate::BundleOptions;
use crate::consume::Consumers;
use crate::durable::{self, Upkeep};
use crate::job::{Finished, Outcome, Stores};
use crate::log::{Log, Ready};
use crate::produce::Producers;
use crate::state::State;
use crate::turn::{Effect, Step, Turn};

pub enum Input {
    Command(SessionId, Command),
    /// The oldest frame in flight is durable.
    Appended(FrameAddress),
    Finished(Outcome),
}

pub struct Bundle {
    state: State,
    log: Log,
    machines: Machines,
}

struct Machines {
    producers: Producers,
    consumers: Consumers,
    upkeep: Upkeep,
}

impl Bundle {
    /// Loads the checkpoint, replays the log behind it, and starts a ledger. Blocks on the stores.
    pub fn open(id: BundleId, options: BundleOptions, stores: &Stores) -> Result<Self, StoreError> {
        let recovered = durable::recover(id, stores)?;
        let machines = Machines {
            producers: Producers::default(),
            consumers: Consumers::new(&options),
            upkeep: Upkeep::new(recovered.owner, recovered.checkpoint_bytes, options),
        };
        Ok(Self { state: recovered.state, log: Log::new(recovered.ledger), machines })
    }

    /// Call [`Self::settle`] once no more inputs are at hand.
    pub fn handle(&mut self, now: UnixMillis, input: Input, effects: &mut Vec<Effect>) {
        let turn = &mut Turn { now, state: &mut self.state, log: &mut self.log, effects };
        match input {
            Input::Command(session, command) => self.machines.obey(turn, session, command),
            Input::Appended(address) => turn.log.commit(address),
            Input::Finished(outcome) => self.machines.finish(turn, *outcome.0),
        }
        self.machines.drain_log(turn);
    }

    /// Does what is cheaper once for many inputs: delivering, and sending frames.
    pub fn settle(&mut self, now: UnixMillis, effects: &mut Vec<Effect>) {
        let turn = &mut Turn { now, state: &mut self.state, log: &mut self.log, effects };
        let Machines { consumers, upkeep, .. } = &mut self.machines;
        consumers.settle(turn);
        if upkeep.is_closing {
            turn.log.hurry();
        }
        if let Some(end) = turn.log.flush(now, turn.effects) {
            upkeep.ledger_ended(end);
        }
        upkeep.settle(turn);
    }

    /// When to call [`Self::settle`] even if no input has come.
    pub fn deadline(&self) -> Option<UnixMillis> {
        let Machines { consumers, upkeep, .. } = &self.machines;
        [self.log.due(), consumers.deadline(), upkeep.deadline()].into_iter().flatten().min()
    }

    /// Tells the bundle whether the store is full. It then takes everything but publishes.
    pub fn set_store_full(&mut self, is_full: bool) {
        let Machines { producers, upkeep, .. } = &mut self.machines;
        upkeep.is_store_full = is_full;
        let reason = if is_full {
            Some("the broker's disk is nearly full; publishing resumes once there is room")
        } else {
            let reason = "the broker cannot write checkpoints; its log says why";
            upkeep.is_far_behind(&self.state).then_some(reason)
        };
        if reason != producers.pause.as_ref().map(|refusal| &*refusal.reason) {
            producers.pause = reason.map(|reason| RefusalKind::NoRoom.because(reason));
        }
    }

    /// Rises with the work that commands leave waiting for the log.
    pub fn work_accepted(&self) -> u64 {
        self.log.entered()
    }

    /// Once this reaches an earlier [`Self::work_accepted`], that work holds no more memory.
    pub fn work_done(&self) -> u64 {
        self.log.departed()
    }

    /// Commits what is staged and writes a last checkpoint. Give it no more commands.
    pub fn close(&mut self) {
        self.machines.upkeep.is_closing = true;
    }

    pub fn is_closed(&self) -> bool {
        self.work_done() == self.work_accepted() && self.machines.upkeep.is_closed()
    }
}

impl Machines {
    fn obey(&mut self, turn: &mut Turn, session: SessionId, command: Command) {
        match command {
            Command::OpenProducer(open) => self.producers.open(turn, session, open),
            Command::Publish { ticket, entry } => {
                self.producers.publish(turn, session, ticket, entry);
            }
            Command::Reject { ticket, refusal } => {
                turn.send_in_order(session, Event::Published { ticket, answer: Err(refusal) });
            }
            Command::EvictProducer { producer } => self.producers.evict(turn, session, producer),
            Command::CloseProducer { request, producer } => {
                self.producers.remove(session, producer);
                turn.send_in_order(session, Event::Done { request, answer: Ok(()) });
            }
            Command::FindTopic { request, topic } => {
                turn.log.then(Step::FindTopic(session, request, topic));
            }
            Command::Subscribe(subscribe) => self.consumers.subscribe(turn, session, subscribe),
            Command::Flow { consumer, permits } => self.consumers.flow(session, consumer, permits),
            Command::Consumer { consumer, request } => {
                self.consumers.request(turn, session, consumer, request);
            }
            Command::Drained { weight } => self.consumers.drained(turn, session, weight),
            Command::Disconnect => {
                self.producers.disconnect(session);
                self.consumers.disconnect(turn, session);
            }
        }
    }

    fn finish(&mut self, turn: &mut Turn, finished: Finished) {
        match finished {
            Finished::Fetch(fetched) => self.consumers.fetched(turn, fetched),
            Finished::Locate(located) => self.consumers.located(turn, located),
            Finished::Checkpoint(result) => self.upkeep.checkpointed(turn, result),
            Finished::AddLedger(result) => self.upkeep.ledger_added(turn, result),
        }
    }

    fn drain_log(&mut self, turn: &mut Turn) {
        while let Some(ready) = turn.log.pop() {
            match ready {
                Ready::Record(record, place) => {
                    turn.state.apply(&record, place).expect("staged records apply");
                    self.consumers.committed(turn.state, record);
                }
                Ready::Step(Step::Send(session, event)) => turn.send(session, event),
                Ready::Step(Step::FindTopic(session, request, topic)) => {
                    let answer = Ok(turn.state.topic_named(&topic).is_some());
                    turn.send(session, Event::TopicFound { request, answer });
                }
                Ready::Step(Step::AttachProducer(session, open)) => {
                    self.producers.attach(turn, session, &open);
                }
                Ready::Step(Step::Consumer(step)) => self.consumers.step(turn, step),
            }
        }
    }
}
