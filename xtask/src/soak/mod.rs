//! `cargo xtask soak`: the real binary under stock clients and random faults, judged from outside.
//!
//! The clients check their own histories. So that a leak would show, a cluster's first broker is
//! never killed, and a single node only in the first half. The second half is gauged.

mod gauge;
mod servers;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use self::gauge::Gauge;
use self::servers::{Fault, Harm, Servers, Victim};
use crate::cluster::load::Load;
use crate::workspace::{swarmlog_binary, tools};

const LOAD_FLAGS: [&str; 4] = ["-name=soak", "-streams=4", "-holes", "-read-back=10m"];
/// Up to twice a cluster's session timeout.
const FAULT_MILLIS: std::ops::Range<u64> = 0..12_000;
const CALM_MILLIS: std::ops::Range<u64> = 1000..4000;
const FAULTS_IN_HALF_AN_HOUR_MIN: u32 = 100;
const OVERLAP_ODDS: u32 = 4;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// One broker on its disk, with MinIO
    Node,
    /// Three brokers on ZooKeeper and four bookies, with MinIO
    Cluster,
}

#[derive(clap::Args)]
pub struct Arguments {
    kind: Kind,
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    /// It decides the faults and their lengths, though not how the processes race
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let binary = swarmlog_binary("release")?;
    fs::create_dir_all(tools("soak"))?;
    let mut folder = tempfile::Builder::new().prefix("run-").tempdir_in(tools("soak"))?;
    let outcome = soak(arguments, &binary, folder.path());
    folder.disable_cleanup(outcome.is_err());
    outcome.with_context(|| format!("the logs and data are in {}", folder.path().display()))
}

fn soak(
    &Arguments { kind, minutes, seed }: &Arguments,
    binary: &Path,
    folder: &Path,
) -> Result<()> {
    let program = folder.join("load-program");
    Load::build(&program)?;
    let mut servers = Servers::start(binary, folder, kind == Kind::Cluster)?;
    let mut load = Load::launch(
        Command::new(program).args(LOAD_FLAGS),
        &servers.brokers(),
        &folder.join("load"),
    )?;
    let (mut random, mut tally, mut gauge) =
        (Rng::with_seed(seed), BTreeMap::<_, u32>::new(), Gauge::default());
    let (start, length) = (Instant::now(), Duration::from_secs(60) * minutes);
    while start.elapsed() < length {
        let is_gauged = start.elapsed() > length / 2;
        let faults = choose(&servers, is_gauged || kind == Kind::Cluster, &mut random);
        let story = Vec::from_iter(faults.iter().map(Fault::to_string)).join(", and ");
        println!("{:>5} s  {story}", start.elapsed().as_secs());
        faults.iter().try_for_each(|fault| servers.inflict(*fault))?;
        sleep(Duration::from_millis(random.u64(FAULT_MILLIS)));
        for fault in faults {
            servers.lift(fault, &mut random)?;
            *tally.entry(fault.to_string()).or_default() += 1;
        }
        load.await_progress(&format!("after {story}"))?;
        sleep(Duration::from_millis(random.u64(CALM_MILLIS)));
        servers.ensure_running()?;
        if is_gauged {
            gauge.sample(servers.brokers()[0].pid())?;
        }
    }
    let faults: u32 = tally.values().sum();
    println!("\n{faults} faults in {} s:", start.elapsed().as_secs());
    tally.iter().for_each(|(fault, count)| println!("{count:>5}  {fault}"));
    println!("the longest wait for a receipt: {}", load.pause()?);
    let receipts = load.receipts()?;
    load.finish()?;
    println!(
        "all of over {receipts} messages are stored once and in order, and every confirmed ack holds"
    );
    servers.finish()?;
    ensure!(faults * 30 >= FAULTS_IN_HALF_AN_HOUR_MIN * minutes, "there were too few faults");
    gauge.judge()
}

/// In the order in which they can be lifted.
fn choose(servers: &Servers, spares_first_broker: bool, random: &mut Rng) -> Vec<Fault> {
    let count = 1 + usize::from(random.u32(..OVERLAP_ODDS) == 0);
    let mut faults = Vec::from_iter((0..count).map(|_| {
        let victim = servers.any(random);
        let harms = match victim {
            Victim::Broker(0) if spares_first_broker => &[Harm::Freeze][..],
            Victim::Broker(_) => {
                &[Harm::Kill, Harm::Kill, Harm::KillAgainAtStart, Harm::Freeze, Harm::Stop]
            }
            _ => &[Harm::Kill, Harm::Freeze],
        };
        Fault { victim, harm: harms[random.usize(..harms.len())] }
    }));
    faults.sort_by_key(|fault| fault.victim);
    faults.dedup_by_key(|fault| fault.victim);
    faults
}
