//! A session's way to the bundles and back. Commands and events travel in batches.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use swarmlog_model::{
    BundleId, Command, Event, Refusal, RefusalKind, RequestId, SessionId, TopicName,
};
use swarmlog_pulsar::Hub;
use tokio::sync::mpsc;

use crate::broker::Broker;
use crate::budget::{Account, Charge};
use crate::catalog::Shape;
use crate::driver::Message;

/// What a request that the catalog cannot answer at once counts for.
const CATALOG_REQUEST_WEIGHT: usize = 16 << 10;

pub struct CommandBatch {
    pub session: SessionId,
    pub reply_to: mpsc::UnboundedSender<EventBatch>,
    pub commands: Vec<Command>,
    pub charge: Charge,
}

pub struct EventBatch {
    /// `None` is the catalog.
    pub bundle: Option<BundleId>,
    pub events: Vec<Event>,
}

struct Route {
    inbox: Option<mpsc::UnboundedSender<Message>>,
    commands: Vec<Command>,
    weight: usize,
}

/// Dropping it disconnects the session from every bundle that it has used.
pub struct Port {
    pub session: SessionId,
    pub account: Arc<Account>,
    broker: Arc<Broker>,
    reply_to: mpsc::UnboundedSender<EventBatch>,
    routes: FxHashMap<BundleId, Route>,
    /// The routes that have commands.
    gathered: Vec<BundleId>,
    gathered_weight: usize,
}

impl Port {
    pub fn open(broker: Arc<Broker>) -> (Self, mpsc::UnboundedReceiver<EventBatch>) {
        let (reply_to, events) = mpsc::unbounded_channel();
        let port = Self {
            session: broker.next_session(),
            account: Account::new(broker.budget.clone()),
            broker,
            reply_to,
            routes: FxHashMap::default(),
            gathered: Vec::new(),
            gathered_weight: 0,
        };
        (port, events)
    }

    pub fn admits(&self, is_publish: bool) -> bool {
        self.account.admits(is_publish, self.gathered_weight)
    }

    /// Keeps the command until [`Self::flush`].
    pub fn gather(&mut self, bundle: BundleId, command: Command) {
        let route = self.routes.entry(bundle).or_insert_with(|| Route {
            inbox: self.broker.inbox_of(bundle),
            commands: Vec::new(),
            weight: 0,
        });
        if route.commands.is_empty() {
            self.gathered.push(bundle);
        }
        let weight = command.weight();
        route.weight += weight;
        self.gathered_weight += weight;
        route.commands.push(command);
    }

    pub fn flush(&mut self) {
        self.gathered_weight = 0;
        for bundle in self.gathered.drain(..) {
            let route = self.routes.get_mut(&bundle).expect("gathered routes exist");
            let batch = CommandBatch {
                session: self.session,
                reply_to: self.reply_to.clone(),
                commands: std::mem::take(&mut route.commands),
                charge: self.account.charge(std::mem::take(&mut route.weight)),
            };
            // Only a broker that is stopping has no driver, and it closes the connection next.
            route.inbox.as_ref().map(|inbox| inbox.send(Message::Commands(batch)));
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        for bundle in self.routes.keys().copied().collect::<Vec<_>>() {
            self.gather(bundle, Command::Disconnect);
        }
        self.flush();
    }
}

impl Hub for Port {
    fn look_up(&mut self, topic: &TopicName) -> Result<(), Refusal> {
        self.broker.catalog.read().bundle_of(topic).map(drop)
    }

    fn count_partitions(&mut self, request: RequestId, topic: TopicName, may_create: bool) {
        let reply_to = self.reply_to.clone();
        let reply = move |answer| {
            let events = vec![Event::PartitionsCounted { request, answer }];
            drop(reply_to.send(EventBatch { bundle: None, events }));
        };
        if let Some(answer) = self.broker.known_partitions(&topic, may_create) {
            return reply(answer);
        }
        let (broker, charge) = (self.broker.clone(), self.account.charge(CATALOG_REQUEST_WEIGHT));
        tokio::spawn(async move {
            reply(broker.count_partitions(&topic, may_create).await);
            drop(charge);
        });
    }

    fn open(
        &mut self,
        topic: &TopicName,
        command: impl FnOnce(bool) -> Command,
    ) -> Result<BundleId, Refusal> {
        // Held until the command is in the bundle's inbox. Whoever then reserves this name asks
        // the bundle behind it, and sees the topic that it creates.
        let broker = self.broker.clone();
        let catalog = broker.catalog.read();
        let may_create = match catalog.shape_of(topic)? {
            Shape::Partition => true,
            Shape::Plain => broker.config.creates_topics,
            Shape::Partitioned(_) => {
                let reason = format!("topic {topic} is partitioned; use its partitions");
                return Err(RefusalKind::NotAllowed.because(reason));
            }
        };
        let bundle = catalog.bundle_of(topic)?;
        self.gather(bundle, command(may_create && !catalog.is_reserved(topic)));
        self.flush();
        Ok(bundle)
    }

    fn send(&mut self, bundle: BundleId, command: Command) {
        self.gather(bundle, command);
    }
}
