//! One rate limit for all cold reads, which falls when publishes get slow.
//!
//! While there are no cold reads it learns how long an append takes. During them it halves the
//! rate when appends take longer than that, and otherwise raises it step by step.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_millis(100);
/// Cold reads that pause for this long have ended.
const QUIET_AFTER: Duration = Duration::from_secs(1);
const MARGIN_MICROS: u64 = 400;
/// Well below one in a hundred, so that the 99th percentile does not move.
const APPENDS_PER_SLOW_ONE: u64 = 250;
const GROWTH: f64 = 1.02;
const RATE_MAX: f64 = 1e11;

/// What the bundles have appended in one window.
#[derive(Clone, Copy, Default)]
struct Load {
    appends: u64,
    slow_appends: u64,
    bytes_per_second: f64,
}

struct Pace {
    bytes_per_second: f64,
    window_start: Instant,
    window_bytes: u64,
    free_at: Instant,
}

/// The bundles touch only atomics, so they never wait for a thread of low priority.
pub struct Governor {
    floor: f64,
    started: Instant,
    /// In microseconds since `started`.
    cold_until: AtomicU64,
    usual_micros: AtomicU64,
    appends: AtomicU64,
    slow_appends: AtomicU64,
    appended_bytes: AtomicU64,
    pace: Mutex<Pace>,
    pub cold_bytes: AtomicU64,
    /// In bytes a second.
    pub limit: AtomicU64,
}

impl Governor {
    pub fn new(floor_bytes_per_second: u64) -> Self {
        let (floor, now) = (floor_bytes_per_second as f64, Instant::now());
        let pace =
            Pace { bytes_per_second: floor, window_start: now, window_bytes: 0, free_at: now };
        let [cold_until, usual_micros, appends, slow_appends, appended_bytes, cold_bytes] =
            Default::default();
        Self {
            floor,
            started: now,
            cold_until,
            usual_micros,
            appends,
            slow_appends,
            appended_bytes,
            pace: Mutex::new(pace),
            cold_bytes,
            limit: floor_bytes_per_second.into(),
        }
    }

    pub fn appended(&self, sent: Instant, now: Instant, bytes: usize) {
        let (micros, usual) = ((now - sent).as_micros() as u64, self.usual_micros.load(Relaxed));
        let slow = usual + usual / 2 + MARGIN_MICROS;
        if self.micros_at(now) >= self.cold_until.load(Relaxed) {
            // One stall must not pass for the usual.
            self.usual_micros.store((usual * 15 + micros.min(2 * slow)) / 16, Relaxed);
        } else {
            self.appends.fetch_add(1, Relaxed);
            self.slow_appends.fetch_add((micros > slow).into(), Relaxed);
            self.appended_bytes.fetch_add(bytes as u64, Relaxed);
        }
    }

    /// Blocks until bytes that were read may go to their consumer.
    pub fn admit(&self, bytes: usize) {
        self.cold_bytes.fetch_add(bytes as u64, Relaxed);
        let mut pace = self.pace.lock();
        let now = Instant::now();
        let elapsed = now - pace.window_start;
        if elapsed >= WINDOW {
            let per_second = |bytes: u64| bytes as f64 / elapsed.as_secs_f64();
            let load = Load {
                appends: self.appends.swap(0, Relaxed),
                slow_appends: self.slow_appends.swap(0, Relaxed),
                bytes_per_second: per_second(self.appended_bytes.swap(0, Relaxed)),
            };
            let used = per_second(std::mem::take(&mut pace.window_bytes));
            pace.bytes_per_second = next_rate(pace.bytes_per_second, used, load, self.floor);
            pace.window_start = now;
            self.limit.store(pace.bytes_per_second as u64, Relaxed);
        }
        pace.window_bytes += bytes as u64;
        let turn = pace.free_at.max(now.checked_sub(WINDOW / 10).unwrap_or(now));
        pace.free_at = turn + Duration::from_secs_f64(bytes as f64 / pace.bytes_per_second);
        self.cold_until.store(self.micros_at(turn.max(now) + QUIET_AFTER), Relaxed);
        drop(pace);
        std::thread::sleep(turn.saturating_duration_since(now));
    }

    fn micros_at(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.started).as_micros() as u64
    }
}

fn next_rate(rate: f64, used: f64, load: Load, floor: f64) -> f64 {
    // A limit that is far above what is used would take long to bite.
    let next = match load {
        Load { appends: 0, .. } => (2.0 * rate).min(4.0 * used),
        _ if load.slow_appends * APPENDS_PER_SLOW_ONE > load.appends => rate.min(used) / 2.0,
        _ => (GROWTH * rate).min(1.5 * used),
    };
    // A consumer that has fallen behind must be able to catch up.
    next.max(floor).max(2.0 * load.bytes_per_second).min(RATE_MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_follows_publish_latency_and_keeps_its_floors() {
        let load = |appends, slow_appends, bytes_per_second| Load {
            appends,
            slow_appends,
            bytes_per_second,
        };
        assert_eq!(next_rate(400.0, 400.0, load(0, 0, 0.0), 100.0), 800.0);
        assert_eq!(next_rate(400.0, 400.0, load(1000, 4, 1.0), 100.0), 408.0);
        assert_eq!(next_rate(400.0, 400.0, load(1000, 5, 1.0), 100.0), 200.0);
        assert_eq!(next_rate(9000.0, 300.0, load(1000, 5, 1.0), 100.0), 150.0);
        assert_eq!(next_rate(120.0, 120.0, load(1000, 900, 1.0), 100.0), 100.0);
        assert_eq!(next_rate(120.0, 120.0, load(1000, 900, 90.0), 100.0), 180.0);
    }
}
