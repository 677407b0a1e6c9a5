//! A large frame gets its room before it is read, and must then keep coming.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use crate::Buffers;

/// Smaller frames need no room.
pub const LARGE_FRAME_BYTES: usize = 16 << 10;
/// While others wait, one of this many parts of a frame must arrive in each period of patience.
const STEPS: usize = 8;
const NEWCOMER_PATIENCE: Duration = Duration::from_secs(1);
const PROVEN_PATIENCE: Duration = Duration::from_secs(5);
const LONG_LINE: usize = 32;
/// With a frame of more than this many times its largest, a connection is a newcomer again.
const PROVEN_GROWTH: usize = 4;
/// So that a flood does not stand in line for long after its end.
const NEWCOMER_WAIT_MAX: Duration = Duration::from_secs(5);

pub(crate) struct Pool {
    free: Arc<Semaphore>,
    waiting: Arc<AtomicUsize>,
    bytes: u32,
}

struct Waiter(Arc<AtomicUsize>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

type Line = Pin<Box<dyn Future<Output = Option<OwnedSemaphorePermit>> + Send + Sync>>;

impl Pool {
    pub fn new(bytes: usize) -> Self {
        let bytes = bytes.try_into().unwrap_or(u32::MAX);
        Self { free: Arc::new(Semaphore::new(bytes as usize)), waiting: Arc::default(), bytes }
    }

    /// A frame that is larger than the pool takes all of it.
    fn claim(&self, frame_bytes: usize, wait_max: Duration) -> State {
        let (free, bytes) = (self.free.clone(), frame_bytes.min(self.bytes as usize) as u32);
        if let Ok(room) = free.clone().try_acquire_many_owned(bytes) {
            return State::reading(room);
        }
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let waiter = Waiter(self.waiting.clone());
        State::Waiting(Box::pin(async move {
            let _waiter = waiter;
            timeout(wait_max, free.acquire_many_owned(bytes)).await.ok()?.ok()
        }))
    }
}

enum State {
    Idle,
    Waiting(Line),
    Reading { _room: OwnedSemaphorePermit, step_began: Instant, step_bytes: usize },
}

impl State {
    fn reading(_room: OwnedSemaphorePermit) -> Self {
        Self::Reading { _room, step_began: Instant::now(), step_bytes: 0 }
    }
}

/// One connection's.
pub struct Arrival {
    buffers: Arc<Buffers>,
    /// The largest frame that it has sent to its end.
    proven_bytes: usize,
    frame_bytes: usize,
    state: State,
}

impl Arrival {
    pub fn new(buffers: Arc<Buffers>) -> Self {
        Self { buffers, proven_bytes: 0, frame_bytes: 0, state: State::Idle }
    }

    /// Runs `read` once there is room for the frame that is under way. It may be cancelled.
    pub async fn read(
        &mut self,
        frame_bytes: usize,
        read: impl Future<Output = io::Result<usize>>,
    ) -> io::Result<usize> {
        if frame_bytes < LARGE_FRAME_BYTES {
            return read.await;
        }
        self.frame_bytes = frame_bytes;
        let is_line_long = self.buffers.for_proven.waiting.load(Ordering::Relaxed) >= LONG_LINE;
        let (pool, patience, wait_max) = match frame_bytes <= PROVEN_GROWTH * self.proven_bytes {
            true if is_line_long => (&self.buffers.for_proven, NEWCOMER_PATIENCE, Duration::MAX),
            true => (&self.buffers.for_proven, PROVEN_PATIENCE, Duration::MAX),
            false => (&self.buffers.for_newcomers, NEWCOMER_PATIENCE, NEWCOMER_WAIT_MAX),
        };
        let mut read = std::pin::pin!(read);
        loop {
            match &mut self.state {
                State::Idle => self.state = pool.claim(frame_bytes, wait_max),
                State::Waiting(line) => {
                    let room = line.await;
                    self.state = State::Idle;
                    self.state = State::reading(room.ok_or_else(|| gave_up("found no room"))?);
                }
                State::Reading { step_began, step_bytes, .. } => {
                    let Ok(count) = timeout_at(*step_began + patience, &mut read).await else {
                        if pool.waiting.load(Ordering::Relaxed) > 0 {
                            return Err(gave_up("has stopped coming while others need its room"));
                        }
                        *step_began = Instant::now();
                        continue;
                    };
                    *step_bytes += count.as_ref().unwrap_or(&0);
                    if *step_bytes >= frame_bytes / STEPS {
                        (*step_began, *step_bytes) = (Instant::now(), 0);
                    }
                    return count;
                }
            }
        }
    }

    /// Call this for each whole frame.
    pub fn arrived(&mut self) {
        if let State::Reading { .. } = self.state {
            self.proven_bytes = self.proven_bytes.max(self.frame_bytes);
        }
        self.pause();
    }

    /// Whether the connection is not read from, for lack of room.
    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    /// For while the connection is not read from.
    pub fn pause(&mut self) {
        self.state = State::Idle;
    }
}

fn gave_up(fate: &str) -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, format!("a large frame {fate}"))
}
