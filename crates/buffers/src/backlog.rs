//! What waits for a socket that is full.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::Buffers;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// How long a socket may take nothing while all together hold their share, and twice that share.
const PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(2)];
/// Closing a connection that holds less would not help.
const SPARED_BYTES: usize = 16 << 10;

impl Buffers {
    /// Whether connections should be given only a little at a time.
    pub fn is_crowded(&self) -> bool {
        self.unwritten.load(Ordering::Relaxed) > self.share_bytes
    }

    fn patience(&self) -> Duration {
        match self.unwritten.load(Ordering::Relaxed).saturating_sub(1) / self.share_bytes {
            0 => Duration::MAX,
            shares => PATIENCE[usize::from(shares > 1)],
        }
    }
}

/// One connection's. It counts only once a write has had to wait, which spares the others the cost.
pub struct Backlog {
    buffers: Arc<Buffers>,
    bytes: usize,
    blocked_since: Option<Instant>,
}

impl Backlog {
    pub fn new(buffers: Arc<Buffers>) -> Self {
        Self { buffers, bytes: 0, blocked_since: None }
    }

    /// Runs `write`, behind which `held_bytes` wait. It may be cancelled.
    pub async fn write<T>(
        &mut self,
        held_bytes: usize,
        write: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let mut write = pin!(write);
        let mut written =
            std::future::poll_fn(|context| Poll::Ready(write.as_mut().poll(context))).await;
        loop {
            if let Poll::Ready(written) = written {
                self.blocked_since = None;
                return written;
            }
            self.hold(held_bytes);
            let blocked_for = self.blocked_since.get_or_insert_with(Instant::now).elapsed();
            if held_bytes > SPARED_BYTES && blocked_for >= self.buffers.patience() {
                let cause = "it has stopped reading while others need its room";
                return Err(io::Error::new(io::ErrorKind::OutOfMemory, cause));
            }
            written = timeout(CHECK_INTERVAL, &mut write).await.map_or(Poll::Pending, Poll::Ready);
        }
    }

    /// Call this after each write, with what is left.
    pub fn shrink_to(&mut self, held_bytes: usize) {
        self.hold(self.bytes.min(held_bytes));
    }

    fn hold(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        if change != 0 {
            self.buffers.unwritten.fetch_add(change, Ordering::Relaxed);
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.hold(0);
    }
}
