//! The `swarmlog` command.

mod admin;
mod allocator;
mod amount;
mod archive;
mod bench;
mod consume;
mod demo;
mod doctor;
mod endpoint;
mod node;
mod print;
mod produce;
mod progress;
mod replay;
mod rest;
mod salvage;
mod serve;
mod spelling;
mod summary;
mod terminal;
mod tokens;
mod trace;
mod units;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// The event hub for large multi-agent AI systems.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker
    Serve(node::Setup),
    /// Run a broker with simulated agents, to try the console
    #[command(mut_arg("data_dir", |flag| flag.help(demo::DATA_DIR_HELP)))]
    Demo(node::Setup),
    /// Send messages to a topic, and wait until they are durable
    Produce(produce::Arguments),
    /// Print the messages of a topic
    Consume(consume::Arguments),
    /// Print or republish what a topic holds for a range of time, and then end
    Replay(replay::Arguments),
    /// Print an agent's run as a tree of its spans, with times and tokens
    Trace(trace::Arguments),
    /// Inspect, flush, verify or restore the archive, or work out what it costs
    #[command(subcommand)]
    Archive(archive::Command),
    /// With the broker stopped, report what is damaged in both tiers, and save the rest
    Salvage(salvage::Arguments),
    #[command(flatten)]
    Admin(admin::Invocation),
    /// Make keys and tokens, and look into tokens
    #[command(subcommand)]
    Tokens(tokens::Command),
    /// Check a broker's settings or a client's, and name the cause and remedy of each fault
    Doctor(doctor::Arguments),
    /// Put any Pulsar or Kafka broker under load, and measure it; its topics and data stay there
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    allocator::return_memory_soon();
    let words = spelling::double_dashes(&Arguments::command(), std::env::args_os().collect());
    let result = match Arguments::parse_from(words).command {
        Command::Serve(setup) => serve::run(&setup),
        Command::Demo(setup) => demo::run(setup),
        Command::Produce(arguments) => run_client(produce::run(arguments)),
        Command::Consume(arguments) => run_client(consume::run(arguments)),
        Command::Replay(arguments) => run_client(replay::run(arguments)),
        Command::Trace(arguments) => run_client(trace::run(arguments)),
        Command::Archive(command) => archive::run(command),
        Command::Salvage(arguments) => salvage::run(&arguments),
        Command::Admin(invocation) => invocation.run(),
        Command::Tokens(command) => tokens::run(command),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Bench(arguments) => run_client(bench::run(arguments)),
    };
    result.map_or_else(
        |error| {
            // `eprintln!` would panic if the log lies on the disk that has just failed.
            _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run_client(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // A write to a pipe that nobody reads may never end.
    runtime.shutdown_background();
    result
}
