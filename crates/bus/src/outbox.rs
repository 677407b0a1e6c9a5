//! From a ring to a back end: batches that are kept until the broker has confirmed them.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::backend::ANSWER_TIME_MAX;
use crate::batch::Batch;
use crate::feed::Progress;
use crate::{Config, Error, ErrorKind, Event, Reader};

/// While a batch lingers the ring is drained this often, and its publishers wake nobody.
const TICK: Duration = Duration::from_millis(1);
/// It bounds a drain whose events are all skipped.
const EVENTS_AT_ONCE: u64 = 1 << 16;
/// What a buffer that is kept for the next batch may hold, in batches.
const SPARE_SIZE_MAX: usize = 2;
/// For a publisher to fill the slots that it has claimed, when the feed ends.
const CLAIM_TIME_MAX: Duration = Duration::from_millis(100);

/// As [`Batch::push`] wants it.
pub type Encode = Box<dyn FnMut(Event, &mut Vec<u8>) -> Option<usize> + Send>;

/// What a connection takes.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Batches that may be unconfirmed at once.
    pub window: usize,
    /// Of [`Batch::size`], which for a single message is its key and its payload.
    pub bytes_max: usize,
    pub takes_empty_payloads: bool,
    /// Whether it finds out by itself that a broker has stopped answering.
    pub watches_itself: bool,
}

impl Terms {
    /// For a connection that knows of no limit.
    pub const OPEN: Self = Self {
        window: 16,
        bytes_max: usize::MAX,
        takes_empty_payloads: true,
        watches_itself: false,
    };

    #[inline]
    pub fn check(&self, size: usize, has_empty_payload: bool) -> Result<(), Error> {
        let limit = self.bytes_max;
        if size > limit {
            return Err(Error::rejected(format!(
                "a message of {size} bytes is over the back end's limit of {limit}"
            )));
        }
        match has_empty_payload && !self.takes_empty_payloads {
            true => Err(Error::rejected("this back end takes no empty payload")),
            false => Ok(()),
        }
    }
}

pub struct Outbox {
    reader: Reader,
    encode: Encode,
    progress: Arc<Progress>,
    batch_bytes: usize,
    linger: Duration,
    terms: Terms,
    open: Batch,
    opened_at: Instant,
    /// The first `in_flight` of them are with the back end.
    closed: VecDeque<Batch>,
    in_flight: usize,
    spare: Vec<Batch>,
    owed_since: Instant,
    /// Batches below this id go one at a time: one of them holds what the broker rejects.
    suspect_end: u64,
    /// Connections in a row that have ended with nothing confirmed.
    pub failures: u32,
}

impl Outbox {
    pub fn new(reader: Reader, encode: Encode, progress: Arc<Progress>, config: &Config) -> Self {
        let outbox = Self {
            reader,
            encode,
            progress,
            batch_bytes: config.batch_bytes,
            linger: config.linger,
            terms: Terms::OPEN,
            open: Batch::default(),
            opened_at: Instant::now(),
            closed: VecDeque::new(),
            in_flight: 0,
            spare: Vec::new(),
            owed_since: Instant::now(),
            suspect_end: 0,
            failures: 0,
        };
        outbox.report();
        outbox
    }

    pub fn into_reader(self) -> Reader {
        self.reader
    }

    /// The connection stands.
    pub fn begin(&mut self, terms: Terms) {
        self.terms = terms;
        self.progress.connected(terms);
    }

    /// The next batch to be sent, once the window has room. It is safe to cancel. It fails if the
    /// oldest batch has waited too long for its confirmation.
    pub async fn next(&mut self) -> Result<&Batch, Error> {
        let is_owed = self.in_flight > 0 && !self.terms.watches_itself;
        let deadline = self.owed_since + ANSWER_TIME_MAX;
        tokio::select! {
            biased;
            () = self.prepare() => {}
            () = sleep_until(deadline), if is_owed => {
                let cause = format!("the broker has confirmed nothing for {ANSWER_TIME_MAX:?}");
                return Err(Error::unavailable(cause));
            }
        }
        if self.in_flight == 0 {
            self.owed_since = Instant::now();
        }
        self.in_flight += 1;
        Ok(&self.closed[self.in_flight - 1])
    }

    /// The broker has the oldest batch. It fails if none was sent.
    pub fn confirm(&mut self) -> Result<(), Error> {
        let Some(mut batch) = self.closed.pop_front_if(|_| self.in_flight > 0) else {
            return Err(Error::unavailable("the broker has confirmed what was not sent"));
        };
        (self.in_flight, self.owed_since, self.failures) = (self.in_flight - 1, Instant::now(), 0);
        if batch.size() / SPARE_SIZE_MAX <= self.batch_bytes && self.spare.len() < self.terms.window
        {
            batch.clear();
            self.spare.push(batch);
        }
        self.report();
        Ok(())
    }

    /// For a connection that lasts through faults: this is why it does not move.
    #[cfg(any(feature = "kafka", feature = "rmq"))]
    pub fn note(&self, fault: Error) {
        self.progress.note(fault);
    }

    /// Gives back these messages of the oldest batch, before the rest of it is confirmed.
    #[cfg(feature = "kafka")]
    pub fn reject(&self, indices: &[usize], cause: Error) {
        let Some(batch) = self.closed.front() else { return };
        let (messages, mut rejected) = (Vec::from_iter(batch.messages()), Batch::default());
        for (key, payload) in indices.iter().map(|index| messages[*index]) {
            rejected.push(0, |bytes| {
                bytes.extend([key.unwrap_or_default(), payload].concat());
                Some(key.map_or(0, <[u8]>::len))
            });
        }
        self.give_back(&rejected, cause);
    }

    /// The connection has ended. The next one gets all that is unconfirmed.
    pub fn interrupt(&mut self, error: Error) {
        let in_flight = std::mem::take(&mut self.in_flight);
        if in_flight > 0 && error.kind() == ErrorKind::Rejected {
            self.suspect_end = self.first_id_from(1);
            // Kafka mixes batches, so a message is given back only after it has gone alone.
            if in_flight == 1 || self.closed[0].count() > 1 {
                self.narrow_down(0, error);
            }
        } else {
            self.failures = self.failures.saturating_add(1);
            self.progress.note(error);
        }
    }

    /// Gives back all that is unconfirmed, with the ring's events below `end`. Those from an open
    /// claim on stay unsettled.
    pub async fn give_up(mut self, end: u64) {
        self.closed.drain(..).for_each(|batch| self.progress.give_back(&batch, None));
        let deadline = Instant::now() + CLAIM_TIME_MAX;
        loop {
            self.progress.give_back(&self.open, None);
            self.open.clear();
            if self.reader.position() >= end
                || timeout_at(deadline, self.reader.wait_async()).await != Ok(true)
            {
                return self.report();
            }
            self.drain(end - self.reader.position());
        }
    }

    /// Returns with a batch that the connection takes at `in_flight`.
    async fn prepare(&mut self) {
        loop {
            let is_suspect = self.first_id_from(0) < self.suspect_end;
            if self.in_flight >= if is_suspect { 1 } else { self.terms.window } {
                return pending().await;
            }
            if self.in_flight == self.closed.len() {
                self.gather().await;
            }
            let batch = &self.closed[self.in_flight];
            let has_empty = !self.terms.takes_empty_payloads
                && batch.messages().any(|(_, payload)| payload.is_empty());
            match self.terms.check(batch.size(), has_empty) {
                Ok(()) => return,
                Err(error) => self.narrow_down(self.in_flight, error),
            }
        }
    }

    /// Halves a batch that cannot go as it is, or gives its only message back.
    fn narrow_down(&mut self, index: usize, cause: Error) {
        if self.closed[index].count() > 1 {
            let later = self.closed[index].halve();
            self.closed.insert(index + 1, later);
        } else if let Some(batch) = self.closed.remove(index) {
            self.give_back(&batch, cause);
            self.report();
        }
    }

    fn give_back(&self, rejected: &Batch, cause: Error) {
        tracing::warn!("a message is rejected, and the next flush gives it back: {cause}");
        self.progress.give_back(rejected, Some(cause));
    }

    /// Closes the open batch once it is full, has lingered, or is waited for.
    async fn gather(&mut self) {
        loop {
            // A busy ring never makes us wait, and the runtime has other tasks.
            tokio::task::consume_budget().await;
            let was_empty = self.open.count() == 0;
            self.drain(u64::MAX);
            let Some(first) = self.open.first_id() else {
                self.report();
                if !self.reader.wait_async().await {
                    return pending().await;
                }
                continue;
            };
            if was_empty {
                self.opened_at = Instant::now();
            }
            if self.open.size() >= self.batch_bytes
                || self.opened_at.elapsed() >= self.linger
                || self.progress.is_waited_for(first)
            {
                let next = self.spare.pop().unwrap_or_default();
                return self.closed.push_back(std::mem::replace(&mut self.open, next));
            }
            tokio::select! {
                () = sleep(TICK) => {}
                () = self.progress.hurry.notified() => {}
            }
        }
    }

    /// Until the batch is full or the ring is empty.
    fn drain(&mut self, events_max: u64) {
        let (open, encode, limit) = (&mut self.open, &mut self.encode, self.batch_bytes);
        self.reader.drain_while(events_max.min(EVENTS_AT_ONCE) as usize, |event| {
            open.push(event.id, |bytes| encode(event, bytes));
            open.size() < limit
        });
    }

    /// Of the messages from this closed batch on.
    fn first_id_from(&self, index: usize) -> u64 {
        let batch = self.closed.get(index).unwrap_or(&self.open);
        batch.first_id().unwrap_or(self.reader.position())
    }

    fn report(&self) {
        self.progress.settle(self.first_id_from(0));
    }
}
