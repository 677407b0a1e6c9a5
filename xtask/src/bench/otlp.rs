//! OTLP ingest, beside the OpenTelemetry Collector writing the same requests to a file.

mod collector;

use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};

use self::collector::Collector;
use super::live::Figure;
use super::spread::{Spread, cell, figure};
use super::web::{Client, Sent, Transport, archived_spans, otlp_url};
use crate::brokers::archive::KEEP_FOR_EVER;
use crate::brokers::swarmlog::Node;
use crate::usage::Usage;
use crate::workspace::{scratch_directory, swarmlog_binary};

const HEADER: &str = "| Transport | Figure | swarmlog | Collector, JSON | Ratio \
    | Collector, protobuf | Ratio |\n|---|---|--:|--:|--:|--:|--:|";

#[derive(Args)]
pub struct Arguments {
    /// OTLP protobuf sent in each run
    #[arg(long, default_value_t = 0.5)]
    gigabytes: f64,
    /// Runs of each measurement
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// How the requests travel
    #[arg(long, value_delimiter = ',', default_value = "http,grpc")]
    transports: Vec<Transport>,
    /// The Collector's GOGC, which trades memory for CPU time
    #[arg(long, default_value_t = 400)]
    gogc: u32,
    /// A setting for the broker
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

struct Round {
    sent: Sent,
    cpu_seconds: f64,
    peak_mb: f64,
    stored_bytes: u64,
}

const FIGURES: &[Figure<Round>] = &[
    ("Spans per CPU-second", |round| round.sent.spans as f64 / round.cpu_seconds),
    ("Spans a second", |round| round.sent.spans as f64 / round.sent.seconds),
    ("Peak MB", |round| round.peak_mb),
    ("Bytes stored, a span", |round| round.stored_bytes as f64 / round.sent.spans as f64),
    ("Requests refused for overload, and repeated", |round| round.sent.refusals as f64),
];

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { gigabytes, runs, transports, gogc, settings } = arguments;
    ensure!(*gigabytes >= 0.01, "--gigabytes must be 0.01 or more, so that a trace is whole");
    let bench = Bench { arguments, binary: swarmlog_binary("release")?, client: Client::build()? };
    collector::build()?;
    println!(
        "{} GB of uncompressed protobuf requests of 512 spans, four in flight, on {} cores. \
         swarmlog syncs before it answers, and its CPU time includes archiving everything. The \
         Collector has no processor, queue, compression or telemetry, does not sync, and runs \
         with GOGC={gogc}. Each figure is the median of {runs} runs, with the range in brackets. \
         Further settings: {settings:?}.\n\n{HEADER}",
        figure(*gigabytes),
        thread::available_parallelism()?,
    );
    for &transport in transports {
        let (mut ours, mut json, mut protobuf) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..*runs {
            ours.push(bench.swarmlog(transport)?);
            json.push(bench.collector(transport, "json")?);
            protobuf.push(bench.collector(transport, "proto")?);
        }
        print_rows(transport, &ours, [&json, &protobuf]);
    }
    Ok(())
}

fn print_rows(transport: Transport, ours: &[Round], peers: [&[Round]; 2]) {
    let name = if transport == Transport::Grpc { "gRPC" } else { "HTTP" };
    for (title, value) in FIGURES {
        let median = |rounds: &[Round]| Some(Spread::of(rounds.iter().map(value))?.median);
        let [json, protobuf] = peers.map(|peer| {
            let ratio = median(ours).zip(median(peer)).map(|(ours, peer)| ours / peer);
            let ratio = ratio.filter(|ratio| ratio.is_finite()).map(|ratio| figure(ratio) + "×");
            format!("{} | {}", cell(peer.iter().map(value)), ratio.unwrap_or_default())
        });
        println!("| {name} | {title} | {} | {json} | {protobuf} |", cell(ours.iter().map(value)));
    }
}

struct Bench<'a> {
    arguments: &'a Arguments,
    binary: PathBuf,
    client: Client,
}

impl Bench<'_> {
    fn send(&self, url: &str, transport: Transport) -> Result<Sent> {
        self.client.send(url, transport, 0, (self.arguments.gigabytes * 1e9) as u64)
    }

    fn swarmlog(&self, transport: Transport) -> Result<Round> {
        let directory = scratch_directory()?;
        let node = Node::new(&self.binary, directory.path());
        let node = node.with([KEEP_FOR_EVER]).with(&self.arguments.settings);
        let mut broker = node.start()?;
        let before = Usage::of(broker.pid())?;
        let sent = self.send(&otlp_url(directory.path(), transport)?, transport);
        broker.ensure_running()?;
        let sent = sent?;
        node.flush()?;
        let after = Usage::of(broker.pid())?;

        self.client.fetch(&broker, sent.requests, 0)?;
        let stored_bytes = node.objects()?.iter().map(|object| object.stored_bytes).sum();
        Round::checked("swarmlog", sent, [before, after], archived_spans(&node)?, stored_bytes)
    }

    fn collector(&self, transport: Transport, format: &str) -> Result<Round> {
        let directory = scratch_directory()?;
        let file = directory.path().join("spans");
        let collector = Collector::start(&file, format, self.arguments.gogc)?;
        let before = Usage::of(collector.pid())?;
        let sent = self.send(&collector.url(transport), transport)?;
        let after = Usage::of(collector.pid())?;
        collector.terminate()?;

        let (held, stored_bytes) = (self.client.count(&file, format)?, fs::metadata(&file)?.len());
        let name = format!("the Collector with {format}");
        Round::checked(&name, sent, [before, after], held, stored_bytes)
    }
}

impl Round {
    fn checked(
        name: &str,
        sent: Sent,
        [before, after]: [Usage; 2],
        spans_held: u64,
        stored_bytes: u64,
    ) -> Result<Self> {
        ensure!(spans_held == sent.spans, "{name} holds {spans_held} of {} spans", sent.spans);
        let cpu_seconds = after.cpu_seconds - before.cpu_seconds;
        eprintln!("{name}: {} spans per CPU-second", figure(sent.spans as f64 / cpu_seconds));
        Ok(Self { sent, cpu_seconds, peak_mb: after.peak_mb, stored_bytes })
    }
}
