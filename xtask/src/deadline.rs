//! Waiting that always ends: at a deadline, or on Ctrl-C or SIGTERM.
//!
//! A signal becomes an error in whichever wait is under way, so the stack unwinds as usual and
//! takes the brokers and their data directories with it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn watch_for_interrupts() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let _context = runtime.enter();
        let mut signal = signal(kind)?;
        runtime.spawn(async move {
            signal.recv().await;
            INTERRUPTED.store(true, Ordering::Relaxed);
        });
    }
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Ok(())
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Polls until there is a value. The pause is a fiftieth of the time waited so far, which keeps a
/// timed wait accurate and a long one from taking CPU time from a benchmark.
pub fn wait_for<T>(
    what: &str,
    limit: Duration,
    mut poll: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        ensure!(!interrupted(), "interrupted");
        if let Some(value) = poll()? {
            return Ok(value);
        }
        let waited = start.elapsed();
        ensure!(waited < limit, "gave up waiting for {what} after {limit:?}");
        thread::sleep((waited / 50).clamp(Duration::from_micros(200), Duration::from_millis(200)));
    }
}
