//! Consumers: which session is on which subscription, and what their requests do.
//!
//! A request first stages whatever must be durable, and takes effect as a step behind it. One that
//! needs the stored index waits for a job, and later requests on its subscription wait with it.

mod courier;
mod dispatch;
mod feed;
mod fetch;
mod group;
mod locate;
mod positions;
mod requests;
mod tail;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;
use swarmlog_model::limits::SUBSCRIPTION_CONSUMERS_MAX;
use swarmlog_model::{
    ConsumerId, ConsumerRequest, Event, Refusal, RefusalKind, RequestId, SessionId, Span,
    Subscribe, SubscriptionType, UnixMillis,
};

use self::courier::Courier;
pub(crate) use self::fetch::{Fetch, Fetched};
use self::group::{Address, Member, MemberKey};
pub(crate) use self::locate::{Locate, Located};
use self::positions::{Known, Obstacle, Positions};
pub use self::tail::CacheBudget;
use crate::BundleOptions;
use crate::cursor::Cursor;
use crate::job::Work;
use crate::log::Record;
use crate::state::{State, Subscription, SubscriptionId};
use crate::turn::{Step, Turn};

/// How long a reader's cursor waits for the client to come back after a seek.
const SEEK_GRACE: Duration = Duration::from_secs(60);
/// How long consumers are told why their subscription cannot be read, before it is tried again.
const UNREADABLE_PAUSE: Duration = Duration::from_secs(5);
const TEND_INTERVAL: Duration = Duration::from_millis(500);
const HELD_BYTES_MAX: usize = 16 << 20;

enum Slot {
    Opening(RequestId),
    Attached(SubscriptionId, MemberKey),
}

/// Who made a request.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    address: Address,
    subscription: SubscriptionId,
    member: MemberKey,
}

pub(crate) enum ConsumerStep {
    Join(SessionId, Box<Subscribe>, Known),
    Release { caller: Caller, parcels: Vec<Span>, epoch: Option<u64> },
    Leave(Caller, Option<RequestId>),
    Sought(Caller, RequestId),
    Unsubscribed(Caller, RequestId),
}

/// What waits for the stored index.
enum Waiter {
    Join(SessionId, Box<Subscribe>),
    Request(Caller, ConsumerRequest),
}

#[derive(Default)]
struct Held {
    waiters: VecDeque<Waiter>,
    /// Of all that were ever added.
    weight: usize,
}

/// A subscription whose consumers the broker has closed, and expects back.
struct Absence {
    until: UnixMillis,
    refusal: Option<Refusal>,
}

pub(crate) struct Consumers {
    slots: FxHashMap<SessionId, FxHashMap<ConsumerId, Slot>>,
    held: FxHashMap<SubscriptionId, Held>,
    absences: FxHashMap<SubscriptionId, Absence>,
    courier: Courier,
    last_member: MemberKey,
    ack_delay_max: Duration,
    next_tending: UnixMillis,
}

impl Consumers {
    pub fn new(options: &BundleOptions) -> Self {
        Self {
            slots: FxHashMap::default(),
            held: FxHashMap::default(),
            absences: FxHashMap::default(),
            courier: Courier::new(options.cache.clone()),
            last_member: MemberKey(0),
            ack_delay_max: options.ack_delay_max,
            next_tending: UnixMillis(0),
        }
    }

    pub fn subscribe(&mut self, turn: &mut Turn, session: SessionId, subscribe: Box<Subscribe>) {
        self.request(turn, session, subscribe.consumer, ConsumerRequest::Close { request: None });
        if subscribe.create_topic
            && let Err(refusal) = turn.ensure_topic(&subscribe.topic)
        {
            return turn.send_in_order(session, subscribe.answer(Err(refusal)));
        }
        let slot = Slot::Opening(subscribe.request);
        self.slots.entry(session).or_default().insert(subscribe.consumer, slot);
        then_join(turn, session, subscribe, Known::default());
    }

    pub fn flow(&mut self, session: SessionId, consumer: ConsumerId, permits: u32) {
        if let Some(&Slot::Attached(subscription, member)) = self.slot(session, consumer) {
            self.courier.grant(subscription, member, permits);
        }
    }

    pub fn request(
        &mut self,
        turn: &mut Turn,
        session: SessionId,
        consumer: ConsumerId,
        request: ConsumerRequest,
    ) {
        let address = Address { session, consumer };
        let caller = match self.slot(session, consumer) {
            Some(&Slot::Attached(subscription, member)) => {
                Some(Caller { address, subscription, member })
            }
            _ => None,
        };
        if matches!(request, ConsumerRequest::Close { .. }) {
            self.free_slot(address);
            caller.inspect(|caller| self.courier.stop_sending(caller.subscription, caller.member));
        }
        match caller {
            Some(caller) => self.submit(turn, caller, request, Known::default()),
            None => refuse(turn, address, request, requests::consumer_not_found()),
        }
    }

    pub fn drained(&mut self, turn: &mut Turn, session: SessionId, weight: usize) {
        self.courier.drained(turn, session, weight);
    }

    pub fn disconnect(&mut self, turn: &mut Turn, session: SessionId) {
        let slots = self.slots.get(&session).into_iter().flatten();
        for consumer in slots.map(|(&consumer, _)| consumer).collect::<Vec<_>>() {
            self.request(turn, session, consumer, ConsumerRequest::Close { request: None });
        }
        self.slots.remove(&session);
        self.courier.disconnect(session);
    }

    pub fn committed(&mut self, state: &State, record: Record) {
        match record {
            Record::Entry { topic, parcel, .. } => self.courier.entry_committed(topic, parcel),
            Record::Acknowledged { id, spans } => self.courier.acks_committed(state, id, &spans),
            _ => {}
        }
    }

    pub fn step(&mut self, turn: &mut Turn, step: ConsumerStep) {
        match step {
            ConsumerStep::Join(session, subscribe, known) => {
                self.join(turn, session, subscribe, known);
            }
            ConsumerStep::Release { caller, parcels, epoch } => {
                self.courier.release(caller.subscription, caller.member, &parcels, epoch);
            }
            ConsumerStep::Leave(caller, request) => {
                if self.courier.leave(turn, caller.subscription, caller.member) {
                    forget_if_reader(turn.state, caller.subscription);
                }
                if let Some(request) = request {
                    turn.send(caller.address.session, Event::Done { request, answer: Ok(()) });
                }
            }
            // Clients need to see their consumer closed before the seek is answered.
            ConsumerStep::Sought(caller, request) => {
                self.close_consumers(turn, caller.subscription);
                let absence = Absence { until: turn.now + SEEK_GRACE, refusal: None };
                self.absences.insert(caller.subscription, absence);
                turn.send(caller.address.session, Event::Done { request, answer: Ok(()) });
            }
            ConsumerStep::Unsubscribed(caller, request) => {
                let Address { session, consumer } = caller.address;
                self.detach_slot(caller.address, caller.member);
                self.close_consumers(turn, caller.subscription);
                turn.send(session, Event::Unsubscribed { request, consumer, answer: Ok(()) });
            }
        }
    }

    pub fn fetched(&mut self, turn: &mut Turn, fetched: Fetched) {
        if let Some((subscription, refusal)) = self.courier.fetched(turn, fetched) {
            // The protocols have no other way to tell a consumer that something is wrong.
            self.close_consumers(turn, subscription);
            let absence = Absence { until: turn.now + UNREADABLE_PAUSE, refusal: Some(refusal) };
            self.absences.insert(subscription, absence);
        }
    }

    pub fn located(&mut self, turn: &mut Turn, located: Located) {
        let found = located.result.map_err(|error| {
            tracing::error!(%error, "cannot read the index");
            RefusalKind::Storage.because(error)
        });
        let (caller, request) = match located.waiter {
            Waiter::Request(caller, request) => (caller, request),
            Waiter::Join(session, subscribe) => {
                return match found {
                    Ok(known) => then_join(turn, session, subscribe, known),
                    Err(refusal) => self.refuse_join(turn, session, &subscribe, refusal),
                };
            }
        };
        let held = self.held.remove(&caller.subscription).unwrap_or_default();
        match found {
            Ok(known) => self.submit(turn, caller, request, known),
            Err(refusal) => refuse(turn, caller.address, request, refusal),
        }
        for waiter in held.waiters {
            match waiter {
                Waiter::Request(caller, request) => {
                    self.submit(turn, caller, request, Known::default());
                }
                Waiter::Join(session, subscribe) => {
                    then_join(turn, session, subscribe, Known::default());
                }
            }
        }
    }

    pub fn settle(&mut self, turn: &mut Turn) {
        if self.next_tending <= turn.now {
            self.next_tending = turn.now + TEND_INTERVAL;
            self.courier.tend(turn.now);
            for (id, _) in self.absences.extract_if(|_, absence| absence.until <= turn.now) {
                forget_if_reader(turn.state, id);
            }
        }
        self.courier.settle(turn);
    }

    pub fn deadline(&self) -> Option<UnixMillis> {
        (self.courier.is_busy() || !self.absences.is_empty()).then_some(self.next_tending)
    }

    fn submit(&mut self, turn: &mut Turn, caller: Caller, request: ConsumerRequest, known: Known) {
        if let Some(held) = self.held.get_mut(&caller.subscription) {
            held.weight += request.weight();
            if held.weight > HELD_BYTES_MAX && !matches!(request, ConsumerRequest::Close { .. }) {
                let refusal = RefusalKind::Storage.because("too many requests wait for the index");
                return refuse(turn, caller.address, request, refusal);
            }
            return held.waiters.push_back(Waiter::Request(caller, request));
        }
        let group = self.courier.group_mut(caller.subscription);
        match requests::perform(turn, group, caller, &request, &known, self.ack_delay_max) {
            Ok(()) => {}
            Err(Obstacle::Refused(refusal)) => {
                refuse(turn, caller.address, request, refusal);
            }
            Err(Obstacle::Unknown(query)) => {
                self.held.insert(caller.subscription, Held::default());
                turn.run(Work::Locate(Locate::new(query, known, Waiter::Request(caller, request))));
            }
        }
    }

    fn join(
        &mut self,
        turn: &mut Turn,
        session: SessionId,
        subscribe: Box<Subscribe>,
        known: Known,
    ) {
        if !self.is_opening(session, &subscribe) {
            let refusal =
                RefusalKind::NotAllowed.because("the consumer was closed while it opened");
            return turn.send(session, subscribe.answer(Err(refusal)));
        }
        match find_or_create(turn, &subscribe, &known) {
            Ok(None) => then_join(turn, session, subscribe, known),
            Ok(Some(id)) => match self.held.get_mut(&id) {
                Some(held) => held.waiters.push_back(Waiter::Join(session, subscribe)),
                None => match self.check_admission(id, subscribe.kind) {
                    Ok(()) => self.attach(turn, session, &subscribe, id),
                    Err(refusal) => self.refuse_join(turn, session, &subscribe, refusal),
                },
            },
            Err(Obstacle::Refused(refusal)) => {
                self.refuse_join(turn, session, &subscribe, refusal);
            }
            Err(Obstacle::Unknown(query)) => {
                turn.run(Work::Locate(Locate::new(query, known, Waiter::Join(session, subscribe))));
            }
        }
    }

    fn check_admission(
        &mut self,
        id: SubscriptionId,
        kind: SubscriptionType,
    ) -> Result<(), Refusal> {
        if let Some(refusal) = self.absences.get(&id).and_then(|absence| absence.refusal.clone()) {
            return Err(refusal);
        }
        let reason = match self.courier.group_mut(id) {
            Some(group) if group.kind != kind => {
                format!("the subscription has consumers of type {:?}", group.kind)
            }
            Some(_) if kind == SubscriptionType::Exclusive => {
                "an exclusive consumer is already connected".into()
            }
            Some(group) if group.members.len() >= SUBSCRIPTION_CONSUMERS_MAX => {
                format!("the subscription has its limit of {SUBSCRIPTION_CONSUMERS_MAX} consumers")
            }
            _ => return Ok(()),
        };
        Err(RefusalKind::ConsumerBusy.because(reason))
    }

    fn attach(&mut self, turn: &mut Turn, session: SessionId, ask: &Subscribe, id: SubscriptionId) {
        self.absences.remove(&id);
        self.last_member.0 += 1;
        let slot = Slot::Attached(id, self.last_member);
        self.slots.entry(session).or_default().insert(ask.consumer, slot);
        turn.send(session, ask.answer(Ok(())));
        self.courier.join(turn, id, ask.kind, Member::new(self.last_member, session, ask));
    }

    fn refuse_join(&mut self, turn: &mut Turn, session: SessionId, ask: &Subscribe, why: Refusal) {
        if self.is_opening(session, ask) {
            self.free_slot(Address { session, consumer: ask.consumer });
        }
        turn.send(session, ask.answer(Err(why)));
    }

    fn close_consumers(&mut self, turn: &mut Turn, subscription: SubscriptionId) {
        for member in self.courier.disband(subscription) {
            let Address { session, consumer } = member.address;
            if self.detach_slot(member.address, member.key) {
                turn.send(session, Event::ConsumerClosed { consumer });
            }
        }
    }

    fn slot(&self, session: SessionId, consumer: ConsumerId) -> Option<&Slot> {
        self.slots.get(&session)?.get(&consumer)
    }

    fn is_opening(&self, session: SessionId, subscribe: &Subscribe) -> bool {
        let slot = self.slot(session, subscribe.consumer);
        matches!(slot, Some(Slot::Opening(request)) if *request == subscribe.request)
    }

    /// Frees the slot unless its id has since been closed or used again.
    fn detach_slot(&mut self, address: Address, member: MemberKey) -> bool {
        let slot = self.slot(address.session, address.consumer);
        let is_current = matches!(slot, Some(Slot::Attached(_, key)) if *key == member);
        if is_current {
            self.free_slot(address);
        }
        is_current
    }

    fn free_slot(&mut self, address: Address) {
        self.slots.get_mut(&address.session).map(|slots| slots.remove(&address.consumer));
    }
}

/// Returns `None` if a durable subscription was staged, and is yet to be committed.
fn find_or_create(
    turn: &mut Turn,
    subscribe: &Subscribe,
    known: &Known,
) -> Result<Option<SubscriptionId>, Obstacle> {
    let topic = turn.existing_topic(&subscribe.topic)?;
    let name = subscribe.subscription.clone();
    if let Some(id) = turn.state.subscription_named(topic, &name, subscribe.durable) {
        return Ok(Some(id));
    }
    let floor = Positions::new(turn.state, topic, None, known).start(subscribe.start)?;
    if subscribe.durable {
        turn.stage_subscription(topic, name, floor)?;
        return Ok(None);
    }
    let id = turn.next_subscription_id()?;
    let reader = Subscription { topic, name, durable: false, cursor: Cursor::at(floor) };
    turn.state.add_subscription(id, reader).expect("the topic exists");
    Ok(Some(id))
}

fn forget_if_reader(state: &mut State, id: SubscriptionId) {
    if state.subscriptions.get(&id).is_some_and(|subscription| !subscription.durable) {
        state.remove_subscription(id);
    }
}

fn then_join(turn: &mut Turn, session: SessionId, subscribe: Box<Subscribe>, known: Known) {
    turn.log.then(Step::Consumer(ConsumerStep::Join(session, subscribe, known)));
}

fn refuse(turn: &mut Turn, address: Address, request: ConsumerRequest, refusal: Refusal) {
    if let Some(event) = request.refuse(address.consumer, refusal) {
        turn.send_in_order(address.session, event);
    }
}
