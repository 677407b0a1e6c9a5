//! The load on a Pulsar broker: producers on one connection, and consumers on another.
//!
//! A message's number in the run is its sequence id.

use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use swarmlog_pulsar::client::{Client, Handle, Notice, Received, Subscription};
use swarmlog_pulsar::message::{Message, Packed};
use swarmlog_pulsar::proto::{
    Compression, InitialPosition, MessageIdData, MessageMetadata, SingleMessageMetadata,
};
use tokio::time::interval;

use super::load::{Plan, Run};
use super::payloads::{self, KEYS, PREPARED_BYTES};
use super::report::Report;
use super::workload::Workload;
use super::{Arguments, SUBSCRIPTION, fresh_name};

/// Acknowledgements are grouped as the stock clients group them.
pub const ACK_INTERVAL: Duration = Duration::from_millis(100);
const ACK_IDS_MAX: usize = 1000;

/// The entries that a run sends in turn, packed ahead of time so that the generator is cheap.
pub struct Prepared {
    pub entries: Vec<Packed>,
    /// All values have one size.
    message_bytes: usize,
}

pub fn prepare(workload: &Workload, corpus: Option<&Path>) -> anyhow::Result<Prepared> {
    let (payload, size) = (workload.name.payload(), workload.entry_messages() as usize);
    let mut random = fastrand::Rng::with_seed(1);
    let values = payload.values(corpus, &mut random)?;
    let mut messages = values.iter().cloned().cycle().map(|value| {
        let partition_key = Some(payloads::key(random.usize(..KEYS)).into());
        Message { metadata: SingleMessageMetadata { partition_key, ..Default::default() }, value }
    });
    let message_bytes = values[0].len();
    let entries = (0..PREPARED_BYTES / message_bytes / size).map(|_| {
        let mut messages: Vec<_> = messages.by_ref().take(size).collect();
        match workload.batch {
            Some(_) => Packed::batch(messages, Compression::Lz4),
            None => Ok(Packed::single(messages.remove(0), &MessageMetadata::default())),
        }
    });
    Ok(Prepared { entries: entries.collect::<Result<_, _>>()?, message_bytes })
}

pub async fn run(workload: &Workload, arguments: &Arguments) -> anyhow::Result<Report> {
    let Prepared { entries, message_bytes } = prepare(workload, arguments.corpus.as_deref())?;
    let topics = arguments.numbered_topics(&fresh_name(), workload.topics)?;
    let mut consuming = arguments.endpoint.connect().await?;
    let (from, create_topic) = (InitialPosition::Earliest, true);
    let subscription = Subscription { name: SUBSCRIPTION, durable: true, from, create_topic };
    let subscribed = if workload.permits.is_some() { &topics[..] } else { &[] };
    let consumers = consuming.subscribe(subscribed, &subscription).await?;
    let mut producing = arguments.endpoint.connect().await?;
    let producers = tokio::select! {
        producers = producing.open_producers(&topics) => producers?,
        // Answers the broker's pings meanwhile.
        Err(error) = consuming.next() => return Err(error.into()),
    };

    let plan = Plan {
        rate: workload.rate,
        step: workload.entry_messages(),
        in_flight_max: workload.in_flight_max,
        is_consumed: workload.permits.is_some(),
        message_bytes: message_bytes as f64,
    };
    let run = Run::start(plan, arguments)?;
    let mut consumer =
        Consumers::new(&run, workload.permits.unwrap_or(0), &mut consuming, consumers.len());
    let produce = produce(&run, &mut producing, &producers, &entries);
    let report = run.drive(produce, consumer.consume()).await?;
    consumer.send_acks();
    consuming.close_consumers(&consumers).await?;
    Ok(report)
}

async fn produce(
    run: &Run<'_>,
    client: &mut Client,
    producers: &[Handle],
    entries: &[Packed],
) -> anyhow::Result<()> {
    let size = run.plan.step;
    loop {
        while run.may_send(size) {
            let number = run.count_sent(size);
            let index = (number / size) as usize;
            let producer = producers[index % producers.len()];
            client.publish(producer, number, &entries[index % entries.len()]);
        }
        tokio::select! {
            biased;
            () = run.moved_on() => {}
            notice = client.next() => match notice? {
                Notice::Receipt { .. } => run.count_stored(size),
                _ => bail!("the broker sent a message to a producer"),
            },
        }
    }
}

#[derive(Clone, Default)]
struct Consumer {
    entries: u64,
    used_permits: u32,
    unacknowledged: Vec<MessageIdData>,
}

struct Consumers<'a> {
    run: &'a Run<'a>,
    client: &'a mut Client,
    consumers: Vec<Consumer>,
    permits: u32,
}

impl<'a> Consumers<'a> {
    fn new(run: &'a Run<'a>, permits: u32, client: &'a mut Client, count: usize) -> Self {
        (0..count).for_each(|index| client.flow(Handle(index), permits));
        Self { run, client, consumers: vec![Consumer::default(); count], permits }
    }

    async fn consume(&mut self) -> anyhow::Result<()> {
        let mut ack_timer = interval(ACK_INTERVAL);
        loop {
            tokio::select! {
                biased;
                _ = ack_timer.tick() => self.send_acks(),
                notice = self.client.next() => match notice? {
                    Notice::Entry(received) => self.take(*received)?,
                    _ => bail!("the broker sent a receipt to a consumer"),
                },
            }
        }
    }

    /// Opens every message, and checks that none is lost, repeated or out of order.
    fn take(&mut self, received: Received) -> anyhow::Result<()> {
        let Received { consumer: handle, id, entry, .. } = received;
        let (plan, topics) = (&self.run.plan, self.consumers.len() as u64);
        let consumer = &mut self.consumers[handle.0];
        let expected = (consumer.entries * topics + handle.0 as u64) * plan.step;
        let number = entry.metadata.sequence_id;
        ensure!(number == expected, "message {number} arrived where {expected} was due");
        for message in entry.open()? {
            ensure!(message?.value.len() == plan.message_bytes as usize, "a message changed size");
        }
        self.run.count_consumed(number, entry.count())?;
        consumer.entries += 1;
        consumer.used_permits += entry.count();
        if consumer.used_permits >= self.permits / 2 {
            self.client.flow(handle, std::mem::take(&mut consumer.used_permits));
        }
        consumer.unacknowledged.push(id);
        if consumer.unacknowledged.len() == ACK_IDS_MAX {
            self.client.acknowledge(handle, std::mem::take(&mut consumer.unacknowledged));
        }
        Ok(())
    }

    fn send_acks(&mut self) {
        for (index, consumer) in self.consumers.iter_mut().enumerate() {
            if !consumer.unacknowledged.is_empty() {
                self.client
                    .acknowledge(Handle(index), std::mem::take(&mut consumer.unacknowledged));
            }
        }
    }
}
