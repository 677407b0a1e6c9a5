//! The task that owns one bundle: it feeds it inputs, and carries out its effects.

mod audience;
mod opening;

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use swarmlog_broker::{Bundle, Effect, Input, Outcome};
use swarmlog_model::store::{FrameAddress, StoreError};
use swarmlog_model::{BundleId, Command, UnixMillis};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use self::audience::Audience;
pub use self::audience::{interrupted, turn_away};
use crate::broker::Broker;
use crate::budget::Charge;
use crate::cluster::Cluster;
use crate::port::CommandBatch;

const MESSAGES_PER_TURN_MAX: usize = 256;
const NAP_MAX: Duration = Duration::from_secs(3600);
/// An event takes about as long as passing on this many bytes.
const EVENT_EFFORT: usize = 1024;

pub enum Message {
    Commands(CommandBatch),
    Appended(Result<FrameAddress, StoreError>),
    Finished(Outcome),
    /// Commits what it was given, and takes no more. In a cluster it then seals its ledger, drops
    /// the sender, and keeps its sessions waiting until it is abandoned.
    Close(Option<oneshot::Sender<()>>),
    /// The bundle is another broker's or another driver's.
    Abandon,
    /// Finds out whether another has taken over.
    Probe,
}

/// The way to one driver.
#[derive(Clone)]
pub struct Post {
    pub bundle: BundleId,
    /// Of this broker's tenure, in a cluster.
    pub epoch: u32,
    pub inbox: UnboundedSender<Message>,
    /// What it has done since this was last taken, counted like bytes.
    pub effort: Arc<AtomicU64>,
}

enum End {
    Closed,
    Abandoned,
    Failed(StoreError),
}

pub async fn run(broker: Arc<Broker>, post: Post, mut messages: UnboundedReceiver<Message>) {
    let (mut audience, mut unread) = (Audience::of(post.bundle), Vec::new());
    let stalls = broker.cluster.as_ref().map(Cluster::stalls);
    let opened = opening::open(&broker, &post, &mut messages, (&mut audience, &mut unread)).await;
    if let Some(bundle) = opened {
        let mut driver = Driver {
            broker: broker.clone(),
            post,
            bundle,
            clock: Clock::start(),
            effects: Vec::new(),
            audience,
            effort: 0,
            charges: VecDeque::new(),
            appends: VecDeque::new(),
            held: Vec::new(),
            closing: None,
            stalls,
        };
        let end = driver.run(&mut messages, &mut unread).await;
        if broker.cluster.is_none() {
            if let End::Failed(error) = end {
                drop(broker.failure.set(error));
            }
            return;
        }
        audience = driver.step_down(end, &mut messages, &mut unread).await;
    }
    if broker.cluster.is_some() {
        messages.close();
        while messages.recv_many(&mut unread, MESSAGES_PER_TURN_MAX).await > 0 {}
        let batch =
            |message| if let Message::Commands(batch) = message { Some(batch) } else { None };
        audience.dismiss(unread.into_iter().filter_map(batch));
    }
}

/// The wall time at the start plus monotonic time since, so that timers ignore clock steps.
struct Clock {
    started: Instant,
    started_at: UnixMillis,
}

impl Clock {
    fn start() -> Self {
        Self { started: Instant::now(), started_at: SystemTime::now().into() }
    }

    fn now(&self) -> UnixMillis {
        self.started_at + self.started.elapsed()
    }

    fn instant_of(&self, time: UnixMillis) -> Instant {
        self.started + Duration::from_millis(time.0.saturating_sub(self.started_at.0))
    }
}

struct Driver {
    broker: Arc<Broker>,
    post: Post,
    bundle: Bundle,
    clock: Clock,
    effects: Vec<Effect>,
    audience: Audience,
    effort: usize,
    /// Each is released when the bundle's work is done up to its number.
    charges: VecDeque<(u64, Charge)>,
    /// When each frame in flight was sent, and its size.
    appends: VecDeque<(std::time::Instant, usize)>,
    /// The commands that came too late.
    held: Vec<Message>,
    closing: Option<Vec<oneshot::Sender<()>>>,
    stalls: Option<u64>,
}

impl Driver {
    /// Begins with what is in `unread`, and leaves there what it has not come to.
    async fn run(
        &mut self,
        messages: &mut UnboundedReceiver<Message>,
        unread: &mut Vec<Message>,
    ) -> End {
        let mut alarm = pin!(sleep_until(Instant::now()));
        while !self.bundle.is_closed() {
            let has_rung = unread.is_empty()
                && tokio::select! {
                    biased;
                    _ = messages.recv_many(unread, MESSAGES_PER_TURN_MAX) => false,
                    () = &mut alarm => true,
                };
            let now = self.clock.now();
            self.bundle.set_wall_clock(now, SystemTime::now().into());
            self.bundle.set_store_full(self.broker.stores.ledgers.is_full());
            self.bundle.set_sessions_crowded(self.broker.buffers.is_crowded());
            let mut turn = unread.drain(..);
            if let Err(end) = turn.try_for_each(|message| self.handle(now, message)) {
                self.held.extend(turn);
                return end;
            }
            drop(turn);
            self.bundle.settle(now, &mut self.effects);
            self.carry_out_effects();

            // An alarm that is too early is left alone, which is cheaper than moving it each turn.
            let deadline = self.clock.instant_of(self.bundle.deadline().unwrap_or(now + NAP_MAX));
            if has_rung || deadline < alarm.deadline() {
                alarm.as_mut().reset(deadline);
            }
        }
        End::Closed
    }

    /// In a cluster. Returns once the sessions would find the bundle's next driver.
    async fn step_down(
        mut self,
        end: End,
        messages: &mut UnboundedReceiver<Message>,
        unread: &mut Vec<Message>,
    ) -> Audience {
        unread.append(&mut self.held);
        let (ledger, ledgers) = (self.bundle.ledger(), self.broker.stores.ledgers.clone());
        self.bundle.abandon(&interrupted(self.post.bundle), &mut self.effects);
        for effect in self.effects {
            if let Effect::Send(session, event) = effect {
                self.audience.tell(session, event);
            }
        }
        self.audience.flush();
        drop(self.charges);
        // The successor seals it too, but would have to ask the bookies where it ends.
        let sealed = tokio::task::spawn_blocking(move || drop(ledgers.seal(ledger)));
        match end {
            End::Abandoned => {}
            End::Failed(error) => {
                self.broker.note_failure(&self.post, &error);
                self.broker.restart(&self.post);
            }
            End::Closed => {
                tokio::spawn(async { drop((sealed.await, self.closing)) });
                while let Some(message) =
                    messages.recv().await.filter(|message| !matches!(message, Message::Abandon))
                {
                    unread.extend(
                        Some(message).filter(|message| matches!(message, Message::Commands(_))),
                    );
                }
            }
        }
        self.audience
    }

    fn handle(&mut self, now: UnixMillis, message: Message) -> Result<(), End> {
        let effects = &mut self.effects;
        match message {
            Message::Commands(_) if self.closing.is_some() => self.held.push(message),
            Message::Commands(batch) => self.obey(now, batch),
            Message::Appended(_)
                if self.broker.cluster.as_ref().map(Cluster::stalls) != self.stalls =>
            {
                return Err(End::Failed(StoreError::Io(
                    "the broker has stood still for too long".into(),
                )));
            }
            Message::Appended(address) => {
                let (sent, size) = self.appends.pop_front().expect("it was sent");
                let durable = std::time::Instant::now();
                self.broker.lanes.governor.appended(sent, durable, size);
                self.broker.latencies.note(durable - sent);
                self.bundle.handle(now, Input::Appended(address.map_err(End::Failed)?), effects)
            }
            Message::Finished(outcome) => {
                if let Some(error) = outcome.conflict().filter(|_| self.broker.cluster.is_some()) {
                    return Err(End::Failed(error.clone()));
                }
                self.bundle.handle(now, Input::Finished(outcome), effects)
            }
            Message::Close(closed) => {
                self.closing.get_or_insert_default().extend(closed);
                self.bundle.close();
            }
            Message::Abandon => return Err(End::Abandoned),
            Message::Probe if self.closing.is_some() => {}
            Message::Probe => self.bundle.probe(now),
        }
        Ok(())
    }

    fn obey(&mut self, now: UnixMillis, batch: CommandBatch) {
        self.audience.note(&batch);
        let CommandBatch { session, commands, charge, .. } = batch;
        self.effort += charge.bytes();
        for command in &commands {
            if let Command::Publish { entry, .. } | Command::Append { entry, .. } = command {
                entry.prefetch();
            }
        }
        for command in commands {
            if let Command::Drained { weight } = command {
                self.effort += weight;
            }
            self.bundle.handle(now, Input::Command(session, command), &mut self.effects);
        }
        self.charges.push_back((self.bundle.work_accepted(), charge));
    }

    fn carry_out_effects(&mut self) {
        let effort = std::mem::take(&mut self.effort) + EVENT_EFFORT * self.effects.len();
        self.post.effort.fetch_add(effort as u64, Ordering::Relaxed);
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Send(session, event) => self.audience.tell(session, event),
                Effect::Append(frame) => {
                    let inbox = self.post.inbox.clone();
                    let done = move |address| drop(inbox.send(Message::Appended(address)));
                    self.appends.push_back((std::time::Instant::now(), frame.size()));
                    self.broker.stores.ledgers.append(frame, Box::new(done));
                }
                Effect::Run(job) => {
                    let (inbox, stores) = (self.post.inbox.clone(), self.broker.stores.clone());
                    let done = move |outcome| drop(inbox.send(Message::Finished(outcome)));
                    self.broker.lanes.run(job, stores, done);
                }
            }
        }
        self.audience.flush();
        let done = self.bundle.work_done();
        while self.charges.pop_front_if(|(work, _)| *work <= done).is_some() {}
    }
}
