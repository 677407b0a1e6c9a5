//! Reads a topic through a broker, with one non-durable reader for each partition.

mod window;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Context;
use swarmlog_model::{Offset, TopicId, TopicName, UnixMillis};
use swarmlog_pulsar::client::{
    Client, ClientError, Handle, Notice, Position, Received, Subscription,
};
use swarmlog_pulsar::proto::InitialPosition;
use tokio::time::timeout;

use self::window::Window;
use super::source::{Entry, Source};
use crate::endpoint::Endpoint;

/// After this long without an entry, we ask whether those that we wait for still exist.
const QUIET_MAX: Duration = Duration::from_secs(1);

struct Reader {
    /// The last entry to read; `None` once no more are awaited.
    end: Option<Position>,
    arrived: VecDeque<Box<Received>>,
    window: Window,
}

pub struct BrokerSource {
    client: Client,
    partitions: Vec<TopicName>,
    name: String,
    /// The client has no other handles, so a reader's index is its handle.
    readers: Vec<Reader>,
}

impl BrokerSource {
    pub async fn open(
        endpoint: &Endpoint,
        topic: &TopicName,
        since: Option<UnixMillis>,
    ) -> anyhow::Result<Self> {
        let client = endpoint.connect().await?;
        Self::start(client, topic, since).await.with_context(|| format!("cannot replay {topic}"))
    }

    async fn start(
        mut client: Client,
        topic: &TopicName,
        since: Option<UnixMillis>,
    ) -> Result<Self, ClientError> {
        let partitions = client.existing_partitions_of(topic).await?;
        let name = format!("replay-{:016x}", fastrand::u64(..));
        let subscription = subscription(&name, &partitions);
        let consumers = client.subscribe(&partitions, &subscription).await?;
        if let Some(since) = since {
            client.seek(&consumers, &partitions, &subscription, since).await?;
        }
        let mut readers = Vec::new();
        for (progress, &consumer) in client.progress_of(&consumers).await?.iter().zip(&consumers) {
            let end = progress.last.filter(|last| progress.has_more_through(*last));
            match end {
                Some(_) => client.flow(consumer, Window::FIRST_PERMITS),
                None => client.abandon(consumer),
            }
            readers.push(Reader {
                end,
                arrived: VecDeque::new(),
                window: Window::new(consumers.len()),
            });
        }
        Ok(Self { client, partitions, name, readers })
    }

    async fn receive(&mut self) -> Result<(), ClientError> {
        match timeout(QUIET_MAX, self.client.next()).await {
            Ok(notice) => notice.map(|notice| self.take(notice)),
            Err(_) => self.give_up_on_expired().await,
        }
    }

    fn take(&mut self, notice: Notice) {
        let Notice::Entry(received) = notice else { return };
        let (log, position) = (received.consumer.0, Position::from(&received.id));
        let Some(end) = self.readers[log].end else { return };
        if position <= end {
            self.readers[log].arrived.push_back(received);
        }
        if position >= end {
            self.close(log);
        }
    }

    async fn give_up_on_expired(&mut self) -> Result<(), ClientError> {
        let consumers = self.open_consumers();
        let answer = self.client.progress_of(&consumers).await;
        // Entries that came ahead of the answer still count, and a close would explain a refusal.
        while let Some(notice) = self.client.next_put_aside()? {
            self.take(notice);
        }
        for (progress, Handle(log)) in answer?.iter().zip(consumers) {
            if self.readers[log].end.is_some_and(|end| !progress.has_more_through(end)) {
                self.close(log);
            }
        }
        Ok(())
    }

    /// At once, since a reader that stayed would hold retention back until the replay ends.
    fn close(&mut self, log: usize) {
        if self.readers[log].end.take().is_some() {
            self.client.abandon(Handle(log));
        }
    }

    fn open_consumers(&self) -> Vec<Handle> {
        (0..self.readers.len()).filter(|log| self.readers[*log].end.is_some()).map(Handle).collect()
    }

    async fn explain(&mut self, error: ClientError) -> anyhow::Error {
        let ClientError::Closed = error else { return error.into() };
        // If this fails, so does the next request, which says more.
        drop(self.client.close_consumers(&self.open_consumers()).await);
        let subscription = subscription(&self.name, &self.partitions);
        match self.client.why_closed(&self.partitions, &subscription).await {
            ClientError::Closed => anyhow::anyhow!("the broker closed the reader; see its log"),
            cause => cause.into(),
        }
    }
}

impl Source for BrokerSource {
    fn log_count(&self) -> usize {
        self.readers.len()
    }

    async fn next(&mut self, log: usize) -> anyhow::Result<Option<Entry>> {
        while self.readers[log].arrived.is_empty() && self.readers[log].end.is_some() {
            if let Err(error) = self.receive().await {
                return Err(self.explain(error).await);
            }
        }
        let reader = &mut self.readers[log];
        let Some(received) = reader.arrived.pop_front() else { return Ok(None) };
        let Received { consumer, id, entry: packed, pending } = *received;
        let first_due = pending.iter().position(|word| *word != 0);
        let entry = Entry {
            topic: TopicId(id.ledger_id.cast_unsigned()),
            offset: Offset(id.entry_id.cast_unsigned()),
            partition: id.partition.and_then(|index| index.try_into().ok()),
            packed,
            first_index: 0,
            deleted: first_due.map_or(0, |at| 64 * at + pending[at].trailing_zeros() as usize),
        };
        if reader.end.is_some() {
            self.client.acknowledge_through(consumer, id);
            if let Some(permits) = reader.window.refill_after(&entry.packed) {
                self.client.flow(consumer, permits);
            }
        }
        Ok(Some(entry))
    }

    fn release(&mut self, log: usize) {
        self.close(log);
        self.readers[log].arrived = VecDeque::new();
    }

    async fn idle(&mut self) -> anyhow::Result<Infallible> {
        Ok(self.client.idle().await?)
    }
}

fn subscription<'a>(name: &'a str, partitions: &[TopicName]) -> Subscription<'a> {
    // A partition belongs to its topic from the start, but is created only on its first use.
    let create_topic = partitions.iter().all(|topic| topic.as_partition().is_some());
    Subscription { name, durable: false, from: InitialPosition::Earliest, create_topic }
}
