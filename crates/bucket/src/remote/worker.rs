//! The thread that serves a bucket's connections, apart from those that serve clients.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use super::failure::Failure;

/// The time for a request that carries next to nothing, with its retries.
pub const REQUEST_TIME_MAX: Duration = Duration::from_secs(10);
const BYTES_PER_SECOND_MIN: u64 = 1_000_000;
const PATIENCE_MAX: usize = 64;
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

/// Doubles after an upload that used up the time for `bytes`, so that a slow link gets through in
/// the end, and halves after a large one that needed little of it.
pub fn next_patience(patience: usize, bytes: usize, taken: Duration) -> usize {
    let for_bytes = Duration::from_secs(bytes as u64 / BYTES_PER_SECOND_MIN);
    if taken >= REQUEST_TIME_MAX + for_bytes {
        PATIENCE_MAX.min(2 * patience)
    } else if for_bytes >= REQUEST_TIME_MAX && taken < for_bytes / 4 {
        patience.div_ceil(2)
    } else {
        patience
    }
}

#[test]
fn patience_grows_with_time_outs_and_only_large_uploads_shrink_it() {
    let next =
        |patience, bytes, seconds| next_patience(patience, bytes, Duration::from_secs(seconds));
    assert_eq!([next(1, 64_000_000, 74), next(64, 1000, 10)], [2, 64]);
    assert_eq!([next(4, 256_000_000, 200), next(4, 4000, 0), next(4, 256_000_000, 5)], [4, 4, 2]);
}
