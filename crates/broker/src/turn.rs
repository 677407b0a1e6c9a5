//! What the bundle's machines share while one input is handled.

use swarmlog_model::store::Frame;
use swarmlog_model::{
    Deletion, Event, Offset, OpenProducer, Query, Refusal, RefusalKind, RequestId, SessionId,
    SubscriptionName, TopicId, TopicName, UnixMillis,
};

use crate::Policies;
use crate::consume::ConsumerStep;
use crate::doubts::Doubts;
use crate::job::{Job, Work};
use crate::log::{Log, Record};
use crate::meter::Amount;
use crate::options::Capacity;
use crate::query::Asker;
use crate::state::{State, SubscriptionId};
use crate::topic::Topic;

/// What the driver must do, in this order.
#[derive(Debug)]
pub enum Effect {
    /// Answer with [`Input::Appended`](crate::Input), in order. After a failure, drop the bundle.
    Append(Frame),
    Send(SessionId, Event),
    /// Run it off the bundle's task, and answer with [`Input::Finished`](crate::Input).
    Run(Job),
}

/// Work that waits until every record before it is committed.
pub(crate) enum Step {
    Send(SessionId, Event),
    Query(Asker, Box<Query>),
    DeleteTopic(SessionId, RequestId, TopicName, Deletion),
    Flush(SessionId, RequestId),
    AttachProducer(SessionId, Box<OpenProducer>),
    /// The topic may be free for a producer that waits.
    PromoteProducer(TopicId),
    Consumer(ConsumerStep),
}

pub(crate) struct Turn<'a> {
    pub now: UnixMillis,
    pub state: &'a mut State,
    pub log: &'a mut Log,
    pub effects: &'a mut Vec<Effect>,
    pub policies: &'a Policies,
    pub capacity: Capacity,
    pub doubts: &'a mut Doubts,
}

impl Turn<'_> {
    pub fn send(&mut self, session: SessionId, event: Event) {
        self.effects.push(Effect::Send(session, event));
    }

    pub fn send_in_order(&mut self, session: SessionId, event: Event) {
        self.log.then(Step::Send(session, event));
    }

    pub fn run(&mut self, work: Work) {
        self.effects.push(Effect::Run(Job::new(work)));
    }

    /// Stages the topic's creation unless it exists.
    pub fn ensure_topic(&mut self, name: &TopicName) -> Result<(), Refusal> {
        if self.state.topic_named(name).is_some() {
            return Ok(());
        }
        let (serial, limit) = (self.state.last_topic_serial.checked_add(1), self.capacity.topics);
        let Some(serial) = serial.filter(|_| self.state.topics.len() < limit) else {
            return Err(bundle_is_full(limit, "topics"));
        };
        self.state.last_topic_serial = serial;
        let topic = TopicId::new(self.state.bundle, serial);
        self.log.stage(Record::TopicCreated { topic, name: name.clone() }, self.now);
        Ok(())
    }

    fn existing_topic(&self, name: &TopicName) -> Result<TopicId, Refusal> {
        let missing = || RefusalKind::TopicNotFound.because(format!("topic {name} does not exist"));
        self.state.topic_named(name).ok_or_else(missing)
    }

    pub fn live_topic(&self, id: TopicId) -> Result<&Topic, Refusal> {
        let topic = self.state.topics.get(&id).filter(|topic| !topic.is_being_deleted);
        Ok(topic.ok_or_else(|| RefusalKind::TopicNotFound.because("the topic has been deleted"))?)
    }

    /// Counts what has come in for a topic, which exists.
    pub fn received(&mut self, topic: TopicId, amount: Amount) {
        let topic = self.state.topics.get_mut(&topic).expect("it exists");
        topic.idle_since = None;
        topic.live(self.policies).inflow.add(self.now, amount);
        self.state.inflow.add(self.now, amount);
    }

    /// Counts what has gone to readers.
    pub fn sent(&mut self, topic: TopicId, amount: Amount) {
        if let Some(topic) = self.state.topics.get_mut(&topic).filter(|_| amount.messages > 0) {
            topic.idle_since = None;
            topic.live(self.policies).sent(self.now, amount);
            self.state.outflow.add(self.now, amount);
        }
    }

    /// How much may go to the readers of a topic, which exists.
    pub fn allowance(&mut self, topic: TopicId) -> Amount {
        self.state
            .topics
            .get_mut(&topic)
            .expect("it exists")
            .live(self.policies)
            .allowance(self.now)
    }

    /// For a step. `None` means that records are under way, and that it must queue behind them.
    pub fn settled_topic(
        &mut self,
        name: &TopicName,
        creates: bool,
    ) -> Result<Option<TopicId>, Refusal> {
        match self.existing_topic(name) {
            Ok(id) => Ok((!self.state.topics[&id].is_being_deleted).then_some(id)),
            Err(_) if creates => self.ensure_topic(name).map(|()| None),
            Err(missing) => Err(missing),
        }
    }

    pub fn next_subscription_id(&mut self) -> Result<SubscriptionId, Refusal> {
        let limit = self.capacity.subscriptions;
        if self.state.subscriptions.len() >= limit {
            return Err(bundle_is_full(limit, "subscriptions"));
        }
        self.state.last_subscription.0 += 1;
        Ok(self.state.last_subscription)
    }

    pub fn stage_subscription(
        &mut self,
        topic: TopicId,
        name: SubscriptionName,
        floor: Offset,
    ) -> Result<(), Refusal> {
        let id = self.next_subscription_id()?;
        self.log.stage(Record::SubscriptionCreated { id, topic, name, floor }, self.now);
        Ok(())
    }
}

fn bundle_is_full(limit: usize, things: &str) -> Refusal {
    RefusalKind::NotAllowed.because(format!("the bundle has reached its limit of {limit} {things}"))
}
