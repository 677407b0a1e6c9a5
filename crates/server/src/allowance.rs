//! Bounds the bytes that many requests hold together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use swarmlog_model::{Answer, Refusal, RefusalKind};
use tokio::time::{sleep, timeout};

const LOOK_INTERVAL: Duration = Duration::from_millis(10);

pub struct Allowance {
    limit: usize,
    used: AtomicUsize,
}

/// Its bytes are given back when it is dropped.
pub struct Held {
    allowance: Arc<Allowance>,
    bytes: usize,
}

pub fn overloaded() -> Refusal {
    RefusalKind::NoRoom.because("the broker has too much to do; try again")
}

impl Allowance {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn is_spent(&self) -> bool {
        self.used.load(Relaxed) >= self.limit
    }

    pub async fn room(&self, patience: Duration) -> Answer {
        let room = async {
            while self.is_spent() {
                sleep(LOOK_INTERVAL).await;
            }
        };
        timeout(patience, room).await.map_err(|_| overloaded())
    }

    /// Whether or not there is room.
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Held {
        self.used.fetch_add(bytes, Relaxed);
        Held { allowance: self.clone(), bytes }
    }

    /// They count until their last copy is dropped, which for a response is once it is written.
    pub fn share(self: &Arc<Self>, mut bytes: Vec<u8>) -> Bytes {
        struct Counted {
            bytes: Vec<u8>,
            _held: Held,
        }
        impl AsRef<[u8]> for Counted {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        bytes.shrink_to_fit();
        Bytes::from_owner(Counted { _held: self.hold(size_of::<Counted>() + bytes.len()), bytes })
    }
}

impl Held {
    /// One that is alone may pass the limit, so that the largest request can be served.
    pub fn grow(&mut self, bytes: usize) -> Answer {
        self.bytes += bytes;
        let used = self.allowance.used.fetch_add(bytes, Relaxed) + bytes;
        (used <= self.allowance.limit.max(self.bytes)).then_some(()).ok_or_else(overloaded)
    }

    pub fn shrink(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.allowance.used.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
