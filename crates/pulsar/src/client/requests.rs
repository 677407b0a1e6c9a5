//! The requests that set producers and consumers up. Each takes many topics, and pipelines them.

use swarmlog_model::TopicName;

use super::link::Target;
use super::turn::Turn;
use super::{Client, ClientError, Handle, HandleState, is_tls};
use crate::proto::{self, Body, InitialPosition, LookupOutcome, MessageIdData, SubType};

const REDIRECTS_MAX: usize = 8;

pub struct Subscription<'a> {
    pub name: &'a str,
    pub durable: bool,
    pub from: InitialPosition,
    pub create_topic: bool,
}

impl Client {
    /// The topic's partitions, or the topic itself if it has none.
    pub async fn partitions_of(
        &mut self,
        topic: &TopicName,
    ) -> Result<Vec<TopicName>, ClientError> {
        self.ask_partitions(topic, true).await
    }

    /// Like [`Self::partitions_of`], but a missing topic is refused and not created.
    pub async fn existing_partitions_of(
        &mut self,
        topic: &TopicName,
    ) -> Result<Vec<TopicName>, ClientError> {
        self.ask_partitions(topic, false).await
    }

    async fn ask_partitions(
        &mut self,
        topic: &TopicName,
        may_create: bool,
    ) -> Result<Vec<TopicName>, ClientError> {
        let request = |_, request_id| {
            let (topic, metadata_auto_creation_enabled) = (topic.to_string(), Some(may_create));
            let ask =
                proto::PartitionedMetadata { topic, request_id, metadata_auto_creation_enabled };
            (0, Body::PartitionedMetadata(ask))
        };
        match self.ask(1, request).await?.pop() {
            Some(Body::PartitionedMetadataResponse(response)) if response.error.is_none() => {
                match response.partitions() {
                    0 => Ok(vec![topic.clone()]),
                    count => (0..count).map(|index| Ok(topic.partition(index)?)).collect(),
                }
            }
            other => Err(ClientError::unexpected(other)),
        }
    }

    pub async fn open_producers(
        &mut self,
        topics: &[TopicName],
    ) -> Result<Vec<Handle>, ClientError> {
        let handles = self.add_handles(topics).await?;
        let responses = self
            .ask_for(&handles, |index, producer_id, request_id| {
                let topic = topics[index].to_string();
                let ask = proto::Producer { topic, producer_id, request_id, ..Default::default() };
                Body::Producer(Box::new(ask))
            })
            .await?;
        for (handle, response) in handles.iter().zip(responses) {
            let Body::ProducerSuccess(success) = response else {
                return Err(ClientError::unexpected(Some(response)));
            };
            self.handles[handle.0].producer_name = success.producer_name.into();
        }
        Ok(handles)
    }

    /// Opens one exclusive consumer on each topic.
    pub async fn subscribe(
        &mut self,
        topics: &[TopicName],
        subscription: &Subscription<'_>,
    ) -> Result<Vec<Handle>, ClientError> {
        let handles = self.add_handles(topics).await?;
        self.attach(&handles, topics, subscription, SubType::Exclusive).await.map(|()| handles)
    }

    /// As [`Self::subscribe`], but the subscription's consumers share the topics out.
    pub async fn join(
        &mut self,
        topics: &[TopicName],
        subscription: &Subscription<'_>,
    ) -> Result<Vec<Handle>, ClientError> {
        let handles = self.add_handles(topics).await?;
        for (handle, topic) in handles.iter().zip(topics) {
            // Without a log there is nothing to rewind, and Pulsar tells nobody of a turn.
            self.handles[handle.0].turn = topic.is_persistent().then(Turn::default);
        }
        self.attach(&handles, topics, subscription, SubType::Failover).await.map(|()| handles)
    }

    /// Why the broker closed a consumer: only the answer to a new request says that. The
    /// subscription's other consumers must be closed first.
    pub async fn why_closed(
        &mut self,
        topics: &[TopicName],
        subscription: &Subscription<'_>,
    ) -> ClientError {
        self.subscribe(topics, subscription).await.err().unwrap_or(ClientError::Closed)
    }

    pub(super) async fn attach(
        &mut self,
        consumers: &[Handle],
        topics: &[TopicName],
        subscription: &Subscription<'_>,
        kind: SubType,
    ) -> Result<(), ClientError> {
        let edge = if subscription.from == InitialPosition::Earliest { -1 } else { i64::MAX };
        let start = MessageIdData { ledger_id: edge, entry_id: edge, ..Default::default() };
        let request = |index: usize, consumer_id, request_id| {
            Body::Subscribe(Box::new(proto::Subscribe {
                topic: topics[index].to_string(),
                subscription: subscription.name.into(),
                sub_type: kind as i32,
                consumer_id,
                request_id,
                consumer_name: Some("swarmlog".into()),
                durable: Some(subscription.durable),
                start_message_id: (!subscription.durable).then(|| start.clone()),
                initial_position: Some(subscription.from as i32),
                force_topic_creation: Some(subscription.create_topic),
                ..Default::default()
            }))
        };
        self.ask_for(consumers, request).await.map(drop)
    }

    /// Returns once the broker has dealt with the consumers' earlier acknowledgements.
    pub async fn close_consumers(&mut self, consumers: &[Handle]) -> Result<(), ClientError> {
        let close = |_, handle, request_id| {
            Body::CloseConsumer(proto::HandleRequest { handle, request_id })
        };
        self.ask_for(consumers, close).await.map(drop)
    }

    /// Asks about each handle on its link. `request` gets the index, the handle's id and its own.
    pub(super) async fn ask_for(
        &mut self,
        handles: &[Handle],
        request: impl Fn(usize, u64, u64) -> Body,
    ) -> Result<Vec<Body>, ClientError> {
        let links: Vec<_> = handles.iter().map(|handle| self.handles[handle.0].link).collect();
        let request =
            |index: usize, id| (links[index], request(index, handles[index].0 as u64, id));
        self.ask(handles.len(), request).await
    }

    /// A client that began with TLS never sends its token without.
    fn target_of(&self, lookup: &proto::LookupResponse) -> Result<Target, ClientError> {
        let first = &self.links[0].target.url;
        let secure = lookup.broker_service_url_tls.as_deref().filter(|url| is_tls(url));
        let broker = secure.filter(|_| is_tls(first)).unwrap_or(lookup.broker_service_url());
        if lookup.proxy_through_service_url() {
            Ok(Target { url: first.clone(), behind: Some(broker.into()) })
        } else if is_tls(first) && !is_tls(broker) {
            Err(ClientError::Refused("the topic's broker has no TLS port".into()))
        } else {
            Ok(Target { url: broker.into(), behind: None })
        }
    }

    /// Finds each topic's broker, and gives it a handle there.
    async fn add_handles(&mut self, topics: &[TopicName]) -> Result<Vec<Handle>, ClientError> {
        let first = self.handles.len();
        self.handles.resize_with(first + topics.len(), HandleState::default);
        // The index of each topic that is left, where to ask, and whether that is final.
        let mut left: Vec<_> = (0..topics.len()).map(|index| (index, 0, false)).collect();
        for _ in 0..REDIRECTS_MAX {
            let request = |at: usize, request_id| {
                let (index, link, authoritative) = left[at];
                let (topic, authoritative) = (topics[index].to_string(), Some(authoritative));
                (link, Body::Lookup(proto::Lookup { topic, request_id, authoritative }))
            };
            let responses = self.ask(left.len(), request).await?;
            for ((index, ..), response) in std::mem::take(&mut left).into_iter().zip(responses) {
                let response = match response {
                    Body::LookupResponse(response) if response.error.is_none() => response,
                    other => return Err(ClientError::unexpected(Some(other))),
                };
                let link = self.link_to(self.target_of(&response)?).await?;
                self.handles[first + index].link = link;
                if response.response() == LookupOutcome::Redirect as i32 {
                    left.push((index, link, response.authoritative()));
                }
            }
            if left.is_empty() {
                return Ok((first..self.handles.len()).map(Handle).collect());
            }
        }
        Err(ClientError::Refused("the brokers keep redirecting the lookup".into()))
    }
}
