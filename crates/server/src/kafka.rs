//! The broker as a Kafka connection sees it: one namespace, through one login.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use rustc_hash::FxHashMap;
use swarmlog_kafka::{Gate, Hub, Leader, Link, Listener, ListenerOptions, Node, PolicyChange};
use swarmlog_model::encoding::checksum;
use swarmlog_model::{
    Answer, BrokerId, BundleId, Command, Deletion, Event, Format, NamespaceName, Offset, Parcel,
    Proof, Query, Reply, Right, TopicFacts, TopicId, TopicName, TopicPolicy, UnixMillis,
};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::access::{Caller, Peer, Resource, permits};
use crate::broker::Broker;
use crate::catalog::Shape;
use crate::cluster::Tenure;
use crate::listener::{Door, Site};
use crate::orders::Order;
use crate::port::{EventBatch, Port};
use crate::rules::{Rules, Subject};

pub fn listener(broker: &Broker) -> Arc<Listener> {
    let config = &broker.config;
    Listener::new(ListenerOptions {
        cluster: config.cluster_name.clone(),
        batch_bytes_max: config.message_bytes_max,
        creates_topics: config.creates_topics,
        default_partitions: config.default_partitions,
        buffers: broker.buffers.clone(),
    })
}

pub struct KafkaGate {
    pub broker: Arc<Broker>,
    pub peer: Peer,
    pub has_tls: bool,
    pub caller: Option<Caller>,
}

impl Gate for KafkaGate {
    fn peer(&self) -> SocketAddr {
        self.peer.address
    }

    fn note_request(&self) {
        self.peer.place.settle();
    }

    fn admits_without_token(&self) -> bool {
        self.broker.access.admits_without_token(&self.peer)
    }

    fn log_in(
        &mut self,
        token: Option<&[u8]>,
        namespace: NamespaceName,
    ) -> Answer<(Arc<dyn Hub>, Option<UnixMillis>)> {
        let caller =
            self.broker.access.log_in(&self.peer, token.map(Proof::Token), self.caller.as_ref())?;
        self.caller = token.map(|_| caller.clone());
        let (expires, local, has_tls) = (caller.expires, self.peer.local, self.has_tls);
        Ok((
            Arc::new(KafkaHub { broker: self.broker.clone(), caller, namespace, local, has_tls }),
            expires,
        ))
    }

    fn link(&self) -> Box<dyn Link> {
        let (port, events) = Port::open(self.broker.clone());
        Box::new(KafkaLink { port, events, gone: Vec::new() })
    }
}

struct KafkaHub {
    broker: Arc<Broker>,
    caller: Caller,
    namespace: NamespaceName,
    /// Where the client has reached us.
    local: SocketAddr,
    has_tls: bool,
}

impl KafkaHub {
    fn bundle_of_group(&self, name: &str) -> Answer<BundleId> {
        self.broker.catalog.read().bundle_at(self.namespace.as_str(), checksum(name.as_bytes()))
    }

    async fn leader_of(&self, bundle: BundleId) -> Answer<Leader> {
        if self.broker.cluster.is_none() {
            return Ok(Leader { node: 0, epoch: 0 });
        }
        let Tenure { broker, epoch } = self.broker.find_owner(bundle).await?.tenure;
        Ok(Leader { node: broker.0.cast_signed(), epoch: epoch.cast_signed() })
    }

    fn resource(&self) -> Resource<'_> {
        Resource::Namespace(self.namespace.as_str())
    }
}

#[async_trait]
impl Hub for KafkaHub {
    fn namespace(&self) -> &NamespaceName {
        &self.namespace
    }

    fn first_bundle(&self) -> Option<BundleId> {
        self.broker.catalog.read().bundle_at(self.namespace.as_str(), 0).ok()
    }

    fn check(&self, right: Right, topic: Option<&TopicName>) -> Answer {
        let resource = topic.map_or(self.resource(), Resource::Topic);
        self.broker.access.check(&self.broker.catalog.read(), &self.caller, right, resource)
    }

    fn generation(&self) -> Option<u64> {
        self.broker.catalog.read().generation(self.resource())
    }

    fn nodes(&self) -> Vec<Node> {
        let node = |(id, site): (BrokerId, Site)| {
            let port = site.port(Door::Kafka, self.has_tls)?;
            Some(Node { id: id.0.cast_signed(), host: site.host, port })
        };
        self.broker.sites(self.local).into_iter().filter_map(node).collect()
    }

    fn is_clustered(&self) -> bool {
        self.broker.cluster.is_some()
    }

    async fn leaders(&self, topic: &TopicName) -> Answer<Vec<Leader>> {
        let (mut leaders, mut known) = (Vec::new(), FxHashMap::default());
        for index in 0..self.count_partitions(topic) {
            // A topic without partitions is in the bundle of its partition 0.
            let name = if index == 0 { topic.clone() } else { topic.partition(index)? };
            let bundle = self.broker.catalog.read().bundle_of(&name)?;
            let leader = match known.get(&bundle) {
                Some(leader) => *leader,
                None => self.leader_of(bundle).await?,
            };
            known.insert(bundle, leader);
            leaders.push(leader);
        }
        Ok(leaders)
    }

    async fn find_coordinator(&self, group: &str) -> Answer<i32> {
        // Any broker can tell a stranger that the group is not theirs.
        match (
            &self.broker.cluster,
            self.check(Right::Consume, None).and_then(|()| self.bundle_of_group(group)),
        ) {
            (Some(_), Ok(bundle)) => Ok(self.leader_of(bundle).await?.node),
            (cluster, _) => Ok(cluster.as_ref().map_or(0, |cluster| cluster.id().0.cast_signed())),
        }
    }

    fn term_of(&self, group: &str) -> Option<i32> {
        let Some(cluster) = &self.broker.cluster else { return Some(0) };
        let tenure = cluster.view().tenure(self.bundle_of_group(group).ok()?)?;
        (tenure.broker == cluster.id()).then_some(tenure.epoch.cast_signed())
    }

    async fn ask_topic(&self, topic: TopicId, query: Query) -> Answer<Reply> {
        self.broker.query_one(topic.bundle(), query).await
    }

    async fn ask_group(&self, name: &str, query: Query) -> Answer<Reply> {
        self.check(Right::Consume, None)?;
        let order = Ok((self.bundle_of_group(name)?, Order::Query(query)));
        self.broker.obey_here(vec![order]).await.pop().expect("it is answered")
    }

    async fn ask_all_groups(&self) -> Answer<Vec<Reply>> {
        self.check(Right::Consume, None)?;
        let (namespace, query) = (self.namespace.as_str(), Query::Groups { name: None });
        let replies = match self.broker.cluster {
            Some(_) => self.broker.query_own_bundles(namespace, query).await,
            None => self.broker.query_bundles(namespace, query).await,
        };
        replies.into_iter().collect()
    }

    async fn entry_at(&self, topic: TopicId, offset: Offset) -> Answer<Option<Parcel>> {
        Ok(self.broker.inspect(topic, offset, Format::Kafka, 1).await?.into_iter().next())
    }

    async fn list_topics(&self) -> Answer<Vec<TopicName>> {
        // Asking opens bundles, which a stranger must not be able to do.
        let may_see_any = {
            let catalog = self.broker.catalog.read();
            let may_see = |resource| permits(&catalog, &self.caller, Right::Lookup, resource);
            may_see(self.resource())
                || catalog
                    .ruled_within(self.resource())
                    .iter()
                    .any(|one| permits(&catalog, &self.caller, Right::Lookup, one.resource()))
        };
        let mut topics = if may_see_any {
            self.broker.list_topics(self.namespace.as_str()).await?
        } else {
            Vec::new()
        };
        let catalog = self.broker.catalog.read();
        topics.retain(|topic| {
            topic.is_persistent()
                && permits(&catalog, &self.caller, Right::Lookup, Resource::Topic(topic))
        });
        Ok(topics)
    }

    fn count_partitions(&self, topic: &TopicName) -> u32 {
        match self.broker.catalog.read().shape_of(topic) {
            Ok(Shape::Partitioned(count)) => count,
            _ => 1,
        }
    }

    async fn describe(
        &self,
        right: Right,
        partitions: Vec<(TopicName, u32)>,
    ) -> Vec<Answer<TopicFacts>> {
        let admit =
            |partition: (TopicName, u32)| self.check(right, Some(&partition.0)).map(|()| partition);
        self.broker.describe_partitions(partitions.into_iter().map(admit).collect(), false).await
    }

    async fn auto_create(&self, topic: TopicName) -> Answer<TopicFacts> {
        self.check(Right::Lookup, Some(&topic))?;
        self.broker.count_partitions(&topic, true).await?;
        let first = self
            .broker
            .describe_partitions(vec![Ok((topic, 0))], self.broker.config.creates_topics);
        first.await.pop().expect("it is answered")
    }

    async fn create(&self, topic: TopicName, partitions: u32, policy: TopicPolicy) -> Answer {
        self.check(Right::Admin, Some(&topic))?;
        self.broker.create_partitioned(topic, partitions, policy).await
    }

    async fn grow(&self, topic: TopicName, partitions: u32) -> Answer {
        self.check(Right::Admin, Some(&topic))?;
        self.broker.grow(topic, partitions).await
    }

    async fn delete(&self, topic: TopicName) -> Answer {
        self.check(Right::Admin, Some(&topic))?;
        self.broker.delete_topic(topic, Deletion::Forced).await
    }

    fn policy(&self, topic: &TopicName) -> TopicPolicy {
        self.broker.rules_of(Resource::Topic(topic)).policy
    }

    fn default_policy(&self) -> TopicPolicy {
        let may_know =
            permits(&self.broker.catalog.read(), &self.caller, Right::Lookup, self.resource());
        let own = may_know.then(|| self.broker.rules_of(self.resource()).policy);
        own.unwrap_or_default().or(self.broker.config.bundle.default_policy())
    }

    async fn change_policy(&self, topic: TopicName, change: PolicyChange) -> Answer {
        self.check(Right::Admin, Some(&topic))?;
        let change = move |rules: &mut Rules| {
            rules.policy = change(rules.policy);
            Ok(())
        };
        self.broker.change_rules(Subject::Topic(topic), change).await
    }
}

struct KafkaLink {
    port: Port,
    events: UnboundedReceiver<EventBatch>,
    gone: Vec<BundleId>,
}

impl KafkaLink {
    fn open(&mut self, batch: EventBatch) -> Vec<Event> {
        if let Some(Event::BundleGone { bundle }) = batch.events.last() {
            self.gone.push(*bundle);
        }
        batch.events
    }
}

#[async_trait]
impl Link for KafkaLink {
    fn admits(&self) -> bool {
        self.port.admits(true)
    }

    fn brake(
        &mut self,
        bundle: BundleId,
        namespace: &str,
        amount: (u32, usize),
        topic: &dyn Fn() -> Option<TopicName>,
    ) {
        self.port.brake(bundle, || namespace, amount, topic);
    }

    fn paused_until(&self) -> Option<Instant> {
        self.port.paused_until()
    }

    fn enter(&mut self, namespace: &str) {
        self.port.enter(namespace);
    }

    async fn sit_out_pause(&mut self) {
        self.port.flush();
        while self.port.paused_until().is_some() {
            self.port.room().await;
        }
    }

    fn send(&mut self, bundle: BundleId, command: Command) {
        self.port.gather(bundle, command);
    }

    fn flush(&mut self) {
        self.port.flush();
    }

    fn try_events(&mut self) -> Option<Vec<Event>> {
        // Only a connection that has seen every refusal may reach a bundle's next driver.
        if !self.gone.is_empty() {
            self.port.flush();
            if self.events.is_empty() {
                self.gone.drain(..).for_each(|bundle| self.port.renew_route(bundle));
            }
        }
        self.events.try_recv().ok().map(|batch| self.open(batch))
    }

    async fn events(&mut self, wants_room: bool) -> Vec<Event> {
        tokio::select! {
            biased;
            batch = self.events.recv() => self.open(batch.expect("the port keeps a sender")),
            () = self.port.room(), if wants_room => Vec::new(),
        }
    }
}
