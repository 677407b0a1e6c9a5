//! The headline: `batched` at a set pace for minutes, with the archive's lag and the memory over time.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};

use super::load::{Generator, Workload};
use super::spread::{figure, whole};
use crate::brokers::swarmlog;
use crate::workspace::{scratch_directory, swarmlog_binary};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
const PARTS: usize = 5;

#[derive(Args)]
pub struct Arguments {
    /// Messages a second
    #[arg(long, default_value_t = 1_000_000)]
    rate: u64,
    /// Seconds; each takes about 100 MB of disk until the end
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u64).range(5..))]
    duration: u64,
}

pub fn run(&Arguments { rate, duration }: &Arguments) -> Result<()> {
    let (binary, directory) = (swarmlog_binary("release")?, scratch_directory()?);
    let broker = swarmlog::start(&binary, directory.path())?;
    let extent = [("--rate", rate), ("--duration", duration)];
    let load =
        thread::spawn(Generator::ours(&binary)?.prepare(Workload::Batched, &broker, &extent));
    let (mut resident, mut lag) = (Vec::new(), Vec::new());
    while !load.is_finished() {
        resident.push(broker.resident_megabytes()?);
        lag.push(broker.metrics()?.unarchived_bytes as f64 / 1e6);
        thread::sleep(SAMPLE_INTERVAL);
    }
    let measured = load.join().ok().context("the load's thread panicked")??;
    let latency = measured.latency_ms.context("no message was measured")?;
    let highest = |samples: &[f64]| {
        let parts = samples.chunks(samples.len().div_ceil(PARTS));
        Vec::from_iter(parts.map(|part| figure(part.iter().copied().fold(0.0, f64::max))))
            .join("; ")
    };
    println!(
        "`batched` at {} messages a second for {duration} s, with default settings.\n",
        whole(rate)
    );
    println!("| Figure | swarmlog |\n|---|--:|");
    for (title, value) in [
        ("Messages a second", figure(measured.messages_per_second)),
        (
            "Cores that the broker uses",
            figure(measured.messages_per_broker_cpu_second.map_or(0.0, |each| rate as f64 / each)),
        ),
        ("P50 and P99, ms", format!("{} and {}", figure(latency.p50), figure(latency.p99))),
        ("Most resident MB, in each fifth", highest(&resident)),
        ("Most MB not yet archived, in each fifth", highest(&lag)),
    ] {
        println!("| {title} | {value} |");
    }
    ensure!(measured.consumer_kept_up, "the pace was not held");
    Ok(())
}
