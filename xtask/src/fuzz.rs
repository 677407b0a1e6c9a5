//! `cargo xtask fuzz`: libFuzzer on the targets of `crates/fuzz`, with stable Rust.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::brokers::end_of;
use crate::process::{Process, Run};
use crate::workspace::{build_with, cargo, root, tools};

const FLAGS: [&str; 4] =
    ["-max_len=32768", "-timeout=30", "-rss_limit_mb=2048", "-print_final_stats=1"];
/// For reading the corpus, which the time limit does not interrupt.
const OVERTIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Arguments {
    /// Without any, all
    targets: Vec<String>,
    /// For each target
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// How many targets to run at once
    #[arg(long, default_value = "2")]
    jobs: std::num::NonZeroUsize,
    /// Run the targets on this input alone, such as one that has made them fail
    #[arg(long, requires = "targets")]
    input: Option<PathBuf>,
}

pub fn run(Arguments { mut targets, seconds, jobs, input }: Arguments) -> Result<()> {
    let mut build = cargo(&["build", "--package", "swarmlog-fuzz", "--profile", "fuzz"]);
    build
        .env("RUSTFLAGS", "--cfg fuzzing")
        .env("RUSTC_WORKSPACE_WRAPPER", root().join("crates/fuzz/instrument"));
    let fuzzer = build_with(&mut build, "bin", "fuzz")?;
    let known = Vec::from_iter(
        Command::new(&fuzzer).env_remove("FUZZ_TARGET").read()?.lines().map(String::from),
    );
    ensure!(
        targets.iter().all(|target| known.contains(target)),
        "the targets are {}",
        known.join(", ")
    );
    if let Some(input) = input {
        return targets.iter().try_for_each(|target| command(&fuzzer, target).arg(&input).run());
    }
    if targets.is_empty() {
        targets = known;
    }
    let mut failed = Vec::new();
    for group in targets.chunks(jobs.get()) {
        let running = group
            .iter()
            .map(|target| start(&fuzzer, target, seconds))
            .collect::<Result<Vec<_>>>()?;
        for (target, (mut process, log)) in group.iter().zip(running) {
            if process.wait(Duration::from_secs(seconds) + OVERTIME)?.success() {
                println!("{target}: {}", summary(&log)?);
            } else {
                println!(
                    "{target} FAILED; this is the end of {}:\n{}",
                    log.display(),
                    end_of(&log)
                );
                failed.push(target.as_str());
            }
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(" "));
    Ok(())
}

fn command(fuzzer: &Path, target: &str) -> Command {
    let mut command = Command::new(fuzzer);
    command.env("FUZZ_TARGET", target).env("RUST_BACKTRACE", "1").args(FLAGS);
    command
}

/// The corpus stays, so that the next run goes on from it.
fn start(fuzzer: &Path, target: &str, seconds: u64) -> Result<(Process, PathBuf)> {
    let folder = tools("fuzz").join(target);
    let (corpus, log) = (folder.join("corpus"), folder.join("log"));
    fs::create_dir_all(&corpus)?;
    let mut command = command(fuzzer, target);
    command
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-artifact_prefix={}/", folder.display()));
    command.arg(&corpus).env("FUZZ_CORPUS", &corpus).stderr(File::create(&log)?);
    Ok((Process::spawn(&mut command)?, log))
}

fn summary(log: &Path) -> Result<String> {
    let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    let after =
        |words: &str| log.rsplit_once(words).and_then(|(_, rest)| rest.split_whitespace().next());
    let [inputs, seconds, branches, peak] =
        ["number_of_executed_units:", " runs in ", " cov: ", "peak_rss_mb:"]
            .map(|words| after(words).unwrap_or("?"));
    Ok(format!("{inputs} inputs in {seconds} s, {branches} branches reached, at most {peak} MB"))
}
