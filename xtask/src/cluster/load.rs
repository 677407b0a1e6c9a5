//! Drives `interop/go/cluster`: stock clients of both protocols, with a checker for loss,
//! duplicates and order.

use std::fmt;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde::Deserialize;

use super::fleet::Fleet;
use super::{PATIENCE, RETRY_PAUSE, Stage};
use crate::brokers::swarmlog::{LOG, OUTPUT};
use crate::brokers::{Broker, get_json, post};
use crate::deadline::wait_for;
use crate::process::{Process, Run};
use crate::toolchains::{Toolchain, go};

/// What brokers under load are given. Ledgers roll, and are archived, all the time.
pub const SETTINGS: [&str; 3] = [
    "brokerDeduplicationEnabled=true",
    "defaultNumberOfNamespaceBundles=8",
    "managedLedgerMaxSizePerLedgerMbytes=1",
];
/// Half a second's worth, for each stream.
const MESSAGES_OF_PROGRESS: u64 = 60;
/// The load has deadlines of its own, and says best what it has missed.
const FINISH_TIME_MAX: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy)]
pub enum Clients {
    /// They give a silent broker up after two seconds.
    Alert,
    /// They stay with a silent broker, and so hear what it says when it wakes.
    Patient,
}

pub struct Load {
    process: Process,
    address: SocketAddr,
    log: PathBuf,
}

/// A topic or a partition.
#[derive(Debug, Deserialize)]
struct Stream {
    protocol: String,
    topic: String,
    completed: u64,
    receipts: u64,
    longest_wait_seconds: f64,
}

/// The longest time from a send to its receipt.
pub struct Pause {
    pub pulsar_seconds: f64,
    pub kafka_seconds: f64,
}

impl fmt::Display for Pause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pulsar_seconds, kafka_seconds } = self;
        write!(formatter, "{pulsar_seconds:.2} s for Pulsar, {kafka_seconds:.2} s for Kafka")
    }
}

impl Load {
    /// Returns once every stream flows, and starts the stopwatch.
    pub fn start(stage: &Stage, fleet: &Fleet, clients: Clients) -> Result<Self> {
        let (name, timeout) = match clients {
            Clients::Alert => ("alert", "2s"),
            Clients::Patient => ("patient", "100s"),
        };
        let (flags, directory) =
            (["-name", name, "-timeout", timeout], stage.directory.join(format!("load-{name}")));
        Self::launch(
            Command::new(stage.load_program()?).args(flags),
            &fleet.brokers.iter().collect::<Vec<_>>(),
            &directory,
        )
    }

    /// Builds the program that [`Self::launch`] runs.
    pub fn build(program: &Path) -> Result<()> {
        Toolchain::GO.require()?;
        go("interop/go").args(["build", "-o"]).arg(program).arg("./cluster").run()
    }

    /// As [`Self::start`]. Its log goes into `directory`.
    pub fn launch(program: &mut Command, brokers: &[&Broker], directory: &Path) -> Result<Self> {
        let hosts = |url: fn(&Broker) -> Result<&str>| -> Result<String> {
            let urls = brokers.iter().copied().map(url).collect::<Result<Vec<_>>>()?;
            let hosts = urls.iter().filter_map(|url| Some(url.split_once("://")?.1));
            Ok(hosts.collect::<Vec<_>>().join(","))
        };
        fs::create_dir_all(directory)?;
        let (output, log) = (directory.join(OUTPUT), directory.join(LOG));
        let mut process = Process::spawn(
            program
                .args([
                    "-pulsar",
                    &hosts(Broker::pulsar_url)?,
                    "-kafka",
                    &hosts(Broker::kafka_url)?,
                ])
                .stdout(File::create(&output)?)
                .stderr(File::create(&log)?),
        )?;
        let address = wait_for("the load to start", PATIENCE, || {
            if process.exit_status()?.is_some() {
                bail!(verdict(&log));
            }
            Ok(fs::read_to_string(&output)?.strip_suffix('\n').map(str::parse).transpose()?)
        })?;
        let mut load = Self { process, address, log };
        load.await_progress("at the start")?;
        load.reset_stopwatch()?;
        Ok(load)
    }

    /// Waits until every stream has receipts and deliveries for messages that are sent from now on.
    pub fn await_progress(&mut self, when: &str) -> Result<()> {
        post(self.address, "/mark").with_context(|| verdict(&self.log))?;
        let mut stuck = Vec::new();
        let outcome = wait_for(&format!("progress {when}"), PATIENCE, || {
            std::thread::sleep(RETRY_PAUSE);
            let slow = self.streams()?.into_iter().filter(|it| it.completed < MESSAGES_OF_PROGRESS);
            stuck = slow.map(|stream| stream.topic).collect();
            Ok(stuck.is_empty().then_some(()))
        });
        outcome.with_context(|| format!("{when}, with {stuck:?} behind"))
    }

    pub fn reset_stopwatch(&self) -> Result<()> {
        post(self.address, "/stopwatch")
    }

    pub fn pause(&self) -> Result<Pause> {
        let streams = self.streams()?;
        let longest = |protocol| {
            let own = streams.iter().filter(|stream| stream.protocol == protocol);
            own.map(|stream| stream.longest_wait_seconds).fold(0.0, f64::max)
        };
        Ok(Pause { pulsar_seconds: longest("Pulsar"), kafka_seconds: longest("Kafka") })
    }

    pub fn receipts(&self) -> Result<u64> {
        Ok(self.streams()?.iter().map(|stream| stream.receipts).sum())
    }

    pub fn topics(&self) -> Result<Vec<String>> {
        Ok(self.streams()?.into_iter().map(|stream| stream.topic).collect())
    }

    /// The broker that owns most streams of the protocol of which it owns fewer.
    pub fn busiest_owner(&self, fleet: &Fleet) -> Result<String> {
        let (streams, owners) = (self.streams()?, fleet.owners(&self.topics()?)?);
        let weight = |id: &&String| {
            let [pulsar, kafka] = ["Pulsar", "Kafka"].map(|protocol| {
                let owned = streams.iter().zip(&owners).filter(|(_, owner)| owner == id);
                owned.filter(|(stream, _)| stream.protocol == protocol).count()
            });
            (pulsar.min(kafka), pulsar + kafka)
        };
        owners.iter().max_by_key(weight).cloned().context("the load has no streams")
    }

    /// Checks that each message that was sent is stored once, in order, and has been delivered.
    pub fn finish(mut self) -> Result<()> {
        self.streams()?;
        self.process.signal(Signal::TERM)?;
        ensure!(self.process.wait(FINISH_TIME_MAX)?.success(), verdict(&self.log));
        Ok(())
    }

    fn streams(&self) -> Result<Vec<Stream>> {
        get_json(self.address, "/progress").with_context(|| verdict(&self.log))
    }
}

fn verdict(log: &Path) -> String {
    let log = fs::read_to_string(log).unwrap_or_default();
    let reason = log.lines().find_map(|line| Some(line.split_once("FAILED: ")?.1));
    format!("the load has failed: {}", reason.unwrap_or("see its log"))
}
