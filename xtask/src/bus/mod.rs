//! The bus's conformance suite, against a server for each of its back ends.
//!
//! The servers run side by side, since the suite mostly waits. `memory` and `embedded` need none,
//! and are tested in the step `rust`.

mod targets;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, bail, ensure};

use self::targets::{Site, TARGETS, Target};
use crate::brokers::Broker;
use crate::choice;
use crate::deadline::{interrupted, wait_for};
use crate::process::{Process, Run};
use crate::toolchains::go;
use crate::workspace::{scratch_directory, test_program};

const SUITE_TIME_MAX: Duration = Duration::from_secs(15 * 60);
const REQUEST_TIME_MAX: Duration = Duration::from_secs(10);
/// All of the suite's tests at once.
const TEST_THREADS: &str = "--test-threads=32";
const MOCKS_OWN_TESTS: &str = "rocketmq-mock";

/// Tests the targets that `BUS_TARGETS` names, or all. A failure does not stop the others.
pub fn test() -> Result<()> {
    let names = env::var("BUS_TARGETS").unwrap_or_default();
    let targets = if names.is_empty() { TARGETS.into() } else { choice::named(&TARGETS, &names)? };
    let suite = &test_program("conformance")?;
    let failed = thread::scope(|scope| {
        let mut runs = Vec::new();
        for &(name, target) in &targets {
            runs.push(scope.spawn(move || report(name, || run_against(target, suite))));
        }
        if targets.iter().any(|(name, _)| *name == "rocketmq") {
            runs.push(scope.spawn(|| report(MOCKS_OWN_TESTS, test_the_mock)));
        }
        Vec::from_iter(runs.into_iter().filter_map(|run| run.join().expect("it does not panic")))
    });
    ensure!(!interrupted(), "interrupted");
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

/// Prints in one piece, so that runs do not mix. Returns the name if it has failed.
fn report(name: &str, run: impl FnOnce() -> Result<String>) -> Option<&str> {
    let start = Instant::now();
    let (outcome, seconds) = (run(), start.elapsed().as_secs());
    match &outcome {
        Ok(output) => println!("--- {name} passed in {seconds} s\n{}\n", output.trim()),
        Err(error) => println!("--- {name} FAILED after {seconds} s: {error:#}\n"),
    }
    outcome.is_err().then_some(name)
}

/// They show that Apache's own client works with it.
fn test_the_mock() -> Result<String> {
    go("interop/rocketmq").args(["test", "-count=1", "-timeout=10m"]).run()?;
    Ok("Apache's Go client works with the mock".into())
}

/// Returns what the suite has printed.
fn run_against(target: Target, suite: &Path) -> Result<String> {
    let scratch = scratch_directory()?;
    let site = target(scratch.path())?;
    let mut broker = Some((site.start)()?);
    let control = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    control.set_nonblocking(true)?;
    let log = scratch.path().join("suite");
    let output = File::create(&log)?;
    let mut process = Process::spawn(
        Command::new(suite)
            .args(["--include-ignored", "--skip", "embedded::", "--show-output", TEST_THREADS])
            .args(site.login.is_empty().then_some("--skip=login::"))
            // No login of the user's may reach these servers.
            .env_clear()
            .env("SWARMLOG_BUS", site.kind)
            .env("SWARMLOG_BUS_ADDRESS", &site.address)
            .envs(site.login.iter().cloned())
            .env("SWARMLOG_BUS_CONTROL", control.local_addr()?.to_string())
            .stdout(output.try_clone()?)
            .stderr(output),
    )?;
    let status = wait_for("the suite", SUITE_TIME_MAX, || {
        match control.accept() {
            Ok((request, _)) => obey(request, &site, &mut broker)?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        broker.as_mut().map(Broker::ensure_running).transpose()?;
        process.exit_status()
    });
    let output = fs::read_to_string(log)?;
    match status {
        Ok(status) if status.success() => Ok(summary(&output)),
        Ok(status) => {
            let log = broker.as_ref().map(Broker::end_of_log).unwrap_or_default();
            // What the other tests have printed would bury the cause.
            let output = output.split_once("\nfailures:\n").map_or(&*output, |(_, rest)| rest);
            bail!("the suite ended with {status}:\n{output}\nThe broker's log ends:\n{log}")
        }
        Err(error) => bail!("{error:#}\n{output}"),
    }
}

/// The protocol is described in the suite's `outage.rs`.
fn obey(mut request: TcpStream, site: &Site, broker: &mut Option<Broker>) -> Result<()> {
    request.set_nonblocking(false)?;
    request.set_read_timeout(Some(REQUEST_TIME_MAX))?;
    let mut line = String::new();
    BufReader::new(&request).read_line(&mut line)?;
    match (line.trim(), broker.take()) {
        ("stop", Some(running)) if site.survives_a_kill => running.kill(),
        ("stop", Some(running)) => running.terminate()?,
        ("start", None) => *broker = Some((site.start)()?),
        _ => bail!("the suite has asked for {line:?} out of turn"),
    }
    Ok(request.write_all(b"done\n")?)
}

fn summary(output: &str) -> String {
    let is_shown = |line: &&str| {
        line.starts_with("login:")
            || line.starts_with("restart:")
            || line.starts_with("test result:")
    };
    Vec::from_iter(output.lines().filter(is_shown)).join("\n")
}
