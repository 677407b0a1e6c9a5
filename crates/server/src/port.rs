//! A session's way to the bundles and back. Commands and events travel in batches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use swarmlog_model::{BundleId, Command, Event, SessionId, TopicName};
use tokio::sync::mpsc;

use crate::access::Resource;
use crate::brakes::Brakes;
use crate::broker::Broker;
use crate::budget::{Account, Charge};
use crate::catalog::Sessions;
use crate::driver::{Message, turn_away};

/// A rate may have been raised or removed meanwhile.
const PAUSE_REVIEW_AFTER: Duration = Duration::from_millis(500);

struct Pause {
    until: Instant,
    review_at: Instant,
    brakes: Arc<Brakes>,
    topic: Option<TopicName>,
}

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

/// It leads to one driver, and is renewed only once the session knows that driver to be gone.
/// Otherwise a command could overtake one that was lost.
struct Route {
    inbox: Option<mpsc::UnboundedSender<Message>>,
    /// The session has been sent one [`Event::BundleGone`], or will be when the driver ends.
    hears_of_end: bool,
    commands: Vec<Command>,
    /// Of the last batch. The next is likely to be as long.
    usual_length: usize,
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
    brakes: FxHashMap<BundleId, Option<Arc<Brakes>>>,
    pause: Option<Pause>,
    /// The lists that it is on, by their address.
    enlisted: FxHashMap<usize, Arc<Sessions>>,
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
            brakes: FxHashMap::default(),
            pause: None,
            enlisted: FxHashMap::default(),
        };
        (port, events)
    }

    pub fn admits(&self, is_publish: bool) -> bool {
        self.account.admits(is_publish, self.gathered_weight)
            && !(is_publish && self.paused_until().is_some())
    }

    pub fn paused_until(&self) -> Option<Instant> {
        self.pause.as_ref().map(|pause| pause.until).filter(|until| Instant::now() < *until)
    }

    /// Waits until it may admit more. It may be cancelled.
    pub async fn room(&mut self) {
        let Some(pause) = &self.pause else { return self.account.released().await };
        tokio::time::sleep_until(pause.until.min(pause.review_at).into()).await;
        if let Some(Pause { until, brakes, topic, .. }) =
            self.pause.take().filter(|pause| Instant::now() < pause.until)
        {
            self.charge(&brakes, (0, 0), || topic);
            // It keeps its turn, whatever others have run up since.
            self.pause.iter_mut().for_each(|pause| pause.until = pause.until.min(until));
        }
    }

    /// Charges messages and bytes to the rates of a bundle's namespace, and of a topic in it.
    pub fn brake<'a>(
        &mut self,
        bundle: BundleId,
        namespace: impl FnOnce() -> &'a str,
        amount: (u32, usize),
        topic: impl FnOnce() -> Option<TopicName>,
    ) {
        let catalog = &self.broker.catalog;
        let brakes =
            self.brakes.entry(bundle).or_insert_with(|| catalog.read().brakes_of(namespace()));
        if let Some(brakes) = brakes.as_ref().filter(|brakes| brakes.is_on()).cloned() {
            self.charge(&brakes, amount, topic);
        }
    }

    pub fn enter(&mut self, namespace: &str) {
        let catalog = self.broker.catalog.read();
        let (brakes, sessions) = (
            catalog.brakes_of(namespace),
            catalog.sessions(Resource::Namespace(namespace)).cloned(),
        );
        drop(catalog);
        sessions.inspect(|sessions| self.enlist(sessions));
        brakes.inspect(|brakes| self.charge(brakes, (0, 0), || None));
    }

    fn charge(
        &mut self,
        brakes: &Arc<Brakes>,
        amount: (u32, usize),
        topic: impl FnOnce() -> Option<TopicName>,
    ) {
        let mut named = None;
        let with_rate = || {
            let topic = named.insert(topic()?);
            let rate = self.broker.config.bundle.policies.of(topic).publish_rate?;
            // Kafka's clients call a topic without partitions its partition 0.
            let first = topic.as_partition().is_none().then(|| topic.partition(0).ok()).flatten();
            Some((first.unwrap_or_else(|| topic.clone()), rate))
        };
        if let Some(until) = brakes
            .charge(amount, with_rate)
            .filter(|until| self.pause.as_ref().is_none_or(|pause| pause.until < *until))
        {
            let review_at = Instant::now() + PAUSE_REVIEW_AFTER;
            self.pause = Some(Pause { until, review_at, brakes: brakes.clone(), topic: named });
        }
    }

    /// It hears of changed rights from then on.
    pub fn enlist(&mut self, sessions: &Arc<Sessions>) {
        self.enlisted.entry(Arc::as_ptr(sessions).addr()).or_insert_with(|| {
            sessions.lock().insert(self.session, self.reply_to.clone());
            sessions.clone()
        });
    }

    /// For events that come from no bundle.
    pub fn teller(&self) -> impl Fn(Event) + use<> {
        let reply_to = self.reply_to.clone();
        move |event| drop(reply_to.send(EventBatch { bundle: None, events: vec![event] }))
    }

    /// Keeps the command until [`Self::flush`].
    pub fn gather(&mut self, bundle: BundleId, command: Command) {
        let route = self.routes.entry(bundle).or_insert_with(|| Route {
            inbox: self.broker.post_of(bundle).map(|post| post.inbox),
            hears_of_end: false,
            commands: Vec::new(),
            usual_length: 0,
            weight: 0,
        });
        if route.commands.is_empty() {
            self.gathered.push(bundle);
            route.commands.reserve(route.usual_length);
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
            route.usual_length = route.commands.len();
            let batch = CommandBatch {
                session: self.session,
                reply_to: self.reply_to.clone(),
                commands: std::mem::take(&mut route.commands),
                charge: self.account.charge(std::mem::take(&mut route.weight)),
            };
            let heard_of_end = std::mem::replace(&mut route.hears_of_end, true);
            let unsent = match &route.inbox {
                Some(inbox) => inbox.send(Message::Commands(batch)).err().map(|unsent| unsent.0),
                None => Some(Message::Commands(batch)),
            };
            // A single node that is stopping closes the connection next.
            if let Some(Message::Commands(batch)) = unsent.filter(|_| self.broker.cluster.is_some())
            {
                let end = (!heard_of_end).then_some(Event::BundleGone { bundle });
                let events = turn_away(bundle, batch.commands).chain(end).collect();
                drop(self.reply_to.send(EventBatch { bundle: Some(bundle), events }));
            }
        }
    }

    /// After [`Event::BundleGone`]. What was gathered until now is turned away.
    pub fn renew_route(&mut self, bundle: BundleId) {
        self.flush();
        self.routes.remove(&bundle);
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.enlisted.values().for_each(|sessions| drop(sessions.lock().remove(&self.session)));
        for bundle in self.routes.keys().copied().collect::<Vec<_>>() {
            self.gather(bundle, Command::Disconnect);
        }
        self.flush();
    }
}
