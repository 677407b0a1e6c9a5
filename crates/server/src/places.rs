//! Bounds the connections of one or more listeners. A connection that has yet to ask for anything
//! gives way to a new one, so that silent sockets lock nobody out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout_at};

/// For the first request.
const GRACE: Duration = Duration::from_secs(1);
/// For an evicted connection to end.
const EVICTION_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Strangers {
    by_arrival: BTreeMap<u64, (Instant, oneshot::Sender<()>)>,
    arrivals: u64,
}

#[derive(Clone)]
pub struct Places {
    free: Arc<Semaphore>,
    count: usize,
    strangers: Arc<Mutex<Strangers>>,
}

impl Places {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), count, strangers: Arc::default() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn taken(&self) -> usize {
        self.count - self.free.available_permits()
    }

    /// With what tells the connection to give way. `None` if nobody can be made to.
    pub async fn take(&self) -> Option<(Place, oneshot::Receiver<()>)> {
        let permit = match self.free.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => self.make_room().await?,
        };
        let ((evict, eviction), mut strangers) = (oneshot::channel(), self.strangers.lock());
        strangers.arrivals += 1;
        let arrival = strangers.arrivals;
        strangers.by_arrival.insert(arrival, (Instant::now(), evict));
        let stranger = Some(Stranger { among: self.strangers.clone(), arrival });
        Some((Place(Arc::new(Mutex::new(Held { permit: Some(permit), stranger }))), eviction))
    }

    async fn make_room(&self) -> Option<OwnedSemaphorePermit> {
        loop {
            let retry_at = self.evict_oldest()?;
            if let Ok(permit) = timeout_at(retry_at, self.free.clone().acquire_owned()).await {
                return permit.ok();
            }
        }
    }

    /// Only if its grace is over. Returns when to look again.
    fn evict_oldest(&self) -> Option<Instant> {
        let (mut strangers, now) = (self.strangers.lock(), Instant::now());
        let oldest = strangers.by_arrival.first_entry()?;
        let grace_ends = oldest.get().0 + GRACE;
        if now < grace_ends {
            return Some(grace_ends);
        }
        _ = oldest.remove().1.send(());
        Some(now + EVICTION_TIME)
    }
}

struct Stranger {
    among: Arc<Mutex<Strangers>>,
    arrival: u64,
}

impl Drop for Stranger {
    fn drop(&mut self) {
        self.among.lock().by_arrival.remove(&self.arrival);
    }
}

#[derive(Default)]
struct Held {
    permit: Option<OwnedSemaphorePermit>,
    stranger: Option<Stranger>,
}

/// A connection's, until its last copy is dropped.
#[derive(Clone, Default)]
pub struct Place(Arc<Mutex<Held>>);

impl Place {
    /// At its first request.
    pub fn settle(&self) {
        self.0.lock().stranger = None;
    }

    /// Returns whether there was room.
    pub fn move_to(&self, places: &Places) -> bool {
        places.free.clone().try_acquire_owned().map(|new| self.0.lock().permit = Some(new)).is_ok()
    }
}
