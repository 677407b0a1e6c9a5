//! What a run measured.

use std::fmt;
use std::time::{Instant, SystemTime};

use anyhow::Context;
use hdrhistogram::Histogram;
use serde::Serialize;
use swarmlog_model::UnixMillis;

use super::workload::{Name, Workload};

/// The counters at one end of the measured window.
pub struct Sample {
    at: Instant,
    unix_ms: u64,
    messages: u64,
    broker: Option<Usage>,
}

#[derive(Clone, Copy)]
struct Usage {
    cpu_seconds: f64,
    peak_mb: f64,
}

impl Sample {
    pub fn take(messages: u64, broker_pid: Option<u32>) -> anyhow::Result<Self> {
        let measure = |pid| usage_of(pid).with_context(|| format!("cannot measure process {pid}"));
        let broker = broker_pid.map(measure).transpose()?;
        Ok(Self { at: Instant::now(), unix_ms: unix_ms(), messages, broker })
    }
}

/// The clock by which the reports of two processes are laid side by side.
pub fn unix_ms() -> u64 {
    UnixMillis::from(SystemTime::now()).0
}

fn usage_of(pid: u32) -> Option<Usage> {
    let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    // The user and system times are fields 14 and 15, and the name in field 2 may hold spaces.
    let stat = read("stat")?;
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks = times.map(|time| time.parse::<f64>().ok()).sum::<Option<f64>>()?;
    let status = read("status")?;
    let peak_kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    let cpu_seconds = ticks / rustix::param::clock_ticks_per_second() as f64;
    Some(Usage { cpu_seconds, peak_mb: peak_kib * 1024.0 / 1e6 })
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

#[derive(Serialize)]
pub struct Report {
    workload: Name,
    messages: u64,
    seconds: f64,
    window_unix_ms: [u64; 2],
    messages_per_second: f64,
    megabytes_per_second: f64,
    latency_ms: Option<Latency>,
    consumer_kept_up: bool,
    broker_cpu_seconds: Option<f64>,
    messages_per_broker_cpu_second: Option<f64>,
    broker_peak_mb: Option<f64>,
}

impl Report {
    pub fn new(
        workload: &Workload,
        (start, end): (Sample, Sample),
        latency_micros: &Histogram<u64>,
        consumer_kept_up: bool,
    ) -> Self {
        let (messages, seconds) =
            (end.messages - start.messages, (end.at - start.at).as_secs_f64());
        let cpu =
            end.broker.zip(start.broker).map(|(end, start)| end.cpu_seconds - start.cpu_seconds);
        let millis = |quantile| latency_micros.value_at_quantile(quantile) as f64 / 1e3;
        let messages_per_second = messages as f64 / seconds;
        Self {
            workload: workload.name,
            messages,
            seconds,
            window_unix_ms: [start.unix_ms, end.unix_ms],
            messages_per_second,
            megabytes_per_second: messages_per_second * workload.message_bytes() as f64 / 1e6,
            latency_ms: (!latency_micros.is_empty()).then(|| Latency {
                p50: millis(0.5),
                p99: millis(0.99),
                p999: millis(0.999),
                max: millis(1.0),
            }),
            consumer_kept_up,
            broker_cpu_seconds: cpu,
            messages_per_broker_cpu_second: cpu
                .filter(|cpu| *cpu > 0.0)
                .map(|cpu| messages as f64 / cpu),
            broker_peak_mb: end.broker.map(|usage| usage.peak_mb),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} messages in {:.1} s", self.messages, self.seconds)?;
        let (rate, megabytes) = (self.messages_per_second, self.megabytes_per_second);
        writeln!(f, "{rate:.0} messages a second, {megabytes:.1} MB a second before compression")?;
        if let Some(Latency { p50, p99, p999, max }) = self.latency_ms {
            writeln!(
                f,
                "latency in ms: P50 {p50:.2}, P99 {p99:.2}, P99.9 {p999:.2}, most {max:.2}"
            )?;
        }
        if let (Some(rate), Some(peak)) = (self.messages_per_broker_cpu_second, self.broker_peak_mb)
        {
            writeln!(
                f,
                "{rate:.0} messages per broker CPU-second, {peak:.0} MB at the broker's peak"
            )?;
        }
        if !self.consumer_kept_up {
            writeln!(f, "messages were not consumed at the pace, so this run does not count")?;
        }
        Ok(())
    }
}
