//! Runs many seeds of the simulator, or one again.

use std::process::ExitCode;
use std::thread;

use clap::Parser;
use parking_lot::Mutex;
use swarmlog_sim::{Plant, QuorumSummary, Summary, simulate, simulate_quorums};

/// Most of the time would otherwise go into having pages cleared.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run only this seed, and print each event
    #[arg(long)]
    seed: Option<u64>,
    /// Put a bug in, to see the simulator catch it
    #[arg(long, value_enum, default_value = "nothing")]
    plant: Plant,
    /// How many seeds to run at once [default: one for each core]
    #[arg(long)]
    jobs: Option<std::num::NonZeroUsize>,
}

#[derive(Default)]
struct Totals {
    world: Summary,
    on_bookies: QuorumSummary,
    passed: u64,
    failed: u64,
}

fn main() -> ExitCode {
    let Arguments { seeds, from, seed, plant, jobs } = Arguments::parse();
    let (first, count) = seed.map_or((from, seeds), |seed| (seed, 1));
    let (seeds, totals) = (Mutex::new(first..first.saturating_add(count)), Mutex::default());
    let next_seed = || seeds.lock().next();
    thread::scope(|scope| {
        for _ in 0..jobs.or(thread::available_parallelism().ok()).map_or(1, usize::from) {
            scope.spawn(|| {
                std::iter::from_fn(next_seed)
                    .for_each(|one| run(one, plant, seed.is_some(), &totals))
            });
        }
    });
    let Totals { world, on_bookies, passed, failed } = totals.into_inner();
    println!("{world}");
    println!("{on_bookies}");
    println!("seeds: {passed} passed, {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(seed: u64, plant: Plant, prints_events: bool, totals: &Mutex<Totals>) {
    let run = std::panic::catch_unwind(|| {
        let quorums = simulate_quorums(seed, plant, prints_events)?;
        Ok::<_, String>((simulate(seed, plant, prints_events)?, quorums))
    });
    let mut totals = totals.lock();
    match run.unwrap_or_else(|_| Err("an assertion failed".into())) {
        Ok((summary, quorums)) => {
            totals.on_bookies.add(&quorums);
            totals.world.add(summary);
            totals.passed += 1;
        }
        Err(violation) => {
            println!("{violation}; replay it with: cargo xtask sim --seed {seed}");
            totals.failed += 1;
        }
    }
}
