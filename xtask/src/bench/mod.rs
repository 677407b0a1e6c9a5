//! `cargo xtask bench`. Progress goes to standard error and Markdown to standard output.

mod comparison;
mod disk;
mod footprint;
mod load;
mod report;
mod spread;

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
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.alone {
        Some(Alone::Footprint(arguments)) => footprint::run(&arguments),
        None => comparison::run(&arguments.comparison),
    }
}
