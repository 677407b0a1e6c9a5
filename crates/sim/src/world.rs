//! One run: random traffic under faults, then a quiet end in which everything must arrive.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use swarmlog_broker::{BundleOptions, CacheBudget};
use swarmlog_disk::JournalOptions;
use swarmlog_model::store::StoreError;
use swarmlog_model::{
    Command, Event, MessageId, Offset, SessionId, Start, SubscriptionName, SubscriptionType,
    TopicName,
};

use crate::consumer::{Consumer, Subscription, due_offsets};
use crate::history::{CursorHistory, TopicHistory};
use crate::producer::Producer;
use crate::{Node, Violation, require};

const STEPS: u32 = 4000;
const QUIET_ROUNDS_MAX: u32 = 200;
const PRODUCERS_MAX: usize = 4;
const CONSUMERS_MAX: usize = 8;
const KINDS: [SubscriptionType; 4] = [
    SubscriptionType::Exclusive,
    SubscriptionType::Failover,
    SubscriptionType::Shared,
    SubscriptionType::KeyShared,
];

/// A bug to put in, which shows that the checks can fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plant {
    Nothing,
    AckBeforeSync,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub receipts: u64,
    pub deliveries: u64,
    pub restarts: u64,
    pub power_losses: u64,
    /// Of every event, in order.
    pub trace_hash: u32,
}

impl Summary {
    pub fn add(&mut self, other: &Self) {
        self.receipts += other.receipts;
        self.deliveries += other.deliveries;
        self.restarts += other.restarts;
        self.power_losses += other.power_losses;
        self.trace_hash = crc32c::crc32c_append(self.trace_hash, &other.trace_hash.to_le_bytes());
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { receipts, deliveries, restarts, power_losses, trace_hash } = self;
        write!(f, "{receipts} receipts, {deliveries} deliveries, {restarts} restarts, ")?;
        write!(f, "{power_losses} power losses, trace {trace_hash:08x}")
    }
}

pub fn simulate(seed: u64, plant: Plant, prints_events: bool) -> Result<Summary, Violation> {
    let mut world = World::new(Rng::with_seed(seed), plant, prints_events);
    world.restart()?;
    for _ in 0..STEPS {
        let stepped = world.step();
        // What was said before a crash counts.
        world.take_events()?;
        if !stepped? || world.node.disk.faults().is_dead() {
            world.restart()?;
        }
    }
    world.finish()?;
    Ok(world.summary)
}

struct World {
    random: Rng,
    node: Node,
    topics: Vec<TopicHistory>,
    subscriptions: Vec<Subscription>,
    durable_subscriptions: usize,
    producers: BTreeMap<SessionId, Producer>,
    consumers: BTreeMap<SessionId, Consumer>,
    last_session: SessionId,
    next_message: u64,
    summary: Summary,
    prints_events: bool,
}

/// Whether the node still runs. Only injected faults may stop it.
fn survives(result: Result<(), StoreError>) -> Result<bool, Violation> {
    match result {
        Ok(()) => Ok(true),
        Err(StoreError::Io(_)) => Ok(false),
        Err(error) => Err(error.to_string()),
    }
}

impl World {
    /// Limits are tiny and vary by seed, so that every boundary is crossed often.
    fn new(mut random: Rng, plant: Plant, prints_events: bool) -> Self {
        let bundle_options = BundleOptions {
            ledger_bytes_max: 1 << random.u32(12..22),
            ledger_age_max: Duration::from_secs(random.u64(1..60)),
            checkpoint_after_bytes: 1 << random.u32(10..20),
            ack_delay_max: Duration::from_millis(random.u64(..50)),
            cache: CacheBudget::new(1 << random.u32(0..24)),
        };
        let journal_options = JournalOptions {
            sync: plant != Plant::AckBeforeSync,
            segment_bytes: 1 << random.u32(14..19),
            reserve_bytes: 1,
        };
        let bundles = random.usize(1..=2);
        let topics: Vec<_> = ["a", "b-partition-1", "c"][..random.usize(1..=3)]
            .iter()
            .zip(0..)
            .map(|(name, index)| {
                TopicHistory::new(TopicName::parse(name).unwrap(), index % bundles)
            })
            .collect();
        let node = Node::new(random.fork(), bundles as u32, bundle_options, journal_options);
        node.disk.faults().failure_odds = random.bool().then(|| random.u32(200..3000));
        let mut world = Self {
            durable_subscriptions: random.usize(1..=4),
            random,
            node,
            topics,
            subscriptions: Vec::new(),
            producers: BTreeMap::new(),
            consumers: BTreeMap::new(),
            last_session: SessionId(0),
            next_message: 0,
            summary: Summary::default(),
            prints_events,
        };
        for _ in 0..world.durable_subscriptions {
            let (topic, kind) = (world.random.usize(..world.topics.len()), world.random.usize(..4));
            world.add_subscription(topic, KINDS[kind], None);
        }
        world
    }

    fn add_subscription(
        &mut self,
        topic: usize,
        kind: SubscriptionType,
        start: Option<(Start, Offset)>,
    ) -> usize {
        let index = self.subscriptions.len();
        let name = SubscriptionName::parse(&format!("{kind:?}-{index}")).unwrap();
        let mut cursor = CursorHistory::default();
        cursor.seek_done(start.map_or(Offset(0), |(_, floor)| floor));
        let reader_start = start.map(|(start, _)| start);
        self.subscriptions.push(Subscription {
            topic,
            name,
            kind,
            reader_start,
            cursor,
            leftovers: Vec::new(),
        });
        index
    }

    fn restart(&mut self) -> Result<(), Violation> {
        self.node.kill();
        self.producers.clear();
        for mut consumer in std::mem::take(&mut self.consumers).into_values() {
            consumer.leave(&mut self.subscriptions[consumer.subscription]);
        }
        loop {
            self.summary.restarts += 1;
            if self.random.u8(..3) > 0 {
                self.node.disk.lose_power();
                self.summary.power_losses += 1;
            }
            // Often the machine dies again during recovery.
            self.node.disk.faults().fuse =
                (self.random.u8(..3) == 0).then(|| self.random.u32(1..120));
            if survives(self.node.start())? {
                return Ok(());
            }
        }
    }

    /// Returns whether the node still runs.
    fn step(&mut self) -> Result<bool, Violation> {
        let (random, node) = (&mut self.random, &mut self.node);
        match random.u32(..1000) {
            0..180 => node.settle(),
            180..260 => return survives(node.commit_group()),
            260..360 => return survives(node.report_frames(random.usize(1..8))),
            360..430 => node.run_job(random.usize(..)),
            430..500 => node.report_outcome(random.usize(..)),
            500..540 => node.now.0 += random.u64(..=1 << random.clone().u32(..11)),
            540..550 => return survives(node.tend_journal()),
            550 => node.disk.set_full(true),
            551..560 => node.disk.set_full(false),
            560..562 => node.disk.faults().fuse = Some(random.u32(..30)),
            562 if random.u8(..3) == 0 => return survives(node.stop()).map(|_| false),
            562..700 => self.step_producers(),
            _ => self.step_consumers(),
        }
        Ok(true)
    }

    fn new_session(&mut self) -> SessionId {
        self.last_session.0 += 1;
        self.last_session
    }

    fn step_producers(&mut self) {
        let slot = self.random.usize(..PRODUCERS_MAX);
        let Some((&session, producer)) = self.producers.iter_mut().nth(slot) else {
            let (session, topic) = (self.new_session(), self.random.usize(..self.topics.len()));
            let producer = Producer::connect(&mut self.node, session, topic, &self.topics[topic]);
            self.producers.insert(session, producer);
            return;
        };
        let bundle = self.topics[producer.topic].bundle;
        if producer.is_gone || self.random.u8(..50) == 0 {
            self.producers.remove(&session);
            self.node.command(bundle, session, Command::Disconnect);
        } else {
            producer.publish(&mut self.node, &mut self.random, bundle, &mut self.next_message);
        }
    }

    fn step_consumers(&mut self) {
        let slot = self.random.usize(..CONSUMERS_MAX);
        let Some((&session, consumer)) = self.consumers.iter_mut().nth(slot) else {
            let mut index = self.random.usize(..self.durable_subscriptions);
            if self.random.u8(..12) == 0 {
                let topic = self.subscriptions[index].topic;
                let start = some_start(&mut self.random, &self.topics[topic]);
                index = self.add_subscription(topic, SubscriptionType::Exclusive, Some(start));
            }
            return self.connect_consumer(index);
        };
        let (random, node) = (&mut self.random, &mut self.node);
        let subscription = &mut self.subscriptions[consumer.subscription];
        match random.u32(..200) {
            action if action < 6 || consumer.is_gone => self.disconnect_consumer(session),
            _ if !consumer.is_open => {}
            6 if subscription.reader_start.is_none() => {
                let (to, floor) = some_start(random, &self.topics[subscription.topic]);
                consumer.seek(node, &mut subscription.cursor, to, floor);
            }
            7..12 => {
                consumer.give_back(node, subscription, random.bool().then(|| random.usize(..)))
            }
            12..20 => consumer.ack_all(node, subscription),
            20..70 => consumer.flow(node, random.u32(1..40)),
            _ => consumer.ack_some(node, random, subscription),
        }
    }

    fn connect_consumer(&mut self, index: usize) {
        let (session, subscription) = (self.new_session(), &self.subscriptions[index]);
        let topic = &self.topics[subscription.topic];
        let consumer = Consumer::connect(&mut self.node, session, index, subscription, topic);
        self.consumers.insert(session, consumer);
    }

    fn disconnect_consumer(&mut self, session: SessionId) {
        let mut consumer = self.consumers.remove(&session).expect("it is connected");
        let subscription = &mut self.subscriptions[consumer.subscription];
        consumer.leave(subscription);
        self.node.command(self.topics[subscription.topic].bundle, session, Command::Disconnect);
    }

    fn take_events(&mut self) -> Result<(), Violation> {
        while let Some((session, event)) = self.node.events.pop_front() {
            self.trace(session, &event);
            if let Some(producer) = self.producers.get_mut(&session) {
                self.summary.receipts += u64::from(matches!(event, Event::Published { .. }));
                producer.hear(event, &mut self.topics[producer.topic])?;
            } else if let Some(index) = self.consumers.get(&session).map(|one| one.subscription) {
                self.check_sole_holder(index, &event)?;
                let subscription = &mut self.subscriptions[index];
                let topic = &mut self.topics[subscription.topic];
                self.consumers.get_mut(&session).unwrap().hear(event, subscription, topic)?;
            }
        }
        Ok(())
    }

    fn check_sole_holder(&self, index: usize, event: &Event) -> Result<(), Violation> {
        let Subscription { name, .. } = &self.subscriptions[index];
        let Event::Delivery(delivery) = event else { return Ok(()) };
        for offset in due_offsets(delivery) {
            let mut peers = self.consumers.values().filter(|peer| peer.subscription == index);
            require!(
                !peers.any(|peer| peer.held.contains(offset)),
                "{name} gave {offset} out twice"
            );
        }
        Ok(())
    }

    fn trace(&mut self, session: SessionId, event: &Event) {
        let words = match event {
            Event::Delivery(delivery) => {
                self.summary.deliveries += 1;
                format!("{session} delivery {} {:x?}", delivery.parcel.span(), delivery.pending)
            }
            other => format!("{session} {other:?}"),
        };
        self.summary.trace_hash = crc32c::crc32c_append(self.summary.trace_hash, words.as_bytes());
        if self.prints_events {
            println!("{} {words}", self.node.now);
        }
    }

    /// With no more faults, every subscription and a new reader of each topic must reach the end.
    fn finish(&mut self) -> Result<(), Violation> {
        self.node.disk.set_full(false);
        self.node.disk.faults().failure_odds = None;
        loop {
            self.node.disk.faults().fuse = None;
            let idle = self.node.tend_journal().and_then(|()| self.node.run_until_idle());
            self.take_events()?;
            if survives(idle)? {
                break;
            }
            self.restart()?;
        }
        let mut audited: Vec<_> = (0..self.durable_subscriptions).collect();
        for topic in 0..self.topics.len() {
            let start = Some((Start::Earliest, Offset(0)));
            audited.push(self.add_subscription(topic, SubscriptionType::Exclusive, start));
        }
        let mut calm_rounds = 0;
        for _ in 0..QUIET_ROUNDS_MAX {
            let deliveries = self.summary.deliveries;
            self.quiet_round(&audited)?;
            let is_calm =
                deliveries == self.summary.deliveries && self.first_unfinished(&audited).is_none();
            calm_rounds = if is_calm { calm_rounds + 1 } else { 0 };
            if calm_rounds == 2 {
                return Ok(());
            }
        }
        Err(self.first_unfinished(&audited).unwrap_or("deliveries never end".into()))
    }

    fn quiet_round(&mut self, audited: &[usize]) -> Result<(), Violation> {
        let gone = self.consumers.iter().filter(|(_, consumer)| consumer.is_gone);
        for session in gone.map(|(&session, _)| session).collect::<Vec<_>>() {
            self.disconnect_consumer(session);
        }
        for &index in audited {
            if !self.consumers.values().any(|consumer| consumer.subscription == index) {
                self.connect_consumer(index);
            }
        }
        for consumer in self.consumers.values_mut().filter(|consumer| consumer.is_open) {
            consumer.ack_all(&mut self.node, &mut self.subscriptions[consumer.subscription]);
            consumer.flow(&mut self.node, 1000);
            consumer.ask_progress(&mut self.node);
        }
        let until = self.node.now + Duration::from_millis(300);
        let slept = self.node.run_until_idle().and_then(|()| self.node.sleep_until(until));
        slept.map_err(|error| format!("without faults, {error}"))?;
        self.take_events()
    }

    fn first_unfinished(&self, audited: &[usize]) -> Option<Violation> {
        if self.producers.values().any(Producer::is_waiting)
            || self.consumers.values().any(Consumer::is_waiting)
        {
            return Some("a request was never answered".into());
        }
        audited.iter().find_map(|&index| {
            let Subscription { name, cursor, topic, .. } = &self.subscriptions[index];
            let end = self.topics[*topic].stored.len() as u64;
            let mut consumers = self.consumers.values().filter(|one| one.subscription == index);
            match (0..end).find(|&offset| !cursor.maybe_acked.contains(offset)) {
                Some(offset) => Some(format!("{name} never delivered offset {offset}")),
                None if consumers.any(|one| one.floor == Some(Offset(end))) => None,
                None => Some(format!("{name} is stuck before the end at {end}")),
            }
        })
    }
}

/// A place to start from, and the offset that it must mean.
fn some_start(random: &mut Rng, topic: &TopicHistory) -> (Start, Offset) {
    let (Some(id), Some(&entry)) = (topic.id, random.choice(&topic.entries)) else {
        return (Start::Earliest, Offset(0));
    };
    let time = topic.stored[entry.start.0 as usize].expect("it had a receipt").publish_time;
    match topic.first_at(time).filter(|_| random.bool()) {
        Some(floor) => (Start::Time(time), floor),
        None => {
            (Start::At { id: MessageId { topic: id, offset: entry.start }, index: 0 }, entry.start)
        }
    }
}
