//! `cargo xtask bench`. Progress goes to standard error and Markdown to standard output.

mod auditor;
mod comparison;
mod cost;
mod disk;
mod fan_in;
mod footprint;
mod load;
mod reader;
mod replay;
mod report;
mod spread;
mod year;

use anyhow::Result;
use clap::{Args, Subcommand};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    alone: Option<Alone>,
    #[command(flatten)]
    comparison: comparison::Arguments,
}

#[derive(Subcommand)]
enum Alone {
    /// Measure swarmlog's start time and memory
    Footprint(footprint::Arguments),
    /// Measure live latency during a replay from MinIO, and the replay beside a plain download
    Replay(replay::Arguments),
    /// Count the objects that many topics make, and what reading one of them fetches
    FanIn(fan_in::Arguments),
    /// Measure start time, memory and seeks with a simulated year in the archive
    Year(year::Arguments),
    /// Work out the monthly bill from the corpus
    Cost,
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.alone {
        Some(Alone::Footprint(arguments)) => footprint::run(&arguments),
        Some(Alone::Replay(arguments)) => replay::run(&arguments),
        Some(Alone::FanIn(arguments)) => fan_in::run(&arguments),
        Some(Alone::Year(arguments)) => year::run(&arguments),
        Some(Alone::Cost) => cost::run(),
        None => comparison::run(&arguments.comparison),
    }
}
