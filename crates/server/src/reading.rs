//! Reading a topic's messages, or only those of one key or session, for clients that have no
//! subscription: by the archive's index, then by scanning what is newer, and then live.

mod cursor;
mod hot_index;
mod opening;
mod reader;
mod tail;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use swarmlog_model::Answer;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

pub use self::cursor::Cursor;
use self::hot_index::HotIndex;
pub use self::opening::{Form, Found, Log};
pub use self::reader::{Part, Reader};
pub use self::tail::{Listener, Rest, Tails};
use crate::allowance::Allowance;
use crate::broker::closing;
use crate::translator::Translator;

const HELD_BYTES_MAX: usize = 64 << 20;
const TRACES_BYTES_MAX: usize = 128 << 20;
const STEPS_AT_ONCE_MAX: usize = 8;
const STARTS_AT_ONCE_MAX: usize = 64;
const START_PATIENCE: Duration = Duration::from_millis(200);
const ROOM_PATIENCE: Duration = Duration::from_secs(20);
const FETCH_PATIENCE: Duration = Duration::from_millis(50);

/// What all readers share.
pub struct Readers {
    /// For messages that are opened and not yet written to their sockets.
    pub allowance: Arc<Allowance>,
    /// For traces that are being put together. They wait for more, so they cannot share that one.
    pub traces: Arc<Allowance>,
    pub tails: Tails,
    hot_index: HotIndex,
    translator: Translator,
    steps: Semaphore,
    starts: Semaphore,
}

impl Readers {
    pub fn new(message_bytes_max: usize) -> Self {
        Self {
            allowance: Allowance::new(HELD_BYTES_MAX),
            traces: Allowance::new(TRACES_BYTES_MAX),
            tails: Tails::default(),
            hot_index: HotIndex::default(),
            translator: Translator::new(message_bytes_max),
            steps: Semaphore::new(STEPS_AT_ONCE_MAX),
            starts: Semaphore::new(STARTS_AT_ONCE_MAX),
        }
    }

    /// After a restart all streams come back at once, and a reader takes more memory than one who
    /// waits to start. One that is not soon done lets the next start.
    pub async fn start<F: Future>(&self, read: impl FnOnce() -> F) -> F::Output {
        let mut place = self.starts.acquire().await.ok();
        release_if_slow(&mut place, START_PATIENCE, Box::pin(read())).await
    }

    /// Who waits for room must `shed` what it holds, or readers could wait for each other.
    async fn turn(&self, mut shed: impl FnMut()) -> Answer<Turn<'_>> {
        loop {
            if self.allowance.is_spent() {
                shed();
                self.allowance.room(ROOM_PATIENCE).await?;
            }
            let permit = self.steps.acquire().await.ok();
            if !self.allowance.is_spent() {
                return Ok(Turn { steps: &self.steps, permit });
            }
        }
    }
}

/// To be held while entries are fetched and opened.
struct Turn<'a> {
    steps: &'a Semaphore,
    permit: Option<SemaphorePermit<'a>>,
}

impl Turn<'_> {
    /// Steps aside for a slow fetch, so that a bucket that hangs holds up only its own readers.
    async fn wait_for<T>(&mut self, fetch: impl Future<Output = T>) -> T {
        let fetched = release_if_slow(&mut self.permit, FETCH_PATIENCE, pin!(fetch)).await;
        if self.permit.is_none() {
            self.permit = self.steps.acquire().await.ok();
        }
        fetched
    }
}

async fn release_if_slow<T>(
    permit: &mut Option<SemaphorePermit<'_>>,
    patience: Duration,
    mut work: impl Future<Output = T> + Unpin,
) -> T {
    if let Ok(done) = timeout(patience, &mut work).await {
        return done;
    }
    *permit = None;
    work.await
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Answer<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| closing())
}
