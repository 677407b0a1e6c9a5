//! Keeps groups and followers supplied: from the tail cache, or else by a bounded number of fetches.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use swarmlog_model::{
    Event, Offset, Parcel, Read, Refusal, RefusalKind, SessionId, Span, SubscriptionType, TopicId,
    UnixMillis,
};

use super::dispatch::Dispatcher;
use super::feed::{Feed, Label, UnackedLimits};
use super::fetch::{Allowance, Client, Fetch, FetchId, Fetched, Found, Source};
use super::followers::Followers;
use super::group::{Fetching, Group, Member, MemberKey};
use super::tail::{CACHE_AGE_MAX, CacheBudget, TailCache};
use super::window::Windows;
use crate::BundleOptions;
use crate::delays::TopicDelays;
use crate::job::{Lane, Work};
use crate::lookup::Shape;
use crate::meter::Amount;
use crate::state::{State, SubscriptionId};
use crate::turn::Turn;

/// In each lane.
const FETCHES_MAX: usize = 8;
/// Reading ahead of a consumer with few permits.
const FETCH_MESSAGES_MIN: i64 = 2048;
/// Failures in a row after which the consumers are told.
const FAILED_FETCHES_MAX: u32 = 3;
/// A group that is behind the cache and has taken nothing for this long is not catching up.
const STALL: Duration = Duration::from_secs(1);
/// So that many timers that run out together do not hold the bundle up.
const TURN_TIMERS_MAX: usize = 1024;
const ALL: Offset = Offset(u64::MAX);

#[derive(Default)]
struct FetchSlots {
    running: usize,
    line: VecDeque<SubscriptionId>,
}

pub(super) struct Courier {
    groups: FxHashMap<SubscriptionId, Group>,
    by_topic: FxHashMap<TopicId, Vec<SubscriptionId>>,
    pub followers: Followers,
    /// Groups to serve when the bundle settles.
    due: Vec<SubscriptionId>,
    /// Topics whose tail may no longer be needed.
    served_topics: Vec<TopicId>,
    /// Topics whose readers wait for their dispatch rate.
    throttled: FxHashSet<TopicId>,
    is_followers_turn: bool,
    tail: TailCache,
    pub windows: Windows,
    budget: Arc<CacheBudget>,
    /// Of a consumer and of a subscription, where no policy says otherwise.
    unacked_max: [u32; 2],
    /// By lane, so that a slow bucket holds up only its own readers.
    fetches: [FetchSlots; Lane::Upload as usize],
    last_fetch: FetchId,
}

impl Courier {
    pub fn new(options: &BundleOptions) -> Self {
        let budget = options.cache.clone();
        Self {
            groups: FxHashMap::default(),
            by_topic: FxHashMap::default(),
            followers: Followers::default(),
            due: Vec::new(),
            served_topics: Vec::new(),
            throttled: FxHashSet::default(),
            is_followers_turn: false,
            tail: TailCache::new(budget.clone()),
            windows: Windows::default(),
            budget,
            unacked_max: [options.consumer_unacked_max, options.subscription_unacked_max],
            fetches: Default::default(),
            last_fetch: FetchId(0),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.groups.is_empty() || !self.followers.is_empty()
    }

    pub fn group(&self, id: SubscriptionId) -> Option<&Group> {
        self.groups.get(&id)
    }

    pub fn member_count(&self) -> usize {
        self.groups.values().map(|group| group.members.len()).sum()
    }

    pub fn wake_all_on(&mut self, turn: &mut Turn, topic: TopicId) {
        self.followers.changed(turn, topic);
        self.subscriptions_on(topic).into_iter().for_each(|id| _ = self.wake(id));
    }

    pub fn group_mut(&mut self, id: SubscriptionId) -> Option<&mut Group> {
        self.groups.get_mut(&id)
    }

    pub fn subscriptions_on(&self, topic: TopicId) -> Vec<SubscriptionId> {
        self.by_topic.get(&topic).cloned().unwrap_or_default()
    }

    pub fn has_members_on(&self, topic: TopicId) -> bool {
        let mut groups = self.by_topic.get(&topic).into_iter().flatten().map(|id| &self.groups[id]);
        groups.any(Group::has_members)
    }

    /// Returns a group, which will be served when the bundle settles.
    pub fn wake(&mut self, id: SubscriptionId) -> Option<&mut Group> {
        self.groups.get_mut(&id).map(|group| make_due(group, id, &mut self.due))
    }

    pub fn join(
        &mut self,
        turn: &mut Turn,
        id: SubscriptionId,
        kind: SubscriptionType,
        new: Member,
    ) {
        let group = self.groups.entry(id).or_insert_with(|| {
            let topic = turn.state.subscriptions[&id].topic;
            let partition = turn.state.topics[&topic].name.as_partition().map(|(_, index)| index);
            self.by_topic.entry(topic).or_default().push(id);
            Group::new(topic, partition, kind, self.budget.clone())
        });
        group.members.add(new);
        group.dispatcher.members_changed(&group.members, turn.effects);
        self.wake(id);
    }

    /// Returns whether that was the last member.
    pub fn leave(&mut self, turn: &mut Turn, id: SubscriptionId, member: MemberKey) -> bool {
        let Some(group) = self.wake(id) else { return false };
        if group.members.remove(member).is_none() {
            return false;
        }
        if group.members.is_empty() {
            self.disband(id);
            return true;
        }
        let parcels = group.dispatcher.held_by(member);
        group.dispatcher.release(member, &parcels);
        group.dispatcher.members_changed(&group.members, turn.effects);
        false
    }

    /// Forgets the group, and returns its members.
    pub fn disband(&mut self, id: SubscriptionId) -> Vec<Member> {
        let Some(group) = self.groups.remove(&id) else { return Vec::new() };
        let others = self.by_topic.get_mut(&group.topic).expect("every group is listed");
        others.retain(|other| *other != id);
        if others.is_empty() {
            self.by_topic.remove(&group.topic);
            self.abandon_tail_unless_read(group.topic);
        }
        group.members.into_vec()
    }

    /// The epoch changes only now, so that nothing from before the rewind carries the new one.
    pub fn release(
        &mut self,
        id: SubscriptionId,
        key: MemberKey,
        parcels: &[Span],
        epoch: Option<u64>,
    ) {
        if let Some(group) = self.wake(id)
            && let Some(member) = group.members.get_mut(key)
        {
            member.rewinds -= 1;
            member.epoch = member.epoch.max(epoch);
            group.dispatcher.release(key, parcels);
        }
    }

    pub fn drained(&mut self, turn: &mut Turn, session: SessionId, weight: usize) {
        self.windows.drain(session, weight);
        while let Some(id) = self.windows.next_waiting(session) {
            self.serve(turn, id);
        }
    }

    pub fn disconnect(&mut self, session: SessionId) {
        self.windows.remove(session);
        let mut left = Vec::new();
        self.followers.disconnect(session, &mut left);
        left.into_iter().for_each(|topic| self.abandon_tail_unless_read(topic));
    }

    /// A tail has no gaps, so it goes once entries are no longer added to it.
    fn abandon_tail_unless_read(&mut self, topic: TopicId) {
        if !self.by_topic.contains_key(&topic) && !self.followers.are_on(topic) {
            self.tail.drop_before(topic, ALL);
        }
    }

    pub fn read(&mut self, turn: &mut Turn, session: SessionId, read: Read) {
        self.served_topics.extend(read.parts.iter().map(|part| part.topic));
        self.followers.read(turn, &self.tail, session, read);
    }

    pub fn entry_committed(&mut self, turn: &mut Turn, topic: TopicId, parcel: Parcel) {
        let ids = self.by_topic.get(&topic);
        if self.followers.changed(turn, topic) {
            self.served_topics.push(topic);
        } else if ids.is_none() {
            return;
        }
        self.tail.push(topic, parcel);
        for id in ids.into_iter().flatten() {
            make_due(self.groups.get_mut(id).expect("listed groups exist"), *id, &mut self.due);
        }
    }

    pub fn acks_committed(&mut self, state: &State, id: SubscriptionId, spans: &[Span]) {
        if let Some(group) = self.wake(id) {
            group.dispatcher.acknowledged(&state.subscriptions[&id].cursor, spans);
        }
    }

    /// Returns the subscription and the cause if it has failed too often to go on silently.
    pub fn fetched(&mut self, turn: &mut Turn, done: Fetched) -> Option<(SubscriptionId, Refusal)> {
        let (fetch, id) = match done.client {
            Client::Group(fetch, id) => (fetch, id),
            Client::Follower { session, part, usage } => {
                self.followers.fetched(turn, session, (part, usage), done);
                return None;
            }
        };
        let lane = done.lane as usize;
        self.fetches[lane].running -= 1;
        while self.fetches[lane].running < FETCHES_MAX
            && let Some(id) = self.fetches[lane].line.pop_front()
        {
            if let Some(group) = self.group_mut(id).filter(|g| g.fetching == Fetching::Queued) {
                group.fetching = Fetching::No;
                self.serve(turn, id);
            }
        }
        let group =
            self.group_mut(id).filter(|group| group.fetching == Fetching::Running(fetch))?;
        let subscription = &turn.state.subscriptions[&id];
        group.fetching = Fetching::No;
        match done.result {
            Ok(Found::Parcels(parcels)) => {
                group.failed_fetches = 0;
                if let Some(last) = parcels.last().filter(|_| done.lane == Lane::Archive) {
                    group.streak.0 = last.span().end;
                }
                group.stock.add(parcels.into_iter().filter(|parcel| {
                    !subscription.cursor.covers(parcel.span())
                        && !group.dispatcher.is_held(parcel.offset)
                }));
            }
            Ok(Found::Files(_) | Found::Chunks(_)) => unreachable!("those are for followers"),
            Ok(Found::Left(end)) => group.archived_end = end,
            // What it was sent to read has been merged or trimmed since.
            Err(_) if done.head != turn.state.tiers.head_generation() => {}
            Err(error) => {
                group.archived_end = Offset(0);
                let topic = &turn.state.topics[&group.topic].name;
                tracing::error!(%topic, subscription = %subscription.name, %error, "cannot read");
                (group.fetching, group.failed_fetches) =
                    (Fetching::Failed, group.failed_fetches + 1);
                let gives_up = group.failed_fetches >= FAILED_FETCHES_MAX && !group.is_disbanding;
                return gives_up.then(|| (id, RefusalKind::Storage.because(error)));
            }
        }
        self.serve(turn, id);
        None
    }

    /// Frees what stalled groups hold, and retries failed fetches.
    pub fn tend(&mut self, turn: &mut Turn) {
        let now = turn.now;
        self.share_dispatch_rates(turn);
        let mut left = Vec::new();
        self.followers.tend(now, &mut left);
        left.into_iter().for_each(|topic| self.abandon_tail_unless_read(topic));
        for (id, group) in &mut self.groups {
            if group.delivered_at + CACHE_AGE_MAX <= now {
                group.stock.clear();
            }
            // Its limits may have been raised.
            if group.is_limited {
                make_due(group, *id, &mut self.due);
            }
            if group.fetching == Fetching::Failed {
                group.fetching = Fetching::No;
                make_due(group, *id, &mut self.due);
            }
        }
    }

    /// The first to be served takes all that a rate allows, so they take turns.
    fn share_dispatch_rates(&mut self, turn: &mut Turn) {
        self.is_followers_turn ^= true;
        let of_followers = std::mem::take(&mut self.followers.throttled);
        for topic in std::mem::take(&mut self.throttled) {
            if self.is_followers_turn && of_followers.contains(&topic) {
                self.throttled.insert(topic);
                continue;
            }
            let mut ids = self.subscriptions_on(topic);
            ids.sort_by_key(|id| self.groups[id].delivered_at);
            ids.into_iter().for_each(|id| self.serve(turn, id));
        }
        of_followers.into_iter().for_each(|topic| _ = self.followers.changed(turn, topic));
    }

    pub fn settle(&mut self, turn: &mut Turn) {
        let timers = std::iter::from_fn(|| turn.state.delays.pop_due(turn.now));
        for (topic, entry) in timers.take(TURN_TIMERS_MAX) {
            for id in self.by_topic.get(&topic).into_iter().flatten() {
                let group = self.groups.get_mut(id).expect("listed groups exist");
                make_due(group, *id, &mut self.due).dispatcher.came_due(entry);
            }
        }
        let mut due = std::mem::take(&mut self.due);
        for id in due.drain(..) {
            if let Some(group) = self.group_mut(id) {
                group.is_due = false;
                self.serve(turn, id);
            }
        }
        self.due = due;
        self.served_topics.sort_unstable();
        self.served_topics.dedup();
        while let Some(topic) = self.served_topics.pop() {
            self.trim_tail(turn.now, topic);
        }
        self.tail.evict(turn.now);
    }

    fn trim_tail(&mut self, now: UnixMillis, topic: TopicId) {
        let Some(start) = self.tail.of(topic).and_then(|tail| tail.start()) else { return };
        let groups = self.by_topic.get(&topic).into_iter().flatten().map(|id| &self.groups[id]);
        let groups = groups.map(|group| (group.dispatcher.position(), group.delivered_at));
        let needs = groups.chain(self.followers.positions(topic)).filter_map(|(position, at)| {
            (position >= start || now < at + STALL).then_some(position)
        });
        self.tail.keep_from(now, topic, needs.min().unwrap_or(ALL));
    }

    pub fn pass_on(&mut self, turn: &mut Turn, id: SubscriptionId, parcel: &Parcel) {
        // It cannot wait, and must not be lost for the slowness of other sessions.
        let were_narrow = std::mem::take(&mut self.windows.are_narrow);
        self.feed(turn, id, true, |dispatcher, feed| {
            dispatcher
                .pick(feed, Label::of(parcel))
                .map(|member| feed.send(member, parcel.clone()));
        });
        self.windows.are_narrow = were_narrow;
    }

    fn serve(&mut self, turn: &mut Turn, id: SubscriptionId) {
        let Some(group) = self.groups.get_mut(&id) else { return };
        self.served_topics.push(group.topic);
        if group.is_disbanding {
            return;
        }
        let topic = &turn.state.topics[&group.topic];
        let has_backlog = turn.state.subscriptions[&id].cursor.floor() < topic.end();
        if !has_backlog && topic.is_terminated {
            for member in group.members.iter_mut().filter(|member| !member.knows_end) {
                member.knows_end = true;
                turn.send(
                    member.address.session,
                    Event::EndReached { consumer: member.address.consumer },
                );
            }
        }
        if let Some((wanted, later)) =
            self.feed(turn, id, has_backlog, |dispatcher, feed| dispatcher.dispatch(feed))
        {
            self.fetch(turn, id, wanted, later);
        }
    }

    /// Lets the dispatcher of a group deliver. Returns what it has missed, and will miss after that.
    fn feed(
        &mut self,
        turn: &mut Turn,
        id: SubscriptionId,
        has_backlog: bool,
        deliver: impl FnOnce(&mut dyn Dispatcher, &mut Feed),
    ) -> Option<(Span, Vec<Span>)> {
        let group = self.groups.get_mut(&id)?;
        let allowance = match has_backlog {
            true if self.throttled.contains(&group.topic) => Amount::default(),
            true => turn.allowance(group.topic),
            // A topic that is never read from needs no meters.
            false => Amount::ALL,
        };
        let topic = &turn.state.topics[&group.topic];
        let [consumer, subscription] = [0, 1].map(|index| {
            let own = topic.live.as_ref().and_then(|live| live.unacked_max[index]);
            NonZero::new(own.unwrap_or(self.unacked_max[index]))
                .map_or(u64::MAX, |max| max.get().into())
        });
        let mut feed = Feed {
            subscription: id,
            topic: group.topic,
            end: topic.end(),
            cursor: &turn.state.subscriptions[&id].cursor,
            delayed: turn.state.delays.of(group.topic).map(TopicDelays::waiting),
            unacked_max: UnackedLimits { consumer, subscription },
            is_limited: false,
            members: &mut group.members,
            shape: Shape::of_subscription(topic, group.kind == SubscriptionType::KeyShared),
            stock: &mut group.stock,
            tail: self.tail.of(group.topic),
            windows: &mut self.windows,
            effects: turn.effects,
            now: turn.now,
            allowance,
            sent: Amount::default(),
            missing: None,
            missing_later: Vec::new(),
        };
        deliver(&mut *group.dispatcher, &mut feed);
        let Feed { missing, missing_later, sent, is_limited, .. } = feed;
        group.is_limited = is_limited;
        if sent.messages > 0 {
            group.delivered_at = turn.now;
            turn.sent(group.topic, sent);
            let subscription = turn.state.subscriptions.get_mut(&id).expect("it has a group");
            subscription.meter.get_or_insert_default().add(turn.now, sent);
        }
        self.throttled.extend((!sent.is_below(allowance)).then_some(group.topic));
        group.stock.clear_if_over_budget();
        Some((missing.filter(|_| group.fetching == Fetching::No)?, missing_later))
    }

    fn fetch(&mut self, turn: &mut Turn, id: SubscriptionId, wanted: Span, later: Vec<Span>) {
        let group = self.groups.get_mut(&id).expect("it has just been fed");
        let tail = self.tail.of(group.topic);
        let cached = tail.and_then(|tail| tail.from(wanted.start));
        let lane = Source::lane_for(cached.is_some(), wanted.start, group.archived_end);
        let slots = &mut self.fetches[lane as usize];
        if slots.running == FETCHES_MAX {
            group.fetching = Fetching::Queued;
            return slots.line.push_back(id);
        }
        let permits = group.members.iter().map(|member| member.permits).max().unwrap_or(0);
        let allowance =
            |wanted| Allowance::new(wanted, permits.max(FETCH_MESSAGES_MIN).unsigned_abs());
        let of_log =
            |wanted| Source::of_log(turn.state, group.topic, allowance(wanted).before(tail));
        let source = match cached {
            Some(cached) => Source::of_cache(cached, allowance(wanted)),
            None if lane == Lane::Archive => {
                let (end, streak) = &mut group.streak;
                Source::Archive(
                    wanted.start,
                    streak.next(wanted.start == *end && end.0 > 0, turn.now),
                )
            }
            None => of_log(wanted),
        };
        let is_in_log = |span: &Span| {
            lane == Lane::Log && tail.is_none_or(|tail| Some(span.start) < tail.start())
        };
        let later = later.into_iter().take_while(is_in_log).map(of_log).collect();
        slots.running += 1;
        self.last_fetch.0 += 1;
        group.fetching = Fetching::Running(self.last_fetch);
        let topic = &turn.state.topics[&group.topic];
        let shape = Shape::of_subscription(topic, group.kind == SubscriptionType::KeyShared);
        let client = Client::Group(self.last_fetch, id);
        turn.run(Work::Fetch(
            Fetch::new(turn.state, group.topic, client, source, shape).and(later),
        ));
    }
}

fn make_due<'a>(
    group: &'a mut Group,
    id: SubscriptionId,
    due: &mut Vec<SubscriptionId>,
) -> &'a mut Group {
    if !std::mem::replace(&mut group.is_due, true) {
        due.push(id);
    }
    group
}
