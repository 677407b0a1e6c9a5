//! Routes groups of messages to a topic's partitions, and waits for every receipt.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use indicatif::ProgressBar;
use swarmlog_model::TopicName;
use swarmlog_pulsar::client::{Client, ClientError, Handle, Notice};
use swarmlog_pulsar::message::{Message, Packed, java_string_hash};
use swarmlog_pulsar::proto::{Compression, MessageMetadata};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Group;
use crate::endpoint::Endpoint;
use crate::{progress, summary};

const BATCHES_IN_FLIGHT_MAX: usize = 64;
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(60);

/// An error comes after all that precedes it, and is the last.
pub type Groups = mpsc::Receiver<anyhow::Result<Vec<Message>>>;

pub struct Sender {
    client: Client,
    topic: TopicName,
    partitions: Vec<TopicName>,
    producers: Vec<Handle>,
    /// For each producer, the size of each batch that has no receipt yet.
    in_flight: Vec<VecDeque<u32>>,
    batches_in_flight: usize,
    groups_sent: usize,
    next_sequence: u64,
    stored: ProgressBar,
}

impl Sender {
    pub async fn open(endpoint: &Endpoint, topic: &TopicName) -> anyhow::Result<Self> {
        let mut client = endpoint.connect().await?;
        let partitions = client.partitions_of(topic).await?;
        let producers = client.open_producers(&partitions).await?;
        Ok(Self {
            in_flight: vec![VecDeque::new(); producers.len()],
            client,
            topic: topic.clone(),
            partitions,
            producers,
            batches_in_flight: 0,
            groups_sent: 0,
            next_sequence: 0,
            stored: progress::counter("messages stored"),
        })
    }

    pub fn empty_group(&self) -> Group {
        Group::new(self.client.message_bytes_max())
    }

    /// Returns once every group is durable, and says how many messages that was.
    pub async fn store(mut self, groups: Groups) -> anyhow::Result<()> {
        let mut result = self.send_all(groups).await;
        if let Err(error) = &result
            && let Some(ClientError::Closed) = error.downcast_ref()
        {
            // Only the answer to a new request says why.
            result =
                self.client.open_producers(&self.partitions).await.map_err(Into::into).and(result);
        }
        summary::conclude(&self.stored, &format!("stored in {}", self.topic), result)
    }

    /// Bad input is reported only after all that came before it is stored.
    async fn send_all(&mut self, mut groups: Groups) -> anyhow::Result<()> {
        let (mut input_end, mut last_progress) = (None, Instant::now());
        loop {
            if let Some(end) = input_end.take_if(|_| self.batches_in_flight == 0) {
                return end;
            }
            let has_room = input_end.is_none() && self.batches_in_flight < BATCHES_IN_FLIGHT_MAX;
            tokio::select! {
                group = groups.recv(), if has_room => match group.transpose() {
                    Ok(Some(group)) => self.send(group)?,
                    end => input_end = Some(end.map(drop)),
                },
                notice = self.client.next() => self.take(&notice?),
                () = sleep_until(last_progress + RECEIPT_TIMEOUT), if self.batches_in_flight > 0 => {
                    return Err(ClientError::TimedOut.into());
                }
            }
            last_progress = Instant::now();
        }
    }

    fn send(&mut self, group: Vec<Message>) -> anyhow::Result<()> {
        let mut batches = BTreeMap::<usize, Vec<Message>>::new();
        for message in group {
            let hash = message.metadata.partition_key.as_deref().map(java_string_hash);
            let partition = hash.unwrap_or(self.groups_sent) % self.producers.len();
            batches.entry(partition).or_default().push(message);
        }
        self.groups_sent += 1;
        for (partition, messages) in batches {
            let batch = match &messages[..] {
                // A batch around a message of the largest size would be over that size.
                [lone] if !lone.value.is_empty() => {
                    Packed::single(lone.clone(), &MessageMetadata::default())
                }
                _ => Packed::batch(messages, Compression::Lz4)?,
            };
            self.client.publish(self.producers[partition], self.next_sequence, &batch);
            self.next_sequence += u64::from(batch.count());
            self.in_flight[partition].push_back(batch.count());
            self.batches_in_flight += 1;
        }
        Ok(())
    }

    fn take(&mut self, notice: &Notice) {
        if let Notice::Receipt { producer } = notice
            && let Some(count) = self.in_flight[producer.0].pop_front()
        {
            self.batches_in_flight -= 1;
            self.stored.inc(count.into());
        }
    }
}
