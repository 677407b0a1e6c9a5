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
    /// Those messages, unless another clone's flush has got them first. Of the rejected ones,
    /// 64 MiB are kept between two flushes. Events from an open [`Claim`](crate::Claim) on are
    /// only counted.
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

/// The first connection of [`Bus::forward`](crate::Bus::forward) has failed.
#[non_exhaustive]
pub struct NotForwarded {
    /// For another try. Until it is dropped, it holds its ring's publishers back as any reader does.
    pub reader: Reader,
    /// Why.
    pub cause: Error,
}

impl fmt::Display for NotForwarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl fmt::Debug for NotForwarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NotForwarded").field("cause", &self.cause).finish_non_exhaustive()
    }
}

impl std::error::Error for NotForwarded {}

impl From<NotForwarded> for Error {
    fn from(failure: NotForwarded) -> Self {
        failure.cause
    }
}

/// How many rejections one of a producer's clones has been told of.
pub type Told = Arc<AtomicU64>;

#[derive(Default)]
struct State {
    /// Every event below this id is confirmed or given up.
    settled: u64,
    terms: Option<Terms>,
    fault: Option<Error>,
    /// Since the last verdict.
    returned: Vec<Message>,
    returned_bytes: usize,
    /// Since the start, and how many of them some verdict has told of.
    rejected: u64,
    told: u64,
    last_rejection: Option<Error>,
    /// Unconfirmed at the end. Every verdict after it counts them.
    abandoned: u64,
    is_end_told: bool,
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
        self.state.send_modify(|state| {
            if rejection.is_none() || state.returned_bytes < REJECTED_BYTES_MAX {
                let weigh = |message: &Message| state.returned_bytes += message.weight();
                state.returned.extend(batch.to_messages().inspect(weigh));
            }
            let count =
                if rejection.is_some() { &mut state.rejected } else { &mut state.abandoned };
            *count += batch.count() as u64;
            state.last_rejection = rejection.or(state.last_rejection.take());
        });
    }

    fn has_begun(&self) -> bool {
        self.state.borrow().terms.is_some()
    }

    async fn wait_until(&self, is_there: impl Fn(&State) -> bool) {
        drop(self.state.subscribe().wait_for(|state| state.has_ended || is_there(state)).await);
    }

    async fn await_confirmations(&self, end: u64, time_max: Duration) {
        self.flush_end.fetch_max(end, Relaxed);
        self.hurry.notify_one();
        _ = timeout(time_max, self.wait_until(|state| state.settled >= end)).await;
    }

    /// It takes the messages, so it is only for a caller who is there to get them.
    fn verdict(&self, end: u64, told: Option<&AtomicU64>) -> Result<(), Undelivered> {
        let mut verdict = Undelivered::default();
        self.state.send_modify(|state| {
            let known = told.map_or(state.told, |told| told.swap(state.rejected, Relaxed));
            let (rejected, left) = (state.rejected - known, end.saturating_sub(state.settled));
            let rejection = state.last_rejection.clone().filter(|_| rejected > 0);
            verdict = Undelivered {
                pending: if state.has_ended { 0 } else { left },
                given_up: rejected + state.abandoned + if state.has_ended { left } else { 0 },
                messages: std::mem::take(&mut state.returned),
                cause: rejection.or_else(|| state.fault.clone()),
            };
            (state.returned_bytes, state.told) = (0, state.rejected);
            state.is_end_told = state.has_ended;
        });
        if verdict.pending + verdict.given_up == 0 { Ok(()) } else { Err(verdict) }
    }

    fn end(&self) -> u64 {
        self.end.borrow().unwrap_or(0)
    }
}

/// Held by a feed and by its pending flushes. The last to go logs what nobody has been told.
struct Account {
    topic: Arc<str>,
    progress: Arc<Progress>,
}

impl Drop for Account {
    fn drop(&mut self) {
        let is_told = self.progress.state.borrow().is_end_told;
        if !is_told && let Err(lost) = self.progress.verdict(self.progress.end(), None) {
            tracing::error!(topic = ?self.topic, "on drop, {lost}");
        }
    }
}

/// Sends a ring's events to a topic. [`Bus::forward`](crate::Bus::forward) makes one.
///
/// Dropping it closes it, which blocks for up to 10 s, and logs what was not delivered.
pub struct Feed {
    engine: Arc<Engine>,
    head: Head,
    /// Whether the ring is the feed's alone.
    owns_ring: bool,
    account: Arc<Account>,
}

impl Feed {
    pub(crate) fn start(
        engine: &Arc<Engine>,
        topic: &str,
        (reader, owns_ring): (Reader, bool),
        encode: Encode,
    ) -> Pending<Result<(Self, Terms), NotForwarded>> {
        let (topic, progress) = (Arc::<str>::from(topic), Arc::<Progress>::default());
        let account = Arc::new(Account { topic: topic.clone(), progress: progress.clone() });
        let feed = Self { engine: engine.clone(), head: reader.head(), owns_ring, account };
        let outbox = Outbox::new(reader, encode, progress.clone(), &engine.config);
        let task = engine.run(run(engine.backend.clone(), topic, outbox, Ending(progress.clone())));
        Pending::new(async move {
            progress.wait_until(|state| state.terms.is_some()).await;
            let terms = progress.state.borrow().terms;
            match terms {
                Some(terms) => Ok((feed, terms)),
                None => Err(task.await.expect_err("nobody could close it")),
            }
        })
    }

    /// Waits for up to `time_max` until the broker has confirmed every event published so far.
    /// Rejected messages are reported once, by the first flush or close that is waited for.
    pub fn flush(&self, time_max: Duration) -> Pending<Result<(), Undelivered>> {
        self.flush_for(None, time_max)
    }

    /// Flushes, stops, and gives back what is unconfirmed by then. The ring's reader is dropped.
    pub fn close(&self, time_max: Duration) -> Pending<Result<(), Undelivered>> {
        self.close_for(None, time_max)
    }

    pub(crate) fn flush_for(
        &self,
        told: Option<Told>,
        time_max: Duration,
    ) -> Pending<Result<(), Undelivered>> {
        let (account, end) = (self.account.clone(), self.head.position());
        let progress = account.progress.clone();
        let waited =
            self.engine.run(async move { progress.await_confirmations(end, time_max).await });
        Pending::new(async move {
            waited.await;
            account.progress.verdict(end, told.as_deref())
        })
    }

    pub(crate) fn close_for(
        &self,
        told: Option<Told>,
        time_max: Duration,
    ) -> Pending<Result<(), Undelivered>> {
        let (account, stopped) = (self.account.clone(), self.stop(time_max));
        Pending::new(async move {
            stopped.await;
            account.progress.verdict(account.progress.end(), told.as_deref())
        })
    }

    fn stop(&self, time_max: Duration) -> Pending<()> {
        if self.owns_ring {
            self.head.seal();
        }
        let (progress, end) = (self.account.progress.clone(), self.head.position());
        self.engine.run(async move {
            progress.await_confirmations(end, time_max).await;
            progress.end.send_if_modified(|known| known.is_none() && known.replace(end).is_none());
            progress.wait_until(|_| false).await;
        })
    }

    /// For a new clone, which has no part in what was reported before it.
    pub(crate) fn told_so_far(&self) -> Told {
        Arc::new(self.account.progress.state.borrow().told.into())
    }

    pub(crate) fn topic(&self) -> &str {
        &self.account.topic
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop(DROP_TIME_MAX * u32::from(self.account.progress.has_begun())).wait();
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("topic", &self.topic()).finish_non_exhaustive()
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

async fn run(
    backend: Arc<dyn Backend>,
    topic: Arc<str>,
    mut outbox: Outbox,
    ending: Ending,
) -> Result<(), NotForwarded> {
    let progress = &ending.0;
    let connections = async {
        loop {
            let Err(error) = backend.produce(&topic, &mut outbox).await;
            if !progress.has_begun() {
                return error;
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
    let late = async {
        sleep(START_TIME_MAX).await;
        (!progress.has_begun()).then(not_started)
    };
    let mut ends = progress.end.subscribe();
    let failure = tokio::select! {
        cause = connections => Some(cause),
        Some(cause) = late => Some(cause),
        _ = ends.wait_for(Option::is_some) => None,
    };
    if let Some(cause) = failure {
        progress.end.send_replace(Some(0));
        return Err(NotForwarded { reader: outbox.into_reader(), cause });
    }
    // Giving up is no progress, and must not hide the fault.
    let fault = progress.state.borrow().fault.clone();
    outbox.give_up(progress.end()).await;
    fault.into_iter().for_each(|fault| progress.note(fault));
    Ok(())
}
