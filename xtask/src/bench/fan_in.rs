//! Many topics in one ledger: how many objects they make, and what reading one of them fetches.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};

use super::auditor;
use super::load::{Generator, Workload};
use super::reader::Reader;
use super::spread::{figure, whole};
use crate::brokers::archive::{ONE_BUNDLE, Object, start_minio};
use crate::brokers::swarmlog::Node;
use crate::workspace::{scratch_directory, swarmlog_binary};

/// The broker's default.
const LEDGER_MEGABYTES: u64 = 256;
/// A message takes more than this of a ledger.
const VALUE_BYTES: u64 = 256;

#[derive(Args)]
pub struct Arguments {
    /// Topics written at once
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(2..))]
    topics: u64,
    /// Ledgers to fill, at the least
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    ledgers: u64,
    /// The size of a ledger in MiB, in place of the broker's default
    #[arg(long)]
    ledger_megabytes: Option<u64>,
    /// A setting for the broker
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { topics, ledgers, ledger_megabytes, ref settings } = *arguments;
    let (binary, directory) = (swarmlog_binary("release")?, scratch_directory()?);
    let minio = start_minio(&directory.path().join("minio"))?;
    let size = ledger_megabytes.map(|size| format!("managedLedgerMaxSizePerLedgerMbytes={size}"));
    let node = Node::new(&binary, &directory.path().join("broker"));
    let node = node.on_minio(&minio).with([ONE_BUNDLE]).with(size).with(settings);
    let generator = Generator::ours(&binary)?;

    let (mut broker, start) = (node.start()?, Instant::now());
    let messages = ledgers * (ledger_megabytes.unwrap_or(LEDGER_MEGABYTES) << 20) / VALUE_BYTES;
    let extent = [("--topics", topics), ("--messages", messages)];
    generator.measure(Workload::Topics, &mut broker, &extent)?;
    let seconds = figure(start.elapsed().as_secs_f64());
    node.flush_and_stop(broker)?;
    let objects = node.objects()?;
    println!(
        "{} messages on {} topics of one bundle, in {seconds} s.\n",
        whole(messages),
        whole(topics)
    );
    print_ledgers(&objects);
    read_one(&node, &generator, &objects)
}

fn total(objects: &[Object], of: fn(&Object) -> u64) -> f64 {
    objects.iter().map(of).sum::<u64>() as f64
}

/// A ledger's objects are numbered in a row, and then its head takes a number. The sizes show
/// where small ledgers were uploaded together or merged.
fn print_ledgers(objects: &[Object]) {
    let serial = |object: &Object| object.key.rsplit('-').next()?.parse::<u64>().ok();
    let follows = |one: &Object, next: &Object| serial(one).map(|it| it + 1) == serial(next);
    let ledgers: Vec<_> = objects.chunk_by(follows).collect();
    println!("| Ledger | Entries as logged, MB | Data objects | Stored, MB | Most topics in one |");
    println!("|---|--:|--:|--:|--:|");
    for (objects, number) in ledgers.iter().zip(1..) {
        println!(
            "| {number}{} | {} | {} | {} | {} |",
            if number == ledgers.len() { ", ended by the flush" } else { "" },
            figure(total(objects, |object| object.log_bytes) / 1e6),
            objects.len(),
            figure(total(objects, |object| object.stored_bytes) / 1e6),
            whole(objects.iter().map(|object| object.topics).max().unwrap_or(0)),
        );
    }
}

fn read_one(node: &Node, generator: &Generator, objects: &[Object]) -> Result<()> {
    let topics = node.topics()?;
    ensure!(topics.len() >= 2, "the archive lacks the topics");
    let (other, topic) = (&topics[0], &topics[topics.len() / 2]);
    let mut broker = node.start()?;
    Reader::subscribe(&broker, &other.topic)?;
    let before = broker.wait_for_sweep()?;
    auditor::read_all(generator, &broker, topic)?;
    // Reads ahead may still be under way, and they count too.
    let after = broker.wait_for_sweep()?;

    let (logged, fetched) = (topic.log_bytes as f64, after.fetched_bytes - before.fetched_bytes);
    let share = logged * total(objects, |object| object.stored_bytes)
        / total(objects, |object| object.log_bytes);
    println!("\n| Reading one topic after a restart | |\n|---|--:|");
    for (title, value) in [
        ("Its messages", whole(topic.messages)),
        ("Its bytes as logged", whole(topic.log_bytes)),
        ("Its share of the bytes stored", figure(share)),
        ("Bytes fetched", whole(fetched)),
        ("Fetched ÷ logged", figure(fetched as f64 / logged)),
        ("Fetched ÷ its share", figure(fetched as f64 / share)),
        ("Requests", whole(after.requests - before.requests)),
        ("Data objects in the bucket", whole(objects.len() as u64)),
    ] {
        println!("| {title} | {value} |");
    }
    Ok(())
}
