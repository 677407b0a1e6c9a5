//! The task that keeps one ring flowing into one topic, and how its owner learns what arrived.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::backend::{Backend, pause_after};
use crate::batch::Batch;
use crate::bus::{DROP_TIME_MAX, Engine, START_TIME_MAX, not_started};
use crate::outbox::{Encode, Outbox, Terms};
use crate::ring::Head;
use crate::{Error, Message, Pending, Reader};

/// Of rejected messages that no flush has taken. Further ones are only counted.
const REJECTED_BYTES_MAX: usize = 64 << 20;

/// What a flush or a close could not deliver.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Undelivered {
    /// Messages from before a flush that are unconfirmed, and are still being sent.
    pub pending: u64,
    /// Messages that are no longer sent: the back end has rejected them, or they were unconfirmed
    /// at the close. Of the latter, the broker may have stored some.
    pub given_up: u64,
    /// Those messages. Of the rejected ones, 64 MiB are kept between two flushes.
    pub messages: Vec<Message>,
    /// The last rejection, or else the connection's last fault, if it had one.
    pub cause: Option<Error>,
}

impl fmt::Display for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} messages are given up, and {} are pending: ", self.given_up, self.pending)?;
        match &self.cause {
            Some(cause) => cause.fmt(f),
            None => f.write_str("the broker has not confirmed them in time"),
        }
    }
}

/// Without the messages, which would flood a log.
impl fmt::Debug for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Undelivered({self})")
    }
}

impl std::error::Error for Undelivered {}

#[derive(Default)]
struct State {
    /// Every event below this id is confirmed or given up.
    settled: u64,
    terms: Option<Terms>,
    fault: Option<Error>,
    /// Since the last flush.
    returned: Undelivered,
    returned_bytes: usize,
    has_ended: bool,
}

/// What the task and its owner share.
#[derive(Default)]
pub struct Progress {
    state: watch::Sender<State>,
    /// Events below this id must not linger.
    flush_end: AtomicU64,
    pub hurry: Notify,
    /// The id at which the feed ends, once that is known.
    end: watch::Sender<Option<u64>>,
}

impl Progress {
    pub fn connected(&self, terms: Terms) {
        self.state.send_modify(|state| (state.terms, state.fault) = (Some(terms), None));
    }

    pub fn note(&self, fault: Error) {
        self.state.send_modify(|state| state.fault = Some(fault));
    }

    pub fn settle(&self, end: u64) {
        self.state.send_if_modified(|state| {
            let has_moved = std::mem::replace(&mut state.settled, end) != end;
            state.fault.take_if(|_| has_moved);
            has_moved
        });
    }

    pub fn is_waited_for(&self, id: u64) -> bool {
        id < self.flush_end.load(Relaxed)
    }

    /// Without a rejection the feed is ending, and the ring's size bounds what comes back.
    pub fn give_back(&self, batch: &Batch, rejection: Option<Error>) {
        self.state.send_modify(|State { returned, returned_bytes, .. }| {
            returned.given_up += batch.count() as u64;
            if rejection.is_none() || *returned_bytes < REJECTED_BYTES_MAX {
                let weigh = |message: &Message| *returned_bytes += message.weight();
                returned.messages.extend(batch.to_messages().inspect(weigh));
            }
            returned.cause = rejection.or(returned.cause.take());
        });
    }

    async fn wait_until(&self, is_there: impl Fn(&State) -> bool) {
        drop(self.state.subscribe().wait_for(|state| state.has_ended || is_there(state)).await);
    }

    async fn await_confirmations(&self, end: u64, time_max: Duration) {
        self.flush_end.fetch_max(end, Relaxed);
        self.hurry.notify_one();
        _ = timeout(time_max, self.wait_until(|state| state.settled >= end)).await;
    }

    fn verdict(&self, end: u64) -> Result<(), Undelivered> {
        let mut verdict = Undelivered::default();
        self.state.send_modify(|state| {
            (verdict, state.returned_bytes) = (std::mem::take(&mut state.returned), 0);
            verdict.cause = verdict.cause.take().or_else(|| state.fault.clone());
            let left = end.saturating_sub(state.settled);
            if state.has_ended {
                // A producer's other clones must hear of it too.
                (state.returned.given_up, state.returned.cause) =
                    (verdict.given_up, verdict.cause.clone());
                verdict.given_up += left;
            } else {
                verdict.pending = left;
            }
        });
        if verdict.pending + verdict.given_up == 0 { Ok(()) } else { Err(verdict) }
    }
}

/// Sends a ring's events to a topic. [`Bus::forward`](crate::Bus::forward) makes one.
///
/// Dropping it closes it, which blocks for up to 10 s, and logs what was not delivered.
pub struct Feed {
    engine: Arc<Engine>,
    topic: Arc<str>,
    head: Head,
    /// Whether the ring is the feed's alone.
    owns_ring: bool,
    progress: Arc<Progress>,
}

impl Feed {
    pub(crate) fn start(
        engine: &Arc<Engine>,
        topic: &str,
        (reader, owns_ring): (Reader, bool),
        encode: Encode,
    ) -> Pending<Result<(Self, Terms), Error>> {
        let (topic, head, progress) = (Arc::<str>::from(topic), reader.head(), Arc::default());
        let feed = Self { engine: engine.clone(), topic, head, owns_ring, progress };
        let outbox = Outbox::new(reader, encode, feed.progress.clone(), &engine.config);
        let (backend, progress) = (engine.backend.clone(), feed.progress.clone());
        engine.runtime.spawn(run(backend, feed.topic.clone(), outbox, Ending(progress.clone())));
        let started = engine.run(async move {
            _ = timeout(START_TIME_MAX, progress.wait_until(|state| state.terms.is_some())).await;
            let state = progress.state.borrow();
            let fault = || state.fault.clone().unwrap_or_else(not_started);
            state.terms.ok_or_else(fault).inspect_err(|_| _ = progress.end.send_replace(Some(0)))
        });
        Pending::new(async move { Ok((feed, started.await?)) })
    }

    /// Waits for up to `time_max` until the broker has confirmed every event published so far.
    /// Rejected messages are reported once, by the first flush after their rejection.
    pub fn flush(&self, time_max: Duration) -> Pending<Result<(), Undelivered>> {
        let (progress, end) = (self.progress.clone(), self.head.position());
        self.engine.run(async move {
            progress.await_confirmations(end, time_max).await;
            progress.verdict(end)
        })
    }

    /// Flushes, stops, and gives back what is unconfirmed by then. The ring's reader is dropped.
    pub fn close(&self, time_max: Duration) -> Pending<Result<(), Undelivered>> {
        if self.owns_ring {
            self.head.seal();
        }
        let (progress, end) = (self.progress.clone(), self.head.position());
        self.engine.run(async move {
            progress.await_confirmations(end, time_max).await;
            progress.end.send_if_modified(|known| known.is_none() && known.replace(end).is_none());
            progress.wait_until(|_| false).await;
            let end = progress.end.borrow().unwrap_or(end);
            progress.verdict(end)
        })
    }

    pub(crate) fn topic(&self) -> &str {
        &self.topic
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let is_open = self.progress.end.borrow().is_none();
        let has_begun = self.progress.state.borrow().terms.is_some();
        match self.close(if has_begun { DROP_TIME_MAX } else { Duration::ZERO }).wait() {
            Err(lost) if is_open => tracing::error!(topic = ?self.topic, "on drop, {lost}"),
            _ => {}
        }
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("topic", &self.topic).finish_non_exhaustive()
    }
}

/// Tells the owner that the task is gone, also if it has panicked.
struct Ending(Arc<Progress>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| {
            state.has_ended = true;
            if std::thread::panicking() {
                state.fault = Some(Error::unavailable("the feed has panicked"));
            }
        });
    }
}

async fn run(backend: Arc<dyn Backend>, topic: Arc<str>, mut outbox: Outbox, ending: Ending) {
    let progress = &ending.0;
    let connections = async {
        loop {
            let Err(error) = backend.produce(&topic, &mut outbox).await;
            if progress.state.borrow().terms.is_none() {
                return progress.note(error);
            }
            if outbox.failures == 0 {
                tracing::warn!(?topic, "a producer connects again: {error}");
            }
            outbox.interrupt(error);
            if outbox.failures > 0 {
                sleep(pause_after(outbox.failures)).await;
            }
        }
    };
    let mut ends = progress.end.subscribe();
    let end = tokio::select! {
        () = connections => return,
        end = ends.wait_for(Option::is_some) => end.ok().and_then(|end| *end),
    };
    // Giving up is no progress, and must not hide the fault.
    let fault = progress.state.borrow().fault.clone();
    outbox.give_up(end.unwrap_or(0)).await;
    fault.into_iter().for_each(|fault| progress.note(fault));
}
