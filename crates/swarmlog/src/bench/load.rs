//! One run: producers on one connection, consumers on another, and a timer that samples both.
//!
//! Messages are numbered across all topics, and a message's number is its sequence id. At a set
//! rate the number gives the time when it was due, from which its latency counts.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use hdrhistogram::Histogram;
use swarmlog_pulsar::client::{Client, Handle, Notice, Received, Subscription};
use swarmlog_pulsar::message::Packed;
use swarmlog_pulsar::proto::{InitialPosition, MessageIdData};
use tokio::sync::Notify;
use tokio::time::{interval, sleep};

use super::report::{Report, Sample};
use super::workload::Workload;
use super::{Arguments, SUBSCRIPTION, pacer, payloads, topic_names};
use crate::progress;

/// Acknowledgements are grouped as the stock clients group them.
pub const ACK_INTERVAL: Duration = Duration::from_millis(100);
const ACK_IDS_MAX: usize = 1000;
/// At full speed, producers wait for a consumer that is this many windows behind. The result is
/// then a rate at which messages are both written and consumed.
const LEAD_WINDOWS_MAX: u64 = 4;
const LAG_MAX: Duration = Duration::from_secs(2);
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const PACE_MIN: Duration = Duration::from_micros(100);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

struct Run<'a> {
    workload: &'a Workload,
    started: Instant,
    /// Lowered to what has been sent when the time is up.
    limit: Cell<u64>,
    sent: Cell<u64>,
    stored: Cell<u64>,
    consumed: Cell<u64>,
    /// The consumers have moved on, or the next message is due.
    may_send: Notify,
    latency_micros: RefCell<Histogram<u64>>,
    /// Latency counts for what was due from then on.
    warm_at: Instant,
}

pub async fn run(workload: &Workload, arguments: &Arguments) -> anyhow::Result<Report> {
    let entries = payloads::prepare(workload, arguments.corpus.as_deref())?;
    let topics = topic_names(&format!("bench-{:08x}", fastrand::u32(..)), workload.topics)?;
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

    let warmup = Duration::from_secs(arguments.messages.map_or(arguments.warmup.into(), |_| 0));
    let latency_micros = RefCell::new(Histogram::new(3)?);
    let started = Instant::now();
    let run = Run {
        workload,
        started,
        limit: Cell::new(arguments.messages.unwrap_or(u64::MAX)),
        sent: Cell::new(0),
        stored: Cell::new(0),
        consumed: Cell::new(0),
        may_send: Notify::new(),
        latency_micros,
        warm_at: started + warmup,
    };
    let mut consumer = Consumers::new(&run, &mut consuming, consumers.len());
    let (window, kept_up) = tokio::select! {
        biased;
        Err(error) = run.pace() => return Err(error.into()),
        measured = run.measure(arguments) => measured?,
        Err(error) = run.produce(&mut producing, &producers, &entries) => return Err(error),
        Err(error) = consumer.consume() => return Err(error),
    };
    consumer.send_acks();
    consuming.close_consumers(&consumers).await?;
    Ok(Report::new(workload, window, &run.latency_micros.borrow(), kept_up))
}

fn due_time(started: Instant, rate: u32, number: u64) -> Instant {
    started + Duration::from_secs_f64(number as f64 / f64::from(rate))
}

impl Run<'_> {
    /// Wakes the producers whenever an entry is due.
    async fn pace(&self) -> std::io::Result<()> {
        let Some(rate) = self.workload.rate else { return Ok(()) };
        let period = Duration::from_secs(self.workload.entry_messages()) / rate;
        pacer::tick_every(period.max(PACE_MIN), || self.may_send.notify_one()).await
    }

    /// Messages that count: stored, and consumed if there are consumers.
    fn done(&self) -> u64 {
        self.stored.get().min(self.workload.permits.map_or(u64::MAX, |_| self.consumed.get()))
    }

    /// Returns the measured window, and whether the consumers kept up, once all is consumed.
    async fn measure(&self, arguments: &Arguments) -> anyhow::Result<((Sample, Sample), bool)> {
        let sample = || Sample::take(self.done(), arguments.broker_pid);
        let is_drained = || self.sent.get() >= self.limit.get() && self.done() == self.sent.get();
        self.wait_until(|| Instant::now() >= self.warm_at).await?;
        let start = sample()?;
        let end_at = Instant::now() + Duration::from_secs(arguments.duration.into());
        let is_over = || arguments.messages.map_or(Instant::now() >= end_at, |_| is_drained());
        self.wait_until(is_over).await?;
        let end = sample()?;
        let kept_up = match self.workload.rate {
            // What was due and never sent is missing from the latency, so the pace must be held.
            Some(rate) => due_time(self.started, rate, self.done()).elapsed() <= LAG_MAX,
            None => self.stored.get() - self.done() <= self.lead_max(),
        };
        self.limit.set(self.sent.get());
        self.wait_until(is_drained).await?;
        Ok(((start, end), kept_up))
    }

    async fn wait_until(&self, condition: impl Fn() -> bool) -> anyhow::Result<()> {
        let (shown, mut moved_at) = (progress::counter("messages"), Instant::now());
        while !condition() {
            sleep(POLL_INTERVAL).await;
            if self.done() > shown.position() {
                shown.set_position(self.done());
                moved_at = Instant::now();
            }
            let (sent, stored, consumed) =
                (self.sent.get(), self.stored.get(), self.consumed.get());
            ensure!(
                moved_at.elapsed() < STALL_TIMEOUT,
                "the run has stalled with {sent} messages sent, {stored} stored and {consumed} consumed"
            );
        }
        Ok(())
    }

    fn lead_max(&self) -> u64 {
        LEAD_WINDOWS_MAX * self.workload.in_flight_max
    }

    fn may_send_now(&self) -> bool {
        let (sent, size) = (self.sent.get(), self.workload.entry_messages());
        sent < self.limit.get()
            && sent + size <= self.stored.get() + self.workload.in_flight_max
            && match self.workload.rate {
                Some(rate) => due_time(self.started, rate, sent) <= Instant::now(),
                None => sent + size <= self.done() + self.lead_max(),
            }
    }

    async fn produce(
        &self,
        client: &mut Client,
        producers: &[Handle],
        entries: &[Packed],
    ) -> anyhow::Result<()> {
        let size = self.workload.entry_messages();
        loop {
            while self.may_send_now() {
                let index = (self.sent.get() / size) as usize;
                let producer = producers[index % producers.len()];
                client.publish(producer, self.sent.get(), &entries[index % entries.len()]);
                self.sent.update(|sent| sent + size);
            }
            tokio::select! {
                biased;
                () = self.may_send.notified() => {}
                notice = client.next() => match notice? {
                    Notice::Receipt { .. } => self.stored.update(|stored| stored + size),
                    Notice::Entry(_) => bail!("the broker sent a message to a producer"),
                },
            }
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
    fn new(run: &'a Run<'a>, client: &'a mut Client, count: usize) -> Self {
        let permits = run.workload.permits.unwrap_or(0);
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
                    Notice::Receipt { .. } => bail!("the broker sent a receipt to a consumer"),
                },
            }
        }
    }

    /// Opens every message, and checks that none is lost, repeated or out of order.
    fn take(&mut self, received: Received) -> anyhow::Result<()> {
        let Received { consumer: handle, id, entry, .. } = received;
        let (run, topics) = (self.run, self.consumers.len() as u64);
        let consumer = &mut self.consumers[handle.0];
        let expected =
            (consumer.entries * topics + handle.0 as u64) * run.workload.entry_messages();
        let number = entry.metadata.sequence_id;
        ensure!(number == expected, "message {number} arrived where {expected} was due");
        for message in entry.open()? {
            ensure!(message?.value.len() == run.workload.message_bytes(), "a message changed size");
        }
        if let Some(due) = run.workload.rate.map(|rate| due_time(run.started, rate, number))
            && due >= run.warm_at
        {
            run.latency_micros.borrow_mut().record(due.elapsed().as_micros() as u64)?;
        }
        run.consumed.update(|consumed| consumed + u64::from(entry.count()));
        if run.workload.rate.is_none() {
            run.may_send.notify_one();
        }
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
