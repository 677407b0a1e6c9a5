//! One run: random traffic under faults, then a quiet end in which everything must arrive.

mod clock;
mod damage;
mod ending;
mod hearing;
mod limits;
mod summary;
mod tiers;

use std::collections::BTreeMap;

use fastrand::Rng;
use swarmlog_model::store::StoreError;
use swarmlog_model::{
    Command, MessageId, Offset, SessionId, Start, SubscriptionName, SubscriptionType, TopicName,
};

use self::clock::Latest;
use self::damage::Damage;
pub use self::summary::Summary;
use self::tiers::Operator;
use crate::consumer::{Consumer, Subscription};
use crate::direct::DirectClient;
use crate::history::{CursorHistory, TopicHistory};
use crate::producer::Producer;
use crate::{Node, Violation};

const STEPS: u32 = 4000;
const LONG_JUMP_MILLIS: i64 = 6 * 3600 * 1000;
const PRODUCERS_MAX: usize = 4;
const CONSUMERS_MAX: usize = 8;
const KINDS: [SubscriptionType; 4] = [
    SubscriptionType::Exclusive,
    SubscriptionType::Failover,
    SubscriptionType::Shared,
    SubscriptionType::KeyShared,
];

/// A bug to put in, which shows that the checks can fail.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Plant {
    Nothing,
    AckBeforeSync,
    /// Deletes the newest upload at each start, not knowing whether it was committed.
    CleanUpAfterCrash,
    /// Takes a deletion that failed for done.
    SilentFailedDelete,
    /// A ledger's recovery reads its entries without the fence flag.
    UnfencedRecoveryReads,
    /// Deletes a ledger once the checkpoints have passed it, whether or not it is archived.
    TrimBeforeUpload,
    /// A replay takes the message before an acknowledged one for acknowledged too.
    DroppedAckHole,
    /// A takeover lets the old owner go on writing.
    UnsealedTakeover,
}

pub fn simulate(seed: u64, plant: Plant, prints_events: bool) -> Result<Summary, Violation> {
    let mut world = World::new(Rng::with_seed(seed), plant, prints_events);
    world.restart()?;
    for _ in 0..STEPS {
        let stepped = world.step();
        // What was said before a crash counts.
        world.take_events()?;
        let is_salvage_due = world.damage.as_mut().is_some_and(|damage| {
            damage.steps_left = damage.steps_left.saturating_sub(1);
            damage.steps_left == 0
        });
        if !stepped? || is_salvage_due || world.node.disk.faults().is_dead() {
            world.restart()?;
        }
    }
    world.finish()?;
    world.summary.lost_replies = world.node.bucket.faults().lost_replies;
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
    /// By topic, for the first few.
    direct_clients: Vec<DirectClient>,
    operator: Operator,
    /// Until it is salvaged.
    damage: Option<Damage>,
    latest: Latest,
    last_session: SessionId,
    next_message: u64,
    summary: Summary,
    prints_events: bool,
}

impl World {
    fn new(mut random: Rng, plant: Plant, prints_events: bool) -> Self {
        let options = limits::choose(&mut random, plant);
        let bundles = options.bundle_count as usize;
        let topics: Vec<_> = ["a", "b-partition-1", "c"][..random.usize(1..=3)]
            .iter()
            .zip(0..)
            .map(|(name, index)| {
                TopicHistory::new(TopicName::parse(name).unwrap(), index % bundles)
            })
            .collect();
        let mut node = Node::new(random.fork(), options, plant);
        node.now = clock::START;
        node.bucket.faults().failure_odds = random.bool().then(|| random.u32(10..200));
        node.disk.faults().failure_odds = random.bool().then(|| random.u32(200..3000));
        let mut world = Self {
            durable_subscriptions: random.usize(1..=4),
            direct_clients: (0..random.usize(..=topics.len()))
                .map(|_| DirectClient::default())
                .collect(),
            random,
            node,
            topics,
            subscriptions: Vec::new(),
            producers: BTreeMap::new(),
            consumers: BTreeMap::new(),
            operator: Operator::default(),
            damage: None,
            latest: Latest::default(),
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

    /// Whether the node still runs. Only injected faults may stop it.
    fn survives(&self, result: Result<(), StoreError>) -> Result<bool, Violation> {
        match result {
            Ok(()) => Ok(true),
            Err(StoreError::Io(_)) => Ok(false),
            Err(StoreError::Damaged(_)) if self.damage.is_some() => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }

    /// All but producers lose their sessions with the bundle.
    fn drop_readers(&mut self, bundle: usize) {
        let is_own = |topic: usize| self.topics[topic].bundle == bundle;
        let clients =
            self.direct_clients.iter_mut().enumerate().filter(|(topic, _)| is_own(*topic));
        clients.for_each(|(_, client)| client.session = None);
        self.operator.awaited.clear();
        self.consumers.retain(|_, consumer| {
            let subscription = &mut self.subscriptions[consumer.subscription];
            is_own(subscription.topic).then(|| consumer.leave(subscription)).is_none()
        });
        let own = self.subscriptions.iter_mut().filter(|one| is_own(one.topic));
        own.for_each(|one| one.cursor.is_seeking = false);
    }

    /// Producers stay with the old owner, and believe its receipts.
    fn take_over(&mut self) -> Result<(), StoreError> {
        let bundle = self.random.usize(..self.node.options.bundle_count as usize);
        self.drop_readers(bundle);
        self.summary.takeovers += 1;
        self.node.take_over(bundle, SessionId(self.last_session.0 + 1), self.random.usize(..4))
    }

    fn restart(&mut self) -> Result<(), Violation> {
        self.node.kill();
        self.producers.clear();
        // A start takes the wall clock's time, and a day of silence ends a producer's sequence.
        if self.node.skew_millis > LONG_JUMP_MILLIS {
            self.direct_clients.iter_mut().for_each(|client| client.start_over(false));
        }
        (0..self.node.options.bundle_count as usize).for_each(|bundle| self.drop_readers(bundle));
        loop {
            self.summary.restarts += 1;
            if self.random.u8(..3) > 0 {
                self.node.disk.lose_power();
                self.summary.power_losses += 1;
            }
            if self.damage.as_ref().is_some_and(|damage| damage.steps_left == 0) {
                self.salvage()?;
            }
            // Often the machine dies again during recovery.
            self.node.disk.faults().fuse =
                (self.random.u8(..3) == 0).then(|| self.random.u32(1..120));
            let started = self.node.start();
            self.note_time();
            if let Err(StoreError::Damaged(_)) = started {
                self.check_isolation()?;
                self.damage.iter_mut().for_each(|damage| damage.steps_left = 0);
            }
            if self.survives(started)? {
                return Ok(());
            }
        }
    }

    /// Returns whether the node still runs.
    fn step(&mut self) -> Result<bool, Violation> {
        let (random, node, mut done) = (&mut self.random, &mut self.node, Ok(()));
        match random.u32(..1000) {
            0 if random.bool() => done = self.take_over(),
            1 if random.u8(..4) == 0 => return self.do_damage(),
            2 => self.jump_clock(),
            3 => node.are_sessions_crowded = random.u8(..3) == 0,
            0..180 => node.settle(),
            180..260 => done = node.commit_group(),
            260..360 => done = node.report_frames(random.usize(1..8)),
            360..430 => node.run_job(random.usize(..)),
            430..500 => node.report_outcome(random.usize(..)),
            500..540 => node.now.0 += random.u64(..=1 << random.clone().u32(..11)),
            540..550 => done = node.tend_journal(),
            550 => node.disk.set_full(true),
            551..560 => node.disk.set_full(false),
            560..562 => node.disk.faults().fuse = Some(random.u32(..30)),
            562 if random.u8(..3) == 0 => {
                let stopped = node.stop();
                return self.survives(stopped).map(|_| false);
            }
            563..570 => self.step_tiers()?,
            562..670 => self.step_producers(),
            670..740 if !self.direct_clients.is_empty() => self.step_direct_clients(),
            _ => self.step_consumers(),
        }
        self.survives(done)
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
            let history = &mut self.topics[producer.topic];
            producer.publish(&mut self.node, &mut self.random, history, &mut self.next_message);
        }
    }

    fn step_direct_clients(&mut self) {
        let topic = self.random.usize(..self.direct_clients.len());
        if self.direct_clients[topic].session.is_none() || self.random.u8(..30) == 0 {
            return self.reconnect_direct_client(topic);
        }
        let (client, history) = (&mut self.direct_clients[topic], &mut self.topics[topic]);
        client.act(&mut self.node, &mut self.random, history, &mut self.next_message);
    }

    fn reconnect_direct_client(&mut self, topic: usize) {
        let session = self.new_session();
        let (client, history) = (&mut self.direct_clients[topic], &self.topics[topic]);
        if let Some(old) = client.session {
            self.node.command(history.bundle, old, Command::Disconnect);
        }
        client.connect(&mut self.node, session, history);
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
