//! Consumers: which session is on which subscription, and what their requests do.
//!
//! A request first stages whatever must be durable, and takes effect as a step behind it. One that
//! needs the stored index waits for a job, and later requests on its subscription wait with it.

mod admission;
mod assembly;
mod courier;
mod dispatch;
mod feed;
mod fetch;
mod followers;
mod group;
mod line;
mod locate;
mod operator;
mod positions;
mod requests;
mod slots;
mod tail;
mod window;

use std::time::Duration;

use rustc_hash::FxHashMap;
use swarmlog_model::{
    ConsumerId, ConsumerRequest, Event, Mark, Offset, Parcel, Read, Refusal, RefusalKind,
    RequestId, SessionId, Span, Subscribe, TopicId, UnixMillis,
};

use self::admission::Finding;
use self::courier::Courier;
pub(crate) use self::fetch::{Fetch, Fetched};
use self::group::{Address, Member, MemberKey};
use self::line::Line;
pub(crate) use self::locate::Locate;
use self::positions::Positions;
use self::requests::Obstacle;
use self::slots::Slots;
pub use self::tail::CacheBudget;
use crate::BundleOptions;
use crate::job::Work;
use crate::log::Record;
use crate::lookup::Known;
use crate::state::{State, SubscriptionId};
use crate::turn::{Effect, Step, Turn};

/// How long a reader's cursor waits for the client to come back after a seek.
const SEEK_GRACE: Duration = Duration::from_secs(60);
/// How long consumers are told why their subscription cannot be read, before it is tried again.
const UNREADABLE_PAUSE: Duration = Duration::from_secs(5);
const TEND_INTERVAL: Duration = Duration::from_millis(500);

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
    Disband(SubscriptionId),
}

impl ConsumerStep {
    /// The answer that it owes, if the bundle is lost before it has run.
    pub fn abandon(&self, why: &Refusal) -> Option<Effect> {
        let (caller, event) = match *self {
            Self::Leave(caller, request) => {
                (caller, Event::Done { request: request?, answer: Ok(()) })
            }
            Self::Sought(caller, request) => {
                (caller, Event::Done { request, answer: Err(why.clone()) })
            }
            Self::Unsubscribed(caller, request) => (
                caller,
                Event::Unsubscribed {
                    request,
                    consumer: caller.address.consumer,
                    answer: Err(why.clone()),
                },
            ),
            _ => return None,
        };
        Some(Effect::Send(caller.address.session, event))
    }
}

/// What waits for the stored index.
enum Waiter {
    Join(SessionId, Box<Subscribe>),
    Line(SubscriptionId),
}

/// A subscription whose consumers the broker has closed, and expects back.
struct Absence {
    until: UnixMillis,
    refusal: Option<Refusal>,
}

pub(crate) struct Consumers {
    slots: Slots,
    lines: FxHashMap<SubscriptionId, Line>,
    absences: FxHashMap<SubscriptionId, Absence>,
    courier: Courier,
    last_member: MemberKey,
    ack_delay_max: Duration,
    next_tending: UnixMillis,
}

impl Consumers {
    pub fn new(options: &BundleOptions) -> Self {
        Self {
            slots: Slots::default(),
            lines: FxHashMap::default(),
            absences: FxHashMap::default(),
            courier: Courier::new(options),
            last_member: MemberKey(0),
            ack_delay_max: options.ack_delay_max,
            next_tending: UnixMillis(0),
        }
    }

    pub fn narrow_windows(&mut self, are_narrow: bool) {
        self.courier.windows.are_narrow = are_narrow;
    }

    pub fn subscribe(&mut self, turn: &mut Turn, session: SessionId, subscribe: Box<Subscribe>) {
        self.request(turn, session, subscribe.consumer, ConsumerRequest::Close { request: None });
        if subscribe.create_topic
            && let Err(refusal) = turn.ensure_topic(&subscribe.topic)
        {
            return turn.send_in_order(session, subscribe.answer(Err(refusal)));
        }
        self.slots.open(session, &subscribe);
        then_join(turn, session, subscribe, Known::new());
    }

    pub fn flow(&mut self, session: SessionId, consumer: ConsumerId, permits: u32) {
        if let Some(caller) = self.slots.caller(Address { session, consumer })
            && let Some(member) = self.member(caller)
        {
            member.permits = member.permits.saturating_add(permits.into());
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
        let caller = self.slots.caller(address);
        let is_close = matches!(request, ConsumerRequest::Close { .. });
        if is_close {
            self.slots.free(address);
        }
        let Some(caller) = caller else {
            return refuse(turn, address, request, requests::consumer_not_found());
        };
        if !is_close && self.lines.get(&caller.subscription).is_some_and(Line::is_full) {
            tracing::warn!(%session, "closing a consumer: too many requests wait for the index");
            self.evict(turn, caller);
            return refuse(turn, address, request, requests::consumer_not_found());
        }
        if let Some(member) = self.member(caller) {
            member.is_leaving |= is_close;
            member.rewinds += u32::from(matches!(request, ConsumerRequest::Redeliver { .. }));
        }
        match self.lines.get_mut(&caller.subscription) {
            Some(line) => line.push(caller, request),
            None => {
                let mut line = Line::default();
                line.push(caller, request);
                self.work_off(turn, caller.subscription, line, &Ok(Known::new()));
            }
        }
    }

    pub fn read(&mut self, turn: &mut Turn, session: SessionId, read: Read) {
        self.courier.read(turn, session, read);
    }

    pub fn drained(&mut self, turn: &mut Turn, session: SessionId, weight: usize) {
        self.courier.drained(turn, session, weight);
    }

    pub fn disconnect(&mut self, turn: &mut Turn, session: SessionId) {
        for consumer in self.slots.consumers_of(session) {
            self.request(turn, session, consumer, ConsumerRequest::Close { request: None });
        }
        self.slots.remove_session(session);
        self.courier.disconnect(session);
    }

    pub fn are_on(&self, topic: TopicId) -> bool {
        self.courier.has_members_on(topic)
    }

    pub fn are_in(&self, subscription: SubscriptionId) -> bool {
        self.courier.group(subscription).is_some() || self.absences.contains_key(&subscription)
    }

    /// Whether a session reads the topic by offset.
    pub fn follow(&self, topic: TopicId) -> bool {
        self.courier.followers.are_on(topic)
    }

    /// Delivers an entry that is not kept to those who are ready for it.
    pub fn pass_on(&mut self, turn: &mut Turn, topic: TopicId, parcel: Parcel) {
        for id in self.courier.subscriptions_on(topic) {
            self.courier.pass_on(turn, id, &parcel);
        }
    }

    pub fn committed(&mut self, turn: &mut Turn, record: Record) {
        match record {
            Record::Entry { topic, parcel, .. } => {
                self.courier.entry_committed(turn, topic, parcel)
            }
            Record::Acknowledged { id, spans } => {
                self.courier.acks_committed(turn.state, id, &spans)
            }
            Record::Expired { topic, start: Mark { offset: end, .. }, .. }
            | Record::Truncated { topic, before: end } => {
                self.courier.followers.changed(turn, topic);
                let passed = [Span { start: Offset(0), end }];
                for id in self.courier.subscriptions_on(topic) {
                    self.courier.acks_committed(turn.state, id, &passed);
                }
            }
            Record::Terminated { topic } => self.courier.wake_all_on(turn, topic),
            Record::TopicDeleted { topic } => {
                self.courier.followers.changed(turn, topic);
                for id in self.courier.subscriptions_on(topic) {
                    self.close_consumers(turn, id);
                }
            }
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
            ConsumerStep::Disband(id) => self.close_consumers(turn, id),
            ConsumerStep::Unsubscribed(caller, request) => {
                let Address { session, consumer } = caller.address;
                self.slots.detach(caller.address, caller.member);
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

    pub fn located(&mut self, turn: &mut Turn, located: Locate) {
        let found = match located.lookup.known() {
            // Knowing nothing, the waiter asks again.
            Err(_) if located.lookup.is_outdated(turn.state) => Ok(Known::new()),
            found => found.map_err(|error| {
                tracing::error!(%error, "cannot read the index");
                RefusalKind::Storage.because(error)
            }),
        };
        match (located.waiter, found) {
            (Waiter::Join(session, subscribe), Ok(known)) => {
                then_join(turn, session, subscribe, known)
            }
            (Waiter::Join(session, subscribe), Err(why)) => {
                self.refuse_join(turn, session, &subscribe, why)
            }
            (Waiter::Line(id), found) => {
                let line = self.lines.remove(&id).expect("a line waits for its job");
                self.work_off(turn, id, line, &found);
            }
        }
    }

    pub fn settle(&mut self, turn: &mut Turn) {
        if self.next_tending <= turn.now {
            self.next_tending = turn.now + TEND_INTERVAL;
            self.courier.tend(turn);
            for (id, _) in self.absences.extract_if(|_, absence| absence.until <= turn.now) {
                forget_if_reader(turn.state, id);
            }
        }
        self.courier.settle(turn);
    }

    pub fn deadline(&self) -> Option<UnixMillis> {
        (self.courier.is_busy() || !self.absences.is_empty()).then_some(self.next_tending)
    }

    /// The caller's member, whose group is served when the bundle settles.
    fn member(&mut self, caller: Caller) -> Option<&mut Member> {
        self.courier.wake(caller.subscription)?.members.get_mut(caller.member)
    }

    /// Performs requests until one needs a job. After a job that failed, those are refused.
    fn work_off(
        &mut self,
        turn: &mut Turn,
        id: SubscriptionId,
        mut line: Line,
        found: &Result<Known, Refusal>,
    ) {
        let nothing = &Known::new();
        let (known, mut is_first) = (found.as_ref().unwrap_or(nothing), true);
        while let Some((caller, request)) = line.first() {
            let group = self.courier.group_mut(id);
            let known = (known, std::mem::take(&mut is_first));
            let performed =
                requests::perform(turn, group, *caller, request, known, self.ack_delay_max);
            let refusal = match (performed, found) {
                (Ok(()), _) => None,
                (Err(Obstacle::Refused(refusal)), _) => Some(refusal),
                (Err(Obstacle::NeedsIndex), Err(refusal)) => Some(refusal.clone()),
                (Err(Obstacle::NeedsIndex), Ok(_)) => {
                    let group = self.courier.group_mut(id).expect("its member has just asked");
                    let query =
                        line.query(&Positions::new(turn.state, group.topic, Some(group), nothing));
                    self.lines.insert(id, line);
                    return turn.run(Work::Locate(Locate::new(query, Waiter::Line(id))));
                }
            };
            if let (Some((caller, request)), Some(refusal)) = (line.pop(), refusal) {
                if refusal.kind == RefusalKind::Storage
                    && matches!(request, ConsumerRequest::Ack { .. })
                {
                    self.evict(turn, caller);
                }
                refuse(turn, caller.address, request, refusal);
            }
        }
        for (session, subscribe) in line.newcomers {
            then_join(turn, session, subscribe, Known::new());
        }
    }

    fn join(
        &mut self,
        turn: &mut Turn,
        session: SessionId,
        mut subscribe: Box<Subscribe>,
        known: Known,
    ) {
        if !self.slots.is_opening(session, &subscribe) {
            let refusal =
                RefusalKind::NotAllowed.because("the consumer was closed while it opened");
            return turn.send(session, subscribe.answer(Err(refusal)));
        }
        match admission::find_or_create(turn, &mut subscribe, &known) {
            Ok(Finding::Staged) => then_join(turn, session, subscribe, known),
            Ok(Finding::Needs(query)) => {
                turn.run(Work::Locate(Locate::new(*query, Waiter::Join(session, subscribe))));
            }
            Ok(Finding::Exists(id)) => {
                if let Some(refusal) = self.absences.get(&id).and_then(|one| one.refusal.clone()) {
                    return self.refuse_join(turn, session, &subscribe, refusal);
                }
                let group = self.courier.group(id);
                let Some((refusal, rival)) =
                    group.and_then(|group| admission::obstacle(group, &subscribe))
                else {
                    return self.attach(turn, session, &subscribe, id);
                };
                let holder = rival.address.session;
                match self.lines.get_mut(&id) {
                    // It has closed already, and only waits for its turn to leave.
                    Some(line) if rival.is_leaving => line.newcomers.push((session, subscribe)),
                    None if rival.is_leaving => then_join(turn, session, subscribe, known),
                    _ if subscribe.doubts && holder != session => {
                        subscribe.doubts = false;
                        turn.doubt(
                            holder,
                            Step::Consumer(ConsumerStep::Join(session, subscribe, known)),
                        );
                    }
                    _ => self.refuse_join(turn, session, &subscribe, refusal),
                }
            }
            Err(refusal) => self.refuse_join(turn, session, &subscribe, refusal),
        }
    }

    fn attach(&mut self, turn: &mut Turn, session: SessionId, ask: &Subscribe, id: SubscriptionId) {
        let subscription = turn.state.subscriptions.get_mut(&id).expect("it was just found");
        subscription.idle_since = None;
        turn.state.topics.entry(subscription.topic).and_modify(|topic| topic.idle_since = None);
        self.absences.remove(&id);
        self.last_member.0 += 1;
        let member = Member::new(self.last_member, session, ask);
        self.slots.attach(Caller { address: member.address, subscription: id, member: member.key });
        turn.send(session, ask.answer(Ok(())));
        self.courier.join(turn, id, ask.kind, member);
    }

    fn refuse_join(&mut self, turn: &mut Turn, session: SessionId, ask: &Subscribe, why: Refusal) {
        if self.slots.is_opening(session, ask) {
            self.slots.free(Address { session, consumer: ask.consumer });
        }
        turn.send(session, ask.answer(Err(why)));
    }

    /// For a consumer whose acknowledgement is dropped. It would hold those parcels for ever, and
    /// may have asked for no receipt; once it has reconnected, it gets them again.
    fn evict(&mut self, turn: &mut Turn, caller: Caller) {
        let Address { session, consumer } = caller.address;
        if self.slots.caller(caller.address).is_some_and(|current| current.member == caller.member)
        {
            self.request(turn, session, consumer, ConsumerRequest::Close { request: None });
            turn.send(session, Event::ConsumerClosed { consumer });
        }
    }

    fn close_consumers(&mut self, turn: &mut Turn, subscription: SubscriptionId) {
        for member in self.courier.disband(subscription) {
            let Address { session, consumer } = member.address;
            if self.slots.detach(member.address, member.key) {
                turn.send(session, Event::ConsumerClosed { consumer });
            }
        }
    }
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
