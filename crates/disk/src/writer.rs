//! Group commit: whatever arrives during one sync goes into the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use swarmlog_model::store::{Appended, Frame, StoreError};

use crate::journal::Journal;

/// Bounds the wait of a group's first frame, and the tail that recovery must rewrite.
const GROUP_BYTES_MAX: usize = 8 << 20;
const TEND_INTERVAL: Duration = Duration::from_millis(200);

/// Frames on their way to the writer. The sessions' byte budgets bound it.
#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<Waiting>,
    arrived: Condvar,
    pub is_full: AtomicBool,
}

#[derive(Default)]
struct Waiting {
    frames: Vec<Frame>,
    callbacks: Vec<Appended>,
    is_closing: bool,
    /// Final. The kernel may drop dirty pages on failure, so a retry could succeed without them.
    failure: Option<StoreError>,
}

impl Queue {
    pub fn push(&self, frame: Frame, done: Appended) {
        let mut state = self.state.lock();
        if let Some(failure) = state.failure.clone() {
            drop(state);
            return done(Err(failure));
        }
        state.frames.push(frame);
        state.callbacks.push(done);
        drop(state);
        self.arrived.notify_one();
    }

    pub fn close(&self) {
        self.state.lock().is_closing = true;
        self.arrived.notify_one();
    }

    /// Runs a step that writes, unless one has failed; if this one fails, so does all that follows.
    pub fn guard<T>(&self, step: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        if let Some(failure) = self.state.lock().failure.clone() {
            return Err(failure);
        }
        step().inspect_err(|failure| self.fail(failure))
    }

    fn fail(&self, failure: &StoreError) {
        let mut state = self.state.lock();
        state.failure = Some(failure.clone());
        state.frames.clear();
        let callbacks = std::mem::take(&mut state.callbacks);
        drop(state);
        callbacks.into_iter().for_each(|done| done(Err(failure.clone())));
    }

    fn take_group(&self) -> (Vec<Frame>, Vec<Appended>) {
        let mut state = self.state.lock();
        let mut bytes = 0;
        let fits = |frame: &&Frame| {
            bytes += frame.size();
            bytes <= GROUP_BYTES_MAX
        };
        let count = state.frames.iter().take_while(fits).count();
        (state.frames.drain(..count).collect(), state.callbacks.drain(..count).collect())
    }
}

/// The writing half of a [`LocalStore`](crate::LocalStore). Give it a thread with [`Self::run`].
pub struct Writer {
    /// Others take it only to end a segment that holds nothing of use.
    journal: Arc<Mutex<Journal>>,
    queue: Arc<Queue>,
}

impl Writer {
    pub(crate) fn new(journal: Arc<Mutex<Journal>>, queue: Arc<Queue>) -> Self {
        let mut writer = Self { journal, queue };
        writer.check_room();
        writer
    }

    /// Commits until the store is closed or a write fails.
    pub fn run(mut self) -> Result<(), StoreError> {
        let mut tended = Instant::now();
        loop {
            let mut state = self.queue.state.lock();
            if state.frames.is_empty() && !state.is_closing {
                self.queue.arrived.wait_for(&mut state, TEND_INTERVAL);
            }
            let (is_idle, is_closing) = (state.frames.is_empty(), state.is_closing);
            drop(state);
            match (is_idle, is_closing) {
                (true, true) => return self.close(),
                (true, false) => {}
                (false, _) => self.commit_group()?,
            }
            if tended.elapsed() >= TEND_INTERVAL {
                self.mark()?;
                self.check_room();
                tended = Instant::now();
            }
        }
    }

    /// Commits the waiting frames with one sync, and reports them.
    pub fn commit_group(&mut self) -> Result<(), StoreError> {
        let (frames, callbacks) = self.queue.take_group();
        let mut journal = self.journal.lock();
        let (addresses, has_spare) =
            (self.queue.guard(|| journal.commit(&frames)), journal.has_spare());
        drop((journal, frames));
        if !has_spare {
            self.check_room();
        }
        for (index, done) in callbacks.into_iter().enumerate() {
            done(addresses.as_ref().map(|addresses| addresses[index]).map_err(Clone::clone));
        }
        addresses.map(drop)
    }

    /// Records on the disk that the last group is durable.
    pub fn mark(&mut self) -> Result<(), StoreError> {
        let mut journal = self.journal.lock();
        self.queue.guard(|| journal.mark())
    }

    pub fn check_room(&mut self) {
        let is_full = !self.journal.lock().secure_room();
        match (self.queue.is_full.swap(is_full, Ordering::Relaxed), is_full) {
            (false, true) => tracing::warn!("the disk is nearly full: publishes are refused"),
            (true, false) => tracing::info!("the disk has room again: publishes are accepted"),
            _ => {}
        }
    }

    /// Seals the segment, so that the next start has nothing to survey.
    pub fn close(self) -> Result<(), StoreError> {
        // On a full disk the next start needs the spare segment more.
        let is_full = self.queue.is_full.load(Ordering::Relaxed);
        let mut journal = self.journal.lock();
        self.queue.guard(|| if is_full { journal.mark() } else { journal.roll() })?;
        journal.secure_room();
        self.queue.fail(&StoreError::Io("the store is closed".into()));
        Ok(())
    }
}
