//! The broker as one Pulsar connection sees it.

pub mod connection;

use std::sync::Arc;

use swarmlog_model::{
    Answer, BundleId, Command, Entry, Event, NamespaceName, Proof, RefusalKind, RequestId, Right,
    SchemaQuestion, SchemaReply, Ticket, TopicName, UnixMillis,
};
use swarmlog_pulsar::{Hub, TopicFilter};
use swarmlog_schema::limits::SCHEMA_BYTES_MAX;

use crate::access::{Caller, Peer, Resource, permits};
use crate::broker::Broker;
use crate::catalog::{Catalog, Shape};
use crate::listener::Door;
use crate::port::Port;

/// What a request that the catalog cannot answer at once counts for.
const CATALOG_REQUEST_WEIGHT: usize = 16 << 10;
const LOOKUP_WEIGHT: usize = 1 << 10;

pub struct PulsarHub {
    pub port: Port,
    broker: Arc<Broker>,
    peer: Peer,
    caller: Option<Caller>,
}

impl PulsarHub {
    pub fn new(broker: Arc<Broker>, port: Port, peer: Peer) -> Self {
        Self { port, broker, peer, caller: None }
    }

    fn check_in(&self, catalog: &Catalog, resource: Resource, right: Right) -> Answer {
        let caller = self
            .caller
            .as_ref()
            .ok_or_else(|| RefusalKind::NotLoggedIn.because("nobody is logged in"))?;
        self.broker.access.check(catalog, caller, right, resource)
    }

    fn bundle_of(&self, topic: &TopicName, right: Right) -> Answer<BundleId> {
        self.check(topic, right)?;
        self.broker.catalog.read().bundle_of(topic)
    }

    /// Answers off the connection's task.
    fn answer_later(&self, weight: usize, event: impl Future<Output = Event> + Send + 'static) {
        let (tell, charge) = (self.port.teller(), self.port.account.charge(weight));
        tokio::spawn(async move {
            tell(event.await);
            drop(charge);
        });
    }
}

impl Hub for PulsarHub {
    fn log_in(&mut self, proof: Option<Proof>) -> Answer<Option<UnixMillis>> {
        let caller = self.broker.access.log_in(&self.peer, proof, self.caller.as_ref())?;
        self.peer.place.settle();
        Ok(self.caller.insert(caller).expires)
    }

    fn check(&self, topic: &TopicName, right: Right) -> Answer {
        self.check_in(&self.broker.catalog.read(), Resource::Topic(topic), right)
    }

    fn look_up(&mut self, request: RequestId, topic: &TopicName, right: Right) {
        let reply = move |answer| Event::LookedUp { request, answer };
        match self.bundle_of(topic, right) {
            Ok(bundle) if self.broker.cluster.is_some() => {
                let broker = self.broker.clone();
                self.answer_later(LOOKUP_WEIGHT, async move {
                    let owner = broker.find_owner(bundle).await;
                    reply(owner.map(|owner| Some(owner.site.urls(Door::Pulsar))))
                });
            }
            found => self.port.teller()(reply(found.map(|_| None))),
        }
    }

    fn count_partitions(
        &mut self,
        request: RequestId,
        topic: TopicName,
        right: Right,
        may_create: bool,
    ) {
        let reply = move |answer| Event::PartitionsCounted { request, answer };
        let denial = self.check(&topic, right).err().map(Err);
        if let Some(answer) = denial.or_else(|| self.broker.known_partitions(&topic, may_create)) {
            return self.port.teller()(reply(answer));
        }
        let broker = self.broker.clone();
        self.answer_later(CATALOG_REQUEST_WEIGHT, async move {
            reply(broker.count_partitions(&topic, may_create).await)
        });
    }

    fn list_topics(
        &mut self,
        request: RequestId,
        namespace: NamespaceName,
        right: Right,
        filter: TopicFilter,
    ) {
        let permitted = self.check_in(
            &self.broker.catalog.read(),
            Resource::Namespace(namespace.as_str()),
            right,
        );
        let broker = self.broker.clone();
        let list = async move {
            permitted?;
            let mut topics = broker.list_parts(namespace.as_str()).await?;
            topics.retain(|topic| filter.admits(topic));
            Ok(topics)
        };
        self.answer_later(self.broker.config.message_bytes_max, async move {
            Event::TopicsListed { request, answer: list.await }
        });
    }

    fn opens_at_once(&self, topic: &TopicName, right: Right) -> bool {
        let is_reserved = self.broker.catalog.read().is_reserved(topic);
        !is_reserved && (right != Right::Produce || self.broker.admits_without_schema(topic))
    }

    fn ask_registry(
        &mut self,
        request: RequestId,
        topic: TopicName,
        right: Right,
        (question, weight): (SchemaQuestion, usize),
    ) {
        let (permitted, broker) = (self.bundle_of(&topic, right), self.broker.clone());
        // The two share their schemas.
        let namesake = Some(topic.namesake()).filter(|namesake| {
            let (catalog, resource) = (broker.catalog.read(), Resource::Topic(namesake));
            namesake.is_persistent()
                && !self.caller.iter().any(|caller| permits(&catalog, caller, right, resource))
        });
        let weight = weight
            + if matches!(question, SchemaQuestion::Finding(_)) { SCHEMA_BYTES_MAX } else { 0 };
        let ask = async move {
            permitted?;
            broker.wait_until_unreserved(&topic).await;
            let is_about_schemas = !matches!(
                question,
                SchemaQuestion::Producing(None) | SchemaQuestion::Consuming(None)
            );
            if let Some(namesake) = namesake.filter(|_| is_about_schemas)
                && broker.exists(&namesake).await?
            {
                let reason = format!("not authorized: the schemas are also those of {namesake}");
                return Err(RefusalKind::Forbidden.because(reason));
            }
            let (version, schema) = match question {
                SchemaQuestion::Producing(schema) => {
                    (broker.schema_for_producer(&topic, schema).await?, None)
                }
                SchemaQuestion::Consuming(None) => (None, None),
                SchemaQuestion::Consuming(Some(schema)) => {
                    broker.check_consumer_schema(&topic, schema).await.map(|()| (None, None))?
                }
                SchemaQuestion::Finding(version) => {
                    Some(broker.find_schema(&topic, version).await?).unzip()
                }
            };
            Ok(SchemaReply { version, schema: schema.map(Box::new) })
        };
        self.answer_later(CATALOG_REQUEST_WEIGHT + weight, async move {
            Event::SchemaAnswered { request, answer: ask.await }
        });
    }

    fn open(
        &mut self,
        topic: &TopicName,
        right: Right,
        command: impl FnOnce(bool) -> Command,
    ) -> Answer<BundleId> {
        // Held until the command is in the bundle's inbox. Whoever then reserves this name asks
        // the bundle behind it, and whoever takes the right away finds this session.
        let broker = self.broker.clone();
        let catalog = broker.catalog.read();
        self.check_in(&catalog, Resource::Topic(topic), right)?;
        let may_create = match catalog.shape_of(topic)? {
            Shape::Partition => true,
            Shape::Plain => broker.config.creates_topics,
            Shape::Partitioned(_) => {
                let reason = format!("topic {topic} is partitioned; use its partitions");
                return Err(RefusalKind::NotAllowed.because(reason));
            }
        };
        let bundle = catalog.bundle_of(topic)?;
        if let Some(sessions) = catalog.sessions(Resource::Topic(topic)) {
            self.port.enlist(sessions);
        }
        self.port.gather(bundle, command(may_create && !catalog.is_reserved(topic)));
        self.port.flush();
        drop(catalog);
        // A new connection is no way round a rate.
        if right == Right::Produce {
            self.port.brake(bundle, || topic.namespace(), (0, 0), || Some(topic.clone()));
        }
        Ok(bundle)
    }

    fn publish(&mut self, bundle: BundleId, topic: &TopicName, ticket: Ticket, entry: Entry) {
        self.port.brake(
            bundle,
            || topic.namespace(),
            (entry.count, entry.body.len()),
            || Some(topic.clone()),
        );
        self.port.gather(bundle, Command::Publish { ticket, entry });
    }

    fn send(&mut self, bundle: BundleId, command: Command) {
        self.port.gather(bundle, command);
    }
}
