//! One run, in either protocol: its counts, its pace, and a timer that samples them.
//!
//! Messages are numbered across all topics. At a set rate the number gives the time when a message
//! was due, from which its latency counts.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::ensure;
use hdrhistogram::Histogram;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::report::{Counts, Report, Sample};
use super::{Arguments, pacer};
use crate::progress;

/// At full speed, producers wait for a consumer that is this many windows behind. The result is
/// then a rate at which messages are both written and consumed.
const LEAD_WINDOWS_MAX: u64 = 4;
const LAG_MAX: Duration = Duration::from_secs(2);
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const PACE_MIN: Duration = Duration::from_micros(100);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Plan {
    /// Messages a second; `None` is full speed.
    pub rate: Option<u32>,
    /// The fewest messages that are sent at once.
    pub step: u64,
    /// The window: messages without a receipt, over all topics.
    pub in_flight_max: u64,
    pub is_consumed: bool,
    /// The mean size of a value.
    pub message_bytes: f64,
}

pub struct Run<'a> {
    pub plan: Plan,
    arguments: &'a Arguments,
    started: Instant,
    /// Lowered to what has been sent when the time is up.
    limit: Cell<u64>,
    sent: Cell<u64>,
    stored: Cell<u64>,
    consumed: Cell<u64>,
    /// What the producers have written, if their client tells.
    wire_bytes: Cell<Option<u64>>,
    /// The consumers have moved on, or the next message is due.
    moved_on: Notify,
    latency_micros: RefCell<Histogram<u64>>,
    /// Latency counts for what was due from then on.
    warm_at: Instant,
}

impl<'a> Run<'a> {
    pub fn start(plan: Plan, arguments: &'a Arguments) -> anyhow::Result<Self> {
        let warmup = Duration::from_secs(arguments.messages.map_or(arguments.warmup.into(), |_| 0));
        let latency_micros = RefCell::new(Histogram::new(3)?);
        if plan.rate.is_some() {
            // Its own waits for a core would count as the broker's latency.
            swarmlog_server::shorten_time_slices();
        }
        let started = Instant::now();
        Ok(Self {
            plan,
            arguments,
            started,
            limit: Cell::new(arguments.messages.unwrap_or(u64::MAX)),
            sent: Cell::new(0),
            stored: Cell::new(0),
            consumed: Cell::new(0),
            wire_bytes: Cell::new(None),
            moved_on: Notify::new(),
            latency_micros,
            warm_at: started + warmup,
        })
    }

    /// Runs both sides, which end only by failing, until all that was sent has been consumed.
    pub async fn drive(
        &self,
        produce: impl Future<Output = anyhow::Result<()>>,
        consume: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<Report> {
        let (window, kept_up) = tokio::select! {
            biased;
            Err(error) = self.pace() => return Err(error.into()),
            measured = self.measure() => measured?,
            Err(error) = produce => return Err(error),
            Err(error) = consume => return Err(error),
        };
        let (name, latency) = (self.arguments.workload, self.latency_micros.borrow());
        Ok(Report::new(name, self.plan.message_bytes, window, &latency, kept_up))
    }

    pub fn may_send(&self, count: u64) -> bool {
        let sent = self.sent.get();
        sent < self.limit.get()
            && sent + count <= self.stored.get() + self.plan.in_flight_max
            && match self.due_time(sent) {
                Some(due) => due <= Instant::now(),
                None => sent + count <= self.done() + self.lead_max(),
            }
    }

    /// Returns when [`Self::may_send`] may have changed for another reason than a receipt.
    pub async fn moved_on(&self) {
        self.moved_on.notified().await;
    }

    /// Returns the number of the first.
    pub fn count_sent(&self, count: u64) -> u64 {
        self.sent.replace(self.sent.get() + count)
    }

    pub fn count_wire_bytes(&self, bytes: usize) {
        self.wire_bytes.update(|total| Some(total.unwrap_or(0) + bytes as u64));
    }

    pub fn count_stored(&self, count: u64) {
        self.stored.update(|stored| stored + count);
    }

    /// The messages were due with the one that has this `number`.
    pub fn count_consumed(&self, number: u64, count: u32) -> anyhow::Result<()> {
        self.consumed.update(|consumed| consumed + u64::from(count));
        match self.due_time(number) {
            None => self.moved_on.notify_one(),
            Some(due) if due >= self.warm_at => {
                self.latency_micros.borrow_mut().record(due.elapsed().as_micros() as u64)?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// `None` at full speed.
    fn due_time(&self, number: u64) -> Option<Instant> {
        Some(self.started + Duration::from_secs_f64(number as f64 / f64::from(self.plan.rate?)))
    }

    /// Wakes the producers whenever an entry is due.
    async fn pace(&self) -> std::io::Result<()> {
        let Some(rate) = self.plan.rate else { return Ok(()) };
        let period = Duration::from_secs(self.plan.step) / rate;
        pacer::tick_every(period.max(PACE_MIN), || self.moved_on.notify_one()).await
    }

    /// Messages that count: stored, and consumed if there are consumers.
    fn done(&self) -> u64 {
        self.stored.get().min(if self.plan.is_consumed { self.consumed.get() } else { u64::MAX })
    }

    /// Returns the measured window, and whether the consumers kept up, once all is consumed.
    async fn measure(&self) -> anyhow::Result<((Sample, Sample), bool)> {
        let arguments = self.arguments;
        let sample = || {
            let counts = Counts {
                done: self.done(),
                sent: self.sent.get(),
                wire_bytes: self.wire_bytes.get(),
            };
            Sample::take(counts, arguments.broker_pid)
        };
        let is_drained = || self.sent.get() >= self.limit.get() && self.done() == self.sent.get();
        self.wait_until(|| Instant::now() >= self.warm_at).await?;
        let start = sample()?;
        let end_at = Instant::now() + Duration::from_secs(arguments.duration.into());
        let is_over = || arguments.messages.map_or(Instant::now() >= end_at, |_| is_drained());
        self.wait_until(is_over).await?;
        let end = sample()?;
        let kept_up = match self.due_time(self.done()) {
            // What was due and never sent is missing from the latency, so the pace must be held.
            Some(due) => due.elapsed() <= LAG_MAX,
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
                "the run has stalled with {sent} messages sent, {stored} stored and \
                 {consumed} consumed"
            );
        }
        Ok(())
    }

    fn lead_max(&self) -> u64 {
        LEAD_WINDOWS_MAX * self.plan.in_flight_max
    }
}
