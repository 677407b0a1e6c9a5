//! swarmlog or Apache Kafka, through librdkafka, which reconnects and resends by itself.

mod consuming;
mod membership;
mod producing;

use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::ClientConfig;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Backend, host_and_port};
use crate::inbox::Inbox;
use crate::outbox::Outbox;
use crate::{Config, Error, Login};

const NAME_BYTES_MAX: usize = 249;
const MESSAGE_BYTES_MAX: usize = 64 << 20;
/// librdkafka calls all brokers down before it has tried a name's other addresses.
const NEXT_ADDRESS_TIME_MAX: Duration = Duration::from_secs(2);

pub struct Kafka {
    producers: ClientConfig,
    consumers: ClientConfig,
}

impl Kafka {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let servers = config.address.split([',', ';']).map(|one| host_and_port(one, "kafka"));
        let mut shared = ClientConfig::new();
        shared
            .set("bootstrap.servers", servers.collect::<Result<Vec<_>, _>>()?.join(","))
            .set("client.id", "swarmlog-bus")
            .set("enable.metrics.push", "false")
            .set("socket.nagle.disable", "true")
            .set("socket.keepalive.enable", "true")
            .set("reconnect.backoff.max.ms", "2000")
            .set("allow.auto.create.topics", "true");
        if let Some(Login { user, secret }) = &config.login {
            shared.set("security.protocol", "sasl_plaintext").set("sasl.mechanism", "PLAIN");
            shared.set("sasl.username", user).set("sasl.password", secret);
        }
        let (mut producers, mut consumers) = (shared.clone(), shared);
        producers
            .set("enable.idempotence", "true")
            // Kafka takes any sequence from a producer that it does not know. So a leader that has
            // just become ready would store a second request, and librdkafka count the first as well.
            .set("max.in.flight", "1")
            // As the Java client's.
            .set("partitioner", "murmur2_random")
            .set("compression.type", if config.compresses { "lz4" } else { "none" })
            .set("batch.size", config.batch_bytes.to_string())
            .set("linger.ms", "1")
            .set("message.max.bytes", (2 * MESSAGE_BYTES_MAX).to_string())
            // The outbox bounds what is queued, and a close how long it is tried.
            .set("message.timeout.ms", "0")
            .set("queue.buffering.max.messages", "0")
            .set("queue.buffering.max.kbytes", i32::MAX.to_string());
        consumers
            .set("auto.offset.reset", "earliest")
            .set("enable.auto.offset.store", "false")
            .set("auto.commit.interval.ms", "1000")
            .set("heartbeat.interval.ms", "1000")
            .set("session.timeout.ms", "10000")
            .set("queued.max.messages.kbytes", "16384")
            .set("fetch.queue.backoff.ms", "10");
        Ok(Self { producers, consumers })
    }
}

fn check_topic(topic: &str) -> Result<(), Error> {
    super::check_name(topic, "._-", NAME_BYTES_MAX)
}

#[async_trait]
impl Backend for Kafka {
    async fn produce(&self, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error> {
        check_topic(topic)?;
        producing::produce(&self.producers, topic, outbox).await
    }

    async fn consume(&self, topic: &str, group: &str, inbox: &mut Inbox) -> Result<(), Error> {
        check_topic(topic)?;
        if !(1..=NAME_BYTES_MAX).contains(&group.len()) || group.contains('\0') {
            let rule = format!("from 1 to {NAME_BYTES_MAX} bytes, and no NUL");
            return Err(Error::invalid(format!(
                "{group:?} is no name for a group, which has {rule}"
            )));
        }
        // A consumer would wait silently for a broker or a topic that is not there.
        drop(producing::open(&self.producers, topic).await?);
        consuming::consume(self.consumers.clone().set("group.id", group), topic, inbox).await
    }
}

fn failed(error: KafkaError) -> Error {
    Error::unavailable(error)
}

/// What a client reports while it keeps trying.
#[derive(Clone, Default)]
struct Faults(watch::Sender<Option<Fault>>);

#[derive(Clone)]
struct Fault {
    error: Error,
    /// Whether no other broker has been left to try, now or before.
    is_total: bool,
    /// Whether waiting cannot help, as with a login that is refused.
    is_final: bool,
}

impl Faults {
    /// Returns once a first connection is not worth waiting for.
    async fn hopeless(&self) -> Error {
        let mut faults = self.0.subscribe();
        _ = faults.wait_for(|last| last.as_ref().is_some_and(|it| it.is_total)).await;
        let is_final = faults.wait_for(|last| last.as_ref().is_some_and(|it| it.is_final));
        _ = timeout(NEXT_ADDRESS_TIME_MAX, is_final).await;
        self.last().expect("it was waited for")
    }

    fn last(&self) -> Option<Error> {
        Some(self.0.borrow().as_ref()?.error.clone())
    }
}

impl ClientContext for Faults {
    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, Fatal};
        let code = error.rdkafka_error_code();
        self.0.send_modify(|last| match last {
            // The one before it says why.
            Some(last) if code == Some(AllBrokersDown) => last.is_total = true,
            _ => {
                // The one that says why may also come after it.
                let is_final = matches!(code, Some(Authentication | Fatal))
                    || last.as_ref().is_some_and(|last| last.is_final);
                let is_total = is_final
                    || code == Some(AllBrokersDown)
                    || last.as_ref().is_some_and(|last| last.is_total);
                let error = Error::unavailable(format!("Kafka's client reports: {reason:?}"));
                *last = Some(Fault { error, is_total, is_final });
            }
        });
    }
}

/// Dropping a client blocks until its threads have ended, so that is done on another thread.
struct Detached<T: Send + Sync + 'static>(Option<Arc<T>>);

impl<T: Send + Sync + 'static> Detached<T> {
    fn new(client: T) -> Self {
        Self(Some(Arc::new(client)))
    }

    async fn block_on<R: Send + 'static>(
        &self,
        work: impl FnOnce(&T) -> R + Send + 'static,
    ) -> Result<R, Error> {
        let client = self.0.clone().expect("it is taken only at the end");
        tokio::task::spawn_blocking(move || work(&client)).await.map_err(Error::unavailable)
    }

    async fn close(mut self) {
        let client = self.0.take();
        _ = tokio::task::spawn_blocking(|| drop(client)).await;
    }
}

impl<T: Send + Sync + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only at the end")
    }
}

impl<T: Send + Sync + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        if let Some(client) = self.0.take() {
            drop(std::thread::Builder::new().spawn(|| drop(client)));
        }
    }
}
