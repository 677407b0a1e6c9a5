//! `cargo xtask bench`. Progress goes to standard error and Markdown to standard output.

mod auditor;
mod backlog;
mod charts;
mod comparison;
mod contender;
mod cost;
mod disk;
mod failover;
mod fan_in;
mod footprint;
mod live;
mod load;
mod otlp;
mod reader;
mod replay;
mod report;
mod spread;
mod stalled;
mod streams;
mod sustained;
mod tenants;
mod trace;
mod tuning;
mod web;
mod year;

use anyhow::Result;
use clap::{Args, Subcommand};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    special: Option<Special>,
    #[command(flatten)]
    comparison: comparison::Arguments,
}

#[derive(Subcommand)]
enum Special {
    /// Show what a tuned Kafka producer buys over one uncompressed message at a time
    Tuning(comparison::Method),
    /// Hold a million messages a second for five minutes, and watch the archive's lag and the memory
    Sustained(sustained::Arguments),
    /// Measure swarmlog's start time and memory
    Footprint(footprint::Arguments),
    /// Measure live latency during a replay from MinIO, and the replay beside a plain download
    Replay(replay::Arguments),
    /// Measure one tenant's latency while another floods past its quota
    Tenants(tenants::Arguments),
    /// Measure memory and live latency with a million delayed messages, and check them after a kill
    Delayed {
        #[command(flatten)]
        arguments: backlog::Arguments,
        #[command(flatten)]
        delays: backlog::Delays,
    },
    /// Measure the same with a million holes in a cursor
    Holes(backlog::Arguments),
    /// Measure the other keys' rate, and memory, while one Key_Shared consumer is stalled
    Stalled(stalled::Arguments),
    /// Measure how long a cluster's writes pause for a crash and a stop, and a new broker's start
    Failover(failover::Arguments),
    /// Count the objects that many topics make, and what reading one of them fetches
    FanIn(fan_in::Arguments),
    /// Measure start time, memory and seeks with a simulated year in the archive
    Year(year::Arguments),
    /// Work out the monthly bill from the corpus
    Cost,
    /// Measure OTLP ingest beside the OpenTelemetry Collector writing to a file
    Otlp(otlp::Arguments),
    /// Measure the time and the requests that finding one trace in MinIO takes, with cold caches
    Trace(trace::Arguments),
    /// Measure the memory of many event streams, and check them across cuts and a kill
    Streams(streams::Arguments),
    /// Draw the charts of docs/performance.md anew from its tables
    Charts,
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.special {
        Some(Special::Tuning(method)) => tuning::run(&method),
        Some(Special::Sustained(arguments)) => sustained::run(&arguments),
        Some(Special::Footprint(arguments)) => footprint::run(&arguments),
        Some(Special::Replay(arguments)) => replay::run(&arguments),
        Some(Special::Tenants(arguments)) => tenants::run(&arguments),
        Some(Special::Delayed { arguments, delays }) => {
            backlog::run(backlog::Kind::Delayed(delays), &arguments)
        }
        Some(Special::Holes(arguments)) => backlog::run(backlog::Kind::Holes, &arguments),
        Some(Special::Stalled(arguments)) => stalled::run(&arguments),
        Some(Special::Failover(arguments)) => failover::run(&arguments),
        Some(Special::FanIn(arguments)) => fan_in::run(&arguments),
        Some(Special::Year(arguments)) => year::run(&arguments),
        Some(Special::Cost) => cost::run(),
        Some(Special::Otlp(arguments)) => otlp::run(&arguments),
        Some(Special::Trace(arguments)) => trace::run(&arguments),
        Some(Special::Streams(arguments)) => streams::run(&arguments),
        Some(Special::Charts) => charts::run(),
        None => comparison::run(&arguments.comparison),
    }
}
