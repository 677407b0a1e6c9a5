//! A reader in this process, for measurements that look at the broker between a client's steps.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use swarmlog_model::{TopicName, UnixMillis};
use swarmlog_pulsar::client::{Client, Handle, Notice, Subscription};
use swarmlog_pulsar::message::Packed;
use swarmlog_pulsar::proto::InitialPosition;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::brokers::Broker;

const NOTICE_TIME_MAX: Duration = Duration::from_secs(60);
/// It starts at the end, so that subscribing brings nothing into a cache.
const SUBSCRIPTION: Subscription = Subscription {
    name: "reader",
    durable: false,
    from: InitialPosition::Latest,
    create_topic: false,
};

pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

pub async fn next_notice(client: &mut Client) -> Result<Notice> {
    Ok(timeout(NOTICE_TIME_MAX, client.next()).await.context("the broker has stalled")??)
}

pub struct Reader {
    client: Client,
    topics: [TopicName; 1],
    consumers: Vec<Handle>,
    runtime: Runtime,
}

impl Reader {
    /// Returns once the subscription is served, for which the broker opens the topic's bundle.
    pub fn subscribe(broker: &Broker, topic: &str) -> Result<Self> {
        let (runtime, topics) = (runtime()?, [TopicName::parse(topic)?]);
        let mut client = runtime.block_on(Client::connect(broker.pulsar_url()?, None))?;
        let consumers = runtime.block_on(client.subscribe(&topics, &SUBSCRIPTION))?;
        Ok(Self { client, topics, consumers, runtime })
    }

    pub fn seek(&mut self, time: UnixMillis) -> Result<()> {
        let seek = self.client.seek(&self.consumers, &self.topics, &SUBSCRIPTION, time);
        Ok(self.runtime.block_on(seek)?)
    }

    pub fn next_entry(&mut self) -> Result<Packed> {
        self.client.flow(self.consumers[0], 1);
        match self.runtime.block_on(next_notice(&mut self.client))? {
            Notice::Entry(received) => Ok(received.entry),
            _ => bail!("the broker sent a receipt to a consumer"),
        }
    }
}
