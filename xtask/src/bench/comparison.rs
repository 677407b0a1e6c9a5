//! Runs each workload against swarmlog and the protocol's peers in turn.
//!
//! Small machines are noisy, so the result is a ratio to the peer in the same run: same disk, same
//! generator. Alternating the brokers spreads any drift over all of them.

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use swarmlog_rig::{Bookie, Tuning};

use super::contender::{Contender, QUORUMS, Side};
use super::disk;
use super::load::{Generator, Measurement, Protocol, Workload};
use super::report::{self, Runs, Series};
use super::spread::figure;
use crate::brokers::swarmlog::Node;
use crate::cluster::Storage;
use crate::toolchains::Toolchain;
use crate::workspace::{scratch_directory, swarmlog_binary};

pub const INCOMPLETE: &str =
    "a workload has no result, because its consumer fell behind in every run";
const CLUSTER_WORKLOADS: [Workload; 2] = [Workload::Batched, Workload::Single];
const BOOKIES: usize = 3;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// The workloads to run [default: all of the protocol's]
    workloads: Vec<Workload>,
    /// It chooses the peers too [default: pulsar, unless one of Kafka's workloads is named]
    #[arg(long)]
    protocol: Option<Protocol>,
    /// Send the load with a stock Go client (all but bulk and untuned)
    #[arg(long)]
    stock: bool,
    /// Run one broker of each kind on the same three bookies (batched and single)
    #[arg(long, conflicts_with = "protocol")]
    cluster: bool,
    #[command(flatten)]
    method: Method,
}

#[derive(Args)]
#[group(skip)]
pub struct Method {
    /// Runs of each workload on each broker
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// Seconds measured in each run
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u64).range(1..))]
    duration: u64,
    /// Seconds of load that a peer gets before it is measured
    #[arg(long, default_value_t = 40)]
    peer_warmup: u64,
    /// Measure just these brokers; swarmlog,kafka leaves out the syncing peer
    #[arg(long, value_name = "BROKERS", value_delimiter = ',')]
    only: Vec<Side>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { workloads: named, protocol, stock, cluster, method } = arguments;
    let are_pulsars = named.iter().all(|it| Protocol::Pulsar.workloads(false).contains(it));
    let protocol = protocol.unwrap_or(if are_pulsars { Protocol::Pulsar } else { Protocol::Kafka });
    ensure!(
        !cluster || named.iter().all(|workload| CLUSTER_WORKLOADS.contains(workload)),
        "--cluster has only `batched` and `single`"
    );
    let offered = if *cluster { &CLUSTER_WORKLOADS } else { protocol.workloads(*stock) };
    let workloads = if named.is_empty() { offered } else { named };
    for workload in workloads {
        let load = if *stock { "--stock" } else { "the load" };
        ensure!(
            offered.contains(workload),
            "{load} has no `{workload}` in {protocol:?}'s protocol"
        );
    }

    let generator =
        if *stock { Generator::stock()? } else { Generator::ours(&swarmlog_binary("release")?)? };
    let mut comparison = Comparison::prepare(method, protocol, generator)?;
    if *cluster {
        comparison.storage = Some(Storage::start(BOOKIES, Tuning::Throughput)?);
    }
    comparison.print_method()?;
    let brokers: Vec<_> = comparison.contenders.iter().map(Contender::name).collect();
    println!("\n{}", report::header(&brokers));
    let mut complete = true;
    for &workload in workloads {
        // Rows come as they are known, so that a later failure does not lose them.
        let runs = comparison.measure(workload)?;
        print!("{}", runs.rows());
        complete &= runs.is_complete();
    }
    ensure!(complete, INCOMPLETE);
    Ok(())
}

pub struct Comparison<'a> {
    method: &'a Method,
    generator: Generator,
    contenders: Vec<Contender>,
    /// With it, every broker runs on these bookies.
    storage: Option<Storage>,
}

impl<'a> Comparison<'a> {
    pub fn prepare(
        method: &'a Method,
        protocol: Protocol,
        mut generator: Generator,
    ) -> Result<Self> {
        generator.protocol = protocol;
        let (all, only) = (Side::all_of(protocol), &method.only);
        ensure!(
            only.iter().all(|side| all.contains(side)),
            "--only names a broker that does not speak {protocol:?}'s protocol"
        );
        let sides = all.iter().copied().filter(|side| only.is_empty() || only.contains(side));
        let contenders = sides.map(Contender::install).collect::<Result<_>>()?;
        Ok(Self { method, generator, contenders, storage: None })
    }

    pub fn print_method(&self) -> Result<()> {
        let Method { runs, duration, peer_warmup, .. } = *self.method;
        let cores = std::thread::available_parallelism()?;
        println!(
            "Load from {}, sharing {cores} cores with the broker. Each figure is the median of \
             {runs} × {duration} s on an empty directory, with the range in brackets.",
            self.generator.name
        );
        if self.storage.is_some() {
            let bookies: Vec<_> = Bookie::tuned_settings(Tuning::Throughput).lines().collect();
            println!(
                "\nOne broker at a time on the same {BOOKIES} bookies, which sync their journals \
                 and share the cores and one disk: `{}`; `{}`. Each broker has `{}` and \
                 {peer_warmup} s of warm-up. CPU time and memory are the broker's alone.",
                Tuning::Throughput.jvm_options().join(" "),
                bookies.join("`, `"),
                QUORUMS.join("`, `"),
            );
        }
        for contender in &self.contenders {
            let paragraph = match self.storage {
                Some(_) => contender.method_on_bookies()?,
                None => contender.method(peer_warmup)?,
            };
            println!("\n{paragraph}");
        }
        Ok(())
    }

    pub fn measure(&self, workload: Workload) -> Result<Runs> {
        let with_fio = workload == Workload::Bulk && Toolchain::FIO.is_installed();
        if workload == Workload::Bulk && !with_fio {
            eprintln!("fio is not installed, so the disk's own limit is left out");
        }
        let series = |contender: &Contender| Series { broker: contender.name(), runs: Vec::new() };
        let brokers = self.contenders.iter().map(series).collect();
        let mut runs = Runs { workload, brokers, disk: Vec::new() };
        for _ in 0..self.method.runs {
            for (contender, series) in self.contenders.iter().zip(&mut runs.brokers) {
                series.runs.push(self.measure_once(workload, contender)?);
            }
            if with_fio {
                runs.disk.push(disk::append_megabytes_per_second(self.method.duration)?);
            }
        }
        Ok(runs)
    }

    fn measure_once(&self, workload: Workload, contender: &Contender) -> Result<Measurement> {
        let directory = scratch_directory()?;
        let peer_warmup = self.method.peer_warmup;
        let (mut broker, warmup) = match &self.storage {
            // The bookies are JVMs too, and must also get rid of the last run's ledgers.
            Some(storage) => {
                storage.empty()?;
                (contender.start_on(&storage.rig, directory.path())?, peer_warmup)
            }
            None => (
                contender.start(directory.path(), workload)?,
                contender.warmup_seconds(workload, peer_warmup),
            ),
        };
        let extent = [("--warmup", warmup), ("--duration", self.method.duration)];
        let mut measurement = self.generator.measure(workload, &mut broker, &extent)?;
        // At full speed the archive falls behind, and the work that it owes would go uncounted.
        if let (Contender::Swarmlog(binary), None) = (contender, &self.storage) {
            Node::new(binary, directory.path()).flush()?;
            let messages =
                broker.metrics()?.messages_in.context("the broker counts no messages")?;
            measurement.archived_per_cpu_second = Some(messages as f64 / broker.cpu_seconds()?);
            measurement.broker_peak_mb = Some(broker.peak_resident_megabytes()?);
        }
        eprintln!(
            "{workload} on {}: {} messages a second{}",
            contender.name(),
            figure(measurement.messages_per_second),
            if measurement.consumer_kept_up { "" } else { ", but the consumer fell behind" },
        );
        Ok(measurement)
    }
}
