//! The project's own commands: every check, the hunts for faults, and benchmarks beside the peers.
//!
//! Whatever they fetch or build, other than Rust, goes into the ignored folder `.tools`.

mod bench;
mod brokers;
mod bus;
mod checks;
mod choice;
mod cluster;
mod corpus;
mod deadline;
mod fuzz;
mod peer;
mod process;
mod soak;
mod toolchains;
mod usage;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::process::Run;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every check, or the named ones, installing the clients they need
    Test { steps: Vec<checks::Step> },
    /// Run the simulator with these arguments
    #[command(disable_help_flag = true)]
    Sim {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Feed the parsers changed inputs, guided by the branches that they reach
    Fuzz(fuzz::Arguments),
    /// Keep the real binary under load from stock clients and random faults, and check what they saw
    Soak(soak::Arguments),
    /// Measure swarmlog beside Apache Pulsar or Apache Kafka
    Bench(bench::Arguments),
    /// Run ZooKeeper, four bookies, MinIO and three brokers until Ctrl-C or SIGTERM
    Cluster,
    /// Run a peer on an empty directory until Ctrl-C or SIGTERM
    Peer {
        #[arg(default_value = "pulsar")]
        peer: peer::Peer,
    },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<ExitCode> {
    deadline::watch_for_interrupts()?;
    match task {
        Task::Test { steps } => return checks::run(&steps),
        Task::Sim { arguments } => workspace::simulator().args(arguments).run()?,
        Task::Fuzz(arguments) => fuzz::run(arguments)?,
        Task::Soak(arguments) => soak::run(&arguments)?,
        Task::Bench(arguments) => bench::run(arguments)?,
        Task::Cluster => cluster::serve()?,
        Task::Peer { peer } => peer::serve(peer)?,
    }
    Ok(ExitCode::SUCCESS)
}
