//! A cluster in everyday use: its sample settings, many topics, the archive, and moving in.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::fleet::{Fleet, Ran, client_command};
use super::ledgers::{ensure_lines, lines, listed_by_the_shell};
use super::load::{Clients, Load};
use super::{Stage, eventually};
use crate::brokers::archive::{BUCKET, NO_HOT_COPY};
use crate::brokers::swarmlog::Node;
use crate::process::Run;
use crate::workspace::root;

/// For a checkout that has no sample beside it.
const STAND_IN: &str = "\
brokerServicePort=6650
webServicePort=8080
advertisedAddress=127.0.0.1
bookkeeperMetadataServiceUri=zk://127.0.0.1:2181
managedLedgerDefaultEnsembleSize=2
managedLedgerDefaultWriteQuorum=2
managedLedgerDefaultAckQuorum=2
managedLedgerOffloadAutoTriggerSizeThresholdBytes=0
defaultRetentionTimeInMinutes=10080
";
const SAMPLE_ZOOKEEPER: &str = "127.0.0.1:2181";
const TOPICS: usize = 100_000;
/// A bundle's log and its checkpoints take ledgers by their bytes, whatever the topics.
const NEW_LEDGERS_MAX: usize = 50;

/// Only its ports are changed. It names no bucket, so all must stay on the bookies.
pub fn sample_config(stage: &mut Stage) -> Result<()> {
    let sample = fs::read_to_string(root().join("../shared/configs/cluster.conf"));
    let sample = sample.as_deref().unwrap_or(STAND_IN);
    ensure!(sample.contains(SAMPLE_ZOOKEEPER), "the sample names another ZooKeeper");
    let file = stage.directory.join("cluster.conf");
    fs::write(&file, sample.replace(SAMPLE_ZOOKEEPER, &stage.storage.rig.zookeeper.address()))?;
    let node = Node::without_disk(&stage.binary, &stage.directory).with_config(&file);
    let node = node.with(["brokerServicePort=0", "webServicePort=0", "kafkaServicePort=0"]);
    Ran::of(&mut node.command(&["doctor"]), "")?.output()?;

    let mut fleet = Fleet::start(node, 3)?;
    let log = fleet.brokers[0].log()?;
    let says_so = log.lines().any(|line| line.contains("bucket") && line.contains("bookies"));
    ensure!(says_so, "the broker does not say that without a bucket data stays on the bookies");
    fleet.ask(0, "namespaces set-deduplication public/default --enable")?;
    let mut load = Load::start(stage, &fleet, Clients::Alert)?;
    fleet.take(&load.busiest_owner(&fleet)?)?.terminate()?;
    load.await_progress("after a hand-over")?;
    load.finish()?;
    for (id, metadata) in listed_by_the_shell(&stage.storage.rig)? {
        let quorums = "ensembleSize=2, writeQuorumSize=2, ackQuorumSize=2";
        ensure!(metadata.contains(quorums), "ledger {id} is {metadata}");
    }
    fleet.finish()
}

pub fn many_topics(stage: &mut Stage) -> Result<()> {
    let fleet = stage.fleet(3, &[])?;
    let create = |count| fleet.command(0, &format!("bench subscribe --topics {count}"))?.read();
    // These put every bundle to use.
    create(200)?;
    let storage = &stage.storage;
    let (nodes, ledgers) = (storage.brokers_nodes()?, storage.ledgers()?.len());
    create(TOPICS)?;
    let listed = fleet.ask(1, "topics list public/default")?.lines().count();
    ensure!(listed >= TOPICS, "only {listed} topics are listed");

    let mut now = storage.brokers_nodes()?;
    eprintln!("the brokers have {} nodes in ZooKeeper, and had {}", now.len(), nodes.len());
    let has_grown = now.len() > nodes.len();
    now.retain(|node| !nodes.contains(node));
    ensure!(!has_grown, "there are new nodes, such as {:?}", &now[..now.len().min(5)]);
    let new_ledgers = storage.ledgers()?.len().saturating_sub(ledgers);
    ensure!(new_ledgers <= NEW_LEDGERS_MAX, "there are {new_ledgers} more ledgers");
    fleet.finish()
}

pub fn archive_and_retention(stage: &mut Stage) -> Result<()> {
    let node = stage.archiving(stage.node()).with([
        NO_HOT_COPY,
        "managedLedgerMaxSizePerLedgerMbytes=1",
        "retentionCheckIntervalInSeconds=1",
    ]);
    let mut fleet = Fleet::start(node.clone(), 3)?;
    let topics: Vec<_> = (0..8).map(|number| format!("events-{number}")).collect();
    for topic in &topics {
        fleet.run(0, &format!("produce {topic}"), &lines(0..1000))?.output()?;
    }
    fleet.flush(1)?;
    let archived = node.topics()?;
    let whole = archived.iter().filter(|topic| topic.messages == 1000).count();
    ensure!(whole == topics.len(), "a flush at one broker has archived {whole} topics");
    eventually("the ledgers to leave the bookies", || {
        for broker in &fleet.brokers {
            ensure!(broker.metrics()?.hot_bytes == 0, "the hot tier is not empty");
        }
        let (ledgers, bundles) = (stage.storage.ledgers()?.len(), fleet.bundles()?.len());
        // An open ledger, and a checkpoint with its successor.
        ensure!(ledgers <= 3 * bundles, "{bundles} bundles have {ledgers} ledgers");
        Ok(())
    })?;

    // A new owner reads across the tiers, and archives on.
    fleet.run(0, "produce events-0", &lines(1000..1100))?.output()?;
    fleet.take(&fleet.owner("events-0")?)?.terminate()?;
    ensure_lines(&eventually("a new owner", || fleet.ask(0, "replay events-0"))?, 0..1100)?;
    fleet.ask(0, "topics set-retention events-1 --time 0 --size 0")?;
    fleet.ask(1, "topics delete events-2")?;
    eventually("retention", || {
        fleet.flush(0)?;
        let left: u64 = node.topics()?.iter().map(|topic| topic.messages).sum();
        ensure!(left == 6100, "the archive holds {left} messages");
        Ok(())
    })?;
    ensure_lines(&fleet.ask(1, "replay events-1")?, 0..0)?;
    Ran::of(&mut node.command(&["archive", "verify"]), "")?.output()?;
    fleet.finish()
}

pub fn restore_from_a_single_node(stage: &mut Stage) -> Result<()> {
    let single = stage.archiving(Node::new(&stage.binary, &stage.directory.join("single")));
    let broker = single.start()?;
    let run = |words, input: &str| {
        Ran::of(&mut client_command(&single, &broker, words)?, input)?.output()
    };
    for words in [
        "tenants create acme",
        "namespaces create acme/agents",
        "namespaces set-message-ttl acme/agents --messageTTL 86400",
        "topics create-partitioned-topic acme/agents/split -p 6",
    ] {
        run(words, "")?;
    }
    run("produce acme/agents/split", &lines(0..300))?;
    run("produce plain", &lines(0..500))?;
    run("consume plain -s audit -n 123", "")?;
    let questions = [
        "replay plain --jsonl",
        "replay acme/agents/split --jsonl",
        "topics get-partitioned-topic-metadata acme/agents/split",
        "namespaces get-message-ttl acme/agents",
    ];
    let answers = questions.iter().map(|words| run(words, "")).collect::<Result<Vec<_>>>()?;
    single.flush()?;
    broker.terminate()?;

    let node = stage.archiving(stage.node());
    let restore = || Ran::of(&mut node.command(&["archive", "restore"]), "");
    let report = restore()?.output()?;
    ensure!(report.contains("800 messages") && !report.contains("lost:"), "{report}");
    let mut fleet = Fleet::start(node.clone(), 3)?;
    for (index, (words, answer)) in questions.iter().zip(answers).enumerate() {
        ensure!(fleet.ask(index % 3, words)? == answer, "`{words}` has another answer");
    }
    fleet.run(1, "produce plain", &lines(500..600))?.output()?;
    ensure!(!restore()?.is_success, "a cluster that is in use was restored into");
    ensure!(
        single.start().is_err(),
        "the single node still starts, on an archive that has moved on"
    );

    fleet.take(&fleet.owner("plain")?)?.terminate()?;
    let stats: Value = eventually("a new owner", || fleet.ask(0, "topics stats plain"))?.parse()?;
    ensure!(stats["subscriptions"]["audit"]["msgBacklog"] == 477, "{stats}");
    ensure_lines(&fleet.ask(0, "consume plain -s audit -n 477")?, 123..600)?;
    fleet.flush(1)?;
    let from_archive = Ran::of(&mut node.command(&["replay", "plain", "--from-archive"]), "")?;
    ensure_lines(&from_archive.output()?, 0..600)?;
    fleet.finish()
}

/// An object is lost, and later messages are only on the bookies, in a ledger that is still open.
pub fn salvage(stage: &mut Stage) -> Result<()> {
    let node = stage.archiving(stage.node()).with([NO_HOT_COPY]);
    let salvage = |words| Ran::of(&mut node.command(words), "");
    let fleet = Fleet::start(node.clone(), 1)?;
    fleet.run(0, "produce events", &lines(0..100))?.output()?;
    fleet.flush(0)?;
    fleet.run(0, "produce events", &lines(100..200))?.output()?;
    salvage(&["salvage"])?.failed_with("stop every broker")?;
    for object in node.objects()? {
        fs::remove_dir_all(stage.minio.bucket_folder(BUCKET).join(object.key))?;
    }
    drop(fleet);

    let report =
        eventually("the broker's session to end", || salvage(&["salvage", "--write"])?.output())?;
    ensure!(report.contains("lost: offsets 0..100 of"), "{report}");
    let fleet = Fleet::start(node.clone(), 1)?;
    fleet.run(0, "produce events", &lines(200..300))?.output()?;
    ensure_lines(&fleet.ask(0, "replay events")?, 100..300)?;
    fleet.finish()
}
