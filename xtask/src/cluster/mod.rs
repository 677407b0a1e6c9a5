//! Brokers on real ZooKeeper, bookies and MinIO: to try things against, and to test.
//!
//! The tests are scenarios that take turns on one set of servers, because JVMs are slow to start.
//! Each begins with an empty cluster and brokers of its own. They print times, and assert none.

mod admin;
pub mod brokers_fail;
mod doctor;
mod fleet;
mod ledgers;
pub mod load;
mod operations;
mod stage;
mod storage;
mod storage_fails;
mod suites;

use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, ensure};
use swarmlog_minio::Minio;
use swarmlog_rig::Tuning;

pub use self::stage::Stage;
pub use self::storage::Storage;
use crate::brokers::archive::BUCKET;
use crate::choice;
use crate::deadline::{interrupted, wait_for};
use crate::workspace::swarmlog_binary;

/// The brokers' default.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const PATIENCE: Duration = Duration::from_secs(90);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

type Scenario = fn(&mut Stage) -> Result<()>;

/// These run only when asked for, which keeps CI short.
const SLOW: [&str; 2] = ["java", "zookeeper-outage"];
const SCENARIOS: [(&str, Scenario); 23] = [
    ("config", operations::sample_config),
    ("admin", admin::any_broker_answers),
    ("policies", admin::policies_hold_everywhere),
    ("python", suites::python),
    ("go", suites::go),
    ("java", suites::java),
    ("crash", |stage| brokers_fail::crash(stage).map(drop)),
    ("frozen-owner", brokers_fail::frozen_owner),
    ("cut-off", brokers_fail::cut_off_from_zookeeper),
    ("graceful-stop", |stage| brokers_fail::graceful_stop(stage).map(drop)),
    ("new-broker", |stage| brokers_fail::new_broker(stage).map(drop)),
    ("rolling-restart", brokers_fail::rolling_restart),
    ("killed-bookie", storage_fails::killed_bookie),
    ("frozen-bookie", storage_fails::frozen_bookie),
    ("zookeeper-restart", storage_fails::zookeeper_restart),
    ("zookeeper-outage", storage_fails::long_zookeeper_outage),
    ("shell", ledgers::the_shell_reads_them),
    ("auto-recovery", ledgers::auto_recovery_restores_them),
    ("many-topics", operations::many_topics),
    ("archive", operations::archive_and_retention),
    ("restore", operations::restore_from_a_single_node),
    ("salvage", operations::salvage),
    ("doctor", doctor::explains_bookies_and_fencing),
];

/// `cargo xtask cluster`
pub fn serve() -> Result<()> {
    Stage::set_up(swarmlog_binary("dev")?, Tuning::QuickStart)?.play("serve", |stage| {
        let (fleet, rig) = (stage.fleet(3, &[])?, &stage.storage.rig);
        println!("zookeeper: {} (pid {})", rig.zookeeper.address(), rig.zookeeper.pid());
        for bookie in &rig.bookies {
            println!("bookie: {} (pid {})", bookie.address(), bookie.pid());
        }
        let (endpoint, id, secret) = (stage.minio.endpoint(), Minio::KEY_ID, Minio::SECRET);
        println!("minio: {endpoint} (bucket {BUCKET}, key {id}, secret {secret})");
        for broker in &fleet.brokers {
            print!("\nbroker: pid {}\n{}", broker.pid(), broker.address_lines());
        }
        println!("\nlogs: {}", stage.directory.display());
        // A server that ends is no error, since killing one is a thing to try.
        while !interrupted() {
            thread::sleep(RETRY_PAUSE);
        }
        Ok(())
    })
}

/// Plays the scenarios that `CLUSTER_TESTS` names, or all. A failure does not stop the later ones.
pub fn test() -> Result<()> {
    let scenarios = selected(&env::var("CLUSTER_TESTS").unwrap_or_default())?;
    let mut stage = Stage::set_up(swarmlog_binary("dev")?, Tuning::QuickStart)?;
    let mut failed = Vec::new();
    for (name, scenario) in scenarios {
        let start = Instant::now();
        println!("--- {name}");
        let outcome = stage.play(name, scenario);
        ensure!(!interrupted(), "interrupted");
        match outcome {
            Ok(()) => println!("passed in {} s", start.elapsed().as_secs()),
            Err(error) => {
                println!("FAILED after {} s: {error:#}", start.elapsed().as_secs());
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "these failed: CLUSTER_TESTS={}", failed.join(","));
    Ok(())
}

fn selected(names: &str) -> Result<Vec<(&'static str, Scenario)>> {
    if ["", "all"].contains(&names) {
        let is_wanted = |(name, _): &(&str, _)| names == "all" || !SLOW.contains(name);
        return Ok(SCENARIOS.into_iter().filter(is_wanted).collect());
    }
    choice::named(&SCENARIOS, names)
}

/// Tries until it succeeds, and in the end reports why it last failed.
fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut failure = String::new();
    let outcome = wait_for(what, PATIENCE, || {
        let outcome = attempt().inspect_err(|error| {
            failure = format!("{error:#}");
            thread::sleep(RETRY_PAUSE);
        });
        Ok(outcome.ok())
    });
    outcome.map_err(|error| anyhow::anyhow!("{error}: {failure}"))
}
