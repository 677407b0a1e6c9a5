//! Whether start time, memory and seeks stay flat as a year of objects gathers in the archive.

mod files;
mod history;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use fastrand::Rng;
use swarmlog_model::UnixMillis;

use self::history::{History, TOPICS, topic_name};
use super::reader::Reader;
use super::spread::{cell, figure, whole};
use crate::brokers::archive::{KEEP_FOR_EVER, ONE_BUNDLE};
use crate::brokers::swarmlog::Node;
use crate::process::Run;
use crate::workspace::{scratch_directory, swarmlog_binary};

const SMALLER_SIZES: [u64; 2] = [1_000, 100_000];

#[derive(Args)]
pub struct Arguments {
    /// Data objects in the largest archive
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(100..=1 << 30))]
    objects: u64,
    /// Seeks at each size, each on a restarted broker
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(1..))]
    seeks: u64,
}

/// An archive of one size.
struct Column {
    objects: u64,
    first_start_seconds: f64,
    first_start_peak_mb: f64,
    restarts: Vec<Restart>,
}

struct Restart {
    serving_ms: f64,
    start_requests: u64,
    idle_mb: f64,
    peak_mb: f64,
    requests_to_answer: u64,
    requests_to_message: u64,
}

type Figure = (&'static str, fn(&Restart) -> f64);

const FIGURES: &[Figure] = &[
    ("Restart until a subscription is served, ms", |restart| restart.serving_ms),
    ("Requests of a restart", |restart| restart.start_requests as f64),
    ("Idle MB", |restart| restart.idle_mb),
    ("Peak MB, with a seek", |restart| restart.peak_mb),
    ("Requests until a seek's answer", |restart| restart.requests_to_answer as f64),
    ("Requests until its first message", |restart| restart.requests_to_message as f64),
];

pub fn run(&Arguments { objects, seeks }: &Arguments) -> Result<()> {
    let binary = swarmlog_binary("release")?;
    let sizes = SMALLER_SIZES.into_iter().filter(|size| *size < objects).chain([objects]);
    let columns = sizes.map(|size| measure(&binary, size, seeks)).collect::<Result<Vec<_>>>()?;
    println!(
        "{TOPICS} topics of one bundle, in a directory. Each figure of a restart is the median of \
         {seeks}, with the range in brackets. An object here has one block; where a topic has \
         several in one object, a seek takes one request more.\n"
    );
    let row = |title: &str, cell: &dyn Fn(&Column) -> String| {
        println!("| {title} | {} |", columns.iter().map(cell).collect::<Vec<_>>().join(" | "));
    };
    row("Data objects", &|column| whole(column.objects));
    println!("|---|{}", "--:|".repeat(columns.len()));
    row("First start until seen idle, s", &|column| figure(column.first_start_seconds));
    row("Peak MB of the first start", &|column| figure(column.first_start_peak_mb));
    for (title, value) in FIGURES {
        row(title, &|column| cell(column.restarts.iter().map(value)));
    }
    Ok(())
}

/// Each size is built anew, since a restore takes the archive over.
fn measure(binary: &Path, objects: u64, seeks: u64) -> Result<Column> {
    let directory = scratch_directory()?;
    let archive = directory.path().join("archive");
    let node_in = |name| {
        let node = Node::new(binary, &directory.path().join(name));
        node.on_directory(&archive).with([ONE_BUNDLE, KEEP_FOR_EVER])
    };
    // It leaves the settings object that a restore needs.
    node_in("founder").start()?.terminate()?;
    eprintln!("archiving {} objects", whole(objects));
    let history = History::ending_now(objects);
    history.write(&archive)?;
    // Or the broker's first syncs would wait for all those files.
    rustix::fs::syncfs(std::fs::File::open(&archive)?)?;
    let node = node_in("restored");
    eprint!("{}", node.command(&["archive", "restore"]).read()?);

    let start = Instant::now();
    let mut broker = node.start()?;
    Reader::subscribe(&broker, &topic_name(0))?;
    broker.wait_for_sweep()?;
    let first_start_seconds = start.elapsed().as_secs_f64();
    let first_start_peak_mb = broker.peak_resident_megabytes()?;
    broker.terminate()?;

    let mut random = Rng::with_seed(objects);
    let restarts = (0..seeks).map(|_| restart_and_seek(&node, &history, &mut random));
    let restarts = restarts.collect::<Result<_>>()?;
    Ok(Column { objects, first_start_seconds, first_start_peak_mb, restarts })
}

fn restart_and_seek(node: &Node, history: &History, random: &mut Rng) -> Result<Restart> {
    // Any moment since the topic's previous entry leads to this one.
    let number = random.u64(TOPICS..history.objects);
    let [previous, own] = [number - TOPICS, number].map(|number| history.time_of(number).0);
    let moment = UnixMillis(random.u64(previous + 1..=own));

    let start = Instant::now();
    let mut broker = node.start()?;
    Reader::subscribe(&broker, &topic_name(number + 1))?;
    let serving_ms = start.elapsed().as_secs_f64() * 1e3;
    let start_requests = broker.wait_for_sweep()?.requests;
    let idle_mb = broker.resident_megabytes()?;

    let mut reader = Reader::subscribe(&broker, &topic_name(number))?;
    reader.seek(moment)?;
    let requests_to_answer = broker.metrics()?.requests - start_requests;
    let entry = reader.next_entry()?;
    let requests_to_message = broker.metrics()?.requests - start_requests;
    ensure!(entry == history.entry(number), "a seek to {moment} for entry {number} gave {entry:?}");
    let peak_mb = broker.peak_resident_megabytes()?;
    drop(reader);
    broker.terminate()?;
    Ok(Restart {
        serving_ms,
        start_requests,
        idle_mb,
        peak_mb,
        requests_to_answer,
        requests_to_message,
    })
}
