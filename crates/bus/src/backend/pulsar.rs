//! swarmlog or Apache Pulsar, by Pulsar's protocol. A group is a Failover subscription.

mod consuming;
mod producing;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use swarmlog_auth::{TlsOptions, client_tls};
use swarmlog_model::TopicName;
use swarmlog_pulsar::client::{Client, ClientConfig, ClientError, check_url, is_tls};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

pub use self::consuming::consume;
pub use self::producing::produce;
use super::Backend;
use crate::inbox::Inbox;
use crate::outbox::Outbox;
use crate::{Config, Error};

const CHECK_INTERVAL: Duration = Duration::from_secs(30);

pub struct Pulsar {
    url: String,
    token: Option<String>,
    tls: Option<Arc<ClientConfig>>,
    compresses: bool,
}

impl Pulsar {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let address = config.address.trim();
        let scheme = if address.contains("://") { "" } else { "pulsar://" };
        let url = format!("{scheme}{address}");
        check_url(&url).map_err(Error::invalid)?;
        let options =
            TlsOptions { trusted: config.trusted_certificates.clone(), ..Default::default() };
        let tls = is_tls(&url).then(|| client_tls(&options)).transpose().map_err(Error::invalid)?;
        Ok(Self { url, token: config.token.clone(), tls, compresses: config.compresses })
    }

    async fn connect(&self) -> Result<Client, Error> {
        let client = Client::connect_with(&self.url, self.token.as_deref(), self.tls.clone());
        client.await.map_err(failed)
    }
}

#[async_trait]
impl Backend for Pulsar {
    async fn produce(&self, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error> {
        produce(self.connect(), topic, self.compresses, outbox).await
    }

    async fn consume(&self, topic: &str, group: &str, inbox: &mut Inbox) -> Result<(), Error> {
        consume(self.connect(), topic, group, inbox).await
    }
}

pub fn failed(error: ClientError) -> Error {
    match error {
        ClientError::BadUrl(_) | ClientError::Name(_) => Error::invalid(error),
        _ => Error::unavailable(error),
    }
}

/// A topic's partitions, which may become more.
struct Partitions {
    topic: TopicName,
    names: Vec<TopicName>,
    /// When to call [`Self::check`].
    checks: Interval,
}

impl Partitions {
    async fn find(
        connect: impl Future<Output = Result<Client, Error>>,
        topic: &str,
    ) -> Result<(Client, Self), Error> {
        let topic = TopicName::parse(topic).map_err(Error::invalid)?;
        let mut client = connect.await?;
        let names = client.partitions_of(&topic).await.map_err(failed)?;
        let mut checks = interval_at(Instant::now() + CHECK_INTERVAL, CHECK_INTERVAL);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok((client, Self { topic, names, checks }))
    }

    async fn check(&self, client: &mut Client) -> Result<(), Error> {
        match client.partitions_of(&self.topic).await.map_err(failed)? == self.names {
            true => Ok(()),
            false => Err(Error::unavailable("the topic's partitions have changed")),
        }
    }
}
