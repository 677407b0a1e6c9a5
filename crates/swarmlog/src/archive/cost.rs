//! `swarmlog archive cost`: scales what the archive has measured to a rate and a retention.

use std::io::Write;

use anyhow::{Context, ensure};
use indicatif::HumanCount;
use serde::Serialize;
use swarmlog_archive::{Contents, Tally};

use super::catalogs;
use crate::node::Setup;
use crate::units;

const DAY_SECONDS: f64 = 24.0 * 3600.0;
/// 730 hours, as cloud price lists count.
const MONTH_SECONDS: f64 = 730.0 * 3600.0;
/// A price list's GB.
const GB: f64 = (1u64 << 30) as f64;
/// A replay's requests are this large at the least.
const REPLAY_REQUEST_BYTES: f64 = (4 << 20) as f64;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    plan: Plan,
    /// Print the figures as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Clone, Copy, clap::Args)]
#[command(allow_negative_numbers = true)]
struct Plan {
    /// Messages a second
    #[arg(long, default_value_t = 1e6, value_parser = positive)]
    rate: f64,
    /// How long messages are kept
    #[arg(long, default_value_t = 365.0, value_parser = positive)]
    days: f64,
    /// Copies of each byte on disks, with an archive or without
    #[arg(long, value_name = "COUNT", default_value_t = 3.0, value_parser = positive)]
    replicas: f64,
    /// How often a month all of the archive is read
    #[arg(long, value_name = "COUNT", default_value_t = 1.0, value_parser = not_negative)]
    replays: f64,
    /// For a GB-month in the bucket
    #[arg(long, value_name = "PRICE", default_value_t = 0.023, value_parser = not_negative)]
    storage_price: f64,
    /// For a thousand PUTs or LISTs
    #[arg(long, value_name = "PRICE", default_value_t = 0.005, value_parser = not_negative)]
    put_price: f64,
    /// For a thousand GETs
    #[arg(long, value_name = "PRICE", default_value_t = 0.0004, value_parser = not_negative)]
    get_price: f64,
    /// For a GB-month of disk
    #[arg(long, value_name = "PRICE", default_value_t = 0.08, value_parser = positive)]
    disk_price: f64,
}

fn not_negative(text: &str) -> anyhow::Result<f64> {
    let number = text.parse().ok().filter(|number| (0.0..=1e15).contains(number));
    number.context("expected a number from 0 to 1e15")
}

fn positive(text: &str) -> anyhow::Result<f64> {
    not_negative(text).ok().filter(|number| *number >= 1e-9).context("expected a number above 0")
}

/// From the archive and the settings.
#[derive(Clone, Copy, Serialize)]
struct Measured {
    messages: u64,
    log_bytes_per_message: f64,
    stored_bytes_per_message: f64,
    writes_per_upload: f64,
    reads_per_upload: f64,
    /// The log that one upload holds at the least, once ledgers fill.
    upload_bytes: f64,
    /// Ledgers of this many bundles are sealed by age if they do not fill.
    idle_uploads_per_second: f64,
    /// `None` if the hot copy stays for ever.
    hot_seconds: Option<f64>,
}

/// For a month, once the retention has filled.
#[derive(Serialize)]
struct Bill {
    bucket_bytes: f64,
    bucket: f64,
    writes: f64,
    reads: f64,
    requests: f64,
    hot_bytes: f64,
    hot: f64,
    total: f64,
    disks_only_bytes: f64,
    disks_only: f64,
    saved_percent: f64,
}

impl Bill {
    fn new(plan: Plan, measured: Measured) -> Self {
        let (kept_seconds, log_rate) =
            (plan.days * DAY_SECONDS, plan.rate * measured.log_bytes_per_message);
        let bucket_bytes = plan.rate * kept_seconds * measured.stored_bytes_per_message;
        let uploads = (log_rate / measured.upload_bytes).max(measured.idle_uploads_per_second);
        let writes = uploads * MONTH_SECONDS * measured.writes_per_upload;
        let replay_reads = bucket_bytes / REPLAY_REQUEST_BYTES + 2.0 * uploads * kept_seconds;
        let reads =
            uploads * MONTH_SECONDS * measured.reads_per_upload + plan.replays * replay_reads;
        let on_disks = |seconds: f64| log_rate * seconds.min(kept_seconds) * plan.replicas;
        let (hot_bytes, disks_only_bytes) =
            (on_disks(measured.hot_seconds.unwrap_or(kept_seconds)), on_disks(kept_seconds));
        let bucket = bucket_bytes / GB * plan.storage_price;
        let requests = (writes * plan.put_price + reads * plan.get_price) / 1000.0;
        let [hot, disks_only] =
            [hot_bytes, disks_only_bytes].map(|bytes| bytes / GB * plan.disk_price);
        let total = bucket + requests + hot;
        let saved_percent = 100.0 * (1.0 - total / disks_only);
        Self {
            bucket_bytes,
            bucket,
            writes,
            reads,
            requests,
            hot_bytes,
            hot,
            total,
            disks_only_bytes,
            disks_only,
            saved_percent,
        }
    }
}

fn measure(Arguments { setup, plan, .. }: &Arguments) -> anyhow::Result<Measured> {
    let settings = setup.settings()?;
    let archive = setup.existing_archive(&settings)?;
    let (mut contents, mut tallies) = (Contents::default(), Vec::new());
    for catalog in catalogs(&archive)? {
        let catalog = catalog?;
        contents = [contents, catalog.head.contents].into_iter().sum();
        tallies.push(catalog.content.tally);
    }
    tallies.retain(|tally| tally.uploads > 0);
    ensure!(
        contents.messages > 0 && !tallies.is_empty(),
        "{archive} has no messages to measure; send typical ones, then run `swarmlog archive flush`"
    );
    let sum = |of: fn(&Tally) -> u64| tallies.iter().map(|tally| of(tally) as f64).sum::<f64>();
    let (bundle, messages) = (&settings.server.bundle, contents.messages as f64);
    let log_bytes_per_message = contents.log_bytes as f64 / messages;
    // The bound by size is for each broker, whose number is unknown, so the one by age comes first.
    let by_size = bundle.hot.bytes.map(|bytes| bytes as f64 / (plan.rate * log_bytes_per_message));
    let hot_seconds = bundle.hot.age.map(|age| age.as_secs_f64()).or(by_size);
    let least = (bundle.hot.deletion_lag + bundle.ledger_age_max).as_secs_f64();
    let in_a_bucket = match settings.archive.remote {
        Some(_) => settings.archive.options.clone(),
        None => Default::default(),
    };
    Ok(Measured {
        messages: contents.messages,
        log_bytes_per_message,
        stored_bytes_per_message: contents.stored_bytes as f64 / messages,
        writes_per_upload: sum(|tally| tally.writes) / sum(|tally| tally.uploads),
        reads_per_upload: sum(|tally| tally.reads) / sum(|tally| tally.uploads),
        upload_bytes: bundle.ledger_bytes_max.min(in_a_bucket.object_bytes_max as u64) as f64,
        idle_uploads_per_second: tallies.len() as f64 / bundle.ledger_age_max.as_secs_f64(),
        hot_seconds: hot_seconds.map(|seconds| seconds.max(least)),
    })
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let (plan, measured) = (arguments.plan, measure(arguments)?);
    let bill = Bill::new(plan, measured);
    if arguments.json {
        return Ok(writeln!(
            out,
            "{}",
            serde_json::json!({ "measured": measured, "monthly": bill })
        )?);
    }
    let Measured { log_bytes_per_message: logged, stored_bytes_per_message: stored, .. } = measured;
    let Measured { writes_per_upload: writes, reads_per_upload: reads, .. } = measured;
    writeln!(out, "Measured on {}:", units::count(measured.messages, "archived message"))?;
    writeln!(out, "  {logged:.1} bytes each in the log, and {stored:.1} in the bucket")?;
    writeln!(out, "  {writes:.1} PUTs and LISTs, and {reads:.1} GETs, for each upload\n")?;
    writeln!(out, "A month of {} messages a second, kept for {} days:", plan.rate, plan.days)?;
    let [writes, reads] = [bill.writes, bill.reads].map(|count| HumanCount(count as u64));
    let copies = |bytes| format!("{} in {} copies", units::bytes(bytes), plan.replicas);
    for (what, amount, price) in [
        ("bucket", units::bytes(bill.bucket_bytes), bill.bucket),
        ("requests", format!("{writes} PUTs, {reads} GETs"), bill.requests),
        ("hot tier", copies(bill.hot_bytes), bill.hot),
        ("with the archive", String::new(), bill.total),
        ("on disks alone", copies(bill.disks_only_bytes), bill.disks_only),
    ] {
        writeln!(out, "  {what:<18}{amount:<42}{price:>14.2}")?;
    }
    Ok(writeln!(out, "  {:<60}{:>13.1}%", "saved", bill.saved_percent)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bill_is_the_sum_of_its_parts() {
        let plan = Plan {
            rate: GB / DAY_SECONDS,
            days: 100.0,
            replicas: 3.0,
            replays: 0.0,
            storage_price: 0.02,
            put_price: 1000.0,
            get_price: 100.0,
            disk_price: 0.1,
        };
        let measured = Measured {
            messages: 1,
            log_bytes_per_message: 10.0,
            stored_bytes_per_message: 2.0,
            writes_per_upload: 4.0,
            reads_per_upload: 5.0,
            upload_bytes: f64::MAX,
            idle_uploads_per_second: 2.0 / MONTH_SECONDS,
            hot_seconds: Some(DAY_SECONDS),
        };
        let Bill { bucket, requests, hot, disks_only, saved_percent, .. } =
            Bill::new(plan, measured);
        let figures = [bucket, requests, hot, disks_only, saved_percent];
        assert_eq!(
            figures.map(|figure| (figure * 100.0).round() / 100.0),
            [4.0, 9.0, 3.0, 300.0, 94.67]
        );
    }
}
