//! What a listener's connections share.

use std::sync::Arc;

use swarmlog_buffers::Buffers;
use tokio::sync::Semaphore;

use crate::group::{Coordinator, Coordinators};
use crate::hub::Hub;
use crate::wire::Fault;

/// Each of these can take over 100 MiB.
const LARGE_REQUESTS_MAX: usize = 2;
const OPENED_BATCHES_MAX: usize = 2;

pub struct ListenerOptions {
    pub cluster: String,
    pub batch_bytes_max: usize,
    pub creates_topics: bool,
    pub default_partitions: u32,
    pub buffers: Arc<Buffers>,
}

pub struct Listener {
    pub(crate) options: Arc<ListenerOptions>,
    pub(crate) large_requests: Arc<Semaphore>,
    opened_batches: Arc<Semaphore>,
    coordinators: Arc<Coordinators>,
}

/// What one login works with.
pub(crate) struct Door {
    pub hub: Arc<dyn Hub>,
    pub options: Arc<ListenerOptions>,
    pub coordinators: Arc<Coordinators>,
    opened_batches: Arc<Semaphore>,
}

impl Listener {
    pub fn new(options: ListenerOptions) -> Arc<Self> {
        Arc::new(Self {
            options: Arc::new(options),
            large_requests: Arc::new(Semaphore::new(LARGE_REQUESTS_MAX)),
            opened_batches: Arc::new(Semaphore::new(OPENED_BATCHES_MAX)),
            coordinators: Arc::default(),
        })
    }

    pub(crate) fn door(&self, hub: Arc<dyn Hub>) -> Arc<Door> {
        let (options, opened_batches) = (self.options.clone(), self.opened_batches.clone());
        Arc::new(Door { hub, options, coordinators: self.coordinators.clone(), opened_batches })
    }
}

impl Door {
    pub fn coordinator(&self) -> Arc<Coordinator> {
        self.hub.first_bundle().map(|namespace| self.coordinators.of(namespace)).unwrap_or_default()
    }

    /// Decompresses off the connection's task, a few batches at a time.
    pub async fn open<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let place = self.opened_batches.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), place).0).await;
        done.map_err(|_| Fault::Unexpected("the broker is stopping".into()))
    }
}
