//! What a swarmlog broker has asked of its bucket, and whether it has come to rest.

use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};

use super::{Broker, get};
use crate::deadline::wait_for;

const QUIET_TIME: Duration = Duration::from_secs(1);
/// Answering our own request may be charged a tick.
const QUIET_SECONDS_MAX: f64 = 0.015;
const SWEEP_TIME_MAX: Duration = Duration::from_secs(1800);
/// The owner is checked at the start and before a sweep, which then lists three folders.
const LISTS_THROUGH_SWEEP: u64 = 5;

#[derive(Clone, Copy, PartialEq)]
pub struct Metrics {
    pub hot_bytes: u64,
    pub unarchived_bytes: u64,
    /// `None` until a namespace has traffic.
    pub messages_in: Option<u64>,
    pub cold_read_bytes: u64,
    pub fetched_bytes: u64,
    /// To the bucket, of every kind.
    pub requests: u64,
    lists: u64,
}

impl Broker {
    pub fn metrics(&self) -> Result<Metrics> {
        let page = io::read_to_string(get(self.http()?, "/metrics")?)?;
        let sum = |name: &str| {
            let lines = page.lines().filter(|line| line.starts_with(name));
            let values = lines.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok());
            values.reduce(|sum, value| sum + value).with_context(|| format!("no metric {name}"))
        };
        Ok(Metrics {
            hot_bytes: sum("swarmlog_hot_bytes ")?,
            unarchived_bytes: sum("swarmlog_archive_lag_bytes ")?,
            messages_in: sum("pulsar_in_messages_total{").ok(),
            cold_read_bytes: sum("swarmlog_cold_read_bytes_total ")?,
            fetched_bytes: sum("swarmlog_archive_read_bytes_total ")?,
            requests: sum("swarmlog_archive_requests_total{")?,
            lists: sum("swarmlog_archive_requests_total{kind=\"list\"}")?,
        })
    }

    /// Waits out the sweep that a bundle makes once it is opened. No metric marks its end, and a
    /// long listing is one request, so the CPU time must stand still as well as the requests.
    pub fn wait_for_sweep(&mut self) -> Result<Metrics> {
        wait_for("the end of the start-up sweep", SWEEP_TIME_MAX, || {
            self.ensure_running()?;
            let (before, used) = (self.metrics()?, self.cpu_seconds()?);
            if before.lists < LISTS_THROUGH_SWEEP {
                return Ok(None);
            }
            thread::sleep(QUIET_TIME);
            let is_idle = self.cpu_seconds()? - used <= QUIET_SECONDS_MAX;
            Ok((is_idle && self.metrics()? == before).then_some(before))
        })
    }
}
