//! One trace by its id, from a growing archive in MinIO, with every cache cold.

use std::fs::{self, File};
use std::path::Path;
use std::{io, thread};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};

use super::spread::{cell, figure, whole};
use super::web::{Client, Fetched, Sent, Transport, archived_spans, otlp_url};
use crate::brokers::archive::{BUCKET, start_minio};
use crate::brokers::swarmlog::Node;
use crate::workspace::{scratch_directory, swarmlog_binary};

const HEADER: &str = "| GB sent | MB stored | Objects | Spans | ms | Requests | MB fetched \
    | Requests at start-up |\n|--:|--:|--:|--:|--:|--:|--:|--:|";

#[derive(Args)]
pub struct Arguments {
    /// Amounts of OTLP protobuf sent at which to look for traces, rising
    #[arg(long, value_delimiter = ',', default_value = "1,10")]
    gigabytes: Vec<f64>,
    /// Traces to look for at each size, each on a restarted broker
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// Chooses the traces
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// A setting for the broker
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

struct Lookup {
    fetched: Fetched,
    requests: u64,
    fetched_bytes: u64,
    requests_at_start: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { gigabytes, runs, seed, settings } = arguments;
    let is_usable = gigabytes.is_sorted() && gigabytes.iter().all(|size| *size >= 0.01);
    ensure!(is_usable, "--gigabytes must rise, from 0.01 or more");
    let (binary, client) = (swarmlog_binary("release")?, Client::build()?);
    let scratch = scratch_directory()?;
    let minio = start_minio(&scratch.path().join("minio"))?;
    let (bucket, directory) = (minio.bucket_folder(BUCKET), scratch.path().join("broker"));
    let node = Node::new(&binary, &directory).on_minio(&minio).with(settings);
    let cached = [&*bucket, &*directory];
    println!(
        "Spans that only MinIO has, which shares the disk and {} cores. Each figure is the median \
         of {runs} random traces, with the best and the worst in brackets. Each is fetched from a \
         restarted, idle broker, with its files and the bucket's dropped from the page cache, and \
         was whole. Further settings: {settings:?}.\n\n{HEADER}",
        thread::available_parallelism()?,
    );

    let mut total = Sent::default();
    for size in gigabytes {
        let mut broker = node.start()?;
        let missing = ((size * 1e9) as u64).saturating_sub(total.bytes);
        let url = otlp_url(&directory, Transport::Http)?;
        let sent = client.send(&url, Transport::Http, total.requests, missing);
        broker.ensure_running()?;
        let Sent { requests, spans, bytes, seconds, .. } = sent?;
        eprintln!("sent {} GB in {} s", figure(bytes as f64 / 1e9), figure(seconds));
        total.requests += requests;
        total.spans += spans;
        total.bytes += bytes;
        node.flush_and_stop(broker)?;
        let held = archived_spans(&node)?;
        ensure!(held == total.spans, "the archive holds {held} of {} spans", total.spans);

        let look_up_one =
            |run| look_up(&node, &client, &cached, total.requests, seed.wrapping_add(run));
        let lookups = (0..*runs).map(look_up_one).collect::<Result<Vec<_>>>()?;
        let column = |value: fn(&Lookup) -> f64| cell(lookups.iter().map(value));
        println!(
            "| {} | {} | {} | {} | {} | {} | {} | {} |",
            figure(total.bytes as f64 / 1e9),
            figure(bytes_within(&bucket)? as f64 / 1e6),
            whole(node.objects()?.len() as u64),
            whole(total.spans),
            column(|lookup| lookup.fetched.seconds * 1e3),
            column(|lookup| lookup.requests as f64),
            column(|lookup| lookup.fetched_bytes as f64 / 1e6),
            column(|lookup| lookup.requests_at_start as f64),
        );
    }
    Ok(())
}

fn look_up(
    node: &Node,
    client: &Client,
    cached: &[&Path],
    requests_sent: u64,
    seed: u64,
) -> Result<Lookup> {
    let mut broker = node.start()?;
    let before = broker.wait_for_sweep()?;
    ensure!(before.hot_bytes == 0, "the broker still has a hot copy");
    cached.iter().try_for_each(|folder| visit_files(folder, &mut drop_from_page_cache))?;
    let fetched = client.fetch(&broker, requests_sent, seed);
    broker.ensure_running()?;
    let (fetched, after) = (fetched?, broker.metrics()?);
    broker.terminate()?;
    let requests = after.requests - before.requests;
    let milliseconds = figure(fetched.seconds * 1e3);
    eprintln!("{} spans in {milliseconds} ms and {requests} requests", fetched.spans);
    let fetched_bytes = after.fetched_bytes - before.fetched_bytes;
    Ok(Lookup { fetched, requests, fetched_bytes, requests_at_start: before.requests })
}

/// With indexes and catalogs, which the list of data objects leaves out.
fn bytes_within(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    visit_files(folder, &mut |file| file.metadata().map(|facts| bytes += facts.len()))?;
    Ok(bytes)
}

fn visit_files(path: &Path, visit: &mut impl FnMut(&File) -> io::Result<()>) -> io::Result<()> {
    let visited = fs::symlink_metadata(path).and_then(|entry| match entry.file_type() {
        kind if kind.is_dir() => {
            fs::read_dir(path)?.try_for_each(|child| visit_files(&child?.path(), visit))
        }
        kind if kind.is_file() => visit(&File::open(path)?),
        _ => Ok(()),
    });
    // Its owner is running, and may have just renamed or deleted it.
    visited
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Needs no privilege, unlike `drop_caches`. Inodes and folders stay cached.
fn drop_from_page_cache(file: &File) -> io::Result<()> {
    // Only clean pages are dropped.
    file.sync_data()?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}
