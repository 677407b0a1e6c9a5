//! The project's own commands: every check, the simulator, and benchmarks beside a real Pulsar.
//!
//! Whatever they fetch or build, other than Rust, goes into the ignored folder `.tools`.

mod bench;
mod brokers;
mod checks;
mod corpus;
mod deadline;
mod process;
mod toolchains;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::brokers::pulsar::{Pulsar, Tuning};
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
    /// Measure swarmlog beside Apache Pulsar
    Bench(bench::Arguments),
    /// Run Apache Pulsar on an empty directory until Ctrl-C or SIGTERM
    Peer,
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
        Task::Bench(arguments) => bench::run(arguments)?,
        Task::Peer => serve_peer()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn serve_peer() -> Result<()> {
    let pulsar = Pulsar::install()?;
    let directory = workspace::scratch_directory()?;
    let mut broker = pulsar.start(directory.path(), Tuning::Throughput)?;
    println!("pulsar: {}\nhttp: http://{}\npid: {}", broker.url, broker.http, broker.pid());
    while !deadline::interrupted() {
        broker.ensure_running()?;
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    Ok(())
}
