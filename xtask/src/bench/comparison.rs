//! Runs each workload against swarmlog and Pulsar in turn.
//!
//! Small machines are noisy, so the result is a ratio to the peer in the same run: same disk, same
//! generator, same durability. Alternating the brokers spreads any drift over both.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};

use super::disk;
use super::load::{Generator, Measurement, Workload};
use super::report::{self, Runs};
use super::spread::figure;
use crate::brokers::pulsar::{JVM_OPTIONS, Pulsar, Tuning};
use crate::brokers::{Broker, swarmlog};
use crate::toolchains::Toolchain;
use crate::workspace::{scratch_directory, swarmlog_binary};

const OWN_WARMUP_SECONDS: u64 = 3;
/// `bulk` is bound by the disk and not by the JIT, and a full warm-up could fill the disk.
const BULK_WARMUP_SECONDS_MAX: u64 = 10;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// The workloads to run [default: all]
    workloads: Vec<Workload>,
    /// Runs of each workload on each broker
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// Seconds measured in each run
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u64).range(1..))]
    duration: u64,
    /// Seconds of load that Pulsar gets before it is measured
    #[arg(long, default_value_t = 40)]
    peer_warmup: u64,
    /// Measure just this broker
    #[arg(long)]
    only: Option<Side>,
    /// Send the load with the stock Go client (batched, single and latency)
    #[arg(long)]
    stock: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Swarmlog,
    Pulsar,
}

enum Contender {
    Swarmlog(PathBuf),
    Pulsar(Pulsar),
}

impl Contender {
    fn name(&self) -> &'static str {
        match self {
            Self::Swarmlog(_) => "swarmlog",
            Self::Pulsar(_) => "Pulsar",
        }
    }

    fn start(&self, directory: &Path, workload: Workload) -> Result<Broker> {
        match self {
            Self::Swarmlog(binary) => swarmlog::start(binary, directory),
            Self::Pulsar(pulsar) => pulsar.start(directory, tuning_for(workload)),
        }
    }

    fn warmup_seconds(&self, workload: Workload, peer_warmup: u64) -> u64 {
        match (self, workload) {
            (Self::Swarmlog(_), _) => OWN_WARMUP_SECONDS,
            (Self::Pulsar(_), Workload::Bulk) => peer_warmup.min(BULK_WARMUP_SECONDS_MAX),
            (Self::Pulsar(_), _) => peer_warmup,
        }
    }
}

fn tuning_for(workload: Workload) -> Tuning {
    if workload == Workload::Latency { Tuning::Latency } else { Tuning::Throughput }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let offered =
        if arguments.stock { &Generator::STOCK_WORKLOADS } else { Workload::value_variants() };
    let workloads = if arguments.workloads.is_empty() { offered } else { &arguments.workloads };
    for workload in workloads {
        ensure!(offered.contains(workload), "--stock has no `{workload}` workload");
    }

    let comparison = Comparison::prepare(arguments)?;
    comparison.print_method()?;
    println!("\n{}", report::HEADER);
    let mut complete = true;
    for &workload in workloads {
        // Rows come as they are known, so that a later failure does not lose them.
        let runs = comparison.measure(workload)?;
        print!("{}", runs.rows());
        complete &= [runs.ours, runs.peer].iter().flatten().all(|runs| report::any_counts(runs));
    }
    ensure!(complete, "a workload has no result, because its consumer fell behind in every run");
    Ok(())
}

struct Comparison<'a> {
    arguments: &'a Arguments,
    generator: Generator,
    contenders: Vec<Contender>,
}

impl<'a> Comparison<'a> {
    fn prepare(arguments: &'a Arguments) -> Result<Self> {
        let generator = if arguments.stock {
            Generator::stock()?
        } else {
            Generator::ours(&swarmlog_binary("release")?)?
        };
        let mut contenders = Vec::new();
        if arguments.only != Some(Side::Pulsar) {
            contenders.push(Contender::Swarmlog(swarmlog_binary("release")?));
        }
        if arguments.only != Some(Side::Swarmlog) {
            contenders.push(Contender::Pulsar(Pulsar::install()?));
        }
        Ok(Self { arguments, generator, contenders })
    }

    fn print_method(&self) -> Result<()> {
        let Arguments { runs, duration, peer_warmup, only, .. } = *self.arguments;
        let cores = std::thread::available_parallelism()?;
        println!(
            "Load from {}, sharing {cores} cores with the broker. Each figure is the median of \
             {runs} × {duration} s on an empty directory, with the range in brackets.",
            self.generator.name
        );
        if only != Some(Side::Pulsar) {
            println!("\nswarmlog: default settings; {OWN_WARMUP_SECONDS} s of warm-up.");
        }
        if only != Some(Side::Swarmlog) {
            let everywhere = Tuning::Throughput.settings()?;
            let mut for_latency = Tuning::Latency.settings()?;
            for_latency.retain(|setting| !everywhere.contains(setting));
            println!(
                "\nPulsar: standalone, so its figures include its bookie; {peer_warmup} s of \
                 warm-up (at most {BULK_WARMUP_SECONDS_MAX} s in `bulk`); `{}`; `{}`; in `latency` \
                 also `{}`.",
                JVM_OPTIONS.join(" "),
                everywhere.join("`, `"),
                for_latency.join("`, `"),
            );
        }
        Ok(())
    }

    fn measure(&self, workload: Workload) -> Result<Runs> {
        let with_fio = workload == Workload::Bulk && Toolchain::FIO.is_installed();
        if workload == Workload::Bulk && !with_fio {
            eprintln!("fio is not installed, so the disk's own limit is left out");
        }
        let mut runs = Runs { workload, ours: None, peer: None, disk: Vec::new() };
        for _ in 0..self.arguments.runs {
            for contender in &self.contenders {
                let side = match contender {
                    Contender::Swarmlog(_) => &mut runs.ours,
                    Contender::Pulsar(_) => &mut runs.peer,
                };
                side.get_or_insert_default().push(self.measure_once(workload, contender)?);
            }
            if with_fio {
                runs.disk.push(disk::append_megabytes_per_second(self.arguments.duration)?);
            }
        }
        Ok(runs)
    }

    fn measure_once(&self, workload: Workload, contender: &Contender) -> Result<Measurement> {
        let directory = scratch_directory()?;
        let mut broker = contender.start(directory.path(), workload)?;
        let extent = [
            ("--warmup", contender.warmup_seconds(workload, self.arguments.peer_warmup)),
            ("--duration", self.arguments.duration),
        ];
        let measurement = self.generator.measure(workload, &mut broker, &extent)?;
        eprintln!(
            "{workload} on {}: {} messages a second{}",
            contender.name(),
            figure(measurement.messages_per_second),
            if measurement.consumer_kept_up { "" } else { ", but the consumer fell behind" },
        );
        Ok(measurement)
    }
}
