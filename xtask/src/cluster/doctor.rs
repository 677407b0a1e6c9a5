//! `swarmlog doctor` and `swarmlog bookies list` on a cluster that is unwell.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde_json::Value;

use super::fleet::{Fleet, Ran};
use super::{Stage, eventually};
use crate::brokers::archive::ONE_BUNDLE;
use crate::brokers::swarmlog::Node;

/// So short that an owner is fenced every few seconds.
const HASTY: &str = "metadataStoreSessionTimeoutMillis=1500";
const FENCINGS_MAX: usize = 12;

pub fn explains_bookies_and_fencing(stage: &mut Stage) -> Result<()> {
    stage.storage.rig.add_bookie(&["forceReadOnlyBookie=true"]);
    let healthy = doctor(stage, "")?.output()?;
    ensure!(healthy.contains("bookies") && fencing_complaint(&healthy).is_none(), "{healthy}");
    too_few_writable_bookies(stage)?;

    let mut fleet = Fleet::start(stage.node().with([ONE_BUNDLE, HASTY]), 2)?;
    let listing: Value = serde_json::from_str(&fleet.ask(0, "bookies list")?)?;
    let listed = listing["bookies"].as_array().context("it has no list")?;
    let writable = listed.iter().filter(|bookie| bookie["writable"] == true).count();
    ensure!((listed.len(), writable) == (5, 4), "{listing}");
    for address in stage.storage.addresses() {
        ensure!(
            listed.iter().any(|bookie| bookie["address"] == *address),
            "{address} is not in {listing}"
        );
    }
    frequent_fencing(stage, &mut fleet)
}

/// Five are listed, and four of them are writable.
fn too_few_writable_bookies(stage: &Stage) -> Result<()> {
    let ran = doctor(stage, "managedLedgerDefaultEnsembleSize=5")?;
    let failure =
        ran.stdout.lines().find(|line| line.starts_with("FAIL") && line.contains("writable"));
    let failure =
        failure.with_context(|| format!("no failure is about writable bookies: {ran:?}"))?;
    let words: Vec<_> = failure.split(|letter: char| !letter.is_alphanumeric()).collect();
    let has_all =
        ["4", "5", "managedLedgerDefaultEnsembleSize"].iter().all(|it| words.contains(it));
    ensure!(has_all, "it lacks how many there are, are needed, or what to change: {failure}");
    ensure!(!ran.is_success, "it ends with success after: {failure}");
    Ok(())
}

/// Each owner in turn is frozen until the other has fenced it.
fn frequent_fencing(stage: &Stage, fleet: &mut Fleet) -> Result<()> {
    let produce =
        |fleet: &Fleet| eventually("a receipt", || fleet.ask(0, "produce t --messages x"));
    produce(fleet)?;
    for round in 1..=FENCINGS_MAX {
        let owner = fleet.take(&fleet.owner("t")?)?;
        owner.signal(Signal::STOP)?;
        fleet.await_agreement()?;
        fleet.owner("t")?;
        produce(fleet)?;
        owner.signal(Signal::CONT)?;
        fleet.brokers.push(owner);
        fleet.await_agreement()?;

        if let Some(line) = fencing_complaint(&doctor(stage, HASTY)?.stdout) {
            eprintln!("after {round} fencings: {line}");
            ensure!(line.contains("metadataStoreSessionTimeoutMillis"), "it names no remedy");
            return Ok(());
        }
    }
    bail!("the doctor says nothing of {FENCINGS_MAX} fencings")
}

fn fencing_complaint(report: &str) -> Option<&str> {
    report.lines().find(|line| !line.starts_with("ok") && line.contains("fenc"))
}

/// Checks a broker's file for this cluster, with one further line.
fn doctor(stage: &Stage, setting: &str) -> Result<Ran> {
    let (file, uri) = (stage.directory.join("doctor.conf"), stage.storage.rig.metadata_uri());
    let ports =
        "brokerServicePort=0\nwebServicePort=0\nkafkaServicePort=0\notlpGrpcPort=\notlpHttpPort=";
    let cluster = format!("bookkeeperMetadataServiceUri={uri}\nadvertisedAddress=127.0.0.1");
    fs::write(&file, format!("{ports}\n{cluster}\n{setting}\n"))?;
    let node = Node::without_disk(&stage.binary, &stage.directory).with_config(&file);
    Ran::of(&mut node.command(&["doctor"]), "")
}
