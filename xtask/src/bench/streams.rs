//! Many event streams, each on its own key: their memory, and what cuts and a crash do to them.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use rustix::process::{Resource, getrlimit};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::live::{self, Figure};
use super::spread::whole;
use super::web::Client;
use crate::brokers::archive::KEEP_FOR_EVER;
use crate::brokers::end_of;
use crate::brokers::swarmlog::{LOG, Node, OUTPUT};
use crate::deadline::wait_for;
use crate::process::Process;
use crate::usage::Usage;
use crate::workspace::{scratch_directory, swarmlog_binary};

/// The broker keeps some for its store and for other requests.
const OTHER_FILES_MAX: u64 = 2048;
/// Longer than the client's own limits, whose errors say more.
const STAGE_TIME_MAX: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct Arguments {
    /// Open streams, each on its own key
    #[arg(long, default_value_t = 5_000, value_parser = value_parser!(u64).range(1..=1_000_000))]
    streams: u64,
    /// Messages a second, over all keys
    #[arg(long, default_value_t = 5_000, value_parser = value_parser!(u64).range(1..=1_000_000))]
    rate: u64,
    /// Seconds of calm, and then again of cuts
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=86_400))]
    duration: u64,
    /// Connections cut a second
    #[arg(long, default_value_t = 250)]
    cuts: u64,
    /// Runs of the measurement
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// A setting for the broker
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

/// What the client prints last, if every stream got what the topic holds for its key.
#[derive(Deserialize)]
struct Streamed {
    acknowledged: f64,
    stored_twice: f64,
    cuts: f64,
    refusals: f64,
    p50_ms: f64,
    p99_ms: f64,
    catch_up_seconds: f64,
}

struct Round {
    streamed: Streamed,
    open: Usage,
    calm: Usage,
    cut: Usage,
    restarted: Usage,
    restart_seconds: f64,
}

const FIGURES: &[Figure<Round>] = &[
    ("Resident MB with the streams open", |round| round.open.resident_mb),
    ("Resident MB with messages flowing", |round| round.calm.resident_mb),
    ("Peak MB until the kill, with the cuts", |round| round.cut.peak_mb),
    ("Peak MB after the restart", |round| round.restarted.peak_mb),
    ("Delivery P50 before the cuts, ms", |round| round.streamed.p50_ms),
    ("Delivery P99 before the cuts, ms", |round| round.streamed.p99_ms),
    ("Connections cut", |round| round.streamed.cuts),
    ("From the kill until the broker listens, s", |round| round.restart_seconds),
    ("From the kill until every stream has caught up, s", |round| round.streamed.catch_up_seconds),
    ("Connections refused with 503, and tried again", |round| round.streamed.refusals),
    ("Messages acknowledged", |round| round.streamed.acknowledged),
    ("Of them stored twice, by a repeated publish", |round| round.streamed.stored_twice),
];

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { streams, rate, duration, cuts, runs, settings } = arguments;
    // The broker and the client each raise their own limit as far as this.
    let (files, needed) = (getrlimit(Resource::Nofile).maximum, streams + OTHER_FILES_MAX);
    ensure!(files.is_none_or(|files| files >= needed), "`ulimit -Hn` must be {needed} or more");
    let (binary, client) = (swarmlog_binary("release")?, Client::build()?);
    let rounds = (0..*runs).map(|_| round(arguments, &binary, &client));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    println!(
        "{} event streams, each on its own key, with {} messages of 256 bytes a second over all, \
         on {} cores. After {duration} s, {cuts} connections a second are cut for {duration} s, \
         and then the broker gets `kill -9`. A stream connects again after a second. Each got \
         exactly what the topic holds for its key, in order. Each figure is the median of {runs} \
         runs, with the range in brackets. Further settings: {settings:?}.\n",
        whole(*streams),
        whole(*rate),
        thread::available_parallelism()?,
    );
    live::print_figures(FIGURES, &rounds);
    Ok(())
}

fn round(arguments: &Arguments, binary: &Path, client: &Client) -> Result<Round> {
    let Arguments { streams, rate, duration, cuts, settings, .. } = arguments;
    let directory = scratch_directory()?;
    let node = Node::new(binary, directory.path()).with([KEEP_FOR_EVER]).with(settings);
    let broker = node.start()?;
    let address = broker.http()?;
    let mut command = client.command("streams", "messages.jsonl");
    command.args(["--address", &address.to_string()]);
    for (flag, value) in [("--streams", streams), ("--rate", rate), ("--cuts", cuts)] {
        command.arg(flag).arg(value.to_string());
    }

    let mut audience = Audience::start(&mut command, directory.path())?;
    let open = Usage::of(broker.pid())?;
    audience.advance::<String>()?;
    pause(*duration)?;
    let calm = Usage::of(broker.pid())?;
    audience.advance::<String>()?;
    pause(*duration)?;
    let cut = Usage::of(broker.pid())?;
    broker.kill();
    let killed_at = Instant::now();
    audience.advance::<String>()?;
    let broker = restart(&node, directory.path(), address)?;
    let restart_seconds = killed_at.elapsed().as_secs_f64();
    let streamed = audience.advance()?;
    Ok(Round { streamed, open, calm, cut, restarted: Usage::of(broker.pid())?, restart_seconds })
}

fn pause(seconds: u64) -> Result<()> {
    let end = Instant::now() + Duration::from_secs(seconds);
    wait_for("a stage's end", Duration::MAX, || Ok((Instant::now() >= end).then_some(())))
}

/// Unlike [`Node::start`], on the web port that the streams know.
fn restart(node: &Node, directory: &Path, address: SocketAddr) -> Result<Process> {
    let others = ["brokerServicePort", "kafkaServicePort", "otlpGrpcPort", "otlpHttpPort"];
    let node = node.clone().with(others.map(|port| format!("{port}=0")));
    let node = node.with(["bindAddress=127.0.0.1", &format!("webServicePort={}", address.port())]);
    let (output, log) = (directory.join(OUTPUT), directory.join(LOG));
    let mut command = node.command(&["serve"]);
    let mut broker =
        Process::spawn(command.stdout(File::create(&output)?).stderr(File::create(&log)?))?;
    wait_for("the restart", STAGE_TIME_MAX, || {
        ensure!(broker.exit_status()?.is_none(), "the broker ended:\n{}", end_of(&log));
        Ok(fs::read_to_string(&output)?.contains(&address.to_string()).then_some(()))
    })?;
    Ok(broker)
}

/// The client, which prints a line at each stage and then waits for one of ours.
struct Audience {
    process: Process,
    orders: PipeWriter,
    directory: PathBuf,
    stage: usize,
}

impl Audience {
    const STAGES: &str = "stages";

    /// Returns once every stream is open.
    fn start(command: &mut Command, directory: &Path) -> Result<Self> {
        let (input, orders) = io::pipe()?;
        command.stdout(File::create(directory.join(Self::STAGES))?);
        let process = Process::spawn_reading(command, input.into())?;
        let mut audience = Self { process, orders, directory: directory.to_owned(), stage: 0 };
        audience.wait_for_stage()?;
        Ok(audience)
    }

    fn advance<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.stage += 1;
        writeln!(self.orders)?;
        let line = self.wait_for_stage()?;
        serde_json::from_str(&line).with_context(|| format!("the client printed {line:?}"))
    }

    fn wait_for_stage(&mut self) -> Result<String> {
        wait_for("the streams' client", STAGE_TIME_MAX, || {
            let has_ended = self.process.exit_status()?.is_some();
            let output = fs::read_to_string(self.directory.join(Self::STAGES))?;
            let line = output.split_inclusive('\n').nth(self.stage);
            let line = line.filter(|line| line.ends_with('\n')).map(str::to_owned);
            let log = || end_of(&self.directory.join(LOG));
            ensure!(
                line.is_some() || !has_ended,
                "the client failed. The broker's log:\n{}",
                log()
            );
            Ok(line)
        })
    }
}
