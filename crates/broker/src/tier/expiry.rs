//! Retention, TTL and backlog quotas. A pass goes over all topics, and commits where each now
//! starts; the bytes go later, by what is committed. It uses the broker's clock, never a producer's.

use std::time::Duration;

use rustc_hash::FxHashMap;
use swarmlog_model::store::StoreError;
use swarmlog_model::{
    BacklogAction, BacklogQuota, Extent, Offset, Reach, Target, TopicId, UnixMillis,
};

use super::TierWork;
use crate::delays::TopicDelays;
use crate::job::{Lane, Stores, Work};
use crate::log::Record;
use crate::lookup::{Lookup, Shape};
use crate::topic::Topic;
use crate::turn::Turn;
use crate::{BundleOptions, Retention, Watch};

/// So that a pass never holds up the bundle for long.
const TURN_TOPICS_MAX: usize = 1024;
const TURN_PAUSE: Duration = Duration::from_millis(1);
const PROBE_TOPICS_MAX: usize = 256;
/// A look-up can cost requests, so it waits until the oldest entry is overdue by this share.
const SLACK_SHARE: u32 = 16;
const SLACK_MAX: Duration = Duration::from_secs(3600);
/// Quotas on backlogs are checked this often, and that much later for every so many topics.
const QUOTA_INTERVAL: Duration = Duration::from_secs(1);
const QUOTA_TOPICS: usize = 20_000;
const TURN_TIMERS_MAX: usize = 4096;
const NO_FLOOR: Offset = Offset(u64::MAX);

/// The job that finds where topics are to start.
pub(crate) struct Probe(Vec<Lookup>);

impl Probe {
    pub fn lane(&self) -> Lane {
        let needs_log = |lookup: &Lookup| !lookup.is_done() && lookup.lane() == Lane::Log;
        if self.0.iter().any(needs_log) { Lane::Log } else { Lane::Archive }
    }

    /// Returns whether it is done. It does not wait for a bucket that is down once per topic.
    pub fn search(&mut self, stores: &Stores) -> bool {
        let lane = self.lane();
        for lookup in self.0.iter_mut().filter(|one| !one.is_done() && one.lane() == lane) {
            lookup.search(stores);
            if lookup.is_done() && matches!(lookup.extents(), Err(StoreError::Io(_))) {
                self.0.retain(Lookup::is_done);
                break;
            }
        }
        self.0.iter().all(Lookup::is_done)
    }
}

/// TTL goes first, since it moves the floors that hold retention back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Ttl,
    /// The quotas that evict. A reader has no backlog, so they leave it alone.
    Eviction,
    /// The quotas that hold producers back.
    Backlog,
    Retention,
}

struct Pass {
    stage: Stage,
    /// For a flush: without slack.
    is_exact: bool,
    /// Only for the quotas.
    is_short: bool,
    /// When the stage began. All that had arrived by then is committed when it ends.
    began: UnixMillis,
    topics_left: Vec<TopicId>,
    is_probing: bool,
    /// After a store has failed, only what needs none is done.
    may_probe: bool,
    /// The log's count of work that must be done before the stage is over.
    ends_with: Option<u64>,
}

pub(super) struct Expiry {
    rules: Retention,
    pass: Option<Pass>,
    next_pass: Option<UnixMillis>,
    next_short_pass: Option<UnixMillis>,
    wants_pass: bool,
    wants_exact_pass: bool,
    /// For topics with a backlog: the first entry that TTL had not reached.
    unexpired: FxHashMap<TopicId, Extent>,
    dead_before: UnixMillis,
}

impl Expiry {
    pub fn new(options: &BundleOptions) -> Self {
        Self {
            rules: options.retention,
            pass: None,
            next_pass: None,
            next_short_pass: None,
            wants_pass: false,
            wants_exact_pass: false,
            unexpired: FxHashMap::default(),
            dead_before: UnixMillis(0),
        }
    }

    pub fn request_exact_pass(&mut self) {
        self.wants_exact_pass = true;
    }

    pub fn request_pass(&mut self) {
        self.wants_pass = true;
    }

    pub fn is_idle(&self) -> bool {
        self.pass.is_none() && !self.wants_exact_pass
    }

    pub fn owes_exact_pass(&self) -> bool {
        self.wants_exact_pass || self.pass.as_ref().is_some_and(|pass| pass.is_exact)
    }

    /// No entry that arrived before this is still kept.
    pub fn dead_before(&self) -> UnixMillis {
        self.dead_before
    }

    /// Whether the log has just caught up with it.
    pub fn has_waited(&self, turn: &Turn) -> bool {
        let ends_with = self.pass.as_ref().and_then(|pass| pass.ends_with);
        ends_with.is_some_and(|work| work <= turn.log.departed())
    }

    pub fn deadline(&self, turn: &Turn) -> Option<UnixMillis> {
        match &self.pass {
            Some(pass) => (!pass.is_probing).then(|| turn.now + TURN_PAUSE),
            None => self.next_pass.into_iter().chain(self.next_short_pass).min(),
        }
    }

    pub fn settle(&mut self, turn: &mut Turn) {
        loop {
            let Some(mut pass) = self.pass.take().or_else(|| self.begin(turn)) else { return };
            if !pass.is_probing && pass.ends_with.is_none() {
                self.examine(turn, &mut pass);
            }
            if pass.ends_with.is_none_or(|work| turn.log.departed() < work) {
                self.pass = Some(pass);
                return;
            }
            match pass.stage {
                Stage::Ttl if self.next_short_pass.is_some() => {
                    self.pass = Some(pass.next(turn, Stage::Eviction))
                }
                Stage::Eviction => self.pass = Some(pass.next(turn, Stage::Backlog)),
                Stage::Ttl | Stage::Backlog => {
                    let pause =
                        QUOTA_INTERVAL * (1 + turn.state.topics.len() / QUOTA_TOPICS) as u32;
                    self.next_short_pass = self.watches_backlogs(turn).1.then(|| turn.now + pause);
                    self.pass = (!pass.is_short).then(|| pass.next(turn, Stage::Retention));
                }
                Stage::Retention => {
                    let kept =
                        turn.state.topics.values().filter(|one| one.start.offset < one.end());
                    self.dead_before =
                        kept.map(|topic| topic.first.broker_time).fold(pass.began, Ord::min);
                    self.next_pass = Some(turn.now + self.rules.check_interval);
                }
            }
        }
    }

    fn begin(&mut self, turn: &Turn) -> Option<Pass> {
        let is_exact = std::mem::take(&mut self.wants_exact_pass);
        let is_whole = std::mem::take(&mut self.wants_pass)
            || is_exact
            || self.next_pass.is_none_or(|due| due <= turn.now);
        let (has_rules, has_quota) = self.watches_backlogs(turn);
        if has_quota {
            self.next_short_pass.get_or_insert(turn.now);
        }
        if !is_whole && self.next_short_pass.is_none_or(|due| turn.now < due) {
            return None;
        }
        self.unexpired.retain(|topic, _| turn.state.topics.contains_key(topic));
        // After the last quota is removed, one more pass lets its producers go.
        let looks_at_backlogs =
            self.rules.ttl.is_some() || has_rules || self.next_short_pass.is_some();
        let stage = if looks_at_backlogs { Stage::Ttl } else { Stage::Retention };
        Some(Pass::new(turn, stage, is_exact, !is_whole))
    }

    /// A bundle's topics are all of one namespace.
    fn watches_backlogs(&self, turn: &Turn) -> (bool, bool) {
        let any = turn.state.topics.values().next();
        let watches =
            |watch| any.is_some_and(|topic| turn.policies.watches(topic.name.namespace(), watch));
        (watches(Watch::Backlogs), watches(Watch::Quotas))
    }

    fn examine(&mut self, turn: &mut Turn, pass: &mut Pass) {
        let mut lookups = Vec::new();
        for _ in 0..TURN_TOPICS_MAX {
            let Some(id) = pass.topics_left.pop_if(|_| lookups.len() < PROBE_TOPICS_MAX) else {
                break;
            };
            if self.forget_timers(turn, id) {
                pass.topics_left.push(id);
                break;
            }
            let Some(topic) = turn.state.topics.get(&id) else { continue };
            let Some(target) = self.target(turn, id, topic, pass) else {
                if pass.stage == Stage::Backlog {
                    hold_back(turn, id, false);
                }
                continue;
            };
            let reach = topic.index.reach();
            let found = match topic.index.recent_from(target) {
                Some(mut rows) => rows.next().map(|row| row.extent()),
                None => {
                    let lookup = || Lookup::new(turn.state, id, vec![target], Shape::STORED);
                    lookups.extend(pass.may_probe.then(lookup));
                    continue;
                }
            };
            self.expire(
                turn,
                pass.stage,
                id,
                target,
                found.unwrap_or(Extent { start: reach.mark(), reach }),
            );
        }
        if !lookups.is_empty() {
            pass.is_probing = true;
            turn.run(Work::Tiering(TierWork::Probe(Probe(lookups))));
        } else if pass.topics_left.is_empty() {
            turn.log.hurry();
            pass.ends_with = Some(turn.log.entered());
        }
    }

    /// Those that TTL need no longer spare. Returns whether more are left.
    fn forget_timers(&self, turn: &mut Turn, id: TopicId) -> bool {
        let Some(topic) = turn.state.delays.of(id).and(turn.state.topics.get(&id)) else {
            return false;
        };
        let ttl = self.rules.under(turn.policies.of(&topic.name)).ttl.unwrap_or_default();
        let floor = turn.state.lowest_floor(topic, true).unwrap_or_default();
        turn.state.delays.forget_recent_before(id, floor);
        turn.state.delays.forget_due_by(id, turn.now - ttl, TURN_TIMERS_MAX)
    }

    /// The first entry to keep, if it is worth looking for.
    fn target(&self, turn: &Turn, id: TopicId, topic: &Topic, pass: &Pass) -> Option<Target> {
        let floor = turn.state.lowest_floor(topic, true);
        let policy = turn.policies.of(&topic.name);
        let rules = self.rules.under(policy);
        let limits = |evicts: bool| {
            let limit = |quota: Option<BacklogQuota>| {
                let applies = |quota: &BacklogQuota| {
                    (quota.action == BacklogAction::ConsumerBacklogEviction) == evicts
                };
                quota.filter(applies).map(|quota| quota.limit)
            };
            (limit(policy.backlog_millis).map(Duration::from_millis), limit(policy.backlog_bytes))
        };
        let (from, floor, (age, size), first) = match pass.stage {
            Stage::Ttl => {
                let known =
                    self.unexpired.get(&id).filter(|known| Some(known.start.offset) <= floor);
                let first = known.map_or(Reach::default(), |known| known.reach);
                (floor?, NO_FLOOR, (rules.ttl, None), first)
            }
            Stage::Eviction | Stage::Backlog => {
                let limits = limits(pass.stage == Stage::Eviction);
                (turn.state.lowest_floor(topic, false)?, NO_FLOOR, limits, Reach::default())
            }
            Stage::Retention => {
                let from = topic.start.offset.max(topic.cut);
                (from, floor.unwrap_or(NO_FLOOR), (rules.age, rules.topic_bytes), topic.first)
            }
        };
        if pass.stage != Stage::Retention && age.is_none() && size.is_none() {
            return None;
        }
        let with_limits = |age: Option<Duration>, size: Option<u64>| Target::Kept {
            from,
            floor,
            arrived_after: age.map_or(UnixMillis(0), |age| turn.now - age),
            bytes: size.map_or(0, |size| topic.index.reach().bytes.saturating_sub(size)),
        };
        let lenient = with_limits(
            age.map(|age| age.saturating_add(SLACK_MAX.min(age / SLACK_SHARE))),
            size.map(|size| size.saturating_add(size / u64::from(SLACK_SHARE))),
        );
        let exact = with_limits(age, size);
        let has_entries =
            topic.end() > if pass.stage == Stage::Retention { topic.start.offset } else { from };
        let is_overdue = if pass.is_exact { exact } else { lenient }.is_beyond(first);
        (has_entries && is_overdue).then_some(exact)
    }

    pub fn probed(&mut self, turn: &mut Turn, probe: Probe) -> Result<(), StoreError> {
        let mut pass = self.pass.take().expect("a pass waits for its probe");
        let mut result = Ok(());
        pass.is_probing = false;
        for lookup in &probe.0 {
            match lookup.extents() {
                Ok(found) => found.for_each(|(target, at)| {
                    self.expire(turn, pass.stage, lookup.topic(), target, at)
                }),
                Err(_) if lookup.is_outdated(turn.state) => pass.topics_left.push(lookup.topic()),
                Err(error) => {
                    tracing::error!(topic = %lookup.topic(), %error, "cannot tell what has expired");
                    pass.may_probe &= !matches!(error, StoreError::Io(_));
                    result = if pass.is_exact { Err(error) } else { result };
                }
            }
        }
        self.pass = Some(pass);
        result
    }

    /// `kept` is the first entry to keep, or lies at the topic's end.
    fn expire(&mut self, turn: &mut Turn, stage: Stage, id: TopicId, target: Target, kept: Extent) {
        let Some(topic) = turn.state.topics.get(&id) else { return };
        let Extent { start, reach } = kept;
        if stage == Stage::Backlog {
            let Target::Kept { from, bytes, .. } = target else { return };
            hold_back(turn, id, from < start.offset || start.bytes < bytes);
        } else if stage != Stage::Retention {
            if stage == Stage::Ttl {
                self.unexpired.insert(id, kept);
            }
            // It says nothing of earlier entries, to which a cursor may have gone back since.
            if matches!(target, Target::Kept { from, .. } if start.offset <= from) {
                return;
            }
            let delays = turn.state.delays.of(id).filter(|_| stage == Stage::Ttl);
            let spared = Vec::from_iter(delays.into_iter().flat_map(TopicDelays::spared_by_ttl));
            for (&(_, durable), &id) in &topic.subscriptions {
                let spans = turn.state.subscriptions[&id].cursor.all_but(&spared, start.offset);
                if !spans.is_empty() {
                    match durable {
                        true => turn.log.stage(Record::Acknowledged { id, spans }, turn.now),
                        false if stage == Stage::Eviction => {}
                        false => turn.log.stage_unwritten(Record::Acknowledged { id, spans }),
                    }
                }
            }
        } else if start.bytes <= topic.start.bytes {
            turn.state.topics.get_mut(&id).expect("it was just found").first = reach;
        } else if turn.state.lowest_floor(topic, true).is_none_or(|floor| start.offset <= floor) {
            turn.log.stage(Record::Expired { topic: id, start, first: reach }, turn.now);
        }
    }
}

fn hold_back(turn: &mut Turn, id: TopicId, is_over: bool) {
    let topic = turn.state.topics.get_mut(&id).expect("it was just found");
    if is_over || topic.live.is_some() {
        let policy = turn.policies.of(&topic.name);
        let actions = [policy.backlog_bytes, policy.backlog_millis]
            .into_iter()
            .flatten()
            .map(|quota| quota.action);
        let action = actions
            .max()
            .filter(|action| is_over && *action != BacklogAction::ConsumerBacklogEviction);
        topic.live(turn.policies).backlog_action = action;
    }
}

impl Pass {
    fn new(turn: &Turn, stage: Stage, is_exact: bool, is_short: bool) -> Self {
        let mut topics_left: Vec<_> = turn.state.topics.keys().copied().collect();
        // Neighbours share pages of the archive's head.
        topics_left.sort_unstable();
        Self {
            stage,
            is_exact,
            is_short,
            began: turn.now,
            topics_left,
            is_probing: false,
            may_probe: true,
            ends_with: None,
        }
    }

    fn next(&self, turn: &Turn, stage: Stage) -> Self {
        Self::new(turn, stage, self.is_exact, self.is_short)
    }
}
