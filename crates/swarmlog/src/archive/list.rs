//! `swarmlog archive list`.

use std::io::Write;

use serde_json::json;
use swarmlog_archive::{Archive, Catalog, Contents};
use swarmlog_server::time;

use super::catalogs;
use crate::node::Setup;
use crate::units;

#[derive(clap::Args)]
pub struct Arguments {
    /// List the data objects, and not the topics
    #[arg(long)]
    objects: bool,
    /// Print each row as JSON
    #[arg(long)]
    jsonl: bool,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let archive = arguments.setup.existing_archive(&arguments.setup.settings()?)?;
    match (arguments.jsonl, arguments.objects) {
        (true, _) => {}
        (_, true) => writeln!(out, "{:>14} {:>10} {:>7}  OBJECT", "MESSAGES", "STORED", "TOPICS")?,
        _ => writeln!(
            out,
            "{:>14} {:>10}  {:<24}  {:<20}  TOPIC",
            "MESSAGES", "AS LOGGED", "NEWEST", "OFFSETS"
        )?,
    }
    let (mut total, mut topics, mut as_of) = (Contents::default(), 0, None);
    for catalog in catalogs(&archive)? {
        let catalog = catalog?;
        match arguments.objects {
            true => list_objects(&archive, &catalog, arguments.jsonl, out)?,
            false => list_topics(&catalog, arguments.jsonl, out)?,
        }
        total = [total, catalog.head.contents].into_iter().sum();
        topics += catalog.content.snapshot.topics.len() as u64;
        as_of = as_of.max(Some(catalog.content.snapshot.taken_at));
    }
    out.flush()?;
    let (topics, objects) =
        (units::count(topics, "topic"), units::count(total.objects, "data object"));
    let size = units::bytes(total.stored_bytes as f64);
    let changed =
        as_of.map_or(String::new(), |time| format!(", last changed {}", time::format(time)));
    eprintln!("{archive}: {topics}, {objects}, {size}{changed}");
    Ok(())
}

fn list_topics(catalog: &Catalog, is_json: bool, out: &mut impl Write) -> anyhow::Result<()> {
    for (id, topic) in &catalog.content.snapshot.topics {
        let reach = catalog.content.archived.get(id).map(|one| one.reach()).unwrap_or_default();
        let (name, start, end) =
            (&topic.name, topic.start.offset.max(topic.cut).min(reach.end), reach.end);
        let messages = topic.messages_between(start, end);
        let bytes = reach.bytes.saturating_sub(topic.start.bytes);
        let newest = (messages > 0).then_some(reach.broker_time);
        if is_json {
            let row = json!({
                "topic": name.as_str(), "id": id.0, "start": start.0, "end": end.0,
                "messages": messages, "log_bytes": bytes, "newest": newest.map(|time| time.0),
            });
            writeln!(out, "{row}")?;
        } else {
            let (size, offsets) = (units::bytes(bytes as f64), format!("{start}..{end}"));
            let newest = newest.map_or("-".into(), time::format);
            writeln!(out, "{messages:>14} {size:>10}  {newest:<24}  {offsets:<20}  {name}")?;
        }
    }
    Ok(())
}

fn list_objects(
    archive: &Archive,
    catalog: &Catalog,
    is_json: bool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let mut written = Ok(());
    archive.visit_objects(catalog, &mut |key, contents, topics| {
        let Contents { messages, stored_bytes, log_bytes, .. } = contents;
        let line = match is_json {
            true => json!({
                "key": key, "messages": messages, "stored_bytes": stored_bytes,
                "log_bytes": log_bytes, "topics": topics,
            })
            .to_string(),
            false => format!(
                "{messages:>14} {:>10} {topics:>7}  {key}",
                units::bytes(stored_bytes as f64)
            ),
        };
        if written.is_ok() {
            written = writeln!(out, "{line}");
        }
    })?;
    Ok(written?)
}
