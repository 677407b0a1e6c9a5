//! A handler on its thread, and the task that keeps it in its group.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::backend::{Backend, pause_after};
use crate::bus::{DROP_TIME_MAX, Engine, START_TIME_MAX, not_started};
use crate::inbox::{Desk, Inbox};
use crate::{Error, Pending};

/// Why a handler wants its message again. It is logged.
pub type HandlerError = Box<dyn std::error::Error + Send + Sync>;

type Handler = Box<dyn FnMut(Delivery) -> Result<(), HandlerError> + Send>;

/// A message as its handler sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Delivery<'a> {
    /// As it was subscribed to.
    pub topic: &'a str,
    /// As it was subscribed to.
    pub group: &'a str,
    /// NSQ carries none.
    pub key: Option<&'a [u8]>,
    /// As it was sent.
    pub payload: &'a [u8],
    /// From 1. It starts again if the broker sends the message anew.
    pub attempt: u32,
}

#[derive(Debug)]
struct Names {
    topic: String,
    group: String,
}

/// One member of a group. [`Bus::subscribe`](crate::Bus::subscribe) makes one.
///
/// Dropping it closes it, which blocks for up to 10 s, except in its own handler.
#[must_use = "dropping it ends the subscription"]
pub struct Consumer {
    engine: Arc<Engine>,
    names: Arc<Names>,
    desk: Arc<Desk>,
    handler_thread: ThreadId,
    task: Option<JoinHandle<Result<(), Error>>>,
}

impl Consumer {
    pub(crate) fn start(
        engine: &Arc<Engine>,
        topic: &str,
        group: &str,
        handler: Handler,
    ) -> Pending<Result<Self, Error>> {
        let names = Arc::new(Names { topic: topic.into(), group: group.into() });
        let desk = Arc::<Desk>::default();
        let (own_names, own_desk) = (names.clone(), desk.clone());
        let thread = thread::Builder::new()
            .name("swarmlog-handler".into())
            .spawn(move || handle_all(&own_names, &own_desk, handler));
        let handler_thread = match thread {
            Ok(thread) => thread.thread().id(),
            Err(error) => return Pending::new(async move { Err(Error::unavailable(error)) }),
        };
        let task =
            Some(engine.runtime.spawn(run(engine.backend.clone(), names.clone(), desk.clone())));
        let consumer =
            Self { engine: engine.clone(), names, desk: desk.clone(), handler_thread, task };
        let started = engine.run(async move {
            _ = timeout(START_TIME_MAX, desk.begun.notified()).await;
            let queue = desk.queue.lock();
            let fault = || queue.fault.clone().unwrap_or_else(not_started);
            queue.has_begun.then_some(()).ok_or_else(fault)
        });
        Pending::new(async move { started.await.map(|()| consumer) })
    }

    /// Why it gets no messages at present, if something is wrong. It keeps trying.
    pub fn fault(&self) -> Option<Error> {
        self.desk.queue.lock().fault.clone()
    }

    /// Lets the handler finish its message, acknowledges what is handled, and leaves the group.
    /// After an error, some messages that were handled may come again.
    ///
    /// Its own handler gets `Ok` at once. The close then follows that handler's return, and an
    /// error is logged.
    pub fn close(mut self, time_max: Duration) -> Pending<Result<(), Error>> {
        self.stop(time_max)
    }

    fn stop(&mut self, time_max: Duration) -> Pending<Result<(), Error>> {
        self.desk.queue.lock().is_stopping = true;
        self.desk.for_handler.notify_one();
        let (task, desk, engine) = (self.task.take(), self.desk.clone(), self.engine.clone());
        let leave = move || engine.run(await_end(task, desk, time_max));
        if thread::current().id() != self.handler_thread {
            return leave();
        }
        let names = self.names.clone();
        let last_act = move || _ = leave().wait().inspect_err(|error| warn_of_close(&names, error));
        self.desk.queue.lock().last_act = Some(Box::new(last_act));
        Pending::new(async { Ok(()) })
    }
}

async fn await_end(
    task: Option<JoinHandle<Result<(), Error>>>,
    desk: Arc<Desk>,
    time_max: Duration,
) -> Result<(), Error> {
    let Some(mut task) = task else { return Ok(()) };
    if let Ok(ended) = timeout(time_max, &mut task).await {
        return ended.map_err(Error::unavailable)?;
    }
    task.abort();
    _ = task.await;
    let queue = desk.queue.lock();
    let who = if queue.handler_has_ended { "broker" } else { "handler" };
    let late = || Error::unavailable(format!("the {who} has taken over {time_max:?}"));
    Err(queue.fault.clone().unwrap_or_else(late))
}

fn warn_of_close(names: &Names, error: &Error) {
    tracing::warn!(?names, "a consumer has not closed cleanly: {error}");
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let has_begun = self.desk.queue.lock().has_begun;
        if self.task.is_some()
            && let Err(error) = self.stop(DROP_TIME_MAX * u32::from(has_begun)).wait()
            && has_begun
        {
            warn_of_close(&self.names, &error);
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Consumer");
        shown.field("topic", &self.names.topic).field("group", &self.names.group);
        shown.finish_non_exhaustive()
    }
}

async fn run(backend: Arc<dyn Backend>, names: Arc<Names>, desk: Arc<Desk>) -> Result<(), Error> {
    let mut inbox = Inbox::new(desk.clone());
    loop {
        let Err(error) = backend.consume(&names.topic, &names.group, &mut inbox).await else {
            return Ok(());
        };
        // No connection is left to acknowledge on.
        _ = desk.recall();
        inbox.note(error.clone());
        if !desk.queue.lock().has_begun {
            desk.begun.notify_one();
            return Err(error);
        }
        if inbox.failures == 0 {
            tracing::warn!(?names, "a consumer connects again: {error}");
        }
        inbox.failures = inbox.failures.saturating_add(1);
        let pause = pause_after(inbox.failures);
        tokio::select! {
            biased;
            _stop = inbox.news() => return Err(error),
            () = sleep(pause) => {}
        }
    }
}

/// The handler's thread.
fn handle_all(names: &Names, desk: &Desk, mut handler: Handler) {
    let (mut queue, mut attempt) = (desk.queue.lock(), 0u32);
    while !queue.is_stopping {
        let Some(message) = queue.messages.front().cloned() else {
            desk.for_handler.wait(&mut queue);
            continue;
        };
        attempt = attempt.saturating_add(1);
        let (generation, key, payload) = (queue.generation, message.key(), message.payload());
        let delivery = Delivery { topic: &names.topic, group: &names.group, key, payload, attempt };
        let is_handled = MutexGuard::unlocked(&mut queue, || try_once(&mut handler, delivery));
        if !is_handled {
            let until = Instant::now() + pause_after(attempt);
            desk.for_handler.wait_while_until(
                &mut queue,
                |queue| !queue.is_stopping && queue.generation == generation,
                until,
            );
        } else if queue.generation == generation {
            queue.messages.pop_front();
            (queue.bytes, queue.handled) = (queue.bytes - message.weight(), queue.handled + 1);
            if queue.handled == 1 || queue.messages.is_empty() {
                desk.for_connection.notify_one();
            }
        }
        if is_handled || queue.generation != generation {
            attempt = 0;
        }
    }
    // What it holds is released by the time that a close returns.
    MutexGuard::unlocked(&mut queue, || drop(catch_unwind(AssertUnwindSafe(|| drop(handler)))));
    queue.handler_has_ended = true;
    desk.for_connection.notify_one();
    if let Some(last_act) = queue.last_act.take() {
        drop(queue);
        last_act();
    }
}

fn try_once(handler: &mut Handler, delivery: Delivery) -> bool {
    let outcome = catch_unwind(AssertUnwindSafe(|| handler(delivery)));
    let Err(error) = outcome.unwrap_or_else(|_| Err("it has panicked".into())) else { return true };
    let Delivery { topic, group, attempt, .. } = delivery;
    if attempt.is_power_of_two() {
        tracing::warn!(?topic, ?group, attempt, cause = ?error.to_string(), "a handler has failed");
    }
    false
}
