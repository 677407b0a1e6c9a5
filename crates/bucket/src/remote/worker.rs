//! The thread that serves a bucket's connections, apart from those that serve clients.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use super::failure::Failure;

/// The time for a request that carries next to nothing, with its retries.
pub const REQUEST_TIME_MAX: Duration = Duration::from_secs(10);
const BYTES_PER_SECOND_MIN: u64 = 1_000_000;
/// These only look up names.
const BLOCKING_THREADS_MAX: usize = 2;

pub struct Worker {
    handle: Handle,
    /// Taken when dropped.
    runtime: Option<Runtime>,
}

impl Worker {
    pub fn start(on_thread_start: fn()) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(BLOCKING_THREADS_MAX)
            .thread_name("bucket")
            .on_thread_start(on_thread_start)
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// The calling thread does the computing; only the connections are the worker's.
    pub fn run_here<T>(&self, work: impl Future<Output = T>) -> T {
        self.handle.block_on(work)
    }

    /// Wakes the calling thread once, rather than for each piece of the answer.
    pub fn run_there<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let joined = self.handle.block_on(self.handle.spawn(work));
        joined.map_err(|error| Failure::Other(error.to_string()))?
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // A plain drop waits for the threads, and so panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Gives up on a request after the time that its size deserves.
pub async fn with_deadline<T>(
    bytes: usize,
    request: impl Future<Output = object_store::Result<T>>,
) -> Result<T, Failure> {
    let limit = REQUEST_TIME_MAX + Duration::from_secs(bytes as u64 / BYTES_PER_SECOND_MIN);
    match tokio::time::timeout(limit, request).await {
        Ok(outcome) => Ok(outcome?),
        Err(_) => Err(Failure::Other(format!("no full answer within {} s", limit.as_secs()))),
    }
}
