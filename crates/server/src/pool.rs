//! Threads for work that must not take the processor from live traffic.

use tokio::runtime::{Builder, Runtime};

use crate::scheduling::lower_priority;

/// Its threads start when there is work, and end when idle. Nothing waits for them at exit.
pub struct Pool(Option<Runtime>);

impl Pool {
    pub fn new(name: &str, threads_max: usize) -> Self {
        let mut builder = Builder::new_current_thread();
        builder.thread_name(name).max_blocking_threads(threads_max).on_thread_start(lower_priority);
        Self(Some(builder.build().expect("a runtime without drivers cannot fail")))
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        self.0.as_ref().expect("it is taken only when dropped").spawn_blocking(work);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
