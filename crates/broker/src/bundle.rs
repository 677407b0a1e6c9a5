//! Hands each input to the machine that it concerns, and applies what the log commits.

use std::sync::Arc;

use swarmlog_model::store::{FrameAddress, LedgerId, StoreError};
use swarmlog_model::{
    BundleId, Command, Deletion, Event, Refusal, RefusalKind, RequestId, SessionId, TopicName,
    TopicPolicy, UnixMillis,
};

use crate::consume::Consumers;
use crate::doubts::Doubts;
use crate::durable::{self, Upkeep};
use crate::job::{Finished, Outcome, Stores};
use crate::log::{Log, Ready, Record};
use crate::produce::Producers;
use crate::query::Asker;
use crate::state::{State, SubscriptionId};
use crate::tier::Tiering;
use crate::turn::{Effect, Step, Turn};
use crate::{BundleOptions, Capacity, Policies};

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
    policies: Arc<Policies>,
    capacity: Capacity,
    doubts: Doubts,
}

pub(crate) struct Machines {
    pub producers: Producers,
    pub consumers: Consumers,
    upkeep: Upkeep,
    pub tiering: Tiering,
    pub default_policy: TopicPolicy,
}

impl Bundle {
    /// Loads the checkpoint, replays the log behind it, and starts a ledger. Blocks on the stores.
    pub fn open(id: BundleId, options: BundleOptions, stores: &Stores) -> Result<Self, StoreError> {
        Self::take_over(id, options, stores, || Ok(()))
    }

    /// As [`Self::open`], if `confirm` agrees. That is asked once the manifest is read, so the
    /// ledgers of whoever is given the bundle afterwards are left alone.
    pub fn take_over(
        id: BundleId,
        options: BundleOptions,
        stores: &Stores,
        confirm: impl FnOnce() -> Result<(), StoreError>,
    ) -> Result<Self, StoreError> {
        let (recovered, policies, capacity) =
            (durable::recover(id, stores, confirm)?, options.policies.clone(), options.capacity);
        let log = Log::new(recovered.ledger, options.frames_in_flight_max);
        let machines = Machines {
            producers: Producers::new(options.deduplicates),
            consumers: Consumers::new(&options),
            tiering: Tiering::new(recovered.owner, &options),
            default_policy: options.default_policy(),
            upkeep: Upkeep::new(&recovered, options),
        };
        Ok(Self {
            state: recovered.state,
            log,
            machines,
            policies,
            capacity,
            doubts: Doubts::default(),
        })
    }

    /// Call [`Self::settle`] once no more inputs are at hand.
    pub fn handle(&mut self, now: UnixMillis, input: Input, effects: &mut Vec<Effect>) {
        let Self { state, log, policies, doubts, capacity, .. } = self;
        let turn = &mut Turn { now, state, log, effects, policies, doubts, capacity: *capacity };
        match input {
            Input::Command(session, command) => self.machines.obey(turn, session, command),
            Input::Appended(address) => turn.log.commit(address),
            Input::Finished(outcome) => self.machines.finish(turn, *outcome.0),
        }
        self.machines.drain_log(turn);
    }

    /// Does what is cheaper once for many inputs: delivering, and sending frames.
    pub fn settle(&mut self, now: UnixMillis, effects: &mut Vec<Effect>) {
        let Self { state, log, policies, doubts, capacity, .. } = self;
        let turn = &mut Turn { now, state, log, effects, policies, doubts, capacity: *capacity };
        let Machines { tiering, upkeep, .. } = &mut self.machines;
        tiering.settle(turn, upkeep);
        // Records that are never written wait for no frame.
        self.machines.drain_log(turn);
        let Machines { consumers, upkeep, tiering, .. } = &mut self.machines;
        consumers.settle(turn);
        if upkeep.is_closing {
            turn.log.hurry();
        }
        if let Some(end) = turn.log.flush(now, turn.effects) {
            upkeep.ledger_ended(end);
            tiering.wake();
        }
        upkeep.settle(turn);
    }

    /// When to call [`Self::settle`] even if no input has come.
    pub fn deadline(&self) -> Option<UnixMillis> {
        let Machines { consumers, upkeep, tiering, .. } = &self.machines;
        let tiering = tiering.deadline().filter(|_| !upkeep.is_closing);
        let timer = self.state.delays.next_due();
        [self.log.due(), consumers.deadline(), upkeep.deadline(), tiering, timer]
            .into_iter()
            .flatten()
            .min()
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
        if reason != producers.appends.pause.as_ref().map(|refusal| &*refusal.reason) {
            producers.appends.pause = reason.map(|reason| RefusalKind::NoRoom.because(reason));
        }
    }

    /// Tells the bundle whether sessions hold much. Each is then handed only a little at a time.
    pub fn set_sessions_crowded(&mut self, are_crowded: bool) {
        self.machines.consumers.narrow_windows(are_crowded);
    }

    /// The bundle's time never steps, but messages are due by the wall clock, which may.
    pub fn set_wall_clock(&mut self, now: UnixMillis, wall: UnixMillis) {
        self.state.delays.skew_millis = wall.0.wrapping_sub(now.0).cast_signed();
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

    pub fn ledger(&self) -> LedgerId {
        self.log.applied().ledger
    }

    /// Appends a record without effect. If another owner has sealed the ledger, that fails.
    pub fn probe(&mut self, now: UnixMillis) {
        if self.work_done() == self.work_accepted() {
            self.log.stage(Record::Acknowledged { id: SubscriptionId(0), spans: Vec::new() }, now);
        }
    }

    /// For a bundle that another may own by now. Refuses what only waited to be durable.
    pub fn abandon(self, why: &Refusal, effects: &mut Vec<Effect>) {
        self.machines.tiering.forget(self.state.bundle);
        for step in self.log.into_steps() {
            let (session, event) = match step {
                Step::Send(session, event) => (session, event),
                Step::Consumer(step) if let Some(answer) = step.abandon(why) => {
                    effects.push(answer);
                    continue;
                }
                _ => continue,
            };
            let why = why.clone();
            let refusal = match event {
                Event::Appended { request, .. } => Event::Appended { request, answer: Err(why) },
                Event::Acked { request, consumer, .. } => {
                    Event::Acked { request, consumer, answer: Err(why) }
                }
                Event::Done { request, .. } => Event::Done { request, answer: Err(why) },
                Event::Progress { request, consumer, .. } => {
                    Event::Progress { request, consumer, answer: Err(why) }
                }
                _ => continue,
            };
            effects.push(Effect::Send(session, refusal));
        }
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
                if let Some((topic, parcel)) = self.producers.publish(turn, session, ticket, entry)
                {
                    self.consumers.pass_on(turn, topic, parcel);
                }
            }
            Command::Reject { ticket, refusal } => {
                self.producers.reject(turn, session, ticket, refusal);
            }
            Command::EvictProducer { producer } => self.producers.evict(turn, session, producer),
            Command::CloseProducer { request, producer } => {
                self.producers.remove(turn, session, producer);
                turn.send_in_order(session, Event::Done { request, answer: Ok(()) });
            }
            Command::Append { request, topic, entry, sequence } => {
                let answer = self
                    .producers
                    .check_unheld(topic)
                    .and_then(|()| self.producers.appends.append(turn, topic, sequence, entry));
                turn.send_in_order(session, Event::Appended { request, answer });
            }
            Command::Read(read) => self.consumers.read(turn, session, read),
            Command::Query { request, query } => {
                turn.log.then(Step::Query(Asker(session, request), query));
            }
            Command::DeleteTopic { request, topic, how } => {
                turn.log.then(Step::DeleteTopic(session, request, topic, how));
            }
            Command::Flush { request } => turn.log.then(Step::Flush(session, request)),
            Command::Subscribe(subscribe) => self.consumers.subscribe(turn, session, subscribe),
            Command::Flow { consumer, permits } => self.consumers.flow(session, consumer, permits),
            Command::Consumer { consumer, request } => {
                self.consumers.request(turn, session, consumer, request);
            }
            Command::Drained { weight } => self.consumers.drained(turn, session, weight),
            Command::Alive => turn.end_doubts(session),
            Command::Disconnect => {
                self.producers.disconnect(turn, session);
                self.consumers.disconnect(turn, session);
                turn.end_doubts(session);
            }
        }
    }

    fn finish(&mut self, turn: &mut Turn, finished: Finished) {
        match finished {
            Finished::Fetch(fetched) => self.consumers.fetched(turn, fetched),
            Finished::Locate(located) => self.consumers.located(turn, located),
            Finished::FindTime(found) => found.finish(turn),
            Finished::FindTerm(find, found) => find.finish(turn, found),
            Finished::Survey(survey) => survey.finish(turn),
            Finished::Checkpoint(result) => {
                self.tiering.upkeep_finished(turn, result.as_ref().err());
                self.upkeep.checkpointed(turn, result);
            }
            Finished::AddLedger(result) => {
                self.tiering.upkeep_finished(turn, result.as_ref().err());
                self.upkeep.ledger_added(turn, result);
            }
            // The next owner does it again.
            Finished::Tiering(_) if self.upkeep.is_closing => {}
            Finished::Tiering(done) => self.tiering.finished(turn, done),
            Finished::Continue(work) => turn.run(work),
        }
    }

    fn delete_topic(
        &mut self,
        turn: &mut Turn,
        (session, request): (SessionId, RequestId),
        name: TopicName,
        how: Deletion,
    ) {
        let answer = match turn.settled_topic(&name, false) {
            Ok(None) => return turn.log.then(Step::DeleteTopic(session, request, name, how)),
            Err(refusal) => Err(refusal),
            Ok(Some(topic)) => {
                let is_used = self.producers.are_on(topic) || self.consumers.are_on(topic);
                if is_used && how != Deletion::Forced {
                    let reason = format!("topic {name} has connected producers or consumers");
                    Err(RefusalKind::TopicInUse.because(reason))
                } else if matches!(how, Deletion::IfInactive { .. })
                    && !self.is_inactive(turn, topic)
                {
                    Err(RefusalKind::TopicInUse.because(format!("topic {name} is not inactive")))
                } else if how.is_rehearsal() {
                    Ok(())
                } else {
                    self.producers.unload(turn, topic);
                    turn.state.topics.get_mut(&topic).expect("it exists").is_being_deleted = true;
                    turn.log.stage(Record::TopicDeleted { topic }, turn.now);
                    Ok(())
                }
            }
        };
        turn.send_in_order(session, Event::Done { request, answer });
    }

    fn drain_log(&mut self, turn: &mut Turn) {
        while let Some(ready) = turn.log.pop() {
            match ready {
                Ready::Record(record, place) => {
                    turn.state.apply(&record, place).expect("staged records apply");
                    self.tiering.committed(&record);
                    self.producers.appends.committed(&record);
                    self.consumers.committed(turn, record);
                }
                Ready::Step(Step::Send(session, event)) => turn.send(session, event),
                Ready::Step(Step::Query(asker, asked)) => self.answer(turn, asker, *asked),
                Ready::Step(Step::DeleteTopic(session, request, topic, how)) => {
                    self.delete_topic(turn, (session, request), topic, how);
                }
                Ready::Step(Step::Flush(session, request)) => self.tiering.flush(session, request),
                Ready::Step(Step::AttachProducer(session, open)) => {
                    self.producers.attach(turn, session, open);
                }
                Ready::Step(Step::PromoteProducer(topic)) => self.producers.promote(turn, topic),
                Ready::Step(Step::Consumer(step)) => self.consumers.step(turn, step),
            }
        }
    }
}
