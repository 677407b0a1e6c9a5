//! When each message is due. Times count from the first message, so late timers do not add up.

use std::time::{Duration, Instant};

use swarmlog_model::UnixMillis;

/// Beyond this, lost time is given up, or a stall would be followed by a flood.
const CATCH_UP_MAX: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Pace {
    /// How many times as fast as the publish times.
    Speed(f64),
    /// Messages a second.
    Rate(f64),
}

pub fn parse_positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("expected a number above 0")
}

pub struct Pacer {
    pace: Pace,
    /// When the first message was due, and its publish time.
    origin: Option<(Instant, UnixMillis)>,
    latest: UnixMillis,
    messages: u64,
}

impl Pacer {
    pub fn new(pace: Pace) -> Self {
        Self { pace, origin: None, latest: UnixMillis(0), messages: 0 }
    }

    /// Counts a message, and returns how long it has to wait, if at all.
    pub fn pause_before(&mut self, published: UnixMillis, now: Instant) -> Option<Duration> {
        let (started, first) = self.origin.get_or_insert((now, published));
        self.latest = self.latest.max(published);
        let seconds = match self.pace {
            Pace::Speed(factor) => (self.latest.0 - first.0) as f64 / 1000.0 / factor,
            Pace::Rate(rate) => self.messages as f64 / rate,
        };
        self.messages += 1;
        let due = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let elapsed = now.saturating_duration_since(*started);
        *started += elapsed.saturating_sub(due).saturating_sub(CATCH_UP_MAX);
        (due > elapsed).then(|| due - elapsed)
    }
}

#[cfg(test)]
mod tests;
